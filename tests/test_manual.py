"""The manual's examples run, and its figures are current. ``make docs`` checks links."""

import doctest
import json
import pkgutil
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from command_line import featwalk as run
from manual import PAGES, ROOT, with_outputs
from release.samples import STORED
from sklearn.datasets import load_wine

SOURCES = sorted((ROOT / "src").rglob("*.py"))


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
    """An example fails by raising, and many hold assertions of their own."""
    monkeypatch.chdir(tmp_path)
    text = path.read_text("utf-8")
    assert with_outputs(text) == text, "If the change is meant, run `make outputs`."


def test_the_commands_in_the_manual_write_what_it_says(tmp_path, monkeypatch):
    """The released manual's lines run too. Most are the same, so they are run once."""
    monkeypatch.chdir(tmp_path)
    wine = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    wine.to_csv("wine.csv", index=False)
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    lines = re.findall(r"^featwalk (\w+ .*)", page, re.MULTILINE)
    released = (STORED / "command-lines.txt").read_text().splitlines()
    for arguments in dict.fromkeys([*lines, *released]):
        assert run(*shlex.split(arguments)).exit_code == 0, arguments

    result = json.loads(Path("result.json").read_text("utf-8"))
    table_of_fields = page.partition("## The result file")[2]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"\n\| (.*?) \|", table_of_fields)))
    assert set(result) <= set(documented)
    expected = wine[[*result["selected"], "target"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("smaller.csv"), expected)
    assert all(name in Path("report.html").read_text("utf-8") for name in result["selected"])
    assert Path("slices.png").read_bytes().startswith(b"\x89PNG")


def test_the_map_of_the_paper_names_real_functions():
    page = (ROOT / "docs" / "paper.md").read_text("utf-8")
    places = re.findall(r"`(\w+):([\w.]+)`", page)
    assert len(places) > 20
    for module, name in places:
        package = "searches" if module.startswith("_") else "searches._agents"
        assert callable(pkgutil.resolve_name(f"featwalk.{package}.{module}:{name}"))
