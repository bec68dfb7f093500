"""An assessment's charts. Each draws on the axes that it is given."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from featwalk._core.checks import InputError
from featwalk._report.assessment import Assessment, Figure
from featwalk._report.style import GREY, KEPT, ORANGE, short_label
from featwalk._report.words import RIVAL_NAMES, shown_as

MAX_BARS, MAX_POINTS = 25, 1500


def draw_scores(assessment: Assessment, axes: Axes) -> None:
    scores = assessment._details.scores[assessment.metric]
    label, sign = _axis_label(assessment.metric)
    for place, (rival, figure) in enumerate(scores.items()):
        colour = KEPT if rival == "selection" else GREY
        axes.errorbar(sign * figure.mean, place, xerr=_reach(figure, sign), fmt="o", color=colour)
    axes.set_yticks(range(len(scores)), [RIVAL_NAMES[rival] for rival in scores])
    axes.set(xlabel=label, ylim=(len(scores) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    _tidy(axes)


def draw_sizes(assessment: Assessment, axes: Axes) -> None:
    if not (curve := assessment._details.curve):
        raise InputError("The score by size is part of the evidence. Assess with evidence=True.")
    label, sign = _axis_label(assessment._details.evidence_metric)
    means, lows, highs = sign * np.array(curve.scores).T
    axes.fill_between(curve.sizes, lows, highs, color=GREY, alpha=0.15, linewidth=0)
    axes.plot(curve.sizes, means, "o-", color=GREY, markersize=3, label="fewer or more columns")
    spot, reach = (
        (curve.chosen_size, sign * curve.chosen_score.mean),
        _reach(curve.chosen_score, sign),
    )
    axes.errorbar(
        *spot, yerr=reach, fmt="o", color=KEPT, markersize=8, label="the folds' selections"
    )
    axes.axvline(
        max(assessment.support.sum(), 1), color=KEPT, linestyle=":", label="the number kept"
    )
    axes.set(xscale="log", xlabel="columns", ylabel=label)
    steps = (1, 3) if curve.sizes[-1] < 3000 else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps]
    ticks = [1, 2, 5, 10, 20, 50] if curve.sizes[-1] < 100 else ticks
    axes.set_xticks([tick for tick in ticks if tick <= curve.sizes[-1]])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(edgecolor="none", framealpha=1)
    _tidy(axes)


def draw_stability(assessment: Assessment, axes: Axes) -> None:
    chosen, support = assessment._details.chosen, assessment.support
    counts = chosen.sum(axis=0)
    ever = np.lexsort((~support, -counts))[: np.count_nonzero(counts | support)]
    # Where many are always chosen, the doubtful ones are those worth a bar.
    sure = ever[(counts[ever] == len(chosen)) & support[ever]]
    sure = sure if len(ever) > MAX_BARS and len(sure) > MAX_BARS / 3 else sure[:0]
    shown = ever[len(sure) :][:MAX_BARS]
    labels = [short_label(name) for name in assessment.columns["name"][shown].tolist()]
    bars = [*zip(labels, counts[shown], support[shown], strict=True)]
    bars = [(f"({len(sure):,} columns)", len(chosen), True), *bars] if len(sure) else bars
    colours = [KEPT if is_kept else ORANGE for _, _, is_kept in bars]
    axes.barh(range(len(bars)), [count for _, count, _ in bars], color=colours, height=0.7)
    axes.set_yticks(range(len(bars)), [label for label, _, _ in bars], parse_math=False, size=8)
    rest = len(ever) - len(sure) - len(shown)
    unseen = f" ({rest:,} more not shown)" if rest else ""
    axes.set(xlabel=f"folds that chose it{unseen}", xlim=(0, len(chosen)))
    axes.set_ylim(max(len(bars), 4) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    keys = [Patch(color=KEPT, label="kept"), Patch(color=ORANGE, label="dropped")]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False)
    _tidy(axes)


def draw_progress(assessment: Assessment, axes: Axes) -> None:
    if not (search := assessment._details.search):
        raise InputError("Only a SubsetSelector keeps a record of its search.")
    label, sign = _axis_label(search["metric"])
    scores = np.where(search["abandoned"], np.nan, search["score"])
    steps = np.arange(1, len(scores) + 1)
    shown = np.unique(np.linspace(0, len(scores) - 1, MAX_POINTS).astype(int))
    axes.plot(steps[shown], sign * scores[shown], ".", color=GREY, markersize=3, label="a subset")
    best = sign * np.fmax.accumulate(scores)
    axes.step(steps[shown], best[shown], where="post", color=KEPT, label="the best so far")
    axes.set(xlabel="subsets scored", ylabel=label.replace(" (", ", optimistic ("))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend(frameon=False)
    _tidy(axes)


CHARTS: dict[str, Callable[[Assessment, Axes], None]] = {
    "scores": draw_scores,
    "sizes": draw_sizes,
    "stability": draw_stability,
    "progress": draw_progress,
}


def _axis_label(metric: str) -> tuple[str, int]:
    name, sign = shown_as(metric)
    return f"{name} ({'higher' if sign > 0 else 'lower'} is better)", sign


def _reach(figure: Figure, sign: int) -> list[list[float]]:
    return [[max(0, figure.mean - figure.low)], [max(0, figure.high - figure.mean)]][::sign]


def _tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
