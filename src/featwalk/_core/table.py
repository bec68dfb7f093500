"""Any array, sparse matrix or data frame, seen as columns of numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError, counted, listing, suggestion

MAX_ROWS, MAX_COLUMNS = 100_000_000, 2_000_000


@dataclass(frozen=True)
class Table:
    """Categories are numbered in sorted order and a missing cell is NaN."""

    source: Any  # As the user gave it, for the user's model.
    numbers: Any  # A list of columns, which are views where possible, or a CSC matrix.
    names: Sequence[Any] | None
    categorical: Mask
    n_rows: int
    # By column: the texts that 0, 1, 2 and so on stand for, if its cells were no numbers.
    codebooks: Sequence[list[str] | None] = ()

    @property
    def n_columns(self) -> int:
        return len(self.categorical)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.numbers))

    def name(self, index: int) -> str:
        return f"column {index if self.names is None else repr(self.names[index])}"

    def stored(self, index: int) -> tuple[NDArray[np.integer], Floats]:
        """The rows and values of a sparse column's non-zero cells."""
        cells = slice(*self.numbers.indptr[index : index + 2])
        return self.numbers.indices[cells], self.numbers.data[cells].astype(float)

    def column(self, index: int) -> Floats:
        if not self.is_sparse:
            return np.array(self.numbers[index], dtype=float)
        values = np.zeros(self.n_rows)
        rows, values_stored = self.stored(index)
        values[rows] = values_stored
        return values

    def codebook(self, index: int) -> list[str] | None:
        return self.codebooks[index] if self.codebooks else None

    def take(self, rows: Indices) -> "Table":
        numbers = self.numbers[rows] if self.is_sparse else [each[rows] for each in self.numbers]
        source = _safe_indexing(self.source, rows)
        return replace(self, source=source, numbers=numbers, n_rows=len(rows))

    def take_columns(self, columns: Mask) -> "Table":
        if not (kept := np.flatnonzero(columns).tolist()):
            raise InputError("No column is left to choose from.")
        if nw.dependencies.is_into_dataframe(self.source):
            source = nw.from_native(self.source, eager_only=True)[:, kept].to_native()
        else:
            source = self.source[:, kept]
        numbers = self.numbers[:, kept] if self.is_sparse else [self.numbers[i] for i in kept]
        names, books = self.names and [self.names[i] for i in kept], list(map(self.codebook, kept))
        return Table(source, numbers, names, self.categorical[kept], self.n_rows, books)

    def column_names(self) -> NDArray[np.str_]:
        """The names as text, or those that scikit-learn would make up."""
        return np.array(list(map(str, self.names or (f"x{i}" for i in range(self.n_columns)))))

    def quantities(self) -> Mask:
        """The columns that hold numbers, and no mere order such as dates or ordered categories."""
        if nw.dependencies.is_into_dataframe(self.source):
            dtypes = nw.from_native(self.source, eager_only=True).schema.dtypes()
            are_times = np.array([each.is_temporal() for each in dtypes])
        else:
            are_times = np.array(self.source.dtype.kind in "mM")
        are_codes = [self.codebook(index) is not None for index in range(self.n_columns)]
        return np.asarray(~(self.categorical | are_times | are_codes))

    def mask(self, columns: Any, parameter: str) -> Mask:
        mask = np.zeros(self.n_columns, bool)
        mask[self.indices(columns, parameter)] = True
        return mask

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    def indices(self, columns: Any, parameter: str) -> Indices:
        """Resolve a boolean mask, or a list of indices or names."""
        if isinstance(columns, str) or not np.iterable(columns):
            raise InputError(
                f"{parameter} must be a boolean mask or a list of column indices or names, "
                f"not {columns!r}."
            )
        items = list(columns)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != self.n_columns:
                raise InputError(
                    f"{parameter} is a mask of length {len(items)}, "
                    f"but X has {counted(self.n_columns, 'column')}."
                )
            return np.flatnonzero(items)
        if len(items) == self.n_columns > 2 and all(item in (0, 1) for item in items):
            raise InputError(f"{parameter} looks like a mask of 0 and 1: convert it to booleans.")
        places, found = self._places, set()
        for item in items:
            if isinstance(item, Integral) and places.get(item, item) != item:
                raise InputError(
                    f"{parameter} holds {item}, which is one column's label and could be "
                    "another's index. Pass a boolean mask, or label the columns with text."
                )
            if isinstance(item, Integral) and -self.n_columns <= int(item) < self.n_columns:
                found.add(int(item) % self.n_columns)
            elif isinstance(item, str) and item in places:
                found.add(places[item])
            elif isinstance(item, str):
                hint = suggestion(item, map(str, places)) if places else " X has no column names."
                raise InputError(f"{parameter} names {item!r}, which is not a column.{hint}")
            else:
                raise InputError(
                    f"{parameter} holds {item!r}; use names, or indices below {self.n_columns}."
                )
        return np.array(sorted(found), np.intp)

    def varying_columns(self) -> Mask:
        return np.array([self._varies(self._content(i)[1]) for i in range(self.n_columns)])

    @cached_property
    def digests(self) -> list[bytes | None]:
        """A digest of each column, which is equal for exact copies. None if it is constant."""
        digests: list[bytes | None] = []
        for index, is_categorical in enumerate(self.categorical.tolist()):
            rows, values = self._content(index)
            digest = sha256(values.data)
            digest.update(bytes([is_categorical]) + (b"" if rows is None else rows.tobytes()))
            digests.append(digest.digest() if self._varies(values) else None)
        return digests

    def _content(self, index: int) -> tuple[NDArray[np.integer] | None, Floats]:
        rows, values = self.stored(index) if self.is_sparse else (None, self.column(index))
        # NaN and zero each have more than one bit pattern.
        return rows, np.where(np.isnan(values), np.inf, values + 0.0)

    def _varies(self, stored: Floats) -> bool:
        return bool(len(stored) and (len(stored) < self.n_rows or (stored != stored[0]).any()))


