"""How often verdicts and intervals are right on heavy tails, groups and time order."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

from featwalk import RankSelector, assess
from featwalk.objectives import Linear

pytestmark = pytest.mark.filterwarnings("ignore")


def assessed(X, y, **options):
    selector = RankSelector("pearson", k=2)
    return assess(selector, X, y, estimator=Linear(), evidence=False, random_state=0, **options)


def test_a_coin_for_each_of_some_uneven_groups_is_no_signal():
    def verdict(seed):
        rng = np.random.default_rng(seed)
        sizes = rng.lognormal(0, 1.3, 40)
        group = rng.choice(40, 600, p=sizes / sizes.sum())
        X = rng.normal(size=(600, 8)) / 2 + rng.normal(size=(40, 8))[group]
        return assessed(X, rng.permutation(np.arange(40) % 2)[group], groups=group).verdict

    assert sum(verdict(seed) != "no_signal" for seed in range(12)) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_is_told_of_by_its_own_past_and_not_by_others(seed):
    walks = np.random.default_rng(seed).normal(size=(401, 7)).cumsum(axis=0)
    y, forward = walks[1:, 0], TimeSeriesSplit(5)
    assert assessed(walks[:-1, 1:], y, cv=forward).verdict == "no_signal"
    assert assessed(walks[:-1], y, cv=forward).verdict in ("better", "as_good")


def test_an_accuracy_that_equals_a_constants_is_not_approved():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    found = assessed(X, 0.8 * X[:, 0] + rng.logistic(size=3000) > 4, scoring="accuracy")
    assert (found.score, found.verdict) == (found.no_features_score, "keep_everything")
    assert "no_gain" in [warning["code"] for warning in found.warnings]


def test_the_interval_covers_under_noise_with_a_moderate_tail():
    def is_missed(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 3))
        y = 2 * X[:, 0] + 2 * X[:, 1] + rng.standard_t(3, 300)
        model = LinearRegression().fit(X[:, :2], y)
        true_mse = 3 + np.sum((model.coef_ - 2) ** 2) + model.intercept_**2
        low, high = assessed(X, y).interval
        return not low <= -true_mse <= high

    assert sum(is_missed(seed) for seed in range(20)) <= 2


def test_an_extreme_tail_leaves_an_interval_only_to_metrics_that_it_cannot_sway():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.exp(2 * X[:, 0] + 0.5 * rng.normal(size=300))
    found = assessed(X, y)
    assert np.isnan(found.interval).all()
    assert "so these have no confidence interval" in found.summary
    assert "nan" not in found.summary
    assert np.isfinite(assessed(X, y, scoring="neg_median_absolute_error").interval).all()


def test_a_tail_that_a_column_explains_keeps_its_interval():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, size=(500, 3))
    found = assessed(X, X[:, 0] + rng.normal(size=500))
    assert found.interval[0] < -1 < found.interval[1]
    assert "few_rows_decide" not in [warning["code"] for warning in found.warnings]


@pytest.mark.parametrize("slope", [0, 1])
def test_a_signal_within_a_few_sites_shows_through_their_own_levels(slope):
    rng = np.random.default_rng(1)
    site = np.arange(300) // 50
    X = rng.normal(size=(300, 2)) + 2 * rng.normal(size=(6, 2))[site]
    y = slope * X[:, 0] + rng.normal(size=300) + rng.normal(size=6)[site]
    assert (assessed(X, y, groups=site).verdict != "no_signal") == bool(slope)
