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

# The sums for all pairs of this many slots take 32 MB, and each batch updates them all.
MAX_PAIRED_SLOTS = 2000
# A batch is made dense this many rows at a time, which bounds the memory.
ROWS_PER_PRODUCT = 2000

# The target is summed in two forms, since only later batches may show which of them it is.
TARGET_AS_NUMBER = 0
TARGET_AS_CLASSES = 1


class Stream:
    """The sums behind ``partial_fit``: of each slot (``slots.py``), and of products of slots.

    ``all_pairs`` keeps the products of the columns with each other, as well as with the target.
    Selectors are pickled with this inside, so its attributes must keep their names.
    """

    def __init__(self, n_columns: int, all_pairs: bool) -> None:
        self.n_rows = 0.0  # Less what is forgotten.
        self._columns = Slots(n_columns, pools=True)
        self._targets = Slots(n_columns=2, pools=False)
        # Weighted sums of products: (column's slot, target's slot), and (column's slot, the same).
        self._with_targets = np.zeros((0, 0))
        self._pairs = np.zeros((0, 0)) if all_pairs else None
        # The target's values, until they are too many to be classes or one is a fraction.
        self._whole_numbers: set[float] | None = set()

    @property
    def looks_like_classes(self) -> bool:
        """Whether a numeric target has held only a few whole numbers so far."""
        return self._whole_numbers is not None

    def add(
        self, table: Table, y: NDArray[Any], are_classes: bool, weights: Floats, half_life: Any
    ) -> None:
        """Add a batch. With a ``half_life``, a row's weight halves every so many rows after it."""
        batch, shift = self._columns.encode(columns_of(table), table.n_rows)
        n_slots = batch.shape[1] - 1  # Without the constant one.
        if self._pairs is not None and n_slots > MAX_PAIRED_SLOTS:
            raise InputError(
                f"partial_fit keeps every pair of columns for 'cfs', and takes at most "
                f"{MAX_PAIRED_SLOTS:,}; each category, and each column with missing cells, counts "
                f"once more. X has {n_slots:,}. Use RankSelector('pearson')."
            )
        target_columns = self._target_columns(y, are_classes)
        targets, target_shift = self._targets.encode(target_columns, table.n_rows)

        # All the earlier rows fade together, as one more row before the batch would.
        factors = fading(half_life, table.n_rows + 1)
        decay = factors[0]
        weights = weights * factors[1:]
        self.n_rows = decay * self.n_rows + factors[1:].sum()
        self._columns.add(batch, weights, decay)
        self._targets.add(targets, weights, decay)

        weighted = (batch * weights[:, None]).tocsr()
        products = (weighted.T @ targets).toarray()
        earlier = shift.T @ padded(self._with_targets, products.shape) @ target_shift
        self._with_targets = decay * earlier + products
        if self._pairs is not None:
            self._pairs = decay * (shift.T @ padded(self._pairs, shift.shape) @ shift)
            for start in range(0, table.n_rows, ROWS_PER_PRODUCT):
                rows = slice(start, start + ROWS_PER_PRODUCT)
                self._pairs += weighted[rows].toarray().T @ batch[rows].toarray()

    def varying(self) -> Mask:
        """Mark the columns that are not constant."""
        _, _, terms = self._columns.standardiser()
        return terms.freedom > 0

    def categorical(self) -> dict[int, bool]:
        """Say of each column that has had a value whether it holds categories."""
        return self._columns.categorical()

    def digests(self) -> list[bytes | None]:
        """Return what `Table.digests` would for all the rows so far."""
        pairs = zip(self._columns.digests, self.varying(), strict=True)
        return [digest if varies else None for digest, varies in pairs]

    def with_target(self, as_classes: bool) -> Floats:
        """Return each column's `association` with the target."""
        to_terms, means, terms = self._columns.standardiser()
        to_target_terms, target_means, both_forms = self._targets.standardiser()
        form = TARGET_AS_CLASSES if as_classes else TARGET_AS_NUMBER
        indices, target_terms = both_forms.of_column(form)
        sums = to_terms.T @ self._with_targets @ to_target_terms[:, indices]
        correlations = sums / self._columns.total - np.outer(means, target_means[indices])
        fair_freedom = max(target_terms.freedom[0], 1)
        return association(correlations, terms, target_terms, self.n_rows, fair_freedom)

    def between_terms(self) -> tuple[Floats, Terms]:
        """Return the correlations as (term, term), and the terms. It needs ``all_pairs``."""
        to_terms, means, terms = self._columns.standardiser()
        sums = to_terms.T @ self._pairs @ to_terms
        return sums / self._columns.total - np.outer(means, means), terms

    def _target_columns(self, y: NDArray[Any], are_classes: bool) -> list[Column]:
        """Return the target as a number and as classes."""
        is_numeric = y.dtype.kind in "biuf"
        if is_numeric:
            y = y.astype(float)
            self._note_whole_numbers(y)
        as_classes = np.full(len(y), np.nan)
        if are_classes or self.looks_like_classes:
            as_classes = y.astype(str).astype(object)
        as_number = y if is_numeric else as_classes
        return [Column("the target", as_number), Column("the target", as_classes)]

    def _note_whole_numbers(self, y: Floats) -> None:
        if self._whole_numbers is None:
            return
        self._whole_numbers.update(np.unique(y).tolist())
        if len(self._whole_numbers) > MAX_WHOLE_NUMBER_CLASSES or (y % 1).any():
            self._whole_numbers = None
