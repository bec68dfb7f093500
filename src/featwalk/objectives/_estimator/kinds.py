"""Tell what kind of estimator the user gave, without importing its library."""

from typing import Any

from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags

from featwalk._utils.estimators import XGBOOST, boosting_library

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


def for_one_target(estimator: Any) -> Any | None:
    """The estimator to fit to each of several targets. None if this one takes them all at once.

    scikit-learn's wrappers that do the same are taken off. They fail on a label that has one value
    in a fold, and hide the importances.
    """
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        single = for_one_target(last)
        return None if single is None else Pipeline([*estimator.steps[:-1], (name, single)])
    if isinstance(estimator, MultiOutputClassifier | MultiOutputRegressor):
        return estimator.estimator
    is_search = isinstance(estimator, GridSearchCV | RandomizedSearchCV)
    deciding = estimator.estimator if is_search else estimator
    has_tags = hasattr(deciding, "__sklearn_tags__")
    return None if has_tags and get_tags(deciding).target_tags.multi_output else estimator


def is_made_of_trees(estimator: Any) -> bool:
    """Whether the final estimator is a tree, a forest or a booster of trees."""
    final = final_estimator(estimator)
    library = boosting_library(final)
    if library == XGBOOST:
        return bool(final.booster != "gblinear")
    return library is not None or isinstance(final, _SKLEARN_TREES + _TREES_BY_DEFAULT)
