"""The forest against others: 100 trees on a random half of the columns, out of bag."""

import time
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from common import as_numbers, load_table, print_row, remembered
from contest.forest_track.peers import REGRESSIONS, filled
from scipy.stats import gmean

from featwalk import score_subsets
from featwalk._models.forest.growing import n_candidates

TABLES = ["forest_cover", "spambase", "insurance", "arrhythmia", "madelon", "communities_crime"]
N_HALVES = 5


def _like_scikit_learn(package, X, y, is_regression, n_tries, seed):
    kind = "RandomForestRegressor" if is_regression else "RandomForestClassifier"
    forest = getattr(import_module(f"{package}.ensemble"), kind)
    return (
        forest(100, max_features=n_tries, oob_score=True, n_jobs=1, random_state=seed)
        .fit(X, y)
        .oob_score_
    )


def _pyfru(package, X, y, is_regression, n_tries, seed):
    import pandas as pd
    import pyfru

    forest = pyfru.RandomForestRegressor if is_regression else pyfru.RandomForestClassifier
    target = pd.Series(y, dtype=float if is_regression else str)
    target = target if is_regression else target.astype("category")
    forest(trees=100, tries=n_tries, oob=True, threads=1, seed=seed).fit(
        pd.DataFrame(X).rename(columns=str), target
    )


RIVALS = {"sklearn": _like_scikit_learn, "sklearnex": _like_scikit_learn, "pyfru": _pyfru}
PRESENT = [package for package in RIVALS if find_spec(package)]


def race(flags, name, seed, *packages):
    """Our seconds and score, each rival's, and last our seconds to check and bin the table.

    scikit-learn alone takes missing cells.
    """
    table, y = load_table(flags.data, name)
    half = np.sort(np.random.default_rng(seed).permutation(table.shape[1])[: table.shape[1] // 2])
    X, is_regression = as_numbers(table)[:, half], name in REGRESSIONS

    def ours(subsets):
        started = time.process_time()
        scoring = "r2" if is_regression else "accuracy"
        scores = score_subsets(X, y, subsets, scoring=scoring, random_state=seed)
        return [time.process_time() - started, scores.sum()]

    results = [ours([range(len(half))])]
    n_tries = round(n_candidates(len(half), not is_regression))
    for package in packages:
        import_module(package)
        cells = X if package == "sklearn" else filled(table)[:, half]
        started = time.process_time()
        score = RIVALS[package](package, cells, y, is_regression, n_tries, seed)
        results.append([time.process_time() - started, np.nan if score is None else score])
    return [*results, ours([])]


def report(flags):
    names = "seconds", *PRESENT, "sklearn, once binned", "accuracy or R2", "scikit-learn's"
    print_row("table", *names, header=True)
    rows = {}
    for name in flags.tables or [*TABLES, "basehock"]:
        runs = [remembered(flags, race, name, seed, *PRESENT) for seed in range(N_HALVES)]
        (ours, *theirs, binning), scores = np.mean(runs, axis=0).T
        rows[name] = [*(theirs / ours), theirs[0] / (ours - binning)], scores[:2]
        print_row(name, f"{ours:.3f}", *_cells(*rows[name]))
    ratios, scores = zip(*(row for name, row in rows.items() if name != "basehock"), strict=True)
    print_row("mean, without basehock", "", *_cells(gmean(ratios), np.mean(scores, axis=0)))
    fastest = gmean(np.min(np.array(ratios)[:, :-1], axis=1))
    print(f"\nAgainst the fastest rival on each table: {fastest:.1f} times.")


def _cells(ratios, scores):
    return *(f"{each:.1f}" for each in ratios), *(f"{each:.4f}" for each in scores)
