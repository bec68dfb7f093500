"""Copy some of a table's columns, and change as little else as the output's format allows."""

import csv
import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from featwalk._cli.files.content import check_cells
from featwalk._cli.files.csv_file import SPACE
from featwalk._cli.files.file import File
from featwalk._cli.files.libsvm_file import GROUPS, LibsvmFile
from featwalk._cli.files.parquet_file import write_parquet
from featwalk._cli.files.sheet import (
    CELLS_PER_BLOCK,
    MIN_ROWS_PER_BLOCK,
    Sheet,
    as_text,
    transposed,
)
from featwalk._utils.checks import InputError, listing

PARQUET_ENDINGS = (".parquet", ".parq", ".pq", ".pqt")
TAB_ENDINGS = (".tsv", ".tab")
CSV_ENDINGS = (".csv", *TAB_ENDINGS)
TEXT_ENDINGS = (*CSV_ENDINGS, ".txt", ".dat", ".data")
LIBSVM_ENDINGS = (".libsvm", ".svm", ".svmlight")
# Another program would take such a file for what its ending says, and fail on it.
UNWRITABLE_ENDINGS = (
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arff", ".json", ".jsonl", ".ndjson", ".html"),
    *(".feather", ".arrow", ".ipc", ".orc", ".avro", ".h5", ".hdf5", ".db", ".sqlite", ".xml"),
    *(".pkl", ".pickle", ".npy", ".npz", ".mat", ".rds", ".rdata", ".dta", ".sav", ".sas7bdat"),
    *(".xpt", ".zip", ".bz2", ".xz", ".zst", ".lz4", ".7z", ".tar"),
)

_ONLY_PARQUET = "Only Parquet becomes Parquet: other cells have no types. Write .csv."


@dataclass(frozen=True)
class Cut:
    """The smaller table, ready to be written."""

    content: bytes
    names: list[str]
    n_rows: int


def check_ending(out: Path | None) -> None:
    if _ending(out) in UNWRITABLE_ENDINGS:
        raise InputError(
            f"apply does not write {_ending(out)} files. End --out in .csv, .tsv or .csv.gz, or "
            "for a Parquet table in .parquet."
        )
    if _ending(out) in PARQUET_ENDINGS and _is_packed(out):
        raise InputError("Parquet is compressed already. End --out in .parquet.")


def cut_sheet(
    sheet: Sheet, file: File, choose: Callable[[list[str]], list[int]], out: Path | None
) -> Cut:
    """``choose`` goes from the table's names to the places of those to copy.

    The ending of ``out`` decides the format. Without one that is known, the format stays.
    """
    if _ending(out) in LIBSVM_ENDINGS:
        raise InputError("Only a libsvm file becomes one. End --out in .csv or .tsv.")
    if _ending(out) in PARQUET_ENDINGS and sheet.schema is None:
        raise InputError(_ONLY_PARQUET)
    names = (transposed(sheet) if file.transpose else sheet).names
    places = choose(names)
    separator = _separator(out, sheet.separator)
    source = sheet.verbatim if sheet.verbatim and separator == sheet.separator else sheet
    if file.transpose:  # The chosen variables are rows, and every sample stays.
        rows = np.array([place - 1 for place in places if place], np.intp)
        whole = source.read(range(len(sheet.header))).columns
        columns = {place: cells.take(rows) for place, cells in whole.items()}
        n_rows = len(columns) - 1
    else:
        columns, lines = source.read(places)
        n_rows = len(lines)

    if sheet.schema is not None and _stays_parquet(out):
        content = write_parquet(columns, sheet.schema)
    else:
        header = [] if file.no_header else [[source.header[place] for place in columns]]
        table = chain(header, _rows(list(columns.values())))
        joined = (
            _joined(table, separator) if source is sheet.verbatim else _quoted(table, separator)
        )
        content = "".join(line + sheet.line_end for line in joined).encode(sheet.encoding)
    return Cut(_packed(content, out), [names[place] for place in places], n_rows)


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


def cut_libsvm(libsvm: LibsvmFile, names: list[str], target: str, out: Path | None) -> Cut:
    """Columns keep their numbers. One that the file never mentions is zero in every row."""
    if _ending(out) in PARQUET_ENDINGS:
        raise InputError(_ONLY_PARQUET)
    if others := [name for name in names if not name.isdecimal()]:
        raise InputError(f"The table lacks {listing(others)}: in libsvm, columns have numbers.")
    n_rows = len(libsvm.target)
    if libsvm.groups is not None:
        names = [GROUPS, *names]
    if _ending(out) in CSV_ENDINGS:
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
    content = "".join(f"{line}\n" for line in lines).encode()
    return Cut(_packed(content, out), [*names, target], n_rows)


def _ending(out: Path | None) -> str:
    return Path(out.name.lower().removesuffix(".gz")).suffix if out else ""


def _stays_parquet(out: Path | None) -> bool:
    """A pipe gets text, as does a name that asks for it."""
    if _ending(out) in PARQUET_ENDINGS:
        return True
    if out is None or out.is_relative_to("/dev") or (out.exists() and not out.is_file()):
        return False
    return _ending(out) not in TEXT_ENDINGS and not _is_packed(out)


def _is_packed(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() == ".gz"


def _packed(content: bytes, out: Path | None) -> bytes:
    return gzip.compress(content, mtime=0) if _is_packed(out) else content


def _separator(out: Path | None, own: str) -> str:
    """In a .csv file a semicolon stays, since it may go with decimal commas."""
    if _ending(out) in TAB_ENDINGS:
        return "\t"
    if _ending(out) == ".csv" and own in ("\t", SPACE):
        return ","
    return own
