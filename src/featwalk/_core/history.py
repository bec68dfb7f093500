"""The record of the objective's trials, kept small: a wide table can have a million."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.problem import Problem
from featwalk._core.rules import Rules

Columns = dict[str, Any]
MAX_DENSE_CELLS = 100_000_000


def pack(subset: Mask) -> bytes:
    """As indices or as bits, whichever is shorter. The length tells which."""
    indices: Indices = subset.nonzero()[0].astype(_index_type(len(subset)))
    return (
        indices if indices.nbytes < math.ceil(len(subset) / 8) else np.packbits(subset)
    ).tobytes()


def unpack(packed: bytes, n_columns: int) -> Indices:
    if len(packed) < math.ceil(n_columns / 8):
        return np.frombuffer(packed, _index_type(n_columns))
    return np.unpackbits(np.frombuffer(packed, np.uint8)).nonzero()[0]


def _index_type(n_columns: int) -> type:
    return np.uint16 if n_columns <= 2**16 else np.uint32


class Record(NamedTuple):
    packed: bytes
    size: int
    score: float
    effort: float
    abandoned: bool
    stage: str


class History:
    def __init__(self, n_columns: int) -> None:
        self.records: list[Record] = []
        self._n_columns = n_columns

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def as_arrays(self) -> Columns:
        """For a finished run."""
        return {"subset": self._subsets(self.records), **self.table()}

    def front(self, rules: Rules) -> Columns:
        """The best subset of each size, among those of that size scored most thoroughly.

        With costs it is the best of each cost, and only those that beat all the cheaper ones.
        """
        table, axis = self.table(), "cost" if rules.has_costs else "size"
        if rules.has_costs:
            table["cost"] = self._sums(rules.costs)
        order = np.lexsort((-table["score"], -table["effort"], table["abandoned"], table[axis]))
        order = order[~np.isnan(table["score"][order])]
        firsts = order[np.unique(table[axis][order], return_index=True)[1]]
        if rules.has_costs:
            scores = table["score"][firsts]
            firsts = firsts[scores > np.maximum.accumulate([-np.inf, *scores])[:-1]]
        subsets = self._subsets([self.records[place] for place in firsts])
        shown = ("size", "score", "effort", axis)
        return {"subset": subsets, **{key: table[key][firsts] for key in shown}}

    def best_subset(self, problem: Problem) -> Mask:
        """Ties go to the smaller subset."""
        table, rules = self.table(), problem.rules
        sizes = table["size"] if rules.limits_size_only else self._sums(rules.size_weights)
        cost = problem.penalised_loss(problem.loss(table["score"]), sizes)
        order = np.lexsort((sizes, cost, table["abandoned"], np.isinf(cost)))
        members = unpack(self.records[int(order[0])].packed, self._n_columns)
        return np.isin(np.arange(self._n_columns), members)

    def can_be_answer(self, subset: Mask) -> bool:
        """Whether it was tried, and either scored or cut off before it could fail."""
        return any(each.abandoned or not math.isnan(each.score) for each in self._of(subset))

    def score_of(self, subset: Mask) -> float:
        """Its latest score among the most thorough; NaN if it has none."""
        scored = [
            (not each.abandoned, each.effort, place, each.score)
            for place, each in enumerate(self._of(subset))
            if not math.isnan(each.score)
        ]
        return max(scored)[-1] if scored else np.nan

    def _of(self, subset: Mask) -> list[Record]:
        packed = pack(subset)
        return [each for each in self.records if each.packed == packed]

    def _sums(self, by_column: Floats) -> Floats:
        members = (unpack(each.packed, self._n_columns) for each in self.records)
        return np.array([math.fsum(by_column[each]) for each in members])

    def table(self) -> Columns:
        fields = list(enumerate(Record._fields))[1:]
        return {name: np.array([each[i] for each in self.records]) for i, name in fields}

    def _subsets(self, records: list[Record]) -> Any:
        """A row for each; sparse where dense rows would be too large, and sparse ones smaller."""
        shape = len(records), self._n_columns
        starts = np.cumsum([0, *(each.size for each in records)])
        if math.prod(shape) <= max(MAX_DENSE_CELLS, 5 * starts[-1]):
            subsets = np.zeros(shape, bool)
            for row, record in zip(subsets, records, strict=True):
                row[unpack(record.packed, self._n_columns)] = True
            return subsets
        columns = np.empty(starts[-1], np.int32)
        for start, record in zip(starts, records, strict=False):
            columns[start : start + record.size] = unpack(record.packed, self._n_columns)
        starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
        return sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape)
