"""The plot of `Slices`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from featwalk._report.charts import BLUE, GREY, LIGHT_GREY, ORANGE, PALE, open_frame
from featwalk._report.text import short_name
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.files import PLOT_CREATOR
from featwalk.assessment._slices import Slices

MAX_COLUMNS = 80  # In the grid. More names could not be read.
MAX_NUMBERED_SLICES = 40  # Past this, the points' numbers would cover each other.
MAX_OUTLINED_SLICES = 100  # Past this, the lines between the cells would cover the cells.


class MarkedFigure(Figure):
    """Its files say that featwalk drew them, so that ``--plot`` may replace one with another."""

    def savefig(self, fname: Any, **options: Any) -> None:
        form = options.get("format") or str(fname).rpartition(".")[2].lower()
        if form in ("png", "svg", "pdf"):
            options.setdefault("metadata", {"Creator": PLOT_CREATOR})
        super().savefig(fname, **options)


def draw_slices(slices: Slices) -> Figure:
    """Above, which slice chose which column. Below, the scores."""
    names, selected, frequency = slices.feature_names.tolist(), slices.selected, slices.frequency
    shown = np.sort(np.argsort(-frequency, kind="stable")[:MAX_COLUMNS])
    # In inches. The grid grows with its cells; the rest is for the names and the other charts.
    grid_height = float(np.clip(0.16 * len(selected), 1.5, 6))
    width = max(9, 1 + 0.17 * len(shown))
    figure = MarkedFigure((width, grid_height + 6), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[grid_height + 2.8, 3.2])
    above = figure.add_subfigure(halves[0])
    below = figure.add_subfigure(halves[1])

    bars, grid = above.subplots(2, sharex=True, height_ratios=[1, grid_height])
    _draw_frequency(bars, frequency[shown], n_columns=len(names))
    _draw_grid(grid, [names[column] for column in shown], selected[:, shown], slices.skipped)

    by_slice, by_size = below.subplots(1, 2, sharey=True)
    _draw_scores_by_slice(by_slice, slices)
    _draw_scores_by_size(by_size, slices.sizes, slices.scores)
    for axes in (by_slice, by_size):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for axes in (bars, by_slice, by_size):
        open_frame(axes)
    return figure


def _draw_frequency(axes: Axes, frequency: Floats, n_columns: int) -> None:
    axes.bar(np.arange(len(frequency)), frequency, color=BLUE)
    axes.set(ylim=(0, 1), ylabel="chosen")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    title = "Features chosen in each slice"
    if len(frequency) < n_columns:
        title += f" (the {len(frequency)} most chosen of {n_columns:,})"
    axes.set_title(title, loc="left")


def _draw_grid(axes: Axes, names: list[str], selected: Mask, skipped: Mask) -> None:
    n_slices, n_columns = selected.shape
    cells = np.where(skipped[:, None], 2, selected)  # 0 is dropped, 1 is kept and 2 is skipped.
    axes.pcolormesh(
        np.arange(n_columns + 1) - 0.5,
        np.arange(n_slices + 1) - 0.5,
        cells,
        cmap=ListedColormap([PALE, BLUE, LIGHT_GREY]),
        vmin=0,
        vmax=2,
        edgecolor="white",
        linewidth=0.6 if n_slices <= MAX_OUTLINED_SLICES else 0,
    )
    short_names = [short_name(name) for name in names]
    axes.set_xticks(range(n_columns), short_names, rotation=90, fontsize=8, parse_math=False)
    axes.set(ylabel="slice (grey: skipped)" if skipped.any() else "slice")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()


def _draw_scores_by_slice(axes: Axes, slices: Slices) -> None:
    lines = [
        ("kept", slices.scores, BLUE),
        ("all", slices.all_features_scores, ORANGE),
        ("none", slices.no_features_scores, GREY),
    ]
    for name, values, colour in lines:
        axes.plot(values, "o-", color=colour, label=name, markersize=3, linewidth=1)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        frameon=False,
        ncols=3,
        fontsize=8,
        columnspacing=1,
    )
    axes.set(xlabel="slice", ylabel=f"{slices.metric} on the next slice")
    axes.set_title("Later rows", loc="left")


def _draw_scores_by_size(axes: Axes, sizes: Indices, scores: Floats) -> None:
    axes.plot(sizes, scores, "o", color=BLUE)
    axes.set(xlabel="features kept")
    axes.set_title("Size against score", loc="left")
    if len(sizes) > MAX_NUMBERED_SLICES:
        return
    for number in np.flatnonzero(~np.isnan(scores)):
        axes.annotate(
            str(number),
            xy=(sizes[number], scores[number]),
            xytext=(4, 2),
            textcoords="offset points",
            fontsize=7,
            color=GREY,
        )
