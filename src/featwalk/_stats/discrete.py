"""Discretise columns, in equal bins or by MDL, and measure the information that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from featwalk._data.dataset import Dataset
from featwalk._data.targets import Target
from featwalk._data.targets.base import SURVIVAL
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError

Levels = NDArray[np.uint16]

# Known levels in a column. It holds a contingency table of two columns to about a million entries.
MAX_LEVELS = 1000
# Bins of a numeric column: its deciles.
DEFAULT_BINS = 10
# Mutual information under this many bits is rounding error.
NEGLIGIBLE_BITS = 1e-13
# Up to this many cuts, comparing a value with each is several times as fast as a binary search.
MAX_CUTS_TO_COMPARE = 32
# NumPy counts the cells of so many columns at a time, which bounds its memory.
COLUMNS_PER_CHUNK = 32


class Variable(NamedTuple):
    """One discrete column."""

    levels: Levels  # (row,) Numbered from 0.
    n_levels: int  # The last stands for a missing cell, whether or not there is one.


class Entropies(NamedTuple):
    """Of some columns, of one other variable, and of both: in bits, with an entry for each column.

    The other's entropy can differ by column, where missing cells are spread.
    """

    own: Floats
    other: Floats
    joint: Floats

    @property
    def mutual_information(self) -> Floats:
        shared = self.own + self.other - self.joint
        return np.where(shared > NEGLIGIBLE_BITS, shared, 0.0)

    @property
    def gain_ratio(self) -> Floats:
        """Mutual information as a share of the column's own entropy."""
        return self.mutual_information / np.where(self.own > 0, self.own, 1)

    @property
    def symmetrical_uncertainty(self) -> Floats:
        """Mutual information as a share of the mean of the two entropies."""
        both = self.own + self.other
        return 2 * self.mutual_information / np.where(both > 0, both, 1)


