"""Large tables with ten planted columns, the journal's cost, and kills."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import numpy as np
from calibration.kills import SEARCHES, resumes_exactly
from common import load_table, remembered
from publish import store_table
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from featwalk import SubsetSelector, score_subsets
from featwalk._engine.cache import Replay
from featwalk._engine.identity import identify

N_PLANTED, DENSITY, N_KILLS = 10, 0.005, 30
SHAPES = [
    (100_000, 100, False),
    (1_000_000, 100, False),
    (500, 5000, False),
    (500, 50_000, False),
    (20_000, 5000, True),
    (20_000, 50_000, True),
]


def planted_table(n_rows, n_columns, is_sparse):
    """The class is the sign of the planted columns' sum, plus noise. Sparse cells are counts."""
    rng = np.random.default_rng(0)
    planted = rng.choice(n_columns, N_PLANTED, replace=False)
    if not is_sparse:
        X = rng.standard_normal((n_rows, n_columns))
        return X, X[:, planted].sum(axis=1) + 0.5 * rng.standard_normal(n_rows) > 0, planted
    n_cells = round(DENSITY * n_rows * n_columns)
    cells = rng.integers(n_rows, size=n_cells), rng.integers(n_columns, size=n_cells)
    X = sparse.csr_array((1.0 + rng.poisson(1, n_cells), cells), (n_rows, n_columns))
    return X, X[:, planted].sum(axis=1) + 0.5 * rng.standard_normal(n_rows) > 0.75, planted


def _select(n_rows, n_columns, is_sparse):
    X, y, planted = planted_table(n_rows, n_columns, is_sparse)
    score_subsets([[0], [1]] * 5, [0, 1] * 5, [[0]])
    started = time.process_time()
    support = SubsetSelector(random_state=0).fit(X, y).support_
    seconds, n_found = time.process_time() - started, int(support[planted].sum())
    n_bytes = X.data.nbytes + X.indices.nbytes if is_sparse else X.nbytes
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return [seconds, n_bytes / 1e6, peak / 1e6, n_found, int(support.sum()) - n_found]


def large(flags, *shape):
    """In a new process, so that the peak memory is this table's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_select, *shape).result()


def their_forest(flags):
    X, y, _ = planted_table(*SHAPES[1])
    started = time.process_time()
    RandomForestClassifier(2, random_state=0).fit(X, y)
    return 50 * (time.process_time() - started)


def journal_share(flags, name):
    """The journal's own calls are timed, since two whole runs differ by more than they cost."""
    X, y = load_table(flags.data, name)
    spent, keep, recall = [], Replay.keep, Replay.recall

    def timed(function):
        def call(*arguments):
            started = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return call

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(Replay, keep=timed(keep), recall=timed(recall)),
        patch("featwalk._engine.identity.identify", timed(identify)),
    ):
        started = time.perf_counter()
        SubsetSelector(checkpoint=folder, random_state=0).fit(X, y)
        return sum(spent) / (time.perf_counter() - started)


def kill(flags, seed):
    return [int(each) for each in resumes_exactly(SEARCHES[seed % len(SEARCHES)], seed)]


def report_large(flags):
    theirs = remembered(flags, their_forest)
    rows = []
    for n_rows, n_columns, is_sparse in SHAPES:
        seconds, size, peak, *counts = remembered(flags, large, n_rows, n_columns, is_sparse)
        name = f"{n_rows:,} x {n_columns:,}{', sparse' * is_sparse}"
        costs = f"{seconds:.1f}", f"{seconds / theirs:.2%}", f"{size:.0f}", f"{peak:.0f}"
        rows.append([name, *costs, *counts])
    costs = "seconds", "share of scikit-learn's fit", "input MB", "peak MB"
    header = ["rows x columns", *costs, "planted columns kept", "others kept"]
    store_table(flags, "scale", header, rows)


def report_long_runs(flags):
    theirs = remembered(flags, their_forest)
    rows = [["scikit-learn's 100 trees on the million rows, seconds", f"{theirs:.0f}"]]
    for name in ("spambase", "forest_cover"):
        share = remembered(flags, journal_share, name)
        rows.append([f"share of a run spent on its checkpoint, on {name}", f"{share:.1%}"])
    n_left, n_whole, is_exact = np.transpose([remembered(flags, kill, i) for i in range(N_KILLS)])
    print(f"{sum(n_left < n_whole)} of the kills fell in the middle of a run.")
    resumed = f"{is_exact.sum()} of {N_KILLS}"
    rows.append(["runs killed at random that resumed to the same result", resumed])
    store_table(flags, "long-runs", ["case", "measured"], rows)


def report(flags):
    report_large(flags)
    report_long_runs(flags)
