"""Read text as numbers or ISO dates, and decide whether a column holds those or categories."""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._data.table.integers import exceeds_float_precision
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import listing, warn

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


# What ``astype(str)`` makes of a missing value counts too.
MISSING_TEXTS = [*MISSING, "None", "<NA>", "NaT"]
# Text with no more distinct values than this is plainly categories, even if it spells integers.
MAX_OBVIOUS_CATEGORIES = 20
# A column is mostly numbers if other text has at most this share of its cells.
MAX_STRAY_SHARE = 0.1
# So few distinct words among many numbers mark missing values. More are codes, such as "V45".
MAX_STRAY_WORDS = 4


class Parsed(NamedTuple):
    values: Floats  # For each text, with NaN where it spells a missing value.
    are_dates: bool = False


def parse_texts(cells: list[str], name: Any, *, favours_categories: bool) -> Parsed | None:
    """Read the cells as numbers or dates. None if they are categories.

    With ``favours_categories``, a few distinct integers are taken for labels.
    """
    # Arrow refuses the lone surrogates that a wrongly decoded file leaves in a string.
    as_given = pa.array([cell.encode(errors="replace") for cell in cells], pa.large_string())
    encoded = tidied(as_given, MISSING_TEXTS).dictionary_encode()
    texts = encoded.dictionary.cast(pa.string())
    codes = encoded.indices.fill_null(-1).to_numpy()
    if not len(texts):
        return None if favours_categories else Parsed(np.full(len(cells), np.nan))
    values = read_iso_dates(texts)
    are_dates = values is not None
    if values is None:
        counts = np.bincount(codes[codes >= 0])
        values = _numbers(NumberTexts(texts), counts, name, favours_categories)
    return None if values is None else Parsed(np.append(values, np.nan)[codes], are_dates)


def _numbers(
    numbers: NumberTexts, counts: Any, name: Any, favours_categories: bool
) -> Floats | None:
    """The number for each distinct text, which ``counts`` rows have. None for categories."""
    mark = max(".,", key=lambda each: counts[numbers.fits[each]].sum())  # A point, if both fit.
    is_number = numbers.fits[mark]
    if counts[~is_number].sum() > MAX_STRAY_SHARE * counts.sum() or numbers.are_padded().any():
        return None
    values = numbers.read(mark)
    known = values[is_number]
    are_whole = bool((known == np.floor(known)).all())
    if are_whole and exceeds_float_precision(known):  # Long codes, which floats would merge.
        return None
    is_few = len(known) <= MAX_OBVIOUS_CATEGORIES
    may_be_labels = favours_categories and (are_whole or mark == ",")
    if is_few and (may_be_labels or not is_number.all()):
        return None
    if not are_whole and _are_section_numbers(numbers, values):
        return None
    if _has_mixed_units(numbers, values, name) or not _may_skip(numbers, ~is_number, name):
        return None
    if mark == ",":
        warn(
            "reading",
            f"Column {name!r} is text, and is read as numbers whose decimal mark is a comma. If it "
            "holds codes or lists, name it in categorical_features.",
        )
    return values


def _are_section_numbers(numbers: NumberTexts, values: Floats) -> bool:
    """Versions and sections run 1.1, 1.2 and on to 1.10, which is not 1.1. They have no 1.01."""
    return (
        len(np.unique(values)) < len(values)
        and bool(matching(numbers.texts, r"^\d+\.(0|[1-9]\d?)$").all())
        and bool(matching(numbers.texts, r"\.\d\d$").any())
    )


def _has_mixed_units(numbers: NumberTexts, values: Floats, name: Any) -> bool:
    """Units are dropped, so ``50%`` cannot stand beside ``$50`` or ``0.5``."""
    units = numbers.units(values)
    is_mixed = len(units) > 1 or ("%" in units and (~units["%"] & (np.abs(values) > 0)).any())
    if is_mixed:
        warn(
            "reading",
            f"Column {name!r} holds numbers in several units, so it is treated as categories. "
            "Give it one unit, or name it in categorical_features.",
        )
    return bool(is_mixed)


def _may_skip(numbers: NumberTexts, is_stray: Mask, name: Any) -> bool:
    """Whether the texts that are no numbers, if any, can count as missing values."""
    strays = sorted(numbers.texts.filter(is_stray).to_pylist())
    if not strays:
        return True
    problem = f"Column {name!r} is mostly numbers but also holds {listing(strays, most=3)}"
    if len(strays) <= MAX_STRAY_WORDS:
        warn(
            "reading",
            f"{problem}, and those cells are read as missing values. If the column holds "
            "categories, name it in categorical_features.",
        )
        return True
    warn(
        "reading",
        f"{problem}, so it is treated as categories. Make those cells NaN to use it as numbers, "
        "or name it in categorical_features.",
    )
    return False
