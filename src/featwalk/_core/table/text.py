"""Read cells of text as numbers, as people write them, and as ISO dates.

Files and data frames share these rules. Arrow is slow to import, so a frame's reader imports this
module only once it meets text.
"""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._core.arrays import Floats, Mask

MARKS = {"point": ".", "comma": ","}
UNITS = "$€£¥%"
MISSING_WORDS = ["?", "na", "n/a", "#n/a", "nan", "null"]
# An empty cell, and those words in every mix of upper and lower case.
MISSING = sorted(
    {
        "".join(letters)
        for word in ["", *MISSING_WORDS]
        for letters in product(*zip(word, word.upper(), strict=True))
    }
)

_UNIT = rf"[\s\p{{Zs}}]*[{UNITS}][\s\p{{Zs}}]*"


def tidied(cells: pa.Array, missing: list[str] = MISSING) -> pa.Array:
    """The cells without the spaces or zero bytes that pad them, and a null for each missing one."""
    trimmed = pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0"))
    return pc.if_else(pc.is_in(trimmed, pa.array(missing)), None, trimmed)


def matching(texts: pa.Array, pattern: str) -> Mask:
    matches = pc.match_substring_regex(texts, pattern)
    return np.asarray(matches.fill_null(False).to_numpy(zero_copy_only=False))


class NumberTexts:
    """Texts, none of them missing, that may have thousands separators, units and brackets."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts
        self._bare = _bare(texts)
        # For each decimal mark, the texts that are numbers if it is the one.
        self.fits = {mark: matching(self._bare, _number_pattern(mark)) for mark in MARKS.values()}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every text is a number."""
        return {mark for mark, fits in self.fits.items() if fits.all()}

    def has(self, mark: str) -> Mask:
        return matching(self._bare, f"[{mark}]")

    def are_padded(self) -> Mask:
        """The whole numbers with a leading zero, such as ``007``."""
        return matching(self._bare, r"^0\d+$")

    def read(self, mark: str) -> Floats:
        """The number that each text stands for with this decimal mark, or NaN if it is none."""
        digits = pc.replace_substring_regex(self._bare, rf"[^-+\deE{mark}]", "")
        digits = pc.if_else(self.fits[mark], pc.replace_substring(digits, ",", "."), "nan")
        return np.asarray(digits.cast(pa.float64()).to_numpy())

    def units(self, values: Floats) -> dict[str, Mask]:
        """For each unit that is used, the texts that have it. Zero is the same in any."""
        has_unit = {unit: matching(self.texts, f"[{unit}]") & (values != 0) for unit in UNITS}
        return {unit: texts for unit, texts in has_unit.items() if texts.any()}


def read_iso_dates(texts: pa.Array) -> Floats | None:
    """Seconds since 1970 in UTC, or None unless every text is an ISO date, time or month."""
    if not matching(texts, r"^\d{4}-\d\d").all():
        return None
    texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d)$", r"\1-01")
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")  # Arrow would not round.
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            microseconds = texts.cast(pa.timestamp("us", zone)).cast(pa.int64())
            return np.asarray(microseconds.to_numpy() / 1e6)
    return None


def _number_pattern(mark: str) -> str:
    other_mark = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{other_mark} '\x{{2019}}\x{{a0}}\x{{202f}}]\d{{3}})+"
    return rf"^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def _bare(texts: pa.Array) -> pa.Array:
    """Without units, with a minus for an accountant's brackets, and with ASCII digits."""
    if not matching(texts, rf"[{UNITS}(]|[^\x00-\x7f]|\d-$").any():
        return texts
    if matching(texts, r"[^\P{Nd}0-9]").any():
        texts = pa.array([_with_ascii_digits(text) for text in texts.to_pylist()], pa.string())
    has_unit_inside = pc.match_substring_regex(texts, rf"\d{_UNIT}\d")
    texts = pc.if_else(has_unit_inside, texts, pc.replace_substring_regex(texts, _UNIT, ""))
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$", r"-\1")
    texts = pc.replace_substring_regex(texts, r"^([\d., ]*\d)-$", r"-\1")  # As SAP writes it.
    return pc.replace_substring(texts, "\N{MINUS SIGN}", "-")


def _with_ascii_digits(text: str) -> str:
    text = text.translate(str.maketrans("．，－", ".,-"))  # noqa: RUF001
    return re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
