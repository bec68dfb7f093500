"""Whole commands by the wall clock, with the kernels already compiled."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import remembered, table_path
from publish import store_table

TABLES = ["ames_housing", "communities_crime", "basehock", "prostate_ge"]
SELECT = ["-m", "featwalk", "select"]


def timed(*arguments):
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start, printed


def select(flags, name):
    seconds, printed = timed(
        *SELECT, table_path(flags.data, name), "--target", "target", "--no-assess"
    )
    return [*re.match(r"Kept (.*) of (.*) columns", printed).groups(), seconds]


def report(flags):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        tiny = Path(folder) / "tiny.csv"
        tiny.write_text("x,y\n" + "0,a\n1,b\n" * 10)
        short_runs = {
            "`--help`": ["-m", "featwalk", "--help"],
            "`select --no-assess` on 20 rows, from start to exit": [
                *SELECT,
                tiny,
                "--target",
                "y",
                "--no-assess",
            ],
            "only importing scikit-learn, for scale": ["-c", "import sklearn.feature_selection"],
        }
        for label, arguments in short_runs.items():
            rows.append([label, "", "", f"{min(timed(*arguments)[0] for _ in range(5)):.1f}"])
    for name in flags.tables or TABLES:
        *counts, seconds = remembered(flags, select, name)
        command = f"`select {name}.csv.gz --target target --no-assess`"
        rows.append([command, *counts, f"{seconds:.0f}"])
    header = ["command", "columns kept", "of", "seconds"]
    store_table(flags, "commands", header, rows, is_complete=not flags.tables)
