"""No output flag costs the user a file, and Ctrl-C says what was saved."""

import json
from pathlib import Path

import pytest
from command_line import featwalk
from matplotlib.figure import Figure
from tables import frame, planted

from featwalk._cli.outputs import write_plot

TABLE = ["table.csv", "--target", "y", "--jobs", "1", "--seed", "0"]
QUICK = ["--objective", "cfs", "--search", "forward", "--folds", "2"]
RANK = ["rank", *TABLE, "--k", "2"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = planted(100, 3)
    frame(X).assign(y=y).to_csv("table.csv", index=False)
    Path("by-hand.json").write_text('{"format": 1, "selected": ["x0"]}')


@pytest.mark.parametrize(
    "line",
    [
        ["select", *TABLE, "--out", "test.csv"],
        ["select", *TABLE, "--report", "test.csv"],
        ["relevant", *TABLE, "--out", "test.csv"],
        ["relevant", *TABLE, "--report", "page.html"],
        ["rank", *TABLE, "--out", "test.json"],
        ["compare", *TABLE, "--plot", "photo.png"],
        ["slices", *TABLE, "--plot", "paper.pdf"],
        ["apply", "by-hand.json", "table.csv", "--out", "test.csv"],
    ],
    ids=lambda line: f"{line[0]} {line[-2]}",
)
def test_a_file_of_the_users_is_refused_before_the_table_is_read(line):
    Path(line[-1]).write_text("a,b\n1,2\n")
    Path("table.csv").unlink()
    run = featwalk(*line)
    assert (run.exit_code, Path(line[-1]).read_text()) == (2, "a,b\n1,2\n")
    assert "--force" in run.stderr


def test_force_replaces_any_file_but_the_input():
    assert featwalk(*RANK, "--out", "by-hand.json").exit_code == 2
    assert featwalk(*RANK, "--out", "by-hand.json", "--force").exit_code == 0
    assert json.loads(Path("by-hand.json").read_text())["selected"] == ["x0", "x1"]
    assert "the table itself" in featwalk(*RANK, "--out", "table.csv", "--force").stderr


def test_our_own_results_and_reports_are_replaced():
    Path("r.json").touch()  # As mktemp leaves it.
    outputs = ["--out", "r.json", "--report", "r.html"]
    select = ["select", *TABLE, *QUICK]
    for line in (["relevant", *TABLE], select, ["relevant", *TABLE]):
        assert featwalk(*line, *outputs).exit_code == 0
    assert "not a featwalk result" in featwalk(*RANK, "--out", "r.html").stderr
    Path("log.json").write_text(Path("r.json").read_text() * 2)
    assert "not a featwalk result" in featwalk(*RANK, "--out", "log.json").stderr


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_only_our_own_plots_are_replaced(name):
    line = ["slices", "absent.csv", "--target", "y", "--plot", name]
    Figure().savefig(name)
    assert "not a featwalk plot" in featwalk(*line).stderr
    write_plot(Path(name), Figure())
    assert "Cannot read absent.csv" in featwalk(*line).stderr


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_ctrl_c_while_ranking_says_that_nothing_was_saved(monkeypatch):
    featwalk(*RANK, "--out", "r.json")
    monkeypatch.setattr("featwalk.RankSelector.fit", interrupt)
    run = featwalk(*RANK, "--out", "r.json")
    assert (run.exit_code, run.stderr.splitlines()[-1]) == (130, "Interrupted. Nothing was saved.")


def test_ctrl_c_names_what_was_saved(monkeypatch):
    monkeypatch.setattr("featwalk.assess", interrupt)
    outputs = ["--out", "r.json", "--report", "r.html", "--checkpoint", "work"]
    run = featwalk("select", *TABLE, "--search", "forward", *outputs)
    assert run.stderr.splitlines()[-1] == "Interrupted. Saved r.json and work."
    assert list(Path("work").iterdir())
