"""A subset with its loss, and how to tell a real gain over another from luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from featwalk._utils.arrays import Floats, Mask
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._trial import Outcome


@dataclass(frozen=True)
class Scored:
    """A subset with its loss, as a share of the null model's. One that failed has infinite loss."""

    subset: Mask
    loss: float
    penalised_loss: float
    part_losses: Floats  # (part,) As ``Outcome.parts``. Empty unless they were asked for.
    early_score: float = np.nan
    abandoned: bool = False

    @classmethod
    def of(cls, problem: Problem, subset: Mask, outcome: Outcome, scale: Scale) -> Self:
        loss = math.inf if math.isnan(outcome.score) else float(scale.loss(outcome.score))
        size = problem.rules.size(subset) if subset.any() else 1
        return cls(
            subset=subset,
            loss=loss,
            penalised_loss=float(problem.penalised_loss(loss, size)),
            part_losses=scale.loss(outcome.parts),
            early_score=outcome.early_score,
            abandoned=outcome.abandoned,
        )

    @property
    def error(self) -> float:
        """The standard error of the loss."""
        return _standard_error(self.part_losses)

    def paired_error(self, other: "Scored") -> float:
        """The standard error of the difference of the two losses."""
        if len(self.part_losses) != len(other.part_losses):
            return 0.0
        return _standard_error(self.part_losses - other.part_losses)

    def lead_over(self, other: "Scored") -> float:
        """The saving in penalised loss, in paired standard errors."""
        if math.isinf(self.penalised_loss):
            return -math.inf
        saving = other.penalised_loss - self.penalised_loss
        return saving / max(self.paired_error(other), 1e-12)


def best_of(scored: Sequence[Scored]) -> Scored:
    """Ties go to the first."""
    return min(scored, key=lambda each: each.penalised_loss)


def _standard_error(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0
