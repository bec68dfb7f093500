"""Whole commands by the wall clock, with the kernels already compiled."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_row, remembered, table_path

TABLES = ["ames_housing", "communities_crime", "basehock", "prostate_ge"]


def timed(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "featwalk", *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start, printed


def select(flags, name):
    seconds, printed = timed("select", table_path(flags, name), "--target", "target")
    return [re.match(r"Kept (.*) columns", printed)[1], seconds]


def report(flags):
    print_row("command", "kept", "seconds", header=True)
    print_row("`--help`", "", f"{timed('--help')[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        tiny = Path(folder) / "tiny.csv"
        tiny.write_text("x,y\n" + "0,a\n1,b\n" * 10)
        seconds, _ = timed("select", tiny, "--target", "y")
    print_row("`select` on 20 rows (start-up)", "", f"{seconds:.1f}")
    for name in flags.tables or TABLES:
        kept, seconds = remembered(flags, select, name)
        print_row(f"`select {name}.csv.gz --target target`", kept, f"{seconds:.0f}")
