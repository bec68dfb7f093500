import errno
import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from calibration.kills import SEARCHES, are_equal, count_lines, resumes_exactly
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from tables import frame, kept, planted

from featwalk import SubsetSelector
from featwalk._engine import journal
from featwalk._engine.engine import Engine
from featwalk.objectives import Forest
from featwalk.searches import Guided, Random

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


@settings(max_examples=12)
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
    assert again._n_recalled >= again.n_evals_  # The advice of the last check is no evaluation.
    assert all(are_equal(again, each) for each in fits)


class Picky(GaussianNB):
    is_broken = False
    bad_width = 2

    def fit(self, X, y):
        if self.is_broken or X.shape[1] == self.bad_width:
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


def test_a_mended_model_is_asked_again_where_it_failed(tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="not this one"):
        quick(tmp_path, objective=Picky(), search="forward").fit(X, y)
    monkeypatch.setattr(Picky, "bad_width", None)
    with pytest.warns(UserWarning, match="no longer hold"):
        resumed = quick(tmp_path, objective=Picky(), search="forward").fit(X, y)
    assert not np.isnan(resumed.history_["score"]).any()


class Priced:
    """The digest does not see its class's attributes."""

    prices = (0,) * 5  # For each size.
    jitter = 0
    n_calls = 0

    def __call__(self, model, X, y):
        Priced.n_calls += 1
        noise = self.jitter * np.random.default_rng(Priced.n_calls).normal()
        return model.score(X, y) - self.prices[X.shape[1] - 1] + noise


def priced(folder, **options):
    settings = {"search": "exhaustive", "cv": 2, "random_state": None} | options
    return quick(folder, objective=GaussianNB(), scoring=Priced(), **settings)


@pytest.mark.parametrize("prices", [(1, 2, 3, 4, 5), (-1, 0, 0, 0, 0), (0, 0, 0, 0, -1)], ids=str)
def test_an_edited_scorer_starts_over_with_the_same_seed(tmp_path, monkeypatch, prices):
    seed = priced(tmp_path).fit(X, y).seed_
    monkeypatch.setattr(Priced, "prices", prices)
    with pytest.warns(UserWarning, match="no longer hold"):
        resumed = priced(tmp_path).fit(X, y)
    assert (resumed.seed_, resumed._n_recalled) == (seed, 0)
    assert are_equal(resumed, priced(None, random_state=seed).fit(X, y))
    again = priced(tmp_path).fit(X, y)
    assert again._n_recalled >= again.n_evals_
    assert are_equal(again, resumed)


def test_stale_scores_stay_out_when_the_try_that_found_them_is_cut_short(tmp_path, monkeypatch):
    priced(tmp_path, random_state=0).fit(X, y)
    monkeypatch.setattr(Priced, "prices", (1, 2, 3, 4, 5))
    with pytest.warns(UserWarning, match="no longer hold"):
        whole = priced(tmp_path, random_state=0).fit(X, y)
    latest = max(tmp_path.iterdir())
    latest.write_text("".join(latest.read_text().splitlines(keepends=True)[:4]))
    resumed = priced(tmp_path, random_state=0).fit(X, y)
    assert resumed._n_recalled == 3
    assert are_equal(resumed, whole)


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_a_resume_repeats_a_few_fits_even_if_they_never_agree_exactly(
    tmp_path, monkeypatch, jitter
):
    monkeypatch.setattr(Priced, "jitter", jitter)
    monkeypatch.setattr(Priced, "n_calls", 0)
    whole = priced(tmp_path, random_state=0).fit(X, y)
    n_calls = Priced.n_calls
    assert are_equal(priced(tmp_path, random_state=0).fit(X, y), whole)
    assert Priced.n_calls - n_calls < n_calls / 3


@pytest.mark.parametrize("is_changed", [False, True])
def test_after_an_upgrade_the_scores_are_used_if_they_hold(tmp_path, monkeypatch, is_changed):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "_code_digest", lambda: "earlier")
        patch.setattr(Priced, "prices", (int(is_changed),) * 5)
        seed = priced(tmp_path).fit(X, y).seed_
    with pytest.warns(UserWarning, match="no longer hold") if is_changed else nullcontext():
        resumed = priced(tmp_path).fit(X, y)
    assert bool(resumed._n_recalled) != is_changed
    assert are_equal(resumed, priced(None, random_state=seed).fit(X, y))


def test_what_another_version_stored_is_never_recalled_unchecked(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "_code_digest", lambda: "earlier")
        with journal.Journal(tmp_path, "run", seed=1) as earlier:
            earlier.write("fold 0", {})
    with journal.Journal(tmp_path, "run", seed=2) as later:
        assert (later.seed, later.recall_any("fold")) == (1, None)


@pytest.mark.filterwarnings("ignore:The scores in the checkpoint")
def test_a_checkpoint_of_format_1_is_found_and_ends_as_an_unbroken_run(tmp_path):
    rows = np.arange(60)
    table = np.column_stack([rows % 2, rows % 7, rows % 3])
    target = rows % 2 ^ (rows % 3 == 0)
    folder = shutil.copytree(SAMPLE, tmp_path / "c")
    seed = json.loads(only_file(folder).read_text().splitlines()[0])[1]["seed"]
    resumed = SubsetSelector(search="exhaustive", checkpoint=folder).fit(table, target)
    assert (kept(resumed), resumed.seed_) == ([0, 2], seed)
    unbroken = SubsetSelector(search="exhaustive", random_state=seed).fit(table, target)
    assert are_equal(resumed, unbroken)


def test_the_elimination_of_an_earlier_release_is_not_fitted_again(tmp_path):
    """Commit db7fafe wrote this journal. Its search ranked in six rounds of five folds."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(120, 8))
    target = table[:, 0] + table[:, 1] + rng.normal(size=120)
    folder = shutil.copytree(SAMPLE.with_name("checkpoint-1-elimination"), tmp_path / "c")
    resumed = SubsetSelector(Ridge(), search=Guided(6), checkpoint=folder).fit(table, target)
    assert resumed.seed_ == 2036913655
    assert resumed._n_recalled >= 30
    unbroken = SubsetSelector(Ridge(), search=Guided(6), random_state=resumed.seed_)
    # The stored scores came from another processor, so their last digits may differ.
    assert kept(resumed) == kept(unbroken.fit(table, target))
    np.testing.assert_array_equal(resumed.history_["subset"], unbroken.history_["subset"])
    np.testing.assert_allclose(resumed.cv_results_["score"], unbroken.cv_results_["score"])
