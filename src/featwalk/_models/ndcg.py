"""The default metric of a ranker: how well it orders the rows within each query."""

from dataclasses import dataclass

import numpy as np

from featwalk._core.arrays import Floats, Indices


@dataclass(frozen=True)
class QueryNdcg:
    """Stands for `mean_ndcg` as a run's ``scoring``. A scikit-learn scorer is told no queries."""

    name = "ndcg"


def mean_ndcg(relevances: Floats, scores: Floats, queries: Floats, weights: Floats) -> float:
    """The mean of scikit-learn's ``ndcg_score`` over the queries, all computed at once.

    A query counts by the mean weight of its rows. One without a relevant row is left out.
    """
    _, query_of_row, sizes = np.unique(queries, return_inverse=True, return_counts=True)
    gained = _discounted_gains(relevances, scores, query_of_row)
    ideal = _discounted_gains(relevances, relevances, query_of_row)
    counts = ideal > 0
    if not counts.any():
        return np.nan
    query_weights = np.bincount(query_of_row, weights) / sizes
    return float(np.average(gained[counts] / ideal[counts], weights=query_weights[counts]))


def _discounted_gains(relevances: Floats, scores: Floats, query_of_row: Indices) -> Floats:
    """For each query. Rows with equal scores share their places, so row order gives no credit."""
    order = np.lexsort((-scores, query_of_row))
    query = query_of_row[order]
    place = np.arange(len(query)) - np.searchsorted(query, query)
    starts_tie = np.append(True, (np.diff(query) != 0) | (np.diff(scores[order]) != 0))
    tie = np.cumsum(starts_tie) - 1
    discounts = np.bincount(tie, 1 / np.log2(place + 2)) / np.bincount(tie)
    return np.asarray(np.bincount(query, relevances[order] * discounts[tie]), float)
