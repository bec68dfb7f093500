"""From a user's arguments to a dataset, and to the scorer of its subsets."""

from typing import Any

from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.doubts import warn
from featwalk._core.protocols import Filter, Scorer, ScoringConfig
from featwalk._core.table import Table
from featwalk._stats.neighbours import neighbours_are_near_copies
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelObjective


def dataset_for(
    objective: Any,
    table: Table,
    y: Any,
    *,
    scoring: Any,
    task: str,
    groups: Any,
    sample_weight: Any,
) -> Dataset:
    """Check the target, and decide the task. An objective that is an estimator has a say in it."""
    return make_dataset(
        table,
        y,
        task=task,
        estimator=getattr(resolve_objective(objective), "estimator", None),
        scoring=scoring,
        groups=groups,
        sample_weight=sample_weight,
    )


def model_objective_of(objective: Any) -> ModelObjective | None:
    """The objective if it is, or names, one of ours that fits a model."""
    if isinstance(objective, str):
        objective = resolve_objective(objective)
    return objective if isinstance(objective, ModelObjective) else None


def prepare_scorer(objective: Any, data: Dataset, config: ScoringConfig) -> Scorer:
    """Prepare the objective. A filter holds out no rows, so their order cannot flatter it."""
    scorer = resolve_objective(objective).prepare(data, config)
    if not isinstance(scorer, Filter):
        warn_of_time_order(data, config)
    return scorer


def warn_of_time_order(data: Dataset, config: ScoringConfig) -> None:
    """Warn if the rows look like a time series, and are about to be shuffled."""
    if not config.folds_requested and neighbours_are_near_copies(data):
        warn(
            "time_order",
            "Neighbouring rows are near copies, as in a time series, so out-of-bag and shuffled "
            "scores will flatter useless columns. Pass cv (a number gives unshuffled blocks) or "
            "groups to keep neighbours together.",
        )
