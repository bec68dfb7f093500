"""Put a column or the target on a scale where rows can be compared, whatever its type or tail."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import rankdata

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices

MAX_LEVELS = 8  # Of a category, the commonest ones stand for it.
N_KNOTS = 9


def as_scores(values: Floats, is_categorical: bool) -> Floats:
    """Centred, as (row, term): the normal scores of numbers, or indicators of categories."""
    if is_categorical:
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        indicators = level[:, None] == np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        return np.asarray(indicators - indicators.mean(axis=0))
    scores = np.zeros((len(values), 1))
    is_known = ~np.isnan(values)
    if is_known.any():
        scores[is_known, 0] = normal_scores(values[is_known])
    return scores


def target_scores(data: Dataset, rows: Indices) -> Floats:
    return as_scores(data.target.as_column()[rows], data.target.is_categorical)


def column_scores(table: Table, column: int, rows: Indices) -> Floats:
    return as_scores(table.column(column)[rows], bool(table.categorical[column]))


def residuals(scores: Floats, terms: Floats) -> Floats:
    """What least squares on the (row, term) array leaves of the scores."""
    return np.asarray(scores - terms @ np.linalg.lstsq(terms, scores, rcond=None)[0])


def beyond_target(data: Dataset, rows: Indices) -> Callable[[Floats], Floats]:
    """A function that takes out of a column's scores what the target explains.

    Rows of one class are alike for that reason alone.
    """
    target = data.target.as_column()[rows]
    if not data.target.is_categorical:
        return partial(residuals, terms=curve_terms(target))
    classes = numbered(target)
    return lambda scores: scores - level_means(scores, classes)[classes]


def curve_terms(values: Floats) -> Floats:
    """As (row, term), for a curve of straight pieces over the ranks of the values."""
    ranks = rankdata(values)
    knots = np.linspace(ranks.min(), ranks.max(), N_KNOTS)
    return np.column_stack([np.interp(ranks, knots, height) for height in np.eye(N_KNOTS)])


def level_means(scores: Floats, levels: Indices) -> Floats:
    """As (level, term). The levels are numbered from 0, and each has a row."""
    sums = np.column_stack([np.bincount(levels, term) for term in scores.T])
    return np.asarray(sums / np.bincount(levels)[:, None])


def numbered(values: Floats) -> Indices:
    """Number the distinct values from 0, in their order. Missing ones share the last number."""
    return np.unique(values, return_inverse=True)[1]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words_of(table: Table, column: int) -> list[str]:
    """The words of a column's name in lower case, so that "PatientID" equals "patient_id"."""
    name = str(table.names[column]) if table.names else ""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]
