"""The built-in methods: the name that users give, and the class in the method's package.

A line here ships a method. Its package's ``__all__``, the parameters and flags that take a name,
``--help``, ``featwalk compare`` and the tests' checks all read these lists. They hold text and no
classes, so that ``--help`` need not import scikit-learn.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

SEARCHES = {
    "guided": "Guided",
    "es-mcrfs": "ESMCRFS",
    "mcrfs": "MCRFS",
    "marfs": "MARFS",
    "genetic": "Genetic",
    "forward": "Forward",
    "backward": "Backward",
    "best-first": "BestFirst",
    "exhaustive": "Exhaustive",
    "random": "Random",
}
OBJECTIVES = {
    "forest": "Forest",
    "boosting": "Boosting",
    "linear": "Linear",
    "cfs": "CFS",
    "consistency": "Consistency",
}
# Objectives that are scikit-learn's models, as a classifier and a regressor.
NAMED_MODELS = {
    "knn": ("neighbors:KNeighborsClassifier", "neighbors:KNeighborsRegressor"),
    "svm": ("svm:SVC", "svm:SVR"),
    "random-forest": ("ensemble:RandomForestClassifier", "ensemble:RandomForestRegressor"),
}
RANKINGS = {
    "pearson": "Pearson",
    "f-score": "FScore",
    "mutual-info": "MutualInfo",
    "info-gain": "InfoGain",
    "gain-ratio": "GainRatio",
    "symmetrical-uncertainty": "SymmetricalUncertainty",
    "relieff": "ReliefF",
    "mrmr": "MRMR",
    "fcbf": "FCBF",
    "lasso": "Lasso",
    "forest": "ForestImportance",
    "rfe": "RFE",
}


def classes_in(package: ModuleType, methods: Mapping[str, str]) -> dict[str, Callable[[], Any]]:
    """The class of each method, by the name that users give."""
    return {name: getattr(package, class_name) for name, class_name in methods.items()}
