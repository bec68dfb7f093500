"""The plain data of an assessment, from which the charts and the page are made.

Pickled assessments hold these fields by name, so none may be renamed.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats, Mask


class ScoreInterval(NamedTuple):
    """A score on unseen rows, with its 95% interval."""

    mean: float
    low: float
    high: float


# By metric, the user's first; then by subset: "selection", "all", "ranking", "none" and
# any "included".
ScoreTable = dict[str, dict[str, ScoreInterval]]


class SizeCurve(NamedTuple):
    """The score against the number of columns, and where the folds' own selections lie."""

    sizes: list[int]
    scores: list[ScoreInterval]
    chosen_size: float  # The mean over the folds.
    chosen_score: ScoreInterval


@dataclass(frozen=True)
class Details:
    """What only the report needs."""

    scores: ScoreTable
    chosen: Mask  # (fold, column)
    curve: SizeCurve | None  # None without the evidence.
    evidence_metric: str  # Of the removal losses.
    search: dict[str, Any] | None  # The search's history and its "metric", if there was a search.
    settings: dict[str, str]  # How to repeat the run, in words.
    notes: list[str] = field(default_factory=list)  # On how the table's file was read.
    # Older pickles lack these two, and so have the defaults.
    budget_scores: ScoreTable | None = None  # With a budget in the place of a subset.
    evidence_score: float | None = None  # Of the final subset, in the evidence's metric.

    @property
    def curve_metric(self) -> str:
        return self.evidence_metric if self.budget_scores is None else next(iter(self.scores))


def no_findings(n_columns: int) -> dict[str, Any]:
    """The evidence's part of ``Assessment.columns``, where nothing was measured."""
    no_names = np.empty(n_columns, object)
    no_names.fill(())
    return {
        "status": np.full(n_columns, "dropped"),
        "removal_loss": np.full(n_columns, np.nan),
        "removal_margin": np.full(n_columns, np.nan),
        "stand_ins": no_names,
        "redundant_with": np.full(n_columns, ""),
        "likeness": np.full(n_columns, np.nan),
        "twins": no_names.copy(),
        "joint_loss": np.full(n_columns, np.nan),
        "joint_margin": np.full(n_columns, np.nan),
    }


def no_sizes() -> dict[str, Any]:
    """``Assessment.sizes``, where no budget was tried."""
    scores = {key: np.empty(0) for key in ("score", "low", "high")}
    return {"size": np.empty(0, int), "columns": np.empty(0, object), **scores}


def no_targets() -> dict[str, Any]:
    """``Assessment.targets``, where there is just one."""
    scores = ("score", "low", "high", "all_features_score", "no_features_score")
    return {
        "name": np.empty(0, str),
        "metric": np.empty(0, str),
        **{key: np.empty(0) for key in scores},
        "is_worse": np.empty(0, bool),
    }


@dataclass(frozen=True, repr=False, eq=False)
class AssessmentData:
    """The fields of an `Assessment`, whose docstring describes them."""

    verdict: str
    summary: str
    selected: list[str]
    support: Mask
    metric: str
    score: float
    interval: tuple[float, float]
    all_features_score: float
    ranking_score: float
    no_features_score: float
    fold_scores: Floats
    stability: float
    columns: dict[str, Any]
    seed: int
    target: str
    _details: Details
    warnings: list[dict[str, str]] = field(default_factory=list)
    sizes: dict[str, Any] = field(default_factory=no_sizes)
    included_score: float = np.nan
    predictions: Floats | None = None
    targets: dict[str, Any] = field(default_factory=no_targets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle gets the later fields, as not measured."""
        columns = state["columns"]
        unmeasured = no_findings(len(state["support"]))
        lacking = {key: values for key, values in unmeasured.items() if key not in columns}
        later = {"warnings": [], "sizes": no_sizes(), "targets": no_targets()}
        vars(self).update({**later, **state, "columns": columns | lacking})
