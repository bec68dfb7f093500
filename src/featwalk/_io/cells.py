"""Decide what a grid's columns hold: numbers, dates or categories. Never guess in silence."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError
from featwalk._io.grid import Grid

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:[%s '’\xa0\u202f]\d{3})+|\d+)(?:\%s\d*)?|\%s\d+)(?:[eE][-+]?\d+)?"  # noqa: RUF001
)
NUMBER_WITH = {
    ".": re.compile(_NUMBER % (",", ".", ".")),
    ",": re.compile(_NUMBER % (".", ",", ",")),
}
_UNIT = re.compile(r"\s*[$€£¥%]\s*")
_DATE = re.compile(r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{1,4}\b|\d\d?:\d\d")
DAYS = ["%Y %m %d", "%Y %m", "%m %Y", ""] + [
    f"{day} {year}"
    for day in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d", "%b", "%B")
    for year in ("%Y", "%y")
]
TIMES = ["", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p"]


def blank_rows_without(target: str, grid: Grid) -> None:
    """They will be dropped, so a footer or a row of units must have no say in the types."""
    column = _Column(grid, grid.header.index(target))
    grid.cells[[text not in column.counts for text in column.cells.tolist()]] = ""


def type_columns(
    grid: Grid, features: list[str], labels: list[str], as_text: Collection[str]
) -> dict[str, NDArray[Any]]:
    """Floats for numbers and dates, objects for categories."""
    places = {name: index for index, name in enumerate(grid.header)}
    columns = {name: _Column(grid, places[name]) for name in labels + features}
    plain = {name: _plain_numbers(each.cells) for name, each in columns.items()}
    marks = _decimal_marks(grid, {n: c for n, c in columns.items() if n not in as_text}, plain)
    typed = {}
    for name, column in columns.items():
        numbers = plain[name]
        # Where a point may separate thousands, even 1.234 needs a second look.
        is_suspect = "," in marks.possible or (grid.separator == ";" and column.has_plain_integer())
        is_sure = "." in marks.proven or not is_suspect or not _has(column.cells, ".")
        if numbers is None or name in as_text or not is_sure:
            meanings = {} if name in as_text else column.quantities(marks.possible)
            dtype = float if meanings or not column.counts else object
            meanings = meanings or column.categories(name in labels)
            numbers = np.array([meanings.get(text) for text in column.cells.tolist()], dtype)
        typed[name] = numbers
    return typed


def _has(cells: NDArray[Any], mark: str) -> bool:
    return bool((np.strings.find(cells, mark) >= 0).any())


def _plain_numbers(cells: NDArray[Any]) -> Floats | None:
    cells = cells.copy()
    cells[cells == ""] = "nan"
    with suppress(ValueError):
        numbers = cells.astype(float)
        return None if _has(cells, "_") else numbers  # Python reads the code 1_2 as twelve.
    return None


def _bare(text: str) -> str:
    return re.sub(r"^\((.*)\)$", r"-\1", _UNIT.sub("", text)).replace("\u2212", "-")


def _marks_that_fit(texts: Collection[str]) -> set[str]:
    return {
        mark
        for mark, pattern in NUMBER_WITH.items()
        if all(pattern.fullmatch(_bare(text)) for text in texts)
    }


class _Marks(NamedTuple):
    proven: set[str]  # Some column can only be read with each. They settle the likes of 1,234.
    possible: set[str]


def _decimal_marks(
    grid: Grid, columns: dict[str, "_Column"], plain: dict[str, Floats | None]
) -> _Marks:
    proven: set[str] = set()
    has_comma = (plain[name] is None and _has(each.cells, ",") for name, each in columns.items())
    if grid.separator == ";" or any(has_comma):
        for name, column in columns.items():
            for mark in NUMBER_WITH.keys() - proven:
                # 1.000.000 proves a decimal comma without showing one.
                may_prove = _has(column.cells, mark) or (
                    plain[name] is None and grid.separator != ","
                )
                if may_prove and _marks_that_fit(column.counts) == {mark}:
                    proven.add(mark)
    # Between commas, a quoted "1,2" is as likely a list as a number.
    return _Marks(proven, proven | ({"."} if grid.separator == "," else set()))


class _Column:
    def __init__(self, grid: Grid, index: int) -> None:
        self._grid, self._index = grid, index
        self.cells = grid.cells[:, index]

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.cells.tolist())
        # Where the file declares its categories, one may well be called NA.
        missing = {""} if self._grid.declared.get(self._grid.header[self._index]) else MISSING
        return {text: n for text, n in counts.items() if text.casefold() not in missing}

    def has_plain_integer(self) -> bool:
        """Without one, taking 1.200 for 1200 would only rescale the column."""
        return bool(np.strings.isdigit(np.strings.lstrip(self.cells, "-0")).any())

    def quantities(self, marks: set[str]) -> dict[str, Any]:
        """The number that each distinct text stands for; nothing if they are categories."""
        if fits := _marks_that_fit(self.counts):
            if fits == {","} and self._grid.separator == ",":
                example = next(text for text in self.counts if _marks_that_fit([text]) == fits)
                warnings.warn(
                    f"{self._at(example)} is read as a number whose decimal mark is a comma. If it "
                    "is a code or a list, use --categorical.",
                    stacklevel=1,
                )
            return self._numbers(fits & marks or fits)
        if not (dates := self._dates()):
            self._refuse_stray_text()
        return dates

    def categories(self, are_labels: bool) -> dict[str, Any]:
        tidied = {text: " ".join(text.split()) for text in self.counts}
        if self._grid.declared:
            return tidied
        spellings: dict[str, str] = {}
        for text, tidy in tidied.items():
            if (other := spellings.setdefault(tidy.casefold(), tidy)) != tidy:
                problem = f"{self._at(text)} differs from {other!r} only by case"
                if are_labels:
                    raise InputError(f"{problem}. Spell each label one way.")
                warnings.warn(f"{problem}; they count as two categories.", stacklevel=1)
                break
        return tidied

    def _at(self, text: str) -> str:
        row = self.cells.tolist().index(text)
        return f"Column {self._grid.header[self._index]!r}, line {self._grid.lines[row]}: {text!r}"

    def _numbers(self, marks: set[str]) -> dict[str, float]:
        first, *others = [
            {
                text: float(re.sub(rf"[^-+\deE{mark}]", "", _bare(text)).replace(",", "."))
                for text in self.counts
            }
            for mark in sorted(marks)
        ]
        if unclear := [text for other in others for text in first if first[text] != other[text]]:
            raise InputError(
                f"{self._at(unclear[0])} could have a decimal mark or a thousands separator. "
                "Save numbers with decimal points only, and name any codes with --categorical."
            )
        return first

    def _dates(self) -> dict[str, float]:
        with suppress(ValueError):
            if all(text[4:5] == "-" for text in self.counts):
                return {text: _seconds(datetime.fromisoformat(text)) for text in self.counts}
        spaced = {text: re.sub(r"[-/., ]+", " ", text) for text in self.counts}
        readings = []
        for layout in (f"{day} {time}".strip() for day in DAYS for time in TIMES):
            with suppress(ValueError):
                readings.append(
                    {text: _seconds(datetime.strptime(s, layout)) for text, s in spaced.items()}
                )
        # Only the order of a column's values matters to the forest.
        if len({tuple(sorted(reading, key=reading.__getitem__)) for reading in readings}) > 1:
            unclear = next(text for text in spaced if readings[0][text] != readings[-1][text])
            raise InputError(
                f"{self._at(unclear)} could have the day or the month first. "
                "Save dates as YYYY-MM-DD."
            )
        unlike_dates = [text for text in spaced if not _DATE.match(text)]
        if not readings and len(unlike_dates) < 0.2 * len(spaced):
            odd = [*unlike_dates, *spaced][0]
            warnings.warn(
                f"{self._at(odd)} is among dates that no one spelling fits, so the column is "
                "treated as categories. Save dates as YYYY-MM-DD.",
                stacklevel=1,
            )
        return readings[0] if readings else {}

    def _refuse_stray_text(self) -> None:
        """A little text among numbers may be a slip or a code, and only the user knows."""
        stray = [text for text in self.counts if not _marks_that_fit([text])]
        n_stray, n_all = sum(map(self.counts.__getitem__, stray)), sum(self.counts.values())
        is_mostly_numbers = n_stray <= n_all / 10 or len(self.counts) > max(20, 5 * len(stray))
        if not stray:
            other = next(text for text in self.counts if _marks_that_fit([text]) == {","})
            raise InputError(f"{self._at(other)} has a decimal comma, but other cells a point.")
        is_declared_numeric = self._grid.declared.get(self._grid.header[self._index]) is False
        if is_mostly_numbers or (is_declared_numeric and n_stray < n_all):
            raise InputError(
                f"{self._at(stray[0])} is not a number, though most of the column is. "
                "Correct or empty such cells, or name the column with --categorical or --ignore."
            )
        if n_stray < n_all / 2:
            warnings.warn(
                f"{self._at(stray[0])} is not a number, so the column is treated as categories, "
                "though most of it is numbers. If that means missing, empty such cells.",
                stacklevel=1,
            )


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
