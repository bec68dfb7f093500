"""Every example in a docstring or a page runs, and every function that a page names exists."""

import doctest
import pkgutil
import re
from pathlib import Path

import pytest

import featwalk

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "src").rglob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def with_text(paths, text):
    having = [path for path in paths if text in path.read_text("utf-8")]
    return pytest.mark.parametrize("path", having, ids=lambda path: path.name)


@with_text(SOURCES, ">>> ")
def test_docstring_examples(path):
    module = pkgutil.resolve_name(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


@with_text(PAGES, "```python")
def test_the_manuals_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(examples), names)
    assert names.keys() & set(featwalk.__all__)


def test_the_map_of_the_paper_names_real_functions():
    page = (ROOT / "docs" / "paper.md").read_text("utf-8")
    places = re.findall(r"`(\w+):([\w.]+)`", page)
    assert len(places) > 20
    for module, name in places:
        package = "searches" if module.startswith("_") else "searches._reinforced"
        assert callable(pkgutil.resolve_name(f"featwalk.{package}.{module}:{name}"))
