"""Draw seeded samples from a lazy table, and hold test rows out of them.

A first pass reads only the target, groups, time and weights. It counts the rows, and keeps a
uniform *pilot* sample, from which every row's chance follows. Each later pass draws rows by those
chances. A larger sample holds all the rows of a smaller one.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from math import prod
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._data.lazy.chances import (
    Rarity,
    as_floats,
    group_keys,
    is_number,
    plain_cells,
    uniforms,
)
from featwalk._data.lazy.holdout import Holdout
from featwalk._data.lazy.table import Frame, LazyTable
from featwalk._data.roles import Roles, Rows, Structure, with_columns
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, warn

# A sample's size, before its rare rows are added.
FIRST_ROWS = 100_000
MAX_ROWS = 400_000
MAX_CELLS = 84_000_000  # So 2,000 columns get over 40,000 rows, on which a search takes short cuts.
MIN_ROWS = 1000
PILOT_ROWS = 400_000
PILOT_CELLS = 4_000_000
MIN_GROUPS = 500  # Groups that are too large for a sample to hold so many are thinned.
N_STRETCHES = 10
MAX_PIECES = 32  # So many are joined, since each costs some memory for every column.
LARGE_PIECE_CELLS = 4_000_000  # Such a piece is not copied again until the sample is complete.
ROW_STREAM, GROUP_STREAM = 10, 11

Report = Callable[[str, float], None]  # Is told the stage, and the share of it that is done.


def sample_size(n_columns: int, *, is_last: bool) -> int:
    """The rows of a sample. One that serves to narrow the columns needs fewer than the last."""
    return min(MAX_ROWS if is_last else FIRST_ROWS, max(MIN_ROWS, MAX_CELLS // n_columns))


class Piece(NamedTuple):
    """Some of the table's rows."""

    frame: Frame
    positions: Indices
    factors: Floats  # On each row's weight. They are below 1 for rows that were oversampled.


@dataclass(frozen=True)
class Sample:
    """Rows in memory, in the table's order."""

    piece: Piece
    roles: Roles

    @property
    def n_rows(self) -> int:
        return len(self.positions)

    @property
    def positions(self) -> Indices:
        return self.piece.positions

    @property
    def rows(self) -> Rows:
        """Its weights undo the oversampling."""
        rows = self.roles.split(self.piece.frame)
        factors = self.piece.factors
        if np.ptp(factors) < 1e-9:
            return rows
        if self.roles.sample_weight is not None:
            given = plain_cells(self.piece.frame.get_column(self.roles.sample_weight))
            factors = factors * as_floats(given)
        return rows._replace(sample_weight=factors)

    def joined(self, other: "Sample") -> "Sample":
        return Sample(_joined([self.piece, other.piece]), self.roles)


def _joined(pieces: Sequence[Piece]) -> Piece:
    frames, positions, factors = zip(*pieces, strict=True)
    natives = [frame.to_native() for frame in frames]
    if frames[0].implementation.is_pyarrow():
        native = pa.concat_tables(natives, promote_options="permissive").combine_chunks()
    elif frames[0].implementation.is_polars():
        native = nw.concat(frames).to_native().rechunk()
    else:  # pandas forgets that a column is categorical if the pieces' categories differ.
        categories = dict.fromkeys(natives[0].select_dtypes("category"), "category")
        native = nw.concat(frames).to_native().astype(categories)
    frame = nw.from_native(native, eager_only=True)
    return Piece(frame, np.concatenate(positions), np.concatenate(factors))


def _add(piece: Piece, pieces: list[Piece]) -> None:
    """Join only the small pieces at the end, or the sample would be held twice beside a batch."""
    pieces.append(piece)
    cells = (prod(each.frame.shape) for each in reversed(pieces))
    small = list(takewhile(lambda n_cells: n_cells < LARGE_PIECE_CELLS, cells))
    if len(small) > MAX_PIECES or sum(small) >= LARGE_PIECE_CELLS:
        pieces[-len(small) :] = [_joined(pieces[-len(small) :])]


