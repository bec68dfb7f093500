"""Find columns that alone nearly determine the target, on all the rows or on a part of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.targets import Numbers
from featwalk._plan.copies import with_few_copies_once
from featwalk._stats.association import relevances
from featwalk._stats.discrete import in_equal_bins
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, warn
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._row_sample import MAX_ROWS, RowSample, RowSampler

LEAK = "leak"
DOMINANT = "dominant"
LEAK_MESSAGES = {
    LEAK: (
        "{names} alone nearly determines the target, which may be target leakage. Check that "
        "it is known before the outcome."
    ),
    DOMINANT: (
        "{names} is dominant: on part of the rows it alone determines the target, which may be a "
        "partial leak. Check that it is filled in before the outcome is known."
    ),
}

N_NEIGHBOURS = (1, 6, 24, 96)  # A column is judged by the number that predicts best.
PRIOR_WEIGHT = 1e-6
N_CLEARED = 5  # Once this many in a list are cleared, the weaker ones after them are not tried.
N_SUSPECTED_TARGETS = 2
# A fit tries only so many of the kept columns, on a sample of the rows, so that it stays quick.
N_QUICK_SUSPECTS = 3
N_QUICK_ROWS = 20_000
MIN_QUICK_ROWS = 30
LEAK_SHARE = 0.9  # Of the null model's loss, removed by one column alone.
# A dominant column removes this share of the loss on some part of the rows...
PURE_SHARE = 0.94
# ...and such parts hold this share of the null model's loss.
MIN_DOMINATED_SHARE = 0.25
MIN_PART_ROWS = 12  # A smaller part may be pure by chance.
MAX_LEVELS = 10  # A column with more values is parted only into its commonest value and the rest.
MIN_COMMON_SHARE = 0.1  # Of the rows, for a value such as zero or NaN to count as that.


def find_leaks(data: Dataset, config: ScoringConfig, lists: list[list[int]]) -> dict[int, str]:
    """Try alone the columns of each list, which has the likeliest first.

    Return `LEAK` or `DOMINANT` by column.
    """
    data = replace(data, sample_weight=None)  # One heavy row is easy to predict.
    flag_of: dict[int, str] = {}

    def flag(column: int) -> str:
        if column not in flag_of:
            flags = {_flag(each, column, config) for each in _suspected(data, column)}
            flag_of[column] = next((each for each in (LEAK, DOMINANT) if each in flags), "")
        return flag_of[column]

    for suspects in lists:
        n_cleared = 0
        for column in suspects:
            n_cleared += not flag(column)
            if n_cleared == N_CLEARED:
                break
    return {column: found for column, found in flag_of.items() if found}


def by_relevance(data: Dataset) -> Indices:
    """The columns, with the one that tells most of the target first."""
    return np.argsort(-relevances(replace(data, sample_weight=None)), kind="stable")


def warn_of_leaks(data: Dataset, support: Mask) -> None:
    """Try the kept columns that tell most of the target. Only the user can tell a leak."""
    if data.n_rows < MIN_QUICK_ROWS or not support.any():
        return
    names = data.table.column_names()[support]
    kept = with_few_copies_once(replace(data, table=data.table.take_columns(support)))
    if kept.n_rows > N_QUICK_ROWS:
        kept = kept.take(np.sort(np.random.default_rng(0).permutation(kept.n_rows)[:N_QUICK_ROWS]))
    if kept.target.is_constant():
        return
    try:
        config = ScoringConfig.of(kept, scoring=None, cv=None, seed=0)
    except InputError:  # One group or two times allow no folds, and a ranking needs none.
        return
    suspects = by_relevance(kept)[:N_QUICK_SUSPECTS].tolist()
    for column, flag in find_leaks(kept, config, [suspects]).items():
        warn(flag, LEAK_MESSAGES[flag].format(names=repr(str(names[column]))))


def _suspected(data: Dataset, column: int) -> list[Dataset]:
    """The dataset or, of several targets, that of the few which the column tells most of."""
    if len(data.target.parts) == 1:
        return [data]
    table = data.table.take_columns(np.arange(data.table.n_columns) == column)
    parts = [part for part in data.target.parts if not part.is_constant()]
    shares = [
        in_equal_bins(replace(data, table=table, target=part)).with_target().symmetrical_uncertainty
        for part in parts
    ]
    strongest = np.argsort(-np.ravel(shares), kind="stable")[:N_SUSPECTED_TARGETS]
    return [replace(data, target=parts[place]) for place in strongest]


def _flag(data: Dataset, column: int, config: ScoringConfig) -> str:
    is_column = np.arange(data.table.n_columns) == column
    alone = replace(data, table=data.table.take_columns(is_column))
    versions = [alone]
    if not data.target.is_categorical:  # In a heavy tail, neighbours miss even a copy.
        versions.append(replace(alone, target=Numbers(normal_scores(data.target.as_column()))))
    for version in versions:
        rows, losses, null_losses = _held_out_losses(version, config)
        if losses.sum() < (1 - LEAK_SHARE) * null_losses.sum():
            return LEAK
    parts = _parts(alone.table.column(0), bool(data.table.categorical[column]))[rows]
    null_by_part = np.bincount(parts, null_losses)
    is_pure = np.bincount(parts, losses) < (1 - PURE_SHARE) * null_by_part
    is_pure &= np.bincount(parts) >= MIN_PART_ROWS
    return DOMINANT if null_by_part[is_pure].sum() > MIN_DOMINATED_SHARE * null_losses.sum() else ""


def _held_out_losses(alone: Dataset, config: ScoringConfig) -> tuple[Indices, Floats, Floats]:
    """The folds' test rows, and their losses by their nearest neighbours and by the null model."""
    target = alone.target
    sampler = RowSampler.of(alone, MAX_ROWS, config.seed)
    rows, weights, losses = [], [], []
    for fold in config.folds:
        train, test = sampler.draw(fold, replicate=0)
        predictions = _neighbours_means(alone, train, test.rows)
        losses.append([target.row_losses(each, test.rows) * test.factors for each in predictions])
        rows.append(test.rows)
        weights.append(test.factors)
    all_rows, all_weights = np.concatenate(rows), np.concatenate(weights)
    null_losses = target.row_losses(target.null_prediction(all_rows, all_weights), all_rows)
    return all_rows, min(np.hstack(losses), key=np.sum), null_losses * all_weights