def read_table(X: Any, categorical_features: Any = "from_dtype") -> Table:
    if len(shape := getattr(X, "shape", ())) == 2:
        check_shape(*shape)
    table = _from_frame(X) if nw.dependencies.is_into_dataframe(X) else _from_array(X)
    from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if not from_dtype and categorical_features is not None:
        named = table.mask(categorical_features, "categorical_features")
        table = replace(table, categorical=table.categorical | named)
    return _finite(table)


def check_shape(n_rows: int, n_columns: int) -> None:
    for count, limit, noun in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"The table has {count:,} {noun}, and the limit is {limit:,}.")


def table_of_columns(columns: dict[str, NDArray[Any]]) -> Table:
    """For the command line, whose columns are floats or text, with None for missing text."""
    categorical = np.array([cells.dtype == object for cells in columns.values()])
    numbers = [
        number_categories(cells, is_missing(cells)) if is_text else cells
        for cells, is_text in zip(columns.values(), categorical, strict=True)
    ]
    source = np.array(numbers).T
    return _finite(Table(source, list(source.T), list(columns), categorical, len(source)))


def _finite(table: Table) -> Table:
    for index in range(table.n_columns):
        values = table.stored(index)[1] if table.is_sparse else table.numbers[index]
        if n_infinite := np.count_nonzero(np.isinf(values)):
            raise InputError(
                f"Found {counted(int(n_infinite), 'infinite value')} in {table.name(index)}. "
                "Replace them with NaN (a missing value) or with a finite number."
            )
    return table


def is_missing(cells: NDArray[Any]) -> Mask:
    if cells.dtype != object:
        return np.asarray(cells != cells)
    # pandas' NA answers a comparison with itself, not with a boolean.
    same = (cell is not None and (cell == cell) for cell in cells)
    return np.array([each is not True and each is not np.True_ for each in same], bool)


class Encoded(NamedTuple):
    numbers: NDArray[Any]
    is_categorical: bool = False
    codebook: list[str] | None = None


def number_categories(cells: NDArray[Any], missing: Mask) -> Floats:
    return _numbered(cells, missing, True).numbers


