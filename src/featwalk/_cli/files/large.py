"""A sheet that is too large to read whole, as a lazy table with the types that it would have had.

The types are inferred by the rules for a whole sheet, from a sample of each column. A pass over
the table converts every cell to its column's type, and adds to the sample any piece that is unlike
those before, such as one with the first text in a column of numbers. If the larger sample gives
other types, the pass is repeated.
"""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.columns import ColumnType, infer_from_samples, is_categorical, is_missing
from featwalk._cli.files.content import progress_of
from featwalk._cli.files.file import File
from featwalk._cli.files.known_types import read_as
from featwalk._cli.files.roles import Roles
from featwalk._cli.files.sheet import (
    CELLS_PER_PIECE,
    Cells,
    Sheet,
    as_text,
    concatenated,
    with_a_value,
)
from featwalk._cli.files.totals import Outline
from featwalk._data.lazy import LazyTable
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError, collecting_warnings, issue

SAMPLED_CELLS = 2**21  # The sample has about this many, spread over the whole table,
MIN_SAMPLED_ROWS = 500  # but at least this many rows.
MAX_SAMPLED_CATEGORIES = 1000  # Up to so many, every category of a column is in its sample.
MIN_PIECE_ROWS = 4000  # Fewer would cost more for each column than for its cells.
MAX_PIECE_BYTES = 2**26
MAX_CHUNKS = 32  # The sample's pieces are copied together when there are more.

Types = dict[str, ColumnType]


