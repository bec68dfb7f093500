"""From a user's arguments to a dataset, and to the folds that judge it."""

import warnings
from typing import Any

from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.protocols import Filter, Scorer, ScoringConfig
from featwalk._core.table import Table
from featwalk._stats.neighbours import neighbours_are_near_copies
from featwalk.objectives._resolve import resolve_objective


def dataset_for(
    objective: Any, table: Table, y: Any, scoring: Any, task: str, **extras: Any
) -> Dataset:
    estimator = getattr(resolve_objective(objective), "estimator", None)
    return make_dataset(table, y, task=task, estimator=estimator, scoring=scoring, **extras)


def prepare_scorer(objective: Any, data: Dataset, config: ScoringConfig) -> Scorer:
    scorer = resolve_objective(objective).prepare(data, config)
    if not isinstance(scorer, Filter):
        warn_of_time_order(data, config)
    return scorer


def warn_of_time_order(data: Dataset, config: ScoringConfig) -> None:
    if not config.folds_requested and neighbours_are_near_copies(data):
        warnings.warn(
            "Neighbouring rows are near copies, as in a time series, so out-of-bag and shuffled "
            "scores will flatter useless columns. Pass cv (a number gives unshuffled blocks) or "
            "groups to keep neighbours together.",
            stacklevel=2,
        )
