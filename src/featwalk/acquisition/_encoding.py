"""Turn a column's new cells into the numbers that a built-in model was fitted on.

`read_table` decides a column's type from all its cells. Here the type is the one that ``fit``
found, so a cell gives the same number whatever other rows come with it.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from featwalk._data.table import Origin, Table
from featwalk._data.table.encoding import Encoded, TextAs, encode_cells, encode_series
from featwalk._data.table.text import MISSING_IN_FRAMES, TextColumn, read_iso_dates
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

NAN = math.nan
TRUTH_VALUES = {"true": "1", "false": "0"}


def read_cells(X: Any) -> list[Encoded]:
    """Each column of a frame or an array, with its text left unparsed in a codebook."""
    if nw.dependencies.is_into_dataframe(X):
        series = nw.from_native(X, eager_only=True).iter_columns()
        columns = [_read_series(each) for each in series]
    else:
        columns = [encode_cells(cells, index, TextAs.CATEGORIES) for index, cells in enumerate(X.T)]
    return [column.as_categories() for column in columns]


def _read_series(series: nw.Series[Any]) -> Encoded:
    """Categories that are no text are read by value, since a date or a float has many spellings."""
    if series.dtype in (nw.Categorical, nw.Enum):
        first = series.drop_nulls().head(1).to_list()
        if first and not isinstance(first[0], str):
            cells = np.fromiter(series.to_list(), object)
            return encode_cells(cells, series.name, TextAs.CATEGORIES)
    return encode_series(series, TextAs.CATEGORIES)


@dataclass(frozen=True)
class ColumnEncoder:
    """A category that ``fit`` did not see becomes a missing value."""

    name: str  # For messages.
    levels: dict[str | float, float] | None = None  # Of a category, ordered or not.
    kind: str = "numbers"  # See `_kind_of`.
    decimal_mark: str | None = None  # Set if ``fit`` read the column's numbers from text.
    missing_codes: tuple[float, ...] = ()
    exponent: int = 0  # Numbers are scaled by it, since LightGBM takes tiny ones for zero.

    @classmethod
    def of(cls, table: Table, index: int, cells: Encoded) -> Self:
        """Follow the plan's ``table``. ``cells`` is the same column from `read_cells`."""
        origin = table.origins[index]
        encoder = cls(table.name(index))
        is_known = ~np.isnan(table.column(index))
        if (codebook := table.codebook(index)) is not None:
            by_text: dict[Any, float] = {text: float(code) for code, text in enumerate(codebook)}
            by_number = {_as_number(text): code for text, code in by_text.items()}
            if cells.codebook is None:
                distinct, rows = np.unique(cells.numbers[is_known], return_index=True)
                of_rows = table.column(index)[is_known][rows]
                by_number.update(zip(distinct.tolist(), of_rows.tolist(), strict=True))
            return replace(encoder, levels={**by_number, **by_text}, kind=_kind_of(cells.origin))
        if Origin.TEXT in origin:
            texts = _text_column(cells.codebook or [])
            mark = max(".,", key=lambda each: texts.fits(each).sum())
            encoder = replace(encoder, decimal_mark=mark)
        encoder = replace(encoder, kind=_kind_of(origin))
        values = encoder.encode(cells)
        if table.categorical[index]:
            levels = np.unique(values[is_known]).tolist()
            return replace(encoder, levels={each: code for code, each in enumerate(levels)})
        codes = np.unique(values[~is_known & ~np.isnan(values)])
        magnitudes = np.abs(values[is_known & (values != 0)])
        exponent = math.frexp(np.median(magnitudes))[1] if len(magnitudes) else 0
        return replace(encoder, missing_codes=tuple(codes.tolist()), exponent=exponent)

    def encode(self, cells: Encoded) -> Floats:
        values = np.asarray(cells.numbers, float)
        if np.isinf(values).any():
            raise InputError(
                f"Found an infinite value in {self.name}. Replace it with NaN (a missing value) "
                "or with a finite number."
            )
        if cells.codebook is not None:
            by_code = np.append(self._of_texts(cells.codebook), NAN)
            values = by_code[np.nan_to_num(values, nan=-1).astype(np.intp)]
        elif self.levels is not None:
            distinct, places = np.unique(values, return_inverse=True)
            values = np.array([self.levels.get(each, NAN) for each in distinct.tolist()])[places]
        elif (kind := _kind_of(cells.origin)) != self.kind and not np.isnan(values).all():
            # A number for a date could count seconds, milliseconds or days.
            raise InputError(f"Found {kind} in {self.name}, which held {self.kind} in fit.")
        return np.ldexp(np.where(np.isin(values, self.missing_codes), NAN, values), -self.exponent)

    def _of_texts(self, texts: list[str]) -> Floats:
        if self.levels is None:
            return self._parse(texts)
        levels = self.levels
        keys = self._parse(texts).tolist() if self.decimal_mark or self.kind == "dates" else texts
        return np.array([levels.get(key, levels.get(_as_number(key), NAN)) for key in keys], float)

    def _parse(self, texts: list[str]) -> Floats:
        are_dates = self.kind == "dates"
        if are_dates:
            column = _text_column(texts)
            numbers = column.by_row(_as_dates(column.texts))
        elif self.decimal_mark:
            column = _text_column(texts)
            numbers = column.numbers(self.decimal_mark)
        else:
            column = _text_column([TRUTH_VALUES.get(text.lower(), text) for text in texts])
            numbers = column.numbers(".")
        is_stray = ~np.isfinite(numbers) & ~column.is_missing
        # Where the numbers came as text, fit too read a stray word as a missing value.
        if is_stray.any() and (are_dates or self.decimal_mark is None):
            raise InputError(
                f"Found {texts[is_stray.argmax()]!r} in {self.name}, which held {self.kind} in "
                "fit. For a missing value, give None or NaN."
            )
        return np.where(is_stray, NAN, numbers)


def _kind_of(origin: Origin) -> str:
    if Origin.DATE in origin:
        return "dates"
    return "durations" if Origin.DURATION in origin else "numbers"


def _text_column(texts: list[str]) -> TextColumn:
    encoded = [text.encode(errors="replace") for text in texts]  # Arrow refuses lone surrogates.
    return TextColumn(pa.array(encoded, pa.large_string()), MISSING_IN_FRAMES)


def _as_dates(texts: Any) -> Floats:
    """With NaN for a text that is no date."""
    if (seconds := read_iso_dates(texts)) is not None:
        return seconds
    singly = [read_iso_dates(pa.array([text])) for text in texts.to_pylist()]
    return np.array([NAN if each is None else each[0] for each in singly])


def _as_number(label: str | float) -> str | float:
    """The number that a label spells, if any. The category 1 may arrive as 1.0, "1" or True."""
    with suppress(ValueError):
        number = float({"True": 1, "False": 0}.get(str(label), label))
        if abs(number) < 2**53:  # Longer codes would be rounded together.
            return number
    return label
