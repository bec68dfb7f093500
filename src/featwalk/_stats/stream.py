"""Correlations of rows that arrive in batches, from running sums alone.

The categories and missing values of a column are not known in advance, so the sums are of *slots*.
A slot holds a numeric column's values (zero where missing), or indicates one level of a categorical
column, or indicates that a column is missing. A slot opens when it is first needed, and was zero in
all the rows before. Slot 0 is one in every row, so its sum is the total weight. Each term of
``correlation.py`` is a linear combination of slots.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from featwalk._data.table import Table
from featwalk._data.targets.base import MAX_WHOLE_NUMBER_CLASSES
from featwalk._stats.correlation import NEGLIGIBLE_SHARE, Terms, are_rare, association, fading
from featwalk._stats.discrete import MAX_LEVELS
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError

# The keys of a column's slots, beside its levels, which are numbered from 0.
NUMBER = -1
MISSING = -2
CONSTANT_SLOT = 0


class Column(NamedTuple):
    """One column of one batch."""

    name: str
    cells: NDArray[Any]  # Floats, or text with None for missing.
    order: list[str] | None = None  # What the floats stand for, if they are only ranks.


class _SlotCells(NamedTuple):
    """The cells of one slot that are not zero in a batch."""

    key: int  # NUMBER, MISSING or a level.
    rows: Indices
    cells: Floats


class _Term(NamedTuple):
    factors: dict[int, float]  # By slot.
    mean: float
    variance: float
    share: float  # As in `Terms`.


def columns_of(table: Table) -> Iterator[Column]:
    """Yield a batch's columns. Categories go by their text, since each table numbers its own."""
    for index in range(table.n_columns):
        values = table.column(index)
        codebook = table.codebook(index)
        if not table.categorical[index]:
            yield Column(table.name(index), values, order=codebook)
            continue
        known = ~np.isnan(values)
        spelled = (codebook[int(each)] if codebook else str(each) for each in values[known])
        texts = np.full(table.n_rows, None)
        # Whole numbers arrive as floats in a batch that has a missing value.
        texts[known] = [text.removesuffix(".0") for text in spelled]
        yield Column(table.name(index), texts)


