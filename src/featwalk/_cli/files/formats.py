"""Tell a file's format by its content, open it, and join a second file that holds the target."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.arff_file import is_arff, read_arff
from featwalk._cli.files.content import Content, Text, check_bytes
from featwalk._cli.files.csv_file import read_csv
from featwalk._cli.files.dates import LAYOUTS_BY_ORDER
from featwalk._cli.files.file import File
from featwalk._cli.files.libsvm_file import LibsvmFile, looks_like_libsvm, read_libsvm
from featwalk._cli.files.parquet_file import PARQUET_START, read_parquet
from featwalk._cli.files.roles import Header, folded
from featwalk._cli.files.sheet import Cells, Sheet, as_text, is_number
from featwalk._cli.files.workbook import XLS_START, ZIP_START, read_workbook
from featwalk._data.table.text import MARKS, as_mask
from featwalk._utils.checks import InputError, check_count, check_option, counted, listing

_BY_PANDAS = "Convert it, as with pandas.{}.to_parquet(NEW)."
_SAVE = "Save the table as CSV or Parquet."
# Formats that are not read: how their files start, and what to do with them.
_OTHER_FORMATS = {
    "a Stata file": (
        rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
        _BY_PANDAS.format("read_stata(FILE)"),
    ),
    "an SPSS file": (rb"\$FL[23]@|(?s:.*)SPSS PORT FILE", "Convert it: in SPSS, save it as CSV."),
    "a SAS file": (
        rb"\0{12}\xc2\xea\x81\x60",
        _BY_PANDAS.format("read_sas(FILE, encoding='infer')"),
    ),
    "a SAS transport file": (
        rb"HEADER RECORD\*{7}LIB",
        _BY_PANDAS.format("read_sas(FILE, format='xport', encoding='latin1')"),
    ),
    "an R data file": (rb"RD[AX][23]\n|X\n\0\0\0", "In R, save it with write.csv()."),
    "a Feather file": (rb"ARROW1\0|FEA1\0", _BY_PANDAS.format("read_feather(FILE)")),
    "an HDF5 file": (rb"\x89HDF\r\n", _SAVE),
    "a MATLAB file": (rb"MATLAB \d\.\d MAT-file", "In MATLAB, save it with writetable()."),
    "a NumPy file": (rb"\x93NUMPY", _SAVE),
    "a Python pickle": (rb"\x80\x02[\]}(c]|\x80[\x04\x05]\x95", _SAVE),
    "an SQLite database": (rb"SQLite format 3\0", "Export the table as CSV."),
    "a bzip2, xz, Zstandard or 7z archive": (
        rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
        "Unpack it.",
    ),
}


def open_table(
    file: File, known_name: str, content: Content | None = None, may_stream: bool = False
) -> Sheet | LibsvmFile:
    """``known_name`` is a column's name, by which the header is found.

    To open a file twice, pass its ``content``, since a pipe gives its bytes only once. Unless
    it ``may_stream``, a file that cannot fit in memory is refused unread.
    """
    _check_flags(file)
    content = content or Content(file.path)
    for form, (start, remedy) in _OTHER_FORMATS.items():
        if re.match(start, content.first_bytes):
            raise InputError(f"{file.name} is {form}, which featwalk does not read. {remedy}")
    is_workbook = content.first_bytes.startswith((ZIP_START, XLS_START))
    is_parquet = content.first_bytes.startswith(PARQUET_START)
    if file.sheet is not None and not is_workbook:
        raise InputError(f"--sheet is for workbooks, and {file.name} is none.")
    if file.libsvm and (is_workbook or is_parquet):
        raise InputError(f"--libsvm is for text, and {file.name} is none.")
    if is_workbook:
        return read_workbook(content.read(), file, known_name)
    if is_parquet:
        _refuse_no_header(file, "Parquet")
        return read_parquet(content, starts_with_index=bool(file.transpose or file.target_file))
    text = Text.of(content, file.encoding, is_streamed=may_stream and not file.libsvm)
    if file.libsvm:
        return read_libsvm(text)
    if is_arff(text):
        _refuse_no_header(file, "ARFF")
        check_bytes(text.n_bytes)
        return read_arff(text)
    if not file.no_header and looks_like_libsvm(text):
        raise InputError(
            f"{file.name} looks like libsvm's format. Add --libsvm: the first number of each line "
            "is then the target, under whichever name --target gives it."
        )
    return read_csv(text, file, known_name)


def _check_flags(file: File) -> None:
    if file.decimal is not None:
        check_option("--decimal", file.decimal, MARKS)
    if file.date_order is not None:
        check_option("--date-order", file.date_order, LAYOUTS_BY_ORDER)
    if file.first_year is not None:
        check_count("--first-year", file.first_year, 1000, 9000)
    if file.libsvm and (file.transpose or file.no_header or file.target_file):
        raise InputError("--libsvm cannot go with --transpose, --no-header or --target-file.")


def _refuse_no_header(file: File, form: str) -> None:
    if file.no_header:
        raise InputError(f"--no-header is not for {form}, which always names its columns.")


def with_target_file(sheet: Sheet, file: File, target: str) -> Sheet:
    """Add the second table's columns. They are no features unless a flag says so.

    Rows are matched by the names in the sheet's first column. A file of only the target, with a
    header or without, is matched by the order of its rows.
    """
    own_names = Header(sheet.names)
    if own_names.has(target):
        raise InputError(f"The table has a column {target!r} itself. Leave out --target-file.")
    row_names = sheet.first_column()
    columns, target = _read_columns(file, target, n_rows=len(row_names))
    key = _key(columns, target, row_names, file)
    if key is None:
        rows = pa.array(np.arange(len(row_names)))
        note = f"Took {target!r} from {file.name}, in the order of the rows."
    else:
        _check_row_names(row_names, sheet.names[0], key, file)
        rows = pc.index_in(row_names, columns[key])
        note = f"Took {target!r} from {file.name}, matching the rows by {key!r}."
    width = len(sheet.header)
    added = dict(enumerate((name for name in columns if not own_names.has(name)), width))

    def read(places: Collection[int]) -> Cells:
        cells = sheet.read([place for place in places if place < width])
        for place in added.keys() & places:
            cells.columns[place] = pa.chunked_array([columns[added[place]].take(rows)])
        return cells

    set_aside = {*sheet.set_aside, *added, *([] if key is None else [0])}
    header = [*sheet.header, *added.values()]
    joined = replace(sheet, header=header, read=read, stream=None, set_aside=set_aside)
    return joined.with_note(note)


def _read_columns(file: File, target: str, n_rows: int) -> tuple[dict[str, pa.Array], str]:
    """The cells of each column, and the target's name as this file spells it."""
    try:
        sheet = open_table(file, target)
        assert isinstance(sheet, Sheet)
        header = Header(sheet.names)
        if len(sheet.names) == 1 and not header.has(target):
            cells = pa.concat_arrays([pa.array(sheet.names), sheet.first_column()])
            if len(cells) == n_rows:  # So its first line is no header.
                return {target: cells}, target
        target = header.one(target, "--target")
        header.refuse_repeats([target], "Give each column its own name.")
        columns = sheet.read(range(len(sheet.names))).columns
    except InputError as error:
        raise InputError(f"In --target-file {file.name}: {error}") from None
    texts = (pc.utf8_trim_whitespace(as_text(cells)) for cells in columns.values())
    return dict(zip(sheet.names, texts, strict=True)), target


