import errno
import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from calibration.kills import SEARCHES, are_equal, count_lines, resumes_exactly
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from tables import frame, kept, planted

from featwalk import SubsetSelector
from featwalk._engine import journal
from featwalk._engine.engine import Engine
from featwalk.objectives import Forest
from featwalk.objectives._scorer import ModelScorer
from featwalk.searches import Random

X, y = planted(120, 5)
SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-1"


def quick(folder, **options):
    defaults = {"objective": Forest(10), "search": Random(12), "random_state": 0}
    return SubsetSelector(**defaults | options, checkpoint=folder)


def only_file(folder):
    (file,) = folder.iterdir()
    return file


@pytest.mark.parametrize("search", SEARCHES[::3], ids=str)
def test_a_killed_run_resumes_to_the_unbroken_result(search):
    n_left, _, is_exact = resumes_exactly(search, seed=1)
    assert n_left > 1
    assert is_exact


@given(st.sampled_from(SEARCHES), st.sampled_from([Forest(8), "cfs"]), st.floats(0, 1))
def test_a_journal_cut_at_any_byte_resumes_and_repeats_nothing(
    tmp_path_factory, search, objective, share
):
    folder = tmp_path_factory.mktemp("cut")
    whole = quick(folder, objective=objective, search=search, max_evals=60).fit(X, y)
    content = only_file(folder).read_bytes()
    only_file(folder).write_bytes(content[: int(share * len(content))])
    n_left = count_lines(folder)
    resumed = clone(whole).set_params(n_jobs=2).fit(X, y)
    assert are_equal(resumed, whole)
    assert resumed._n_recalled >= n_left - 1
    assert clone(whole).fit(X, y)._n_recalled == content.count(b"\n") - 1


def test_ctrl_c_resumes_with_the_seed_that_was_drawn(tmp_path, monkeypatch):
    def interrupt(engine):
        if len(engine._history) == 9:
            raise KeyboardInterrupt

    stopped = quick(tmp_path, search="guided", random_state=None)
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "_report", interrupt)
        with pytest.raises(KeyboardInterrupt):
            stopped.fit(X, y)
    resumed = clone(stopped).set_params(max_time=3600, verbose=1, n_jobs=2).fit(X, y)
    assert resumed._n_recalled >= 9
    assert are_equal(resumed, quick(None, search="guided", random_state=stopped.seed_).fit(X, y))


def test_a_score_that_the_clock_cut_short_is_not_kept(tmp_path):
    assert quick(tmp_path, objective="forest", max_time=0).fit(X, y).n_evals_
    resumed = quick(tmp_path, objective="forest").fit(X, y)
    assert not resumed._n_recalled
    assert are_equal(resumed, quick(None, objective="forest").fit(X, y))


def test_a_full_disk_costs_a_warning_and_no_result(tmp_path, monkeypatch):
    class Filling(journal.FileIO):
        def write(self, data):
            if self.tell() >= 500:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 500 - self.tell()])

    with monkeypatch.context() as patch:
        patch.setattr(journal, "FileIO", Filling)
        with pytest.warns(UserWarning, match="No space left") as caught:
            first = quick(tmp_path).fit(X, y)
    resumed = quick(tmp_path).fit(X, y)
    assert len(caught) == 1
    assert 0 < resumed._n_recalled < resumed.n_evals_
    assert are_equal(resumed, first)


def scorer_with(factor):
    return make_scorer(lambda truth, guess: np.mean(truth == guess) ** factor)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"random_state": 1}),
        ({}, {"objective": Forest(11)}),
        ({}, {"exclude": [4]}),
        ({"cv": KFold(3)}, {"cv": KFold(3, shuffle=True)}),
        ({"cv": [(range(60), range(60, 120))]}, {"cv": [(range(61), range(61, 120))]}),
        ({"objective": GaussianNB()}, {"objective": GaussianNB(var_smoothing=1)}),
        ({"scoring": scorer_with(1)}, {"scoring": scorer_with(2)}),
        (
            {"scoring": make_scorer(lambda truth, guess: np.mean(truth == guess))},
            {"scoring": make_scorer(lambda truth, guess: -np.mean(truth != guess))},
        ),
    ],
)
def test_other_settings_never_reuse_a_score(tmp_path, first, second):
    quick(tmp_path, **first).fit(X, y)
    assert not quick(tmp_path, **second).fit(X, y)._n_recalled
    assert quick(tmp_path, **first).fit(X, y)._n_recalled


