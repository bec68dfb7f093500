"""Tell what kind of estimator the user gave, without importing its library."""

from typing import Any

from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from featwalk._core.estimators import XGBOOST, boosting_library

_SKLEARN_TREES = (
    BaseDecisionTree,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.GradientBoostingClassifier,
    ensemble.GradientBoostingRegressor,
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
_TREES_BY_DEFAULT = (
    ensemble.AdaBoostClassifier,
    ensemble.AdaBoostRegressor,
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
)


def final_estimator(estimator: Any) -> Any:
    """The estimator that predicts, inside any pipelines, searches and other wrappers."""
    if isinstance(estimator, Pipeline):
        inner = estimator.steps[-1][1]
    elif isinstance(estimator, TransformedTargetRegressor):
        inner = estimator.regressor
    elif isinstance(estimator, _SKLEARN_TREES):
        inner = None
    else:
        inner = getattr(estimator, "estimator", None)
    return final_estimator(inner) if hasattr(inner, "fit") else estimator


def is_made_of_trees(estimator: Any) -> bool:
    """Whether the final estimator is a tree, a forest or a booster of trees."""
    final = final_estimator(estimator)
    library = boosting_library(final)
    if library == XGBOOST:
        return bool(final.booster != "gblinear")
    return library is not None or isinstance(final, _SKLEARN_TREES + _TREES_BY_DEFAULT)
