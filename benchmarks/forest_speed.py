"""The forest against scikit-learn's: 100 trees on a random half of the columns, out of bag."""

import time

import numpy as np
from common import as_numbers, load_table, print_row, remembered
from sklearn.ensemble import RandomForestClassifier

from featwalk import score_subsets

TABLES = ["forest_cover", "spambase", "insurance", "arrhythmia", "madelon"]
N_HALVES = 10


def race(flags, name, seed):
    X, y = load_table(flags, name)
    half = np.sort(np.random.default_rng(seed).permutation(X.shape[1])[: X.shape[1] // 2])
    X = as_numbers(X)[:, half]
    start = time.process_time()
    (ours,) = score_subsets(X, y, [range(len(half))], scoring="accuracy", random_state=seed)
    middle = time.process_time()
    theirs = RandomForestClassifier(100, oob_score=True, random_state=seed).fit(X, y).oob_score_
    return [middle - start, time.process_time() - middle, ours, theirs]


def report(flags):
    print_row(
        "table",
        "seconds",
        "scikit-learn's",
        "times as fast",
        "accuracy",
        "scikit-learn's",
        header=True,
    )
    ratios, accuracies = [], []
    for name in flags.tables or TABLES:
        runs = [remembered(flags, race, name, seed) for seed in range(N_HALVES)]
        ours, theirs, *accuracy = np.mean(runs, axis=0)
        ratios.append(theirs / ours)
        accuracies.append(accuracy)
        cells = [f"{each:.4f}" for each in accuracy]
        print_row(name, f"{ours:.3f}", f"{theirs:.2f}", f"{ratios[-1]:.1f}", *cells)
    means = [f"{each:.4f}" for each in np.mean(accuracies, axis=0)]
    print_row("mean (geometric for speed)", "", "", f"{np.exp(np.log(ratios).mean()):.1f}", *means)
