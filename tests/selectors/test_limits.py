"""max_correlation, max_vif and max_drift, against pandas, statsmodels and planted truths."""

import tracemalloc
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.weightstats import DescrStatsW

from featwalk import InputError, SubsetSelector, assess
from featwalk._data import collinearity
from featwalk._data.barriers import barriers
from featwalk._data.dataset import make_dataset
from featwalk._data.drift import Drift
from featwalk._data.table import read_table
from featwalk.extend import Choice
from featwalk.searches import ESMCRFS, Backward, Genetic, Random


def selector(**settings):
    return SubsetSelector("linear", random_state=0, **settings)


def twins(n_rows=300):
    """y = a + b + c / 2. The poor twin of each of a and b comes first, and total is their sum."""
    rng = np.random.default_rng(0)
    a, b, c, *noise = rng.normal(size=(8, n_rows))
    X = pd.DataFrame({"poor_a": a + noise[0] / 2, "a": a, "poor_b": noise[1] / 2 - b, "b": b})
    X = X.assign(c=c, total=X["poor_a"] + c + noise[2] / 2, noise=noise[3])
    return X, a + b + c / 2 + noise[4] / 2


def vifs_by_statsmodels(X):
    design = np.column_stack([X.fillna(X.mean()), np.ones(len(X))])
    return [variance_inflation_factor(design, index) for index in range(X.shape[1])]


def largest_by_pandas(X):
    return np.nan_to_num(np.abs(np.triu(X.corr(), 1))).max()


def dataset(X, **by_row):
    return make_dataset(read_table(X), np.linspace(0, 1, X.shape[0]), **by_row)


def with_gaps():
    X, _ = twins(120)
    rng = np.random.default_rng(1)
    X = X.mask(rng.random(X.shape) < [0.3, 0, 0.2, 0.1, 0, 0.4, 0])
    X["c"] = X["c"].where(X["c"] > 0.5, 0)
    X["noise"] = X["noise"].where(X["noise"] > 0, 0).mask(X["a"] > 1)
    X["b"] += 1e7
    X.loc[X["total"].isna().idxmax(), "a"] = 999_999_999  # A code, where its partner is missing.
    return X


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_figures_are_those_of_pandas_and_statsmodels(is_sparse, monkeypatch):
    monkeypatch.setattr(collinearity, "BLOCK_WIDTHS", (3, 3))
    X = with_gaps()
    figures = collinearity.Collinearity(dataset(sparse.csr_array(X.to_numpy()) if is_sparse else X))
    columns = np.arange(X.shape[1])
    assert figures.between(columns, columns).pairwise == pytest.approx(X.corr().to_numpy())
    standardised = (X - X.mean()) / X.std()
    assert figures.vifs(columns >= 0) == pytest.approx(vifs_by_statsmodels(standardised))


def test_a_weight_counts_as_so_many_rows():
    X = with_gaps().drop(columns="a")
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = X.loc[X.index.repeat(weights)]
    figures = collinearity.Collinearity(dataset(X, sample_weight=weights))
    columns = np.arange(X.shape[1])
    pairwise, filled = figures.between(columns, columns)
    assert pairwise == pytest.approx(repeated.corr().to_numpy())
    assert filled == pytest.approx(DescrStatsW(X.fillna(repeated.mean()), weights).corrcoef)


@pytest.mark.parametrize("all_pairs", [0, 1000])
def test_the_rules_agree_with_a_check_of_every_subset(all_pairs, monkeypatch):
    monkeypatch.setattr(collinearity, "MAX_COLUMNS_FOR_ALL_PAIRS", all_pairs)
    monkeypatch.setattr("featwalk._data.rules.BATCH_SIZES", (2, 2))
    X, _ = twins(60)
    X.loc[:5, "poor_b"] = np.nan
    sources = {"lab": ["a", "c", "noise"]}
    limits = {"max_correlation": 0.8, "max_vif": 2.5, "max_cost": 4.5, "costs": {"lab": 2.5}}
    rules = selector(feature_groups=[["b", "c"]], sources=sources, **limits)._rules(dataset(X))
    rng = np.random.default_rng(0)

    def is_allowed(subset):
        kept = X.loc[:, rules.columns(subset)]
        price = 2.5 * kept.columns.isin(sources["lab"]).any()
        price += np.sum(~kept.columns.isin(sources["lab"]))
        if kept.empty or price > 4.5:
            return False
        return largest_by_pandas(kept) <= 0.8 and max(vifs_by_statsmodels(kept)) <= 2.5

    subsets = [np.insert(each, 4, False) for each in product([False, True], repeat=6)]
    allowed = {each.tobytes() for each in subsets if is_allowed(each)}
    assert 10 < len(allowed) < 40
    for subset in subsets:
        assert rules.allows(subset) == (subset.tobytes() in allowed)
        assert rules.top(rng.random(7), int(subset.sum())).tobytes() in allowed
        moves = {u for u in range(7) if (subset ^ (np.arange(7) == u)).tobytes() in allowed}
        assert {*rules.movable(subset, True), *rules.movable(subset, False)} == moves
        if subset.tobytes() in allowed:
            barred = barriers(rules, rules.columns(subset), X.columns)
            unreachable = ~rules.columns(subset) & ~np.isin(rules.leader, list(moves))
            assert sorted(barred) == np.flatnonzero(unreachable).tolist()


