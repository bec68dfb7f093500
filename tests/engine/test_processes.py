"""Worker processes: on whose backend they run, and that they end with their parent."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from calibration.kills import are_equal
from joblib import parallel_config
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from tables import planted

from featwalk import SubsetSelector
from featwalk._engine.workers import Workers

# One worker hangs while it holds the GIL, and the other is idle. The table is large enough for
# joblib to share it through a file.
SCRIPT = """
import ctypes, pathlib
import numpy as np
from sklearn.naive_bayes import GaussianNB
from featwalk import SubsetSelector

class Hanging(GaussianNB):
    def fit(self, X, y):
        pathlib.Path("hanging").touch()
        ctypes.PyDLL(None).sleep(300)

X = np.random.default_rng(0).normal(size=(150_000, 1))
SubsetSelector(Hanging(), search="forward", n_jobs=2).fit(X, X[:, 0] > 0)
"""


def wait_until(condition):
    """The limit is only there so that a failure ends."""
    give_up = time.monotonic() + 100
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.05)


def survivors(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


def test_no_worker_or_temporary_file_outlives_a_killed_parent(tmp_path):
    """SIGTERM, for which Python has no handler, ends the parent in the same way."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    environment = os.environ | {"JOBLIB_TEMP_FOLDER": str(temporary), "TMPDIR": str(temporary)}
    descendants = []
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment) as parent:
        try:
            wait_until(lambda: (tmp_path / "hanging").exists() or parent.poll() is not None)
            descendants = psutil.Process(parent.pid).children(recursive=True)
            assert len(descendants) >= 2
            assert any(path.is_file() for path in temporary.rglob("*"))
            parent.kill()
            wait_until(lambda: not survivors(descendants))
            assert not survivors(descendants)
            assert not list(temporary.iterdir())
        finally:
            parent.kill()
            for process in survivors(descendants):
                process.kill()


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"max_time": 3600}], ids=str)
def test_each_joblib_backend_gives_the_same_result(backend, options):
    alone = SubsetSelector(GaussianNB(), search="forward", random_state=0).fit(*planted(100, 4))
    with parallel_config(backend=backend):
        spread = clone(alone).set_params(**options).fit(*planted(100, 4))
    assert are_equal(spread, alone)


def test_the_users_own_initializer_still_runs():
    def mark(text):
        os.environ["FEATWALK_TEST_MARK"] = text

    def read_mark(shared, item):
        return os.environ.get("FEATWALK_TEST_MARK")

    with parallel_config("loky", initializer=mark, initargs=("set",)), Workers(2) as workers:
        assert dict(workers.map(read_mark, None, range(2), "processes")) == {0: "set", 1: "set"}
