"""The plan of a nested cross-validation: select in each outer fold, and judge on its test rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._plan.copies import has_many_copies
from featwalk._utils.arrays import Indices, Mask
from featwalk.assessment._construction import Construction
from featwalk.assessment._holdout import HoldoutEvaluator
from featwalk.assessment._outer import OuterFolds
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._advisors import Advisors
from featwalk.selectors._foreign import as_selector

IMPORTANCE_EFFORT = 0.3  # The share of a standard fit. Only a rough order is needed.


@dataclass(frozen=True)
class NestedCV:
    """All that a fold needs, so that it can run in another process or on a cluster."""

    selector: Any  # As the user gave it, but seeded. Only copies of it are fitted.
    outer: OuterFolds
    config: ScoringConfig
    objective: Any  # That of the judge.
    judge: HoldoutEvaluator
    advisors: Advisors
    left_out: Mask  # By the plan, as identifiers are. The selector may not keep them.
    usable: Mask  # What "all columns" means: those neither left out nor excluded.
    included: Mask  # Those that are in every subset.
    leaders: Indices  # Columns with one leader are kept or dropped together.
    construction: Construction | None = None  # If the table was made by the user's pipeline.
    n_threads: int = 1  # For the fits within one fold.
    # Of searches. Each fold then measures the best score so far, and takes the answer as it is.
    is_comparison: bool = False

    @classmethod
    def of(
        cls, selector: Any, data: Dataset, *, judge: Any, scoring: Any, cv: Any, seed: int
    ) -> "NestedCV":
        """Make the folds and prepare ``judge``: an objective that fits a model, or its name."""
        outer = OuterFolds.of(data, cv, seed)
        config = ScoringConfig(
            scoring=scoring,
            folds=outer.folds,
            folds_requested=outer.is_ordered or data.groups is not None or has_many_copies(data),
            seed=seed,
        )
        return cls._on(data, selector, outer, config, judge)

    @classmethod
    def _on(
        cls, data: Dataset, selector: Any, outer: OuterFolds, config: ScoringConfig, objective: Any
    ) -> "NestedCV":
        judge = HoldoutEvaluator.of(objective, data, config)
        units = as_selector(selector)._units(data.table)
        return cls(
            selector=selector,
            outer=outer,
            config=config,
            objective=objective,
            judge=judge,
            advisors=Advisors(data, config, judge.scorer),
            left_out=np.zeros(data.table.n_columns, bool),
            usable=~units.is_excluded,
            included=units.is_included,
            leaders=units.leader,
        )

    @property
    def data(self) -> Dataset:
        return self.judge.data

    def without(self, left_out: Mask) -> "NestedCV":
        return replace(self, left_out=left_out, usable=self.usable & ~left_out)

    def for_fold(self, number: int) -> "NestedCV":
        """The same, but with any constructed columns made from the fold's training rows alone."""
        if self.construction is None:
            return self
        table = self.construction.dataset(self.outer.folds[number].train).table
        data = replace(self.data, table=table)
        return self._on(data, self.selector, self.outer, self.config, self.objective)

    def by_importance(self, subset: Mask, fold: int | None = None) -> Indices:
        """The subset's columns, the most important first, on a fold's training rows or on all.

        The judge tells their importance if it can, and the forest otherwise.
        """
        for model in (self.advisors.advising.ranker, "forest"):
            trial = Trial(
                subset, effort=IMPORTANCE_EFFORT, fold=fold, with_importances=True, model=model
            )
            if len(importances := self.advisors.answer(trial).importances):
                break
        return np.flatnonzero(subset)[np.argsort(-importances, kind="stable")]
