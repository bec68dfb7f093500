"""All that a search may know: which subsets are allowed, and what a score is worth."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError, check_count, check_number, counted
from featwalk._core.dataset import Dataset

AUTO_PENALTY_FLOOR, AUTO_PENALTY_SLOPE = 0.001, 0.006


class Scale(NamedTuple):
    """The scores of a model with no columns and of a perfect one."""

    null: float
    perfect: float

    def loss(self, score: Any) -> Any:
        """0 for a perfect model and 1 for no columns, whatever the metric."""
        return (self.perfect - score) / (self.perfect - self.null)


@dataclass(frozen=True)
class Problem:
    rows: Dataset | None  # None under partial_fit.
    candidates: Mask  # Constant columns and exact copies are no candidates.
    min_features: int
    max_features: int
    size_penalty: float | None  # None is "auto".
    scale: Scale
    max_evals: int | None
    n_folds: int
    objective_is_advisor: bool
    relevances: Floats | None = None  # A filter's opinion of each column alone.

    @property
    def data(self) -> Dataset:
        if self.rows is None:
            raise InputError(
                "partial_fit stores no rows, and this search needs them. Use search='best-first'."
            )
        return self.rows

    def loss(self, score: Any) -> Any:
        """Infinite for NaN, which therefore never wins."""
        return np.where(np.isnan(score), np.inf, self.scale.loss(np.asarray(score)))

    def cost(self, loss: Any, size: Any) -> Any:
        """What searches minimise."""
        if self.size_penalty is not None:
            return loss + self.size_penalty * np.log(size)
        # One fixed price would be too high where little loss is left, or little can be removed.
        share = np.clip(loss, 0, 1)
        penalty = AUTO_PENALTY_FLOOR + AUTO_PENALTY_SLOPE * share * (1 - share)
        return loss + penalty * np.log(size)

    def allows(self, size: int) -> bool:
        return self.min_features <= size <= self.max_features

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset nearest to the ``size`` first columns. Ties go to the earlier one."""
        candidates = np.flatnonzero(self.candidates)
        order = candidates[np.argsort(-priority[candidates], kind="stable")]
        subset = np.zeros_like(self.candidates)
        subset[order[: np.clip(size, self.min_features, self.max_features)]] = True
        return subset


def resolve_sizes(distinct: Mask, min_features: Any, max_features: Any) -> tuple[Mask, int, int]:
    """Return the candidates, and the least and greatest size of a subset."""
    check_count("min_features", min_features)
    n_columns = len(distinct)
    if min_features > n_columns:
        raise InputError(
            f"min_features is {min_features}, but X has {counted(n_columns, 'column')}."
        )
    if max_features is not None:
        check_count("max_features", max_features)
        if max_features < min_features:
            raise InputError(
                f"max_features ({max_features}) is below min_features ({min_features})."
            )
    candidates = distinct.copy()
    n_short = max(0, min_features - candidates.sum())
    candidates[np.flatnonzero(~candidates)[:n_short]] = True
    return candidates, int(min_features), int(min(max_features or n_columns, candidates.sum()))


def resolve_size_penalty(size_penalty: Any, is_filter: bool) -> float | None:
    if isinstance(size_penalty, str) and size_penalty == "auto":
        return 0.0 if is_filter else None
    check_number("size_penalty (if not 'auto')", size_penalty)
    return float(size_penalty)
