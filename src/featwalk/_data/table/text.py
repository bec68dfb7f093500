"""Read a column of text as numbers, as people write them, or as ISO dates.

`TextColumn` finds what the cells spell, for files and data frames alike. `parse_texts` decides the
type of a data frame's column. A file's is decided in ``_cli.files.columns``, which can stop at a
doubtful cell and name its line. Arrow is slow to import, so the reader of data frames imports this
module only once it meets text.
"""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featwalk._data.table.integers import exceeds_float_precision
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import listing, warn

MARKS = {"point": ".", "comma": ","}  # The decimal marks.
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
# In a data frame, what ``astype(str)`` makes of a missing value counts too.
MISSING_IN_FRAMES = [*MISSING, "None", "<NA>", "NaT"]
# Text with no more distinct values than this is plainly categorical, even if it spells integers.
MAX_OBVIOUS_CATEGORIES = 20
# A column is mostly numeric if other text has at most this share of its cells.
MAX_STRAY_SHARE = 0.1
# So few distinct words among many numbers mark missing values. More are codes, such as "V45".
MAX_STRAY_WORDS = 4
# The first cells are tried on their own, since Arrow takes 30 times as long to fail as to cast.
N_PROBED = 100

_UNIT = rf"[\s\p{{Zs}}]*[{UNITS}][\s\p{{Zs}}]*"
# A plain number whose point or comma cannot be a thousands separator.
CLEARLY_DECIMAL = r"[.,](\d{0,2}|\d{4,})(\D|$)|^\s*[-+]?(0\d*|\d{4,})?[.,]"


def tidied(cells: pa.Array, missing: list[str] = MISSING) -> pa.Array:
    """The cells without the spaces or zero bytes that pad them, and a null for each missing one."""
    return _with_nulls(pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0")), missing)


def _with_nulls(cells: pa.Array, missing: list[str]) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)


def as_mask(booleans: pa.Array) -> Mask:
    """Arrow's booleans for NumPy, with False for a null."""
    booleans = booleans.fill_null(False) if booleans.null_count else booleans
    return np.asarray(booleans.to_numpy(zero_copy_only=False))


def matching(texts: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(texts, pattern))


