"""Kill runs at random moments, and check that each resumes to the unbroken result."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.base import clone

from featwalk import SubsetSelector
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS, MARFS, MCRFS, Genetic

SEARCHES = [
    *("guided", ESMCRFS(500), MCRFS(500), MARFS(120), Genetic(5)),
    *("forward", "backward", "best-first", "exhaustive", "random"),
]


def resumes_exactly(search, seed):
    """Return how many lines the killed try left, of how many, and whether the results agree."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 8))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, 400) > 0
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as broken:
        unbroken = SubsetSelector(Forest(30), search=search, random_state=seed, checkpoint=whole)
        unbroken.fit(X, y)
        selector = clone(unbroken).set_params(checkpoint=broken, n_jobs=int(rng.integers(1, 3)))
        _kill_midway(selector, X, y, rng.integers(2, 0.8 * count_lines(whole)), rng)
        n_left = count_lines(broken)
        selector.set_params(n_jobs=int(rng.integers(1, 3))).fit(X, y)
        repeats_nothing = count_lines(broken) - len(list(Path(broken).iterdir())) < count_lines(
            whole
        )
        return n_left, count_lines(whole), repeats_nothing and are_equal(selector, unbroken)


def _kill_midway(selector, X, y, n_lines, rng):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["featwalk.selectors", "featwalk._stats.kernels.forest"])
    process = context.Process(target=selector.fit, args=(X, y))
    process.start()
    while process.is_alive() and count_lines(selector.checkpoint) < n_lines:
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.003))
    process.kill()
    process.join()


def count_lines(folder):
    return sum(file.read_bytes().count(b"\n") for file in Path(folder).iterdir())


def are_equal(one, other):
    histories = (
        np.array_equal(values, other.history_[key], equal_nan=values.dtype.kind == "f")
        for key, values in one.history_.items()
    )
    answers = [(each.support_.tolist(), each.score_, each.stop_reason_) for each in (one, other)]
    return all(histories) and answers[0] == answers[1]
