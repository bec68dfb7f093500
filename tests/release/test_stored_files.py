"""The release's result file and checkpoints still open. A guided selection itself may change."""

import json
import shutil
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from command_line import featwalk as run
from release.samples import CHECKPOINTED_RUNS, STORED, write_wine
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

from featwalk import SubsetSelector

RESULT = json.loads((STORED / "result.json").read_text())
CHECKPOINTS = json.loads((STORED / "checkpoints.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wine()


def resume(name):
    shutil.copytree(STORED / "checkpoints" / name, name)
    return CHECKPOINTED_RUNS[name](name)


def test_a_released_result_file_is_applied():
    header = run("apply", STORED / "result.json", "wine.csv").stdout.splitlines()[0]
    assert header.split(",") == [*RESULT["selected"], "target"]


def test_a_result_has_every_field_that_the_release_wrote():
    done = run("select", "wine.csv", "--target", "target", "--seed", 0, "--json")
    result = json.loads(done.stdout)
    assert result.keys() >= RESULT.keys()
    for section in ("scores", "settings", "assessment"):
        assert result[section].keys() >= RESULT[section].keys(), section


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_released_checkpoint_is_found_by_its_digest(name):
    assert resume(name)["seed"] == CHECKPOINTS[name]["seed"]


def test_stale_scores_are_replaced_and_a_second_resume_repeats_only_the_checks():
    """The stored scores are Brier scores, and the default is now the log loss."""
    with mock.patch.object(GaussianNB, "fit", autospec=True, side_effect=GaussianNB.fit) as fit:
        first = resume("forward")
        n_fits = fit.call_count
        assert CHECKPOINTED_RUNS["forward"]("forward") == first
        assert fit.call_count - n_fits < n_fits / 5


def test_a_commands_checkpoint_is_found_for_a_table_with_categories(tmp_path):
    """The commands of 0.1.0 passed the categories as codes, without their names."""
    kinds, y = ["p", "q", "r"] * 10, [0, 1] * 15
    x = np.random.default_rng(0).normal(y)
    selector = SubsetSelector(search="forward", checkpoint=tmp_path)
    as_codes = pa.table({"k": [0.0, 1.0, 2.0] * 10, "x": x})
    first = clone(selector).set_params(categorical_features=["k"]).fit(as_codes, y)
    named = pa.table({"k": pa.array(kinds).dictionary_encode(), "x": x})
    assert clone(first).fit(named, y).seed_ == first.seed_