@pytest.mark.parametrize("search", ["guided", "forward", "best-first", "exhaustive", Backward()])
def test_the_better_of_two_correlated_columns_is_kept(search):
    X, y = twins()
    fitted = selector(search=search, max_correlation=0.7, size_penalty=0.01).fit(X, y)
    assert fitted.get_feature_names_out().tolist() == ["a", "b", "c"]
    reason = f"correlated {X['a'].corr(X['poor_a']):.2f} with a, above max_correlation=0.7"
    assert fitted.limits_["barred"]["poor_a"] == {"limit": "max_correlation", "reason": reason}
    kept = X[["a", "b", "c"]]
    assert fitted.limits_["correlation"]["largest"] == pytest.approx(largest_by_pandas(kept))
    assert list(fitted.limits_["vif"].values()) == pytest.approx(vifs_by_statsmodels(kept))


@pytest.mark.parametrize("search", ["guided", Random(10), Genetic(), ESMCRFS(300)])
def test_no_scored_subset_breaks_a_limit(search):
    X, y = twins(100)
    settings = {"max_correlation": 0.8, "max_vif": 2, "include": ["poor_a"], "min_features": 3}
    fitted = selector(search=search, max_evals=15, **settings).fit(X, y)
    for subset in np.unique([fitted.support_, *fitted.history_["subset"]], axis=0):
        assert largest_by_pandas(X.loc[:, subset]) <= 0.8
        assert max(vifs_by_statsmodels(X.loc[:, subset])) <= 2


@dataclass(frozen=True)
class Fixed:
    """A search that has made up its mind."""

    columns: tuple

    def propose(self, problem, rng):
        subset = np.isin(np.arange(len(problem.candidates)), self.columns)
        yield from problem.evaluate([subset])
        return Choice(subset)


@pytest.mark.parametrize("limit", [{"max_correlation": 0.7}, {"max_vif": 3}])
def test_a_search_that_ends_on_the_poor_twins_trades_them(limit):
    fitted = selector(search=Fixed((0, 2, 4)), **limit).fit(*twins())
    assert fitted.get_feature_names_out().tolist() == ["a", "b", "c"]


def test_a_barred_columns_place_goes_to_the_next():
    X, _ = twins()
    rules = selector(max_correlation=0.7)._rules(dataset(X))
    assert X.columns[rules.top(-np.arange(7.0), 3)].tolist() == ["poor_a", "poor_b", "c"]


def test_categories_are_not_limited():
    X, y = twins()
    X = X[["a", "b"]].assign(band=pd.qcut(X["a"], 4), sign=np.where(X["b"] > 0, "up", "down"))
    fitted = selector(max_correlation=0.3, max_vif=1.1, min_features=4).fit(X, y)
    assert list(fitted.limits_["vif"]) == ["a", "b"]


def test_min_features_is_reached_where_the_first_column_would_bar_the_others():
    X, y = twins()
    X = X.assign(hub=X["a"] + X["b"] + X["c"])[["hub", "a", "b", "c"]]
    fitted = selector(max_correlation=0.4, min_features=3).fit(X, y)
    assert fitted.get_feature_names_out().tolist() == ["a", "b", "c"]


def test_a_group_that_breaks_a_limit_by_itself_is_named():
    X, y = twins()
    with pytest.warns(UserWarning, match="group of 'poor_a' in feature_groups cannot be kept"):
        fitted = selector(max_vif=3, feature_groups=[["a", "poor_a"]]).fit(X, y)
    assert fitted.limits_["barred"]["a"]["limit"] == "max_vif"


