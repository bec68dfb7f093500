"""The six tables, and their folds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from common import table_path
from sklearn.model_selection import KFold

TUNING = ["emotions", "airfares", "breast_gse7390"]
HELD_OUT = ["birds", "support2", "lymphoma_chop"]
LABELS = "labels"
NUMBERS = "numbers"
TIMES = "times"
N_FOLDS = 5
N_FOLDS_RUN = {"support2": 2}  # Its 1,800 test rows a fold are more than any other table has.


class Split(NamedTuple):
    kind: str
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    def as_numbers(self, columns):
        """Standardised and one-hot, with gaps at the mean; and the column that each term is of."""
        both = pd.concat([self.X, self.X_test]).iloc[:, columns]
        is_text = (both.dtypes == "category").to_numpy()
        levels = [pd.get_dummies(both[name], dummy_na=True) for name in both.columns[is_text]]
        terms = np.hstack([both.loc[:, ~is_text], *levels]).astype(float)
        widths = [1] * (~is_text).sum() + [each.shape[1] for each in levels]
        owners = np.repeat([*np.array(columns)[~is_text], *np.array(columns)[is_text]], widths)
        train = terms[: len(self.X)]
        deviations = np.nanstd(train, axis=0)
        terms = np.nan_to_num(
            (terms - np.nanmean(train, axis=0)) / np.where(deviations, deviations, np.inf)
        )
        return terms[: len(self.X)], terms[len(self.X) :], owners


def folds_of(table):
    return range(N_FOLDS_RUN.get(table, N_FOLDS))


def load_split(data, table, fold):
    frame = pd.read_csv(table_path(data, table), keep_default_na=False, na_values=[""])
    if "event" in frame:
        outcomes = ["event", "time"]
        y = np.array(frame[outcomes].to_records(index=False), [("event", bool), ("time", float)])
        kind = TIMES
    else:
        outcomes = list(frame.filter(regex=r"^target_\d+$"))
        y = frame[outcomes].to_numpy()
        kind = LABELS if set(np.unique(y)) == {0, 1} else NUMBERS
    X = frame.drop(columns=outcomes)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    train, test = list(KFold(N_FOLDS, shuffle=True, random_state=0).split(X))[fold]
    return Split(kind, X.iloc[train], y[train], X.iloc[test], y[test])
