"""Decide what a sheet's columns hold: numbers, dates or categories. Never guess in silence."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.categories import Column, check_spellings, read_categories
from featwalk._cli.files.dates import read_dates, read_declared_dates
from featwalk._cli.files.file import File
from featwalk._cli.files.limits import check_cells
from featwalk._cli.files.numbers import Numerals
from featwalk._cli.files.plain_numbers import PlainColumn, read_block
from featwalk._cli.files.sheet import Block, Sheet, as_mask
from featwalk._cli.files.text_column import TextColumn, cell_at
from featwalk._data.table.text import MARKS, MISSING, tidied
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError, warn

# A column is taken for numbers with a typo if text has at most this share of its cells,
MAX_STRAY_SHARE = 0.1
# or if it has over this many distinct values,
MIN_DISTINCT_NUMBERS = 20
# and this many for each one that is text.
DISTINCT_PER_STRAY = 5
# All but #N/A, which stands for a missing value.
SPREADSHEET_ERRORS = [
    "#REF!",
    "#DIV/0!",
    "#VALUE!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
]


@dataclass(frozen=True)
class Wanted:
    """The columns to read, by their places in the sheet."""

    names: dict[int, str]
    target: int | None = None  # Rows without it are skipped: a footer has no say in the types.
    time: int | None = None
    as_text: Collection[int] = ()  # Categories, even if they look like numbers.
    strict: Collection[int] = ()  # Categories that differ only by case are an error in these.


class ColumnReader:
    """Reads a sheet's columns together, since one's ``0,5`` tells what another's ``1.234`` is."""

    def __init__(self, sheet: Sheet, wanted: Wanted, file: File) -> None:
        self._sheet = sheet
        self._wanted = wanted
        self._file = file
        self._as_text = {*wanted.as_text, *sheet.categorical}
        self._cells: dict[int, list[pa.Array]] = {}  # Of the columns whose text is kept.
        self._lines: Indices = np.zeros(0, np.intp)
        self.n_skipped = 0  # Rows without a target.
        # (wanted column, row) It becomes the table, so the numbers are never copied.
        self.matrix = np.empty((len(wanted.names), sheet.expected_rows))

    def read(self) -> dict[str, Column]:
        plain = self._first_pass()
        numerals = self._numerals(self._wanted.names.keys() - plain.keys() - self._as_text)
        proven = self._proven_marks(plain, numerals)
        unsure = [place for place, column in plain.items() if not self._is_sure(column, proven)]
        numerals |= self._numerals(unsure)

        columns = {}
        for index, (place, name) in enumerate(self._wanted.names.items()):
            if place in self._as_text:
                column = self._categories(place)
            elif place in numerals:
                column = self._from_text(place, numerals.pop(place), proven)
            else:
                column = self._from_plain(plain[place])
            self._cells.pop(place, None)
            self.matrix[index] = column.values
            columns[name] = Column(self.matrix[index], column.categories, column.is_date)
        return columns

    def _blocks(self) -> Iterator[Block]:
        self.n_skipped = 0
        missing = [""] if self._sheet.has_nulls else MISSING
        for block in self._sheet.blocks():
            if self._wanted.target is not None:
                has_target = as_mask(tidied(block.columns[self._wanted.target], missing).is_valid())
                self.n_skipped += int(np.sum(~has_target))
                block = block.where(has_target)
            if len(block.lines):
                yield block

    def _first_pass(self) -> dict[int, PlainColumn]:
        """Return the columns of plain numbers. Keep the text of those that start otherwise."""
        never_plain = {*self._as_text, *self._sheet.date_formats}
        columns = [
            PlainColumn(place, index, is_plain=place not in never_plain)
            for index, place in enumerate(self._wanted.names)
        ]
        lines = [self._lines]
        n_rows = 0
        for block in self._blocks():
            end = n_rows + len(block.lines)
            check_cells(end * len(columns))
            if end > self.matrix.shape[1]:
                self.matrix = np.pad(self.matrix, [(0, 0), (0, end)], "empty")
            read_block(block, columns, out=self.matrix[:, n_rows:end])
            if not n_rows:
                self._cells = {column.place: [] for column in columns if not column.is_plain}
            for place, pieces in self._cells.items():
                pieces.append(block.columns[place])
            lines.append(block.lines)
            n_rows = end
        self.matrix = self.matrix[:, :n_rows]
        self._lines = np.concatenate(lines)
        return {column.place: column for column in columns if column.is_plain}

    def _numerals(self, places: Collection[int]) -> dict[int, Numerals]:
        """This takes another pass over the sheet, if some column's text was not kept."""
        lacking: dict[int, list[pa.Array]] = {p: [] for p in places if p not in self._cells}
        for block in self._blocks() if lacking else ():
            for place, pieces in lacking.items():
                pieces.append(block.columns[place])
        self._cells |= lacking
        return {place: Numerals(self._text_column(place, MISSING)) for place in places}

    def _text_column(self, place: int, missing: list[str]) -> TextColumn:
        return TextColumn.of(
            name=self._wanted.names[place],
            cells=pa.chunked_array(self._cells.get(place, []), pa.string()),
            missing=missing,
            lines=self._lines,
            row_word=self._sheet.row_word,
        )

    def _proven_marks(
        self, plain: dict[int, PlainColumn], numerals: dict[int, Numerals]
    ) -> set[str]:
        """The decimal marks that some column cannot be read without, or the one the user gave."""
        if self._file.decimal:
            return {MARKS[self._file.decimal]}
        proven = {column.mark for column in plain.values() if column.mark and column.proof}
        for column in numerals.values():
            if len(column.marks) == 1:
                (mark,) = column.marks
                # 1.000.000 proves a decimal comma without showing one.
                if column.has(mark).any() or self._sheet.separator != ",":
                    proven.add(mark)
        return proven

    def _possible_marks(self, proven: set[str]) -> set[str]:
        """Between commas, a quoted "1,2" is as likely a list as a number, and proves less."""
        if self._sheet.separator == "," and not self._file.decimal:
            return proven | {"."}
        return proven

    def _is_sure(self, column: PlainColumn, proven: set[str]) -> bool:
        """Whether the column's mark is decimal beyond doubt, as the first pass took it to be."""
        if column.mark is None or column.proof:
            return True
        if column.mark == "." and column.place in self._sheet.decimal_points:
            return True
        if column.has_integer and self._sheet.separator != "," and not self._file.decimal:
            return False
        if column.mark == ",":
            return self._possible_marks(proven) == {","}
        # Without a whole number beside it, taking 1.200 for 1200 would only rescale the column.
        return "." in proven or "," not in proven

    def _from_plain(self, column: PlainColumn) -> Column:
        if column.mark == "," and column.proof:
            line, text = column.proof
            name = self._wanted.names[column.place]
            self._warn_of_comma(cell_at(name, f"{self._sheet.row_word} {line}", text))
        return Column(self.matrix[column.index])

    def _warn_of_comma(self, cell: str) -> None:
        if self._sheet.separator == "," and self._file.decimal != "comma":
            warn(
                "reading",
                f"{cell} is read as a number whose decimal mark is a comma. If it is a code or a "
                "list, use --categorical; if not, --decimal comma says so.",
            )

    def _from_text(self, place: int, numerals: Numerals, proven: set[str]) -> Column:
        column = numerals.column
        if place in self._sheet.date_formats:
            layout = self._sheet.date_formats[place]
            return Column(
                column.by_row(read_declared_dates(column, layout, self._file)), is_date=True
            )
        if numerals.marks:
            return self._numbers(place, numerals, proven)
        _refuse_errors(numerals, is_strict=place in self._wanted.strict)
        seconds = read_dates(column, self._file)
        if seconds is not None:
            return Column(column.by_row(seconds), is_date=True)
        _check_stray_text(numerals, is_declared_numeric=place in self._sheet.numeric)
        return self._categories(place)

    def _numbers(self, place: int, numerals: Numerals, proven: set[str]) -> Column:
        column = numerals.column
        if numerals.marks == {","}:
            self._warn_of_comma(column.at(~numerals.fits["."]))
        preferred = {"."} if place in self._sheet.decimal_points else self._possible_marks(proven)
        if len(preferred) > 1 and "." in proven and not numerals.has(",").any():
            preferred = {"."}
        marks = numerals.marks & preferred or numerals.marks
        values = numerals.values(marks)
        if len(marks) == 1 and self._sheet.separator != "," and not self._file.decimal:
            numerals.warn_of_thousands(*marks)
        integers = numerals.exact_integers(values)
        if integers is None:
            numerals.warn_of_merged_codes(values)
            return Column(column.by_row(values))
        if place == self._wanted.time:  # Only their order matters.
            ranks = np.unique(np.array(integers, object), return_inverse=True)[1]
            return Column(column.by_row(ranks.astype(float)))
        return read_categories(column)

    def _categories(self, place: int) -> Column:
        column = self._text_column(place, [""] if self._sheet.has_nulls else MISSING)
        if not len(column.texts):
            return Column(np.full(len(self._lines), np.nan))
        if place not in self._sheet.categorical:
            check_spellings(column, is_strict=place in self._wanted.strict)
        return read_categories(column)


