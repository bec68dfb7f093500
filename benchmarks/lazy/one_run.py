"""One measurement in a process of its own: ``python -m lazy.one_run JOB ENGINE FILE ...``."""

import json
import sys
import warnings
from pathlib import Path

from common import Stopwatch, compile_kernels

N_NARROWED = 35


def open_table(engine, files):
    """Only the one engine is imported, so that the others take no memory."""
    if engine == "Polars":
        import polars as pl

        return pl.scan_parquet(files)
    if engine == "DuckDB":
        import duckdb

        return duckdb.read_parquet(files)
    if engine == "Dask":
        import dask.dataframe as dd

        return dd.read_parquet(files)
    import pyarrow.dataset as ds

    return ds.dataset(files)


def scan(engine, table):
    """Read every cell once, in the engine's own way."""
    with Stopwatch() as clock:
        if engine == "Polars":
            table.sum().collect(engine="streaming")
        elif engine == "DuckDB":
            table.aggregate("sum(columns(*))").fetchall()
        elif engine == "Dask":
            table.sum().compute()
        else:
            sum(batch.num_rows for batch in table.to_batches())
    return {"seconds": clock.seconds}


def select(engine, table):
    from featwalk import SubsetSelector

    compile_kernels()
    with Stopwatch() as clock:
        selector = SubsetSelector(random_state=0).fit(table, "target")
    kept = selector.get_feature_names_out().tolist()
    return {"seconds": clock.seconds, "kept": kept, **selector.data_summary_}


def select_in_memory(engine, table):
    return select(engine, table.to_table())


def read(engine, table):
    """The three passes of a fit and its look at the first sample, without the searches."""
    from featwalk import SubsetSelector
    from featwalk._data.lazy.sampling import MAX_ROWS
    from featwalk.selectors._lazy import survey

    compile_kernels()
    with Stopwatch() as clock:
        found = survey(SubsetSelector(), table, "target", seed=0)
        found.sampler.draw(found.sampler.features[:N_NARROWED], MAX_ROWS)
    return {"seconds": clock.seconds}


def peak_megabytes():
    """``ru_maxrss`` will not do, since a process inherits it from its parent."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    job, engine, *files = sys.argv[1:]
    warnings.simplefilter("ignore")
    measured = globals()[job](engine, open_table(engine, files))
    print(json.dumps(measured | {"megabytes": peak_megabytes()}))
