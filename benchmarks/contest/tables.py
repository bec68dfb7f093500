"""The contest's tables, and their splits into training and test rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from common import load_table
from sklearn.model_selection import train_test_split

TEST_SHARE = 0.25
BUDGETS = (5, 10, 15)  # Columns.
FREE = "free"  # In place of a budget: the selector chooses the size.

# featwalk's defaults may be tuned on the first half only. Both halves were fixed before any run.
# Beside each table are the CPU seconds of one default LightGBM fit on three quarters of its rows.
# They were measured once, and decide the number of splits.
HALVES = {
    "tuning": {
        "spambase": 0.27,
        "insurance": 0.16,
        "ames_housing": 0.16,
        "colon": 0.07,
        "madelon": 2.52,
        "lending_club": 0.17,
        "cylinder_bands": 0.06,
        "student_dropout": 0.30,
        "iras_spectra": 0.81,
        "mdrr": 0.43,
        "solubility": 0.10,
        "chem_yield": 0.02,
        "check_times": 0.16,
    },
    "held-out": {
        "forest_cover": 0.96,
        "arrhythmia": 1.14,
        "prostate_ge": 0.79,
        "basehock": 0.56,
        "communities_crime": 0.30,
        "loan_rates": 0.25,
        "bank_marketing": 0.08,
        "credit_default": 0.20,
        "german_credit": 0.04,
        "leaf_flavia": 4.87,
        "hepatic_injury": 0.10,
        "permeability": 0.03,
        "student_grades": 0.03,
    },
}
FIT_SECONDS = HALVES["tuning"] | HALVES["held-out"]
MAX_SPLITS = 3
MAX_CHEAP_FIT_SECONDS = 0.5  # A table with a slower fit gets one split.

REGRESSIONS = {
    "ames_housing",
    "check_times",
    "chem_yield",
    "communities_crime",
    "loan_rates",
    "permeability",
    "solubility",
    "student_grades",
}


def n_splits(table):
    return MAX_SPLITS if FIT_SECONDS[table] <= MAX_CHEAP_FIT_SECONDS else 1


@dataclass(frozen=True)
class Split:
    """The training rows choose the columns and fit the judge. The test rows give its loss."""

    table: str
    number: int  # Also the seed of every selector and judge on this split.
    X_train: pd.DataFrame
    X_test: pd.DataFrame
    y_train: np.ndarray
    y_test: np.ndarray

    @property
    def is_regression(self):
        return self.table in REGRESSIONS

    @property
    def n_columns(self):
        return self.X_train.shape[1]


def load_split(data, table, number):
    """Return a split of a table in the folder ``data``.

    Text columns become pandas categories, and class labels become 0, 1, 2... The columns are
    named c0, c1, c2..., because LightGBM refuses some of the tables' own names.
    """
    X, y = _load_table(data, table)
    strata = None if table in REGRESSIONS else y
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=TEST_SHARE, stratify=strata, random_state=number
    )
    return Split(
        table=table, number=number, X_train=X_train, X_test=X_test, y_train=y_train, y_test=y_test
    )


@cache
def _load_table(data, table):
    X, y = load_table(data, table)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X = X.set_axis([f"c{position}" for position in range(X.shape[1])], axis="columns").copy()
    if table in REGRESSIONS:
        return X, y.astype(float)
    return X, np.unique(y, return_inverse=True)[1]
