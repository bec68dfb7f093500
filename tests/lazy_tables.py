"""Lazy tables of every engine, for tests."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

ENGINES = ("arrow", "polars", "duckdb", "dask")


def noise(n_rows=20_000, n_columns=4, seed=0):
    """A frame of normal columns, and the generator to go on with."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x"), rng


def in_batches(frame, n_rows=3000):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return ds.dataset(table.to_batches(n_rows), schema=table.schema)


def write_parts(frame, folder, n_files=4):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        frame.iloc[rows].to_parquet(folder / f"part-{number}.parquet", index=False)
    return folder


def opened(engine, folder):
    if engine == "polars":
        import polars as pl

        return pl.scan_parquet(folder / "*.parquet")
    if engine == "duckdb":
        import duckdb

        return duckdb.read_parquet(str(folder / "*.parquet"))
    if engine == "dask":
        import dask.dataframe as dd

        return dd.read_parquet(folder)
    return ds.dataset(folder)
