"""A column of text as its distinct values, so that each is looked at once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featwalk._data.table.text import tidied
from featwalk._utils.arrays import Floats, Indices, Mask

MAX_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class TextColumn:
    name: str
    texts: pa.Array  # Distinct and not missing, in the order in which they first appear.
    codes: Indices  # For each row, its place among the texts, or -1 if it is missing.
    lines: Indices  # Each row's line in the file.
    row_word: str  # What ``lines`` count, for messages.

    @classmethod
    def of(
        cls, name: str, cells: pa.ChunkedArray, missing: list[str], lines: Indices, row_word: str
    ) -> "TextColumn":
        as_saved = cells.dictionary_encode().combine_chunks()
        distinct = tidied(as_saved.dictionary, missing).dictionary_encode()
        codes = distinct.indices.take(as_saved.indices).fill_null(-1).to_numpy()
        return cls(name, distinct.dictionary, codes, lines, row_word)

    def counts(self) -> Indices:
        """How many rows have each text."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    def by_row(self, values: Floats) -> Floats:
        """From a value for each text to one for each row."""
        return np.asarray(np.append(values, np.nan)[self.codes])

    def at(self, texts: Mask | int) -> str:
        """The start of a message about the first of these texts."""
        index = texts if isinstance(texts, int) else int(np.argmax(texts))
        line = self.lines[np.argmax(self.codes == index)]
        return cell_at(self.name, f"{self.row_word} {line}", self.texts[index].as_py())


def cell_at(name: str, row: str, text: str) -> str:
    shown = text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:MAX_SHOWN_CHARACTERS]}..."
    return f"Column {name!r}, {row}: {shown!r}"
