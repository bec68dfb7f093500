"""Read a folder or a pattern of Parquet or CSV files as one sheet, with its Hive partitions."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from featwalk._cli.files.content import check_cells, progress_of
from featwalk._cli.files.file import File
from featwalk._cli.files.formats import open_table
from featwalk._cli.files.roles import Header
from featwalk._cli.files.sheet import LINES_PER_PART, Cells, Sheet, TableError, concatenated
from featwalk._data.lazy import check_schemas
from featwalk._utils.checks import InputError, counted

MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Such a table's folder also holds the files of rows that were deleted or replaced.
TABLE_LOGS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


@dataclass(frozen=True)
class Part:
    """One file of a folder."""

    name: str  # Its path from the folder.
    sheet: Sheet
    partitions: dict[str, str | None]  # From the ``key=value`` folders in its path.

    def places_of(self, names: Collection[str]) -> dict[str, int]:
        """Of those that are in the file itself."""
        places = {name: place for place, name in enumerate(self.sheet.names)}
        return {name: places[name] for name in names if name in places}

    def schema_of(self, names: Collection[str]) -> pa.Schema:
        stored = self.sheet.schema
        types = {name: pa.string() for name in self.partitions if name in names}
        for name, place in self.places_of(names).items():
            types[name] = pa.string() if stored is None else stored.field(place).type
        return pa.schema(types)

    def pieces(self, schema: pa.Schema, places: Collection[int]) -> Iterator[Cells]:
        """The columns of ``schema``, under those places of the folder's header."""
        own = self.places_of(schema.names)
        with naming(self.name):
            for piece in self.sheet.pieces(own.values()):
                columns = {}
                for place, field in zip(places, schema, strict=True):
                    if field.name in own:
                        cells = piece.columns[own[field.name]]
                    else:
                        value = pa.scalar(self.partitions[field.name], pa.string())
                        cells = pa.chunked_array([pa.repeat(value, len(piece.lines))])
                    columns[place] = _cast(cells, field)
                yield Cells(columns, piece.lines)


@dataclass(frozen=True)
class Folder:
    """Files whose columns are matched by name. Only the columns that are read must agree."""

    parts: list[Part]
    notes: list[str]

    @classmethod
    def open(cls, file: File, known_name: str) -> "Folder":
        """The arguments are as for `open_table`. No file's rows are read yet."""
        if file.transpose or file.libsvm or file.sheet:
            raise InputError("--transpose, --libsvm and --sheet take one file, and not a folder.")
        for log, kind in TABLE_LOGS.items():
            if any(file.folder.glob(log)):
                raise InputError(
                    f"{file.folder} is {kind} table, whose files may hold deleted rows. Export its "
                    "current rows as Parquet."
                )
        paths, _ = file.contents
        if not paths:
            raise InputError(f"Found no Parquet or CSV file in {file.path}.")
        parts: list[Part] = []
        report = progress_of("opening the files")
        for path in paths:
            name = file.name_of(path)
            with naming(str(name)):
                sheet = open_table(replace(file, path=path), known_name, may_stream=True)
                if not isinstance(sheet, Sheet) or sheet.stream is None:
                    raise InputError("Only Parquet and CSV files are read from a folder.")
            parts.append(Part(str(name), sheet, _partitions(name)))
            _check_alike(parts[0], parts[-1])
            report(len(parts) / len(paths))
        notes = [f"In {part.name}: {note}" for part in parts for note in part.sheet.notes][:1]
        if file.note_of_others:
            notes.append(file.note_of_others)
        return cls(parts, notes)

    @cached_property
    def sheet(self) -> Sheet:
        """Each column that any file has, and then the partitions."""
        # For each name, the first sheet that has it and its place there.
        homes: dict[str, tuple[Sheet, int]] = {}
        for part in self.parts:
            for place, name in enumerate(part.sheet.names):
                homes.setdefault(name, (part.sheet, place))
        keys = dict.fromkeys(key for part in self.parts for key in part.partitions)
        header = [sheet.header[place] for sheet, place in homes.values()]
        names = [*homes, *(key for key in keys if key not in homes)]

        def places_in(chosen: Callable[[Sheet], Collection[int]]) -> set[int]:
            found = {each.sheet.names[at] for each in self.parts for at in chosen(each.sheet)}
            return {place for place, name in enumerate(names) if name in found}

        def stream(places: Collection[int]) -> Iterator[Cells]:
            schema = self.schema_of([names[place] for place in places])
            empty = zip(places, schema.empty_table().columns, strict=True)
            yield Cells(dict(empty), np.zeros(0, np.intp))  # The types, even if there are no rows.
            for number, part in enumerate(self.parts):
                for columns, lines in part.pieces(schema, places):
                    yield Cells(columns, lines + number * LINES_PER_PART)

        def read(places: Collection[int]) -> Cells:
            check_cells(n_rows * len(places))
            report = progress_of("reading the files")
            pieces = []
            n_read = 0
            for piece in stream(places):
                pieces.append(piece)
                n_read += len(piece.lines)
                report(n_read / max(1, n_rows))
            return concatenated(pieces)

        first = self.parts[0].sheet
        n_rows = sum(part.sheet.n_rows for part in self.parts)
        schema = None
        if first.schema is not None:
            fields = [sheet.schema.field(place) for sheet, place in homes.values() if sheet.schema]
            schema = pa.schema([each.with_nullable(True) for each in fields], first.schema.metadata)
        return replace(
            first,
            form=f"{first.form}, {counted(len(self.parts), 'file')}",
            header=[*header, *names[len(header) :]],
            read=read,
            stream=stream,
            n_rows=n_rows,
            n_bytes=sum(part.sheet.n_bytes for part in self.parts),
            parts=[part.name for part in self.parts],
            notes=self.notes,
            verbatim=None,
            schema=schema,
            set_aside=places_in(lambda sheet: sheet.set_aside),
            categorical=places_in(lambda sheet: sheet.categorical),
            ordered=places_in(lambda sheet: sheet.ordered),
        )

    def schema_of(self, names: list[str]) -> pa.Schema:
        """The types that hold those columns of every file. A file that differs is an error."""
        wanted = set(names)
        for part in self.parts:
            if len(set(own := part.sheet.names)) < len(own):
                with naming(part.name):
                    Header(own).refuse_repeats(names, "Give each column its own name.")
        schema = check_schemas({part.name: part.schema_of(wanted) for part in self.parts})
        return pa.schema([schema.field(name) for name in names])


@contextmanager
def naming(file_name: str) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except TableError:
        raise
    except InputError as error:
        raise InputError(f"In {file_name}: {error}") from None


def _partitions(name: Path) -> dict[str, str | None]:
    pairs = [folder.split("=", 1) for folder in name.parts[:-1] if "=" in folder[1:]]
    return {
        unquote(key): None if value == MISSING_PARTITION else unquote(value) for key, value in pairs
    }


def _check_alike(first: Part, other: Part) -> None:
    """What a number or a missing value looks like goes with the format and the separator."""
    one, another = (
        "Parquet" if sheet.has_types else f"CSV with the separator {sheet.separator!r}"
        for sheet in (first.sheet, other.sheet)
    )
    if one != another:
        raise InputError(
            f"{first.name} is {one}, but {other.name} reads as {another}. Move or repair the odd "
            "file, or name the others with a pattern in quotes."
        )


def _cast(cells: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    if cells.type == field.type:
        return cells
    try:
        return cells.cast(field.type, safe=not pa.types.is_floating(field.type))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"Column {field.name!r} is {cells.type}, which does not fit the other files' "
            f"{field.type}. Give it one type, or leave it out with --ignore."
        ) from None
