"""Infer the type of each column of a sheet: numbers, dates or categories.

A cell that could be read in two ways is never guessed at in silence. It gets an error or a warning
that names its line, and the flag that settles it.
"""

import unicodedata
from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.dates import Dates, read_dates, read_declared_dates
from featwalk._cli.files.file import File
from featwalk._cli.files.parquet_file import as_quantities, is_nested
from featwalk._cli.files.roles import Roles
from featwalk._cli.files.sheet import Cells, Sheet, SheetColumn, as_text
from featwalk._data.table.integers import exceeds_float_precision
from featwalk._data.table.text import (
    CLEARLY_DECIMAL,
    MARKS,
    MAX_OBVIOUS_CATEGORIES,
    MAX_STRAY_SHARE,
    MISSING,
    TextColumn,
    as_mask,
    matching,
)
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, warn

KINDS = ("number", "date", "category", "ordered")  # A duration is a number of seconds.
# A column with many distinct values is also mostly numeric if only one in this many is text.
DISTINCT_PER_STRAY = 5
# Short columns are read together up to this many cells, if that is at least this many columns.
CELLS_PER_BATCH = 2**18
MIN_BATCH_SIZE = 20
_INTEGER = r"^\s*[-+]?0*[1-9]\d*\s*$"  # Other than zero.
# All but #N/A, which stands for a missing value.
_SPREADSHEET_ERROR = r"^#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!)$"


class ColumnType(NamedTuple):
    """What was inferred of a column: enough to read other rows of it in the same way."""

    kind: str  # One of KINDS.
    decimal: str = "point"  # This and the next two are as the flags of those names.
    date_order: str | None = None
    first_year: int | None = None


class Inferred(NamedTuple):
    """By the columns' names."""

    columns: dict[str, pa.Array]  # Floats, timestamps, durations or dictionaries of categories.
    types: dict[str, ColumnType]


def infer_columns(
    sheet: Sheet, cells: Cells, places: Mapping[str, int], roles: Roles, file: File
) -> Inferred:
    """To save memory, this takes the text out of ``cells`` as it goes."""
    inference = _Inference(sheet, cells, roles, file)
    plain = inference.read_in_batches(places)
    columns = {
        at: inference.infer_column(name, at) for name, at in places.items() if at not in plain
    }
    if inference.doubts_batches:
        plain = {at: inference.infer_column(name, at) for name, at in places.items() if at in plain}
    return inference.finish(columns | plain, places)


def infer_from_samples(
    sheet: Sheet, samples: Mapping[int, Cells], places: Mapping[str, int], roles: Roles, file: File
) -> Inferred:
    """As `infer_columns`, where each column has a sample of its own rows."""
    inference = _Inference(sheet, Cells({}, np.zeros(0, np.intp)), roles, file)
    columns = {}
    for name, place in places.items():
        inference.cells = Cells(dict(samples[place].columns), samples[place].lines)
        columns[place] = inference.infer_column(name, place)
    return inference.finish(columns, places)


def texts_of(cells: pa.ChunkedArray) -> pa.Array:
    texts = as_text(cells)
    return pc.ascii_capitalize(texts) if pa.types.is_boolean(cells.type) else texts


def kind_of(column: pa.Array) -> str:
    if pa.types.is_dictionary(column.type):
        return "ordered" if column.type.ordered else "category"
    return "date" if pa.types.is_timestamp(column.type) else "number"


def is_categorical(column: pa.Array) -> bool:
    """Ordered categories count as numbers, since they are split by their order."""
    return kind_of(column) == "category"


def is_missing(column: pa.Array) -> Mask:
    return np.isnan(column.to_numpy()) if column.type == pa.float64() else as_mask(column.is_null())


