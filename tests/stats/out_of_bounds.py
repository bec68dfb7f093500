"""Run every kernel on awkward tables. ``test_compiler.py`` runs this with bounds checks on."""

import ast
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from featwalk import RankSelector, SubsetSelector, assess
from featwalk._stats import kernels
from featwalk.objectives import Forest

CATEGORIES = {"categorical_features": [4, 5]}


def awkward_tables():
    rng = np.random.default_rng(0)
    for n in (2, 3, 40, 700):
        X = rng.normal(size=(n, 6)) * (rng.random((n, 6)) < [1, 1, 0.5, 0.05, 1, 1])
        X[:, 4:] = rng.integers([3, 300], size=(n, 2))
        X[rng.random(X.shape) < 0.1] = np.nan
        X = np.column_stack([X, rng.normal(size=n), rng.random(n) < 0.5])
        ranks = X[:, 6].argsort().argsort()
        for y in (2 * ranks // n, 13 * ranks // n, X[:, 6] ** 3, rng.normal(size=(n, 2))):
            for table in (X, sparse.csr_array(X)):
                yield table, y, rng.random(n) ** 4
    # ReliefF keeps the columns of a table sparse only where nearly all its cells are zero.
    yield sparse.random_array((60, 30), density=0.05, rng=rng), np.arange(60) % 2, None


def run_on(X, y, weights):
    n_rows = len(y)
    subset = SubsetSelector(Forest(12, max_rows=500), **CATEGORIES)
    runs = [(subset, None), (subset, np.arange(n_rows) % 4)]
    runs += [(RankSelector(name, k=2, **CATEGORIES), None) for name in ("relieff", "mrmr")]
    if y.dtype.kind == "i":
        runs.append((RankSelector("info-gain", k=2, **CATEGORIES), None))
    for selector, groups in runs:
        try:
            selector.fit(X, y, groups=groups, sample_weight=weights)
        except ValueError:
            if n_rows >= 40:
                raise
    if n_rows == 40:  # The evidence's refits draw their columns in a way of their own.
        assess(RankSelector("pearson", k=3, **CATEGORIES), X, y, cv=2, estimator=Forest(8))


def kernels_never_called():
    for path in Path(kernels.__file__).parent.glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ())):
                module = import_module(f"{kernels.__name__}.{path.stem}")
                if not getattr(module, node.name).signatures:
                    yield node.name


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in awkward_tables():
        run_on(*table)
    print(*kernels_never_called())
