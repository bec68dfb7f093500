"""The plain data of an assessment, from which the charts and the page are made.

Pickled assessments hold these fields by name, so none may be renamed.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from featwalk._core.arrays import Floats, Mask


class ScoreInterval(NamedTuple):
    """A score on unseen rows, with its 95% interval."""

    mean: float
    low: float
    high: float


# By metric, the user's first; then by subset: "selection", "all", "ranking" and "none".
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
    evidence_metric: str  # Of the curve and of the removal losses.
    search: dict[str, Any] | None  # The search's history and its "metric", if there was a search.
    settings: dict[str, str]  # How to repeat the run, in words.
    notes: list[str] = field(default_factory=list)  # On how the table's file was read.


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
