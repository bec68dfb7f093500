"""What ``assess`` returns: plain data, which can draw and write itself."""

from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from featwalk._core.arrays import Floats, Mask
from featwalk._core.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Figure(NamedTuple):
    """With its 95% interval."""

    mean: float
    low: float
    high: float


class SizeCurve(NamedTuple):
    sizes: list[int]
    scores: list[Figure]
    chosen_size: float  # The mean over the folds.
    chosen_score: Figure


@dataclass(frozen=True)
class Details:
    """What only the report needs."""

    scores: dict[str, dict[str, Figure]]  # By metric, then rival.
    chosen: Mask  # (fold, column)
    curve: SizeCurve | None
    evidence_metric: str
    search: dict[str, Any] | None
    settings: dict[str, str]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """How a selection does on rows that it never saw. Scores are higher for better.

    Attributes
    ----------
    verdict : {"better", "as_good", "keep_everything", "no_signal"}
        Against all the columns.
    summary : str
        The verdict in a sentence.
    selected : list of str
    support : ndarray of bool
        The columns that the selector keeps when given all the rows.
    metric : str
    score : float
        The mean of ``fold_scores``.
    interval : (float, float)
        A 95% interval for the score on fresh rows.
    all_features_score, ranking_score, no_features_score : float
        On the same folds. The ranking is by mutual information, and keeps as many columns as the
        selection did. NaN if the judge fails on those columns.
    fold_scores : ndarray
    stability : float
        Nogueira's index: 1 if every fold chose the same columns, about 0 if they chose at random.
    columns : dict of arrays
        A row for each column: ``name``, ``status``, ``flag``, ``frequency``, ``removal_loss``,
        ``removal_margin``, ``stand_ins``, ``redundant_with`` and ``likeness``.
    seed : int
    target : str
    """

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

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report, one page that needs no network. Given a path, also write it there."""
        from featwalk._report.page import render

        page = render(self)
        if path is not None:
            write_atomically(Path(path), page.encode())
        return page

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """The selection beside its rivals. Like the other plots, it draws on ``ax`` if given."""
        return self._plot("scores", ax)

    def plot_sizes(self, ax: "Axes | None" = None) -> "Axes":
        """The held-out score against the number of columns, with the chosen point."""
        return self._plot("sizes", ax)

    def plot_stability(self, ax: "Axes | None" = None) -> "Axes":
        """How many folds chose each column."""
        return self._plot("stability", ax)

    def plot_progress(self, ax: "Axes | None" = None) -> "Axes":
        """The search's own, optimistic scores, in the order of its evaluations."""
        return self._plot("progress", ax)

    def _plot(self, name: str, ax: "Axes | None") -> "Axes":
        from matplotlib import pyplot

        from featwalk._report.charts import CHARTS

        ax = ax or pyplot.subplots(layout="constrained")[1]
        CHARTS[name](self, ax)
        return ax

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and ids apart from the notebook's.
        frame = 'title="featwalk report" sandbox="allow-scripts"'
        style = "width:100%;height:44rem;border:0"
        return f'<iframe {frame} style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Assessment: {self.summary}>"
