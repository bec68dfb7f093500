"""Give the user's model new cells in the kind of table, and the dtypes, that it was fitted on.

A column's dtype depends on all its cells, so one that was not acquired could change it.
"""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from featwalk._data.table import Table
from featwalk._data.table.encoding import is_missing
from featwalk._data.table.integers import exceeds_float_precision
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError
from featwalk.extend._model import NO_ROWS


@dataclass(frozen=True)
class TableFormat:
    """Of some columns of the table that ``fit`` saw."""

    empty: Any  # Those columns, with no rows.
    names: list[str]  # For messages.
    # How each column spelled a missing value. scikit-learn's encoders tell None from NaN.
    missing_values: list[Any]

    @classmethod
    def of(cls, table: Table, columns: Indices) -> Self:
        X = _safe_indexing(table.source, columns, axis=1)
        empty = _safe_indexing(X, NO_ROWS)
        if nw.dependencies.is_pandas_dataframe(empty):
            empty = empty.reset_index(drop=True)  # An index of several levels keeps all its labels.
        missing_values = []
        for place, index in enumerate(columns.tolist()):
            first = np.flatnonzero(np.isnan(table.column(index)))[:1]
            cells = _columns_of(_safe_indexing(X, first))[place] if len(first) else [np.nan]
            missing_values.append(None if cells[0] is None else np.nan)
        return cls(empty, [table.name(index) for index in columns.tolist()], missing_values)

    def convert(self, X: Any) -> Any:
        """``X`` holds just these columns, in any kind of table."""
        if type(X) is type(self.empty) and _have_same_numeric_dtypes(X, self.empty):
            return X
        return self.table_of(_columns_of(X))

    def table_of(self, cells: list[list[Any]]) -> Any:
        """From a list of cells for each column."""
        empty = self.empty
        if isinstance(empty, np.ndarray):
            return np.column_stack(self._typed(cells, _numpy_column, [empty.dtype] * len(cells)))
        if nw.dependencies.is_pandas_dataframe(empty):
            columns = self._typed(cells, _pandas_column, list(empty.dtypes))
            return type(empty)(dict(enumerate(columns))).set_axis(empty.columns, axis=1)
        frame = nw.from_native(empty, eager_only=True)
        columns = self._typed(cells, _arrow_column, frame.to_arrow().schema.types)
        table = pa.table(columns, names=frame.columns)
        return nw.from_arrow(table, backend=frame.implementation).to_native()

    def _typed(self, cells: list[list[Any]], cast: Any, dtypes: list[Any]) -> list[Any]:
        columns = []
        for place, dtype in enumerate(dtypes):
            column = np.fromiter(cells[place], object)
            column[is_missing(column)] = self.missing_values[place]
            try:
                columns.append(cast(column, dtype))
            except (ValueError, TypeError, NotImplementedError) as error:
                raise InputError(
                    f"Cannot convert a value in {self.names[place]} to {dtype}, its type in fit "
                    f"({error}). For a missing value, give None or NaN."
                ) from error
        return columns


def _columns_of(X: Any) -> list[list[Any]]:
    if nw.dependencies.is_into_dataframe(X):
        return [each.to_list() for each in nw.from_native(X, eager_only=True).iter_columns()]
    return [list(column) for column in X.T]


def _have_same_numeric_dtypes(X: Any, empty: Any) -> bool:
    if isinstance(X, np.ndarray):
        return bool(X.dtype == empty.dtype and X.dtype.kind in "biuf")
    is_pandas = nw.dependencies.is_pandas_dataframe(X)  # narwhals takes "Int64" for "int64".
    schema, fitted = (nw.from_native(each, eager_only=True).schema for each in (X, empty))
    is_numeric = all(dtype.is_numeric() or dtype == nw.Boolean for dtype in fitted.values())
    return is_numeric and (X.dtypes.equals(empty.dtypes) if is_pandas else schema == fitted)


def _numpy_column(cells: NDArray[Any], dtype: Any) -> Any:
    if dtype.kind in "biuf":
        return _as_numbers(cells, dtype)
    return cells.astype(dtype.type)  # Without the length of its longest text.


def _pandas_column(cells: NDArray[Any], dtype: Any) -> Any:
    """A new category is added to the dtype."""
    pd = nw.dependencies.get_pandas()
    series = pd.Series(cells, dtype=object)
    if isinstance(dtype, pd.CategoricalDtype):
        new = [cell for cell in series.dropna().unique() if cell not in dtype.categories]
        dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return _as_numbers(cells, dtype) if is_numeric else series.astype(dtype)


def _arrow_column(cells: NDArray[Any], dtype: Any) -> Any:
    array = pa.array(cells.tolist(), from_pandas=True)
    if pa.types.is_dictionary(dtype):
        return array.cast(dtype.value_type).dictionary_encode()
    try:
        return array.cast(dtype)
    except pa.ArrowInvalid:
        if not pa.types.is_integer(dtype):
            raise
        return array.cast(pa.float64())  # As in `_as_numbers`.


def _as_numbers(cells: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Floats, where a dtype of whole numbers cannot hold a value, such as a missing one."""
    floats = cells.astype(float)
    with np.errstate(invalid="ignore"):
        typed = floats.astype(dtype)
    if dtype.kind == "f":
        return typed
    if (typed != floats).any():
        return floats
    return cells.astype(dtype) if exceeds_float_precision(floats) else typed
