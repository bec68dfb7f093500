"""Tables whose right answer is known, over 20 seeds."""

import numpy as np
import pandas as pd
from common import remembered
from publish import store_table

from featwalk import SubsetSelector

N_ROWS, N_SEEDS = 2000, 20
XOR_WIDTHS = [40, 100, 200, 400, 800]


def finds_xor(flags, width, copy, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, width))
    first, second, twin = rng.permutation(width)[:3]
    X[:, twin] = X[:, first] if copy == "exact" else 2 * X[:, first] + 1
    selector = SubsetSelector(random_state=seed).fit(X, X[:, first] * X[:, second] > 0)
    return set(selector.get_support(indices=True)) in ({first, second}, {twin, second})


def drops_categories(flags, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 39))).add_prefix("x")
    y = X.x0 + X.x1 + X.x2 + rng.normal(size=N_ROWS) > 0
    X["category"] = pd.Categorical(rng.integers(1000, size=N_ROWS))
    return not SubsetSelector(random_state=seed).fit(X, y).support_[-1]


def calls_it_noise(flags, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(100, 1000)), rng.integers(2, size=100)
    return SubsetSelector(random_state=seed).fit(X, y).stop_reason_ == "no_signal"


def finds_weak_columns(flags, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 5000))
    y = X[:, :10].sum(axis=1) + 0.5 * rng.normal(size=500) > 0
    return bool(SubsetSelector(random_state=seed).fit(X, y).support_[:10].all())


def report(flags):
    def n_right(measure, *arguments):
        return sum(remembered(flags, measure, *arguments, seed) for seed in range(N_SEEDS))

    xor = "exactly an XOR pair among {} columns, with a {}".format
    rows = [
        ["pure noise, 100 rows by 1000 columns, is called no signal", n_right(calls_it_noise)],
        ["a noise column of 1000 categories among 40 is dropped", n_right(drops_categories)],
        ["all ten equal columns among 5000 are kept, with 500 rows", n_right(finds_weak_columns)],
        [xor(40, "rescaled copy"), n_right(finds_xor, 40, "rescaled")],
        *([xor(width, "copy"), n_right(finds_xor, width, "exact")] for width in XOR_WIDTHS),
    ]
    store_table(flags, "planted-answers", ["case", f"right, of {N_SEEDS}"], rows)
