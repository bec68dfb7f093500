"""The manual's benchmark tables are those of the stored results."""

import json
import sys
from argparse import Namespace

import pytest
from publish import MARKED_TABLE, PAGES, RESULTS, store_table, with_stored_tables

import featwalk

MARKED_PAGES = [page for page in PAGES if "<!-- table:" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", MARKED_PAGES, ids=lambda page: page.name)
def test_a_page_shows_its_stored_results(page):
    text = page.read_text("utf-8")
    assert text == with_stored_tables(text), "run: python benchmarks/publish.py"


def test_every_stored_result_is_shown_once():
    shown = [name for page in PAGES for name in MARKED_TABLE.findall(page.read_text("utf-8"))]
    assert sorted(shown) == sorted(file.stem for file in RESULTS.glob("*.json"))


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks run on Linux.")
def test_a_complete_run_reaches_the_page_and_a_partial_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python3", "run.py", "--data", "/my data", "speed"])
    flags = Namespace(results=tmp_path)
    store_table(flags, "speed", ["data set", "peer", "seconds"], [["iris", "RFE", 12]])
    store_table(flags, "speed", ["data set"], [["wine"]], is_complete=False)

    page = with_stored_tables("A\n<!-- table: speed -->\n| old |\n<!-- end table -->\nB", tmp_path)
    machine = json.loads((tmp_path / "speed.json").read_text("utf-8"))["machine"]
    assert page.split("\n\n") == [
        "A\n<!-- table: speed -->",
        "| data set | peer | seconds |\n| --- | --- | ---: |\n| iris | RFE | 12 |",
        f"<sub>Measured on featwalk {featwalk.__version__} by `python run.py speed` "
        f"({machine}).</sub>",
        "<!-- end table -->\nB",
    ]


def test_a_marker_that_is_not_closed_erases_no_text():
    page = "<!-- table: scale -->\nProse.\n<!-- table: cluster -->\n<!-- end table -->"
    assert with_stored_tables(page).startswith("<!-- table: scale -->\nProse.\n")