def _numbered(cells: NDArray[Any], missing: Mask, is_categorical: bool) -> Encoded:
    texts = [str(cell) for cell in cells[~missing]]
    codes = {text: code for code, text in enumerate(sorted(set(texts)))}
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = [codes[text] for text in texts]
    return Encoded(numbers, is_categorical, list(codes))


def _from_array(X: Any) -> Table:
    if hasattr(X, "collect"):
        raise InputError("X is a lazy frame. Pass X.collect().")
    source = check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, input_name="X"
    )
    n_rows, n_columns = source.shape
    if sparse.issparse(source):
        numbers = source.tocsc(copy=True)
        numbers.sum_duplicates()
        numbers.eliminate_zeros()
        return Table(source, numbers, None, np.zeros(n_columns, bool), n_rows)
    cells = np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else source
    columns, categorical, books = zip(
        *(_encode(each, i) for i, each in enumerate(cells.T)), strict=True
    )
    return Table(cells, list(columns), None, np.array(categorical), n_rows, books)


def _from_frame(X: Any) -> Table:
    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise InputError(f"X is empty: its shape is {frame.shape}.")
    dtypes = set(X.dtypes) if nw.dependencies.is_pandas_dataframe(X) else {None}
    are_numbers = all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes)
    if are_numbers and (len(dtypes) == 1 or len(frame) < frame.shape[1]):
        # A wide frame is slow to take apart column by column.
        numbers = X.to_numpy(None if len(dtypes) == 1 else float).T
        return Table(X, list(numbers), frame.columns, np.zeros(len(numbers), bool), len(frame))
    columns, categorical, books = zip(*map(_encode_series, frame.iter_columns()), strict=True)
    return Table(X, list(columns), frame.columns, np.array(categorical), len(frame), books)


def _encode_series(series: nw.Series[Any]) -> Encoded:
    dtype, native = series.dtype, series.to_native()
    if dtype.is_nested():
        raise InputError(f"Column {series.name!r} holds lists or structs. Unpack it, or drop it.")
    if nw.dependencies.is_pandas_series(native) and getattr(native.dtype, "ordered", False):
        codes = np.where(native.isna(), np.nan, native.cat.codes)
        return Encoded(codes, False, list(map(str, native.cat.categories)))
    if dtype in (nw.Categorical, nw.Enum):
        return _numbered(series.to_numpy(), series.is_null().to_numpy(), True)
    if dtype == nw.Datetime:
        series = series.dt.replace_time_zone(None)
    return _encode(series.to_numpy(), series.name, is_text=dtype == nw.String)


def _encode(cells: NDArray[Any], name: Any, is_text: bool = False) -> Encoded:
    if cells.dtype.kind in "biuf":
        return Encoded(cells)
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split column {name!r} into real ones.")
    if cells.dtype.kind in "mM":  # In seconds, whatever their unit.
        spans = cells - np.datetime64(0, "s") if cells.dtype.kind == "M" else cells
        return Encoded(spans / np.timedelta64(1, "s"))
    missing = is_missing(cells)
    present = cells[~missing]
    if len(present) and all(hasattr(c, "isoformat") or hasattr(c, "freqstr") for c in present):
        return _numbered(cells, missing, False)  # Dates and periods sort as text.
    stray = [] if is_text and len(set(present)) <= 20 else _not_numbers(present)
    if not stray and not is_text:
        numbers = np.full(len(cells), np.nan)
        numbers[~missing] = present.astype(float)
        return Encoded(numbers)
    if 0 < len(stray) <= len(present) / 10:
        warnings.warn(
            f"Column {name!r} is mostly numbers but also holds {listing(sorted(set(stray)), 3)}, "
            "so it is treated as categories. Make those cells NaN to use it as numbers.",
            stacklevel=2,
        )
    return _numbered(cells, missing, True)


def _not_numbers(cells: NDArray[Any]) -> list[str]:
    stray = []
    for cell in cells:
        try:
            float(cell)
        except (TypeError, ValueError):
            stray.append(str(cell))
    return stray
