"""Read a Parquet file's columns, or copy some of them."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from featwalk._core.checks import InputError
from featwalk._core.table import check_shape
from featwalk._io.grid import check_cells

NUMBERS_PER_TEXT_CELL = 2  # In the memory that they take.


def read_parquet(path: Path) -> dict[str, NDArray[Any]]:
    """Floats for numbers and dates, text for the rest."""
    with opened_parquet(path) as (relation, names):
        check_shape(*relation.shape)
        check_cells(len(relation) * len(names) // NUMBERS_PER_TEXT_CELL)
        columns = relation.fetchnumpy()
    # pandas stores an unnamed index under such a name; it is no column of the table.
    return {
        name: _filled(np.ma.asarray(cells))
        for name, cells in zip(names, columns.values(), strict=True)
        if not name.startswith("__index_level_")
    }


@contextmanager
def opened_parquet(path: Path) -> Iterator[tuple[Any, list[str]]]:
    """DuckDB's view of the file, and its columns' names."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as database:  # type: ignore[arg-type]
            pattern = glob.escape(str(path.resolve()))
            query = "SELECT name, num_children FROM parquet_schema(?)"
            names = _top_level(database.execute(query, [pattern]).fetchall())
            yield database.read_parquet(pattern, hive_partitioning=False), names
    except duckdb.Error as error:
        raise InputError(f"Cannot use the file as Parquet: {str(error).splitlines()[0]}") from None


def cut_down(relation: Any, names: dict[int, str], as_text: bool) -> Any:
    """Columns go by their place, and a name is quoted, so that none is read as SQL."""
    cast = "::VARCHAR" if as_text else ""
    quoted = {place: name.replace('"', '""') for place, name in names.items()}
    return relation.project(", ".join(f'#{i + 1}{cast} AS "{name}"' for i, name in quoted.items()))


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
    is_long = cells.dtype.kind in "iu" and (np.abs(cells.data[~missing]) > 2**53).any()
    if cells.dtype.kind in "iufmM" and not is_long:  # Floats would merge long identifiers.
        return np.where(missing, np.nan, cells.data.astype(float))
    texts = [None if gap else str(cell) for cell, gap in zip(cells.data, missing, strict=True)]
    return np.array(texts, object)
