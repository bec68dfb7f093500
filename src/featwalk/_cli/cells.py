"""Decide what a CSV file's columns hold: numbers, dates or categories. Never guess in silence."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._cli.csv_file import Grid
from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:[%s '’\xa0\u202f]\d{3})+|\d+)(?:\%s\d*)?|\%s\d+)(?:[eE][-+]?\d+)?"  # noqa: RUF001
)
NUMBER_WITH = {
    ".": re.compile(_NUMBER % (",", ".", ".")),
    ",": re.compile(_NUMBER % (".", ",", ",")),
}
_UNIT = re.compile(r"\s*[$€£¥%]\s*")
_DATE = re.compile(r"(\d{1,4})[-/. ](\d\d?|[A-Za-z]{3})[-/. ](\d{1,4})(?:[ T](\d\d?:.*))?")
DATE_ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y"]
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def type_columns(
    grid: Grid, wanted: list[int], target: int, groups: int | None
) -> list[NDArray[Any]]:
    """Floats for numbers and dates, objects for categories."""
    plain = {index: _plain_numbers(grid.cells[:, index]) for index in wanted}
    spelled = {
        index: Counter(grid.cells[:, index].tolist()) for index in wanted if plain[index] is None
    }
    marks = _decimal_marks(grid, spelled, plain)
    columns = []
    for index in wanted:
        numbers, cells = plain[index], grid.cells[:, index]
        if numbers is None or (marks == {","} and _has(cells, ".")):
            counts = spelled.get(index) or Counter(cells.tolist())
            present = {text: n for text, n in counts.items() if text.casefold() not in MISSING}
            column = _Column(grid, index, present)
            if index == groups:
                meanings = column.categories(are_labels=True)
            else:
                meanings = column.quantities(marks) or column.categories(index == target)
            is_text = any(isinstance(meaning, str) for meaning in meanings.values())
            typed = [meanings.get(text) for text in cells.tolist()]
            numbers = np.array(typed, object if is_text else float)
        columns.append(numbers)
    return columns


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
    return _UNIT.sub("", text).replace("\u2212", "-")


def _marks_that_fit(texts: list[str]) -> set[str]:
    return {
        mark
        for mark, pattern in NUMBER_WITH.items()
        if all(pattern.fullmatch(_bare(text)) for text in texts if text.casefold() not in MISSING)
    }


def _decimal_marks(
    grid: Grid, spelled: dict[int, Counter[str]], plain: dict[int, Floats | None]
) -> set[str]:
    """The marks that some column can only be read with. They settle the likes of 1,234."""
    fits = [_marks_that_fit(list(counts)) for counts in spelled.values()]
    if any("," in fit for fit in fits):
        for index, numbers in plain.items():
            if numbers is not None and _has(grid.cells[:, index], "."):
                fits.append(_marks_that_fit(grid.cells[:, index].tolist()))
    proven = {mark for fit in fits if len(fit) == 1 for mark in fit}
    return proven or ({"."} if grid.separator == "," else set())


class _Column:
    def __init__(self, grid: Grid, index: int, counts: dict[str, int]) -> None:
        self._grid, self._index, self._counts = grid, index, counts

    def quantities(self, marks: set[str]) -> dict[str, Any]:
        """The number that each distinct text stands for; nothing if they are categories."""
        if fits := _marks_that_fit(list(self._counts)):
            return self._numbers(fits & marks or fits)
        if not (dates := self._dates()):
            self._refuse_stray_text()
        return dates

    def categories(self, are_labels: bool) -> dict[str, Any]:
        tidied = {text: " ".join(text.split()) for text in self._counts}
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
        row = self._grid.cells[:, self._index].tolist().index(text)
        return f"Column {self._grid.header[self._index]!r}, line {self._grid.lines[row]}: {text!r}"

    def _numbers(self, marks: set[str]) -> dict[str, float]:
        first, *others = [
            {
                text: float(re.sub(rf"[^-+\deE{mark}]", "", _bare(text)).replace(",", "."))
                for text in self._counts
            }
            for mark in sorted(marks)
        ]
        if unclear := [text for other in others for text in first if first[text] != other[text]]:
            raise InputError(
                f"{self._at(unclear[0])} could have a decimal mark or a thousands separator. "
                "Save the file without thousands separators, with decimal points."
            )
        return first

    def _dates(self) -> dict[str, float]:
        with suppress(ValueError):
            if all(text[4:5] == "-" for text in self._counts):
                return {text: _seconds(datetime.fromisoformat(text)) for text in self._counts}
        matches = {text: _DATE.fullmatch(text) for text in self._counts}
        spaced = {text: " ".join(filter(None, m.groups())) for text, m in matches.items() if m}
        readings = []
        for layout in (order + time for order in DATE_ORDERS for time in TIMES):
            with suppress(ValueError):
                if len(spaced) == len(matches):
                    readings.append(
                        {t: _seconds(datetime.strptime(s, layout)) for t, s in spaced.items()}
                    )
        # Only the order of a column's values matters to the forest.
        if len({tuple(sorted(reading, key=reading.__getitem__)) for reading in readings}) > 1:
            unclear = next(text for text in spaced if readings[0][text] != readings[-1][text])
            raise InputError(
                f"{self._at(unclear)} could have the day or the month first. "
                "Save dates as YYYY-MM-DD."
            )
        if not readings and len(spaced) > 0.8 * len(matches):
            odd = next((text for text in matches if text not in spaced), next(iter(spaced)))
            warnings.warn(
                f"{self._at(odd)} is among dates that no one spelling fits, so the column is "
                "treated as categories. Save dates as YYYY-MM-DD.",
                stacklevel=1,
            )
        return readings[0] if readings else {}

    def _refuse_stray_text(self) -> None:
        """Numbers with a little text are a mistake; a few codes such as 1, 2 and 3+ are not."""
        stray = [text for text in self._counts if not _marks_that_fit([text])]
        n_stray, n_all = sum(map(self._counts.__getitem__, stray)), sum(self._counts.values())
        is_mostly_numbers = n_stray <= n_all / 10 or len(self._counts) > max(20, 5 * len(stray))
        if not stray:
            other = next(text for text in self._counts if _marks_that_fit([text]) == {","})
            raise InputError(f"{self._at(other)} has a decimal comma, but other cells a point.")
        if is_mostly_numbers:
            raise InputError(
                f"{self._at(stray[0])} is not a number, though most of the column is. "
                "Correct or empty such cells, or leave the column out with --ignore."
            )


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
