"""Correlations of rows that arrive in batches, from running sums alone.

The sums are of *slots*: a numeric column, one level of a category, or a column's being missing. A
slot opens when it is first needed, and was zero in all the rows before.
"""

from collections.abc import Hashable, Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError
from featwalk._core.table import Table
from featwalk._core.task import MAX_WHOLE_NUMBER_CLASSES
from featwalk._stats.correlation import Terms, association, fading
from featwalk._stats.discrete import MAX_LEVELS

MAX_PAIRED_SLOTS = 2000
ROWS_PER_PRODUCT = 2000
NUMBER, MISSING = 0, 1  # Among a column's slots; a level goes by its text.


class Slots:
    """The sums and squares of some columns' slots."""

    def __init__(self, n_columns: int) -> None:
        self.places: dict[tuple[int, Hashable], int] = {}
        self.sums, self.squares = np.zeros(0), np.zeros(0)
        self.digests = [b""] * n_columns  # Equal for exact copies.
        self._origins: dict[int, float] = {}  # Near the values, so that squares lose no digits.
        self._levels: dict[int, dict[str, int]] = {}

    def encode(self, columns: Iterator[tuple[str, NDArray[Any]]], n_rows: int) -> Any:
        """A sparse matrix of (row, slot), from named columns of floats, or of text and None."""
        pieces = [
            (
                rows,
                np.full(len(rows), self.places.setdefault((index, key), len(self.places))),
                cells,
            )
            for index, (name, values) in enumerate(columns)
            for key, rows, cells in self._split(index, name, values)
        ]
        rows, slots, cells = map(np.concatenate, zip(*pieces, strict=True))
        return sparse.csr_array((cells, (rows, slots)), (n_rows, len(self.places)))

    def add(self, batch: Any, weights: Floats, kept: float) -> None:
        self.sums = kept * _padded(self.sums, batch.shape[1:]) + weights @ batch
        self.squares = kept * _padded(self.squares, batch.shape[1:]) + weights @ batch.power(2)

    def standardiser(self, total: float) -> tuple[Any, Floats, Terms]:
        """The matrix from slots to terms of variance one, their means, and what they are."""
        entries, owners, shares = [], [], []
        means: list[float] = []
        for (index, key), place in sorted(self.places.items(), key=lambda each: each[0][0]):
            gaps = self.places.get((index, MISSING)) if key == NUMBER else None
            known = total if gaps is None else total - self.sums[gaps]
            if (key == MISSING and index not in self._levels) or known <= 1e-12 * total:
                continue
            mean = self.sums[place] / known
            variance = (self.squares[place] - known * mean**2) / total
            if variance <= 1e-12 * (self.squares[place] / total if key == NUMBER else 1):
                continue
            entries.append((place, len(means), variance**-0.5))
            if gaps is not None:
                entries.append((gaps, len(means), mean * variance**-0.5))
            means.append(mean * variance**-0.5)
            owners.append(index)
            shares.append(0.0 if key == NUMBER else mean)
        slots, terms, factors = np.array(entries).reshape(-1, 3).T
        at, shape = (slots.astype(int), terms.astype(int)), (len(self.places), len(means))
        described = Terms(np.array(owners, np.intp), np.array(shares), len(self.digests))
        return sparse.csc_array((factors, at), shape), np.array(means), described

    def _split(
        self, index: int, name: str, values: NDArray[Any]
    ) -> Iterator[tuple[Hashable, Indices, Floats]]:
        if is_text := values.dtype == object:
            levels = self._levels.get(index, {})
            codes = (np.nan if v is None else levels.setdefault(v, len(levels)) for v in values)
            values = np.fromiter(codes, float)
        known = ~np.isnan(values)
        content = np.where(known, values + 0.0, np.inf).tobytes() + bytes([is_text])
        self.digests[index] = blake2b(self.digests[index] + content, digest_size=16).digest()
        if not known.all():
            yield MISSING, np.flatnonzero(~known), np.ones(np.sum(~known))
        if not known.any():
            return
        if index in (self._origins if is_text else self._levels):
            raise InputError(f"In one batch {name} holds numbers, and in another categories.")
        if not is_text:
            if index not in self._origins:
                self._origins[index] = float(np.median(values[known]))
            rows = np.flatnonzero(known & (values != self._origins[index]))
            yield NUMBER, rows, values[rows] - self._origins[index]
            return
        if len(levels) > MAX_LEVELS:
            raise InputError(f"partial_fit takes {MAX_LEVELS} categories at most; {name} has more.")
        self._levels[index] = levels
        for code in np.unique(values[known]):
            rows = np.flatnonzero(values == code)
            yield f"level {code}", rows, np.ones(len(rows))


