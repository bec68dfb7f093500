"""A model of the speed-up on a Dask cluster, checked against a real one on this machine.

The model is a replay. featwalk itself runs against a real scheduler, but each task sleeps for as
long as it had worked in a real run, and returns that run's result. So two cores can stand in for
many workers.
"""

import os
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from unittest.mock import patch

from common import Stopwatch, load_table, remembered
from distributed import Client, SubprocessCluster
from joblib import parallel_config
from publish import store_table
from sklearn.ensemble import HistGradientBoostingClassifier

from featwalk import SubsetSelector, assess
from featwalk._engine.dask_executor import ClusterExecutor
from featwalk._engine.workers import Workers
from featwalk.assessment._scheduler import FoldScheduler

N_REAL_WORKERS = 2
MODEL_WORKERS = [N_REAL_WORKERS, 8, 32]
REAL_MAP = ClusterExecutor.map


def assessing(X, y):
    return assess(SubsetSelector(), X, y, random_state=0).to_dict()


def selecting(**settings):
    return lambda X, y: SubsetSelector(random_state=0, **settings).fit(X, y).support_.tolist()


WORK = {
    "assess": assessing,
    "guided search": selecting(),
    "genetic search": selecting(search="genetic", max_evals=200),
    "forward search, own model": selecting(
        objective=HistGradientBoostingClassifier(max_iter=10),
        search="forward",
        cv=2,
        max_features=2,
    ),
}
CASES = [
    ("assess", "spambase"),
    ("assess", "ames_housing"),
    ("assess", "forest_cover"),
    ("guided search", "forest_cover"),
    ("genetic search", "spambase"),
    ("forward search, own model", "madelon"),
]


@contextmanager
def local_cluster(n_workers):
    """A scheduler and two processes on this machine, whose threads are the workers."""
    # Dask's profiler samples every thread, which on two cores would slow the scheduler down.
    with patch.dict(os.environ, DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False"):
        cluster = SubprocessCluster(
            host="127.0.0.1",
            dashboard_address=None,
            n_workers=N_REAL_WORKERS,
            threads_per_worker=n_workers // N_REAL_WORKERS,
        )
    with cluster, Client(cluster) as client:
        client.wait_for_workers(N_REAL_WORKERS)
        _import_everywhere(client)
        yield


def _import_everywhere(client):
    """So that no process's imports are timed."""

    def warm_up(n_jobs=1):
        assess(SubsetSelector(n_jobs=n_jobs), [[0, 1], [1, 1], [2, 0]] * 9, [0, 1, 1] * 9)

    client.run(warm_up)
    with parallel_config(backend="dask"):
        warm_up(n_jobs=None)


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
        patch.object(Workers, "count_on_cluster", lambda _: max(MODEL_WORKERS)),
        patch.object(ClusterExecutor, "map", map_tasks),
        patch.object(FoldScheduler, "_select", named(FoldScheduler._select)),
        patch.object(FoldScheduler, "_evaluate", named(FoldScheduler._evaluate)),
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


def speed_ups(flags, work, name):
    """The seconds on one core, and the speed-ups: the real one, and then the model's."""
    X, y = load_table(flags.data, name)
    batches = defaultdict(list)

    def timed():
        with Stopwatch(time.perf_counter) as clock:
            result = WORK[work](X, y)
        return result, clock.seconds

    with local_cluster(N_REAL_WORKERS), on_cluster(recording(batches)):
        runs = [timed()]
    for n_workers in MODEL_WORKERS:
        with local_cluster(n_workers), on_cluster(replaying(batches)):
            runs.append(timed())
    expected, alone = timed()
    if any(result != expected for result, _ in runs):
        raise RuntimeError(f"On {name}, the cluster's result differs from the local one.")
    return [alone, *(alone / seconds for _, seconds in runs)]


def report(flags):
    rows = []
    for work, name in [("assess", name) for name in flags.tables or []] or CASES:
        alone, *gains = remembered(flags, speed_ups, work, name)
        rows.append([work, name, f"{alone:.0f}", *(f"{each:.1f}" for each in gains)])
    workers = [f"{N_REAL_WORKERS} workers, real", *(f"{n}, simulated" for n in MODEL_WORKERS)]
    header = ["work", "data set", "seconds on one core", *workers]
    store_table(flags, "cluster", header, rows, is_complete=not flags.tables)
