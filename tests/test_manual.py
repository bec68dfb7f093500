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
from sklearn.datasets import load_wine

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "src").rglob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def with_text(paths, text):
    having = [path for path in paths if text in path.read_text("utf-8")]
    return pytest.mark.parametrize("path", having, ids=lambda path: path.name)


def run_examples(page):
    """Run a page's examples in order, as a reader would, and return the names that they define."""
    examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert examples
    names = {"__name__": "__main__"}
    exec("\n".join(examples), names)
    return names


def figures_in(text):
    return re.findall(r"\d+(?:\.\d+)?", text)


@with_text(SOURCES, ">>> ")
def test_docstring_examples(path):
    module = pkgutil.resolve_name(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


@with_text([page for page in PAGES if page != TUTORIAL], "```python")
def test_the_manuals_examples_run(path, tmp_path, monkeypatch):
    """An example fails by raising, and many hold assertions of their own."""
    monkeypatch.chdir(tmp_path)
    run_examples(path)


def test_the_tutorial_shows_the_figures_that_its_code_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(TUTORIAL)
    assessment = names["assessment"]
    page = TUTORIAL.read_text("utf-8")

    quoted = " ".join(re.findall(r"^> (.*)", page, re.MULTILINE))
    assert figures_in(quoted) == figures_in(assessment.summary)
    assert f'| `verdict` | `"{assessment.verdict}"` |' in page
    assert f"| `warnings` | {len(assessment.warnings) or 'none'} |" in page
    assert f"| `stability` | {assessment.stability:.2f} |" in page

    shown = re.findall(r"^\| \d+ \|.*", page, re.MULTILINE)
    rows = names["budgets"][["size", "score", "low", "high"]].itertuples(index=False)
    assert shown
    assert set(shown) <= {"| {} | {:.3f} | {:.3f} | {:.3f} |".format(*row) for row in rows}


def test_the_commands_in_the_manual_write_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wine = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    wine.to_csv("wine.csv", index=False)
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    for arguments in re.findall(r"^featwalk (\w+ .*)", page, re.MULTILINE):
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
