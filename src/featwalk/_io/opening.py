"""From a path to a file of a known format. The content decides, not the name."""

from dataclasses import dataclass, replace

from featwalk._core.checks import InputError, check_count, check_option
from featwalk._core.table.text import MARKS, MISSING
from featwalk._io.arff_file import is_arff, read_arff
from featwalk._io.content import Content, Text
from featwalk._io.csv_file import CsvFile
from featwalk._io.dates import LAYOUTS_BY_ORDER
from featwalk._io.file import File
from featwalk._io.header import column_names
from featwalk._io.libsvm_file import looks_like_libsvm
from featwalk._io.parquet_file import PARQUET_START, ParquetFile
from featwalk._io.sheet import Sheet, numbering_repeats, transposed
from featwalk._io.workbook import XLS_START, ZIP_START, read_workbook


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
