"""Cut the binned data down to a sample of its rows, so that the kernel reads them in order."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Indices
from featwalk._core.folds import Fold
from featwalk._kernels.layout import DENSE, FEW_LEVELS, SPARSE, BinnedColumns, EncodedTarget
from featwalk._models.base import FitRequest
from featwalk._models.forest.binned import BinnedData
from featwalk._models.sampling import RowSampler, is_uneven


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
