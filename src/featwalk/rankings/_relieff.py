"""ReliefF (Kononenko 1994) and RReliefF (Robnik-Sikonja and Kononenko 1997).

The distance of two rows is the sum over the columns of a difference from 0 to 1. Numbers differ by
a share of the column's range, and categories by 0 or 1.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import check_count
from featwalk.extend._protocols import RankingContext
from featwalk.rankings._several import for_each_target

# The kernels know a numeric column by a negative ``missing_difference``.
NUMERIC = -1.0
# A column is held sparse if the shares of non-zero cells in the table and in it are below these.
# In a denser one, the dense kernel is the quicker.
MAX_SPARSE_TABLE_DENSITY = 0.1
MAX_SPARSE_COLUMN_DENSITY = 0.25
# The dense kernel takes this many columns at a time.
COLUMNS_PER_BLOCK = 4


class ScaledColumn(NamedTuple):
    """A column in the form in which its cells are compared."""

    values: Floats  # Numbers from 0 to 1, or the codes of categories. NaN is missing.
    missing_difference: float  # Between a missing category and any other cell; or NUMERIC.
    is_plain: bool  # Numeric with no missing cell, which allows a quicker loop.


def scale_column(values: Floats, is_categorical: bool) -> ScaledColumn:
    """Scale numbers by their range, and leave categories as they are."""
    is_missing = np.isnan(values)
    known = values[~is_missing] if is_missing.any() else values
    if is_categorical:
        # As in Weka: the chance that a category drawn uniformly differs from a given one.
        n_categories = max(len(np.unique(known)), 1)
        return ScaledColumn(values, missing_difference=1 - 1 / n_categories, is_plain=False)
    if not len(known):
        return ScaledColumn(np.zeros(len(values)), missing_difference=NUMERIC, is_plain=True)
    scaled = (values - known.min()) / (np.ptp(known) or 1)
    return ScaledColumn(scaled, missing_difference=NUMERIC, is_plain=len(known) == len(values))


class _SparseCells(NamedTuple):
    """The sparse columns' cells, by row (CSR) and by column (CSC), as the kernel takes them."""

    row_start: Indices
    row_columns: Indices
    row_cells: Floats
    column_start: Indices
    column_rows: Indices
    column_cells: Floats
    norms: Floats  # Each row's sum of absolute values.


class Distances:
    """Holds a table's columns in three groups, each with its own kernel: dense, sparse and other.

    The others are categories, and numbers with missing cells. Which columns are held sparse depends
    on their cells and not on their container, so sparse and dense input give the same sums.
    """

    def __init__(self, table: Table) -> None:
        n_rows = table.n_rows
        n_nonzero = [np.count_nonzero(table.column(index)) for index in range(table.n_columns)]
        is_sparse_table = sum(n_nonzero) < MAX_SPARSE_TABLE_DENSITY * n_rows * table.n_columns
        dense_columns = []
        sparse_columns = []
        other_columns = []
        for index in range(table.n_columns):
            values = table.column(index)
            column = scale_column(values, table.categorical[index])
            if not column.is_plain:
                other_columns.append(column)
            elif not column.values.any():
                continue  # A constant adds nothing to any distance.
            elif is_sparse_table and n_nonzero[index] < MAX_SPARSE_COLUMN_DENSITY * n_rows:
                # Not shifted by the minimum, so that zeros stay zeros. No difference changes.
                rows = np.flatnonzero(values)
                sparse_columns.append((rows, values[rows] / np.ptp(values)))
            else:
                dense_columns.append(column.values)
        while len(dense_columns) % COLUMNS_PER_BLOCK:
            dense_columns.append(np.zeros(n_rows))

        self._n_rows = n_rows
        self._dense = np.array(dense_columns).reshape(-1, n_rows)
        self._sparse = _sparse_cells(sparse_columns, n_rows) if sparse_columns else None
        self._others = np.array([column.values for column in other_columns]).reshape(-1, n_rows)
        self._missing_differences = np.array([each.missing_difference for each in other_columns])

    def from_rows(self, queries: Indices) -> Floats:
        """The distance from each of these rows to every row, as (query, row)."""
        from featwalk._stats.kernels import relief

        distances = np.zeros((len(queries), self._n_rows))
        relief.add_plain_distances(self._dense, queries, distances)
        if len(self._others):
            relief.add_other_distances(self._others, self._missing_differences, queries, distances)
        if self._sparse is not None:
            relief.add_sparse_distances(*self._sparse, queries, distances)
        return distances