def test_a_wide_table_needs_no_matrix_of_all_pairs():
    X = sparse.random_array((40, 20_000), density=0.3, rng=0, format="csc")
    rules = selector(max_correlation=0.9, max_vif=10, max_features=5)._rules(dataset(X))
    tracemalloc.start()
    assert rules.allows(rules.top(np.arange(20_000.0), 5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # The matrix would take 3.2 GB.


def test_included_columns_near_a_limit_can_be_assessed():
    X, y = twins(100)
    limit = X["a"].corr(X["poor_a"]) + 1e-4  # So some fold is over it.
    wanted = selector(include=["a", "poor_a"], max_correlation=limit)
    assert assess(wanted, X[["a", "poor_a", "b"]], y, cv=3, random_state=0).support.all()


# Drift


def months(n_rows=1200):
    """y follows signal. Its better measurement, moving, shifts in the last of three months."""
    rng = np.random.default_rng(0)
    signal, *noise = rng.normal(size=(4, n_rows))
    time = np.arange(n_rows) * 3 // n_rows
    signal += time == 2
    X = pd.DataFrame({"moving": signal, "steady": signal - (time == 2) + noise[0] / 4})
    X["vanishing"] = np.where((time == 1) & (noise[1] > 0), np.nan, noise[2])
    X["region"] = np.where(time == 2, "new", np.where(noise[1] > 0, "north", "south"))
    return X, signal + rng.normal(size=n_rows), time


def test_drifting_columns_are_barred_and_the_figure_is_the_textbook_one():
    X, y, time = months()
    with pytest.warns(UserWarning, match="bars 'moving', 'vanishing', 'region'"):
        fitted = selector(max_drift=0.25).fit(X, y, time=time)
    assert fitted.get_feature_names_out().tolist() == ["steady"]
    shares = pd.crosstab(time, pd.qcut(X["steady"], 10), normalize="index").to_numpy()
    by_hand = np.sum((shares - shares[0]) * np.log(shares / shares[0]), axis=1)
    assert fitted.limits_["drift"] == {"steady": pytest.approx(by_hand)}
    assert fitted.limits_["barred"]["moving"]["limit"] == "max_drift"


def test_sparse_and_dense_columns_drift_alike():
    X, _, time = months()
    X = X.drop(columns="region").mask(lambda cells: cells.abs() < 1, 0).to_numpy()
    by_row = {"time": time, "sample_weight": 1 + np.arange(len(X)) % 3}
    dense, stored = (
        Drift.of(dataset(each, **by_row), np.ones(3, bool), 0.1)
        for each in (X, sparse.csr_array(X))
    )
    assert stored.largest == pytest.approx(dense.largest)
    assert stored.is_barred.tolist() == [True, False, True]


@pytest.mark.parametrize("rows", ["few", "weighted", "grouped"])
def test_sampling_noise_bars_no_steady_column(rows):
    rng = np.random.default_rng(0)
    n_rows, repeats = (2000, 10) if rows == "grouped" else (300, 1)
    X = np.repeat(rng.normal(size=(n_rows // repeats, 100)), repeats, axis=0)
    X[n_rows // 2 :, 0] += 5
    by_row = {
        "few": {},
        "weighted": {"sample_weight": rng.exponential(size=n_rows)},
        "grouped": {"groups": np.arange(n_rows) // repeats},
    }[rows]
    drift = Drift.of(dataset(X, time=np.arange(n_rows), **by_row), np.ones(100, bool), 0.1)
    assert np.mean(drift.largest > 0.1) > 0.95
    assert drift.is_barred[0]
    assert drift.is_barred[1:].sum() <= 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_correlation": 70}, "max_correlation must be a number"),
        ({"max_vif": 0.5}, "max_vif must be a number"),
        ({"max_drift": "high"}, "max_drift must be a number"),
        ({"max_drift": 0.2}, "max_drift needs time"),
        (
            {"max_correlation": 0.7, "include": ["a", "poor_a"]},
            "include holds column 'poor_a' and column 'a', whose correlation is 0.9",
        ),
        ({"max_vif": 3, "include": ["a", "poor_a", "c"]}, "include holds column .* max_vif is 3"),
        ({"max_correlation": 0.7, "min_features": 6}, "min_features=6 and max_correlation=0.7"),
    ],
)
def test_contradictions_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        selector(**settings).fit(*twins())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"include": ["moving"]}, "include holds column 'moving', whose population stability"),
        ({"min_features": 2}, "No subset meets min_features=2 and max_drift=0.25"),
    ],
)
def test_contradictions_with_drift_are_refused_by_name(settings, message):
    X, y, time = months()
    with pytest.raises(InputError, match=message):
        selector(max_drift=0.25, **settings).fit(X, y, time=time)


def test_partial_fit_refuses_the_limits():
    with pytest.raises(InputError, match="stores no rows, and max_vif=5 needs them"):
        SubsetSelector("cfs", search="best-first", max_vif=5).partial_fit(*twins())


def test_numbers_that_are_only_taken_for_categories_stay_limited():
    rng = np.random.default_rng(0)
    grade = rng.integers(0, 6, 600)
    X = pd.DataFrame({"grade": grade, "old_grade": np.where(rng.random(600) < 0.9, grade, 0)})
    y = grade % 2 + rng.normal(size=600) / 2
    refusal = pytest.raises(InputError, match=r"correlation is 0\.8")
    with pytest.warns(UserWarning, match="as categories"), refusal:
        selector(max_correlation=0.5, include=list(X)).fit(X, y)
    declared = selector(max_correlation=0.5, include=list(X), categorical_features=list(X))
    assert declared.fit(X, y).support_.all()
