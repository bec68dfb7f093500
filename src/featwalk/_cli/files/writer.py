"""Copy some of a table's columns, and change as little else as the output's format allows."""

import codecs
import csv
import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.content import check_cells
from featwalk._cli.files.csv_file import SPACE
from featwalk._cli.files.file import (
    CSV_ENDINGS,
    PARQUET_ENDINGS,
    TAB_ENDINGS,
    TEXT_ENDINGS,
    File,
    ending,
)
from featwalk._cli.files.libsvm_file import GROUPS, LibsvmFile
from featwalk._cli.files.parquet_file import write_parquet
from featwalk._cli.files.sheet import (
    CELLS_PER_BLOCK,
    MIN_ROWS_PER_BLOCK,
    Sheet,
    TableError,
    as_text,
    transposed,
)
from featwalk._utils.checks import InputError, listing

LIBSVM_ENDINGS = (".libsvm", ".svm", ".svmlight")
# Another program would take such a file for what its ending says, and fail on it.
UNWRITABLE_ENDINGS = (
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arff", ".json", ".jsonl", ".ndjson", ".html"),
    *(".feather", ".arrow", ".ipc", ".orc", ".avro", ".h5", ".hdf5", ".db", ".sqlite", ".xml"),
    *(".pkl", ".pickle", ".npy", ".npz", ".mat", ".rds", ".rdata", ".dta", ".sav", ".sas7bdat"),
    *(".xpt", ".zip", ".bz2", ".xz", ".zst", ".lz4", ".7z", ".tar"),
)

_ONLY_PARQUET = "Only Parquet becomes Parquet: other cells have no types. Write .csv."


class NewColumns:
    """Columns of numbers to add to a table, which come in pieces of any length."""

    def __init__(
        self, names: Sequence[str] = (), pieces: Iterable[pa.Table] = (), has_commas: bool = False
    ) -> None:
        self.names = names
        self.has_commas = has_commas  # Whether the table's decimal mark is a comma.
        self._pieces = iter(pieces)
        self._held = pa.schema([(name, pa.float64()) for name in names]).empty_table()

    def take(self, n_rows: int) -> list[pa.ChunkedArray]:
        """The next rows."""
        while self.names and len(self._held) < n_rows:
            try:
                self._held = pa.concat_tables([self._held, next(self._pieces)])
            except InputError as error:  # They are computed from all the files.
                raise TableError(str(error)) from None
        taken, self._held = self._held.slice(0, n_rows), self._held.slice(n_rows)
        return list(taken.columns)


@dataclass(frozen=True)
class Cut:
    """What was written."""

    names: list[str]
    n_rows: int


def check_ending(out: Path | None) -> None:
    if ending(out) in UNWRITABLE_ENDINGS:
        raise InputError(
            f"apply does not write {ending(out)} files. End --out in .csv, .tsv or .csv.gz, or "
            "for a Parquet table in .parquet."
        )
    if ending(out) in PARQUET_ENDINGS and _is_packed(out):
        raise InputError("Parquet is compressed already. End --out in .parquet.")


def names_a_file(out: Path) -> bool:
    """Whether it is one, or has the ending of one, so that no folder can be meant."""
    if out.exists():
        return not out.is_dir()
    return ending(out) in (*TEXT_ENDINGS, *PARQUET_ENDINGS, *LIBSVM_ENDINGS)


def cut_sheet(
    sheet: Sheet,
    file: File,
    places: list[int],
    new: NewColumns,
    out: Path | None,
    stream: IO[bytes],
    count: Callable[[int], None],
) -> Cut:
    """Write those columns and the new ones to ``stream``, and ``count`` the rows on the way.

    The ending of ``out`` decides the format. Without one that is known, the format stays.
    """
    if ending(out) in LIBSVM_ENDINGS:
        raise InputError("Only a libsvm file becomes one. End --out in .csv or .tsv.")
    if ending(out) in PARQUET_ENDINGS and sheet.schema is None:
        raise InputError(_ONLY_PARQUET)
    names = (transposed(sheet) if file.transpose else sheet).names
    separator = _separator(out, sheet.separator)
    source = sheet.verbatim if sheet.verbatim and separator == sheet.separator else sheet
    n_rows = len(sheet.header) - 1 if file.transpose else 0
    copied = list(range(len(sheet.header))) if file.transpose else places

    def pieces() -> Iterator[tuple[list[pa.ChunkedArray], list[pa.ChunkedArray]]]:
        nonlocal n_rows
        if file.transpose:  # The chosen variables are rows, and every sample stays.
            rows = np.array([place - 1 for place in places if place], np.intp)
            yield [cells.take(rows) for cells in source.read(copied).columns.values()], []
            return
        for columns, lines in source.pieces(places):
            yield [columns[place] for place in places], new.take(len(lines))
            n_rows += len(lines)
            count(len(lines))

    if sheet.schema is not None and _stays_parquet(out):
        stored = dict(enumerate(sheet.schema))
        fields = [stored.get(at) or pa.field(sheet.names[at], pa.string()) for at in copied]
        fields += [pa.field(name, pa.float64()) for name in new.names]
        write_parquet((old + added for old, added in pieces()), fields, sheet.schema, stream)
    else:
        is_verbatim = source is sheet.verbatim
        titles = _quoted(zip(new.names), separator) if is_verbatim else new.names
        header = [] if file.no_header else [[*(source.header[at] for at in copied), *titles]]
        has_commas = new.has_commas and separator != ","
        blocks = (
            _rows([*old, *(map(_with_commas, added) if has_commas else added)])
            for old, added in pieces()
        )
        table = chain(header, chain.from_iterable(blocks))
        lines = _joined(table, separator) if is_verbatim else _quoted(table, separator)
        _write_lines(lines, sheet.line_end, sheet.encoding, out, stream)
    return Cut([*(names[place] for place in places), *new.names], n_rows)


