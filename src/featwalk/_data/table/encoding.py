"""Turn one column of any type into numbers."""

import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum, auto
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from featwalk._data.table.base import Origin
from featwalk._data.table.integers import (
    distinct_floats,
    exact_cells,
    exceeds_float_precision,
    has_long_integers,
)
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError


class TextAs(Enum):
    """How a column's text is read."""

    CATEGORIES = auto()  # Whatever it spells.
    NUMBERS = auto()  # Or dates, if it spells them.
    EITHER = auto()  # The same, but a few distinct integers are categories.


class Encoded(NamedTuple):
    """One column as numbers, with NaN for a missing cell."""

    numbers: NDArray[Any]
    is_categorical: bool = False
    codebook: list[str] | None = None  # The texts that 0, 1, 2 and so on stand for.
    # The exact cells, if they are whole numbers that ``numbers`` can only come close to.
    long_integers: NDArray[Any] | None = None
    origin: Origin = Origin.PLAIN

    def as_categories(self) -> "Encoded":
        """The same column, which the user has declared to be categorical."""
        if self.long_integers is None:
            return self._replace(is_categorical=True)
        # With a codebook, so that the batches of a partial fit agree on which code is which.
        return _encode_by_text(self.long_integers, np.isnan(self.numbers))


def encode_series(series: nw.Series[Any], text_as: TextAs) -> Encoded:
    """Encode a data frame's column, as its dtype says."""
    dtype = series.dtype
    if dtype.is_nested():
        raise InputError(f"Column {series.name!r} holds lists or structs. Unpack it, or drop it.")
    if dtype in (nw.Categorical, nw.Enum):
        order = _declared_order(series)
        if order is None and series.implementation.is_pyarrow():
            return _encode_dictionary(series.to_arrow())
        missing = series.is_null().to_numpy()
        if order is None:
            return _encode_by_text(exact_cells(series), missing)
        return _encode_ranks(series.to_list(), missing, order)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if text_as is TextAs.EITHER and dtype != nw.String:
        text_as = TextAs.NUMBERS
    return encode_cells(exact_cells(series), series.name, text_as)


def encode_cells(cells: NDArray[Any], name: Any, text_as: TextAs) -> Encoded:
    """Encode a 1-D array."""
    kind = cells.dtype.kind
    if has_long_integers(cells):
        return Encoded(distinct_floats(cells), long_integers=cells)
    if kind in "biuf":
        return Encoded(cells)
    if kind == "c":
        raise InputError(f"Complex data not supported: split column {name!r} into real ones.")
    if kind == "M":
        return Encoded((cells - np.datetime64(0, "s")) / np.timedelta64(1, "s"), origin=Origin.DATE)
    if kind == "m":
        return Encoded(cells / np.timedelta64(1, "s"), origin=Origin.DURATION)
    missing = is_missing(cells)
    present = cells[~missing]
    if any(isinstance(cell, str) for cell in present):
        encoded = _encode_text(cells, missing, name, text_as)
        return encoded._replace(origin=encoded.origin | Origin.TEXT)
    if len(present) and all(_is_date(cell) for cell in present):
        return _encode_times(cells, missing, Origin.DATE)
    if len(present) and all(isinstance(cell, time | timedelta) for cell in present):
        return _encode_times(cells, missing, Origin.DURATION)
    if text_as is not TextAs.EITHER and _are_numbers(present):
        return _encode_number_objects(cells, missing)
    return _encode_by_text(cells, missing)


def is_missing(cells: NDArray[Any]) -> Mask:
    """Find None, NaN, NaT and pandas' NA."""
    if cells.dtype != object:
        return np.asarray(cells != cells)
    # pandas' NA answers a comparison with NA, which is neither true nor false.
    equals_itself = (cell is not None and (cell == cell) for cell in cells)
    return np.array([each is not True and each is not np.True_ for each in equals_itself], bool)


def number_categories(cells: NDArray[Any], missing: Mask) -> Floats:
    """Number the distinct cells from 0, in the order of their text. Missing ones become NaN."""
    return _encode_by_text(cells, missing).numbers


def standard_spelling(text: str) -> str:
    """Unicode's composed form (NFC). An "é" can also be stored as an "e" and an accent."""
    return unicodedata.normalize("NFC", text)


