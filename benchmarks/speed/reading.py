"""Reading a CSV file, against pandas: CPU time, and peak memory as a multiple of the table's.

Each reading runs in a fresh process, after its imports. The table's size is 8 bytes a cell.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import table_path
from publish import store_table

N_ROWS = 300_000
N_COLUMNS = 50
N_DECIMALS = 4
MISSING_SHARE = 0.01
N_REPEATS = 3
WIDE_SHAPE = (100, 50_000)
CATEGORIES = ["red", "light blue", "green, dark", "black"]
N_CATEGORICAL = 10
WIDE_TABLE = "basehock"

# The peak is reset after the imports, which only Linux can do.
MEASURE = """
import json, re, sys, time
from pathlib import Path

import pandas
from featwalk._cli.files.file import File
from featwalk._cli.files.reader import read_file
from featwalk._cli.files.roles import Roles
from featwalk._data.table import read_table

def resident(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

reader, path, options = sys.argv[1:]
Path("/proc/self/clear_refs").write_text("5")
before = resident("VmRSS")
started = time.process_time()
if reader == "pandas":
    n_cells = pandas.read_csv(path, **json.loads(options)).size
else:
    table = read_table(read_file(File(Path(path)), Roles("target")).X)
    n_cells = table.n_rows * (table.n_columns + 1)
seconds = time.process_time() - started
print(json.dumps([seconds, (resident("VmHWM") - before) / (8 * n_cells)]))
"""


def measure(reader, path, options):
    """The CPU seconds and the memory of one run."""
    command = [sys.executable, "-c", MEASURE, reader, path, json.dumps(options)]
    return json.loads(subprocess.check_output(command))


def compare(label, path, **options):
    """A row of each reader's quickest run. They run by turns, since the machine's speed drifts."""
    ours = []
    theirs = []
    for _ in range(N_REPEATS):
        ours.append(measure("featwalk", path, options))
        theirs.append(measure("pandas", path, options))
    seconds, memory = min(ours)
    pandas_seconds, pandas_memory = min(theirs)
    ratio = seconds / pandas_seconds
    return [label, f"{seconds:.2f}", f"{ratio:.1f}", f"{memory:.1f}", f"{pandas_memory:.1f}"]


def report(flags):
    rng = np.random.default_rng(0)
    names = [*(f"x{number}" for number in range(1, N_COLUMNS)), "target"]
    table = pd.DataFrame(rng.normal(size=(N_ROWS, N_COLUMNS)).round(N_DECIMALS), columns=names)
    with_missing = table.mask(rng.random(table.shape) < MISSING_SHARE)
    size = f"{N_ROWS:,} x {N_COLUMNS}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        table[: N_ROWS // 10].to_csv(path, index=False)
        rows = [compare(f"{N_ROWS // 10:,} x {N_COLUMNS}", path)]
        table.to_csv(path, index=False)
        rows.append(compare(size, path))
        with_missing.to_csv(path, index=False, na_rep="NA")
        rows.append(compare(f"{size}, 1% `NA`", path))
        table.to_csv(path, index=False, sep=";", decimal=",")
        rows.append(compare(f"{size}, decimal commas", path, sep=";", decimal=","))
        labels = {name: rng.choice(CATEGORIES, N_ROWS) for name in names[:N_CATEGORICAL]}
        table.assign(**labels).to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC)
        rows.append(compare(f"{size}, {N_CATEGORICAL} columns of quoted text", path))
        wide = pd.DataFrame(rng.normal(size=WIDE_SHAPE).round(N_DECIMALS)).add_prefix("x")
        wide.rename(columns={"x0": "target"}).to_csv(path, index=False)
        rows.append(compare("{:,} x {:,}".format(*WIDE_SHAPE), path))
    rows.append(compare(f"{WIDE_TABLE}, gzipped", table_path(flags.data, WIDE_TABLE)))
    header = ["file", "seconds", "time over pandas'", "peak memory", "pandas' peak memory"]
    store_table(flags, "reading", header, rows)
