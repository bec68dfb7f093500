"""ReliefF (Kononenko 1994) and RReliefF (Robnik-Sikonja and Kononenko 1997)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import check_count
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import RankingContext
from featwalk.rankings._distances import Distances, Scaled, scaled

QUERIES_PER_CALL, DISTANCES_PER_CALL = 32, 4_000_000
PAIRS_PER_PASS = 4_000_000


@dataclass(eq=False, repr=False)
class ReliefF(BaseEstimator):  # type: ignore[misc]
    """Score a column by how it differs between near rows that differ in the target.

    It sees interactions, but not redundancy. A numeric target gets RReliefF. The scores are
    Weka's, except that a column whose range is under 1e-6 is scaled like any other.

    Parameters
    ----------
    n_neighbors : int, default=10
        In each class.
    max_rows : int, default=20000
        In a taller table, only this many rows, drawn at random, look for their neighbours.
    """

    n_neighbors: int = 10
    _: KW_ONLY
    max_rows: int = 20_000

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_rows", self.max_rows)
        queries = np.sort(
            np.random.default_rng(context.seed).permutation(data.n_rows)[: self.max_rows]
        )
        class_sizes = np.bincount(data.target.strata)
        n_slots = int(min(self.n_neighbors, class_sizes.max()))
        find = partial(
            _neighbours, Distances(data.table), data.target.strata, n_slots, context.n_threads
        )
        n_passes = min(
            1 + len(queries) * len(class_sizes) * n_slots // PAIRS_PER_PASS, len(queries)
        )
        weigh = _by_classes if data.target.is_categorical else _by_numbers
        sums = np.sum(
            [weigh(data, part, find(part)) for part in np.array_split(queries, n_passes)], 0
        )
        total = data.weights[queries].sum()
        if data.target.is_categorical:
            return np.asarray(sums / total)
        # The last entry is the target's own.
        differing, both, target = sums[0, :-1], sums[1, :-1], sums[0, -1]
        return np.asarray(both / (target or 1) - (differing - both) / (total - target or 1))


def _neighbours(
    distances: Distances, labels: Indices, n_slots: int, n_threads: int, queries: Indices
) -> Indices:
    """(query, class, slot). A slot that no row is left for holds the query itself."""
    from featwalk._kernels.relief import find_neighbours

    class_start, by_class = np.cumsum([0, *np.bincount(labels)]), np.argsort(labels, kind="stable")
    found = np.tile(queries[:, None, None], (1, len(class_start) - 1, n_slots))
    size = int(np.clip(DISTANCES_PER_CALL // len(labels), 1, QUERIES_PER_CALL))

    def fill(start: int) -> None:
        some, slots = queries[start : start + size], found[start : start + size]
        find_neighbours(distances.from_rows(some), some, class_start, by_class, slots)

    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(fill, range(0, len(queries), size)))
    return found


def _shares(data: Dataset, queries: Indices, neighbours: Indices) -> Floats:
    """A query's weight, divided equally among its neighbours in each class."""
    is_other = neighbours != queries[:, None, None]
    shares = is_other / np.maximum(is_other.sum(axis=2, keepdims=True), 1)
    return np.asarray(shares * data.weights[queries, None, None])


def _by_classes(data: Dataset, queries: Indices, neighbours: Indices) -> Floats:
    priors, own = (
        np.bincount(data.target.strata, data.weights) / data.n_rows,
        data.target.strata[queries],
    )
    by_class = priors / np.maximum(1 - priors[own, None], 1e-300)
    by_class[np.arange(len(queries)), own] = -1
    factors = _shares(data, queries, neighbours) * by_class[..., None]
    return _summed_differences(data, [], queries, neighbours, [factors]).ravel()


def _by_numbers(data: Dataset, queries: Indices, neighbours: Indices) -> Floats:
    """Sums of each column's differences: alone, and times the target's."""
    target, shares = scaled(data.y, False), _shares(data, queries, neighbours)
    apart = np.abs(target.values[queries, None, None] - target.values[neighbours])
    return _summed_differences(data, [target], queries, neighbours, [shares, shares * apart])


def _summed_differences(
    data: Dataset,
    extras: list[Scaled],
    queries: Indices,
    neighbours: Indices,
    factors: list[Floats],
) -> Floats:
    """(factor, column), with the extra columns last."""
    from featwalk._kernels.relief import sum_differences

    table, pairs = data.table, neighbours.reshape(len(queries), -1).astype(np.uint32)
    columns = (scaled(table.column(i), table.categorical[i]) for i in range(table.n_columns))
    sums = np.zeros((len(factors), table.n_columns + len(extras)))
    for index, column in enumerate(each for some in (columns, extras) for each in some):
        for row, factor in zip(sums, factors, strict=True):
            by_slot = np.zeros(pairs.shape[1])
            sum_differences(*column, queries, pairs, factor.reshape(pairs.shape), by_slot)
            row[index] = by_slot.sum()
    return sums
