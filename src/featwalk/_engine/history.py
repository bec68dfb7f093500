"""The record of a run's trials and episodes, kept small: there may be a million."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from featwalk._data.rules import Rules
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem, Scale

# A table as a dict of arrays that all have one length.
Columns = dict[str, Any]

# Past this many cells, of a byte each, the subsets may be given as a sparse array.
MAX_DENSE_CELLS = 100_000_000
BYTES_PER_SPARSE_CELL = 5  # An int32 index and a boolean.
# The fields that every table of episodes has, even an empty one.
EPISODE_FIELDS = ("episode", "steps", "reward", "loss", "n_evals")


def pack(subset: Mask) -> bytes:
    """Encode a subset as its indices or as one bit a column, whichever is shorter.

    The length tells which, so no mark is needed.
    """
    indices: Indices = subset.nonzero()[0].astype(_index_dtype(len(subset)))
    if indices.nbytes < _n_bytes_as_bits(len(subset)):
        return indices.tobytes()
    return np.packbits(subset).tobytes()


def unpack(packed: bytes, n_columns: int) -> Indices:
    """The indices of a packed subset's columns."""
    if len(packed) < _n_bytes_as_bits(n_columns):
        return np.frombuffer(packed, _index_dtype(n_columns))
    return np.unpackbits(np.frombuffer(packed, np.uint8)).nonzero()[0]


def _index_dtype(n_columns: int) -> type:
    return np.uint16 if n_columns <= 2**16 else np.uint32


def _n_bytes_as_bits(n_columns: int) -> int:
    return math.ceil(n_columns / 8)


class Masks(NDArrayOperatorsMixin, list[Any]):
    """A boolean matrix with a row for each subset, in a form that can be a column of a data frame.

    pandas refuses an array of two dimensions, so this is a list of the rows. Otherwise it is
    indexed, compared and summed as the matrix is, and ``[:]`` returns the matrix itself.
    """

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        if sparse.issparse(matrix):  # Masks would be too large, so its rows are column indices.
            self.extend(matrix.indices[start:stop] for start, stop in pairwise(matrix.indptr))
        else:
            self.extend(matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._matrix,)

    def copy(self) -> Any:
        return self._matrix.copy()

    def __getitem__(self, key: Any) -> Any:
        return self._matrix[key]

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        matrices = [each._matrix if isinstance(each, Masks) else each for each in inputs]
        return getattr(ufunc, method)(*matrices, **options)

    def __getattr__(self, name: str) -> Any:
        # pandas tells an array from a list by ndim and by special methods.
        if name == "ndim" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._matrix, name)

    def __repr__(self) -> str:
        return repr(self._matrix)


class Record(NamedTuple):
    """One evaluation. The last four fields are those of its trial and its outcome."""

    packed: bytes  # The subset, of columns.
    size: int  # Its number of columns.
    score: float
    effort: float
    abandoned: bool
    stage: str


