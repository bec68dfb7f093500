"""The record of the objective's trials."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Mask
from featwalk._core.problem import Problem
from featwalk._core.trial import Outcome, Trial

Columns = dict[str, NDArray[Any]]


@dataclass
class History:
    records: list[tuple[Trial, Outcome]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def as_arrays(self) -> Columns:
        trials, outcomes = zip(*self.records, strict=True)
        subsets = np.array([trial.subset for trial in trials])
        return {
            "subset": subsets,
            "size": subsets.sum(axis=1),
            "score": np.array([outcome.score for outcome in outcomes]),
            "effort": np.array([trial.effort for trial in trials]),
            "abandoned": np.array([outcome.abandoned for outcome in outcomes]),
            "stage": np.array([trial.stage for trial in trials]),
        }

    def front(self) -> Columns:
        """The best subset of each size, among those of that size scored most thoroughly."""
        table = self.as_arrays()
        order = np.lexsort((-table["score"], -table["effort"], table["abandoned"], table["size"]))
        order = order[~np.isnan(table["score"][order])]
        firsts = order[np.unique(table["size"][order], return_index=True)[1]]
        return {key: table[key][firsts] for key in ("subset", "size", "score", "effort")}

    def cheapest(self, problem: Problem) -> Mask:
        """Ties go to the smaller subset."""
        table = self.as_arrays()
        cost = problem.cost(problem.loss(table["score"]), table["size"])
        order = np.lexsort((table["size"], cost, table["abandoned"], np.isinf(cost)))
        return self.records[int(order[0])][0].subset

    def vouches_for(self, subset: Mask) -> bool:
        """Whether it was tried, and either scored or cut off before it could fail."""
        return any(
            np.array_equal(trial.subset, subset)
            and (outcome.abandoned or not np.isnan(outcome.score))
            for trial, outcome in self.records
        )

    def score_of(self, subset: Mask) -> float:
        """Its latest score among the most thorough; NaN if it has none."""
        scored = [
            (not outcome.abandoned, trial.effort, place, outcome.score)
            for place, (trial, outcome) in enumerate(self.records)
            if not np.isnan(outcome.score) and np.array_equal(trial.subset, subset)
        ]
        return max(scored)[-1] if scored else np.nan
