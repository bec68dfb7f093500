"""The three cases of Pilarski's slides, and which methods get each right."""

import numpy as np
from common import remembered
from publish import store_table

from featwalk import RankSelector, SubsetSelector
from featwalk.selectors._rank import BY_NAME as RANKINGS

N_ROWS, N_NOISE, N_SEEDS = 1000, 8, 10
CASES = ["noisy copies", "complementary", "XOR"]
METHODS = {
    **{name: RankSelector(name, k="positive" if name == "fcbf" else 2) for name in RANKINGS},
    "cfs, best-first": SubsetSelector("cfs", search="best-first"),
    "consistency, best-first": SubsetSelector("consistency", search="best-first"),
    **{
        f"forest, {name}": SubsetSelector(search=name) for name in ("forward", "backward", "guided")
    },
}


def make_case(case, seed):
    """The last two columns are the pair, so that no tie favours them. The others are noise."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, N_ROWS))
    y = a * b > 0 if case == "XOR" else rng.random(N_ROWS) < 0.5
    pair = {
        "noisy copies": (1.5 * y + a, 1.5 * y + b),
        "complementary": (a + 0.1 * b + 0.5 * y, a),
        "XOR": (a, b),
    }[case]
    return np.column_stack([rng.normal(size=(N_ROWS, N_NOISE)), *pair]), y


def finds_the_pair(method, case, seed):
    selector = METHODS[method].set_params(random_state=seed).fit(*make_case(case, seed))
    return selector.get_support(indices=True).tolist() == [N_NOISE, N_NOISE + 1]


def n_right(flags, method, case):
    return sum(finds_the_pair(method, case, seed) for seed in range(N_SEEDS))


def report(flags):
    rows = [
        [method, *(remembered(flags, n_right, method, case) for case in CASES)]
        for method in METHODS
    ]
    store_table(flags, "three-cases", ["method", *CASES], rows)
