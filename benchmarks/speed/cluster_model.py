"""A model of the speed-up on a cluster, from measured task times and overheads."""

import heapq
import time
from contextlib import closing, contextmanager
from unittest.mock import patch

import numpy as np
from common import as_numbers, load_table, print_row, remembered
from sklearn.ensemble import HistGradientBoostingClassifier

from featwalk import SubsetSelector
from featwalk._engine.workers import Workers

WORKERS = [8, 16, 32, 64, 128, 256]
RUNS = {
    "guided, forest_cover": ("forest_cover", {}),
    "genetic, spambase": ("spambase", {"search": "genetic", "max_evals": 200}),
    "forward with boosting, madelon": (
        "madelon",
        {
            "search": "forward",
            "objective": HistGradientBoostingClassifier(max_iter=10),
            "cv": 2,
            "max_features": 2,
        },
    ),
}


@contextmanager
def local_cluster(threads_per_worker=1):
    """A scheduler and two workers on this machine, each in a process of its own."""
    from distributed import Client, SubprocessCluster

    from featwalk._engine.workers.cluster import ClusterExecutor

    local = SubprocessCluster(
        host="127.0.0.1",
        dashboard_address=None,
        n_workers=2,
        threads_per_worker=threads_per_worker,
    )
    with local, Client(local) as client, closing(ClusterExecutor(client)) as cluster:
        client.wait_for_workers(2)
        yield cluster


def overheads(flags):
    """The seconds that a batch, and each task in it, add on a real cluster."""
    with local_cluster() as cluster:

        def seconds(n_tasks):
            started = time.perf_counter()
            list(cluster.map(pow, 1, range(n_tasks)))
            return time.perf_counter() - started

        few, many = (np.median([seconds(n_tasks) for _ in range(9)]) for n_tasks in (2, 102))
    return [few, (many - few) / 100]


def task_times(flags, label):
    """Each batch's tasks, and the seconds spent outside them."""
    name, settings = RUNS[label]
    X, y = load_table(flags.data, name)
    batches, score = [], Workers.score

    def timed_score(*arguments):
        batches.append(times := [])
        started = time.process_time()
        for outcome in score(*arguments):
            times.append(time.process_time() - started)
            yield outcome
            started = time.process_time()

    with patch.object(Workers, "score", timed_score):
        started = time.process_time()
        SubsetSelector(random_state=0, **settings).fit(as_numbers(X), y)
        return [batches, time.process_time() - started - sum(map(sum, batches))]


def span(times, n_workers):
    """Each task goes to the worker that is free first."""
    free_at = [0.0] * n_workers
    for seconds in times:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def report(flags):
    per_batch, per_task = remembered(flags, overheads)
    print(f"A batch adds {1000 * per_batch:.0f} ms, and a task {1000 * per_task:.1f} ms.\n")
    print_row("run", "seconds alone", "largest batch", *WORKERS, header=True)
    for label in RUNS:
        batches, serial = remembered(flags, task_times, label)
        alone = serial + sum(map(sum, batches))
        fixed = serial + sum(per_batch + per_task * len(each) for each in batches)
        gains = [alone / (fixed + sum(span(each, n) for each in batches)) for n in WORKERS]
        print_row(label, f"{alone:.0f}", max(map(len, batches)), *(f"{each:.1f}" for each in gains))