@dataclass(frozen=True)
class Discrete:
    """A table of discrete columns, with its target.

    A column's commonest level is its *background*. Only the other cells are stored, column after
    column as in CSC, so sparse input stays compact.
    """

    start: NDArray[np.int64]  # (column + 1,) Its first cell in the next two.
    rows: NDArray[np.uint32]  # (cell,)
    levels: Levels  # (cell,)
    n_levels: NDArray[np.int64]  # (column,) As in `Variable`.
    background: NDArray[np.int64]  # (column,)
    targets: list[Variable]
    weights: Floats  # (row,)
    spreads_missing: bool  # Over the known levels. Otherwise missing is a level like the others.

    @classmethod
    def of(
        cls,
        columns: Iterable[Variable],
        targets: list[Variable],
        weights: Floats,
        spreads_missing: bool,
    ) -> "Discrete":
        rows = []
        levels = []
        n_levels = []
        backgrounds = []
        for column in columns:
            background = np.bincount(column.levels).argmax()
            stored = np.flatnonzero(column.levels != np.uint16(background))
            rows.append(stored.astype(np.uint32))
            levels.append(column.levels[stored])
            n_levels.append(column.n_levels)
            backgrounds.append(background)
        return cls(
            start=np.cumsum([0, *map(len, rows)], dtype=np.int64),
            rows=np.concatenate(rows),
            levels=np.concatenate(levels),
            n_levels=np.array(n_levels, np.int64),
            background=np.array(backgrounds, np.int64),
            targets=targets,
            weights=weights,
            spreads_missing=spreads_missing,
        )

    def column(self, index: int) -> Variable:
        """Return one column, with its background filled in."""
        cells = slice(self.start[index], self.start[index + 1])
        levels = np.full(len(self.weights), self.background[index], np.uint16)
        levels[self.rows[cells]] = self.levels[cells]
        return Variable(levels, int(self.n_levels[index]))

    def with_target(self) -> Entropies:
        """Measure every column against the target. Over several, each entropy is the mean."""
        columns = np.arange(len(self.n_levels))
        return Entropies(
            *np.mean([self._entropies(each, columns) for each in self.targets], axis=0)
        )

    def information_with_target(self) -> Floats:
        """Each column's mutual information, as `with_target` gives it unless missing is spread.

        Every fit needs this once, so it is plain NumPy and waits for no compilation.
        """
        columns = np.arange(len(self.n_levels))
        chunks = np.array_split(columns, -(-len(columns) // COLUMNS_PER_CHUNK))
        by_target = [
            np.hstack([self._entropies_by_counting(target, chunk) for chunk in chunks])
            for target in self.targets
        ]
        return Entropies(*np.mean(by_target, axis=0)).mutual_information

    def with_column(self, index: int, columns: Indices | None = None) -> Entropies:
        """Measure ``columns``, or every column, against the column ``index``."""
        if columns is None:
            columns = np.arange(len(self.n_levels))
        return self._entropies(self.column(index), columns)

    def _entropies(self, other: Variable, columns: Indices) -> Entropies:
        from featwalk._stats.kernels.information import entropies

        max_levels = int(self.n_levels.max())
        out = np.empty((3, len(columns)))
        entropies(
            start=self.start,
            rows=self.rows,
            levels=self.levels,
            n_levels=self.n_levels,
            background=self.background,
            columns=columns.astype(np.int64),
            other_levels=other.levels,
            other_totals=np.bincount(other.levels, self.weights, other.n_levels).astype(float),
            weights=self.weights,
            spreads_missing=self.spreads_missing,
            joint=np.empty(max_levels * other.n_levels),
            margin=np.empty(max(max_levels, other.n_levels)),
            out=out,
        )
        return Entropies(own=out[0], other=out[1], joint=out[2])

    def _entropies_by_counting(self, other: Variable, columns: Indices) -> Floats:
        """The three `Entropies` of some adjacent columns, from their stacked contingency tables."""
        starts = self.start[columns[0] : columns[-1] + 2]
        cells = slice(starts[0], starts[-1])
        rows = self.rows[cells]
        heights = self.n_levels[columns]
        tops = np.cumsum(heights) - heights
        levels = np.repeat(tops, np.diff(starts)) + self.levels[cells]
        width = other.n_levels
        joint = np.bincount(
            levels * width + other.levels[rows], self.weights[rows], heights.sum() * width
        ).reshape(-1, width)
        totals = np.bincount(other.levels, self.weights, width)
        in_background = np.maximum(totals - np.add.reduceat(joint, tops), 0)
        joint = joint / totals.sum()
        joint[tops + self.background[columns]] = in_background / totals.sum()
        nats = [
            np.add.reduceat(entr(joint.sum(axis=1)), tops),
            np.full(len(columns), entr(totals / totals.sum()).sum()),
            np.add.reduceat(entr(joint).sum(axis=1), tops),
        ]
        return np.asarray(np.array(nats) / np.log(2))


def in_equal_bins(data: Dataset, n_bins: int = DEFAULT_BINS) -> Discrete:
    """Cut the numeric columns, and a numeric target, into bins of about equal counts.

    Missing is a level of its own.
    """
    # A column with very many levels would share information with anything, by chance.
    n_classes = max(part.n_outputs for part in data.target.parts)
    max_levels = int(min(max(n_bins, n_classes, data.n_rows**0.5), MAX_LEVELS))
    columns = variables(data, partial(equal_cuts, n_bins=n_bins), max_levels)
    targets = [_target_variable(part, n_bins) for part in data.target.parts]
    return Discrete.of(columns, targets, data.weights, spreads_missing=False)


def _target_variable(target: Target, n_bins: int) -> Variable:
    if target.is_categorical:
        return class_variable(target)
    values = target.as_column()
    return cut(values, equal_cuts(values, n_bins))


def variables(
    data: Dataset, find_cuts: Callable[[Floats], Floats], max_levels: int
) -> Iterable[Variable]:
    """Yield each column: numbers cut where ``find_cuts`` says, and categories `pooled`."""
    for index, is_categorical in enumerate(data.table.categorical):
        values = data.table.column(index)
        if is_categorical:
            yield pooled(values, max_levels)
        else:
            yield cut(values, find_cuts(values))


def class_variable(target: Target) -> Variable:
    """Return a target of classes as a variable."""
    return Variable(target.as_column().astype(np.uint16), target.n_outputs + 1)


def equal_cuts(values: Floats, n_bins: int) -> Floats:
    """Return the cuts for bins of about equal counts, or for a bin a value where there are few."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    # A cut can only follow the last of a run of equal values.
    run_ends = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(run_ends) >= n_bins:
        # Take the nearest, so that a very common value does not swallow its neighbours.
        ideal_ends = np.arange(1, n_bins) * len(ordered) / n_bins - 1
        halfway = (run_ends[1:] + run_ends[:-1]) / 2
        run_ends = run_ends[np.unique(np.searchsorted(halfway, ideal_ends))]
    return ordered[run_ends]


def cut(values: Floats, cuts: Floats) -> Variable:
    """Put the values in the bins between ascending cuts. One equal to a cut goes in the lower."""
    if len(cuts) > MAX_CUTS_TO_COMPARE:
        levels = np.searchsorted(cuts, values).astype(np.uint16)
    else:
        levels = (values > cuts[:, None]).sum(axis=0, dtype=np.uint16)
    n_bins = len(cuts) + 1
    levels[np.isnan(values)] = n_bins
    return Variable(levels, n_bins + 1)


def pooled(values: Floats, max_levels: int) -> Variable:
    """Number the categories from the commonest down. Any beyond ``max_levels`` join the last."""
    known = ~np.isnan(values)
    _, categories, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    n_kept = min(len(counts), max_levels)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    levels = np.full(len(values), n_kept, np.uint16)
    levels[known] = np.minimum(ranks, n_kept - 1)[categories]
    return Variable(levels, n_kept + 1)


# A missing cell is spread over the known levels, or is a separate level.
MISSING_OPTIONS = ("spread", "separate")


def by_mdl(data: Dataset, missing: str) -> Discrete:
    """Cut each numeric column by Fayyad and Irani's method. The target must be classes."""
    columns = variables(data, partial(find_cuts, data=data), MAX_LEVELS)
    targets = [class_variable(data.target)]
    return Discrete.of(columns, targets, data.weights, spreads_missing=missing == "spread")


def find_cuts(values: Floats, data: Dataset, as_published: bool = False) -> Floats:
    """Return a column's cuts in ascending order, each midway between two neighbouring values.

    Missing cells are left out. Weights are ignored: a heavy row is no more evidence than a light
    one, but would cause cuts in noise. The kernel `mdl_cuts` explains ``as_published``.
    """
    from featwalk._stats.kernels.mdl import N_SCRATCH_ROWS, mdl_cuts

    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known])]
    ordered = values[order]
    labels = data.target.as_column()[order].astype(np.int64)
    scratch = np.empty((N_SCRATCH_ROWS, data.target.n_outputs))
    first_rows_above = np.empty(MAX_LEVELS - 1, np.int64)
    n_cuts = mdl_cuts(ordered, labels, as_published, scratch, first_rows_above)

    first_rows_above = np.sort(first_rows_above[:n_cuts])
    below = ordered[first_rows_above - 1]
    above = ordered[first_rows_above]
    midpoints = below / 2 + above / 2  # Their sum might overflow.
    # Between adjacent floats the midpoint can round up, and would then cut nothing.
    return np.where(midpoints < above, midpoints, below)


def require_one_target(data: Dataset, method: str, instead: str) -> None:
    """Refuse several targets for ``method``, and suggest the method ``instead``."""
    n_targets = len(data.target.parts)
    if n_targets > 1:
        raise InputError(
            f"{method!r} takes one target, but there are {n_targets}. Use {instead!r}."
        )


def require_classes(data: Dataset, method: str, instead: str) -> None:
    """Refuse a numeric target for ``method``, and suggest the method ``instead``."""
    if data.task == SURVIVAL:
        raise InputError(f"{method!r} needs classes, but the target is a time. Use {instead!r}.")
    if not data.target.is_categorical:
        raise InputError(
            f"{method!r} needs classes, but the target is numeric. Use {instead!r}, or cut the "
            "target into classes."
        )
