"""Read a file's column as numbers, and name the cell at which that is in doubt."""

import numpy as np

from featwalk._cli.files.plain_numbers import MAX_EXACT_INTEGER
from featwalk._cli.files.text_column import TextColumn
from featwalk._data.table.text import NumberTexts, matching
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, warn


class Numerals(NumberTexts):
    """A column's texts, seen as numbers."""

    def __init__(self, column: TextColumn) -> None:
        super().__init__(column.texts)
        self.column = column

    def values(self, marks: set[str]) -> Floats:
        """The number that each text stands for, which must not depend on which mark is decimal."""
        first, *others = [self.read(mark) for mark in sorted(marks)]
        if others and (first != others[0]).any():
            raise InputError(
                f"{self.column.at(first != others[0])} could have a decimal mark or a thousands "
                "separator. Give --decimal point or --decimal comma, or name any codes with "
                "--categorical."
            )
        self._check_units(first)
        return first

    def _check_units(self, values: Floats) -> None:
        """Units are dropped, so a column must have one. Zero is the same in any."""
        has_unit = self.units(values)
        used = list(has_unit)
        if not used:
            return
        lacks_it = ~has_unit[used[0]] & (values != 0)
        if not lacks_it.any():
            return
        problem = f"{self.column.at(lacks_it)} is not in {used[0]}, as other cells are"
        if len(used) > 1 or used == ["%"]:
            raise InputError(
                f"{problem}. Give the column one unit, or name it with --categorical or --ignore."
            )
        warn("reading", f"{problem}; it is read as if it were.")

    def exact_integers(self, values: Floats) -> list[int] | None:
        """The texts as whole numbers, if floats would merge some of them, as with long codes."""
        if not (np.abs(values) >= MAX_EXACT_INTEGER).any():
            return None
        if not matching(self._bare, r"^[-+]?\d{1,1000}$").all():
            return None
        integers = list(map(int, self._bare.to_pylist()))
        return integers if len(set(integers)) > len(np.unique(values)) else None

    def warn_of_merged_codes(self, values: Floats) -> None:
        """``007`` and ``7`` are one number, but they may be two codes."""
        is_padded = self.are_padded()
        is_merged = is_padded & np.isin(values, values[matching(self._bare, r"^(0|[1-9]\d*)$")])
        if is_merged.any():
            warn(
                "reading",
                f"{self.column.at(is_merged)} is read as {values[is_merged][0]:.0f}, which other "
                "cells hold too. If these are different codes, name the column with --categorical.",
            )

    def warn_of_thousands(self, mark: str) -> None:
        """What writes 999 would write 2.5 and not 2.500, unless that is two and a half thousand."""
        ends_in_zero = matching(self._bare, rf"[{mark}]\d\d0$")
        if (
            len(self.marks) > 1
            and ends_in_zero.any()
            and matching(self._bare, r"^-?[1-9]\d*$").any()
        ):
            warn(
                "reading",
                f"{self.column.at(ends_in_zero)} is read as a decimal, as in the other columns. "
                "If it has a thousands separator, say which mark is decimal with --decimal.",
            )
