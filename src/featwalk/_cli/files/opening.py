"""From a path to a file of a known format. The content decides, not the name."""

import re
from dataclasses import dataclass, replace

from featwalk._cli.files.arff_file import is_arff, read_arff
from featwalk._cli.files.content import Content, Text
from featwalk._cli.files.csv_file import CsvFile
from featwalk._cli.files.dates import LAYOUTS_BY_ORDER
from featwalk._cli.files.file import File
from featwalk._cli.files.header import column_names
from featwalk._cli.files.libsvm_file import looks_like_libsvm
from featwalk._cli.files.parquet_file import PARQUET_START, ParquetFile
from featwalk._cli.files.sheet import Sheet, numbering_repeats, transposed
from featwalk._cli.files.workbook import XLS_START, ZIP_START, read_workbook
from featwalk._data.table.text import MARKS, MISSING
from featwalk._utils.checks import InputError, check_count, check_option

_BY_PANDAS = "Convert it, as with pandas.{}.to_parquet(NEW)."
# Formats that are not read: how their files start, their names, and what to do.
_OTHER_FORMATS = [
    (
        rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
        "a Stata file",
        _BY_PANDAS.format("read_stata(FILE)"),
    ),
    (rb"\$FL[23]@|(?s:.*)SPSS PORT FILE", "an SPSS file", "Convert it: in SPSS, save it as CSV."),
    (
        rb"\0{12}\xc2\xea\x81\x60",
        "a SAS file",
        _BY_PANDAS.format("read_sas(FILE, encoding='infer')"),
    ),
    (
        rb"HEADER RECORD\*{7}LIB",
        "a SAS transport file",
        _BY_PANDAS.format("read_sas(FILE, format='xport', encoding='latin1')"),
    ),
    (rb"RD[AX][23]\n|X\n\0\0\0", "an R data file", "In R, save it with write.csv()."),
    (rb"ARROW1\0|FEA1\0", "a Feather file", _BY_PANDAS.format("read_feather(FILE)")),
    (rb"\x89HDF\r\n", "an HDF5 file", "Save the table as CSV or Parquet."),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "In MATLAB, save it with writetable()."),
    (rb"\x93NUMPY", "a NumPy file", "Save the table as CSV or Parquet."),
    (
        rb"\x80\x02[\]}(c]|\x80[\x04\x05]\x95",
        "a Python pickle",
        "Save the table as CSV or Parquet.",
    ),
    (rb"SQLite format 3\0", "an SQLite database", "Export the table as CSV."),
    (
        rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
        "a bzip2, xz, Zstandard or 7z archive",
        "Unpack it.",
    ),
]


@dataclass(frozen=True)
class LibsvmFile:
    text: Text


Opened = CsvFile | ParquetFile | LibsvmFile | Sheet


def open_table(file: File, known_name: str, content: Content | None = None) -> Opened:
    """``known_name`` is a column's name, by which the header is found.

    To open a file twice, pass its ``content``, since a pipe gives its bytes only once.
    """
    _check_flags(file)
    content = content or Content(file.path)
    for start, form, remedy in _OTHER_FORMATS:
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
        return ParquetFile(content)
    text = Text.of(content, file.encoding)
    if file.libsvm:
        return LibsvmFile(text)
    if is_arff(text):
        _refuse_no_header(file, "ARFF")
        return read_arff(text)
    if not file.no_header and looks_like_libsvm(text):
        raise InputError(
            f"{file.name} looks like libsvm's format. Add --libsvm: the first number of each line "
            "is then the target, under whichever name --target gives it."
        )
    return CsvFile(text, file, known_name)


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


def as_sheet(opened: CsvFile | ParquetFile | Sheet, file: File) -> Sheet:
    """The table's cells as text, with a variable in each column."""
    if isinstance(opened, CsvFile):
        sheet = opened.sheet(missing=() if file.transpose else MISSING)
    elif isinstance(opened, ParquetFile):
        sheet = opened.sheet()
    else:
        sheet = opened
    if not file.transpose:
        return sheet
    sheet = transposed(sheet)
    names = column_names(sheet.header)
    distinct = numbering_repeats(names)
    renamed = [new for old, new in zip(names, distinct, strict=True) if old != new]
    if renamed:
        sheet = sheet.with_note(f"Numbered the rows that repeat a name, such as {renamed[0]!r}.")
    header = [new if old.strip() else "" for old, new in zip(sheet.header, distinct, strict=True)]
    return replace(sheet, header=header)
