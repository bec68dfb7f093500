"""The plan of a nested cross-validation: select in each outer fold, and judge on its test rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._assessment.holdout import HoldoutEvaluator
from featwalk._assessment.outer import OuterFolds
from featwalk._assessment.refits import Refits
from featwalk._core.arrays import Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import ScoringConfig
from featwalk._core.trial import ImportanceRequest
from featwalk.objectives._advice import ModelAdvisor
from featwalk.objectives._advisors import Advisors

IMPORTANCE_EFFORT = 0.3  # The share of a standard fit. Only a rough order is needed.


@dataclass(frozen=True)
class NestedCV:
    """All that a fold needs, so that it can run in another process or on a cluster."""

    selector: Any  # As the user gave it, but seeded. Only copies of it are fitted.
    outer: OuterFolds
    judge: HoldoutEvaluator
    advisor: ModelAdvisor  # Gives importances and finds leaks, whatever the judge is.
    left_out: Mask  # Identifiers, which the selector may not keep.
    usable: Mask  # What "all columns" means: those neither left out nor excluded.
    n_threads: int = 1  # For the fits within one fold.
    refits: Refits | None = None  # None without the evidence.

    @classmethod
    def of(
        cls, selector: Any, data: Dataset, *, judge: Any, scoring: Any, cv: Any, seed: int
    ) -> "NestedCV":
        """With every column usable. ``judge`` is an objective that fits a model, or its name."""
        outer = OuterFolds.of(data, cv, seed)
        config = ScoringConfig(
            scoring=scoring,
            folds=outer.folds,
            folds_requested=outer.is_ordered or data.groups is not None,
            seed=seed,
        )
        evaluator = HoldoutEvaluator.of(judge, data, config)
        return cls(
            selector=selector,
            outer=outer,
            judge=evaluator,
            advisor=Advisors(data, config, evaluator.scorer).forest,
            left_out=np.zeros(data.table.n_columns, bool),
            usable=np.ones(data.table.n_columns, bool),
        )

    @property
    def data(self) -> Dataset:
        return self.judge.data

    def by_importance(self, subset: Mask, fold: int | None = None) -> Indices:
        """The subset's columns, the most important first, on a fold's training rows or on all."""
        request = ImportanceRequest(subset, effort=IMPORTANCE_EFFORT, fold=fold)
        importances = self.advisor.score(request, Deadline()).importances
        return np.flatnonzero(subset)[np.argsort(-importances, kind="stable")]