# From a batch's key columns and its rows' positions, to the rows that are drawn and their factors.
Choose = Callable[[pa.Table, Indices], tuple[Indices, Floats]]


@dataclass(frozen=True)
class Sampler:
    """Draws from a whole table, or from one side of its split into training and test rows."""

    table: LazyTable
    roles: Roles
    seed: int
    known: Structure
    pilot: pa.Table = field(repr=False)
    pilot_positions: Indices = field(repr=False)
    oversamples: bool = True  # False for a model that takes no weights.
    as_pandas: bool = False  # Whether a sample that is read as an Arrow table is converted.
    report: Report = lambda stage, done: None
    holdout: Holdout | None = None

    @classmethod
    def of(cls, table: LazyTable, roles: Roles, seed: int, **options: Any) -> Self:
        """Make the first pass. It refuses a missing target, group, time or weight in any row."""
        nothing = pa.table({}), np.empty(0, np.intp)
        return cls(table, roles, seed, Structure(), *nothing, **options)._with_pilot()

    def knowing(self, known: Structure) -> Self:
        """The sampler that follows the groups and the order that were found."""
        sampler = replace(self, known=known)
        return sampler if sampler._keys == self._keys else sampler._with_pilot()

    @property
    def n_rows(self) -> int:
        """Of the whole table."""
        return int(self.known.n_rows or 0)

    @property
    def features(self) -> list[str]:
        named = self.roles.names
        return [name for name in self.table.columns if name not in named]

    @property
    def held_out(self) -> str | None:
        """Which rows are the test rows, once it is split."""
        return self.holdout.kind if self.holdout else None

    @property
    def _groups(self) -> str | None:
        return self.known.groups if self.roles.groups is None else self.roles.groups

    @property
    def _time(self) -> str | None:
        return self.known.time if self.roles.time is None else self.roles.time

    @property
    def _keys(self) -> list[str]:
        """The columns that decide whether a row is drawn."""
        found = [name for name in (self.known.groups, self.known.time) if name is not None]
        return list(dict.fromkeys([*self.roles.names, *found]))

    def draw(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> Sample:
        """About ``n_rows`` rows, and the rare ones on top. By default it has all the features."""
        return draw_together([self], columns, n_rows)[0]

    def draw_with_stretches(self, n_rows: int, n_in_stretches: int) -> list[Sample]:
        """A sample, and some stretches of consecutive rows, which show how neighbours are alike."""
        in_stretches = partial(_in_stretches, self.n_rows, n_in_stretches)
        return self._read(self.features, [self._chooser(n_rows), in_stretches])

    def split(self) -> tuple[Self, Self]:
        """A sampler of the training rows, and one of the test rows."""
        known = self.known
        holdout = Holdout.of(
            self.pilot,
            self.pilot_positions,
            groups=self._groups,
            time=self._time,
            is_ordered=known.is_ordered or self._time is not None,
            goes_forward=known.goes_forward or self.roles.time is not None,
            seed=self.seed,
        )
        return replace(self, holdout=holdout), replace(self, holdout=replace(holdout, is_test=True))

    def _with_pilot(self) -> Self:
        size = min(PILOT_ROWS, PILOT_CELLS // len(self._keys))
        pick = partial(_pick_for_pilot, self.roles, self._keys, self.seed, size)
        tables, positions, n_rows = [], [], 0

        def report(done: float) -> None:
            """Where the length is unknown, the count itself shows progress, by its magnitude."""
            magnitude = 10 ** (len(str(n_rows)) - 1)
            so_far = "" if done or n_rows < PILOT_ROWS else f" (over {magnitude:,})"
            self.report(f"counting the rows{so_far}", done)

        for keys, picked, n_rows in self.table.scan(self._keys, pick, report):
            tables.append(keys)
            positions.append(picked)
            if sum(map(len, positions)) > 2 * size or len(tables) > MAX_PIECES:
                keys, picked = _thinned(tables, positions, self.seed, size / n_rows)
                tables, positions = [keys], [picked]
        if not n_rows:
            raise InputError("X has no rows.")
        pilot, kept = _thinned(tables, positions, self.seed, size / n_rows)
        known = replace(self.known, n_rows=n_rows)
        return replace(self, known=known, pilot=pilot, pilot_positions=kept)

    def _chooser(self, n_rows: int) -> "_Chooser":
        pilot, positions = self.pilot, self.pilot_positions
        weight = self.roles.sample_weight
        chooser = _Chooser(self.seed, 1.0, Rarity({}), weight, self.holdout)
        if self.n_rows <= n_rows:  # With any of weight zero, so that all keep their positions.
            return replace(chooser, weight=None)
        rows = chooser(pilot, positions)[0]
        n_eligible = max(len(rows), 1) * self.n_rows / len(pilot)
        if n_eligible <= n_rows:
            return chooser
        chooser = replace(chooser, chance=n_rows / n_eligible)
        pilot, positions = pilot.take(rows), positions[rows]
        if self.oversamples and len(rows):
            chooser = replace(chooser, rarity=Rarity.of(pilot, self.roles.targets, weight))
        if self._groups is None:
            return chooser
        keys = group_keys(pilot[self._groups].combine_chunks(), positions)
        sizes = np.unique(keys, return_counts=True)[1]
        # The chance that two rows share a group, which is one over the effective number of groups.
        shared = float(sizes @ (sizes - 1.0)) / max(len(keys), 1) ** 2
        thinning = max(1.0, MIN_GROUPS * shared / chooser.chance)
        return replace(chooser, groups=self._groups, thinning=thinning)

    def _read(self, columns: Sequence[str], choosers: Sequence[Choose]) -> list[Sample]:
        wanted = {*columns, *self.roles.names}
        kept = [name for name in self.table.columns if name in wanted]
        read = [*kept, *(name for name in self._keys if name not in wanted)]
        pick = partial(_pick, self._keys, kept, choosers)
        report = partial(self.report, f"reading {len(columns):,} columns")
        gathered: list[list[Piece]] = [[] for _ in choosers]
        for picked in self.table.scan(read, pick, report):
            for pieces, piece in zip(gathered, picked, strict=True):
                if piece:
                    _add(piece, pieces)
        if not all(gathered):
            raise InputError(
                "No row could be drawn from X. Its weights may all be zero, or it may have changed "
                "while it was read."
            )
        samples = [Sample(_joined(gathered.pop(0)), self.roles) for _ in choosers]
        self._check_order(samples[0])
        if self.as_pandas and samples[0].piece.frame.implementation.is_pyarrow():
            for place, sample in enumerate(samples):
                # By the metadata, a column that pandas stored as its index would leave the frame.
                native = sample.piece.frame.to_native().to_pandas(ignore_metadata=True)
                frame = nw.from_native(native, eager_only=True)
                samples[place] = replace(sample, piece=sample.piece._replace(frame=frame))
        return samples

    def _check_order(self, sample: Sample) -> None:
        """A join or an aggregation may give its rows in another order each time that it runs."""
        _, in_pilot, in_sample = np.intersect1d(
            self.pilot_positions, sample.positions, assume_unique=True, return_indices=True
        )
        name = self.roles.targets[0]
        before = self.pilot[name].take(in_pilot)
        now = plain_cells(sample.piece.frame.get_column(name)).take(in_sample)
        if before.to_pylist() == now.to_pylist():
            return
        about = "X gives other rows, or another order, each time that it is read"
        remedy = "Sort it by a unique key, or write it to Parquet first."
        if self.holdout and self.holdout.goes_by_position:
            raise InputError(f"{about}, so no test rows can be kept apart. {remedy}")
        warn("unstable_order", f"{about}, so a seed or a checkpoint cannot repeat a run. {remedy}")


def draw_together(
    samplers: Sequence[Sampler], columns: Sequence[str] | None = None, n_rows: int | None = None
) -> list[Sample]:
    """A sample from each side of one split, in a single pass."""
    first = samplers[0]
    columns = first.features if columns is None else columns
    n_rows = n_rows or sample_size(len(columns), is_last=False)
    return first._read(columns, [sampler._chooser(n_rows) for sampler in samplers])


@dataclass(frozen=True)
class _Chooser:
    """With groups, a row is drawn if its group's number is below its chance.

    So the drawn groups are whole, and the rare rows of the other groups come too.
    """

    seed: int
    chance: float  # Of a usual row.
    rarity: Rarity
    weight: str | None
    holdout: Holdout | None
    groups: str | None = None
    thinning: float = 1.0  # So many times more groups are drawn, and fewer of the rows of each.

    def __call__(self, keys: pa.Table, positions: Indices) -> tuple[Indices, Floats]:
        chances = np.minimum(self.chance * self.rarity.boosts(keys), 1)
        of_rows = uniforms(positions, self.seed, ROW_STREAM)
        if self.groups is None:
            is_drawn = of_rows < chances
        else:
            groups = group_keys(keys[self.groups].combine_chunks(), positions)
            group_chances = np.minimum(chances * self.thinning, 1)
            is_drawn = uniforms(groups, self.seed, GROUP_STREAM) < group_chances
            is_drawn &= of_rows < chances / group_chances
        if self.weight is not None:
            is_drawn &= as_floats(keys[self.weight]) > 0
        rows = np.flatnonzero(is_drawn)
        if self.holdout and len(rows):
            rows = rows[self.holdout.admits(keys.take(rows), positions[rows])]
        return rows, self.chance / chances[rows]


def _in_stretches(
    n_table_rows: int, n_rows: int, keys: pa.Table, positions: Indices
) -> tuple[Indices, Floats]:
    rows = np.flatnonzero(positions % -(-n_table_rows // N_STRETCHES) < n_rows // N_STRETCHES)
    return rows, np.ones(len(rows))


def _keys_of(batch: Frame, names: Iterable[str]) -> pa.Table:
    return pa.table({name: plain_cells(batch.get_column(name)) for name in names})


def _pick(
    keys: Sequence[str], kept: Sequence[str], choosers: Sequence[Choose], batch: Frame, start: int
) -> list[Piece | None]:
    cells = _keys_of(batch, keys)
    positions = np.arange(start, start + len(batch))
    if len(kept) < len(batch.columns):
        batch = with_columns(batch, kept)
    chosen = [choose(cells, positions) for choose in choosers]
    return [
        Piece(batch[rows], positions[rows], factors) if len(rows) else None
        for rows, factors in chosen
    ]


def _pick_for_pilot(
    roles: Roles, keys: Sequence[str], seed: int, size: int, batch: Frame, start: int
) -> tuple[pa.Table, Indices, int]:
    """The rows that the pilot would hold if the table ended here, and the count of rows so far."""
    cells = _keys_of(batch, keys)
    _check_roles(cells, roles, start)
    end = start + len(batch)
    return *_thinned([cells], [np.arange(start, end)], seed, size / end), end


def _thinned(
    tables: list[pa.Table], positions: list[Indices], seed: int, chance: float
) -> tuple[pa.Table, Indices]:
    joined = np.concatenate(positions)
    rows = np.flatnonzero(uniforms(joined, seed, ROW_STREAM) < chance)
    return pa.concat_tables(tables, promote_options="permissive").take(rows), joined[rows]


def _check_roles(cells: pa.Table, roles: Roles, start: int) -> None:
    """In every row, so that whether a table is refused does not depend on the seed."""
    for name in roles.names:
        column = cells[name]
        about = f"Column {name!r} ({roles.parameter(name)})"
        if pa.types.is_nested(column.type):
            raise InputError(f"{about} holds lists or structs, and needs one value for each row.")
        faults = {"missing": column.is_null()}
        if pa.types.is_floating(column.type):
            faults["infinite"] = pc.is_inf(column)
        if name == roles.sample_weight and not column.null_count:
            if not is_number(column.type):
                raise InputError(f"{about} must hold numbers, not {column.type}.")
            faults["negative"] = pa.array(as_floats(column) < 0)
        for fault, is_faulty in faults.items():
            if (row := pc.index(is_faulty, True).as_py()) >= 0:
                raise InputError(
                    f"{about} is {fault} in row {start + row:,} (counting from 0). "
                    "Filter such rows out of X first."
                )
