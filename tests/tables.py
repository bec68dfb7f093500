"""Tables with a planted truth, and the public ones where they are at hand."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"


def planted(n_rows=300, n_columns=8, n_relevant=2, *, classes=True, noise=0.3, seed=0):
    """The first columns add up to the target; the rest are noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, :n_relevant].sum(axis=1) + noise * rng.normal(size=n_rows)
    return X, (y > 0).astype(int) if classes else y


def frame(X):
    return pd.DataFrame(X, columns=[f"x{i}" for i in range(X.shape[1])])


def kept(selector):
    return selector.get_support(indices=True).tolist()


@cache
def _read_shared(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def shared_table(name):
    path = SHARED / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    table = _read_shared(path)
    return table.drop(columns="target"), table["target"].copy()


def mixed(n_rows=400, *, classes=True, seed=0):
    """A category, a column with gaps, and a count decide the target; two columns are noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue", None], n_rows),
            "gappy": rng.normal(1e6, 1, n_rows),
            "count": rng.poisson(0.5, n_rows),
            "shape": rng.choice(["round", "square"], n_rows),
        }
    )
    y = 2.0 * (X.colour == "green") + (X.gappy - 1e6) + 1.4 * X["count"]
    X.loc[rng.random(n_rows) < 0.1, "gappy"] = np.nan
    return X, (y > y.median()).to_numpy(int) if classes else y.to_numpy()


def with_identifier(n_repeated, classes):
    """A name for each row and two useful columns, with the first rows given twice."""
    X, y = planted(n_columns=2, classes=classes)
    rows = np.arange(300 + n_repeated) % 300
    return pd.DataFrame({"id": rows.astype(str), "a": X[rows, 0], "b": X[rows, 1]}), y[rows]
