"""The dataset as the forest's kernel reads it: binned once, and sampled where it is tall."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import rankdata

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets.base import CLASSIFICATION
from featwalk._data.targets.classes import brier_factor, rows_per_rare_class
from featwalk._stats.binning import bin_table
from featwalk._stats.kernels.layout import DENSE, FEW_LEVELS, SPARSE, BinnedColumns, EncodedTarget
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._model import FitRequest
from featwalk.objectives._row_sample import RowSampler, is_uneven

# Predictions move this share of the way to the mean, since Poisson deviance refuses a zero.
SHRINKAGE = 1e-9


@dataclass(frozen=True)
class BinnedData:
    """Binned columns, and the target as class codes, a standardised number or vectors."""

    columns: BinnedColumns
    target: EncodedTarget
    mean: float = 0.0  # Of a numeric target.
    deviation: float = 1.0
    has_labels: bool = False  # Whether the task is to classify, by one label or by several.

    @classmethod
    def of(cls, data: Dataset) -> "BinnedData":
        columns = bin_table(data.table)
        weights = data.weights
        has_labels = data.task == CLASSIFICATION
        target = EncodedTarget(
            n_classes=0,
            label=data.target.strata.astype(np.uint32),
            value=np.empty(0),
            vectors=np.empty((0, 0)),
            rank=np.empty((0, 0)),
            weight=weights,
        )
        if data.target.is_categorical:
            return cls(columns, target._replace(n_classes=data.target.n_outputs), has_labels=True)
        truth = np.ascontiguousarray(data.target.truth())
        if truth.shape[1] > 1:  # They are scaled already.
            target = target._replace(vectors=truth, rank=_scaled_ranks(truth))
            return cls(columns, target, has_labels=has_labels)
        y = truth[:, 0]
        mean = float(np.average(y, weights=weights))
        deviation = math.sqrt(np.average((y - mean) ** 2, weights=weights))
        standardised = (y - mean) / deviation
        target = target._replace(value=standardised, rank=_scaled_ranks(standardised[:, None]))
        return cls(columns, target, mean, deviation)

    @cached_property
    def rows_per_rare_class(self) -> float | None:
        """None unless the target has rare classes."""
        return rows_per_rare_class(self.target.label) if self.target.n_classes else None

    @property
    def loss_unit(self) -> float:
        """The factor from the kernel's squared loss to the target's own."""
        return brier_factor(self.target.n_classes) * self.deviation**2

    def in_target_units(self, predictions: Floats) -> Floats:
        if self.target.n_classes:
            return predictions
        return self.mean + self.deviation * (1 - SHRINKAGE) * predictions


def _scaled_ranks(values: Floats) -> Floats:
    return np.ascontiguousarray(rankdata(values, axis=0) / len(values))


class Sample(NamedTuple):
    """What one forest is grown on. ``data`` and ``fold`` count the sampled rows alone."""

    data: BinnedData
    fold: Fold
    rows: Indices | None = None  # Each row's number in the table; None if it is the whole table.
    is_uneven: bool = False  # Whether a rare class was oversampled, and weighted down.

    def in_table(self, rows: Indices) -> Indices:
        return rows if self.rows is None else self.rows[rows]


def sample_for(data: BinnedData, sampler: RowSampler, request: FitRequest) -> Sample:
    if sampler.takes_all(request.fold):
        return Sample(data, request.fold)
    train, test = sampler.draw(request.fold, request.replicate)
    drawn = np.concatenate([train.rows, test.rows])
    order = np.argsort(drawn)
    rows = drawn[order]
    factors = np.concatenate([train.factors, test.factors])[order]
    whole = data.target
    target = EncodedTarget(
        n_classes=whole.n_classes,
        label=whole.label[rows],
        value=whole.value[rows] if len(whole.value) else whole.value,
        vectors=whole.vectors[rows] if len(whole.vectors) else whole.vectors,
        rank=whole.rank[rows] if len(whole.rank) else whole.rank,
        weight=whole.weight[rows] * factors,
    )
    columns = _take_rows(data.columns, np.flatnonzero(request.subset), rows, len(whole.weight))
    is_train = order < len(train.rows)
    return Sample(
        data=replace(data, columns=columns, target=target),
        fold=Fold(np.flatnonzero(is_train), np.flatnonzero(~is_train)),
        rows=rows,
        is_uneven=is_uneven(train, test),
    )


def _take_rows(
    columns: BinnedColumns, subset: Indices, rows: Indices, n_rows: int
) -> BinnedColumns:
    """Copy these rows of the subset's columns. The columns keep their numbers."""
    kinds = columns.kind[subset]
    dense = subset[kinds == DENSE]
    categorical = subset[kinds >= FEW_LEVELS]
    sparse = subset[kinds == SPARSE]
    slot = columns.slot.copy()
    slot[dense] = np.arange(len(dense))
    slot[categorical] = np.arange(len(categorical))

    # Only the sparse columns keep their lists of cells: a dense one can do without.
    lengths = np.zeros(len(slot), np.int64)
    lengths[sparse] = np.diff(columns.list_start)[sparse]
    starts = np.append(0, np.cumsum(lengths))
    cells = np.arange(starts[-1]) + np.repeat((columns.list_start - starts)[:-1], lengths)
    row_in_sample = np.full(n_rows if len(cells) else 0, -1)
    if len(cells):
        row_in_sample[rows] = np.arange(len(rows))
    is_sampled = row_in_sample[columns.list_rows[cells]] >= 0
    return columns._replace(
        slot=slot,
        dense=_cells_at(columns.dense, columns.slot[dense], rows),
        list_start=np.append(0, np.cumsum(is_sampled))[starts],
        list_rows=row_in_sample[columns.list_rows[cells[is_sampled]]].astype(np.uint32),
        list_bins=columns.list_bins[cells[is_sampled]],
        levels=_cells_at(columns.levels, columns.slot[categorical], rows),
        n_levels=columns.n_levels[columns.slot[categorical]],
    )


