"""Find columns that alone nearly determine the target, on all the rows or on a part of them."""

from dataclasses import replace

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Numbers
from featwalk._plan.copies import with_few_copies_once
from featwalk._stats.association import relevances
from featwalk._stats.discrete import in_equal_bins
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, warn
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._forest.model import ForestModel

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

EFFORT = 0.2  # The share of a standard fit. A signal so strong needs no more.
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
    if not data.target.is_categorical:  # In a heavy tail a forest cannot follow even a copy.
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
    """Rows, and their losses under a forest that did not see them and under the null model.

    Out of bag would do, but for copies and groups, which a fine column merely recognises.
    """
    model = ForestModel.of(alone, replace(config, scoring=None))
    is_tied = len(np.unique(alone.blocks)) < alone.n_rows
    folds = config.folds if is_tied or config.folds_requested else []
    requests = [
        FitRequest(np.ones(1, bool), fold, EFFORT, choose_variant=True)
        for fold in folds or [Fold(np.arange(alone.n_rows), NO_ROWS)]
    ]
    held_out = [fit.test if folds else fit.out_of_bag for fit in map(model.fit, requests)]
    rows = np.concatenate([each.rows for each in held_out if each])
    by_variant = np.hstack([each.losses() * each.weights for each in held_out if each])
    weights = np.concatenate([each.weights for each in held_out if each])
    null = alone.target.null_prediction(rows, weights) if len(rows) else np.zeros(1)
    null_losses = alone.target.row_losses(null, rows) * weights if len(rows) else weights
    return rows, by_variant[by_variant.sum(axis=1).argmin()], null_losses


def _parts(values: Floats, is_categorical: bool) -> Indices:
    """A partial leak is filled in only after the outcome, and is otherwise zero or missing."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= MAX_LEVELS or (is_categorical and len(counts) < len(values) / MIN_PART_ROWS):
        return level
    if counts.max() < MIN_COMMON_SHARE * len(values):
        return np.zeros(len(values), np.intp)
    return np.asarray(level != counts.argmax(), np.intp)