class Slots:
    """The slots of some columns, and their running sums. `encode` each batch, then `add` it.

    Selectors are pickled with this inside, so its attributes must keep their names.
    """

    def __init__(self, n_columns: int, pools: bool) -> None:
        self.digests = [b""] * n_columns  # Of each column's cells so far; equal for exact copies.
        self._pools = pools  # Whether rare levels count as one.
        self._places: dict[int, dict[int, int]] = defaultdict(dict)  # The slot, by column and key.
        self._n_slots = 1
        self._sums = np.zeros(1)  # (slot,) Weighted.
        self._squares = np.zeros(1)  # (slot,) Weighted.
        self._counts = np.zeros(1)  # (slot,) The rows in which it was not zero.
        # The rest are by column. Numbers are measured from an origin, the latest batch's median,
        # so that their squares lose no digits.
        self._origins: dict[int, float] = {}
        self._orders: dict[int, list[str] | None] = {}  # The first batch's ``Column.order``.
        self._levels: dict[int, dict[str, int]] = {}  # Each category's level.

    @property
    def total(self) -> float:
        """The weight of the rows so far."""
        return float(self._sums[CONSTANT_SLOT])

    def categorical(self) -> dict[int, bool]:
        """Say of each column that has had a value whether it holds categories."""
        return dict.fromkeys(self._origins, False) | dict.fromkeys(self._levels, True)

    def encode(self, columns: Iterable[Column], n_rows: int) -> tuple[Any, Any]:
        """Open the slots that a batch needs, and move the origins to it.

        Return two sparse matrices: the batch as (row, slot), and the *shift*, (slot, slot). An
        earlier row times the shift is that row measured from the new origins.
        """
        old_origins = dict(self._origins)
        rows = [np.arange(n_rows)]
        slots = [np.full(n_rows, CONSTANT_SLOT)]
        cells = [np.ones(n_rows)]
        for index, column in enumerate(columns):
            for part in self._split_column(index, column):
                rows.append(part.rows)
                slots.append(np.full(len(part.rows), self._open_slot(index, part.key)))
                cells.append(part.cells)
        slot_of_cell = np.concatenate(slots)
        coordinates = (np.concatenate(rows), slot_of_cell)
        batch = sparse.csr_array((np.concatenate(cells), coordinates), (n_rows, self._n_slots))

        self._sums = padded(self._sums, (self._n_slots,))
        self._squares = padded(self._squares, (self._n_slots,))
        self._counts = padded(self._counts, (self._n_slots,))
        self._counts += np.bincount(slot_of_cell, minlength=self._n_slots)
        return batch, self._move_origins(old_origins)

    def add(self, batch: Any, weights: Floats, decay: float) -> None:
        """Multiply the sums so far by ``decay``, and add an encoded batch to them."""
        self._sums = decay * self._sums + weights @ batch
        self._squares = decay * self._squares + weights @ batch.power(2)

    def standardiser(self) -> tuple[Any, Floats, Terms]:
        """Return the (slot, term) matrix to terms of variance one, their means, and the terms."""
        entries = []
        means: list[float] = []
        owners = []
        shares = []
        for index, slots in sorted(self._places.items()):
            expand = self._indicator_terms if index in self._levels else self._numeric_term
            for term in expand(slots):
                scale = term.variance**-0.5
                term_index = len(means)
                for slot, factor in term.factors.items():
                    entries.append((slot, term_index, factor * scale))
                means.append(term.mean * scale)
                owners.append(index)
                shares.append(term.share)
        matrix = _sparse_from_entries(entries, (self._n_slots, len(means)))
        terms = Terms(np.array(owners, np.intp), np.array(shares), n_columns=len(self.digests))
        return matrix, np.array(means), terms

    def _open_slot(self, index: int, key: int) -> int:
        """Return a column's slot for this key, which is new if it had none."""
        slots = self._places[index]
        if key not in slots:
            slots[key] = self._n_slots
            self._n_slots += 1
        return slots[key]

    def _numeric_term(self, slots: dict[int, int]) -> Iterator[_Term]:
        """Yield a numeric column's term, or nothing if it is constant."""
        known_weight = self._known_weight(slots)
        if NUMBER not in slots or known_weight <= NEGLIGIBLE_SHARE * self.total:
            return
        slot = slots[NUMBER]
        mean = self._sums[slot] / known_weight
        variance = (self._squares[slot] - known_weight * mean**2) / self.total
        if variance > NEGLIGIBLE_SHARE * abs(self._squares[slot]) / self.total:
            factors = {slot: 1.0}
            if MISSING in slots:
                factors[slots[MISSING]] = mean  # A missing cell counts as the mean.
            yield _Term(factors, mean, variance, share=0.0)

    def _indicator_terms(self, slots: dict[int, int]) -> Iterator[_Term]:
        """Yield a term for each common level of a categorical column, and one for the rare ones."""
        level_slots = np.array(list(slots.values()))
        is_rare = are_rare(self._counts[level_slots]) & self._pools
        groups = [[slot] for slot in level_slots[~is_rare].tolist()]
        groups.append(level_slots[is_rare].tolist())
        for group in groups:
            share = self._sums[group].sum() / self.total
            if NEGLIGIBLE_SHARE < share < 1 - NEGLIGIBLE_SHARE:
                factors = dict.fromkeys(group, 1.0)
                yield _Term(factors, mean=share, variance=share * (1 - share), share=share)

    def _known_weight(self, slots: dict[int, int]) -> float:
        """Return the weight of the rows in which a column is not missing."""
        if MISSING not in slots:
            return self.total
        return self.total - float(self._sums[slots[MISSING]])

    def _move_origins(self, old_origins: dict[int, float]) -> Any:
        """Measure the sums so far from the new origins. Return the shift, as in `encode`."""
        entries = [(slot, slot, 1.0) for slot in range(self._n_slots)]
        for index, old_origin in old_origins.items():
            slots = self._places[index]
            slot = slots[NUMBER]
            move = self._origins[index] - old_origin
            known_weight = self._known_weight(slots)
            self._squares[slot] += move * (move * known_weight - 2 * self._sums[slot])
            self._sums[slot] -= move * known_weight
            # Take the move off every row, and give it back where the cell is missing.
            entries.append((CONSTANT_SLOT, slot, -move))
            if MISSING in slots:
                entries.append((slots[MISSING], slot, move))
        return _sparse_from_entries(entries, (self._n_slots, self._n_slots))

    def _split_column(self, index: int, column: Column) -> Iterator[_SlotCells]:
        """Divide a column's cells among its slots, and note its digest, origin and new levels."""
        is_text = column.cells.dtype == object
        levels = self._levels.get(index, {})
        values = _number_categories(column.cells, levels) if is_text else column.cells
        known = ~np.isnan(values)
        # Adding zero makes 0.0 of -0.0, and infinity stands for NaN, which has many bit patterns.
        content = np.where(known, values + 0.0, np.inf).tobytes() + bytes([is_text])
        self.digests[index] = blake2b(self.digests[index] + content, digest_size=16).digest()

        if not known.all():
            rows = np.flatnonzero(~known)
            yield _SlotCells(MISSING, rows, np.ones(len(rows)))
        if not known.any():
            return
        self._check_as_before(index, column, is_text)
        if not is_text:
            origin = float(np.median(values[known]))
            self._origins[index] = origin
            rows = np.flatnonzero(known & (values != origin))
            yield _SlotCells(NUMBER, rows, values[rows] - origin)
            return
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"partial_fit takes {MAX_LEVELS} categories at most; {column.name} has more."
            )
        self._levels[index] = levels
        for level in np.unique(values[known]):
            rows = np.flatnonzero(values == level)
            yield _SlotCells(int(level), rows, np.ones(len(rows)))

    def _check_as_before(self, index: int, column: Column, is_text: bool) -> None:
        """Refuse a column whose cells do not compare with those of earlier batches."""
        was_numeric = index in self._origins
        was_text = index in self._levels
        if (is_text and was_numeric) or (was_text and not is_text):
            raise InputError(
                f"In one batch {column.name} holds numbers, and in another categories."
            )
        if self._orders.setdefault(index, column.order) != column.order:
            raise InputError(
                f"The ordered categories in {column.name} differ from batch to batch, so "
                "their ranks do not compare. Convert them to numbers, or to one dtype."
            )


def padded(sums: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the sums with zeros for the slots that have opened since."""
    return np.pad(sums, [(0, new - old) for new, old in zip(shape, sums.shape, strict=True)])


def _number_categories(texts: NDArray[Any], levels: dict[str, int]) -> Floats:
    """Return each text's level, or NaN for None. New texts are added to ``levels``."""
    codes = (np.nan if text is None else levels.setdefault(text, len(levels)) for text in texts)
    return np.fromiter(codes, float)


def _sparse_from_entries(entries: list[tuple[int, int, float]], shape: tuple[int, int]) -> Any:
    rows, columns, cells = np.array(entries).reshape(-1, 3).T
    return sparse.csc_array((cells, (rows.astype(int), columns.astype(int))), shape)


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
