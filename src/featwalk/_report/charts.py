"""An assessment's charts. Each draws on the axes that it is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from featwalk._report.data import AssessmentData
from featwalk._report.style import BLUE, GREY, ORANGE, open_frame, short_name
from featwalk._report.words import SUBSET_NAMES, shown_as
from featwalk._utils.checks import InputError

MAX_BARS = 25  # Columns in the stability chart. More names could not be read.
MIN_BAR_SLOTS = 4  # Room is left for this many bars, so that one or two are not drawn fat.
MAX_POINTS = 1500  # Evaluations in the progress chart. Each adds to the size of the page.


def draw_scores(assessment: AssessmentData, axes: Axes) -> None:
    """The selection's score and its baselines', each with its interval."""
    scores = assessment._details.scores[assessment.metric]
    shown = shown_as(assessment.metric)
    for row, (subset, score) in enumerate(scores.items()):
        colour = BLUE if subset == "selection" else GREY
        axes.errorbar(
            shown.value(score.mean), row, xerr=shown.error_bar(*score), fmt="o", color=colour
        )
    axes.set_yticks(range(len(scores)), [SUBSET_NAMES[subset] for subset in scores])
    axes.set(xlabel=shown.axis_title, ylim=(len(scores) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    open_frame(axes)


def draw_sizes(assessment: AssessmentData, axes: Axes) -> None:
    """The score against the number of columns."""
    curve = assessment._details.curve
    if curve is None:
        raise InputError("The score by size is part of the evidence. Assess with evidence=True.")
    shown = shown_as(assessment._details.curve_metric)
    means, lows, highs = shown.value(curve.scores).T
    axes.fill_between(curve.sizes, lows, highs, color=GREY, alpha=0.15, linewidth=0)
    axes.plot(curve.sizes, means, "o-", color=GREY, markersize=3, label="fewer or more columns")
    axes.errorbar(
        curve.chosen_size,
        shown.value(curve.chosen_score.mean),
        yerr=shown.error_bar(*curve.chosen_score),
        fmt="o",
        color=BLUE,
        markersize=8,
        label="the folds' selections",
    )
    n_kept = max(assessment.support.sum(), 1)  # The axis is logarithmic, and has no zero.
    axes.axvline(n_kept, color=BLUE, linestyle=":", label="the number kept")
    axes.set(xscale="log", xlabel="columns", ylabel=shown.axis_title)
    axes.set_xticks(_size_ticks(largest=curve.sizes[-1]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(edgecolor="none", framealpha=1)
    open_frame(axes)


def _size_ticks(largest: int) -> list[int]:
    """Round sizes, further apart on a longer axis."""
    if largest < 100:
        ticks = [1, 2, 5, 10, 20, 50]
    elif largest < 3000:
        ticks = [1, 3, 10, 30, 100, 300, 1000]
    else:
        ticks = [10**power for power in range(7)]
    return [tick for tick in ticks if tick <= largest]


class _Bar(NamedTuple):
    name: str
    n_folds: int
    is_kept: bool


def draw_stability(assessment: AssessmentData, axes: Axes) -> None:
    """A bar for each column that was ever chosen: the number of folds that chose it."""
    bars, n_hidden = _stability_bars(assessment)
    rows = range(len(bars))
    colours = [BLUE if bar.is_kept else ORANGE for bar in bars]
    axes.barh(rows, [bar.n_folds for bar in bars], color=colours, height=0.7)
    axes.set_yticks(rows, [bar.name for bar in bars], parse_math=False, size=8)
    hidden = f" ({n_hidden:,} more not shown)" if n_hidden else ""
    axes.set(xlabel=f"folds that chose it{hidden}", xlim=(0, len(assessment._details.chosen)))
    axes.set_ylim(max(len(bars), MIN_BAR_SLOTS) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    keys = [Patch(color=BLUE, label="kept"), Patch(color=ORANGE, label="dropped")]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False)
    open_frame(axes)


def _stability_bars(assessment: AssessmentData) -> tuple[list[_Bar], int]:
    """The bars, the most chosen first, and the number of columns that found no room."""
    support = assessment.support
    n_folds = len(assessment._details.chosen)
    counts = assessment._details.chosen.sum(axis=0)
    columns = np.lexsort((~support, -counts))[: np.count_nonzero(counts | support)]
    n_unanimous = int(np.sum((counts == n_folds) & support))
    bars = []
    # Where many are always chosen they share one bar, since the doubtful ones tell more.
    if len(columns) > MAX_BARS and n_unanimous > MAX_BARS / 3:
        bars.append(_Bar(f"({n_unanimous:,} columns)", n_folds, is_kept=True))
        columns = columns[n_unanimous:]
    for column in columns[:MAX_BARS]:
        name = short_name(str(assessment.columns["name"][column]))
        bars.append(_Bar(name, counts[column], support[column]))
    return bars, len(columns[MAX_BARS:])


def draw_progress(assessment: AssessmentData, axes: Axes) -> None:
    """The search's own scores in order, and the best so far."""
    search = assessment._details.search
    if search is None:
        raise InputError("Only a SubsetSelector keeps a record of its search.")
    shown = shown_as(search["metric"])
    scores = np.where(search["abandoned"], np.nan, search["score"])
    best = np.fmax.accumulate(scores)
    drawn = np.unique(np.linspace(0, len(scores) - 1, MAX_POINTS).astype(int))
    axes.plot(
        drawn + 1, shown.value(scores[drawn]), ".", color=GREY, markersize=3, label="a subset"
    )
    axes.step(
        drawn + 1, shown.value(best[drawn]), where="post", color=BLUE, label="the best so far"
    )
    axes.set(xlabel="subsets scored", ylabel=shown.axis_title.replace(" (", ", optimistic ("))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend(frameon=False)
    open_frame(axes)


CHARTS: dict[str, Callable[[AssessmentData, Axes], None]] = {
    "scores": draw_scores,
    "sizes": draw_sizes,
    "stability": draw_stability,
    "progress": draw_progress,
}