class TextColumn:
    """Cells that may spell numbers, with thousands separators, units and brackets.

    Masks and numbers have an entry for each row. A column is *plain* if Arrow can cast it to floats
    as it stands. Any other is matched against patterns, once for each distinct text.
    """

    def __init__(self, cells: pa.Array, missing: list[str] = MISSING) -> None:
        self.cells = cells
        self._missing = missing
        self._fits: dict[str, Mask] = {}
        characters = bytes(cells.buffers()[2] or b"")  # Far quicker to search than each cell.
        # The points and commas that occur. ``cells`` must not be a slice of a longer array.
        self.punctuation = {mark for mark in MARKS.values() if mark.encode() in characters}

    @property
    def texts(self) -> pa.Array:
        """The distinct cells that are not missing, in the order in which they first appear."""
        return self._encoded[0]

    @property
    def codes(self) -> Indices:
        """Each row's place among the texts, or -1 if it is missing."""
        return self._encoded[1]

    @property
    def is_plain(self) -> bool:
        return self._plain is not None

    @cached_property
    def is_missing(self) -> Mask:
        return self.codes < 0 if self._plain is None else np.isnan(self._plain)

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every cell is a number. With both, 1.234 is ambiguous."""
        if self._plain is None:
            return {mark for mark in MARKS.values() if self.fits(mark).all()}
        parts = (self.cells[:N_PROBED], self.cells)
        is_clear = self.punctuation and (
            any(matching(part, CLEARLY_DECIMAL).any() for part in parts)
            or np.isinf(self._plain).any()
        )
        return self.punctuation if is_clear else set(MARKS.values())

    def fits(self, mark: str) -> Mask:
        """The rows that are numbers with this decimal mark, or missing."""
        if self.is_plain and self.punctuation <= {mark}:
            return np.ones(len(self.cells), bool)
        if mark not in self._fits:
            self._fits[mark] = self.matches(_number_pattern(mark)) | self.is_missing
        return self._fits[mark]

    def numbers(self, mark: str) -> Floats:
        """Each row's number with this decimal mark, or NaN if it is none."""
        if self._plain is not None and self.punctuation <= {mark}:
            return self._plain
        is_number = matching(self.bare_texts, _number_pattern(mark))
        digits = pc.replace_substring_regex(self.bare_texts, rf"[^-+\deE{mark}]", "")
        return self.by_row(_as_floats(pc.if_else(is_number, digits, "nan"), mark))

    def matches(self, pattern: str) -> Mask:
        """The rows whose cell matches, once its unit and brackets are gone."""
        return self.by_row(matching(self.bare_texts, pattern), False)

    def are_padded(self) -> Mask:
        """The whole numbers with a leading zero, such as ``007``."""
        if self._plain is not None and not (self._plain >= 1)[self._starts_with_zero()].any():
            return np.zeros(len(self.cells), bool)
        return self.matches(r"^0\d+$")

    def units(self, numbers: Floats) -> dict[str, Mask]:
        """For each unit that is used, the rows that have it. Zero is the same in any unit."""
        if self.is_plain:
            return {}
        rows = {unit: self.by_row(matching(self.texts, f"[{unit}]"), False) for unit in UNITS}
        return {unit: has & (numbers != 0) for unit, has in rows.items() if numbers[has].any()}

    def by_row(self, by_text: NDArray[Any], if_missing: Any = np.nan) -> NDArray[Any]:
        """From a value for each distinct text to one for each row."""
        return np.asarray(np.append(by_text, if_missing)[self.codes])

    def _starts_with_zero(self) -> Mask:
        return as_mask(pc.starts_with(pc.ascii_ltrim_whitespace(self.cells), "0"))

    @cached_property
    def _encoded(self) -> tuple[pa.Array, Indices]:
        as_given = self.cells.dictionary_encode()
        distinct = tidied(as_given.dictionary, self._missing).dictionary_encode()
        codes = distinct.indices.take(as_given.indices).fill_null(-1).to_numpy()
        return distinct.dictionary.cast(pa.string()), codes

    @cached_property
    def _plain(self) -> Floats | None:
        if len(self.punctuation) > 1:
            return None
        mark = min(self.punctuation, default=".")
        for tidy in (None, _with_nulls, tidied):  # The quickest first.
            with suppress(pa.ArrowInvalid):
                for cells in (self.cells[:N_PROBED], self.cells):
                    numbers = _as_floats(tidy(cells, self._missing) if tidy else cells, mark)
                return numbers
        return None

    @cached_property
    def bare_texts(self) -> pa.Array:
        """The texts without units, with a minus for an accountant's brackets, in ASCII digits."""
        texts = self.texts
        if self.is_plain or not matching(texts, rf"[{UNITS}(]|[^\x00-\x7f]|\d-$").any():
            return texts
        if matching(texts, r"[^\P{Nd}0-9]").any():
            texts = pa.array([_with_ascii_digits(text) for text in texts.to_pylist()], pa.string())
        has_unit_inside = pc.match_substring_regex(texts, rf"\d{_UNIT}\d")
        texts = pc.if_else(has_unit_inside, texts, pc.replace_substring_regex(texts, _UNIT, ""))
        texts = pc.replace_substring_regex(texts, r"^\((.*)\)$", r"-\1")
        texts = pc.replace_substring_regex(texts, r"^([\d., ]*\d)-$", r"-\1")  # As SAP writes it.
        return pc.replace_substring(texts, "\N{MINUS SIGN}", "-")


def _as_floats(texts: pa.Array, mark: str) -> Floats:
    if mark == ",":  # Five times as fast as Arrow's replace_substring.
        *buffers, characters = texts.buffers()
        buffers.append(pa.py_buffer(bytes(characters or b"").replace(b",", b".")))
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)
    return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _number_pattern(mark: str) -> str:
    other_mark = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{other_mark} '\x{{2019}}\x{{a0}}\x{{202f}}]\d{{3}})+"
    return rf"^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def _with_ascii_digits(text: str) -> str:
    text = text.translate(str.maketrans("．，－", ".,-"))  # noqa: RUF001
    return re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)


