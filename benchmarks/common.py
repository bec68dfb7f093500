"""What the benchmarks share: flags, tables, clocks, and results that survive an interruption."""

import argparse
import hashlib
import json
import os
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

HERE = Path(__file__).resolve().parent


def flag_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=HERE.parents[1] / "shared" / "data",
        help="a folder of NAME.csv.gz files, each with a column called target",
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=HERE / "results",
        help="the folder for the manual's tables, with the raw runs in folders below it",
    )
    return parser


def table_path(data, name):
    return data / f"{name}.csv.gz"


def load_table(data, name):
    """Return the columns and the target of a table in the folder ``data``."""
    table = pd.read_csv(table_path(data, name), keep_default_na=False, na_values=[""])
    return table.drop(columns="target"), table["target"].to_numpy()


def as_numbers(X):
    """For scikit-learn's forests: categories by number, and missing cells left missing."""
    text = X.select_dtypes(exclude="number")
    codes = {name: X[name].astype("category").cat.codes for name in text}
    return X.assign(**codes).to_numpy(float)


def compile_kernels():
    """Compile the forest, or load it from numba's cache, before any clock starts."""
    from featwalk import score_subsets  # The peers run where featwalk may not be installed.

    score_subsets([[0], [1]] * 5, [0, 1] * 5, [[0]])


class Stopwatch:
    """A context manager whose ``seconds`` are the time that its block took, by default CPU time."""

    def __init__(self, clock=time.process_time):
        self._clock = clock

    def __enter__(self):
        self._started = self._clock()
        return self

    def __exit__(self, *exception):
        self.seconds = self._clock() - self._started


def code_digest(data):
    """A name that changes with featwalk's code, the benchmarks' code and the folder of tables."""
    digest = hashlib.sha256(str(data.resolve()).encode())
    for folder in (Path(find_spec("featwalk").origin).parent, HERE):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def remembered(flags, measure, *arguments):
    """Return ``measure(flags, *arguments)``, from disk if this very code has measured it before.

    The result passes through JSON.
    """
    name = "-".join([measure.__name__, *map(str, arguments)])
    file = flags.results / code_digest(flags.data) / f"{name}.json"
    if not file.exists():
        store(file, measure(flags, *arguments))
    return json.loads(file.read_text())


def store(file, measured):
    """Write JSON so that an interruption never leaves half a file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}.draft")
    draft.write_text(json.dumps(measured))
    draft.replace(file)


def print_row(*cells, header=False):
    """Print a row of a Markdown table that is not stored. A header is followed by its rule."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if header:
        print("| --- |" + " ---: |" * (len(cells) - 1))
