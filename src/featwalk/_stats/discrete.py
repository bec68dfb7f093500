"""Columns as a few levels each, and the information that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset

Levels = NDArray[np.uint16]
MAX_LEVELS = 1000
DEFAULT_BINS = 10


class Variable(NamedTuple):
    levels: Levels
    n_levels: int  # The last stands for a missing cell, whether or not there is one.


class Entropies(NamedTuple):
    """In bits, with an entry for each column."""

    own: Floats
    other: Floats
    joint: Floats

    @property
    def mutual_information(self) -> Floats:
        shared = self.own + self.other - self.joint
        return np.where(shared > 1e-13, shared, 0.0)

    @property
    def gain_ratio(self) -> Floats:
        return self.mutual_information / np.where(self.own > 0, self.own, 1)

    @property
    def symmetrical_uncertainty(self) -> Floats:
        both = self.own + self.other
        return 2 * self.mutual_information / np.where(both > 0, both, 1)


@dataclass(frozen=True)
class Discrete:
    """Only cells outside a column's commonest level are stored, so sparse input stays compact."""

    start: NDArray[np.int64]
    rows: NDArray[np.uint32]
    levels: Levels
    n_levels: NDArray[np.int64]
    background: NDArray[np.int64]
    target: Variable
    weights: Floats
    spreads_missing: bool  # Otherwise missing is a level like the others.

    @classmethod
    def of(
        cls, columns: Iterable[Variable], target: Variable, weights: Floats, spreads_missing: bool
    ) -> "Discrete":
        rows, levels, n_levels, background = [], [], [], []
        for column in columns:
            background.append(np.bincount(column.levels).argmax())
            stored = np.flatnonzero(column.levels != np.uint16(background[-1]))
            rows.append(stored.astype(np.uint32))
            levels.append(column.levels[stored])
            n_levels.append(column.n_levels)
        return cls(
            np.cumsum([0, *map(len, rows)], dtype=np.int64),
            np.concatenate(rows),
            np.concatenate(levels),
            np.array(n_levels, np.int64),
            np.array(background, np.int64),
            target,
            weights,
            spreads_missing,
        )

    def column(self, index: int) -> Variable:
        cells = slice(self.start[index], self.start[index + 1])
        levels = np.full(len(self.weights), self.background[index], np.uint16)
        levels[self.rows[cells]] = self.levels[cells]
        return Variable(levels, int(self.n_levels[index]))

    def with_target(self) -> Entropies:
        return self._entropies(self.target, np.arange(len(self.n_levels)))

    def with_column(self, index: int, columns: Indices | None = None) -> Entropies:
        everything = np.arange(len(self.n_levels))
        return self._entropies(self.column(index), everything if columns is None else columns)

    def _entropies(self, other: Variable, columns: Indices) -> Entropies:
        from featwalk._kernels.information import entropies

        height, out = int(self.n_levels.max()), np.empty((3, len(columns)))
        entropies(
            self.start,
            self.rows,
            self.levels,
            self.n_levels,
            self.background,
            columns.astype(np.int64),
            other.levels,
            np.bincount(other.levels, self.weights, other.n_levels).astype(float),
            self.weights,
            self.spreads_missing,
            np.empty(height * other.n_levels),
            np.empty(max(height, other.n_levels)),
            out,
        )
        return Entropies(*out)


def in_equal_bins(data: Dataset, n_bins: int = DEFAULT_BINS) -> Discrete:
    """For any target. Missing is a level of its own."""
    # A category with very many levels would share information with anything, by chance.
    most_levels = int(min(max(n_bins, data.target.n_outputs, data.n_rows**0.5), MAX_LEVELS))
    columns = variables(data, lambda values: equal_cuts(values, n_bins), most_levels)
    if data.target.is_categorical:
        target = class_variable(data)
    else:
        target = cut(data.y, equal_cuts(data.y, n_bins))
    return Discrete.of(columns, target, data.weights, spreads_missing=False)


def variables(
    data: Dataset, find_cuts: Callable[[Floats], Floats], most_levels: int
) -> Iterable[Variable]:
    for index, is_categorical in enumerate(data.table.categorical):
        values = data.table.column(index)
        yield pooled(values, most_levels) if is_categorical else cut(values, find_cuts(values))


def class_variable(data: Dataset) -> Variable:
    return Variable(data.target.as_column().astype(np.uint16), data.target.n_outputs + 1)


def equal_cuts(values: Floats, n_bins: int) -> Floats:
    """Bins of about equal counts, but a bin for each value where there are few."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    lasts = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(lasts) >= n_bins:
        # The nearest change of value, so that a very common value does not swallow its neighbours.
        wanted = np.arange(1, n_bins) * len(ordered) / n_bins - 1
        lasts = lasts[np.unique(np.searchsorted((lasts[1:] + lasts[:-1]) / 2, wanted))]
    return ordered[lasts]


def cut(values: Floats, cuts: Floats) -> Variable:
    """A value equal to a cut falls in the lower bin."""
    if len(cuts) > 32:
        levels = np.searchsorted(cuts, values).astype(np.uint16)
    else:  # Several times as fast as a binary search.
        levels = (values > cuts[:, None]).sum(axis=0, dtype=np.uint16)
    levels[np.isnan(values)] = len(cuts) + 1
    return Variable(levels, len(cuts) + 2)


def pooled(values: Floats, most_levels: int) -> Variable:
    """Number the commonest categories, and put any others together."""
    known = ~np.isnan(values)
    _, which, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    n_kept = min(len(counts), most_levels)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    levels = np.full(len(values), n_kept, np.uint16)
    levels[known] = np.minimum(rank, n_kept - 1)[which]
    return Variable(levels, n_kept + 1)
