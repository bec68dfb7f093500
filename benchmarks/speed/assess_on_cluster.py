"""A model of ``assess`` on a cluster, checked against a real one on this machine."""

import time
from unittest.mock import patch

from common import Stopwatch, load_table, print_row, remembered
from joblib import parallel_config

from featwalk import SubsetSelector, assess
from featwalk._engine.workers import Workers
from speed.cluster_model import local_cluster, overheads, span

TABLES = ["spambase", "ames_housing"]
N_REAL_WORKERS = 2
N_MODEL_WORKERS = 32


class TimingCluster:
    """Stands in for a cluster. It runs the tasks one by one, and keeps each batch's times."""

    def __init__(self):
        self.batches = []
        self.is_in_task = False

    def map(self, function, shared, items):
        self.batches.append(times := [])
        for index, item in enumerate(items):
            self.is_in_task = True
            with Stopwatch() as clock:
                result = function(shared, item)
            self.is_in_task = False
            times.append(clock.seconds)
            yield index, result


def run_assess(flags, name):
    X, y = load_table(flags.data, name)
    with Stopwatch() as cpu, Stopwatch(time.perf_counter) as wall:
        assess(SubsetSelector(), X, y, random_state=0)
    return cpu.seconds, wall.seconds


def task_times(flags, name, n_workers):
    """The batches that so many workers would get, and the seconds spent outside them."""
    cluster = TimingCluster()
    with patch.multiple(
        Workers,
        on_cluster=property(lambda _: not cluster.is_in_task),
        count_on_cluster=lambda _: n_workers,
        _cluster=cluster,
    ):
        seconds, _ = run_assess(flags, name)
    return cluster.batches, seconds - sum(map(sum, cluster.batches))


def modelled_seconds(flags, batches, serial, n_workers):
    per_batch, per_task = remembered(flags, overheads)
    return serial + sum(
        per_batch + per_task * len(each) + span(each, n_workers) for each in batches
    )


def replayed_seconds(batches, serial):
    """On a real scheduler with 32 threads, where each task sleeps for as long as it had worked."""
    with (
        local_cluster(N_MODEL_WORKERS // N_REAL_WORKERS) as cluster,
        Stopwatch(time.perf_counter) as clock,
    ):
        for times in batches:
            list(cluster.map(lambda _, seconds: time.sleep(seconds), None, times))
    return serial + clock.seconds


def speed_ups(flags, name):
    alone, _ = run_assess(flags, name)
    with local_cluster() as cluster, parallel_config(backend="dask"):
        _load_kernels(cluster)
        _, real = run_assess(flags, name)
    few = task_times(flags, name, N_REAL_WORKERS)
    many = task_times(flags, name, N_MODEL_WORKERS)
    seconds = [
        modelled_seconds(flags, *few, N_REAL_WORKERS),
        real,
        modelled_seconds(flags, *many, N_MODEL_WORKERS),
        replayed_seconds(*many),
    ]
    return [alone / each for each in seconds]


def _load_kernels(cluster):
    """So that the workers' imports are not timed."""

    def warm_up(_, seed):
        assess(SubsetSelector(), [[0, 1], [1, 1], [2, 0]] * 9, [0, 1, 1] * 9, random_state=seed)

    list(cluster.map(warm_up, None, range(2 * N_REAL_WORKERS)))


def report(flags):
    heads = ["2 workers, model", "2 workers, real", "32 workers, model", "32 workers, replayed"]
    print_row("times as fast", *heads, header=True)
    for name in flags.tables or TABLES:
        print_row(name, *(f"{each:.1f}" for each in remembered(flags, speed_ups, name)))
