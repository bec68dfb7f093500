"""The picture of selection along a log."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from featwalk._core.arrays import Floats, Mask
from featwalk._report.style import GREY, KEPT, ORANGE, PALE, short_label

MAX_FEATURES, MAX_LABELLED = 80, 40


def draw_slices(
    names: list[str],
    selected: Mask,
    skipped: Mask,
    scores: tuple[Floats, Floats, Floats],
    metric: str,
) -> Figure:
    """``scores`` are with the kept features, with all and with none."""
    frequency = selected[~skipped].mean(axis=0)
    shown = np.sort(np.argsort(-frequency, kind="stable")[:MAX_FEATURES])
    height = float(np.clip(0.16 * len(selected), 1.5, 6))
    figure = Figure((max(9, 1 + 0.17 * len(shown)), height + 6), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[height + 2.8, 3.2])
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    bars, grid = above.subplots(2, sharex=True, height_ratios=[1, height])
    bars.bar(np.arange(len(shown)), frequency[shown], color=KEPT)
    bars.set(ylim=(0, 1), ylabel="chosen")
    bars.yaxis.set_major_formatter(PercentFormatter(1))
    some = f" (the {len(shown)} most chosen of {len(names):,})" if len(shown) < len(names) else ""
    bars.set_title(f"Features chosen in each slice{some}", loc="left")
    _draw_grid(grid, [names[each] for each in shown], selected[:, shown], skipped)
    along, against = below.subplots(1, 2, sharey=True)
    _draw_scores(along, against, selected.sum(axis=1), scores, metric)
    for axes in (bars, along, against):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_grid(axes: Axes, names: list[str], selected: Mask, skipped: Mask) -> None:
    cells = np.where(skipped[:, None], 2, selected)
    edges = [np.arange(length + 1) - 0.5 for length in cells.shape[::-1]]
    colours, gap = ListedColormap([PALE, KEPT, "#c9ced6"]), 0.6 * (len(cells) <= 100)
    axes.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, edgecolor="white", linewidth=gap)
    labels = list(map(short_label, names))
    axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=8, parse_math=False)
    axes.set(ylabel="slice (grey: skipped)" if skipped.any() else "slice")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()


def _draw_scores(
    along: Axes, against: Axes, sizes: Floats, scores: tuple[Floats, Floats, Floats], metric: str
) -> None:
    for values, colour, label in zip(
        scores, (KEPT, ORANGE, GREY), ("kept", "all", "none"), strict=True
    ):
        along.plot(values, "o-", color=colour, label=label, markersize=3, linewidth=1)
    along.legend(
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        frameon=False,
        ncols=3,
        fontsize=8,
        columnspacing=1,
    )
    along.set(xlabel="slice", ylabel=f"{metric} on the next slice")
    against.plot(sizes, scores[0], "o", color=KEPT)
    against.set(xlabel="features kept")
    for place in np.flatnonzero(~np.isnan(scores[0])) if len(sizes) <= MAX_LABELLED else []:
        spot = sizes[place], scores[0][place]
        against.annotate(
            str(place), spot, (4, 2), textcoords="offset points", fontsize=7, color=GREY
        )
    for axes, title in ((along, "Later rows"), (against, "Size against score")):
        axes.set_title(title, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