def _neighbours_means(alone: Dataset, train: RowSample, test: Indices) -> Iterator[Floats]:
    """For each of `N_NEIGHBOURS`, predict a test row by the training rows nearest in the column.

    All the rows of its own value count. A category or a missing value has no other neighbours.
    """
    values = alone.table.column(0)
    order = np.argsort(values[train.rows], kind="stable")  # Missing values come last.
    ordered = values[train.rows[order]]
    # Running sums give the mean of any range of the ordered rows.
    weights = np.append(0, np.cumsum(train.factors[order]))
    weighted = alone.target.truth(train.rows[order]) * train.factors[order, None]
    sums = np.vstack([np.zeros(weighted.shape[1]), np.cumsum(weighted, axis=0)])
    # An unseen category gets the mean of all the rows, which weighs next to nothing elsewhere.
    prior = PRIOR_WEIGHT * sums[-1] / weights[-1]
    first_equal = np.searchsorted(ordered, values[test], "left")
    end_equal = np.searchsorted(ordered, values[test], "right")
    n_known = np.searchsorted(ordered, np.nan)
    is_number = ~(np.isnan(values[test]) | alone.table.categorical[0])
    for n_neighbours in N_NEIGHBOURS:
        n_each_side = is_number * np.maximum(n_neighbours - (end_equal - first_equal) + 1, 0) // 2
        start = np.maximum(first_equal - n_each_side, 0)
        end = np.maximum(np.minimum(end_equal + n_each_side, n_known), end_equal)
        weight = weights[end] - weights[start] + PRIOR_WEIGHT
        yield (sums[end] - sums[start] + prior) / weight[:, None]


def _parts(values: Floats, is_categorical: bool) -> Indices:
    """A partial leak is filled in only after the outcome, and is otherwise zero or missing."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= MAX_LEVELS or (is_categorical and len(counts) < len(values) / MIN_PART_ROWS):
        return level
    if counts.max() < MIN_COMMON_SHARE * len(values):
        return np.zeros(len(values), np.intp)
    return np.asarray(level != counts.argmax(), np.intp)
