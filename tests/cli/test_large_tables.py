"""The commands on a table that stays on disk."""

import json

import numpy as np
import pytest
from command_line import featwalk
from tables import frame, planted

N_ROWS = 3000
FLAGS = ["--target", "y", "--seed", 0, "--jobs", 1]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """It is sorted by its target, which is a partition."""
    folder = tmp_path_factory.mktemp("lake")
    X, y = planted(N_ROWS, 4)
    for label in (0, 1):
        (folder / f"y={label}").mkdir()
        rows = frame(X[y == label]).assign(kind=lambda each: np.where(each.x3 > 0, "p", "NA"))
        rows.to_csv(folder / f"y={label}" / "0.csv", sep=";", decimal=",", index=False)
    return folder


@pytest.fixture(autouse=True)
def _with_small_limits(monkeypatch):
    monkeypatch.setattr("featwalk._cli.files.reader.MAX_CELLS_OF_WHOLE_FOLDER", 1000)
    monkeypatch.setattr("featwalk._cli.files.content.QUIET_SECONDS", 0)
    monkeypatch.setattr("featwalk._data.lazy.sampling.FIRST_ROWS", 400)
    monkeypatch.setattr("featwalk._data.lazy.sampling.MAX_ROWS", 400)


@pytest.mark.parametrize("line", ["select --model linear", "rank --k 2", "relevant --fdr 0.001"])
def test_a_sample_finds_the_planted_columns_and_its_size_is_told(lake, tmp_path, line):
    command, *flags = line.split()
    run = featwalk(command, lake, *FLAGS, *flags, "--out", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())
    assert result["selected"] == ["x0", "x1"]
    assert result["n_rows"] < result["n_table_rows"] == N_ROWS
    assert (
        f"Of the table's 3,000 rows, this used {result['samples'][0]['n_rows']} rows" in run.stdout
    )
    assert "Reading: 100% (checking the columns)" in run.stderr
    if command == "select":
        assert result["assessment"]["method"] == "test_set"


@pytest.mark.parametrize("command", ["build", "compare", "slices"])
def test_the_other_commands_refuse_what_does_not_fit(lake, monkeypatch, command):
    monkeypatch.setattr("featwalk._cli.files.content.memory_limit", lambda: 10_000)
    for flags in ([], ["--lazy"]):
        run = featwalk(command, lake, *FLAGS, *flags)
        assert run.exit_code == 2
        assert "select, rank, relevant and apply take" in run.stderr
