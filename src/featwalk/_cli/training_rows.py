"""Recognise the rows that features were built on, without storing them.

A target encoding has seen those rows' targets, so a model that trains on it would overfit. The
result keeps a sum of all the rows' hashes, which tells the whole table in any order, and some of
the hashes, which tell a part of it.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from featwalk._data.table import read_table
from featwalk.construction._spellings import TRUTH_WORDS, bare

N_MARKS = 8192
# Fewer rows can do a model no harm, and nor can a smaller share of its rows.
MIN_MARKS_FOUND = 5
MIN_SHARE_FOUND = 0.02
STANDARD_ERRORS = 4  # So many more marks must be found than new rows would match by chance.

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Fingerprint:
    """Of some columns of the training rows. A result file holds its fields."""

    columns: list[str]
    n_rows: int
    total: str  # The sum of their hashes.
    marks: str  # The smallest hashes among those that occur once, in base 64.
    chance: float  # That a new row is the same as a given mark.

    @classmethod
    def of(cls, table: pa.Table) -> "Fingerprint":
        hashes = row_hashes(table)
        distinct, counts = np.unique(hashes, return_counts=True)
        once = distinct[counts == 1]
        # Good and Turing's estimate, from the rows that occur twice.
        chance = 2 * (np.sum(counts == 2) + 1) / max(1, len(once)) / len(hashes)
        marks = b64encode(once[:N_MARKS].astype("<u8").tobytes()).decode()
        return cls(table.column_names, len(hashes), _total(int(hashes.sum())), marks, float(chance))

    def compare(self, pieces: Iterable[tuple[pa.Table, NDArray[np.bool_]]]) -> tuple[bool, bool]:
        """Whether the rows with a target are the training rows, and whether many are among all.

        Each piece is some rows, and the mask of those that have a target.
        """
        marks = np.frombuffer(b64decode(self.marks), "<u8")
        is_found = np.zeros(len(marks), bool)
        n_rows = n_labelled = total = 0
        for table, has_target in pieces:
            hashes = row_hashes(table.select(self.columns))
            is_found |= np.isin(marks, hashes)
            n_rows += len(hashes)
            n_labelled += int(has_target.sum())
            total += int(hashes[has_target].sum())
        expected = -len(marks) * math.expm1(-self.chance * n_rows)
        spread = math.sqrt(expected * (1 - expected / max(1, len(marks))))
        # Rows without a target are there to be scored, unless they are much of the training table.
        n_harmless = MIN_SHARE_FOUND * min(self.n_rows, n_rows if n_labelled else self.n_rows)
        n_telling = max(MIN_MARKS_FOUND, n_harmless * len(marks) / self.n_rows)
        return (
            (n_labelled, _total(total)) == (self.n_rows, self.total),
            bool(is_found.sum() >= n_telling + expected + STANDARD_ERRORS * spread),
        )


def row_hashes(table: pa.Table) -> Hashes:
    """The same whether the rows came from CSV or Parquet, in single or double precision."""
    hashes = np.zeros(len(table), np.uint64)
    read = read_table(table)
    for index in range(read.n_columns):
        values = read.column(index)
        if (codebook := read.codebook(index)) is not None:
            texts = (str(TRUTH_WORDS.get(text, text)) for text in map(bare, codebook))
            digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
            by_code = np.append(np.frombuffer(digests, "<u8"), np.uint64(0))
            cells = by_code[np.nan_to_num(values, nan=-1).astype(np.intp)]
        else:
            with np.errstate(over="ignore"):
                single = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
            cells = single.view(np.uint32).astype(np.uint64)
        hashes = _mixed(hashes + cells)
    return hashes


def _mixed(numbers: Hashes) -> Hashes:
    """A step of SplitMix64."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> np.uint64(31)


def _total(total: int) -> str:
    return f"{total % 2**64:x}"
