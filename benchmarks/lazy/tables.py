"""Synthetic tables for the benchmark: two large folders, and tall tables that fit in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.datasets import make_classification

POSITIVE_SHARE = 0.002
N_PLANTED = 8
N_FILES = 70
CELLS_PER_FILE = 30_000_000  # Of four bytes, so that a folder has 8.4 GB.


def planted_places(n_columns):
    return np.linspace(3, n_columns - 4, N_PLANTED).astype(int)


def _log_odds(x):
    """Five straight effects of falling strength, a product and a V."""
    straight = np.array([1.0, 0.8, 0.6, 0.5, 0.4]) @ x[:5]
    return straight + 0.5 * x[5] * x[6] + 0.7 * np.abs(x[7])


def rare_events(rng, n_rows, n_columns):
    """Columns as the rows of an array, and a target with 0.2% positives."""
    reference = _log_odds(np.random.default_rng(0).normal(size=(N_PLANTED, 200_000)))
    shift = brentq(lambda shift: expit(reference + shift).mean() - POSITIVE_SHARE, -30, 0)
    columns = rng.standard_normal((n_columns, n_rows), np.float32)
    chances = expit(_log_odds(columns[planted_places(n_columns)]) + shift)
    return columns, (rng.random(n_rows) < chances).astype(np.int8)


def write_folder(folder, n_columns):
    """Write the files that are not there yet, and return the paths of all."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{number:02}.parquet" for number in range(N_FILES)]
    for number, path in enumerate(paths):
        if not path.exists():
            rng = np.random.default_rng([n_columns, number])
            columns, y = rare_events(rng, CELLS_PER_FILE // n_columns, n_columns)
            table = pa.table({f"x{i}": cells for i, cells in enumerate(columns)} | {"target": y})
            pq.write_table(table, path.with_suffix(".draft"), use_dictionary=False)
            path.with_suffix(".draft").replace(path)
    return paths


def _frame(columns, y):
    return pd.DataFrame(columns.T, copy=False).add_prefix("x").assign(target=y)


def rare_class(rng, n_rows):
    return _frame(*rare_events(rng, n_rows, 100))


def weak_columns(rng, n_rows):
    """Thirty effects that fade away, among columns that are correlated with their neighbours."""
    columns = rng.standard_normal((100, n_rows), np.float32)
    for place in range(1, len(columns)):
        columns[place] = 0.6 * columns[place - 1] + 0.8 * columns[place]
    return _frame(columns, (1 / np.arange(1, 31)) @ columns[:90:3] + rng.normal(size=n_rows))


def claims(rng, n_rows):
    """An amount that is mostly zero, and has a long tail."""
    columns = rng.standard_normal((60, n_rows), np.float32)
    has_claim = rng.random(n_rows) < expit(np.array([0.9, 0.7, 0.5, 0.3]) @ columns[:4] - 4.5)
    sizes = np.exp(np.array([0.5, 0.3, 0.2]) @ columns[10:13] + 0.5 * rng.normal(size=n_rows))
    return _frame(columns, has_claim * sizes)


def five_classes(rng, n_rows):
    X, y = make_classification(
        n_rows,
        60,
        n_informative=10,
        n_redundant=5,
        n_classes=5,
        weights=[0.8, 0.15, 0.04, 0.008, 0.002],
        flip_y=0,
        random_state=rng.integers(2**31),
    )
    return _frame(X.T.astype(np.float32), y)


# By the name in the manual: how to make it, its training rows, and whether it is a regression.
FITTING = {
    "0.2% positives": (rare_class, 1_000_000, False),
    "five classes, down to 0.2%": (five_classes, 600_000, False),
    "30 fading effects": (weak_columns, 600_000, True),
    "claims: 98% zeros, long tail": (claims, 1_000_000, True),
}
