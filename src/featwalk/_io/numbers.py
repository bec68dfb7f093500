"""Read numbers as people write them: with thousands separators, units and brackets."""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk._core.doubts import warn
from featwalk._io.plain_numbers import MAX_EXACT_INTEGER
from featwalk._io.sheet import as_mask
from featwalk._io.text_column import TextColumn

MARKS = {"point": ".", "comma": ","}
UNITS = "$€£¥%"

_UNIT = rf"[\s\p{{Zs}}]*[{UNITS}][\s\p{{Zs}}]*"


def _number_pattern(mark: str) -> str:
    other_mark = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{other_mark} '\x{{2019}}\x{{a0}}\x{{202f}}]\d{{3}})+"
    return rf"^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def matching(texts: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(texts, pattern))


class Numerals:
    """A column's texts, seen as numbers."""

    def __init__(self, column: TextColumn) -> None:
        self.column = column
        self._bare = _bare(column.texts)
        # For each decimal mark, the texts that are numbers if it is the one.
        self.fits = {mark: matching(self._bare, _number_pattern(mark)) for mark in MARKS.values()}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every text is a number."""
        return {mark for mark, fits in self.fits.items() if fits.all()}

    def has(self, mark: str) -> Mask:
        return as_mask(pc.match_substring(self._bare, mark))

    def values(self, marks: set[str]) -> Floats:
        """The number that each text stands for, which must not depend on which mark is decimal."""
        first, *others = [self._values(mark) for mark in sorted(marks)]
        if others and (first != others[0]).any():
            raise InputError(
                f"{self.column.at(first != others[0])} could have a decimal mark or a thousands "
                "separator. Give --decimal point or --decimal comma, or name any codes with "
                "--categorical."
            )
        self._check_units(first)
        return first

    def _values(self, mark: str) -> Floats:
        digits = pc.replace_substring_regex(self._bare, rf"[^-+\deE{mark}]", "")
        return np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy())

    def _check_units(self, values: Floats) -> None:
        """Units are dropped, so a column must have one. Zero is the same in any."""
        has_unit = {
            unit: as_mask(pc.match_substring(self.column.texts, unit)) & (values != 0)
            for unit in UNITS
        }
        used = [unit for unit in UNITS if has_unit[unit].any()]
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
        is_padded = matching(self._bare, r"^0\d+$")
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


def _bare(texts: pa.Array) -> pa.Array:
    """Without units, with a minus for an accountant's brackets, and with ASCII digits."""
    if not matching(texts, rf"[{UNITS}(]|[^\x00-\x7f]").any():
        return texts
    if matching(texts, r"[^\P{Nd}0-9]").any():
        texts = pa.array([_with_ascii_digits(text) for text in texts.to_pylist()], pa.string())
    has_unit_inside = pc.match_substring_regex(texts, rf"\d{_UNIT}\d")
    texts = pc.if_else(has_unit_inside, texts, pc.replace_substring_regex(texts, _UNIT, ""))
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$", r"-\1")
    return pc.replace_substring(texts, "\N{MINUS SIGN}", "-")


def _with_ascii_digits(text: str) -> str:
    return re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
