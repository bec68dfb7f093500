"""Find the columns that a parameter refers to, and the constructed features built on them.

Excluding a column excludes those features too. A pipeline hands its selector nothing but a table,
so `CandidateFeatures` notes the lineage of the very object that it returns. After a further step,
such as a scaler, only the names are left.
"""

import re
import weakref
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, counted, suggestion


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


# For each column, the earlier columns that it was built on.
Lineage = Sequence[Sequence[int]]

# A table that ends with fewer formulas than this, and no lags or windows, may be the user's work.
MIN_FORMULAS = 5

# LightGBM or XGBoost refuses a feature whose name has one of these.
_REFUSED_CHARACTERS = re.compile(r'[,:\[\]{}"<`\x00-\x1f]')
_OPERAND = r"(`[^`]*`|[^\W\d]\w*)"
_FORMULA = re.compile(
    rf"(?:(?:log|sqrt|abs)?\((?:1\+)?)?{_OPERAND}(?:[-+*/]{_OPERAND})?\)?(?:\^2)?'*"
)
_HISTORY = re.compile(rf"(?:lag|mean|std|min|max|power)\({_OPERAND};[\d;.]+\)'*")
_COMPONENT = re.compile(r"((pca|svd|nmf)\d+|distance\(cluster\d+\))'*")

# By the id of a table that is still alive. An array takes no attribute, and a frame has no hash.
_lineages: dict[int, Lineage] = {}


def note_lineage(X: Any, lineage: Lineage) -> None:
    _lineages[id(X)] = lineage
    weakref.finalize(X, _lineages.pop, id(X), None)


def noted_lineage(X: Any, n_columns: int) -> Lineage:
    """Empty if there is none, or if columns have since been added or dropped in place."""
    lineage = _lineages.get(id(X), ())
    return lineage if len(lineage) == n_columns else ()


def as_operand(name: str) -> str:
    """A column's name as it stands in the name of a feature that is built on it."""
    return name if name.isidentifier() else f"`{_REFUSED_CHARACTERS.sub('_', name)}`"


def lineage_from_names(names: Sequence[str], is_quantity: Mask) -> Lineage:
    """Read it from the names that end the table. Empty unless they are plainly ours."""
    if names[-1].isidentifier() and not _COMPONENT.fullmatch(names[-1]):
        return ()  # This spares most wide tables the rest.
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(as_operand(name), []).append(index)
    built_on: dict[int, list[int] | None] = {}  # None for a component.
    for index in reversed(range(len(names))):
        match = _HISTORY.fullmatch(names[index]) or _FORMULA.fullmatch(names[index])
        operands = [each for each in match.groups() if each] if match else []
        if _COMPONENT.fullmatch(names[index]):
            built_on[index] = None
        elif operands and operands != [names[index]] and set(operands) <= places.keys():
            built_on[index] = [place for each in operands for place in places[each]]
        else:
            break
    n_own = len(names) - len(built_on)
    n_formulas = sum(inputs is not None for inputs in built_on.values())
    if n_formulas < MIN_FORMULAS and not any(map(_HISTORY.fullmatch, names[n_own:])):
        return ()
    quantities = np.flatnonzero(is_quantity[:n_own]).tolist()
    return [*[()] * n_own, *(built_on[index] or quantities for index in range(n_own, len(names)))]
