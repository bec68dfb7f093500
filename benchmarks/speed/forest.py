"""The forest against others: 100 trees, out of bag, on a dozen random halves of the columns."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
from common import Stopwatch, as_numbers, load_table, remembered
from contest.forest_track.peers import filled
from contest.tables import REGRESSIONS
from publish import store_table
from scipy.stats import gmean

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._utils.deadline import Deadline
from featwalk.extend import Trial
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives import Forest
from featwalk.objectives._forest.trees import n_candidates

TABLES = ["forest_cover", "spambase", "insurance", "arrhythmia", "madelon", "communities_crime"]
BINARY_TABLES = ["basehock", "permeability"]  # Their columns are mostly or wholly 0 and 1.
N_HALVES = 12


def _ours(X, y, halves, scoring):
    """Read and bin the table, and score the halves out of bag, as scikit-learn does.

    `score_subsets` would find time order or copies in some tables, and grow a forest for each fold.
    """
    data = make_dataset(read_table(X), y, scoring=scoring)
    scorer = Forest().prepare(data, ScoringConfig.of(data, scoring, cv=None, seed=0))
    trials = [Trial(np.isin(np.arange(X.shape[1]), half)) for half in halves]
    return np.array([scorer.score(trial, Deadline()).score for trial in trials])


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


def race(flags, name, *packages):
    """Our seconds and mean score, and then each rival's. scikit-learn alone takes missing cells."""
    table, y = load_table(flags.data, name)
    X = as_numbers(table)
    is_regression = name in REGRESSIONS
    rng = np.random.default_rng(0)
    halves = [np.sort(rng.permutation(X.shape[1])[: X.shape[1] // 2]) for _ in range(N_HALVES)]
    scoring = "r2" if is_regression else "accuracy"
    with Stopwatch() as clock:
        scores = _ours(X, y, halves, scoring)
    results = [[clock.seconds, scores.mean()]]

    n_tries = round(n_candidates(X.shape[1] // 2, not is_regression))
    for package in packages:
        import_module(package)
        cells = X if package == "sklearn" else filled(table)
        with Stopwatch() as clock:
            scores = [
                RIVALS[package](package, cells[:, half], y, is_regression, n_tries, seed)
                for seed, half in enumerate(halves)
            ]
        results.append([clock.seconds, np.array(scores, float).mean()])
    return results


def report(flags):
    rows, figures = [], []
    for name in flags.tables or [*TABLES, *BINARY_TABLES]:
        (ours, *theirs), scores = np.transpose(remembered(flags, race, name, *PRESENT))
        figures.append((theirs / ours, scores[:2]))
        rows.append([name, f"{ours:.2f}", *_cells(*figures[-1])])
    ratios, scores = zip(*figures, strict=True)
    rows.append(["mean (geometric for speed)", "", *_cells(gmean(ratios), np.mean(scores, axis=0))])
    rivals = [f"speed-up over {name}" for name in ["scikit-learn", *PRESENT[1:]]]
    header = ["data set", "seconds", *rivals, "accuracy or R²", "scikit-learn's"]
    store_table(flags, "forest-speed", header, rows, is_complete=not flags.tables)


def _cells(ratios, scores):
    return *(f"{each:.1f}" for each in ratios), *(f"{each:.4f}" for each in scores)
