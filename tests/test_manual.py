"""Every example in a docstring or a page runs, and every function that a page names exists."""

import doctest
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
from command_line import featwalk as run
from release.interface import PUBLIC_MODULES
from sklearn.datasets import load_wine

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
    names = {"__name__": "__main__"}
    exec("\n".join(examples), names)
    assert names.keys() & set(featwalk.__all__)


def test_the_commands_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_wine(as_frame=True).frame.sample(frac=1, random_state=0).to_csv("wine.csv", index=False)
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    for arguments in re.findall(r"^featwalk (\w+ .*)", page, re.MULTILINE):
        assert run(*shlex.split(arguments)).exit_code == 0, arguments
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize("place", PUBLIC_MODULES)
def test_the_reference_has_every_public_signature(place):
    page = " ".join((ROOT / "docs" / "api.md").read_text("utf-8").replace('"', "'").split())
    module = pkgutil.resolve_name(place)
    for name in module.__all__:
        if place == "featwalk.extend":  # These have a page of their own.
            assert f"`{name}" in (ROOT / "docs" / "extending.md").read_text("utf-8")
            continue
        if name in ("Assessment", "Comparison", "Slices", "InputError"):  # Users never call these.
            assert f"### {name} " in page
            continue
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert f"{name}{bare}" in page


@with_text(PAGES, "](")
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", path.read_text("utf-8")):
        linked = path.parent / (file or path.name)
        assert linked.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_map_of_the_paper_names_real_functions():
    page = (ROOT / "docs" / "paper.md").read_text("utf-8")
    places = re.findall(r"`(\w+):([\w.]+)`", page)
    assert len(places) > 20
    for module, name in places:
        package = "searches" if module.startswith("_") else "searches._reinforced"
        assert callable(pkgutil.resolve_name(f"featwalk.{package}.{module}:{name}"))