def _sparse_cells(columns: list[tuple[Indices, Floats]], n_rows: int) -> _SparseCells:
    """Index the columns both ways. Each is given as its non-zero rows and their cells."""
    column_rows = np.concatenate([rows for rows, _ in columns])
    column_cells = np.concatenate([cells for _, cells in columns])
    column_start = np.cumsum([0, *(len(rows) for rows, _ in columns)])
    shape = (n_rows, len(columns))
    by_row = sparse.csc_array((column_cells, column_rows, column_start), shape).tocsr()
    return _SparseCells(
        row_start=by_row.indptr.astype(np.intp),
        row_columns=by_row.indices.astype(np.intp),
        row_cells=by_row.data,
        column_start=column_start,
        column_rows=column_rows,
        column_cells=column_cells,
        norms=np.bincount(column_rows, np.abs(column_cells), minlength=n_rows).astype(float),
    )


# The queries in one task of a thread. They share each pass over the table's columns.
MAX_QUERIES_PER_TASK = 32
# The distances that one task holds: 32 MB. A tall table gets fewer queries in a task.
MAX_DISTANCES_PER_TASK = 4_000_000
# The pairs of a query and a neighbour that are held at once. More are taken in several passes.
PAIRS_PER_PASS = 4_000_000
# A floor under the share of the other classes, which is a divisor and can round to zero.
MIN_PRIOR = 1e-300

# One pass: some of the queries, and their neighbours.
Pass = tuple[Indices, Indices]


@dataclass(eq=False, repr=False)
class ReliefF(BaseEstimator):  # type: ignore[misc]
    """Score a column by how it differs between near rows that differ in the target.

    It sees interactions, but not redundancy. A numeric target gets RReliefF. The scores are
    Weka's, except that a column whose range is under 1e-6 is scaled like any other.

    Parameters
    ----------
    n_neighbors : int, default=10
        The nearest rows that a row is compared with, in each class.
    max_rows : int, default=20000
        In a taller table, only this many rows, drawn at random, look for their neighbours.

    Examples
    --------
    Neither column says anything alone, but together they decide the class:

    >>> import numpy as np
    >>> from featwalk import RankSelector
    >>> from featwalk.rankings import ReliefF
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> y = X[:, 1] * X[:, 4] > 0
    >>> RankSelector(ReliefF(n_neighbors=5), k=2).fit(X, y).get_support(indices=True)
    array([1, 4])
    """

    n_neighbors: int = 10
    _: KW_ONLY
    max_rows: int = 20_000

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_rows", self.max_rows)
        rng = np.random.default_rng(context.seed)
        queries = np.sort(rng.permutation(data.n_rows)[: self.max_rows])
        passes = _passes(data, queries, self.n_neighbors, context.n_threads)
        total_weight = data.weights[queries].sum()
        if data.target.is_categorical:
            return _relieff(data, passes, total_weight)
        return _rrelieff(data, passes, total_weight)


def _relieff(data: Dataset, passes: Iterable[Pass], total_weight: float) -> Floats:
    """A column's mean difference to the neighbours in other classes, less that in the own class.

    Each other class counts by its prior among the other classes.
    """
    labels = data.target.strata
    priors = np.bincount(labels, data.weights) / data.n_rows
    sums = []
    for queries, neighbours in passes:
        own_labels = labels[queries]
        class_factors = priors / np.maximum(1 - priors[own_labels, None], MIN_PRIOR)
        class_factors[np.arange(len(queries)), own_labels] = -1
        factors = _pair_weights(data, queries, neighbours) * class_factors[..., None]
        (pass_sums,) = _sum_differences(_scaled_columns(data.table), queries, neighbours, [factors])
        sums.append(pass_sums)
    return np.asarray(np.sum(sums, axis=0) / total_weight)


