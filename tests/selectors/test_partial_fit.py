import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from tables import frame, kept, mixed, planted

from featwalk import RankSelector, SubsetSelector
from featwalk.objectives import CFS
from featwalk.rankings import Pearson


def pearson(half_life=None, k=2):
    return RankSelector(Pearson(half_life=half_life), k=k)


def cfs(half_life=None, **options):
    return SubsetSelector(CFS(False, half_life=half_life), **{"search": "best-first", **options})


def fed(selector, X, y, cuts, weights=None):
    selector = clone(selector)
    for rows in np.split(np.arange(len(y)), sorted(cuts)):
        batch = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
        selector.partial_fit(
            batch, y[rows], sample_weight=None if weights is None else weights[rows]
        )
    return selector


cuts = st.sets(st.integers(1, 119), max_size=3)
half_lives = st.sampled_from([None, 25])


@given(cuts, half_lives, st.sampled_from(["number", "few", "many", "text"]), st.booleans())
def test_pearson_equals_fit_on_all_rows(cuts, half_life, kind, is_weighted):
    X, y = mixed(120, classes=False)
    X, few = (
        X.assign(flat=3.0, empty=np.nan, town="t" + (X.noise * 9).round().astype(str)),
        np.digitize(y, [0, 2]),
    )
    y = {"number": y, "few": few, "many": np.round(9 * y), "text": np.array([*"abc"])[few]}[kind]
    weights = np.linspace(1, 4, 120) if is_weighted else None
    whole = pearson(half_life).fit(X, y, sample_weight=weights)
    streamed = fed(whole, X, y, cuts, weights)
    np.testing.assert_allclose(streamed.scores_, whole.scores_, atol=1e-7)
    assert (streamed.ranking_.tolist(), streamed.task_) == (whole.ranking_.tolist(), whole.task_)


def test_a_short_batch_of_digits_is_read_as_the_first_was():
    counts = np.arange(60)
    streamed = fed(
        pearson(), pd.DataFrame({"n": counts.astype(str), "m": counts % 7}), counts + 0.5, [57]
    )
    assert streamed.scores_[0] == pytest.approx(1)


@given(cuts, half_lives, st.sampled_from([1, 3]))
def test_cfs_equals_fit_on_all_rows(cuts, half_life, min_features):
    X, y = mixed(120, classes=False)
    X = X.assign(flat=3.0, copy=X["count"])
    whole = cfs(half_life, min_features=min_features).fit(X, y)
    streamed = fed(whole, X, y, cuts)
    assert kept(streamed) == kept(whole)
    np.testing.assert_allclose(streamed.history_["score"], whole.history_["score"], atol=1e-6)


@pytest.mark.parametrize("make", [pearson, cfs])
def test_one_row_at_a_time_and_sparse(make):
    X, y = planted(60, 4, classes=False)
    X[np.abs(X) < 0.5] = 0
    assert kept(fed(make(), sparse.csr_array(X), y, range(1, 60))) == [0, 1]


@pytest.mark.parametrize("make", [lambda half_life: pearson(half_life, k=1), cfs])
def test_forgetting_follows_a_change_of_sensor(make):
    X, noise = planted(1800, 6)[0], np.random.default_rng(1).normal(0, 0.3, 1800)
    y = np.where(np.arange(1800) < 1500, X[:, 1], X[:, 4]) + noise
    every_100 = range(100, 1800, 100)
    assert kept(fed(make(50), X[:1500], y[:1500], every_100[:14])) == [1]
    assert kept(fed(make(50), X, y, every_100)) == [4]
    assert kept(fed(make(None), X, y, every_100)) == [1]


@pytest.mark.parametrize("make", [pearson, cfs])
def test_stores_no_rows_and_goes_on_after_pickling(make):
    X, y = planted(20_000, classes=False)
    selector = make().partial_fit(X[:100], y[:100])
    early = pickle.dumps(selector)
    later = pickle.loads(early).partial_fit(X[100:], y[100:])
    assert len(pickle.dumps(later)) < 1.3 * len(early)
    assert kept(later) == [0, 1]


def test_forgetting_recovers_from_a_sensor_stuck_far_away():
    X, y = planted(3000, 3, classes=False)
    X[:100, 1] = 2**32 - 1
    whole = pearson(20).fit(X, y)
    np.testing.assert_allclose(
        fed(whole, X, y, range(100, 3000, 100)).scores_, whole.scores_, atol=1e-9
    )


def test_times_compare_whatever_their_unit_and_codes_whatever_their_dtype():
    X = pd.DataFrame({"at": pd.date_range("2024", periods=60, tz="UTC"), "code": np.arange(60) % 3})
    y = np.arange(60) + 20.5 * (X.code == 1).to_numpy()
    selector = pearson().set_params(categorical_features=["code"], keep_identifiers=True)
    expected = clone(selector).fit(X, y).scores_
    selector.partial_fit(X[:30].astype({"at": "datetime64[s, UTC]", "code": "category"}), y[:30])
    selector.partial_fit(X[30:].astype({"at": "datetime64[ns, UTC]", "code": float}), y[30:])
    np.testing.assert_allclose(selector.scores_, expected)


def test_only_those_two_have_it():
    assert hasattr(RankSelector("pearson"), "partial_fit")
    assert hasattr(SubsetSelector("cfs"), "partial_fit")
    assert not hasattr(RankSelector(), "partial_fit")
    assert not hasattr(SubsetSelector(), "partial_fit")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.iloc[:, ::-1], y), "Out of order"),
        (lambda X, y: (X.assign(x7="high"), y), "'x7' holds numbers, and in another categories"),
        (lambda X, y: (X, y * np.nan), "missing value"),
        (lambda X, y: (X, y.astype(str)), "the target holds numbers"),
        (
            lambda X, y: (X.assign(x3=pd.Categorical(["a"] * len(X), ordered=True)), y),
            "ordered categories in column 'x3'",
        ),
    ],
)
def test_a_bad_batch_loses_nothing(spoil, message):
    X, y = planted(classes=False)
    X = frame(X)
    selector = pearson().partial_fit(X[:100], y[:100])
    with pytest.raises(ValueError, match=message):
        selector.partial_fit(*spoil(X, y))
    np.testing.assert_allclose(
        selector.partial_fit(X[100:], y[100:]).scores_, pearson().fit(X, y).scores_
    )


@pytest.mark.parametrize(
    ("selector", "n_columns", "message"),
    [
        (pearson(k="auto"), 3, "Set k"),
        (cfs(search="guided"), 3, "search='best-first'"),
        (cfs(search="es-mcrfs"), 3, "search='best-first'"),
        (cfs(task="classification"), 3, "needs a numeric target"),
        (cfs(), 2001, "at most 2,000"),
    ],
)
def test_refusals(selector, n_columns, message):
    with pytest.raises(ValueError, match=message):
        selector.partial_fit(*planted(20, n_columns))


def test_after_fit_it_says_that_it_starts_afresh():
    X, y = planted()
    with pytest.warns(UserWarning, match="starts afresh"):
        assert kept(pearson(k=1).fit(X, y).partial_fit(X[:20], X[:20, 5])) == [5]


def test_cfs_says_when_fit_would_see_classes():
    with pytest.warns(UserWarning, match="task='regression'"):
        assert cfs().partial_fit(*planted()).task_ == "regression"
