"""Metrics that take a logarithm, and scorers that need data for each row."""

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_squared_error, mean_tweedie_deviance
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featwalk import InputError, SubsetSelector, score_subsets
from featwalk.objectives import Boosting, Forest, Linear


def skewed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    means = np.exp(X[:, 0] - X[:, 1])
    return X, rng.poisson(means), rng.gamma(4, means / 4)


@pytest.mark.parametrize("objective", [Forest(30), Boosting(30), Linear(), Ridge()], ids=str)
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_poisson_deviance",
        "neg_mean_gamma_deviance",
        "neg_mean_squared_log_error",
        make_scorer(mean_tweedie_deviance, greater_is_better=False, power=1.5),
    ],
    ids=str,
)
def test_low_predictions_break_no_logarithm_and_better_columns_score_higher(objective, scoring):
    X, counts, amounts = skewed()
    y = amounts if scoring == "neg_mean_gamma_deviance" else counts
    both, one, none = score_subsets(
        X, y, [[0, 1], [0], []], objective=objective, scoring=scoring, random_state=0
    )
    assert both > one > none


@pytest.mark.parametrize("objective", [Linear(1.0), make_pipeline(StandardScaler(), Ridge())])
def test_positive_predictions_get_scikit_learns_deviance(objective):
    X, counts, _ = skewed()
    options = {"scoring": "neg_mean_poisson_deviance", "cv": KFold(3)}
    (score,) = score_subsets(X, counts + 20, [[0, 1]], objective=objective, **options)
    expected = cross_val_score(Ridge(), X[:, :2], counts + 20, **options).mean()
    assert score == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("objective", ["linear", Ridge()], ids=str)
def test_a_target_outside_the_metrics_range_is_refused(objective):
    X, counts, _ = skewed()
    with pytest.raises(InputError, match=r"cannot score .* strictly positive"):
        SubsetSelector(objective, scoring="neg_mean_gamma_deviance").fit(X, counts)


def costly_error(y, predicted, cost):
    return np.mean(cost * np.abs(y - predicted))


@pytest.mark.parametrize("case", ["scorer", "pipeline", "alias", "two weights", "fit weights"])
def test_routed_metadata_goes_where_scikit_learn_sends_it(case):
    X, _, y = skewed()
    first, second = np.random.default_rng(1).random((2, 300))
    with sklearn.config_context(enable_metadata_routing=True):
        costly = make_scorer(costly_error, greater_is_better=False)
        squared = make_scorer(mean_squared_error, greater_is_better=False)
        if case == "two weights":
            model = Ridge().set_fit_request(sample_weight="to_fit")
            scorer = squared.set_score_request(sample_weight="to_score")
            params = {"to_fit": first, "to_score": second}
        elif case == "fit weights":
            model = Ridge().set_fit_request(sample_weight=True)
            scorer = squared.set_score_request(sample_weight=False)
            params = {"sample_weight": first}
        else:
            model = make_pipeline(StandardScaler(), Ridge()) if case == "pipeline" else Ridge()
            scorer = costly.set_score_request(cost="price" if case == "alias" else True)
            params = {"price" if case == "alias" else "cost": first}
        options = {"scoring": scorer, "cv": KFold(3)}
        selector = SubsetSelector(model, search="exhaustive", min_features=3, **options)
        expected = cross_val_score(model, X, y, params=params, **options).mean()
        assert selector.fit(X, y, **params).score_ == pytest.approx(expected)


def test_a_pipeline_routes_metadata_to_the_scorer_of_a_built_in_objective():
    X, _, y = skewed()
    cost = np.random.default_rng(1).random(300)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(costly_error, greater_is_better=False).set_score_request(cost=True)
        options = {"scoring": scorer, "cv": KFold(3)}
        selector = SubsetSelector(Linear(1.0), search="exhaustive", min_features=3, **options)
        make_pipeline(selector, Ridge()).fit(X, y, cost=cost)
        expected = cross_val_score(Ridge(), X, y, params={"cost": cost}, **options).mean()
    assert selector.score_ == pytest.approx(expected, rel=1e-3)