class _Inference:
    """A sheet's columns are read together, as one's ``0,5`` tells what another's ``1.234`` is."""

    def __init__(self, sheet: Sheet, cells: Cells, roles: Roles, file: File) -> None:
        self._sheet = sheet
        self.cells = cells
        self._roles = roles
        self._file = file
        self._named_categorical = set(roles.categorical)
        self._labels = {*roles.outcomes, *roles.grouping}  # A typo in these is an error.
        self._proven_marks: set[str] = set()  # Some column cannot be read without them.
        self._takes_points = False  # Whether a batch took a point for decimal without proof.
        self._marks: dict[str | int, str] = {}  # By the column's name, or by its place in a batch.
        self._dates: dict[str, Dates] = {}

    def finish(self, columns: dict[int, Any], places: Mapping[str, int]) -> Inferred:
        """Settle the columns that had to wait for the others."""
        inferred = Inferred({}, {})
        for name, place in places.items():
            column = columns.pop(place)
            column = self.settle(column) if isinstance(column, SheetColumn) else column
            mark = self._marks.get(name) or self._marks.get(place)
            flags = self._dates[name][1:] if name in self._dates else ()
            decimal = "comma" if mark == "," else "point"
            inferred.columns[name] = column
            inferred.types[name] = ColumnType(kind_of(column), decimal, *flags)
        return inferred

    @property
    def doubts_batches(self) -> bool:
        """Whether one took ``1.234`` for a fraction, though a decimal comma was found or given."""
        return self._takes_points and ("," in self._proven_marks or self._file.decimal == "comma")

    def read_in_batches(self, places: Mapping[str, int]) -> dict[int, pa.Array]:
        """The short columns of plain numbers, which are far quicker to read as one long column."""
        batch_size = CELLS_PER_BATCH // max(1, len(self.cells.lines))
        sheet = self._sheet
        declared = {*sheet.categorical, *sheet.date_formats, *range(len(sheet.schema or ()))}
        named = {*self._named_categorical, *self._roles.special}
        others = [at for name, at in places.items() if at not in declared and name not in named]
        plain: dict[int, pa.Array] = {}
        if min(batch_size, len(others)) >= MIN_BATCH_SIZE:
            for start in range(0, len(others), batch_size):
                plain |= self._read_batch(others[start : start + batch_size])
        return plain

    def _read_batch(self, places: list[int]) -> dict[int, pa.Array]:
        """Any column that may need a message is left to `infer_column`."""
        chunks = [chunk for place in places for chunk in self.cells.columns[place].chunks]
        batch = TextColumn(as_text(pa.chunked_array(chunks, pa.string())))
        mark = min(batch.punctuation, default=".")
        if not batch.is_plain or mark == self._sheet.separator:
            return {}
        numbers = batch.numbers(mark)
        if exceeds_float_precision(numbers) or batch.are_padded().any():
            return {}

        def have(pattern: str) -> Mask:
            return np.asarray(matching(batch.cells, pattern).reshape(len(places), -1).any(axis=1))

        is_clear = have(CLEARLY_DECIMAL) if batch.punctuation else np.ones(len(places), bool)
        if batch.punctuation and is_clear.any():
            self._proven_marks.add(mark)
        if mark == "." and not is_clear.all():
            self._takes_points = True
            is_clear |= self._sheet.separator == "," or ~have(_INTEGER)
        if not is_clear.all():
            is_clear |= ~have("[.,]")
        height = len(self.cells.lines)
        floats = pa.array(numbers)
        self._marks |= dict.fromkeys(compress(places, is_clear), mark)
        return {
            places[at]: floats.slice(at * height, height)
            for at in np.flatnonzero(is_clear).tolist()
        }

    def infer_column(self, name: str, place: int) -> pa.Array | SheetColumn:
        """The typed column, or its text if the other columns must settle its decimal mark."""
        sheet = self._sheet
        cells = self.cells.columns.pop(place)
        if len(cells) > CELLS_PER_BATCH:  # Arrow would hold on to the memory of the earlier text.
            pa.default_memory_pool().release_unused()
        is_declared = place in sheet.categorical and name != self._roles.time
        if cells.type != pa.string():
            typed = self._from_parquet(name, cells, is_declared, place in sheet.ordered)
            if typed is not None:
                return typed
        texts = texts_of(cells)
        if is_declared:
            return _as_categories(self._column(name, texts, sheet.missing))
        if self._holds_codes(name, place, texts):
            return self._categories(name, texts)

        column = self._column(name, texts, MISSING)
        if place in sheet.date_formats:
            layout = sheet.date_formats[place]
            return as_dates(column, read_declared_dates(column, layout, self._file))
        if column.marks:
            return self._numbers(column, has_points=place in sheet.decimal_points)
        _refuse_spreadsheet_errors(column, is_label=name in self._labels)
        dates = read_dates(column, self._file)
        if dates is not None:
            self._dates[name] = dates
            return as_dates(column, dates.seconds)
        _check_stray_text(column, is_declared_numeric=place in sheet.numeric)
        return self._categories(name, texts, None if sheet.has_types else column)

    def _column(self, name: str, texts: pa.Array, missing: list[str]) -> SheetColumn:
        return SheetColumn(name, texts, self.cells.lines, self._sheet.locate, missing)

    def _from_parquet(
        self, name: str, cells: pa.ChunkedArray, is_declared: bool, is_ordered: bool
    ) -> pa.Array | None:
        """None if the column is to be read as text."""
        if is_nested(cells.type):
            raise InputError(f"Column {name!r} holds lists or structs. Unpack it into columns.")
        if name in self._named_categorical and name not in self._roles.special:
            return None
        if is_ordered and name not in self._roles.outcomes:
            is_dictionary = pa.types.is_dictionary(cells.type)
            return cells.combine_chunks() if is_dictionary else as_quantities(cells)
        return None if is_declared else as_quantities(cells)

    def _holds_codes(self, name: str, place: int, texts: pa.Array) -> bool:
        """Whether it is categorical even if it spells numbers, as a few that Parquet holds do."""
        if name in self._named_categorical or name in self._roles.grouping:
            return True
        schema = self._sheet.schema
        is_parquets = schema is not None and place < len(schema) and name != self._roles.time
        return is_parquets and len(pc.unique(texts)) <= MAX_OBVIOUS_CATEGORIES

    def _categories(
        self, name: str, texts: pa.Array, column: SheetColumn | None = None
    ) -> pa.Array:
        column = column or self._column(name, texts, self._sheet.missing)
        _check_spellings(column, is_label=name in self._labels)
        return _as_categories(column)

    def _numbers(self, column: SheetColumn, has_points: bool) -> pa.Array | SheetColumn:
        has_commas_between = self._sheet.separator == ","
        if len(column.marks) == 1:
            (mark,) = column.marks
            # 1.000.000 proves a decimal comma without showing one.
            if mark in column.punctuation or not has_commas_between:
                self._proven_marks.add(mark)
            if mark == "," and has_commas_between and self._file.decimal != "comma":
                warn(
                    "reading",
                    f"{column.at(~column.fits('.'))} is read as a number whose decimal mark is a "
                    "comma. If it is a code or a list, use --categorical; if not, --decimal comma "
                    "says so.",
                )
            return self._read_with(mark, column)
        if has_points or not column.punctuation:
            return self._read_with(".", column)
        return self._read_with(MARKS[self._file.decimal], column) if self._file.decimal else column

    def settle(self, column: SheetColumn) -> pa.Array:
        """Read a column of numbers such as ``1.234``, once the others have been seen."""
        proven = self._proven_marks
        has_commas_between = self._sheet.separator == ","
        # Between commas, a quoted "1,2" is as likely a list as a number, and proves less.
        possible = proven | {"."} if has_commas_between else proven
        # What writes 999 would write 2.5 and not 2.500, unless that is two and a half thousand.
        has_integers = not has_commas_between and column.matches(_INTEGER).any()
        # With no integer beside it, to take 1.200 for 1200 would only rescale the column.
        is_harmless = column.is_plain and not proven and not has_integers
        if column.punctuation == {"."} and ("." in proven or is_harmless):
            possible = {"."}
        if len(possible) != 1:
            raise InputError(
                f"{column.at(column.matches('[.,]'))} could have a decimal mark or a thousands "
                "separator. Give --decimal point or --decimal comma, or name any codes with "
                "--categorical."
            )
        (mark,) = possible
        if has_integers and (ends_in_zero := column.matches(rf"[{mark}]\d\d0$")).any():
            warn(
                "reading",
                f"{column.at(ends_in_zero)} is read as a decimal, as in the other columns. "
                "If it has a thousands separator, say which mark is decimal with --decimal.",
            )
        return self._read_with(mark, column)

    def _read_with(self, mark: str, column: SheetColumn) -> pa.Array:
        self._marks[column.name] = mark
        numbers = column.numbers(mark)
        check_units(column, numbers)
        integers = _long_integers(column, numbers)
        if integers is None:
            _warn_of_merged_codes(column, numbers)
            return pa.array(numbers)
        if column.name == self._roles.time:  # Only their order matters.
            ranks = np.unique(np.array(integers, object), return_inverse=True)[1]
            return pa.array(column.by_row(ranks))
        return _as_categories(column)


