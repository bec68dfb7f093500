"""The selectors that people use today, set up as their own documentation does, on one core.

They take hours, so what they chose is kept in peers.json. Delete an entry to run it again.
"""

import json
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version

import numpy as np
import pandas as pd
from common import HERE, as_numbers, load_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import (
    RFECV,
    SelectKBest,
    f_classif,
    f_regression,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

STORED = HERE / "contest" / "forest_track" / "peers.json"
REGRESSIONS = ["communities_crime", "ames_housing"]
TABLES = [
    "spambase",
    "arrhythmia",
    "madelon",
    "insurance",
    "forest_cover",
    "colon",
    "prostate_ge",
    "basehock",
    *REGRESSIONS,
]
MAX_CPU_SECONDS = 600


def split_table(flags, name, split):
    """Three quarters of the rows choose the columns, and the rest judge them."""
    X, y = load_table(flags.data, name)
    strata = None if name in REGRESSIONS else y
    return train_test_split(X, y, test_size=0.25, stratify=strata, random_state=split)


def forest(is_regression, seed, **settings):
    kind = RandomForestRegressor if is_regression else RandomForestClassifier
    return kind(random_state=seed, **settings)


def k_best(X, y, is_regression, seed):
    test = f_regression if is_regression else f_classif
    return SelectKBest(test, k=X.shape[1] // 2).fit(X, y).get_support()


def mrmr(X, y, is_regression, seed):
    from mrmr import mrmr_classif, mrmr_regression

    select = mrmr_regression if is_regression else mrmr_classif
    size = min(50, X.shape[1] // 2)
    chosen = select(pd.DataFrame(X), pd.Series(y), K=size, n_jobs=1, show_progress=False)
    return np.isin(np.arange(X.shape[1]), chosen)


def rfecv(X, y, is_regression, seed):
    return RFECV(forest(is_regression, seed), step=0.1).fit(X, y).support_


def boruta(X, y, is_regression, seed):
    from boruta import BorutaPy

    balance = {} if is_regression else {"class_weight": "balanced"}
    model = forest(is_regression, seed, max_depth=5, **balance)
    return BorutaPy(model, n_estimators="auto", random_state=seed).fit(X, y).support_


def genetic(X, y, is_regression, seed):
    """Its documentation's 30 subsets for 20 generations would not finish with a forest."""
    import random

    from sklearn_genetic import GAFeatureSelectionCV

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    model = forest(is_regression, seed, n_estimators=25, max_features="sqrt")
    search = GAFeatureSelectionCV(model, cv=3, population_size=12, generations=6, verbose=False)
    return search.fit(X, y).support_


PEERS = {
    "SelectKBest": (k_best, "scikit-learn"),
    "mRMR": (mrmr, "mrmr_selection"),
    "RFECV": (rfecv, "scikit-learn"),
    "Boruta": (boruta, "Boruta"),
    "genetic": (genetic, "sklearn-genetic-opt"),
}


def filled(X):
    """Most peers take neither text nor missing cells."""
    return SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(as_numbers(X))


def yardstick():
    """The CPU seconds of one fixed job, so that times from different days can be compared."""
    X = np.random.default_rng(0).normal(size=(2000, 30))
    started = time.process_time()
    forest(False, 0, n_estimators=40).fit(X, X[:, 0] * X[:, 1] > 0)
    return time.process_time() - started


def timed(select):
    before, started = yardstick(), time.process_time()
    support = np.asarray(select(), bool)
    seconds = time.process_time() - started
    return {
        "support": np.packbits(support).tobytes().hex(),
        "seconds": round(seconds, 3),
        "yardstick": round((before + yardstick()) / 2, 3),
    }


def support_of(run, n_columns):
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(run["support"]), np.uint8))
    return bits[:n_columns].astype(bool)


def _run_peer(flags, peer, name, split):
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    X, _, y, _ = split_table(flags, name, split)
    select, package = PEERS[peer]
    X = filled(X)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        run = timed(lambda: select(X, y, name in REGRESSIONS, split))
    return {**run, "version": version(package)}


def peer_run(flags, peer, name, split):
    """None if it passed the time limit, on this split or an earlier one."""
    runs = json.loads(STORED.read_text()) if STORED.exists() else {}
    keys = [f"{peer} {name} {each}" for each in range(split + 1)]
    if any(key in runs and runs[key] is None for key in keys):
        return None
    if keys[-1] not in runs:
        if getattr(flags, "no_run", False):
            return None
        with ProcessPoolExecutor(1) as process:
            try:
                runs[keys[-1]] = process.submit(_run_peer, flags, peer, name, split).result()
            except BrokenProcessPool:
                runs[keys[-1]] = None
        lines = [f"{json.dumps(key)}: {json.dumps(runs[key])}" for key in sorted(runs)]
        draft = STORED.with_suffix(".draft")
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        draft.replace(STORED)
    return runs[keys[-1]]
