"""The paper's figures 6, 7 and 9. A line is a mean over seeds, and a band its standard error."""

import numpy as np
from matplotlib.figure import Figure

from paper import plan
from paper.published import BEST_THRESHOLDS
from paper.runs import CURVE_POINTS, values

READINGS = ["as printed", "repaired"]  # A row of panels for each.
PROTOCOLS = {"reward_accuracy": "best seen (optimistic)", "test_accuracy": "unseen rows"}


def panels(n_rows):
    figure = Figure((11, 0.6 + 2.3 * n_rows), layout="constrained")
    grid = figure.subplots(n_rows, len(plan.TABLES), squeeze=False)
    for axes, name in zip(grid[0], plan.TABLES, strict=True):
        axes.set_title(name)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def with_legend(figure):
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def draw_band(axes, x, by_seed, label, **style):
    means = by_seed.mean(axis=0)
    errors = by_seed.std(axis=0, ddof=1) / np.sqrt(len(by_seed))
    (line,) = axes.plot(x, means, label=label, **style)
    axes.fill_between(x, means - errors, means + errors, color=line.get_color(), alpha=0.15, lw=0)


def figure_6(flags):
    figure, grid = panels(len(READINGS))
    for row, reading in zip(grid, READINGS, strict=True):
        methods = [plan.named(plan.at_threshold(v), reading) for v in plan.THRESHOLDS]
        for key, label in PROTOCOLS.items():
            by_threshold = [values(flags, method, key) for method in methods]
            for axes, scores in zip(row, np.moveaxis(by_threshold, 0, -1), strict=True):
                draw_band(axes, plan.THRESHOLDS, scores, label, marker="o")
        for axes, best in zip(row, BEST_THRESHOLDS, strict=True):
            axes.axvline(best, color="grey", linestyle=":", label="the paper's best")
            axes.set(xlabel="threshold v", xticks=plan.THRESHOLDS)
        row[0].set_ylabel(f"accuracy,\n{reading}")
    return with_legend(figure)


def curves_of(flags, variants):
    figure, grid = panels(len(READINGS))
    steps = np.linspace(0, plan.N_STEPS, CURVE_POINTS)[1:]  # The first point is the start.
    for row, reading in zip(grid, READINGS, strict=True):
        for variant in variants:
            by_table = values(flags, plan.named(variant, reading), "curve")
            for axes, curves in zip(row, by_table, strict=True):
                draw_band(axes, steps, curves[:, 1:], variant)
                axes.set_xlabel("step")
        row[0].set_ylabel(f"best accuracy seen,\n{reading}")
    return with_legend(figure)


def figure_7(flags):
    return curves_of(flags, ["ES-MCRFS", "MCRFS"])


def figure_9(flags):
    return curves_of(flags, ["advice Rv - Rd", "one-step"])


def write(flags, folder):
    folder.mkdir(exist_ok=True)
    for draw in (figure_6, figure_7, figure_9):
        draw(flags).savefig(folder / f"paper-{draw.__name__.replace('_', '-')}.png", dpi=90)
