"""Copy some of a table's columns, and change as little else as the output's format allows."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featwalk._cli.files.csv_file import CsvFile, unquoted
from featwalk._cli.files.csv_writer import CsvWriter
from featwalk._cli.files.dialect import SPACE
from featwalk._cli.files.file import File
from featwalk._cli.files.header import column_names
from featwalk._cli.files.libsvm_file import GROUPS, read_libsvm, read_lines
from featwalk._cli.files.limits import check_cells
from featwalk._cli.files.opening import LibsvmFile
from featwalk._cli.files.parquet_file import ParquetFile, as_text
from featwalk._cli.files.sheet import Sheet, numbering_repeats, transposed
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

# From a table's names to the places of those to copy.
Chooser = Callable[[list[str]], list[int]]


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


def cut_table(
    opened: CsvFile | ParquetFile | Sheet, file: File, choose: Chooser, out: Path | None
) -> Cut:
    """The ending of ``out`` decides the format. Without one that is known, the format stays."""
    if _ending(out) in LIBSVM_ENDINGS:
        raise InputError("Only a libsvm file becomes one. End --out in .csv or .tsv.")
    if isinstance(opened, ParquetFile) and not file.transpose:
        cut = _cut_parquet(opened, choose, out)
    elif isinstance(opened, ParquetFile) and _stays_parquet(out):
        cut = _cut_parquet_rows(opened, choose)
    elif _ending(out) in PARQUET_ENDINGS:
        raise InputError(_ONLY_PARQUET)
    elif isinstance(opened, CsvFile):
        cut = _cut_csv(opened, file, choose, out)
    else:
        sheet = opened.sheet() if isinstance(opened, ParquetFile) else opened
        cut = _cut_sheet(sheet, file, choose, CsvWriter(_separator(out, ",")))
    return _packed(cut, out)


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


def _packed(cut: Cut, out: Path | None) -> Cut:
    return replace(cut, content=gzip.compress(cut.content, mtime=0)) if _is_packed(out) else cut


def _separator(out: Path | None, own: str) -> str:
    """In a .csv file a semicolon stays, since it may go with decimal commas."""
    if _ending(out) in TAB_ENDINGS:
        return "\t"
    if _ending(out) == ".csv" and own in ("\t", SPACE):
        return ","
    return own


def _cut_csv(opened: CsvFile, file: File, choose: Chooser, out: Path | None) -> Cut:
    writer = CsvWriter(
        separator=_separator(out, opened.separator),
        encoding=opened.text.encoding,
        line_end=opened.line_end,
        verbatim_with=opened.separator,
    )
    return _cut_sheet(opened.sheet(verbatim=True), file, choose, writer)


def _cut_sheet(sheet: Sheet, file: File, choose: Chooser, writer: CsvWriter) -> Cut:
    if file.transpose:
        sheet = transposed(sheet)
    names = column_names(
        list(map(unquoted, sheet.header)) if writer.verbatim_with else sheet.header
    )
    if file.transpose:
        names = numbering_repeats(names)
    places = choose(names)
    if file.transpose:  # The samples' names are the file's header, so they stay.
        (block,) = sheet.blocks()
        written = places if file.no_header else sorted({0, *places})
        lines = [
            writer.line(pa.concat_arrays([pa.array([sheet.header[place]]), block.columns[place]]))
            for place in written
        ]
        n_rows = len(block.lines)
    else:
        lines = []
        for block in sheet.blocks():
            lines += writer.lines([block.columns[place] for place in places])
        n_rows = len(lines)
        if not file.no_header:
            lines.insert(0, writer.line(pa.array([sheet.header[place] for place in places])))
    return Cut(writer.content(lines), [names[place] for place in places], n_rows)


def _cut_parquet(opened: ParquetFile, choose: Chooser, out: Path | None) -> Cut:
    table = opened.table(choose(opened.names))
    if _stays_parquet(out):
        return Cut(_as_parquet(table), table.column_names, len(table))
    writer = CsvWriter(_separator(out, ","))
    header = writer.line(pa.array(table.column_names))
    lines = writer.lines([as_text(cells) for cells in table.columns])
    return Cut(writer.content([header, *lines]), table.column_names, len(table))


def _cut_parquet_rows(opened: ParquetFile, choose: Chooser) -> Cut:
    """Where each row is a variable."""
    sheet = transposed(opened.sheet())
    names = numbering_repeats(column_names(sheet.header))
    places = [place for place in choose(names) if place]
    table = opened.table(list(range(len(opened.names)))).take(np.array(places, np.intp) - 1)
    return Cut(_as_parquet(table), [names[place] for place in places], len(opened.names) - 1)


def _as_parquet(table: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    pq.write_table(table, content)
    return bytes(content.getvalue().to_pybytes())


def cut_libsvm(opened: LibsvmFile, names: list[str], target: str, out: Path | None) -> Cut:
    """Columns keep their numbers. One that the file never mentions is zero in every row."""
    if _ending(out) in PARQUET_ENDINGS:
        raise InputError(_ONLY_PARQUET)
    if others := [name for name in names if not name.isdecimal()]:
        raise InputError(f"The table lacks {listing(others)}: in libsvm, columns have numbers.")
    table = read_libsvm(opened.text)  # This checks every line.
    n_rows = len(table.target)
    if table.groups is not None:
        names = [GROUPS, *names]
    if _ending(out) in CSV_ENDINGS:
        check_cells(n_rows * len(names))
        writer = CsvWriter(_separator(out, ","))
        lines = [writer.line(pa.array([*names, target]))]
        for label, cells in _libsvm_rows(opened):
            lines.append(writer.separator.join([*(cells.get(name, "0") for name in names), label]))
    else:
        writer = CsvWriter(SPACE)
        kept = set(names)
        lines = []
        for label, cells in _libsvm_rows(opened):
            pairs = [f"{name}:{value}" for name, value in cells.items() if name in kept]
            lines.append(" ".join([label, *pairs]))
    return _packed(Cut(writer.content(lines), [*names, target], n_rows), out)


def _libsvm_rows(opened: LibsvmFile) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's target and cells, as they are written."""
    for line in read_lines(opened.text):
        words = line.partition("#")[0].split()
        if words:
            pairs = (word.partition(":") for word in words[1:])
            yield words[0], {name.lstrip("+0") or "0": value for name, _, value in pairs}