class Stream:
    """The target is kept both as a number and as classes, while it could be either."""

    def __init__(self, n_columns: int, all_pairs: bool) -> None:
        self.n_rows = 0.0  # Less what is forgotten.
        self._total = 0.0
        self._columns, self._targets = Slots(n_columns), Slots(2)
        self._with_targets = np.zeros((0, 0))
        self._pairs = np.zeros((0, 0)) if all_pairs else None
        self._whole_numbers: set[float] | None = set()

    @property
    def looks_like_classes(self) -> bool:
        return self._whole_numbers is not None

    def add(
        self, table: Table, y: NDArray[Any], are_classes: bool, weights: Floats, half_life: Any
    ) -> None:
        columns = ((table.name(i), table.comparable(i)) for i in range(table.n_columns))
        batch = self._columns.encode(columns, table.n_rows)
        if self._pairs is not None and batch.shape[1] > MAX_PAIRED_SLOTS:
            raise InputError(
                f"partial_fit keeps every pair of columns for 'cfs', and takes at most "
                f"{MAX_PAIRED_SLOTS:,}; each category, and each column with missing cells, counts "
                f"once more. X has {batch.shape[1]:,}. Use RankSelector('pearson')."
            )
        targets = self._targets.encode(self._target_columns(y, are_classes), table.n_rows)
        faded = fading(half_life, table.n_rows + 1)
        kept, weights = faded[0], weights * faded[1:]
        self.n_rows = kept * self.n_rows + faded[1:].sum()
        self._total = kept * self._total + weights.sum()
        self._columns.add(batch, weights, kept)
        self._targets.add(targets, weights, kept)
        weighted = (batch * weights[:, None]).tocsr()
        products = (weighted.T @ targets).toarray()
        self._with_targets = kept * _padded(self._with_targets, products.shape) + products
        if self._pairs is not None:
            self._pairs = kept * _padded(self._pairs, 2 * batch.shape[1:])
            for start in range(0, table.n_rows, ROWS_PER_PRODUCT):
                rows = slice(start, start + ROWS_PER_PRODUCT)
                self._pairs += weighted[rows].toarray().T @ batch[rows].toarray()

    def varying(self) -> Mask:
        return self._columns.standardiser(self._total)[2].freedom > 0

    def first_copies(self) -> Mask:
        firsts = np.unique(np.array(self._columns.digests), return_index=True)[1]
        return np.isin(np.arange(len(self._columns.digests)), firsts)

    def with_target(self, as_classes: bool) -> Floats:
        left, means, terms = self._columns.standardiser(self._total)
        right, target_means, targets = self._targets.standardiser(self._total)
        places, target = targets.of_column(int(as_classes))
        products = left.T @ self._with_targets @ right[:, places] / self._total
        correlations = products - np.outer(means, target_means[places])
        return association(correlations, terms, target, self.n_rows, max(target.freedom[0], 1))

    def between_terms(self) -> tuple[Floats, Terms]:
        left, means, terms = self._columns.standardiser(self._total)
        return left.T @ self._pairs @ left / self._total - np.outer(means, means), terms

    def _target_columns(self, y: NDArray[Any], are_classes: bool) -> Iterator[tuple[str, Any]]:
        nothing, is_numeric = np.full(len(y), np.nan), y.dtype.kind in "biuf"
        y = y.astype(float) if is_numeric else y
        if is_numeric and self._whole_numbers is not None:
            self._whole_numbers.update(np.unique(y).tolist())
            if len(self._whole_numbers) > MAX_WHOLE_NUMBER_CLASSES or (y % 1).any():
                self._whole_numbers = None
        yield "the target", y if is_numeric else y.astype(str).astype(object)
        could_be_classes = are_classes or self.looks_like_classes
        yield "the target", y.astype(str).astype(object) if could_be_classes else nothing


def _padded(sums: Floats, shape: tuple[int, ...]) -> Floats:
    return np.pad(sums, [(0, new - old) for new, old in zip(shape, sums.shape, strict=True)])
