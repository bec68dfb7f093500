"""``check_ranking``."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from featwalk._data.dataset import Dataset
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats
from featwalk.extend._checks import (
    FIRST_PAIR,
    SECOND_PAIR,
    accepted_task,
    dataset_of,
    explained,
    planted_table,
    require,
    require_unchanged,
    resolved,
)
from featwalk.extend._protocols import Ranking, ScoringConfig
from featwalk.selectors._rank import Ranker, resolve_ranking

SPARSE_REMEDY = "Read a column with data.table.column(i), which is dense for any input."


def check_ranking(ranking: Any) -> None:
    """Run a ranking on small tables, and check that it keeps to the `Ranking` protocol.

    It must give a finite score for each column, even a constant one or one with missing values,
    and higher for better. It must repeat itself for a seed, leave the data alone, and take sparse
    input.

    Parameters
    ----------
    ranking : ranking or str
        An instance, or the name of a built-in one. It is not changed.

    Returns
    -------
    None

    Raises
    ------
    AssertionError
        At the first fault. The message says how to mend it.

    Examples
    --------
    >>> from featwalk.extend import check_ranking
    >>> check_ranking("pearson")
    """
    remedy = "A ranking has a method rank(self, data, context)."
    rank = partial(_scores, deepcopy(resolved(resolve_ranking, ranking, remedy)))
    with explained("On a table of plain numbers"):
        task = accepted_task(rank)
        X, y = planted_table(FIRST_PAIR, task)
        data = dataset_of(X, y)
        scores = rank(data)
        require_unchanged(data, X, y)
        swapped = rank(dataset_of(*planted_table(SECOND_PAIR, task)))
        again = rank(dataset_of(X, y))
    require(
        np.array_equal(scores, again),
        "It gave other scores for the same data and seed. Draw from "
        "np.random.default_rng(context.seed), and keep nothing between calls.",
    )
    require(
        scores[FIRST_PAIR].max() >= scores[SECOND_PAIR].min()
        or swapped[SECOND_PAIR].max() >= swapped[FIRST_PAIR].min(),
        "It scored noise above the columns that make the target. Higher must be better: negate "
        "a loss, a rank or a p-value.",
    )

    with explained("On sparse input", SPARSE_REMEDY):
        from_sparse = rank(dataset_of(sparse.csr_array(X), y))
    require(np.allclose(from_sparse, scores), f"Sparse input changed the scores. {SPARSE_REMEDY}")

    X[:, -1] = 1.0
    with explained("On a table whose last column is constant"):
        rank(dataset_of(X, y), "Give a constant column any finite score, such as 0.")
    X[::7, 0] = np.nan
    remedy = "A missing cell is NaN: leave it out, or fill it in."
    with explained("On a table with missing values", remedy):
        rank(dataset_of(X, y), remedy)


def _scores(ranking: Ranking, data: Dataset, remedy_for_nan: str = "") -> Floats:
    with Workers(1) as workers:
        ranker = Ranker(ranking, data, ScoringConfig.of(data, None, None, seed=0), workers)
        context = ranker.context(data.table.varying_columns(), n_wanted=None)
        scores = np.array(ranking.rank(data, context), float)
    require(
        scores.shape == (data.table.n_columns,),
        f"rank must return one score for each of the {data.table.n_columns} columns, in the "
        f"table's order, but its result has the shape {scores.shape}.",
    )
    require(
        np.isfinite(scores).all(),
        f"Every score must be finite, but those of the columns "
        f"{np.flatnonzero(~np.isfinite(scores)).tolist()} are not. {remedy_for_nan}".strip(),
    )
    return scores