def _rrelieff(data: Dataset, passes: Iterable[Pass], total_weight: float) -> Floats:
    """Among neighbours, P(column differs | target differs) - P(column differs | target is alike).

    A difference from 0 to 1 stands for the chance of differing.
    """
    target = scale_column(data.target.as_column(), is_categorical=False)
    sums = []
    for queries, neighbours in passes:
        weights = _pair_weights(data, queries, neighbours)
        target_differences = np.abs(target.values[queries, None, None] - target.values[neighbours])
        # The target is summed as one more column, after the table's.
        columns = chain(_scaled_columns(data.table), [target])
        factors = [weights, weights * target_differences]
        sums.append(_sum_differences(columns, queries, neighbours, factors))
    alone, with_target = np.sum(sums, axis=0)

    column_differs = alone[:-1]
    target_differs = alone[-1]
    both_differ = with_target[:-1]
    target_is_alike = total_weight - target_differs
    if_target_differs = both_differ / (target_differs or 1)
    if_target_is_alike = (column_differs - both_differ) / (target_is_alike or 1)
    return np.asarray(if_target_differs - if_target_is_alike)


def _passes(data: Dataset, queries: Indices, n_neighbors: int, n_threads: int) -> Iterator[Pass]:
    """Find the queries' neighbours, in as many passes as memory requires."""
    labels = data.target.strata if data.target.is_categorical else np.zeros(data.n_rows, np.intp)
    class_sizes = np.bincount(labels)
    n_slots = int(min(n_neighbors, class_sizes.max()))
    n_pairs = len(queries) * len(class_sizes) * n_slots
    n_passes = min(1 + n_pairs // PAIRS_PER_PASS, len(queries))
    distances = Distances(data.table)
    for part in np.array_split(queries, n_passes):
        yield part, _find_neighbours(distances, labels, part, n_slots=n_slots, n_threads=n_threads)


def _find_neighbours(
    distances: Distances, labels: Indices, queries: Indices, *, n_slots: int, n_threads: int
) -> Indices:
    """Each query's nearest rows in each class. A slot that no row is left for holds the query."""
    from featwalk._stats.kernels.relief import find_neighbours

    class_sizes = np.bincount(labels)
    class_start = np.cumsum([0, *class_sizes])
    rows_by_class = np.argsort(labels, kind="stable")
    neighbours = np.tile(queries[:, None, None], (1, len(class_sizes), n_slots))
    task_size = int(np.clip(MAX_DISTANCES_PER_TASK // len(labels), 1, MAX_QUERIES_PER_TASK))

    def fill_from(start: int) -> None:
        task = slice(start, start + task_size)
        from_queries = distances.from_rows(queries[task])
        find_neighbours(from_queries, queries[task], class_start, rows_by_class, neighbours[task])

    with ThreadPoolExecutor(n_threads) as pool:
        # Reading the results raises any error of a task.
        list(pool.map(fill_from, range(0, len(queries), task_size)))
    return neighbours


def _pair_weights(data: Dataset, queries: Indices, neighbours: Indices) -> Floats:
    """A query's weight, divided equally among its neighbours in each class."""
    is_filled = neighbours != queries[:, None, None]
    shares = is_filled / np.maximum(is_filled.sum(axis=2, keepdims=True), 1)
    return np.asarray(shares * data.weights[queries, None, None])


def _scaled_columns(table: Table) -> Iterator[ScaledColumn]:
    """One column at a time, so that a sparse table is never dense as a whole."""
    for index in range(table.n_columns):
        yield scale_column(table.column(index), table.categorical[index])


def _sum_differences(
    columns: Iterable[ScaledColumn], queries: Indices, neighbours: Indices, factors: list[Floats]
) -> Floats:
    """Sum each column's differences between queries and neighbours, each times its factor.

    Every array of ``factors`` has the shape of ``neighbours``. The result is (factors, column).
    """
    from featwalk._stats.kernels.relief import sum_differences

    flat_neighbours = neighbours.reshape(len(queries), -1).astype(np.uint32)
    flat_factors = [each.reshape(flat_neighbours.shape) for each in factors]
    sums: list[list[float]] = [[] for _ in factors]
    for values, missing_difference, is_plain in columns:
        for by_column, by_pair in zip(sums, flat_factors, strict=True):
            by_slot = np.zeros(flat_neighbours.shape[1])
            sum_differences(
                values, missing_difference, is_plain, queries, flat_neighbours, by_pair, by_slot
            )
            by_column.append(by_slot.sum())
    return np.array(sums)
