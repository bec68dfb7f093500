"""Tables with a planted truth, and the public ones where they are at hand."""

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


def shared_table(name):
    path = SHARED / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return table.drop(columns="target"), table["target"]