def _refuse_errors(numerals: Numerals, is_strict: bool) -> None:
    """A formula that failed is no value. Among categories it does no harm, unless ``is_strict``."""
    column = numerals.column
    is_error = as_mask(pc.is_in(column.texts, pa.array(SPREADSHEET_ERRORS)))
    are_numbers = any((fits | is_error).all() for fits in numerals.fits.values())
    if is_error.any() and (is_strict or (are_numbers and not is_error.all())):
        raise InputError(
            f"{column.at(is_error)} is a spreadsheet's error, and not a number or a label. "
            "Mend the formula or empty such cells, or leave the column out with --ignore."
        )


def _check_stray_text(numerals: Numerals, is_declared_numeric: bool) -> None:
    """A little text among numbers may be a slip or a code, and only the user knows."""
    column = numerals.column
    is_stray = ~numerals.fits["."] & ~numerals.fits[","]
    if not is_stray.any():
        at = column.at(~numerals.fits["."])
        raise InputError(
            f"{at} has a decimal comma, but other cells a point. "
            "Give the column one mark, or name it with --categorical or --ignore."
        )
    counts = column.counts()
    share = counts[is_stray].sum() / counts.sum()
    has_many_numbers = len(counts) > max(MIN_DISTINCT_NUMBERS, DISTINCT_PER_STRAY * is_stray.sum())
    if share <= MAX_STRAY_SHARE or has_many_numbers or (is_declared_numeric and share < 1):
        raise InputError(
            f"{column.at(is_stray)} is not a number, though most of the column is. "
            "Correct or empty such cells, or name the column with --categorical or --ignore."
        )
    if share < 0.5:
        warn(
            "reading",
            f"{column.at(is_stray)} is not a number, so the column is treated as categories, "
            "though most of it is numbers. If that means missing, empty such cells.",
        )
