"""Decide whether a frame's or an array's column of text holds numbers, dates or categories."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import listing
from featwalk._core.doubts import warn
from featwalk._core.table.integers import exceeds_float_precision
from featwalk._core.table.text import MISSING, NumberTexts, matching, read_iso_dates, tidied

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
