"""Tables on which a selector is often slow or blind. Each figure is from one run."""

import numpy as np
from common import Stopwatch, remembered
from lightgbm import LGBMClassifier
from publish import store_table
from scipy.special import softmax

from featwalk import SubsetSelector, score_subsets
from speed.scale import planted_table

N_SEEDS = 3
TAIL_SHARE = 0.001


def tall(flags):
    """A selection's CPU time in LightGBM fits, and the columns that it missed or added."""
    X, y, planted = planted_table(100_000, 100, is_sparse=False)
    with Stopwatch() as theirs:
        LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
    with Stopwatch() as ours:
        kept = SubsetSelector(random_state=0).fit(X, y).get_support(indices=True)
    return [ours.seconds / theirs.seconds, len(set(kept) ^ set(planted))]


def many_classes(flags):
    """A row's class is drawn by the softmax of random weights on four of ten columns."""
    seconds = np.zeros(2)
    for seed in range(N_SEEDS):
        for place, n_classes in enumerate((300, 3)):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(6000, 10))
            chances = softmax(2 * X[:, :4] @ rng.normal(size=(4, n_classes)), axis=1)
            y = (chances.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
            with Stopwatch() as clock:
                SubsetSelector(task="classification", random_state=seed).fit(X, y)
            seconds[place] += clock.seconds
    return seconds[0] / seconds[1]


def tail(flags):
    """The out-of-bag average precision, where the top of one of five columns is the rare class."""
    scores = []
    for seed in range(N_SEEDS):
        X = np.random.default_rng(seed).normal(size=(20_000, 5))
        y = X[:, 0] > np.quantile(X[:, 0], 1 - TAIL_SHARE)
        scores += [*score_subsets(X, y, [range(5)], scoring="average_precision", random_state=seed)]
    return np.mean(scores)


def report(flags):
    fits, n_wrong = remembered(flags, tall)
    class_ratio = remembered(flags, many_classes)
    precision = remembered(flags, tail)
    rows = [
        ["a selection on 100,000 x 100, in LightGBM fits", f"{fits:.2f}"],
        ["columns that it missed or added, with ten planted", n_wrong],
        ["time with 300 classes over time with 3, on 6000 x 10", f"{class_ratio:.1f}"],
        ["average precision for a signal in the top 0.1% of a column", f"{precision:.2f}"],
    ]
    store_table(flags, "corners", ["case", "measured"], rows)