class History:
    """A run's evaluations, in the order in which the search asked for them.

    A subset may have several. The most *thorough* is one that was not abandoned, and then the one
    with the most effort.
    """

    def __init__(self, n_columns: int) -> None:
        self.records: list[Record] = []
        self._n_columns = n_columns

    def __len__(self) -> int:
        return len(self.records)

    def widened(self, columns: Mask) -> "History":
        """The same evaluations, for a wider table of which this one's are those ``columns``."""
        wide = History(len(columns))
        places = np.flatnonzero(columns)
        for record in self.records:
            subset = np.zeros(len(columns), bool)
            subset[places[self._columns_of(record)]] = True
            wide.records.append(record._replace(packed=pack(subset)))
        return wide

    def table(self) -> Columns:
        """An array for each field of the records, but for the subsets."""
        return {
            field: np.array([getattr(record, field) for record in self.records])
            for field in Record._fields
            if field != "packed"
        }

    @cached_property
    def as_arrays(self) -> Columns:
        """The selector's ``history_``. It is cached, so read it only once the run has ended."""
        return {"subset": Masks(self._subsets(self.records)), **self.table()}

    def front(self, rules: Rules) -> Columns:
        """The selector's ``front_``: for each size, the best of its most thorough evaluations.

        With costs it is the best for each cost, and only those that beat all the cheaper ones.
        """
        table = self.table()
        axis = "size"
        if rules.prices is not None:
            axis = "cost"
            table["cost"] = self._for_each_subset(rules.prices.of)
        # lexsort sorts by its last key first.
        order = np.lexsort((-table["score"], -table["effort"], table["abandoned"], table[axis]))
        order = order[~np.isnan(table["score"][order])]
        _, first_of_each = np.unique(table[axis][order], return_index=True)
        best = order[first_of_each]
        if rules.has_costs:
            scores = table["score"][best]
            best_of_cheaper = np.maximum.accumulate([-np.inf, *scores])[:-1]
            best = best[scores > best_of_cheaper]
        subsets = self._subsets([self.records[index] for index in best])
        shown = {field: table[field][best] for field in ("size", "score", "effort", axis)}
        return {"subset": Masks(subsets), **shown}

    def best_subset(self, problem: Problem) -> Mask:
        """The subset with the lowest penalised loss. Ties go to the smaller one.

        An abandoned evaluation counts only if there is no full one, and a failed one comes last.
        """
        table = self.table()
        if problem.rules.limits_size_only:
            sizes = table["size"]
        else:
            sizes = self._for_each_subset(problem.rules.size_of_columns)
        penalised_losses = problem.penalised_loss(problem.loss(table["score"]), sizes)
        has_failed = np.isinf(penalised_losses)
        order = np.lexsort((sizes, penalised_losses, table["abandoned"], has_failed))
        subset = np.zeros(self._n_columns, bool)
        subset[self._columns_of(self.records[int(order[0])])] = True
        return subset

    def best_so_far(self) -> Floats:
        """The best score after each evaluation. NaN until one has been scored to its end."""
        scores = [math.nan if record.abandoned else record.score for record in self.records]
        return np.asarray(np.fmax.accumulate(scores))

    def can_be_answer(self, subset: Mask) -> bool:
        """Whether it was tried, and either scored or cut off before it could fail."""
        return any(
            record.abandoned or not math.isnan(record.score) for record in self._records_of(subset)
        )

    def single_scores(self) -> Floats:
        """Each column's latest score alone, or NaN if it has none."""
        scores = np.full(self._n_columns, np.nan)
        for record in self.records:
            if record.size == 1 and not record.abandoned:
                scores[self._columns_of(record)] = record.score
        return scores

    def has_scored(self, subset: Mask) -> bool:
        """Whether it was scored to its end at full effort, or failed there."""
        return any(not each.abandoned and each.effort >= 1 for each in self._records_of(subset))

    def score_of(self, subset: Mask) -> float:
        """Its latest score among the most thorough, or NaN if it has none."""
        scored = [record for record in self._records_of(subset) if not math.isnan(record.score)]
        if not scored:
            return math.nan
        # max returns the first of equals.
        return max(reversed(scored), key=lambda record: (not record.abandoned, record.effort)).score

    def _records_of(self, subset: Mask) -> list[Record]:
        packed = pack(subset)
        return [record for record in self.records if record.packed == packed]

    def _columns_of(self, record: Record) -> Indices:
        return unpack(record.packed, self._n_columns)

    def _for_each_subset(self, measure: Callable[[Indices], float]) -> Floats:
        return np.array([measure(self._columns_of(record)) for record in self.records])

    def _subsets(self, records: list[Record]) -> Any:
        """A boolean row for each record: sparse where dense is too large and sparse is smaller."""
        n_dense_bytes = len(records) * self._n_columns
        n_sparse_bytes = BYTES_PER_SPARSE_CELL * sum(record.size for record in records)
        if n_dense_bytes > max(MAX_DENSE_CELLS, n_sparse_bytes):
            return self._sparse_subsets(records)
        subsets = np.zeros((len(records), self._n_columns), bool)
        for row, record in zip(subsets, records, strict=True):
            row[self._columns_of(record)] = True
        return subsets

    def _sparse_subsets(self, records: list[Record]) -> Any:
        starts = np.cumsum([0, *(record.size for record in records)])
        columns = np.empty(starts[-1], np.int32)
        for start, record in zip(starts[:-1], records, strict=True):
            columns[start : start + record.size] = self._columns_of(record)
        # SciPy would widen the column indices to the dtype of the starts.
        starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
        cells = np.ones(len(columns), bool)
        return sparse.csr_array((cells, columns, starts), shape=(len(records), self._n_columns))


class Fits:
    """A run's other trials: single fits, and the scores of advisors."""

    def __init__(self, n_columns: int, scale: Scale) -> None:
        self._trials = History(n_columns)
        self._scale = scale
        self._details: dict[str, list[Any]] = {"model": [], "fold": [], "n_evals": []}

    def add(self, record: Record, model: str, fold: int | None, n_evals: int) -> None:
        self._trials.records.append(record)
        self._details["model"].append(model)
        self._details["fold"].append(-1 if fold is None else fold)
        self._details["n_evals"].append(n_evals)

    def widened(self, columns: Mask) -> "Fits":
        wide = copy(self)
        wide._trials = self._trials.widened(columns)
        return wide

    def as_arrays(self) -> Columns:
        """The selector's ``fits_``. It has losses, since a fit may be in another metric."""
        table = self._trials.as_arrays
        shown = {field: table[field] for field in ("subset", "size", "effort", "stage")}
        details = {field: np.array(values) for field, values in self._details.items()}
        return {**shown, "loss": self._scale.loss(table["score"]), **details}


def episode_table(rows: Sequence[Mapping[str, float]]) -> Columns:
    """An array for each field. It is NaN where an episode did not report that field."""
    fields = dict.fromkeys([*EPISODE_FIELDS, *(field for row in rows for field in row)])
    return {field: np.array([row.get(field, math.nan) for row in rows]) for field in fields}