def _cells_at(by_slot: NDArray[Any], slots: NDArray[np.uint32], rows: Indices) -> NDArray[Any]:
    """A slot at a time, which is several times as quick as indexing by both."""
    cells = np.empty((len(slots), len(rows)), by_slot.dtype)
    for slot, out in zip(slots.tolist(), cells, strict=True):
        by_slot[slot].take(rows, out=out)
    return cells


CELLS_PER_CHUNK = 1_000_000  # Of dense columns, held as floats at one time.
MIN_VARIANCE = 1e-3  # In squared bins, so that a nearly constant column cannot score high.
DECIMALS = 7  # Rounded, a sparse column ties with its dense form.


def squared_correlations(
    columns: BinnedColumns, target: EncodedTarget, subset: Indices, rows: Indices
) -> Floats:
    """Of the bin's number with the target, or eta squared with the classes. Categories get zero."""
    weights = np.zeros(len(target.weight))
    weights[rows] = target.weight[rows] / target.weight[rows].sum()
    contrasts = _contrasts(target, weights)

    def measure(bins: Any) -> Floats:
        means = bins @ weights
        explained = ((bins @ contrasts) ** 2).sum(axis=1)
        if target.n_classes:  # Their contrasts are not centred.
            explained -= means**2
        variances = (bins * bins) @ weights - means**2
        return np.asarray(explained / np.maximum(variances, MIN_VARIANCE))

    correlations = np.zeros(len(subset))
    dense_places = np.flatnonzero(columns.kind[subset] == DENSE)
    n_chunks = 1 + len(dense_places) * len(weights) // CELLS_PER_CHUNK
    for places in np.array_split(dense_places, n_chunks):
        correlations[places] = measure(columns.dense[columns.slot[subset[places]]].astype(float))
    sparse_places = np.flatnonzero(columns.kind[subset] == SPARSE)
    if len(sparse_places):
        bins = _listed_bins(columns, len(weights))
        correlations[sparse_places] = measure(bins[subset[sparse_places]])
    return correlations.round(DECIMALS)


def _contrasts(target: EncodedTarget, weights: Floats) -> Any:
    """As (row, output). A column's squared products with them sum to its explained variance."""
    if not target.n_classes:
        values = target.vectors if len(target.vectors) else target.value[:, None]
        centred = values - weights @ values
        deviation = np.sqrt((weights @ centred**2).sum()) or 1
        return weights[:, None] * centred / deviation
    shares = np.maximum(np.bincount(target.label, weights, target.n_classes), 1e-300)
    values = weights / np.sqrt(shares[target.label])
    cells = (np.arange(len(weights)), target.label)
    return sparse.csr_array((values, cells), (len(weights), target.n_classes))


def _listed_bins(columns: BinnedColumns, n_rows: int) -> Any:
    """As a sparse (column, row) array, with each column shifted so that its common bin is zero."""
    common_bins = np.repeat(columns.common_bin, np.diff(columns.list_start)).astype(float)
    shifted = columns.list_bins - common_bins
    shape = (len(columns.kind), n_rows)
    return sparse.csr_array((shifted, columns.list_rows, columns.list_start), shape)
