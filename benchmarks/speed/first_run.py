"""`featwalk select` with nothing compiled, against the same command a second time."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import Stopwatch, remembered
from publish import store_table
from sklearn.datasets import load_breast_cancer

OPTIONS = [
    "--model boosting",
    "--model boosting --no-assess",
    "--model linear",
    "--model linear --no-assess",
    "--model forest",
]


def childrens_cpu_time():
    times = os.times()
    return times.children_user + times.children_system


def first_and_later(flags, options):
    """The CPU seconds of the command with an empty cache of numba's, and of the next one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        load_breast_cancer(as_frame=True).frame.to_csv(path, index=False)
        command = [sys.executable, "-m", "featwalk", "select", path, "--target", "target"]
        command += ["--seed", "0", "--jobs", "1", *options.split()]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        seconds = []
        for _ in range(2):
            with Stopwatch(childrens_cpu_time) as clock:
                subprocess.run(command, env=environment, capture_output=True, check=True)
            seconds.append(clock.seconds)
    return seconds


def report(flags):
    rows = []
    for options in OPTIONS:
        first, later = remembered(flags, first_and_later, options)
        rows.append([f"`{options}`", f"{first:.1f}", f"{later:.1f}", f"{first / later:.1f}"])
    store_table(flags, "first-run", ["options", "first run", "later run", "ratio"], rows)
