"""Reading a CSV file, against pandas: CPU time, and peak memory as a multiple of the table's.

Each reading runs in a fresh process, after its imports. The table's size is 8 bytes a cell.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_row, table_path

N_ROWS = 300_000
N_COLUMNS = 50
N_DECIMALS = 4
GAP_SHARE = 0.01
N_REPEATS = 3
WIDE_TABLE = "basehock"

# The peak is reset after the imports, which only Linux can do.
MEASURE = """
import json, re, sys, time
from pathlib import Path

import pandas
from featwalk._cli.files.file import File
from featwalk._cli.files.reading import read_file
from featwalk._cli.files.roles import Roles

def resident(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

reader, path, options = sys.argv[1:]
Path("/proc/self/clear_refs").write_text("5")
before = resident("VmRSS")
started = time.process_time()
if reader == "pandas":
    n_cells = pandas.read_csv(path, **json.loads(options)).size
else:
    n_cells = read_file(File(Path(path)), Roles("target")).table.source.size
seconds = time.process_time() - started
print(json.dumps([seconds, (resident("VmHWM") - before) / (8 * n_cells)]))
"""


def measure(reader, path, options):
    """The CPU seconds and the memory of one run."""
    command = [sys.executable, "-c", MEASURE, reader, path, json.dumps(options)]
    return json.loads(subprocess.check_output(command))


def compare(label, path, **options):
    """Each reader's quickest run. They run by turns, since the machine's speed drifts."""
    ours = []
    theirs = []
    for _ in range(N_REPEATS):
        ours.append(measure("featwalk", path, options))
        theirs.append(measure("pandas", path, options))
    seconds, memory = min(ours)
    pandas_seconds, pandas_memory = min(theirs)
    ratio = seconds / pandas_seconds
    print_row(label, f"{ratio:.1f}", f"{memory:.1f}", f"{pandas_memory:.1f}")
    return seconds


def report(flags):
    rng = np.random.default_rng(0)
    names = [*(f"x{number}" for number in range(1, N_COLUMNS)), "target"]
    table = pd.DataFrame(rng.normal(size=(N_ROWS, N_COLUMNS)).round(N_DECIMALS), columns=names)
    with_gaps = table.mask(rng.random(table.shape) < GAP_SHARE)
    size = f"{N_ROWS:,} x {N_COLUMNS}"
    print_row("file", "time over pandas'", "memory over the table's", "pandas' memory", header=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        table[: N_ROWS // 10].to_csv(path, index=False)
        short_seconds = compare(f"{N_ROWS // 10:,} x {N_COLUMNS}", path)
        table.to_csv(path, index=False)
        long_seconds = compare(size, path)
        with_gaps.to_csv(path, index=False, na_rep="NA")
        compare(f"{size}, 1% `NA`", path)
        table.to_csv(path, index=False, sep=";", decimal=",")
        compare(f"{size}, decimal commas", path, sep=";", decimal=",")
    compare(f"{WIDE_TABLE}, gzipped", table_path(flags.data, WIDE_TABLE))
    print(f"\nTen times the rows take {long_seconds / short_seconds:.1f} times as long.")
