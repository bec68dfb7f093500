"""featwalk's entries in the contest, and their runs."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from common import store

from contest import models
from contest.forest_track.peers import TABLES as FOREST_TRACK_TABLES
from contest.tables import BUDGETS, FREE, MAX_SPLITS, load_split, n_splits
from contest.timing import timed_run
from featwalk import SubsetSelector


@dataclass(frozen=True)
class Entry:
    objective: Callable  # From (is_regression, seed) to SubsetSelector's first argument.
    judges: tuple
    budgets: tuple


def _users_lightgbm(is_regression, seed):
    """As a user would pass it, so with LightGBM's default type of importance."""
    return models.lightgbm(is_regression, seed).set_params(importance_type="split")


ENTRIES = {
    "boosting": Entry(lambda *_: "boosting", judges=("lightgbm",), budgets=(FREE, *BUDGETS)),
    "linear": Entry(lambda *_: "linear", judges=("linear",), budgets=(FREE, *BUDGETS)),
    "own": Entry(_users_lightgbm, judges=("lightgbm",), budgets=(FREE,)),
    "forest": Entry(lambda *_: "forest", judges=("lightgbm", "forest"), budgets=(FREE,)),
}


def n_entry_splits(entry, table):
    """The forest gets every split for which the forest track has stored its peers."""
    if entry == "forest" and table in FOREST_TRACK_TABLES:
        return MAX_SPLITS
    return n_splits(table)


def run_file(results, tag, entry, case):
    return results / "runs" / tag / f"{entry}-{case.budget}-{case.table}-{case.split}.json"


def stored_run(results, tag, entry, case):
    """The run as ``timed_run`` returned it, or None."""
    file = run_file(results, tag, entry, case)
    return json.loads(file.read_text()) if file.exists() else None


def run_and_store(flags, tag, entry, case):
    split = load_split(flags.data, case.table, case.split)
    selector = SubsetSelector(
        ENTRIES[entry].objective(split.is_regression, case.split),
        max_features=None if case.budget == FREE else case.budget,
        random_state=case.split,
    )

    def select(split):
        selector.fit(split.X_train, split.y_train)
        return {case.budget: selector.get_support(indices=True)}

    warm_up(entry, split.is_regression)
    run = timed_run(select, split)
    run["n_evals"] = int(selector.n_evals_)
    store(run_file(flags.results, tag, entry, case), run)


@cache
def warm_up(entry, is_regression):
    """Select on a tiny table, so that importing and compiling are not timed."""
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] if is_regression else X[:, 0] > 0
    with warnings.catch_warnings(action="ignore"):
        SubsetSelector(ENTRIES[entry].objective(is_regression, 0), random_state=0).fit(X, y)
