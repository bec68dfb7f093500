"""Turn one column of any type into numbers."""

import unicodedata
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError, listing
from featwalk._core.doubts import warn
from featwalk._core.table.integers import (
    distinct_floats,
    exact_cells,
    exceeds_float_precision,
    has_long_integers,
)

# Text with no more distinct values than this is plainly categories, even if it spells numbers.
MAX_OBVIOUS_CATEGORIES = 20
# Where at most this share of the cells are no numbers, they are likely marks for a gap, like "?".
MAX_STRAY_TEXT_SHARE = 0.1


class Encoded(NamedTuple):
    """One column as numbers, with NaN for a missing cell."""

    numbers: NDArray[Any]
    is_categorical: bool = False
    codebook: list[str] | None = None  # The texts that 0, 1, 2 and so on stand for.
    # The exact cells, if they are whole numbers that ``numbers`` can only come close to.
    long_integers: NDArray[Any] | None = None

    def as_categories(self) -> "Encoded":
        """The same column, which the user has declared to be categorical."""
        if self.long_integers is None:
            return self._replace(is_categorical=True)
        # With a codebook, so that the batches of a partial fit agree on which code is which.
        return _encode_by_text(self.long_integers, np.isnan(self.numbers), is_categorical=True)


def encode_series(series: nw.Series[Any]) -> Encoded:
    """Encode a data frame's column, as its dtype says."""
    dtype = series.dtype
    native = series.to_native()
    if dtype.is_nested():
        raise InputError(f"Column {series.name!r} holds lists or structs. Unpack it, or drop it.")
    if nw.dependencies.is_pandas_series(native) and getattr(native.dtype, "ordered", False):
        return _encode_ordered_categories(native)
    if dtype in (nw.Categorical, nw.Enum):
        return _encode_by_text(
            exact_cells(series), series.is_null().to_numpy(), is_categorical=True
        )
    if dtype == nw.Datetime:
        series = series.dt.replace_time_zone(None)
    return encode_cells(exact_cells(series), series.name, is_text=dtype == nw.String)


def encode_cells(cells: NDArray[Any], name: Any, *, is_text: bool = False) -> Encoded:
    """Encode a 1-D array. With ``is_text`` its cells are categories, even if they spell numbers."""
    kind = cells.dtype.kind
    if has_long_integers(cells):
        return Encoded(distinct_floats(cells), long_integers=cells)
    if kind in "biuf":
        return Encoded(cells)
    if kind == "c":
        raise InputError(f"Complex data not supported: split column {name!r} into real ones.")
    if kind in "mM":  # Durations and moments become seconds, whatever their unit.
        durations = cells - np.datetime64(0, "s") if kind == "M" else cells
        return Encoded(durations / np.timedelta64(1, "s"))
    return _encode_objects(cells, name, is_text=is_text)


def is_missing(cells: NDArray[Any]) -> Mask:
    """Find None, NaN, NaT and pandas' NA."""
    if cells.dtype != object:
        return np.asarray(cells != cells)
    # pandas' NA answers a comparison with NA, which is neither true nor false.
    equals_itself = (cell is not None and (cell == cell) for cell in cells)
    return np.array([each is not True and each is not np.True_ for each in equals_itself], bool)


def number_categories(cells: NDArray[Any], missing: Mask) -> Floats:
    """Number the distinct cells from 0, in the order of their text. Missing ones become NaN."""
    return _encode_by_text(cells, missing, is_categorical=True).numbers


def standard_spelling(text: str) -> str:
    """Unicode's composed form (NFC). An "é" can also be stored as an "e" and an accent."""
    return unicodedata.normalize("NFC", text)


def _encode_objects(cells: NDArray[Any], name: Any, *, is_text: bool) -> Encoded:
    """Python objects or strings, which may be dates, numbers or categories."""
    missing = is_missing(cells)
    present = cells[~missing]
    if len(present) and all(_is_date_or_period(cell) for cell in present):
        return _encode_by_text(cells, missing, is_categorical=False)  # Their text sorts by time.
    if is_text and len(set(present)) <= MAX_OBVIOUS_CATEGORIES:
        return _encode_by_text(cells, missing, is_categorical=True)
    not_numbers = _not_numbers(present)
    if not not_numbers and not is_text:
        return _encode_number_objects(cells, missing)
    if 0 < len(not_numbers) <= MAX_STRAY_TEXT_SHARE * len(present):
        examples = listing(sorted(set(not_numbers)), most=3)
        warn(
            "reading",
            f"Column {name!r} is mostly numbers but also holds {examples}, "
            "so it is treated as categories. Make those cells NaN to use it as numbers.",
        )
    return _encode_by_text(cells, missing, is_categorical=True)


def _encode_number_objects(cells: NDArray[Any], missing: Mask) -> Encoded:
    """Python objects or strings that can all be read as numbers."""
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


def _encode_by_text(cells: NDArray[Any], missing: Mask, *, is_categorical: bool) -> Encoded:
    texts = [str(cell) for cell in cells[~missing]]
    spelling_by_text = {text: standard_spelling(text) for text in set(texts)}
    codebook = sorted(set(spelling_by_text.values()))
    code_by_spelling = {spelling: code for code, spelling in enumerate(codebook)}
    code_by_text = {text: code_by_spelling[each] for text, each in spelling_by_text.items()}
    numbers = np.full(len(cells), np.nan)
    numbers[~missing] = [code_by_text[text] for text in texts]
    return Encoded(numbers, is_categorical, codebook)


def _encode_ordered_categories(column: Any) -> Encoded:
    """A pandas column of ordered categories becomes their ranks, which are split like numbers."""
    texts = [standard_spelling(str(category)) for category in column.cat.categories]
    codebook = list(dict.fromkeys(texts))  # Two spellings share the rank of the first.
    rank_by_text = {text: rank for rank, text in enumerate(codebook)}
    # pandas gives a missing cell the code -1, which picks the NaN at the end.
    rank_by_code = np.array([*(rank_by_text[text] for text in texts), np.nan])
    ranks = rank_by_code[column.cat.codes.to_numpy()]
    return Encoded(ranks, is_categorical=False, codebook=codebook)


def _is_date_or_period(cell: Any) -> bool:
    return hasattr(cell, "isoformat") or hasattr(cell, "freqstr")


def _not_numbers(cells: NDArray[Any]) -> list[str]:
    """The text of each cell that cannot be read as a number."""
    texts = []
    for cell in cells:
        try:
            float(cell)
        except (TypeError, ValueError):
            texts.append(str(cell))
    return texts
