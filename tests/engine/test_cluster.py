"""A real cluster of processes, on this machine's loopback address."""

import json
import os
import socket
import threading
import time
import warnings
from contextlib import closing
from functools import wraps
from pathlib import Path

import numpy as np
import pytest
from calibration.kills import are_equal
from command_line import featwalk
from joblib import parallel_config
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from tables import frame, planted

from featwalk import RankSelector, SubsetSelector, assess, compare, select_by_slice
from featwalk._engine.engine import Engine
from featwalk._engine.workers import Workers
from featwalk._utils.checks import FeatwalkWarning, warn
from featwalk.assessment import _assess
from featwalk.assessment._fold import FoldRun
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Outcome
from featwalk.objectives import Forest
from featwalk.searches import Guided, Random

distributed = pytest.importorskip("distributed")
ClusterExecutor = pytest.importorskip("featwalk._engine.dask_executor").ClusterExecutor
X, y = planted(200, 6)
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "scheduler_port": 0}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def many_workers(monkeypatch):
    """The work is planned for seven workers, though two do it."""
    monkeypatch.setattr(Workers, "count_on_cluster", lambda workers: 7 * workers.on_cluster)


@pytest.fixture
def sent(monkeypatch):
    """The name of the function of each item that goes to the cluster."""
    names = []
    real_map = ClusterExecutor.map

    def noting_map(self, function, shared, items):
        names.extend([function.__name__] * len(items))
        return real_map(self, function, shared, items)

    monkeypatch.setattr(ClusterExecutor, "map", noting_map)
    return names


def n_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def our_plugins(client):
    plugins = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    return [name for name in plugins if name.startswith("featwalk")]


@pytest.mark.parametrize("objective", ["forest", GaussianNB()], ids=str)
def test_a_search_gives_the_local_result(client, sent, objective):
    local = SubsetSelector(objective, search=Guided(1), random_state=0).fit(X, y)
    before = n_tasks(client)
    with parallel_config(backend="dask"):
        remote = clone(local).fit(X, y)
    assert are_equal(remote, local)
    assert len(sent) >= local.n_evals_
    assert 0 < n_tasks(client) - before <= len(sent)


def test_folds_and_slices_give_the_local_result(client, sent):
    def run():
        assessment = assess(SubsetSelector(search=Guided(0)), X, y, cv=3, random_state=0)
        slices = select_by_slice(RankSelector("pearson", k=2), X, y, n_slices=4, random_state=0)
        return assessment.fold_scores, assessment.columns["removal_loss"], slices.scores

    local = run()
    with parallel_config(backend="dask"):
        np.testing.assert_equal(run(), local)
    assert (sent.count("run_fold"), sent.count("run")) == (3, 4)


def test_quick_items_share_a_task_and_slow_ones_do_not(client, monkeypatch):
    def tasks_for(seconds, n_items):
        def wait_and_double(_, number):
            time.sleep(seconds)
            return 2 * number

        with closing(ClusterExecutor(client)) as cluster:
            list(cluster.map(wait_and_double, None, [0]))
            before = n_tasks(client)
            results = dict(cluster.map(wait_and_double, None, range(n_items)))
        assert results == {number: 2 * number for number in range(n_items)}
        return n_tasks(client) - before

    assert tasks_for(0.05, 6) == 6
    monkeypatch.setattr("featwalk._engine.dask_executor.TASK_SECONDS", 600)
    assert tasks_for(0, 103) == 3  # Two halves, and the odd one.


def test_an_error_in_any_task_of_a_batch_is_raised(client):
    with closing(ClusterExecutor(client)) as cluster, pytest.raises(ZeroDivisionError):
        list(cluster.map(divmod, 1, [*range(1, 30), 0]))


@pytest.mark.parametrize(
    ("selector", "n_selecting_tasks"),
    [
        (SubsetSelector(search=Guided(0)), 0),
        (SubsetSelector(GaussianNB(), search=Guided(0)), 0),
        (SubsetSelector(search=Guided(0), max_time=600), 2),
        (SubsetSelector(search=Random(5)), 2),
        (RankSelector("pearson", k=2), 2),
    ],
    ids=str,
)
def test_folds_that_are_spread_over_many_workers_give_the_local_result(
    client, many_workers, sent, monkeypatch, selector, n_selecting_tasks
):
    def run():
        return assess(selector, X, y, cv=2, random_state=0).to_dict()

    local = run()
    here = []  # A worker's process imports its own, unpatched class.
    select = FoldRun.select

    @wraps(select)
    def noting(fold):
        here.append(fold)
        return select(fold)

    monkeypatch.setattr(FoldRun, "select", noting)
    with parallel_config(backend="dask"):
        assert run() == local
    assert len(here) == 2 - n_selecting_tasks
    assert sent.count("_run_task") > 2 * 4
    assert not our_plugins(client)


def test_the_folds_select_while_all_the_rows_do(client, many_workers, monkeypatch):
    all_are_running = threading.Barrier(3, timeout=60)

    def meeting(select):
        def run(*arguments):
            all_are_running.wait()
            return select(*arguments)

        return run

    monkeypatch.setattr(FoldRun, "select", meeting(FoldRun.select))
    monkeypatch.setattr(_assess, "_select_on_all_rows", meeting(_assess._select_on_all_rows))
    with parallel_config(backend="dask"):
        assessment = assess(SubsetSelector(search=Guided(0)), X, y, cv=2, random_state=0)
    assert assessment.verdict != "no_signal"