def read_iso_dates(texts: pa.Array) -> Floats | None:
    """Seconds since 1970 in UTC, or None unless every text is an ISO date, time or month."""
    if not matching(texts[:N_PROBED], r"^\d{4}-\d\d").all():
        return None
    if matching(texts, r"^\d{4}-\d\d$|\.\d{7}").any():
        texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d)$", r"\1-01")
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")  # Arrow would not round.
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            texts[:N_PROBED].cast(pa.timestamp("us", zone))
            microseconds = texts.cast(pa.timestamp("us", zone)).cast(pa.int64())
            return np.asarray(microseconds.to_numpy() / 1e6)
    return None


class Parsed(NamedTuple):
    values: Floats  # For each cell, with NaN where it spells a missing value.
    are_dates: bool = False


def parse_texts(cells: list[str], name: Any, *, favours_categories: bool) -> Parsed | None:
    """Read a data frame's or an array's cells as numbers or dates. None if they are categories.

    With ``favours_categories``, a few distinct integers are taken for labels.
    """
    # Arrow refuses the lone surrogates that a wrongly decoded file leaves in a string.
    as_given = pa.array([cell.encode(errors="replace") for cell in cells], pa.large_string())
    column = TextColumn(as_given, MISSING_IN_FRAMES)
    if not len(column.texts):
        return None if favours_categories else Parsed(np.full(len(cells), np.nan))
    seconds = read_iso_dates(column.texts)
    if seconds is not None:
        return Parsed(column.by_row(seconds), are_dates=True)
    numbers = _numbers(column, name, favours_categories)
    return None if numbers is None else Parsed(numbers)


def _numbers(column: TextColumn, name: Any, favours_categories: bool) -> Floats | None:
    mark = max(".,", key=lambda each: column.fits(each).sum())  # A point, if both fit.
    max_strays = MAX_STRAY_SHARE * np.sum(~column.is_missing)
    if np.sum(~column.fits(mark)) > max_strays or column.are_padded().any():
        return None
    numbers = column.numbers(mark)
    is_number = np.isfinite(numbers)
    known = numbers[is_number]
    strays = column.texts.take(np.unique(column.codes[~is_number & ~column.is_missing]))
    are_whole = bool((known == np.floor(known)).all())
    if are_whole and exceeds_float_precision(known):  # Long codes, which floats would merge.
        return None
    is_few = len(column.texts) - len(strays) <= MAX_OBVIOUS_CATEGORIES
    may_be_labels = favours_categories and (are_whole or mark == ",")
    if is_few and (may_be_labels or len(strays)):
        return None
    if not are_whole and _are_section_numbers(column.texts, known):
        return None
    if _has_mixed_units(column, numbers, name) or not _may_skip(sorted(strays.to_pylist()), name):
        return None
    if mark == ",":
        warn(
            "reading",
            f"Column {name!r} is text, and is read as numbers whose decimal mark is a comma. If it "
            "holds codes or lists, name it in categorical_features.",
        )
    return np.where(is_number, numbers, np.nan)


def _are_section_numbers(texts: pa.Array, numbers: Floats) -> bool:
    """Versions and sections run 1.1, 1.2 and on to 1.10, which is not 1.1. They have no 1.01."""
    return (
        len(np.unique(numbers)) < len(texts)
        and bool(matching(texts, r"^\d+\.(0|[1-9]\d?)$").all())
        and bool(matching(texts, r"\.\d\d$").any())
    )


def _has_mixed_units(column: TextColumn, numbers: Floats, name: Any) -> bool:
    """Units are dropped, so ``50%`` cannot stand beside ``$50`` or ``0.5``."""
    units = column.units(numbers)
    is_mixed = len(units) > 1 or ("%" in units and (~units["%"] & (np.abs(numbers) > 0)).any())
    if is_mixed:
        warn(
            "reading",
            f"Column {name!r} holds numbers in several units, so it is treated as categories. "
            "Give it one unit, or name it in categorical_features.",
        )
    return bool(is_mixed)


def _may_skip(strays: list[str], name: Any) -> bool:
    """Whether the texts that are no numbers, if any, can count as missing values."""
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