def _as_categories(column: SheetColumn) -> pa.Array:
    if not len(column.texts):
        return pa.array(np.full(len(column.cells), np.nan))
    return as_dictionary(column)


def as_dictionary(column: SheetColumn) -> pa.Array:
    categories = pa.array(_spellings(column), pa.string()).dictionary_encode()
    return categories.take(pa.array(column.codes, mask=column.codes < 0))


def _spellings(column: SheetColumn) -> list[str]:
    """Neither runs of spaces nor Unicode's two ways to write an accent make a new category."""
    texts = column.texts.to_pylist()
    return [unicodedata.normalize("NFC", " ".join(text.split())) for text in texts]


def as_dates(column: SheetColumn, seconds: Floats) -> pa.Array:
    microseconds = column.by_row(np.rint(seconds * 1e6).astype(np.int64), 0)
    return pa.array(microseconds, pa.timestamp("us"), mask=column.codes < 0)


def _long_integers(column: SheetColumn, numbers: Floats) -> list[int] | None:
    """Each distinct text as an integer, if floats would merge some of them, as with long codes."""
    if not exceeds_float_precision(numbers):
        return None
    if not matching(column.bare_texts, r"^[-+]?\d{1,1000}$").all():
        return None
    integers = list(map(int, column.bare_texts.to_pylist()))
    return integers if len(set(integers)) > len(np.unique(numbers[~column.is_missing])) else None