def _encode_text(cells: NDArray[Any], missing: Mask, name: Any, text_as: TextAs) -> Encoded:
    """Strings, perhaps among other objects, which may spell numbers, dates or categories."""
    if text_as is TextAs.CATEGORIES:
        return _encode_by_text(cells, missing)
    from featwalk._data.table.text import parse_texts

    texts = [str(cell) for cell in cells[~missing]]
    parsed = parse_texts(texts, name, favours_categories=text_as is TextAs.EITHER)
    if parsed is None:
        return _encode_by_text(cells, missing)
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = parsed.values
    return Encoded(numbers, origin=Origin.DATE if parsed.are_dates else Origin.PLAIN)


def _encode_times(cells: NDArray[Any], missing: Mask, origin: Origin) -> Encoded:
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = [_seconds(cell) for cell in cells[~missing]]
    return Encoded(numbers, origin=origin)


def _seconds(cell: Any) -> float:
    """The number that the same value has in a column of dates or durations."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, time):
        return _seconds(datetime.combine(date(1970, 1, 1), cell))
    if isinstance(cell, datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).timestamp()
    if isinstance(cell, date):
        return _seconds(datetime.combine(cell, time()))
    if isinstance(cell, np.datetime64):
        return float((cell - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return _seconds(cell.start_time)  # A pandas period.


def _encode_number_objects(cells: NDArray[Any], missing: Mask) -> Encoded:
    """Python objects that can all be read as numbers."""
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = cells[~missing].astype(float)
    if not exceeds_float_precision(numbers):
        return Encoded(numbers)
    integers = np.full(len(cells), None)
    try:
        # Through text, because int() would cut a fraction off.
        integers[~missing] = [int(str(cell)) for cell in cells[~missing]]
    except ValueError:
        return Encoded(numbers)
    numbers[~missing] = distinct_floats(integers[~missing])
    return Encoded(numbers, long_integers=integers)


def _encode_by_text(cells: NDArray[Any], missing: Mask) -> Encoded:
    texts = [str(cell) for cell in cells[~missing]]
    spelling_by_text = {text: standard_spelling(text) for text in set(texts)}
    codebook = sorted(set(spelling_by_text.values()))
    code_by_spelling = {spelling: code for code, spelling in enumerate(codebook)}
    code_by_text = {text: code_by_spelling[each] for text, each in spelling_by_text.items()}
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = [code_by_text[text] for text in texts]
    return Encoded(numbers, is_categorical=True, codebook=codebook)


def _encode_dictionary(array: Any) -> Encoded:
    """As `_encode_by_text` for an Arrow dictionary, with one look at each category that is used."""
    used, places = np.unique(array.indices.drop_null().to_numpy(), return_inverse=True)
    categories = np.array(array.dictionary.take(used).to_pylist(), object)
    encoded = _encode_by_text(categories, is_missing(categories))
    numbers = np.full(len(array), np.nan)
    numbers[array.indices.is_valid().to_numpy(zero_copy_only=False)] = encoded.numbers[places]
    return encoded._replace(numbers=numbers)


def _declared_order(series: nw.Series[Any]) -> list[Any] | None:
    """The categories of a polars Enum, or of an ordered pandas category or Arrow dictionary."""
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    native = series.to_native()
    arrow_type = getattr(getattr(native, "dtype", None), "pyarrow_dtype", None)
    if getattr(arrow_type or getattr(native, "type", None), "ordered", False):
        return list(series.to_arrow().dictionary.to_pylist())
    return None


def _encode_ranks(cells: list[Any], missing: Mask, order: list[Any]) -> Encoded:
    """Ordered categories become their ranks, which are split like numbers."""
    texts = [standard_spelling(str(category)) for category in order]
    codebook = list(dict.fromkeys(texts))  # Two spellings share the rank of the first.
    rank_by_text = {text: rank for rank, text in enumerate(codebook)}
    rank_of = {category: rank_by_text[text] for category, text in zip(order, texts, strict=True)}
    ranks = [np.nan if gap else rank_of[cell] for cell, gap in zip(cells, missing, strict=True)]
    return Encoded(np.array(ranks, float), codebook=codebook)


def _is_date(cell: Any) -> bool:
    return isinstance(cell, date | np.datetime64) or hasattr(cell, "freqstr")


def _are_numbers(cells: NDArray[Any]) -> bool:
    try:
        for cell in cells:
            float(cell)
    except (TypeError, ValueError):
        return False
    return True
