"""Correlations of rows that arrive in batches, from running sums alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk._core.table import Table
from featwalk._core.task import MAX_WHOLE_NUMBER_CLASSES
from featwalk._stats.correlation import Terms, association, fading
from featwalk._stats.slots import Column, Slots, columns_of, padded

MAX_PAIRED_SLOTS = 2000
ROWS_PER_PRODUCT = 2000


class Stream:
    """The target is kept both as a number and as classes, while it could be either."""

    def __init__(self, n_columns: int, all_pairs: bool) -> None:
        self.n_rows = 0.0  # Less what is forgotten.
        self._columns, self._targets = Slots(n_columns, pools=True), Slots(2, pools=False)
        self._with_targets = np.zeros((0, 0))
        self._pairs = np.zeros((0, 0)) if all_pairs else None
        self._whole_numbers: set[float] | None = set()

    @property
    def looks_like_classes(self) -> bool:
        return self._whole_numbers is not None

    def add(
        self, table: Table, y: NDArray[Any], are_classes: bool, weights: Floats, half_life: Any
    ) -> None:
        batch, shift = self._columns.encode(columns_of(table), table.n_rows)
        if self._pairs is not None and (n_slots := batch.shape[1] - 1) > MAX_PAIRED_SLOTS:
            raise InputError(
                f"partial_fit keeps every pair of columns for 'cfs', and takes at most "
                f"{MAX_PAIRED_SLOTS:,}; each category, and each column with missing cells, counts "
                f"once more. X has {n_slots:,}. Use RankSelector('pearson')."
            )
        targets, target_shift = self._targets.encode(
            self._target_columns(y, are_classes), table.n_rows
        )
        faded = fading(half_life, table.n_rows + 1)
        kept, weights = faded[0], weights * faded[1:]
        self.n_rows = kept * self.n_rows + faded[1:].sum()
        self._columns.add(batch, weights, kept)
        self._targets.add(targets, weights, kept)
        weighted = (batch * weights[:, None]).tocsr()
        products = (weighted.T @ targets).toarray()
        earlier = shift.T @ padded(self._with_targets, products.shape) @ target_shift
        self._with_targets = kept * earlier + products
        if self._pairs is not None:
            self._pairs = kept * (shift.T @ padded(self._pairs, shift.shape) @ shift)
            for start in range(0, table.n_rows, ROWS_PER_PRODUCT):
                rows = slice(start, start + ROWS_PER_PRODUCT)
                self._pairs += weighted[rows].toarray().T @ batch[rows].toarray()

    def varying(self) -> Mask:
        return self._columns.standardiser()[2].freedom > 0

    def digests(self) -> list[bytes | None]:
        """As `Table.digests`."""
        pairs = zip(self._columns.digests, self.varying(), strict=True)
        return [digest if varies else None for digest, varies in pairs]

    def with_target(self, as_classes: bool) -> Floats:
        left, means, terms = self._columns.standardiser()
        right, target_means, targets = self._targets.standardiser()
        places, target = targets.of_column(int(as_classes))
        products = left.T @ self._with_targets @ right[:, places] / self._columns.total
        correlations = products - np.outer(means, target_means[places])
        return association(correlations, terms, target, self.n_rows, max(target.freedom[0], 1))

    def between_terms(self) -> tuple[Floats, Terms]:
        left, means, terms = self._columns.standardiser()
        return left.T @ self._pairs @ left / self._columns.total - np.outer(means, means), terms

    def _target_columns(self, y: NDArray[Any], are_classes: bool) -> list[Column]:
        is_numeric = y.dtype.kind in "biuf"
        y = y.astype(float) if is_numeric else y
        if is_numeric and self._whole_numbers is not None:
            self._whole_numbers.update(np.unique(y).tolist())
            if len(self._whole_numbers) > MAX_WHOLE_NUMBER_CLASSES or (y % 1).any():
                self._whole_numbers = None
        as_classes = np.full(len(y), np.nan)
        if are_classes or self.looks_like_classes:
            as_classes = y.astype(str).astype(object)
        return [
            Column("the target", each) for each in (y if is_numeric else as_classes, as_classes)
        ]
