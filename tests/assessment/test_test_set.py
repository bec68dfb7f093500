"""A large lazy table is assessed on a test set. Here "large" is made to mean over 1,000 rows."""

from html import unescape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest, SelectorMixin, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from tables import frame, planted

from featwalk import InputError, RankSelector, SubsetSelector, assess, compare, select_by_slice
from featwalk._data.lazy import as_lazy, sampling
from featwalk.construction import CandidateFeatures
from featwalk.objectives import Linear

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_ROWS = 10_000


@pytest.fixture(scope="module", autouse=True)
def _small_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "FIRST_ROWS", 1000)
        patch.setattr(sampling, "MAX_ROWS", 3000)
        patch.setattr(sampling, "MIN_GROUPS", 20)
        yield


def table(n_rows=N_ROWS, **more):
    X, y = planted(n_rows, 5, classes=False, noise=1)
    return frame(X).assign(y=y).assign(**more)


def assessed(selector, rows, evidence=False, **options):
    lazy = pl.from_pandas(rows).lazy() if isinstance(rows, pd.DataFrame) else rows
    return assess(selector, lazy, "y", evidence=evidence, random_state=0, **options)


@pytest.fixture(scope="module")
def found():
    return assessed(SubsetSelector(Linear(max_rows=500)), table(), evidence=True)


def test_the_scores_and_the_evidence_cover_the_planted_truth(found):
    assert (found.selected, found.verdict, found.target) == (["x0", "x1"], "as_good", "y")
    assert found.interval[0] < -1 < found.interval[1]
    columns = pd.DataFrame(found.columns)
    assert (abs(columns.removal_loss - 1) < columns.removal_margin)[:2].all()
    assert (columns.addition_gain[2:] < 0.02).all()


def test_it_says_how_it_was_measured_and_fakes_nothing_that_needs_folds(found):
    assert (found.method, found.n_test_rows) == ("test_set", pytest.approx(1000, rel=0.1))
    assert f"test set of {found.n_test_rows:,} random rows (the table has 10,000)" in found.summary
    assert np.isnan([found.stability, *found.columns["frequency"]]).all()
    assert found.predictions is None
    page = unescape(found.to_html())
    assert not any(text in page for text in ("ross-validation", "Stability is", "/0<", "o fold "))
    with pytest.raises(InputError, match="Stability needs folds"):
        found.plot_stability()


class Noting(SelectorMixin, BaseEstimator):
    """It keeps the first column, and notes its values."""

    def fit(self, X, y):
        Noting.seen, self.n_features_in_ = np.asarray(X)[:, 0], X.shape[1]
        return self

    def _get_support_mask(self):
        return np.arange(self.n_features_in_) == 0


class NotingModel(LinearRegression):
    def predict(self, X):
        NotingModel.tested = np.asarray(X)[:, 0]
        return super().predict(X)


@pytest.mark.parametrize(
    ("role", "words"), [(None, "random rows"), ("groups", "other groups"), ("time", "later rows")]
)
def test_the_selector_never_sees_a_test_row_its_group_or_its_future(role, words):
    rows = table(key=np.random.default_rng(0).integers(500, size=N_ROWS))
    found = assessed(Noting(), rows, estimator=NotingModel(), **({role: "key"} if role else {}))
    seen, tested = (rows[rows.x0.isin(each)] for each in (Noting.seen, NotingModel.tested))
    assert len(tested) == found.n_test_rows
    assert not set(seen.index) & set(tested.index)
    assert bool(set(seen.key) & set(tested.key)) == (role is None)
    assert (seen.key.max() < tested.key.min()) == (role == "time")
    assert words in found.summary
    errors = LinearRegression().fit(seen[["x0"]], seen.y).predict(tested[["x0"]]) - tested.y
    assert found.score == pytest.approx(-np.mean(errors**2))


def test_our_selector_reads_no_test_row_in_either_stage():
    """Only the latest fifth of the rows would make x4 worth keeping."""
    day = np.arange(N_ROWS) // 100
    rows = table(day=day, y=lambda t: t.y + 9 * t.x4 * (day >= 80))
    noise = np.random.default_rng(1).normal(size=(N_ROWS, 30))
    rows = rows.join(frame(noise).add_prefix("n"))
    found = assessed(SubsetSelector("linear"), rows, time="day")
    assert found.selected == ["x0", "x1"]
    assert found.interval[0] < -82 < found.interval[1]
    assert np.isnan(found.last_value_score)


def test_the_weights_undo_the_oversampling_of_a_rare_class_and_the_users_count_too():
    rows = table(40_000, y=lambda t: t.y > 4)
    rows["weight"] = np.where(rows.y, 3.0, 1.0)
    share = np.average(rows.y, weights=rows.weight)
    options = {"estimator": Linear(), "scoring": "accuracy", "sample_weight": "weight"}
    found = assessed(RankSelector("f-score", k=2), rows, **options)
    _, low, high = found.scores["accuracy"]["none"]
    assert 1 - 2 * share < low < 1 - share < high < 1 - share / 2


def test_a_small_lazy_table_and_names_give_what_arrays_give():
    rows = table(200, shop=np.arange(200) % 10, weight=1.0 + np.arange(200) % 3)
    selector, names = RankSelector("pearson", k=2), {"groups": "shop", "sample_weight": "weight"}
    options = {"estimator": Linear(), "cv": 2, "evidence": True, "random_state": 0}
    arrays = {role: rows[name] for role, name in names.items()}
    expected = assess(selector, rows.iloc[:, :5], rows.y, **arrays, **options).to_dict()
    assert expected["method"] == "nested_cv"
    for X in (rows, pl.from_pandas(rows).lazy()):
        assert assess(selector, X, "y", **names, **options).to_dict() == expected


def test_a_pipeline_constructs_from_the_training_rows_and_meets_the_raw_table():
    steps = make_pipeline(CandidateFeatures(functions=()), SelectKBest(f_regression, k=3))
    found = assessed(steps, table(y=lambda t: t.y + t.x2 * t.x3), estimator=Linear())
    assert found.verdict == "better"
    assert found.raw_gain_interval[0] < 1 < found.raw_gain_interval[1]


def test_a_fit_that_reserved_the_test_rows_is_assessed_as_it_is(found):
    lazy = as_lazy(pl.from_pandas(table()).lazy())
    selector = SubsetSelector(Linear(max_rows=500), random_state=0)
    with pytest.raises(InputError, match="no test set is left"):
        assessed(selector.fit(lazy, "y"), lazy, refit=False)
    lazy.reserves_test_rows = True
    assert assessed(selector.fit(lazy, "y"), lazy, refit=False).interval == found.interval
    with pytest.raises(InputError, match="other rows, groups or times"):
        assessed(selector, lazy, refit=False, time="x4")


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        (["x0"], {"cv": KFold(3)}, "not on the folds of cv"),
        (["x0"], {"groups": np.arange(N_ROWS)}, "must be the name"),
        (make_pipeline(CandidateFeatures(lags=[1]), SelectKBest()), {}, "consecutive rows"),
    ],
)
def test_what_a_sample_cannot_serve_is_refused(selector, options, message):
    with pytest.raises(InputError, match=message):
        assessed(selector, table(), **options)


@pytest.mark.parametrize(
    ("function", "first"), [(compare, ["random"]), (select_by_slice, Noting())]
)
def test_the_other_functions_refuse_a_lazy_table(function, first):
    with pytest.raises(InputError, match=r"X is a lazy LazyFrame.*Collect it"):
        function(first, pl.from_pandas(table(50)).lazy(), "y")
