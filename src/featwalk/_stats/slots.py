"""Running sums of columns whose categories and gaps are not known in advance.

The sums are of *slots*: a numeric column, one level of a category, or a column's being missing. A
slot opens when it is first needed, and was zero in all the rows before. Slot 0 is always one.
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
from featwalk._stats.correlation import Terms, are_rare
from featwalk._stats.discrete import MAX_LEVELS

NUMBER, MISSING = -1, -2  # Among a column's slots; its levels are numbered from 0.
NEGLIGIBLE = 1e-12

# Each slot's factor, then the term's mean, its variance and a level's share of the rows.
Term = tuple[dict[int, float], float, float, float]


class Column(NamedTuple):
    name: str
    cells: NDArray[Any]  # Floats, or text with None for missing.
    order: list[str] | None = None  # What the floats stand for, if they are only ranks.


def columns_of(table: Table) -> Iterator[Column]:
    """Categories go by their text, since each table numbers its own."""
    for index in range(table.n_columns):
        values, codebook = table.column(index), table.codebook(index)
        if not table.categorical[index]:
            yield Column(table.name(index), values, codebook)
            continue
        known, texts = ~np.isnan(values), np.full(table.n_rows, None)
        spelled = (codebook[int(each)] if codebook else str(each) for each in values[known])
        # Whole numbers arrive as floats in a batch that has a gap.
        texts[known] = [text.removesuffix(".0") for text in spelled]
        yield Column(table.name(index), texts)


class Slots:
    def __init__(self, n_columns: int, pools: bool) -> None:
        self.digests = [b""] * n_columns  # Equal for exact copies.
        self._pools = pools  # Whether rare levels count as one.
        self._places: dict[int, dict[int, int]] = defaultdict(dict)  # By column, then key.
        self._n_slots = 1
        self._sums, self._squares, self._counts = np.zeros((3, 1))
        # Numbers are measured from the latest batch's median, so that squares lose no digits.
        self._origins: dict[int, float] = {}
        self._orders: dict[int, list[str] | None] = {}
        self._levels: dict[int, dict[str, int]] = {}

    @property
    def total(self) -> float:
        return float(self._sums[0])

    def encode(self, columns: Iterable[Column], n_rows: int) -> tuple[Any, Any]:
        """Sparse matrices: (row, slot), and one that takes earlier slots to the new origins."""
        origins = dict(self._origins)
        pieces = [(np.arange(n_rows), np.zeros(n_rows, int), np.ones(n_rows))]
        for index, column in enumerate(columns):
            for key, rows, cells in self._split(index, column):
                slot = self._places[index].setdefault(key, self._n_slots)
                self._n_slots = max(self._n_slots, slot + 1)
                pieces.append((rows, np.full(len(rows), slot), cells))
        rows, slots, cells = map(np.concatenate, zip(*pieces, strict=True))
        batch = sparse.csr_array((cells, (rows, slots)), (n_rows, self._n_slots))
        self._sums, self._squares, self._counts = (
            padded(each, (self._n_slots,)) for each in (self._sums, self._squares, self._counts)
        )
        self._counts += np.bincount(slots, minlength=self._n_slots)
        return batch, self._shift_from(origins)

    def add(self, batch: Any, weights: Floats, kept: float) -> None:
        self._sums = kept * self._sums + weights @ batch
        self._squares = kept * self._squares + weights @ batch.power(2)

    def standardiser(self) -> tuple[Any, Floats, Terms]:
        """The matrix from slots to terms of variance one, their means, and what they are."""
        entries: list[tuple[int, int, float]] = []
        described: list[tuple[float, int, float]] = []
        for index, places in sorted(self._places.items()):
            terms = (
                self._level_terms(places) if index in self._levels else self._number_term(places)
            )
            for factors, mean, variance, share in terms:
                scale = variance**-0.5
                entries += [(slot, len(described), each * scale) for slot, each in factors.items()]
                described.append((mean * scale, index, share))
        means, owners, shares = np.array(described).reshape(-1, 3).T
        matrix = _sparse(entries, (self._n_slots, len(means)))
        return matrix, means, Terms(owners.astype(np.intp), shares, len(self.digests))

    def _number_term(self, places: dict[int, int]) -> Iterator[Term]:
        """A missing cell counts as the mean."""
        if NUMBER not in places or (known := self._known(places)) <= NEGLIGIBLE * self.total:
            return
        slot = places[NUMBER]
        mean = self._sums[slot] / known
        variance = (self._squares[slot] - known * mean**2) / self.total
        if variance > NEGLIGIBLE * abs(self._squares[slot]) / self.total:
            gaps = {places[MISSING]: mean} if MISSING in places else {}
            yield {slot: 1.0, **gaps}, mean, variance, 0.0

    def _level_terms(self, places: dict[int, int]) -> Iterator[Term]:
        slots = np.array(list(places.values()))
        rare = are_rare(self._counts[slots]) & self._pools
        for together in (*slots[~rare, None], slots[rare]):
            if NEGLIGIBLE < (share := self._sums[together].sum() / self.total) < 1 - NEGLIGIBLE:
                yield dict.fromkeys(together, 1.0), share, share * (1 - share), share

    def _known(self, places: dict[int, int]) -> float:
        return self.total - (float(self._sums[places[MISSING]]) if MISSING in places else 0)

    def _shift_from(self, origins: dict[int, float]) -> Any:
        entries = [(slot, slot, 1.0) for slot in range(self._n_slots)]
        for index, origin in origins.items():
            places, move = self._places[index], self._origins[index] - origin
            slot, known = places[NUMBER], self._known(places)
            self._squares[slot] += move * (move * known - 2 * self._sums[slot])
            self._sums[slot] -= move * known
            entries.append((0, slot, -move))
            if MISSING in places:
                entries.append((places[MISSING], slot, move))
        return _sparse(entries, (self._n_slots, self._n_slots))

    def _split(self, index: int, column: Column) -> Iterator[tuple[int, Indices, Floats]]:
        name, values, order = column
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
        if self._orders.setdefault(index, order) != order:
            raise InputError(
                f"The dates or ordered categories in {name} differ from batch to batch, so their "
                "ranks do not compare. Convert them to numbers, or to one dtype."
            )
        if not is_text:
            self._origins[index] = origin = float(np.median(values[known]))
            rows = np.flatnonzero(known & (values != origin))
            yield NUMBER, rows, values[rows] - origin
            return
        if len(levels) > MAX_LEVELS:
            raise InputError(f"partial_fit takes {MAX_LEVELS} categories at most; {name} has more.")
        self._levels[index] = levels
        for code in np.unique(values[known]):
            rows = np.flatnonzero(values == code)
            yield int(code), rows, np.ones(len(rows))


def padded(sums: Floats, shape: tuple[int, ...]) -> Floats:
    return np.pad(sums, [(0, new - old) for new, old in zip(shape, sums.shape, strict=True)])


def _sparse(entries: list[tuple[int, int, float]], shape: tuple[int, int]) -> Any:
    rows, columns, cells = np.array(entries).reshape(-1, 3).T
    return sparse.csc_array((cells, (rows.astype(int), columns.astype(int))), shape)
