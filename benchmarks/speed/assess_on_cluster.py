"""A model of ``assess`` on a cluster, checked against a real one on this machine.

The model is a replay. ``assess`` itself runs against a real scheduler, but each task sleeps for as
long as it had worked in a real run, and returns that run's result. So two cores can stand in for
any number of workers.
"""

import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from unittest.mock import patch

from common import Stopwatch, load_table, print_row, remembered
from joblib import parallel_config

from featwalk import SubsetSelector, assess
from featwalk._assessment.spread_folds import SpreadFolds
from featwalk._engine.workers import Workers
from featwalk._engine.workers.cluster import ClusterExecutor
from speed.cluster_model import local_cluster

TABLES = ["spambase", "ames_housing", "madelon", "communities_crime", "forest_cover"]
N_REAL_WORKERS = 2
N_MODEL_WORKERS = 32
REAL_MAP = ClusterExecutor.map


def run_assess(X, y):
    """The assessment as plain data, and its seconds on the wall clock."""
    with Stopwatch(time.perf_counter) as clock:
        assessment = assess(SubsetSelector(), X, y, random_state=0)
    return assessment.to_dict(), clock.seconds


@contextmanager
def on_cluster(map_tasks):
    """Plan the work for many workers, and send it through ``map_tasks``.

    Each fold's threads get a name, by which a replay finds their batches.
    """

    def named(method):
        def run(self, fold_or_job, *rest):
            fold = getattr(fold_or_job, "number", fold_or_job)
            threading.current_thread().name = f"{method.__name__} {fold}"
            return method(self, fold_or_job, *rest)

        return run

    with (
        parallel_config(backend="dask"),
        patch.object(Workers, "count_on_cluster", lambda _: N_MODEL_WORKERS),
        patch.object(ClusterExecutor, "map", map_tasks),
        patch.object(SpreadFolds, "_drive_selection", named(SpreadFolds._drive_selection)),
        patch.object(SpreadFolds, "_measure", named(SpreadFolds._measure)),
    ):
        yield


def recording(batches_by_thread):
    """A ``map`` that notes each task's CPU seconds and result."""

    def map_tasks(cluster, function, shared, items):
        def timed(shared, item):
            started = time.thread_time()
            result = function(shared, item)
            return time.thread_time() - started, result

        def results():
            for index, (seconds, result) in REAL_MAP(cluster, timed, shared, items):
                batch[index] = (seconds, result)
                yield index, result

        batch = [None] * len(items)
        batches_by_thread[threading.current_thread().name].append(batch)
        return results()

    return map_tasks


def replaying(batches_by_thread):
    waiting = {name: deque(batches) for name, batches in batches_by_thread.items()}

    def sleep(_, recorded):
        seconds, result = recorded
        time.sleep(seconds)
        return result

    def map_tasks(cluster, function, shared, items):
        return REAL_MAP(cluster, sleep, shared, waiting[threading.current_thread().name].popleft())

    return map_tasks


def load_kernels(cluster):
    """So that the workers' imports are not timed."""

    def warm_up():
        assess(SubsetSelector(n_jobs=1), [[0, 1], [1, 1], [2, 0]] * 9, [0, 1, 1] * 9)

    warm_up()
    cluster.client.run(warm_up)


def speed_ups(flags, name):
    X, y = load_table(flags.data, name)
    batches = defaultdict(list)

    def timed_on(cluster, map_tasks):
        load_kernels(cluster)
        with on_cluster(map_tasks):
            return run_assess(X, y)

    with local_cluster() as cluster:
        runs = [timed_on(cluster, recording(batches)), timed_on(cluster, replaying(batches))]
    with local_cluster(N_MODEL_WORKERS // N_REAL_WORKERS) as cluster:
        runs.append(timed_on(cluster, replaying(batches)))
    expected, alone = run_assess(X, y)
    if any(result != expected for result, _ in runs):
        raise RuntimeError(f"On {name}, the cluster's assessment differs from the local one.")
    return [alone, *(alone / seconds for _, seconds in runs)]


def report(flags):
    heads = ["seconds alone", "2 workers, real", "2 workers, model", "32 workers, model"]
    print_row("table", *heads, header=True)
    for name in flags.tables or TABLES:
        print_row(name, *(f"{each:.1f}" for each in remembered(flags, speed_ups, name)))
