"""Measure the tables of docs/large-tables.md. From benchmarks/, run ``python -m lazy``."""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from common import HERE, compile_kernels, flag_parser, remembered
from lightgbm import LGBMClassifier, LGBMRegressor
from publish import store_table
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from featwalk import SubsetSelector
from lazy import tables

ENGINES = ("Polars", "DuckDB", "Dask", "Arrow")
WHOLE, TENTH = tables.N_FILES, tables.N_FILES // 10
N_TEST_ROWS = 300_000


def one_run(flags, job, engine, n_columns, n_files):
    files = tables.write_folder(flags.scratch / f"{n_columns}-columns", n_columns)[:n_files]
    command = [sys.executable, "-m", "lazy.one_run", job, engine, *map(str, files)]
    return json.loads(subprocess.check_output(command, cwd=HERE))


def report_fits(flags):
    """Every engine draws the same rows, so that the searches are run with one of them."""
    rows = []
    for width in (100, 2000):
        run = remembered(flags, one_run, "select", "Polars", width, WHOLE)
        scan = remembered(flags, one_run, "scan", "Polars", width, WHOLE)["seconds"]
        in_memory = remembered(flags, one_run, "select_in_memory", "Arrow", width, TENTH)["seconds"]
        planted = {f"x{place}" for place in tables.planted_places(width)}
        kept = set(run["kept"])
        rows.append(
            [
                f"{run['n_table_rows']:,} by {width:,}",
                ", ".join(
                    f"{each['n_rows']:,} by {each['n_columns']:,}" for each in run["samples"]
                ),
                f"{run['megabytes'] / 1000:.2f}",
                *(f"{each:.0f}" for each in (run["seconds"], scan, in_memory)),
                f"{run['seconds'] / (3 * scan + 2 * in_memory):.2f}",
                f"{len(kept & planted)} of {len(planted)}",
                len(kept - planted),
            ]
        )
    header = ["table", "samples", "peak GB", "seconds", "one scan", "in memory"]
    header += ["against 3 scans and 2 in memory", "planted found", "others kept"]
    store_table(flags, "lazy-fits", header, rows)


def report_engines(flags):
    rows = []
    for width in (100, 2000):
        for engine in ENGINES:
            runs = [remembered(flags, one_run, "read", engine, width, n) for n in (WHOLE, TENTH)]
            scan = remembered(flags, one_run, "scan", engine, width, WHOLE)["seconds"]
            peaks = [f"{run['megabytes'] / 1000:.2f}" for run in runs]
            rows.append([width, engine, *peaks, f"{runs[0]['seconds']:.0f}", f"{scan:.0f}"])
    header = ["columns", "engine", "peak GB", "at a tenth of the rows", "seconds", "one scan"]
    store_table(flags, "lazy-engines", header, rows)


def both_ways(flags, number, seed):
    """The held-out loss and the size of the selection in memory, and of the lazy one."""
    make, n_rows, is_regression = list(tables.FITTING.values())[number]
    frame = make(np.random.default_rng([number, seed]), n_rows + min(n_rows, N_TEST_ROWS))
    train, test = frame[:n_rows].sort_values("target", kind="stable"), frame[n_rows:]
    losses, results = {}, []
    for X in (train, ds.dataset(pa.Table.from_pandas(train, preserve_index=False))):
        kept = SubsetSelector(random_state=seed).fit(X, "target").get_feature_names_out().tolist()
        if tuple(kept) not in losses:
            losses[tuple(kept)] = held_out_loss(train, test, kept, is_regression)
        results.append({"loss": losses[tuple(kept)], "size": len(kept)})
    return {"n_columns": frame.shape[1] - 1, "in_memory": results[0], "lazy": results[1]}


def held_out_loss(train, test, columns, is_regression):
    # Without the penalty and the cap on a step, LightGBM diverges on so rare a class.
    settings = {"reg_lambda": 10, "min_child_samples": 100, "n_jobs": 1, "verbose": -1}
    model = (
        LGBMRegressor(**settings) if is_regression else LGBMClassifier(**settings, max_delta_step=2)
    )
    model.fit(train[columns], train["target"])
    if is_regression:
        return mean_squared_error(test["target"], model.predict(test[columns]))
    return log_loss(test["target"], model.predict_proba(test[columns]))


def report_losses(flags):
    rows = []
    for number, (name, (make, n_rows, _)) in enumerate(tables.FITTING.items()):
        n_seeds = flags.seeds if make is tables.weak_columns else 1
        runs = [remembered(flags, both_ways, number, seed) for seed in range(n_seeds)]
        sizes = [", ".join(str(run[way]["size"]) for run in runs) for way in ("in_memory", "lazy")]
        changes = [f"{run['lazy']['loss'] / run['in_memory']['loss'] - 1:+.2%}" for run in runs]
        rows.append([name, f"{n_rows:,}", runs[0]["n_columns"], *sizes, ", ".join(changes)])
    header = [
        "table",
        "rows",
        "columns",
        "kept in memory",
        "kept lazily",
        "change in held-out loss",
    ]
    store_table(flags, "lazy-loss", header, rows)


PARTS = {"fits": report_fits, "losses": report_losses, "engines": report_engines}


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument(
        "--seeds", type=int, default=3, help="for the fading effects, where the seed matters most"
    )
    flags = parser.parse_args()
    # It takes 17 GB, and stays for the next run. TMPDIR moves it.
    flags.scratch = Path(tempfile.gettempdir()) / "featwalk-lazy-benchmark"
    warnings.simplefilter("ignore")
    compile_kernels()
    with threadpool_limits(1):
        for part in flags.parts or PARTS:
            PARTS[part](flags)


if __name__ == "__main__":
    main()