def _with_commas(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(numbers.cast(pa.string()), ".", ",")


def _write_lines(
    lines: Iterator[str], line_end: str, encoding: str, out: Path | None, stream: IO[bytes]
) -> None:
    encode = codecs.getincrementalencoder(encoding)().encode  # It marks the byte order once.
    packed = gzip.GzipFile("", "wb", fileobj=stream, mtime=0) if _is_packed(out) else None
    with packed or nullcontext(stream) as sink:
        while some := list(islice(lines, MIN_ROWS_PER_BLOCK)):
            try:
                sink.write(encode(line_end.join([*some, ""])))
            except UnicodeEncodeError as error:
                raise InputError(
                    f"{error.object[error.start]!r} cannot be written in the table's encoding, "
                    f"{encoding}. Convert the table to UTF-8."
                ) from None


def _rows(columns: list[pa.ChunkedArray]) -> Iterator[Sequence[str]]:
    """As text, a block at a time, since Python's strings take ten times the memory of Arrow's."""
    height = max(MIN_ROWS_PER_BLOCK, CELLS_PER_BLOCK // len(columns))
    for start in range(0, len(columns[0]), height):
        texts = (as_text(cells.slice(start, height)).fill_null("") for cells in columns)
        yield from zip(*(cells.to_pylist() for cells in texts), strict=True)


def _joined(rows: Iterable[Sequence[str]], separator: str) -> Iterator[str]:
    """The lines for cells that still have their quotes. An empty one must not vanish."""
    for row in rows:
        yield separator.join((cell or '""' for cell in row) if separator == SPACE else row) or '""'


def _quoted(rows: Iterable[Sequence[str]], separator: str) -> Iterator[str]:
    """The lines, with quotes only where they are needed."""
    # writerow returns what write does. Under its own line end, it quotes both of its characters.
    writer = csv.writer(SimpleNamespace(write=str), delimiter=separator)
    return (writer.writerow(row).removesuffix("\r\n") for row in rows)


def cut_libsvm(
    libsvm: LibsvmFile, names: list[str], target: str, out: Path | None, stream: IO[bytes]
) -> Cut:
    """Columns keep their numbers. One that the file never mentions is zero in every row."""
    if ending(out) in PARQUET_ENDINGS:
        raise InputError(_ONLY_PARQUET)
    if others := [name for name in names if not name.isdecimal()]:
        raise InputError(f"The table lacks {listing(others)}: in libsvm, columns have numbers.")
    n_rows = len(libsvm.target)
    if libsvm.groups is not None:
        names = [GROUPS, *names]
    if ending(out) in CSV_ENDINGS:
        check_cells(n_rows * len(names))
        rows = (
            [*(cells.get(name, "0") for name in names), label] for label, cells in libsvm.rows()
        )
        lines = _quoted(chain([[*names, target]], rows), _separator(out, ","))
    else:
        kept = set(names)
        lines = (
            " ".join([label, *(f"{name}:{cell}" for name, cell in cells.items() if name in kept)])
            for label, cells in libsvm.rows()
        )
    _write_lines(lines, "\n", "utf-8", out, stream)
    return Cut([*names, target], n_rows)


def _stays_parquet(out: Path | None) -> bool:
    """A pipe gets text, as does a name that asks for it."""
    if ending(out) in PARQUET_ENDINGS:
        return True
    if out is None or out.is_relative_to("/dev") or (out.exists() and not out.is_file()):
        return False
    return ending(out) not in TEXT_ENDINGS and not _is_packed(out)


def _is_packed(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() == ".gz"


def _separator(out: Path | None, own: str) -> str:
    """In a .csv file a semicolon stays, since it may go with decimal commas."""
    if ending(out) in TAB_ENDINGS:
        return "\t"
    if ending(out) == ".csv" and own in ("\t", SPACE):
        return ","
    return own
