"""Against scikit-learn, SciPy and plain loops. tests/test_weka.py has Weka's answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import contingency, f_oneway
from sklearn import feature_selection, linear_model
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from tables import kept, planted, with_identifier

from featwalk import RankSelector
from featwalk._stats.discrete import cut, equal_cuts
from featwalk.rankings import MRMR, RFE, InfoGain, Lasso, ReliefF, _relieff

pytestmark = pytest.mark.filterwarnings("ignore:.*rare classes")
DIABETES, WINE = load_diabetes(return_X_y=True), load_wine(return_X_y=True)


def scores(ranking, X, y, **options):
    return RankSelector(ranking, k=1.0, **options).fit(X, y).scores_


def bits(a, b):
    return mutual_info_score(a, b) / np.log(2)


def levels(seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=400)
    X = np.where(
        rng.random((400, 8)) < np.linspace(0.7, 0, 8), y[:, None], rng.integers(4, size=(400, 8))
    )
    X[:, 1] = np.where(rng.random(400) < 0.9, X[:, 0], 0)
    return X, y


def test_pearson_and_f_are_scikit_learns():
    np.testing.assert_allclose(
        scores("pearson", *DIABETES), np.abs(feature_selection.r_regression(*DIABETES))
    )
    np.testing.assert_allclose(
        scores("f-score", *DIABETES), feature_selection.f_regression(*DIABETES)[0]
    )
    np.testing.assert_allclose(scores("f-score", *WINE), feature_selection.f_classif(*WINE)[0])


def test_a_gap_counts_as_the_mean():
    X, y = DIABETES
    X = pd.DataFrame(X).mask(np.random.default_rng(0).random(X.shape) < 0.2)
    np.testing.assert_allclose(
        scores("pearson", X, y), X.fillna(X.mean()).corrwith(pd.Series(y)).abs()
    )


def test_categories_get_anova_and_cramers_v():
    X, y = levels()
    numbers, category = y + X[:, 7] / 3, X[:, [0]]
    anova = f_oneway(*(numbers[category[:, 0] == level] for level in range(4))).statistic
    assert scores("f-score", category, numbers, categorical_features=[0]) == pytest.approx([anova])
    cramer = contingency.association(contingency.crosstab(X[:, 0], y).count)
    adjusted = 1 - (1 - cramer**2) * 397 / 396
    assert scores("pearson", category, y, categorical_features=[0]) ** 2 == pytest.approx(
        [adjusted]
    )


@pytest.mark.parametrize(
    "ranking", ["pearson", "f-score", "lasso", "mutual-info", "mrmr", "forest"]
)
@pytest.mark.parametrize("n_repeated", [0, 1, 300])
@pytest.mark.parametrize("classes", [True, False])
def test_an_identifier_does_not_win(ranking, n_repeated, classes):
    X, y = with_identifier(n_repeated, classes)
    assert kept(RankSelector(ranking, k=2, random_state=0).fit(X, y)) == [1, 2]


def test_class_weights_find_no_cuts_in_noise():
    X, y = planted(500, 30)[0], np.arange(500) % 50 == 0
    selector = RankSelector("info-gain", k=1).fit(X, y, sample_weight=np.where(y, 49, 1))
    assert np.count_nonzero(selector.scores_) <= 1


def test_relieff_sees_a_column_whose_only_news_is_being_missing():
    X, y = planted(n_columns=3)
    X[:, 2] = np.where(y, 7, np.nan)
    assert scores("relieff", X, y)[2] == pytest.approx(y.mean())


@pytest.mark.parametrize("options", [{"groups": np.arange(300) % 2}, {}])
def test_lasso_chooses_its_penalty_inside_any_folds(options):
    assert kept(RankSelector("lasso", cv=2, random_state=0).fit(*planted(), **options))[:2] == [
        0,
        1,
    ]


def test_rfe_orders_its_survivors_and_looks_into_a_pipeline():
    X = planted()[0]
    model = make_pipeline(StandardScaler(), linear_model.LinearRegression())
    selector = RankSelector(RFE(model), k=3).fit(X, X[:, [0, 5, 7]] @ [0.3, 1, -9])
    assert selector.ranking_[[7, 5, 0]].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="needs coef_"):
        RankSelector(RFE(KNeighborsClassifier()), k=1).fit(*planted())


def test_mutual_information_is_scikit_learns_in_bits():
    X, y = levels()
    np.testing.assert_allclose(scores("mutual-info", X, y), [bits(x, y) for x in X.T])


def test_missing_cells_spread_by_hand():
    # 6 of class 0 and 2 of class 1 are missing; the known rows are a third "a".
    x, y = ["a"] * 4 + ["b"] * 8 + [None] * 8, [0] * 4 + [1] * 8 + [0] * 6 + [1] * 2
    X = np.array(x)[:, None]
    spread = mutual_info_score(None, None, contingency=np.array([[12 + 6, 2], [12, 24 + 4]]))
    assert scores("info-gain", X, y) == pytest.approx([spread / np.log(2)])
    assert scores(InfoGain("separate"), X, y) == pytest.approx([bits(list(map(str, x)), y)])


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80), st.integers(2, 40))
def test_equal_bins_keep_the_order_and_never_merge_few_values(cells, n_bins):
    values = np.sort(np.array(cells, float))
    bins = cut(values, equal_cuts(values, n_bins)).levels.astype(int)
    assert set(np.diff(bins)) <= {0, 1}
    n_distinct = len(set(cells))
    assert bins[-1] + 1 == n_distinct if n_distinct <= n_bins else 1 <= bins[-1] < n_bins


def test_equal_bins_are_equal():
    values = np.random.default_rng(0).exponential(size=100)
    assert np.bincount(cut(values, equal_cuts(values, 10)).levels).tolist() == [10] * 10


@pytest.mark.parametrize("criterion", ["difference", "quotient"])
def test_mrmr_is_the_plain_loop(criterion):
    (X, y), picks = levels(), [0]
    while len(picks) < 8:

        def merit(column):
            relevance = bits(X[:, column], y)
            redundancy = np.mean([bits(X[:, column], X[:, pick]) for pick in picks])
            return (
                relevance - redundancy
                if criterion == "difference"
                else relevance / (redundancy + 0.01)
            )

        picks.append(max(set(range(8)) - set(picks), key=merit))
    for k in (3, 8):
        assert (
            np.argsort(RankSelector(MRMR(criterion), k=k).fit(X, y).ranking_)[:k].tolist()
            == picks[:k]
        )
    assert picks[1] != 1


def test_fcbf_is_the_plain_loop():
    X, y = levels()
    relevance = [normalized_mutual_info_score(x, y) for x in X.T]
    accepted = []
    for column in np.argsort(relevance)[::-1]:
        shared = [normalized_mutual_info_score(X[:, column], X[:, each]) for each in accepted]
        if max(shared, default=0) < relevance[column]:
            accepted.append(column)
    selector = RankSelector("fcbf", k="positive", categorical_features=range(8)).fit(X, y)
    assert kept(selector) == sorted(accepted)
    assert 1 not in accepted


def test_lasso_is_scikit_learns_and_orders_the_rest_by_their_pull():
    X, y = map(scale, DIABETES)
    peer = linear_model.Lasso(0.15).fit(X, y)
    pulls = np.abs(X.T @ (y - peer.predict(X))) / len(y)
    selector = RankSelector(Lasso(0.15), k="positive").fit(*DIABETES)
    np.testing.assert_allclose(
        selector.scores_, np.where(peer.coef_, abs(peer.coef_), pulls - 0.15)
    )
    assert kept(selector) == np.flatnonzero(peer.coef_).tolist()


def test_rfe_with_an_estimator_is_scikit_learns():
    peer = feature_selection.RFE(linear_model.Ridge(), n_features_to_select=4).fit(*DIABETES)
    selector = RankSelector(RFE(linear_model.Ridge()), k=4).fit(*DIABETES)
    assert np.maximum(selector.ranking_ - 3, 1).tolist() == peer.ranking_.tolist()


def plain_relieff(X, y, categorical, k):
    X = np.where(categorical, X, (X - np.nanmin(X, 0)) / (np.nanmax(X, 0) - np.nanmin(X, 0)))
    a, b = X[:, None], X[None]
    one_missing = np.fmax(np.fmax(a, 1 - a), np.fmax(b, 1 - b))
    numeric = np.where(np.isnan(a - b), np.nan_to_num(one_missing, nan=1), abs(a - b))
    diffs = np.where(categorical, np.where(np.isnan(a - b), 1 - 1 / 3, a != b), numeric)
    priors, total = np.bincount(y) / len(y), 0
    for row, own in enumerate(y):
        nearest = [other for other in np.argsort(diffs[row].sum(axis=1)) if other != row]
        for label, prior in enumerate(priors):
            if near := [other for other in nearest if y[other] == label][:k]:
                factor = -1 if label == own else prior / (1 - priors[own])
                total += factor * diffs[row, near].mean(axis=0)
    return total / len(y)


@given(st.integers(0, 99), st.sampled_from([1, 0.05]), st.integers(1, 12))
def test_relieff_is_the_plain_loop(seed, density, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 100)) * (rng.random((40, 100)) < density)
    X[seed % 40], y = rng.normal(size=100), np.append(np.arange(39) % 2, 2)
    X[:, :3] = np.column_stack([np.arange(40) % 3, *rng.normal(size=(2, 40))])
    X[3:, :2][rng.random((37, 2)) < 0.2] = np.nan
    expected = plain_relieff(X, y, np.arange(100) == 0, k)
    np.testing.assert_allclose(
        scores(ReliefF(k), X, y, categorical_features=[0]), expected, atol=1e-12
    )


@pytest.mark.parametrize("table", [WINE, DIABETES])
def test_relieff_in_several_passes_is_the_same(table, monkeypatch):
    expected = scores("relieff", *table)
    monkeypatch.setattr(_relieff, "PAIRS_PER_PASS", 1000)
    np.testing.assert_allclose(scores("relieff", *table), expected, atol=1e-14)


def test_relieff_on_a_sample_of_rows_is_close():
    sampled = scores(ReliefF(max_rows=100), *WINE, random_state=0)
    assert 0 < np.abs(sampled - scores("relieff", *WINE)).max() < 0.02
