"""A column as it was read, and text as categories."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._cli.files.text_column import TextColumn
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, warn


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for a missing cell. For categories they are places in ``categories``."""

    values: Floats
    categories: list[str] | None = None  # Sorted.
    is_date: bool = False

    @classmethod
    def of_categories(cls, texts: list[str], codes: Indices) -> "Column":
        """``codes`` gives each row's place among the texts, or -1. Equal texts are one category."""
        categories = sorted(set(texts))
        places = {text: place for place, text in enumerate(categories)}
        return cls(np.array([*map(places.__getitem__, texts), np.nan], float)[codes], categories)

    def as_categories(self) -> "Column":
        if self.categories is not None:
            return self
        distinct, codes = np.unique(self.values, return_inverse=True)
        texts = [str(value) for value in distinct[~np.isnan(distinct)].tolist()]
        return Column.of_categories(texts, np.where(np.isnan(self.values), -1, codes))

    def take(self, rows: Indices) -> "Column":
        """Those rows, without the categories that only other rows have."""
        taken = Column(self.values[rows], self.categories, self.is_date)
        if self.categories is None:
            return taken
        codes = taken._codes()
        used = np.unique(codes[codes >= 0])
        texts = [self.categories[code] for code in used]
        return Column.of_categories(texts, np.where(codes < 0, -1, np.searchsorted(used, codes)))

    def cells(self) -> NDArray[Any]:
        """The numbers, or each row's category as an object, with None for a missing one."""
        if self.categories is None:
            return self.values
        return np.asarray(np.array([*self.categories, None], object)[self._codes()])

    def _codes(self) -> Indices:
        return np.nan_to_num(self.values, nan=-1).astype(np.intp)


def read_categories(column: TextColumn) -> Column:
    """Neither runs of spaces nor Unicode's two ways to write an accent make a new category."""
    return Column.of_categories(_tidied(column), column.codes)


def check_spellings(column: TextColumn, is_strict: bool) -> None:
    """``Yes`` or ``yes.`` beside ``yes`` is probably a slip. If strict, the first is an error."""
    spellings: dict[str, str] = {}
    for index, text in enumerate(_tidied(column)):
        gist = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        earlier = spellings.setdefault(gist, text)
        if earlier == text:
            continue
        is_by_case = earlier.casefold() == text.casefold()
        how = "case" if is_by_case else "a full stop or the form of its letters"
        problem = f"{column.at(index)} differs from {earlier!r} only by {how}"
        if is_strict and is_by_case:
            raise InputError(f"{problem}. Spell each label one way.")
        warn("reading", f"{problem}; they count as two categories.")
        return


def _tidied(column: TextColumn) -> list[str]:
    texts = column.texts.to_pylist()
    return [unicodedata.normalize("NFC", " ".join(text.split())) for text in texts]
