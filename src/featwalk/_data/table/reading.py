"""Make a table of the user's X, and refuse one that cannot be used."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from featwalk._data.table.base import Table
from featwalk._data.table.encoding import (
    Encoded,
    TextAs,
    encode_cells,
    encode_series,
)
from featwalk._data.table.integers import (
    distinct_floats,
    exceeds_float_precision,
    has_long_integers,
)
from featwalk._data.table.names import ColumnFinder, noted_lineage
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, counted

# The stated limits. A larger table is refused at once, and not after minutes of copying it.
MAX_ROWS = 100_000_000
MAX_COLUMNS = 2_000_000


def read_table(
    X: Any, categorical_features: Any = "from_dtype", *, earlier: Mapping[int, bool] | None = None
) -> Table:
    """Read an array, a sparse matrix or a data frame.

    ``categorical_features`` refers to columns that are categories whatever their cells spell.
    ``earlier`` says of some columns whether earlier rows made them categorical. A frame's text is
    then read as it was there, since a few rows might suggest otherwise.
    """
    if isinstance(X, Table):  # From the command line, as a sparse matrix cannot hold names.
        declared = _declared_categorical(categorical_features, X.names, X.n_columns)
        return replace(X, categorical=X.categorical | declared)
    check_is_table(X)
    if is_lazy(X):
        raise InputError(
            f"X is a lazy {type(X).__name__}, which only the selectors' fit and transform, and "
            "assess, can take. Collect it, or a sample of it, into a data frame first."
        )
    shape = getattr(X, "shape", ())
    if len(shape) == 2:
        check_shape(*shape)
    if nw.dependencies.is_into_dataframe(X):
        table = _from_frame(X, categorical_features, earlier or {})
    else:
        table = _from_array(X, categorical_features)
    _refuse_infinities(table)
    return replace(table, lineage=noted_lineage(X, table.n_columns))


def check_is_table(X: Any) -> None:
    """Refuse what stands for a table but is none, which scikit-learn would take for one cell."""
    if isinstance(X, str | os.PathLike):
        raise InputError(
            f"X is the path {str(X)!r:.200}, and not a table. Open it first, as with "
            "pandas.read_csv, or with polars.scan_parquet or pyarrow.dataset.dataset if it is "
            "large. Or give the path to the featwalk command."
        )
    arrow, datasets = sys.modules.get("pyarrow"), sys.modules.get("pyarrow.dataset")
    if isinstance(
        X, (arrow.RecordBatchReader if arrow else (), datasets.Scanner if datasets else ())
    ):
        raise InputError(
            f"X is an Arrow {type(X).__name__}, which cannot be read again for other columns. Give "
            "the dataset itself, with dataset.filter(...) to leave out rows, or collect it into a "
            "table."
        )


def is_lazy(X: Any) -> bool:
    """Whether it is a table whose rows have yet to be read or computed."""
    if nw.dependencies.is_into_dataframe(X):  # Its attributes may be its columns.
        return False
    is_query = hasattr(type(X), "collect") or dependencies.is_duckdb_relation(X)
    is_ours = hasattr(X, "reserves_test_rows")  # A `LazyTable`.
    return is_query or is_ours or dependencies.is_dask_dataframe(X) or is_arrow_dataset(X)


def is_arrow_dataset(X: Any) -> bool:
    module = sys.modules.get("pyarrow.dataset")
    return module is not None and isinstance(X, module.Dataset)


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table past the limits."""
    if n_rows > MAX_ROWS:
        raise InputError(f"The table has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS:
        raise InputError(f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _from_array(X: Any, categorical_features: Any) -> Table:
    source = check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, input_name="X"
    )
    if sparse.issparse(source):
        return _from_sparse(source, categorical_features)
    if np.ma.is_masked(X):  # check_array drops the mask.
        source = np.ma.filled(X.astype(float), np.nan)
    exact = source
    # A list that mixes them with floats, or a mask, has by now turned whole numbers into floats.
    is_converted = isinstance(X, list | tuple) or np.ma.is_masked(X)
    if is_converted and source.dtype.kind == "f" and exceeds_float_precision(source):
        exact = np.where(np.isnan(source), np.nan, np.array(X, object))
    declared = _declared_categorical(categorical_features, None, source.shape[1])
    return _from_encoded(source, _encode_array(exact, declared), None, declared)


def _from_sparse(source: Any, categorical_features: Any) -> Table:
    numbers = source.tocsc(copy=True)
    numbers.sum_duplicates()
    numbers.eliminate_zeros()
    if has_long_integers(numbers.data):
        numbers.data = distinct_floats(numbers.data)
    n_rows, n_columns = source.shape
    return Table(
        source=source,
        numbers=numbers,
        names=None,
        categorical=_declared_categorical(categorical_features, None, n_columns),
        n_rows=n_rows,
    )


def _from_frame(X: Any, categorical_features: Any, earlier: Mapping[int, bool]) -> Table:
    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise InputError(f"X is empty: its shape is {frame.shape}.")
    declared = _declared_categorical(categorical_features, frame.columns, frame.shape[1])
    block = _as_one_array(X) if nw.dependencies.is_pandas_dataframe(X) else None
    if block is not None:
        return _from_encoded(X, _encode_array(block, declared), frame.columns, declared)
    as_earlier = {True: TextAs.CATEGORIES, False: TextAs.NUMBERS, None: TextAs.EITHER}
    columns = _arrow_floats(X) if nw.dependencies.is_pyarrow_table(X) else {}
    others = [index for index in range(len(declared)) if index not in columns]
    for index, series in zip(
        others, (frame[:, others] if columns else frame).iter_columns(), strict=True
    ):
        text_as = as_earlier[earlier.get(index)]
        columns[index] = encode_series(series, TextAs.CATEGORIES if declared[index] else text_as)
    return _from_encoded(X, [columns[index] for index in sorted(columns)], frame.columns, declared)


def _arrow_floats(table: Any) -> dict[int, Encoded]:
    """By their indices. To go through narwhals takes ten times as long, in a wide table."""
    return {
        index: Encoded(column.to_numpy())
        for index, column in enumerate(table.columns)
        if str(column.type) == "double"
    }


def _as_one_array(frame: Any) -> NDArray[Any] | None:
    """A pandas frame of plain numbers as a 2-D array, if that beats reading column by column.

    With one dtype the array is usually a view. With several it is a copy, which pays only for a
    wide frame, since that is slow to take apart.
    """
    dtypes = set(frame.dtypes)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    if len(dtypes) == 1:
        return np.asarray(frame.to_numpy())
    n_rows, n_columns = frame.shape
    if n_columns <= n_rows:
        return None
    floats: NDArray[Any] = frame.to_numpy(float)
    return None if exceeds_float_precision(floats) else floats


def _encode_array(array: NDArray[Any], declared: Mask) -> list[Encoded]:
    # One look at the whole array is far quicker than one at each of a million columns.
    if array.dtype.kind in "biuf" and not has_long_integers(array):
        return [Encoded(cells) for cells in array.T]
    # One dtype serves all of an array's columns, so text is no sign of categories there.
    return [
        encode_cells(cells, index, TextAs.CATEGORIES if declared[index] else TextAs.NUMBERS)
        for index, cells in enumerate(array.T)
    ]


def _from_encoded(
    source: Any, columns: list[Encoded], names: Sequence[Any] | None, declared: Mask
) -> Table:
    columns = [
        column.as_categories() if is_declared else column
        for column, is_declared in zip(columns, declared, strict=True)
    ]
    return Table(
        source=source,
        numbers=[column.numbers for column in columns],
        names=names,
        categorical=np.array([column.is_categorical for column in columns]),
        n_rows=len(columns[0].numbers),
        codebooks=[column.codebook for column in columns],
        origins=[column.origin for column in columns],
    )


def _declared_categorical(
    categorical_features: Any, names: Sequence[Any] | None, n_columns: int
) -> Mask:
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if is_default or categorical_features is None:
        return np.zeros(n_columns, bool)
    return ColumnFinder(names, n_columns).mask(categorical_features, "categorical_features")


def _refuse_infinities(table: Table) -> None:
    for index in range(table.n_columns):
        values = table.stored(index)[1] if table.is_sparse else table.numbers[index]
        n_infinite = int(np.count_nonzero(np.isinf(values)))
        if n_infinite:
            raise InputError(
                f"Found {counted(n_infinite, 'infinite value')} in {table.name(index)}. "
                "Replace them with NaN (a missing value) or with a finite number."
            )
