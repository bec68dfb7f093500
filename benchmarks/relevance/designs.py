"""Tables whose relevant columns are known. Every other column is independent of the target."""

from functools import partial
from typing import NamedTuple

import numpy as np
from common import load_table
from scipy.special import expit

BLOCK_WIDTH = 10  # Columns in a block of correlated noise.
BLOCK_CORRELATION = 0.7
MAX_REAL_COLUMNS = 1000


class Planted(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    is_relevant: np.ndarray

    @property
    def has_classes(self):
        return self.y.dtype.kind == "i"


def _with_first_relevant(X, y, n_relevant, rng):
    """Shuffle the columns, so that no method gains by breaking ties towards the first."""
    order = rng.permutation(X.shape[1])
    return Planted(X[:, order], y, order < n_relevant)


def _draw_classes(logits, rng):
    return (rng.random(len(logits)) < expit(logits)).astype(int)


def friedman(data, rng):
    """Friedman's first function of five columns."""
    X = rng.random((300, 500))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    y += 10 * X[:, 3] + 5 * X[:, 4] + rng.normal(size=len(X))
    return _with_first_relevant(X, y, 5, rng)


def logistic(data, rng):
    """Twenty linear effects from 1 down to 0.3, among noise in correlated blocks."""
    signal = rng.normal(size=(500, 20))
    shared = np.repeat(rng.normal(size=(500, 480 // BLOCK_WIDTH)), BLOCK_WIDTH, axis=1)
    own = rng.normal(size=shared.shape)
    noise = np.sqrt(BLOCK_CORRELATION) * shared + np.sqrt(1 - BLOCK_CORRELATION) * own
    y = _draw_classes(signal @ np.linspace(1, 0.3, 20), rng)
    return _with_first_relevant(np.hstack([signal, noise]), y, 20, rng)


def products(data, rng):
    """Four main effects, and two products whose four columns say nothing of the mean alone."""
    X = rng.normal(size=(1000, 200))
    y = X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + X[:, 6] * X[:, 7] + rng.normal(size=len(X))
    return _with_first_relevant(X, y, 8, rng)


def noise(data, rng):
    X = rng.normal(size=(200, 500))
    return _with_first_relevant(X, rng.integers(2, size=len(X)), 0, rng)


def among_real_columns(table, has_classes, data, rng):
    """A real table's columns are the nulls. Eight new ones act: linearly, curved, and jointly."""
    nulls = load_table(data, table)[0].to_numpy(float)
    nulls = nulls[:, np.ptp(nulls, axis=0) > 0][:, :MAX_REAL_COLUMNS]
    signal = rng.normal(size=(len(nulls), 8))
    effect = signal[:, :4] @ [1.2, 1, 0.7, 0.4] + 1.5 * np.abs(signal[:, 4])
    effect += np.sin(2 * signal[:, 5]) + 1.5 * np.sign(signal[:, 6]) * signal[:, 7]
    effect -= effect.mean()
    y = _draw_classes(1.5 * effect, rng) if has_classes else effect + rng.normal(size=len(effect))
    return _with_first_relevant(np.hstack([signal, nulls]), y, 8, rng)


# The method was tuned on the first four, with other seeds than are reported.
TUNING = {"friedman": friedman, "logistic": logistic, "products": products, "noise": noise}
HELD_OUT = {
    "mdrr": partial(among_real_columns, "mdrr", True),
    "solubility": partial(among_real_columns, "solubility", False),
    "prostate_ge": partial(among_real_columns, "prostate_ge", False),
}
DESIGNS = TUNING | HELD_OUT


def planted(data, design, seed):
    return DESIGNS[design](data, np.random.default_rng(seed))
