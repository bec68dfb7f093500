"""The charts of an assessment and of a comparison, and the style that all charts share."""

from collections.abc import Callable
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from featwalk._report.text import baseline_name, baseline_score, short_name, subset_names
from featwalk._utils.checks import InputError
from featwalk._utils.formats import shown_as
from featwalk.assessment._compare import Comparison
from featwalk.assessment._result import Assessment

BLUE = "#1f5fa8"  # What was kept.
ORANGE = "#d9822b"  # What it is set against.
GREY = "#7b8491"
LIGHT_GREY = "#c9ced6"
PALE = "#eef1f5"

MAX_BARS = 25  # Columns in the stability chart. More names could not be read.
MIN_BAR_SLOTS = 4  # Room is left for this many bars, so that one or two are not drawn fat.
MAX_POINTS = 1500  # Evaluations in the progress chart. Each adds to the size of the page.

COMPARISON_INCHES = (10, 4)
# A search's first scores are far below the rest. The axis is fitted to those after this share of
# the evaluations, so that the curves can be told apart.
SETTLED_SHARE = 0.1


def open_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def draw_scores(assessment: Assessment, axes: Axes) -> None:
    """The selection's score and its baselines', each with its confidence interval."""
    scores = assessment.scores[assessment.metric]
    shown = shown_as(assessment.metric)
    for row, (subset, score) in enumerate(scores.items()):
        colour = BLUE if subset == "selection" else GREY
        axes.errorbar(
            shown.value(score.mean), row, xerr=shown.error_bar(*score), fmt="o", color=colour
        )
    axes.set_yticks(range(len(scores)), [fill(name, 20) for name in subset_names(assessment)])
    axes.set(xlabel=shown.axis_title, ylim=(len(scores) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    open_frame(axes)


def draw_sizes(assessment: Assessment, axes: Axes) -> None:
    """The score against the number of columns, or against their cost."""
    if not assessment._size_scores:
        raise InputError("The score by size is part of the evidence. Assess with evidence=True.")
    metric, scores = next(iter(assessment._size_scores.items()))
    shown = shown_as(metric)
    sizes = [size for size in scores if isinstance(size, int)]
    means, lows, highs = shown.value([scores[size] for size in sizes]).T
    costs = assessment.sizes["cost"]
    has_costs = bool(np.isfinite(costs).any())
    places = costs if has_costs else sizes
    axes.fill_between(places, lows, highs, color=GREY, alpha=0.15, linewidth=0)
    axes.plot(places, means, "o-", color=GREY, markersize=3, label="each budget")
    n_kept = max(assessment.support.sum(), 1)  # A logarithmic axis has no zero.
    axes.errorbar(
        np.interp(n_kept, sizes, costs) if has_costs else n_kept,
        shown.value(scores["selection"].mean),
        yerr=shown.error_bar(*scores["selection"]),
        fmt="o",
        color=BLUE,
        markersize=8,
        label="the selection",
    )
    if metric == assessment.metric and not np.isnan(score := baseline_score(assessment)):
        label = baseline_name(assessment)
        axes.axhline(float(shown.value(score)), color=ORANGE, linestyle=":", label=label)
    axes.set(xlabel="cost" if has_costs else "number of columns", ylabel=fill(shown.axis_title, 24))
    if not has_costs:
        axes.set_xscale("log")
        axes.set_xticks(_size_ticks(largest=sizes[-1]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=8)
    open_frame(axes)


def _size_ticks(largest: int) -> list[int]:
    """Round sizes, further apart on a longer axis."""
    if largest < 10:
        ticks = list(range(1, 10))
    elif largest < 100:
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


def draw_stability(assessment: Assessment, axes: Axes) -> None:
    """A bar for each column that was ever chosen: the number of folds that chose it."""
    if not len(assessment._chosen):
        raise InputError("Stability needs folds, and this table was assessed on a test set.")
    bars, n_hidden = _stability_bars(assessment)
    rows = range(len(bars))
    colours = [BLUE if bar.is_kept else ORANGE for bar in bars]
    axes.barh(rows, [bar.n_folds for bar in bars], color=colours, height=0.7)
    axes.set_yticks(rows, [bar.name for bar in bars], parse_math=False, size=8)
    hidden = f" ({n_hidden:,} more not shown)" if n_hidden else ""
    axes.set(xlabel=f"folds that selected it{hidden}", xlim=(0, len(assessment._chosen)))
    axes.set_ylim(max(len(bars), MIN_BAR_SLOTS) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    keys = [Patch(color=BLUE, label="kept"), Patch(color=ORANGE, label="dropped")]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False)
    open_frame(axes)


def _stability_bars(assessment: Assessment) -> tuple[list[_Bar], int]:
    """The bars, the most chosen first, and the number of columns that found no room."""
    support = assessment.support
    n_folds = len(assessment._chosen)
    counts = assessment._chosen.sum(axis=0)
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


def draw_progress(assessment: Assessment, axes: Axes) -> None:
    """The search's own scores in order, and the best so far."""
    scores = assessment._search_scores
    if scores is None:
        raise InputError("Only a SubsetSelector keeps a record of its search.")
    shown = shown_as(assessment._search_metric)
    best = np.fmax.accumulate(scores)
    drawn = np.unique(np.linspace(0, len(scores) - 1, MAX_POINTS).astype(int))
    axes.plot(
        drawn + 1, shown.value(scores[drawn]), ".", color=GREY, markersize=3, label="a subset"
    )
    axes.step(
        drawn + 1, shown.value(best[drawn]), where="post", color=BLUE, label="the best so far"
    )
    axes.set(xlabel="subsets scored", ylabel=shown.axis_title.replace(" (", ", optimistic\n("))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend(frameon=False)
    open_frame(axes)


CHARTS: dict[str, Callable[[Assessment, Axes], None]] = {
    "scores": draw_scores,
    "sizes": draw_sizes,
    "stability": draw_stability,
    "progress": draw_progress,
}


def draw_comparison(comparison: Comparison) -> Figure:
    from matplotlib import pyplot  # It picks a backend, which a page does not need.

    figure = pyplot.figure(figsize=COMPARISON_INCHES, layout="constrained")
    n_panels = 2 if comparison.curves else 1
    if comparison.curves:
        _draw_curves(comparison, figure.add_subplot(1, n_panels, 1))
    _draw_methods(comparison, figure.add_subplot(1, n_panels, n_panels))
    return figure


def _draw_curves(comparison: Comparison, axes: Axes) -> None:
    shown = shown_as(comparison.curve_metric)
    settled = []
    for row, method in enumerate(comparison.table["method"].tolist()):
        if method not in comparison.curves:
            continue
        curves = shown.value(comparison.curves[method])
        n_evals = np.arange(1, curves.shape[1] + 1)
        colour = f"C{row}"
        axes.fill_between(n_evals, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
        axes.plot(n_evals, curves.mean(0), color=colour, marker="o", markevery=[-1], markersize=4)
        settled.extend(curves[:, int(SETTLED_SHARE * len(n_evals)) :].ravel())
    finite = np.array(settled)[np.isfinite(settled)]
    if len(finite) and (margin := 0.1 * np.ptp(finite)):
        axes.set_ylim(finite.min() - margin, finite.max() + margin)
    axes.set(xlabel="evaluations", ylabel=shown.axis_title)
    title = "Best search score so far (optimistic), with its range over seeds"
    axes.set_title(title, loc="left", fontsize="medium")
    open_frame(axes)


def _draw_methods(comparison: Comparison, axes: Axes) -> None:
    """The names take their curves' colours, and so serve as the legend."""
    shown = shown_as(comparison.metric)
    table = comparison.table
    names = [short_name(method) for method in table["method"].tolist()]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    for row, label in enumerate(axes.get_yticklabels()):
        colour = f"C{row}"
        label.set_color(colour)
        mean, low, high = (table[key][row] for key in ("score", "low", "high"))
        error = shown.error_bar(mean, low, high)
        axes.errorbar(shown.value(mean), row, xerr=error, fmt="o", color=colour)
        by_seed = shown.value(comparison.seed_scores[row])
        axes.plot(by_seed, np.full(len(by_seed), row + 0.2), "|", color=colour)
    everything = float(shown.value(comparison.all_features_score))
    axes.axvline(everything, color=GREY, linestyle=":", label="all columns")
    axes.legend(edgecolor="none", loc="upper right")
    axes.set(xlabel=shown.axis_title, ylim=(len(names) - 0.5, -0.8))
    axes.set_title(
        "Held-out score: 95% confidence interval, and each seed", loc="left", fontsize="medium"
    )
    open_frame(axes)