class LargeSheet(LazyTable):
    """The rows that have a target. Text is slow to parse, so its typed cells are kept on disk."""

    def __init__(self, sheet: Sheet, places: Mapping[str, int], roles: Roles, file: File) -> None:
        self._sheet = sheet
        self._places = places
        self._roles = roles
        self._file = file
        self._spool: _Spool | None = None
        self.columns = list(places)
        self.n_rows: int = 0
        self.n_dropped = 0  # For want of a target.
        self.types = self._infer_types()

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if self._spool:
            yield from self._spool.read(columns)
            return
        names = list(dict.fromkeys([*columns, *self._roles.outcomes]))
        for piece, _ in self._pieces(names):
            typed = {name: self._read(name, piece, self.types)[0] for name in names}
            yield self._checked(typed, piece.lines).select(columns)

    def _infer_types(self) -> Types:
        samples = _Samples(self._sheet.n_rows, len(self.columns))
        for piece, _ in self._pieces(self.columns):
            for place in self._places.values():
                samples.add_distinct(piece, place)
            if len(piece.lines):
                break
        types: Types = {}
        # The first rows may leave in doubt what later ones settle, such as the order of a date.
        with suppress(InputError), collecting_warnings():
            types = self._infer(samples)
        while True:
            complaint = self._pass(types, samples)
            samples.stop_drawing()
            with collecting_warnings() as warned:
                found = self._infer(samples)
            if found == types:
                break
            types = found
        if complaint:
            raise complaint
        for warning in warned:
            issue(warning, stacklevel=2)
        return types

    def _infer(self, samples: "_Samples") -> Types:
        columns = {place: samples.of(place) for place in self._places.values()}
        return infer_from_samples(self._sheet, columns, self._places, self._roles, self._file).types

    def _pass(self, types: Types, samples: "_Samples") -> InputError | None:
        """Sample, convert and count the rows. A complaint stands only if the types do."""
        names = [name for name in self.columns if not self._is_plain(name)]
        report = progress_of("checking the columns")
        self._spool = None if self._sheet.has_types else _Spool()
        self.n_rows = self.n_dropped = n_read = 0
        outline = Outline(self._roles)
        complaint = None
        for piece, n_rows in self._pieces(names):
            n_read += n_rows
            report(n_read / max(1, self._sheet.n_rows))
            samples.draw_from(piece)
            if not types or not len(piece.lines):
                continue
            try:
                table = self._checked(self._converted(names, piece, types, samples), piece.lines)
            except InputError as error:
                complaint = complaint or error
                continue
            self.n_rows += len(table)
            if self._spool and not complaint:
                outline.add(table)
                with _naming_the_disk():
                    self._spool.write(table)
        self.n_dropped = n_read - self.n_rows
        try:
            outline.refuse_totals()
        except InputError as error:
            complaint = complaint or error
        return complaint

    def _converted(
        self, names: list[str], piece: Cells, types: Types, samples: "_Samples"
    ) -> dict[str, pa.Array]:
        """Every column is tried before one is refused, so that the samples learn of them all."""
        typed = {}
        misfits = []
        for name in names:
            traits: Hashable = types[name]  # Those of a piece that does not fit the type.
            try:
                typed[name], traits = self._read(name, piece, types)
            except InputError as error:
                misfits.append(error)
            if types[name].kind == "category":
                samples.add_categories(piece, self._places[name])
            else:
                samples.add_if_unlike(piece, self._places[name], traits)
        if misfits:
            raise misfits[0]
        return typed

    def _read(self, name: str, piece: Cells, types: Types) -> tuple[pa.Array, Hashable]:
        cells = piece.columns[self._places[name]]
        with collecting_warnings():  # The inference gives them, once.
            return read_as(types[name], name, cells, piece.lines, self._sheet)

    def _is_plain(self, name: str) -> bool:
        """Whether it is a column of floats in Parquet, which leaves nothing to infer."""
        schema, place, roles = self._sheet.schema, self._places[name], self._roles
        if schema is None or place >= len(schema) or place in self._sheet.categorical:
            return False
        is_named = name in roles.special or name in roles.categorical
        return pa.types.is_floating(schema.field(place).type) and not is_named

    def _checked(self, typed: dict[str, pa.Array], lines: Indices) -> pa.Table:
        """The rows with a target. They must have a time, and no infinite value."""
        has_target = ~np.any([is_missing(typed[name]) for name in self._roles.outcomes], axis=0)
        for name, cells in typed.items():
            faults = {}
            if cells.type == pa.float64():
                remedy = "Empty such cells, or replace them with a finite number"
                faults[f"is infinite. {remedy}"] = np.isinf(cells.to_numpy())
            if name == self._roles.time:
                if is_categorical(cells):
                    raise InputError(
                        f"--time {name!r} must hold dates or numbers. Save dates as YYYY-MM-DD."
                    )
                faults["is empty, and --time needs it. Drop or fill such rows"] = is_missing(cells)
            for fault, rows in faults.items():
                if len(faulty := lines[rows & has_target]):
                    raise InputError(f"Column {name!r}, {self._sheet.locate(faulty[0])}, {fault}.")
        table = pa.table(typed)
        return table if has_target.all() else table.filter(has_target)

    def _pieces(self, names: Iterable[str]) -> Iterator[tuple[Cells, int]]:
        """With the rows that each had, before a footer and other text without a target went."""
        for piece in _merged(self._sheet.pieces([self._places[name] for name in names])):
            n_rows = len(piece.lines)
            if self._sheet.schema is None:
                piece = with_a_value(piece, self._places[self._roles.target], self._sheet.missing)
            yield piece, n_rows


def _merged(pieces: Iterable[Cells]) -> Iterator[Cells]:
    """Join small pieces, such as those of small files, since each costs time for every column."""
    held = []
    n_rows = n_bytes = 0
    for piece in pieces:
        held.append(piece)
        n_rows += len(piece.lines)
        n_bytes += sum(each.get_total_buffer_size() for each in piece.columns.values())
        is_full = n_rows >= MIN_PIECE_ROWS and n_rows * len(piece.columns) >= CELLS_PER_PIECE / 2
        if is_full or n_bytes >= MAX_PIECE_BYTES:
            yield concatenated(held)
            held = []
            n_rows = n_bytes = 0
    if held:
        yield concatenated(held)


