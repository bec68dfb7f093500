"""The table that every method reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property
from hashlib import sha256
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from featwalk._data.table.names import ColumnFinder, Lineage, lineage_from_names
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError


class Origin(Flag):
    """What a column's cells were before they became numbers. A date held as text has two."""

    PLAIN = 0
    TEXT = auto()  # Strings, whatever they spell. A category dtype is not text.
    DATE = auto()  # Dates, timestamps or periods, which become seconds since 1970 in UTC.
    DURATION = auto()  # Durations or times of day, which become seconds.
    CODES = auto()  # Numbers that were taken for categories, though the user declared none.


@dataclass(frozen=True)
class Table:
    """The user's X, both as it was given and as numbers.

    Among the numbers a missing cell is NaN, and categories are 0, 1, 2 and so on in sorted order.
    """

    source: Any  # As the user gave it, for the user's model.
    numbers: Any  # A list of columns, which are views where possible, or a CSC matrix.
    names: Sequence[Any] | None  # None for an array. A frame's names need not be text.
    categorical: Mask
    n_rows: int
    codebooks: Sequence[list[str] | None] = ()  # One for each column, or none. See ``codebook``.
    origins: Sequence[Origin] = ()  # One for each column, or none if all are plain.
    lineage: Lineage = ()  # If `CandidateFeatures` made the table.

    @property
    def n_columns(self) -> int:
        return len(self.categorical)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.numbers))

    def name(self, index: int) -> str:
        """How a message speaks of the column: "column 'age'", or "column 3"."""
        if self.names is None:
            return f"column {index}"
        return f"column {self.names[index]!r}"

    def column_names(self) -> NDArray[np.str_]:
        """The names as text, or those that scikit-learn would make up."""
        if self.names:
            return np.array([str(name) for name in self.names])
        return np.array([f"x{index}" for index in range(self.n_columns)])

    def column(self, index: int) -> Floats:
        """A dense copy of one column's numbers."""
        if not self.is_sparse:
            return np.array(self.numbers[index], dtype=float)
        rows, stored_values = self.stored(index)
        values = np.zeros(self.n_rows)
        values[rows] = stored_values
        return values

    def stored(self, index: int) -> tuple[NDArray[np.integer], Floats]:
        """The rows and values of a sparse column's non-zero cells."""
        cells = slice(self.numbers.indptr[index], self.numbers.indptr[index + 1])
        return self.numbers.indices[cells], self.numbers.data[cells].astype(float)

    def codebook(self, index: int) -> list[str] | None:
        """The texts that a column's 0, 1, 2 and so on stand for. None if it holds plain numbers."""
        return self.codebooks[index] if self.codebooks else None

    def came_from(self, origin: Origin) -> Mask:
        """The columns whose cells were of this kind, or of any of several joined by ``|``."""
        if not any(self.origins):
            return np.zeros(self.n_columns, bool)
        return np.array([bool(each & origin) for each in self.origins])

    def quantities(self) -> Mask:
        """The columns that hold numbers, and no mere order such as dates or ordered categories."""
        is_time = self.came_from(Origin.DATE | Origin.DURATION)
        is_coded = [self.codebook(index) is not None for index in range(self.n_columns)]
        return np.asarray(~(self.categorical | is_time | is_coded))

    def built_on(self, columns: Mask) -> Mask:
        """These columns, and the features that were constructed from any of them."""
        found = columns.copy()
        if columns.any():
            lineage = self.lineage or self._lineage_from_names()
            for index, inputs in enumerate(lineage):
                found[index] |= found[list(inputs)].any()
        return found

    def _lineage_from_names(self) -> Lineage:
        if self.names is None:
            return ()
        return lineage_from_names(list(map(str, self.names)), self.quantities())

    def with_categories(self, columns: Mask) -> "Table":
        """The same table, with each distinct number in these columns taken for a category."""
        origins = list(self.origins or [Origin.PLAIN] * self.n_columns)
        for index in np.flatnonzero(columns & ~self.categorical).tolist():
            origins[index] |= Origin.CODES
        return replace(self, categorical=self.categorical | columns, origins=origins)

    def take(self, rows: Indices) -> "Table":
        """The table of these rows. Categories keep their numbers."""
        if self.is_sparse:
            numbers = self.numbers[rows]
        else:
            numbers = [column[rows] for column in self.numbers]
        source = _safe_indexing(self.source, rows)
        return replace(self, source=source, numbers=numbers, n_rows=len(rows))

    def take_columns(self, columns: Mask) -> "Table":
        """The table of these columns."""
        kept = np.flatnonzero(columns).tolist()
        if not kept:
            raise InputError("No column is left to choose from.")
        if nw.dependencies.is_into_dataframe(self.source):
            source = nw.from_native(self.source, eager_only=True)[:, kept].to_native()
        else:
            source = self.source[:, kept]
        place_of = {index: place for place, index in enumerate(kept)}
        lineage = [self.lineage[index] for index in kept] if self.lineage else []
        return Table(
            source=source,
            numbers=self.numbers[:, kept] if self.is_sparse else [self.numbers[i] for i in kept],
            names=None if self.names is None else [self.names[i] for i in kept],
            categorical=self.categorical[kept],
            n_rows=self.n_rows,
            codebooks=[self.codebook(i) for i in kept],
            origins=[self.origins[i] for i in kept] if self.origins else (),
            lineage=[[place_of[i] for i in inputs if i in place_of] for inputs in lineage],
        )

    def indices(self, columns: Any, parameter: str) -> Indices:
        """The sorted indices of the columns that a boolean mask, indices or names refer to.

        ``parameter`` is the name under which the user gave them, for messages.
        """
        return self._finder.indices(columns, parameter)

    def mask(self, columns: Any, parameter: str) -> Mask:
        """As ``indices``, but as a boolean mask."""
        return self._finder.mask(columns, parameter)

    @cached_property
    def _finder(self) -> ColumnFinder:
        return ColumnFinder(self.names, self.n_columns)

    def varying_columns(self) -> Mask:
        """The columns that are not constant. Being missing counts as a value."""
        return np.array([self._varies(self._cells(index)[1]) for index in range(self.n_columns)])

    @cached_property
    def digests(self) -> list[bytes | None]:
        """A digest of each column, which is equal for exact copies. None if it is constant.

        They are part of a checkpoint's identity, so what goes into them must not change.
        """
        return [self._digest(index) for index in range(self.n_columns)]

    def _digest(self, index: int) -> bytes | None:
        rows, values = self._cells(index)
        if not self._varies(values):
            return None
        digest = sha256(values.data)
        digest.update(bytes([bool(self.categorical[index])]))
        if rows is not None:
            digest.update(rows.tobytes())
        return digest.digest()

    def _cells(self, index: int) -> tuple[NDArray[np.integer] | None, Floats]:
        """A column's stored rows (None if it is dense) and values, with equal bits for equal cells.

        NaN and zero each have several bit patterns. So NaN becomes infinity, which no table holds,
        and adding zero turns -0.0 into 0.0.
        """
        if self.is_sparse:
            rows, values = self.stored(index)
        else:
            rows = None
            values = self.column(index)
        return rows, np.where(np.isnan(values), np.inf, values + 0.0)

    def _varies(self, stored_values: Floats) -> bool:
        if not len(stored_values):
            return False
        has_unstored_zeros = len(stored_values) < self.n_rows
        return has_unstored_zeros or bool((stored_values != stored_values[0]).any())