def _check_row_names(row_names: pa.Array, name: str, key: str, file: File) -> None:
    """A feature of small whole numbers would match any file whose rows are numbered."""
    are_numbers = all(map(is_number, row_names.drop_null().to_pylist()))
    has_repeats = len(pc.unique(row_names)) < len(row_names)
    if are_numbers and has_repeats and folded(name) != folded(key):
        raise InputError(
            f"The table's first column, {name!r}, repeats its numbers, so they may not name its "
            f"rows. If they do, call it {key!r}, as {file.name} does. To match the rows by their "
            "order, give a file of only the target."
        )


def _key(columns: dict[str, pa.Array], target: str, row_names: pa.Array, file: File) -> str | None:
    """The column that holds most of the rows' names, or None to go by the order of the rows."""
    n_rows = len(columns[target])
    if len(columns) == 1:
        if n_rows != len(row_names):
            raise InputError(
                f"{file.name} has {counted(n_rows, 'row')}, but the table has {len(row_names):,}. "
                "Give it a column with the rows' names."
            )
        return None
    names = pc.unique(row_names.drop_null())
    n_matches = {
        name: int(as_mask(pc.is_in(names, cells)).sum())
        for name, cells in columns.items()
        if name != target
    }
    key = max(n_matches, key=n_matches.__getitem__)
    if n_matches[key] <= min(n_rows, len(row_names)) / 2:
        raise InputError(
            f"No column of {file.name} holds the names of the table's rows, which are "
            f"{listing(row_names.to_pylist(), 3)}."
        )
    counts = pc.value_counts(columns[key].drop_null())
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise InputError(f"{file.name} has several rows for {listing(repeated.to_pylist())}.")
    return key