class _Samples:
    """For each column, the cells of some random rows, and distinct cells of some pieces."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self._chance = max(MIN_SAMPLED_ROWS, SAMPLED_CELLS / n_columns) / max(1, n_rows)
        self._random = np.random.default_rng(0)
        self._drawn: list[Cells] = []
        self._added: dict[int, list[Cells]] = defaultdict(list)
        self._traits: set[tuple[int, Hashable]] = set()
        self._categories: dict[int, pa.Array] = {}

    def draw_from(self, piece: Cells) -> None:
        rows = np.flatnonzero(self._random.random(len(piece.lines)) < self._chance)
        if len(rows):
            self._drawn.append(_taken(piece, piece.columns, rows))
        if len(self._drawn) > MAX_CHUNKS:
            drawn = concatenated(self._drawn)
            self._drawn = [_taken(drawn, drawn.columns, np.arange(len(drawn.lines)))]

    def stop_drawing(self) -> None:
        self._chance = 0

    def add_distinct(self, piece: Cells, place: int) -> None:
        added = self._added[place]
        if not added or not np.array_equal(added[-1].lines[:1], piece.lines[:1]):  # Else it is in.
            added.append(_taken(piece, [place], _first_of_each(as_text(piece.columns[place]))))

    def add_if_unlike(self, piece: Cells, place: int, traits: Hashable) -> None:
        if (place, traits) not in self._traits:
            self._traits.add((place, traits))
            self.add_distinct(piece, place)

    def add_categories(self, piece: Cells, place: int) -> None:
        known = self._categories.get(place, pa.array([], pa.string()))
        if len(known) >= MAX_SAMPLED_CATEGORIES:
            return
        texts = as_text(piece.columns[place])
        rows = np.flatnonzero(pc.invert(pc.is_in(texts, known)))
        if len(rows):
            rows = rows[_first_of_each(texts.take(rows))][:MAX_SAMPLED_CATEGORIES]
            self._categories[place] = pa.concat_arrays([known, texts.take(rows)])
            self._added[place].append(_taken(piece, [place], rows))

    def of(self, place: int) -> Cells:
        """Each row once, and in order, so that a message names the first that is at fault."""
        drawn = [each for each in self._drawn if place in each.columns]
        empty = Cells({place: pa.chunked_array([], pa.string())}, np.zeros(0, np.intp))
        cells = concatenated([*(self._added[place] or [empty]), *drawn])
        return _taken(cells, [place], np.unique(cells.lines, return_index=True)[1])


def _taken(piece: Cells, places: Collection[int], rows: Indices) -> Cells:
    return Cells({place: piece.columns[place].take(rows) for place in places}, piece.lines[rows])


def _first_of_each(texts: pa.Array) -> Indices:
    codes = texts.dictionary_encode(null_encoding="encode").indices.to_numpy()
    return np.unique(codes, return_index=True)[1]


class _Spool:
    """Tables in a temporary file without a name, so that nothing is left if the process dies."""

    def __init__(self) -> None:
        with _naming_the_disk():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._writer: Any = None

    def write(self, table: pa.Table) -> None:
        # Arrow's file format takes one dictionary for all of a column's batches.
        fields = [(f.name, getattr(f.type, "value_type", f.type)) for f in table.schema]
        table = table.cast(pa.schema(fields))
        if self._writer is None:
            self._names = table.column_names
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            self._writer = pa.ipc.new_file(self._file, table.schema, options=options)
        self._writer.write_table(table)

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if self._writer is not None:
            with _naming_the_disk():
                self._writer.close()
            self._writer = None
        wanted = set(columns)
        places = [place for place, name in enumerate(self._names) if name in wanted]
        reader = pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(included_fields=places))
        for number in range(reader.num_record_batches):
            batch = reader.get_batch(number).select(columns)
            cells = [c.dictionary_encode() if c.type == pa.string() else c for c in batch.columns]
            yield pa.table(cells, names=list(columns))


@contextmanager
def _naming_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep the table's cells in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Set TMPDIR to a folder with room for them, or convert the table to Parquet."
        ) from None