PRICES = {"miss": 1}


def test_a_global_that_the_scorer_reads_is_a_setting(tmp_path, monkeypatch):
    scoring = make_scorer(lambda truth, guess: -PRICES["miss"] * np.mean(truth != guess))
    quick(tmp_path, scoring=scoring).fit(X, y)
    monkeypatch.setitem(PRICES, "miss", 20)
    assert not quick(tmp_path, scoring=scoring).fit(X, y)._n_recalled


def test_other_data_never_reuses_a_score(tmp_path):
    changed = X.copy()
    changed[77, 3] += 1e-9
    tables = [(X, y), (changed, y), (X, y[::-1]), (frame(X), y), (X[:, ::-1], y)]
    assert not any(quick(tmp_path).fit(*each)._n_recalled for each in tables)
    assert not quick(tmp_path).fit(X, y, sample_weight=1 + y)._n_recalled
    assert not quick(tmp_path).fit(X, y, groups=np.arange(120) % 4)._n_recalled


def test_a_damaged_middle_line_is_reported_and_can_be_deleted(tmp_path):
    whole = quick(tmp_path).fit(X, y)
    file, lines = only_file(tmp_path), only_file(tmp_path).read_text().splitlines(keepends=True)
    file.write_text("".join([*lines[:3], lines[3].replace('scores":"', 'scores":"A'), *lines[4:]]))
    with pytest.raises(ValueError, match=f"Line 4 of the checkpoint .*{file.name} is damaged"):
        quick(tmp_path).fit(X, y)
    file.write_text("".join(lines[:3] + lines[4:]))
    assert are_equal(quick(tmp_path).fit(X, y), whole)


def test_a_later_format_is_refused(tmp_path):
    quick(tmp_path).fit(X, y)
    header = json.dumps({"format": 2, "seed": 0}).encode()
    only_file(tmp_path).write_bytes(b"[%d,%s]\n" % (zlib.crc32(header), header))
    with pytest.raises(ValueError, match="format 2"):
        quick(tmp_path).fit(X, y)


def test_runs_that_share_a_folder_do_not_corrupt_each_other(tmp_path):
    pipeline = make_pipeline(quick(tmp_path, random_state=0), GaussianNB())
    grid = {"gaussiannb__var_smoothing": [1e-9, 1e-3, 1e-1]}
    shared = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    alone = clone(shared).set_params(n_jobs=1, estimator__subsetselector__checkpoint=None).fit(X, y)
    assert (shared.cv_results_["mean_test_score"] == alone.cv_results_["mean_test_score"]).all()
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: quick(tmp_path, random_state=5).fit(X, y), range(3)))
    again = quick(tmp_path, random_state=5).fit(X, y)
    assert again._n_recalled == again.n_evals_
    assert all(are_equal(again, each) for each in fits)


class Picky(GaussianNB):
    is_broken = False

    def fit(self, X, y):
        if self.is_broken or X.shape[1] == 2:
            raise ArithmeticError("not this one")
        return super().fit(X, y)


def test_failures_resume_too_unless_everything_failed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Picky, "is_broken", True)
        for _ in range(2):
            with pytest.raises(ArithmeticError):
                quick(tmp_path, objective=Picky(), search="forward").fit(X, y)
    for is_resumed in (False, True):
        with pytest.warns(UserWarning, match=r"gave ArithmeticError\('not this one'\)"):
            selector = quick(tmp_path, objective=Picky(), search="forward").fit(X, y)
        assert selector._n_recalled == is_resumed * selector.n_evals_


def test_a_checkpoint_of_format_1_opens_whole(tmp_path, monkeypatch):
    rows = np.arange(60)
    table = np.column_stack([rows % 2, rows % 7, rows % 3])
    monkeypatch.setattr(ModelScorer, "score", None)
    selector = SubsetSelector(
        search="exhaustive", checkpoint=shutil.copytree(SAMPLE, tmp_path / "c")
    )
    selector.fit(table, rows % 2 ^ (rows % 3 == 0))
    assert (kept(selector), selector._n_recalled) == ([0, 2], 7)
