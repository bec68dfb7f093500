"""The peers that select with a booster or a forest.

Each takes a split and returns ``{budget: column positions}``.
"""

import numpy as np
import pandas as pd
from common import as_numbers
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFECV
from sklearn.model_selection import KFold, StratifiedKFold

from contest import models
from contest.tables import BUDGETS, FREE

N_FOLDS = 5
RFE_STEP = 0.1  # The share of the table's columns that each round drops.
SHAP_STEP = 0.2  # The share of the remaining columns that each round drops.
# Cheaper than CatBoost's defaults (1000 trees, 254 borders), which take hours on these tables.
CATBOOST_TREES = 200
CATBOOST_BORDERS = 64
CATBOOST_ROUNDS = 5  # Dearer and more accurate than its default, which is a single fit.


def folds(split):
    kind = KFold if split.is_regression else StratifiedKFold
    return kind(N_FOLDS, shuffle=True, random_state=split.number)


def top_columns(importances, size):
    return np.argsort(importances, kind="stable")[-size:]


def _gains(split, columns):
    model = models.lightgbm(split.is_regression, split.number)
    return model.fit(split.X_train.iloc[:, columns], split.y_train).feature_importances_


def top_gain(split):
    gains = _gains(split, np.arange(split.n_columns))
    return {budget: top_columns(gains, budget) for budget in BUDGETS}


def top_forest_importance(split):
    model = models.forest(split.is_regression, split.number)
    model.fit(as_numbers(split.X_train), split.y_train)
    return {budget: top_columns(model.feature_importances_, budget) for budget in BUDGETS}


def rfe(split):
    """What scikit-learn's RFE chooses at each budget, from one elimination in place of three."""
    step = max(1, int(RFE_STEP * split.n_columns))
    remaining = np.arange(split.n_columns)
    chosen = {}
    while True:
        gains = _gains(split, remaining)
        next_size = len(remaining) - step
        for budget in BUDGETS:
            if budget not in chosen and next_size <= budget:
                chosen[budget] = remaining[top_columns(gains, budget)]
        if len(chosen) == len(BUDGETS):
            return chosen
        remaining = np.sort(remaining[top_columns(gains, next_size)])


class _LightGBMOnCellNumbers(BaseEstimator):
    """LightGBM for RFECV, which would otherwise turn the categories into plain numbers.

    RFECV is given a matrix that numbers the table's cells row by row. From whichever rows and
    columns of it arrive here, the same part of the real table is looked up.
    """

    def __init__(self, get_split):
        self.get_split = get_split  # A function, so that cloning does not copy the table.

    def _look_up(self, cell_numbers):
        split = self.get_split()
        rows = cell_numbers[:, 0].astype(int) // split.n_columns
        columns = cell_numbers[0].astype(int) % split.n_columns
        return split.X_train.iloc[rows, columns]

    def fit(self, cell_numbers, y):
        split = self.get_split()
        self.model_ = models.lightgbm(split.is_regression, split.number)
        self.model_.fit(self._look_up(cell_numbers), y)
        self.feature_importances_ = self.model_.feature_importances_
        return self

    def score(self, cell_numbers, y):
        return models.negative_loss(self.model_, self._look_up(cell_numbers), y)


def rfecv(split):
    cell_numbers = np.arange(split.X_train.size).reshape(split.X_train.shape)
    selector = RFECV(
        _LightGBMOnCellNumbers(lambda: split),
        step=RFE_STEP,
        cv=folds(split),
        scoring=_LightGBMOnCellNumbers.score,
    )
    return {FREE: selector.fit(cell_numbers, split.y_train).get_support(indices=True)}


def shap_rfecv(split):
    """probatus's ShapRFECV with LightGBM: its best round, and the round nearest to each budget.

    The nearest round may have a column more or fewer than the budget. A tie goes to the larger.
    """
    from probatus.feature_elimination import ShapRFECV
    from probatus.utils import Scorer

    selector = ShapRFECV(
        models.lightgbm(split.is_regression, split.number),
        step=SHAP_STEP,
        cv=folds(split),
        scoring=Scorer("negative loss", custom_scorer=models.negative_loss),
        n_jobs=1,
        random_state=split.number,
    )
    X = split.X_train.reset_index(drop=True)
    # SHAP's check of additivity fails on some tables with categories, and would end the run.
    rounds = selector.fit_compute(X, pd.Series(split.y_train), check_additivity=False)
    names = {FREE: selector.get_reduced_features_set("best")}
    for budget in BUDGETS:
        nearest = (rounds["num_features"] - budget).abs().idxmin()
        names[budget] = rounds["features_set"][nearest]
    return {budget: X.columns.get_indexer(kept) for budget, kept in names.items()}


def catboost(split):
    """CatBoost's ``select_features`` by SHAP values, with a fifth of the rows to validate on.

    It eliminates once, down to the smallest budget. The larger budgets are read from the order of
    that elimination, which is cheaper than a run for each and may choose other columns.
    """
    from catboost import CatBoostClassifier, CatBoostRegressor, Pool

    X = split.X_train.copy()
    y = split.y_train
    categories = list(X.select_dtypes("category"))
    for name in categories:
        X[name] = X[name].cat.codes  # CatBoost refuses a missing category, which becomes -1.
    train, validation = next(folds(split).split(X, y))
    if not split.is_regression:  # It also refuses a label that it was not trained on.
        validation = validation[np.isin(y[validation], y[train])]

    kind = CatBoostRegressor if split.is_regression else CatBoostClassifier
    model = kind(
        iterations=CATBOOST_TREES,
        border_count=CATBOOST_BORDERS,
        thread_count=1,
        random_seed=split.number,
        allow_writing_files=False,
    )
    summary = model.select_features(
        Pool(X.iloc[train], y[train], cat_features=categories, thread_count=1),
        eval_set=Pool(X.iloc[validation], y[validation], cat_features=categories, thread_count=1),
        features_for_select=list(range(split.n_columns)),
        num_features_to_select=min(BUDGETS),
        steps=CATBOOST_ROUNDS,
        train_final_model=False,
        logging_level="Silent",
    )
    worst_first = summary["eliminated_features"] + summary["selected_features"]
    return {budget: worst_first[-budget:] for budget in BUDGETS}
