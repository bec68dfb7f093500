"""With no scoring, the user's model is scored by its own loss, and with its offset."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from tables import kept
from xgboost import XGBClassifier, XGBRegressor

from featwalk import SubsetSelector, assess, score_subsets
from featwalk.searches import Guided

lightgbm = partial(LGBMRegressor, n_estimators=8, num_leaves=4, verbose=-1, n_jobs=1)
xgboost = partial(XGBRegressor, n_estimators=8, max_depth=2, n_jobs=1)
CATBOOST = {"iterations": 8, "depth": 2, "verbose": 0, "allow_writing_files": False}
catboost = partial(CatBoostRegressor, thread_count=1, random_state=0, **CATBOOST)
histogram = partial(HistGradientBoostingRegressor, max_iter=8, max_leaf_nodes=4)

MSE = metrics.mean_squared_error
MAE = metrics.mean_absolute_error
POISSON = metrics.mean_poisson_deviance
GAMMA = metrics.mean_gamma_deviance
PINBALL = partial(metrics.mean_pinball_loss, alpha=0.8)
TWEEDIE = partial(metrics.mean_tweedie_deviance, power=1.3)

TRAIN, TEST = np.arange(150), np.arange(150, 200)
FOLD = [(TRAIN, TEST)]


def positive():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, 1 + rng.gamma(3, np.exp(X[:, 0] / 2))


def score_with(model, X, y, fit_params, **settings):
    """The score of all the columns on the one fold."""
    selector = SubsetSelector(
        model, search="exhaustive", min_features=X.shape[1], cv=FOLD, random_state=0, **settings
    )
    return selector.fit(X, y, **fit_params).score_


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (lightgbm(), MSE),
        (lightgbm(objective="quantile", alpha=0.8), PINBALL),
        (lightgbm(objective="l1"), MAE),
        (lightgbm(objective="huber"), MAE),
        (lightgbm(objective="mape"), metrics.mean_absolute_percentage_error),
        (lightgbm(objective="poisson"), POISSON),
        (lightgbm(objective="gamma"), GAMMA),
        (lightgbm(objective="tweedie", tweedie_variance_power=1.3), TWEEDIE),
        (xgboost(objective="reg:quantileerror", quantile_alpha=0.8), PINBALL),
        (xgboost(objective="reg:absoluteerror"), MAE),
        (xgboost(objective="count:poisson"), POISSON),
        (xgboost(objective="reg:gamma"), GAMMA),
        (xgboost(objective="reg:tweedie", tweedie_variance_power=1.3), TWEEDIE),
        (xgboost(objective="reg:squaredlogerror"), metrics.mean_squared_log_error),
        (catboost(loss_function="Quantile:alpha=0.8"), PINBALL),
        (catboost(objective="MAE"), MAE),
        (catboost(loss_function="Poisson"), POISSON),
        (catboost(loss_function="Tweedie:variance_power=1.3"), TWEEDIE),
        (histogram(loss="quantile", quantile=0.8), PINBALL),
        (histogram(loss="gamma"), GAMMA),
        (
            GradientBoostingRegressor(loss="quantile", alpha=0.8, n_estimators=3, random_state=0),
            PINBALL,
        ),
        (DecisionTreeRegressor(criterion="poisson", max_depth=2), POISSON),
        (QuantileRegressor(quantile=0.8, alpha=0), PINBALL),
        (HuberRegressor(), MAE),
        (GammaRegressor(), GAMMA),
        (TweedieRegressor(), MSE),
        (make_pipeline(StandardScaler(), TweedieRegressor(power=1.3)), TWEEDIE),
        (GridSearchCV(PoissonRegressor(), {"alpha": [0.1, 1]}, cv=2), POISSON),
        (GridSearchCV(lightgbm(), {"objective": ["quantile"], "alpha": [0.8]}, cv=2), PINBALL),
        (GridSearchCV(lightgbm(objective="l1"), {"objective": ["l1", "l2"]}, cv=2), MSE),
        (BaggingRegressor(PoissonRegressor(), 2, random_state=0), POISSON),
        (VotingRegressor([("a", PoissonRegressor()), ("b", Ridge())]), MSE),
        (TransformedTargetRegressor(HuberRegressor(), func=np.log, inverse_func=np.exp), MAE),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_score_is_the_models_own_loss(model, loss):
    X, y = positive()
    (score,) = score_subsets(X, y, [[0, 1]], objective=model, cv=FOLD, random_state=0)
    predicted = model.fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
    assert score == pytest.approx(-loss(y[TEST], predicted), rel=1e-5)


def test_no_columns_predict_the_quantile_unless_another_metric_is_named():
    X, y = positive()
    model = lightgbm(objective="quantile", alpha=0.8)
    (own,) = score_subsets(X, y, [[]], objective=model, cv=FOLD)
    constant = DummyRegressor(strategy="quantile", quantile=0.8).fit(X[TRAIN], y[TRAIN])
    assert own == pytest.approx(-PINBALL(y[TEST], constant.predict(X[TEST])), rel=0.01)
    (named,) = score_subsets(X, y, [[]], objective=model, cv=FOLD, scoring="r2")
    assert named == pytest.approx(metrics.r2_score(y[TEST], np.full(50, y[TRAIN].mean())))


def test_several_quantiles_are_averaged():
    X, y = positive()
    levels = [0.1, 0.5, 0.9]
    model = xgboost(objective="reg:quantileerror", quantile_alpha=levels)
    scores = score_subsets(X, y, [[0, 1], []], objective=model, cv=FOLD)
    fitted = model.fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
    for score, predicted in zip(scores, [fitted, np.quantile(y[TRAIN], levels)], strict=True):
        by_level = zip(np.broadcast_to(predicted, (50, 3)).T, levels, strict=True)
        losses = [metrics.mean_pinball_loss(y[TEST], each, alpha=level) for each, level in by_level]
        assert score == pytest.approx(-np.mean(losses), rel=0.01)


def test_each_of_several_targets_counts_as_a_share_of_its_null_loss():
    X, y = positive()
    model = QuantileRegressor(quantile=0.8, alpha=0)
    (score,) = score_subsets(X, np.column_stack([y, 1000 * y]), [[0, 1]], objective=model, cv=FOLD)
    loss = PINBALL(y[TEST], model.fit(X[TRAIN], y[TRAIN]).predict(X[TEST]))
    assert score == pytest.approx(-loss / PINBALL(y, np.full(200, np.quantile(y, 0.8))), rel=1e-3)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (lightgbm(objective="quantile", alpha=0.9, learning_rate=0.4), pd.DataFrame),
        (histogram(loss="quantile", quantile=0.9, learning_rate=0.4), pl.DataFrame),
    ],
    ids=["with importances", "without"],
)
def test_a_column_that_drives_only_the_spread_is_kept(model, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = X[:, 2] + np.exp(0.8 * X[:, 4]) * rng.normal(size=600)
    selector = SubsetSelector(model, search=Guided(max_rounds=0), cv=3, random_state=0)
    columns = kept(selector.fit(form(X), y))
    assert {2, 4} <= set(columns)
    assert len(columns) <= 3


def counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    offset = rng.normal(size=200)
    return X, rng.poisson(np.exp(X[:, 0] / 2 + offset)), offset


@pytest.mark.parametrize("wrapper", ["none", "pipeline", "search"])
def test_lightgbms_offset_is_in_its_predictions(wrapper):
    X, y, offset = counts()
    model = lightgbm(objective="poisson")
    wrapped, key = {
        "none": (model, "init_score"),
        "pipeline": (make_pipeline(StandardScaler(), model), "lgbmregressor__init_score"),
        "search": (GridSearchCV(model, {"num_leaves": [4]}, cv=2), "init_score"),
    }[wrapper]
    score = score_with(wrapped, X, y, {key: offset})
    if wrapper == "pipeline":
        X = StandardScaler().fit(X[TRAIN]).transform(X)
    margins = model.fit(X[TRAIN], y[TRAIN], init_score=offset[TRAIN]).predict(
        X[TEST], raw_score=True
    )
    assert score == pytest.approx(-POISSON(y[TEST], np.exp(margins + offset[TEST])))


@pytest.mark.parametrize(("scoring", "metric"), [(None, POISSON), ("neg_mean_absolute_error", MAE)])
def test_so_are_xgboosts_and_catboosts(scoring, metric):
    X, y, offset = counts()
    model = xgboost(objective="count:poisson")
    score = score_with(model, X, y, {"base_margin": offset}, scoring=scoring)
    model.fit(X[TRAIN], y[TRAIN], base_margin=offset[TRAIN])
    predicted = model.predict(X[TEST], base_margin=offset[TEST])
    assert score == pytest.approx(-metric(y[TEST], predicted), rel=1e-5)

    model = catboost(loss_function="Poisson")
    score = score_with(model, X, y, {"baseline": offset}, scoring=scoring)
    model.fit(X[TRAIN], y[TRAIN], baseline=offset[TRAIN])
    predicted = model.predict(Pool(X[TEST], baseline=offset[TEST]))
    assert score == pytest.approx(-metric(y[TEST], predicted), rel=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_and_those_of_classifiers(n_classes):
    X, y, offset = counts()
    y = np.minimum(y, n_classes - 1)
    offset = offset if n_classes == 2 else np.outer(offset, [-1, 0, 1])
    as_probabilities = expit if n_classes == 2 else partial(softmax, axis=1)
    models = {
        "init_score": (
            LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
            lambda model: model.predict(X[TEST], raw_score=True),
        ),
        "base_margin": (
            XGBClassifier(n_estimators=5, n_jobs=1),
            lambda model: model.predict(X[TEST], output_margin=True, base_margin=0 * offset[TEST]),
        ),
        "baseline": (
            CatBoostClassifier(thread_count=1, random_state=0, **CATBOOST),
            lambda model: model.predict(X[TEST], "RawFormulaVal"),
        ),
    }
    for key, (model, margins_of) in models.items():
        score = score_with(model, X, y, {key: offset}, scoring="neg_log_loss")
        margins = margins_of(model.fit(X[TRAIN], y[TRAIN], **{key: offset[TRAIN]}))
        expected = metrics.log_loss(y[TEST], as_probabilities(margins + offset[TEST]))
        assert score == pytest.approx(-expected, rel=1e-5)


def test_a_column_that_the_offset_accounts_for_is_dropped_and_one_that_corrects_it_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = 3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=400)
    model = lightgbm(learning_rate=0.4)
    selector = SubsetSelector(model, search=Guided(max_rounds=0), cv=3, random_state=0)
    assert kept(selector.fit(X, y, init_score=3 * X[:, 0] + X[:, 2])) == [1, 2]


def test_an_offset_that_cannot_be_added_is_pointed_out():
    X, y, offset = counts()
    with pytest.warns(UserWarning, match="scored without it"):
        score_with(TransformedTargetRegressor(lightgbm()), X, y, {"init_score": offset})


@pytest.mark.parametrize(
    "model",
    [
        xgboost(objective="survival:cox"),
        make_pipeline(StandardScaler(), xgboost(objective="survival:cox")),
        catboost(loss_function="Cox"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_boosters_cox_model_takes_a_survival_target(model):
    X, times = positive()
    has_event = np.arange(200) % 3 > 0
    (score,) = score_subsets(
        X, Surv.from_arrays(has_event, times), [[0, 1]], objective=model, cv=FOLD
    )
    risks = model.fit(X[TRAIN], np.where(has_event, times, -times)[TRAIN]).predict(X[TEST])
    assert score == pytest.approx(
        concordance_index_censored(has_event[TEST], times[TEST], risks)[0]
    )


def assessed(model, X, y, **fit_params):
    selector = SubsetSelector(model, search=Guided(max_rounds=0), cv=2)
    return assess(selector, X, y, cv=3, fit_params=fit_params, evidence=False, random_state=0)


def test_the_spread_is_a_signal_for_a_quantile():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = np.exp(0.8 * X[:, 1]) * rng.normal(size=600)
    assessment = assessed(lightgbm(objective="quantile", alpha=0.8, learning_rate=0.4), X, y)
    assert assessment.metric == "neg_mean_pinball_loss"
    assert "x1" in assessment.selected
    assert assessment.verdict in ("as_good", "better")
    null_loss = PINBALL(y, np.full(600, np.quantile(y, 0.8)))
    assert assessment.no_features_score == pytest.approx(-null_loss, rel=0.02)


def test_an_offset_alone_is_no_signal():
    X, _, offset = counts()
    y = np.random.default_rng(1).poisson(np.exp(offset))
    assessment = assessed(lightgbm(objective="poisson"), X, y, init_score=offset)
    assert assessment.verdict == "no_signal"
    null = np.exp(offset) * y.sum() / np.exp(offset).sum()
    assert assessment.no_features_score == pytest.approx(-POISSON(y, null), rel=0.03)


def test_signed_times_are_a_survival_target():
    X, times = positive()
    has_event = np.arange(200) % 3 > 0
    signed, structured = (
        score_subsets(X, y, [[0]], objective=xgboost(objective="survival:cox"), cv=FOLD)
        for y in (np.where(has_event, times, -times), Surv.from_arrays(has_event, times))
    )
    assert signed == structured
