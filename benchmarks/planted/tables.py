"""The cells of the grid: each a kind of target, a number of rows, and what ties the rows."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import expit, softmax

N_COLUMNS = 20
EFFECTS = np.array([1, 0.8, 0.7, 0.6, 0.5, 0.5])  # Of the first columns. The rest are noise.
N_FRESH = 20_000

ROWS_PER_GROUP = 10
N_LEVELS = 200  # Of each of four categories, of which two have an effect.
AUTOCORRELATION = 0.9  # Of the true columns, from one row to the next.
N_WALKS = 5  # Noise columns that are random walks.
WALK_VARIANCE = 4  # What a walk gains over the length of the table.
LABELS = ["patient", "date"]  # These name a row's group or time, and are no real columns.
NOISE_LABELS = {"normal": "numbers", "Student": "Student's noise", "log-normal": "log-normal noise"}
STRUCTURE_LABELS = {
    "time": "numbers in time order",
    "dated": "classes with a date",
    "groups": "classes with a patient's id",
    "categories": f"categories of {N_LEVELS} levels",
}


@dataclass(frozen=True)
class Cell:
    target: str  # "binary", "classes", "normal", "Student" or "log-normal".
    n_rows: int
    positives: float = 0.5
    n_classes: int = 2
    structure: str = ""  # "time", "dated", "groups" or "categories".
    thinning: int = 1  # A costly cell gets one run for so many of a cheap cell's.

    @property
    def label(self):
        """What the manual calls this kind of target."""
        if self.structure:
            return STRUCTURE_LABELS[self.structure]
        if self.target == "classes":
            return f"{self.n_classes} classes"
        if self.target == "binary":
            return (
                "half positive" if self.positives == 0.5 else f"{100 * self.positives:g}% positive"
            )
        return NOISE_LABELS[self.target]


CELLS = {
    "half-200": Cell("binary", 200),
    "half-2000": Cell("binary", 2000),
    "10pct-1000": Cell("binary", 1000, positives=0.1),
    "3pct-3000": Cell("binary", 3000, positives=0.03),
    "1pct-8000": Cell("binary", 8000, positives=0.01, thinning=2),
    "0.3pct-30000": Cell("binary", 30_000, positives=0.003, thinning=4),
    "0.1pct-300000": Cell("binary", 300_000, positives=0.001, thinning=10),
    "3classes-600": Cell("classes", 600, n_classes=3),
    "10classes-2000": Cell("classes", 2000, n_classes=10, thinning=4),
    "50classes-5000": Cell("classes", 5000, n_classes=50, thinning=20),
    "normal-200": Cell("normal", 200),
    "normal-300000": Cell("normal", 300_000, thinning=20),
    "student-1000": Cell("Student", 1000),
    "lognormal-1000": Cell("log-normal", 1000),
    "time-1000": Cell("normal", 1000, structure="time"),
    "dated-1000": Cell("binary", 1000, structure="dated"),
    "groups-1000": Cell("binary", 1000, structure="groups"),
    "categories-4000": Cell("normal", 4000, structure="categories", thinning=4),
}


@dataclass(frozen=True)
class Planted:
    X: pd.DataFrame
    y: np.ndarray
    fresh_X: pd.DataFrame  # Later rows, or rows of new groups.
    # The fresh rows' numbers, or their true probabilities as (row, class). Those give the expected
    # loss and AUC, where labels would need millions of rows to measure a rare class.
    fresh_truth: np.ndarray
    true_columns: list[str]

    @property
    def real_columns(self):
        return [name for name in self.X if name not in LABELS]

    @property
    def has_classes(self):
        return self.fresh_truth.ndim == 2


def plant(name, seed, has_signal=True):
    """A table of the named cell. Without a signal the target keeps its shape and its ties."""
    cell = CELLS[name]
    rng = np.random.default_rng([seed, crc32(name.encode()), has_signal])
    is_ordered = cell.structure in ("time", "dated")
    n_rows = cell.n_rows + (cell.n_rows if is_ordered else N_FRESH)
    X, hidden = _columns(rng, cell, n_rows)
    causes = X if has_signal else _columns(rng, cell, n_rows)[0]
    true_columns = list(X.columns[: len(EFFECTS)])
    numbers = causes[true_columns].to_numpy()
    if cell.structure == "categories":
        for category in ("c0", "c1"):
            hidden = hidden + rng.normal(size=N_LEVELS)[causes[category].cat.codes]
            true_columns.append(category)
    y, truth = _target(rng, cell, numbers, hidden)
    X = X[rng.permutation(X.columns)]  # So that no tie is broken in the truth's favour.
    given, fresh = slice(cell.n_rows), slice(cell.n_rows, None)
    return Planted(X[given], y[given], X[fresh], truth[fresh], true_columns)


def _columns(rng, cell, n_rows):
    """The table, and what each row's group or time adds to the target unseen."""
    X = pd.DataFrame(rng.normal(size=(n_rows, N_COLUMNS))).add_prefix("x")
    hidden = np.zeros(n_rows)
    if cell.structure in ("time", "dated"):
        true, walks = X.columns[: len(EFFECTS)], X.columns[-N_WALKS:]
        X[true] = lfilter([np.sqrt(1 - AUTOCORRELATION**2)], [1, -AUTOCORRELATION], X[true], axis=0)
        step = np.sqrt(WALK_VARIANCE / cell.n_rows)
        X[walks] = step * X[walks].cumsum()
        hidden = step / 2 * rng.normal(size=n_rows).cumsum()
    if cell.structure == "dated":
        X["date"] = pd.date_range("2020", periods=n_rows)
    if cell.structure == "groups":
        group = np.arange(n_rows) // ROWS_PER_GROUP
        group[: cell.n_rows] = rng.permutation(group[: cell.n_rows])
        shared = rng.normal(size=(group.max() + 1, N_COLUMNS + 1))[group]
        shares = np.resize([0.3, 0.9], N_COLUMNS)  # Of each column's variance, shared by a group.
        X = np.sqrt(1 - shares) * X + np.sqrt(shares) * shared[:, :-1]
        X["patient"] = [f"P{each}" for each in group]
        hidden = 1.5 * shared[:, -1]
    if cell.structure == "categories":
        for number in range(4):
            levels = [f"level {each}" for each in range(N_LEVELS)]
            X[f"c{number}"] = pd.Categorical.from_codes(rng.integers(N_LEVELS, size=n_rows), levels)
    return X, hidden


def _target(rng, cell, numbers, hidden):
    """The target, and the truth that fresh rows are scored against."""
    signal = numbers @ EFFECTS + hidden
    if cell.target == "binary":
        shift = brentq(lambda shift: expit(signal + shift).mean() - cell.positives, -50, 50)
        chances = expit(signal + shift)
        return (rng.random(len(signal)) < chances).astype(int), np.c_[1 - chances, chances]
    if cell.target == "classes":
        slopes = rng.normal(size=(len(EFFECTS), cell.n_classes))
        slopes = (slopes - slopes.mean(axis=1, keepdims=True)) / slopes.std(axis=1, keepdims=True)
        chances = softmax(0.7 * (numbers * EFFECTS) @ slopes, axis=1)
        return rng.multinomial(1, chances).argmax(axis=1), chances
    if cell.target == "Student":
        y = signal + rng.standard_t(2.5, len(signal))
    else:
        y = signal + rng.normal(size=len(signal))
    if cell.target == "log-normal":
        y = np.exp(0.6 * y)
    return y, y
