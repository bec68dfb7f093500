"""Read a Parquet file's columns."""

import glob
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from featwalk._core.checks import InputError


def read_parquet(path: Path) -> dict[str, NDArray[Any]]:
    """Floats for numbers and dates, objects for the rest, as for a CSV file."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as database:  # type: ignore[arg-type]
            pattern = glob.escape(str(path.resolve()))
            columns = database.read_parquet(pattern, hive_partitioning=False).fetchnumpy()
            query = "SELECT name, num_children FROM parquet_schema(?)"
            names = _top_level(database.execute(query, [pattern]).fetchall())
    except duckdb.Error as error:
        raise InputError(f"Cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None
    # pandas stores an unnamed index under such a name; it is no column of the table.
    return {
        name: _filled(np.ma.asarray(cells))
        for name, cells in zip(names, columns.values(), strict=True)
        if not name.startswith("__index_level_")
    }


def _top_level(schema: list[tuple[str, int | None]]) -> list[str]:
    """The file's own column names; DuckDB renames those that differ only by case."""
    names, n_nested = [], 0
    for name, n_children in schema[1:]:
        if n_nested:
            n_nested -= 1
        else:
            names.append(name)
        n_nested += n_children or 0
    return names


def _filled(cells: Any) -> NDArray[Any]:
    missing = np.ma.getmaskarray(cells)
    if cells.dtype.kind in "iufmM":
        return np.where(missing, np.nan, cells.data.astype(float))
    texts = [None if gap else str(cell) for cell, gap in zip(cells.data, missing, strict=True)]
    return np.array(texts, object)