def test_a_doubt_in_a_folds_thread_is_kept_unless_it_is_about_that_folds_rows(
    client, many_workers, monkeypatch
):
    select_in_fold = FoldRun.select

    def doubting(fold):
        warn("rare_classes", "Only in this fold.")
        warn("other", "Of the table.")
        return select_in_fold(fold)

    monkeypatch.setattr(FoldRun, "select", doubting)
    with parallel_config(backend="dask"), pytest.warns(FeatwalkWarning, match="Of the table"):
        assessment = assess(SubsetSelector(search=Guided(0)), X, y, cv=2, random_state=0)
    messages = [each["message"] for each in assessment.warnings]
    assert messages.count("Of the table.") == 1
    assert "Only in this fold." not in messages


def test_ctrl_c_stops_the_folds_threads(client, many_workers, monkeypatch):
    ended = threading.Semaphore(0)
    running = threading.Semaphore(0)

    def endless(fold):
        try:
            with Workers(None) as workers:
                while True:
                    list(workers.map(pow, 2, range(4)))
                    running.release()
        finally:
            ended.release()

    def interrupted(*_):
        assert running.acquire(timeout=60)
        raise KeyboardInterrupt

    monkeypatch.setattr(FoldRun, "select", endless)
    monkeypatch.setattr(_assess, "_select_on_all_rows", interrupted)
    with parallel_config(backend="dask"), pytest.raises(KeyboardInterrupt):
        assess(SubsetSelector(), X, y, cv=2, random_state=0)
    assert ended.acquire(timeout=60)
    assert ended.acquire(timeout=60)
    assert not our_plugins(client)


def test_spread_folds_resume_from_a_checkpoint(client, many_workers, sent, tmp_path):
    def run(**options):
        selector = SubsetSelector(search=Guided(0))
        return assess(selector, X, y, cv=2, random_state=0, **options).to_dict()

    local = run()
    with parallel_config(backend="dask"):
        run(checkpoint=tmp_path, evidence=False)
        n_scores = sent.count("_score_without_deadline")
        sent.clear()
        assert run(checkpoint=tmp_path) == local
        assert sent.count("_score_without_deadline") < n_scores / 2  # Only to check what is stored.
        sent.clear()
        assert run(checkpoint=tmp_path) == local
    assert "_run_task" not in sent


def test_a_comparison_on_many_workers_gives_the_local_result(client, many_workers):
    def run():
        result = compare(["random"], X, y, max_evals=5, n_seeds=1, cv=2, random_state=0)
        return result.seed_scores, result.curves

    local = run()
    with parallel_config(backend="dask"):
        np.testing.assert_equal(run(), local)


def test_the_data_travels_once_to_a_worker_and_a_killed_worker_changes_nothing(client, tmp_path):
    class Noting:
        """It notes each process that it arrives in, and kills the first to meet three columns."""

        scale, is_noisy, releases_gil = Scale(0.0, 1.0), False, True

        def __init__(self, folder):
            self.folder, self.home = folder, os.getpid()

        def __setstate__(self, state):
            vars(self).update(state)
            with Path(self.folder, "arrivals").open("a") as file:
                file.write(f"{os.getpid()}\n")

        def prepare(self, data, config):
            return self

        def score(self, trial, deadline):
            if trial.subset.sum() == 3 and os.getpid() != self.home:
                try:
                    Path(self.folder, "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), 9)
                except FileExistsError:
                    pass
            return Outcome(trial.subset[:2].mean())

    def run():
        return SubsetSelector(Noting(tmp_path), search=Random(100), random_state=0).fit(X, y)

    with parallel_config(backend="dask"):
        remote = run()
    assert (tmp_path / "killed").exists()
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert 2 <= len(arrivals) == len(set(arrivals))
    assert are_equal(remote, run())
    assert not our_plugins(client)
    client.wait_for_workers(2)


@pytest.mark.filterwarnings("ignore:Port 8787")  # The fixture's cluster has it.
def test_losing_every_worker_gives_a_notice_and_a_new_one_ends_the_wait(monkeypatch):
    monkeypatch.setattr("featwalk._engine.dask_executor.QUIET_SECONDS", 0.2)
    notices = []

    def lose_the_worker(engine):
        if len(engine._history) == 4:  # The end of the first batch.
            cluster.scale(0)
            cluster.sync(cluster._correct_state)

    def add_a_worker(message, *details, **more):
        if "has no workers" in str(message):
            notices.append(str(message))
            cluster.scale(1)

    local = SubsetSelector(Forest(5), search="forward", random_state=0).fit(X[:, :4], y)
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, **LOOPBACK}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        parallel_config(backend="dask"),
        warnings.catch_warnings(action="always"),
    ):
        warnings.showwarning = add_a_worker
        monkeypatch.setattr(Engine, "_report", lose_the_worker)
        remote = clone(local).set_params(max_time=100).fit(X[:, :4], y)  # Ends a silent wait.
        assert cluster.scheduler_address in notices[0]
    assert are_equal(remote, local)


def test_the_command_line_takes_a_scheduler(client, tmp_path):
    frame(X).assign(y=y).to_csv(path := tmp_path / "table.csv", index=False)
    arguments = "select", path, "--target", "y", "--seed", 0, "--json", "--max-evals", 20
    before = n_tasks(client)
    remote = featwalk(*arguments, "--scheduler", client.scheduler.address)
    assert n_tasks(client) > before
    assert json.loads(remote.stdout) == json.loads(featwalk(*arguments).stdout)


def test_a_scheduler_that_is_not_there_is_a_plain_error(tmp_path, monkeypatch):
    monkeypatch.setattr("featwalk._engine.dask_executor.CONNECT_SECONDS", 1)
    with socket.socket() as ours:  # Bound, so that nothing else can be listening there.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = featwalk("select", tmp_path / "t.csv", "--target", "y", "--scheduler", address)
    assert result.exit_code == 2
    assert f"No Dask scheduler answers at {address}" in result.stderr
