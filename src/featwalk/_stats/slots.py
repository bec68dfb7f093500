"""Running sums of columns whose categories and missing cells are not known in advance.

The sums are of *slots*. A slot holds a numeric column's values (zero where missing), or indicates
one level of a categorical column, or indicates that a column is missing. A slot opens when it is
first needed, and was zero in all the rows before. Slot 0 is one in every row, so its sum is the
total weight. Each term of ``correlation.py`` is a linear combination of slots.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._core.table import Table
from featwalk._stats.correlation import NEGLIGIBLE_SHARE, Terms, are_rare
from featwalk._stats.discrete import MAX_LEVELS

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
        # Whole numbers arrive as floats in a batch that has a gap.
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
