"""Each hanging fit lasts far longer than the wait for its process, so none of this is a race."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tables import planted

from featwalk import SubsetSelector

SCRIPT = """
import ctypes, pathlib, signal
import numpy as np
from sklearn.naive_bayes import GaussianNB
from featwalk import SubsetSelector

class Hanging(GaussianNB):
    def fit(self, X, y):
        if X.shape[1] == 2:
            pathlib.Path("hanging").touch()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Or it would end the sleep.
            ctypes.{library}(None).sleep(300)
        return super().fit(X, y)

X = np.random.default_rng(0).normal(size=(60, 3))
selector = SubsetSelector(Hanging(), search="forward", random_state=0, **{options})
try:
    selector.fit(X, X[:, 1] > 0)
except KeyboardInterrupt:
    print("raised")
print(selector.stop_reason_, selector.get_support(indices=True))
"""


@pytest.mark.parametrize(
    ("library", "options", "expected"),
    [
        ("CDLL", {}, "raised\ninterrupted [1]\n"),
        ("PyDLL", {"n_jobs": 2}, "raised\ninterrupted [1]\n"),
        ("PyDLL", {"max_time": 4}, "max_time [1]\n"),  # PyDLL holds the interpreter's lock.
    ],
)
def test_a_native_fit_that_hangs_does_not_hold_up_the_end(tmp_path, library, options, expected):
    script = SCRIPT.format(library=library, options=options)
    command = [sys.executable, "-c", script]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            while not (tmp_path / "hanging").exists() and process.poll() is None:
                time.sleep(0.05)
            if "max_time" not in options:
                process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=100)[0] == expected
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_a_model_that_fails_on_all_the_first_subsets_is_still_searched():
    X, y = planted(n_columns=12)
    model = make_pipeline(PCA(2), LogisticRegression())
    with pytest.warns(UserWarning, match="12 of .* could not be scored") as caught:
        selector = SubsetSelector(model, search="forward", max_evals=30, random_state=0).fit(X, y)
    assert len(caught) == 1
    assert np.flatnonzero(selector.support_).tolist() == [0, 1]