def check_units(column: SheetColumn, numbers: Floats) -> None:
    """Units are dropped, so a column must have only one."""
    units = column.units(numbers)
    if not units:
        return
    unit = next(iter(units))
    lacks_it = ~units[unit] & (np.abs(numbers) > 0)
    if not lacks_it.any():
        return
    problem = f"{column.at(lacks_it)} is not in {unit}, as other cells are"
    if len(units) > 1 or unit == "%":
        raise InputError(
            f"{problem}. Give the column one unit, or name it with --categorical or --ignore."
        )
    warn("reading", f"{problem}; it is read as if it were.")


def _warn_of_merged_codes(column: SheetColumn, numbers: Floats) -> None:
    """``007`` and ``7`` are one number, but they may be two codes."""
    if (column.is_plain and column.punctuation) or not (is_padded := column.are_padded()).any():
        return
    is_merged = is_padded & np.isin(numbers, numbers[column.matches(r"^(0|[1-9]\d*)$")])
    if is_merged.any():
        warn(
            "reading",
            f"{column.at(is_merged)} is read as {numbers[is_merged][0]:.0f}, which other "
            "cells hold too. If these are different codes, name the column with --categorical.",
        )


def _refuse_spreadsheet_errors(column: SheetColumn, is_label: bool) -> None:
    """A formula that failed is no value. Among the categories of a feature it does no harm."""
    is_error = column.by_row(matching(column.texts, _SPREADSHEET_ERROR), False)
    are_numbers = any((column.fits(mark) | is_error).all() for mark in MARKS.values())
    if is_error.any() and (is_label or (are_numbers and not (is_error | column.is_missing).all())):
        raise InputError(
            f"{column.at(is_error)} is a spreadsheet's error, and not a number or a label. "
            "Fix the formula or empty such cells, or leave the column out with --ignore."
        )


def _check_stray_text(column: SheetColumn, is_declared_numeric: bool) -> None:
    """A little text among numbers may be a typo or a code, and only the user knows which."""
    is_stray = ~column.fits(".") & ~column.fits(",")
    if not is_stray.any():
        raise InputError(
            f"{column.at(~column.fits('.'))} has a decimal comma, but other cells a point. "
            "Give the column one mark, or name it with --categorical or --ignore."
        )
    share = is_stray.sum() / np.sum(~column.is_missing)
    n_strays = len(np.unique(column.codes[is_stray]))
    is_varied = len(column.texts) > max(MAX_OBVIOUS_CATEGORIES, DISTINCT_PER_STRAY * n_strays)
    if share <= MAX_STRAY_SHARE or is_varied or (is_declared_numeric and share < 1):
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


def _check_spellings(column: SheetColumn, is_label: bool) -> None:
    """``Yes`` or ``yes.`` beside ``yes`` is probably a typo. In a label, the first is an error."""
    spellings: dict[str, str] = {}
    for index, text in enumerate(_spellings(column)):
        gist = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        earlier = spellings.setdefault(gist, text)
        if earlier == text:
            continue
        is_by_case = earlier.casefold() == text.casefold()
        how = "case" if is_by_case else "a full stop or the form of its letters"
        problem = f"{column.at_text(index)} differs from {earlier!r} only by {how}"
        if is_label and is_by_case:
            raise InputError(f"{problem}. Spell each label one way.")
        warn("reading", f"{problem}; they count as two categories.")
        return
