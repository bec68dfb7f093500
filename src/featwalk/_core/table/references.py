"""Find the columns that a parameter refers to: by a boolean mask, by indices or by names."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from featwalk._core.arrays import Indices, Mask
from featwalk._core.checks import InputError, counted, suggestion


class ColumnFinder:
    """For one table's columns. A reference that could mean two things is refused.

    The methods' ``parameter`` is the name under which the user gave the columns, for messages.
    """

    def __init__(self, names: Sequence[Any] | None, n_columns: int) -> None:
        self._names = names or ()
        self._n_columns = n_columns

    def mask(self, columns: Any, parameter: str) -> Mask:
        mask = np.zeros(self._n_columns, bool)
        mask[self.indices(columns, parameter)] = True
        return mask

    def indices(self, columns: Any, parameter: str) -> Indices:
        """Sorted, and without repeats."""
        if isinstance(columns, str) or not np.iterable(columns):
            raise InputError(
                f"{parameter} must be a boolean mask or a list of column indices or names, "
                f"not {columns!r}."
            )
        items: list[Any] = [columns] if self._is_tuple_name(columns) else list(columns)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != self._n_columns:
                raise InputError(
                    f"{parameter} is a mask of length {len(items)}, "
                    f"but X has {counted(self._n_columns, 'column')}."
                )
            return np.flatnonzero(items)
        # With two columns, [0, 1] is a fair list of indices.
        if len(items) == self._n_columns > 2 and all(item in (0, 1) for item in items):
            raise InputError(f"{parameter} looks like a mask of 0 and 1: convert it to booleans.")
        found = {self._index(item, parameter) for item in items}
        return np.array(sorted(found), np.intp)

    @cached_property
    def _index_by_name(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self._names)}

    def _is_tuple_name(self, item: Any) -> bool:
        """Whether it is the name of one column of a pandas MultiIndex."""
        return isinstance(item, tuple) and self._is_name(item)

    def _is_name(self, item: Any) -> bool:
        try:
            return item in self._index_by_name
        except TypeError:  # It is, or holds, a list.
            return False

    def _index(self, item: Any, parameter: str) -> int:
        if isinstance(item, str):
            return self._index_of_name(item, parameter)
        if isinstance(item, Integral):
            if self._index_by_name.get(item, item) != item:
                raise InputError(
                    f"{parameter} holds {item}, which is one column's label and could be "
                    "another's index. Pass a boolean mask, or label the columns with text."
                )
            if -self._n_columns <= int(item) < self._n_columns:
                return int(item) % self._n_columns
        elif self._is_name(item):  # A tuple, a date or the like.
            return self._index_by_name[item]
        raise InputError(
            f"{parameter} holds {item!r}; use names, or indices below {self._n_columns}."
        )

    def _index_of_name(self, name: str, parameter: str) -> int:
        if name in self._index_by_name:
            return self._index_by_name[name]
        hint = suggestion(name, map(str, self._names)) if self._names else " X has no column names."
        raise InputError(f"{parameter} names {name!r}, which is not a column.{hint}")
