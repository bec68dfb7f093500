"""A real cluster of processes, on this machine's loopback address."""

import json
import os
import socket
import warnings
from pathlib import Path

import numpy as np
import pytest
from calibration.kills import are_equal
from command_line import featwalk
from joblib import parallel_config
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from tables import frame, planted

from featwalk import RankSelector, SubsetSelector, assess, select_by_slice
from featwalk._core.problem import Scale
from featwalk._core.trial import Outcome
from featwalk._engine.engine import Engine
from featwalk._engine.workers import Workers
from featwalk.objectives import Forest
from featwalk.searches import Guided, Random

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")
X, y = planted(200, 6)
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "scheduler_port": 0}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def n_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("objective", ["forest", GaussianNB()], ids=str)
def test_a_search_gives_the_local_result(client, objective):
    local = SubsetSelector(objective, search=Guided(1), random_state=0).fit(X, y)
    before = n_tasks(client)
    with parallel_config(backend="dask"):
        remote = clone(local).fit(X, y)
    assert are_equal(remote, local)
    assert n_tasks(client) - before >= local.n_evals_


def test_folds_and_slices_give_the_local_result(client):
    def run():
        assessment = assess(SubsetSelector(search=Guided(0)), X, y, cv=3, random_state=0)
        slices = select_by_slice(RankSelector("pearson", k=2), X, y, n_slices=4, random_state=0)
        return assessment.fold_scores, assessment.columns["removal_loss"], slices.scores

    local = run()
    with parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        np.testing.assert_equal(run(), local)
    assert len(stream.data) >= 3 + 4


def test_folds_that_are_shared_among_many_workers_give_the_local_result(client, monkeypatch):
    def run():
        return assess(SubsetSelector(search=Guided(0)), X, y, cv=2, random_state=0).to_dict()

    local = run()
    monkeypatch.setattr(Workers, "count_on_cluster", lambda workers: 7 * workers.on_cluster)
    selection = SubsetSelector(search=Guided(0), random_state=0)
    with parallel_config(backend="dask"):
        before = n_tasks(client)
        selection.fit(X, y)
        of_one_selection = n_tasks(client) - before
        assert run() == local
    assert n_tasks(client) - before == 2 * of_one_selection + 2 + 2 * 3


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
    plugins = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert not [name for name in plugins if name.startswith("featwalk")]
    client.wait_for_workers(2)


@pytest.mark.filterwarnings("ignore:Port 8787")  # The fixture's cluster has it.
def test_losing_every_worker_gives_a_notice_and_a_new_one_ends_the_wait(monkeypatch):
    monkeypatch.setattr("featwalk._engine.workers.cluster.QUIET_SECONDS", 0.2)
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
    monkeypatch.setattr("featwalk._engine.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as ours:  # Bound, so that nothing else can be listening there.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = featwalk("select", tmp_path / "t.csv", "--target", "y", "--scheduler", address)
    assert result.exit_code == 2
    assert f"No Dask scheduler answers at {address}" in result.stderr
