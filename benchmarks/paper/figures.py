"""Figures 6 to 9 of the study. A line is a mean over seeds, and a band or bar their range."""

import numpy as np
from matplotlib.figure import Figure

from paper import plan
from paper.published import BEST_THRESHOLDS
from paper.runs import CURVE_POINTS, values

PROTOCOLS = {"reward_accuracy": "best seen (optimistic)", "test_accuracy": "test"}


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
    (line,) = axes.plot(x, by_seed.mean(axis=0), label=label, **style)
    axes.fill_between(
        x, by_seed.min(axis=0), by_seed.max(axis=0), color=line.get_color(), alpha=0.12, linewidth=0
    )


def figure_6(flags):
    figure, grid = panels(1)
    for key, label in PROTOCOLS.items():
        by_threshold = [
            values(flags, "ablation", plan.at_threshold(v), key) for v in plan.THRESHOLDS
        ]
        for axes, scores in zip(grid[0], np.moveaxis(by_threshold, 0, -1), strict=True):
            draw_band(axes, plan.THRESHOLDS, scores, label, marker="o")
    for axes, best in zip(grid[0], BEST_THRESHOLDS, strict=True):
        axes.axvline(best, color="grey", linestyle=":", label="the paper's best")
        axes.set(xlabel="threshold v", xticks=plan.THRESHOLDS)
    grid[0, 0].set_ylabel("accuracy")
    return with_legend(figure)


def draw_curves(flags, row, part, n_steps, labels):
    steps = np.linspace(0, n_steps, CURVE_POINTS)[1:]  # The first point is the random start.
    for method, label in labels.items():
        for axes, curves in zip(row, values(flags, part, method, "curve"), strict=True):
            draw_band(axes, steps, curves[:, 1:], label)
            axes.set_xlabel("step")


def figure_7(flags):
    figure, grid = panels(1)
    labels = {"ES-MCRFS": "ES-MCRFS", "MCRFS from half": "MCRFS, from the same start"}
    draw_curves(flags, grid[0], "main", plan.SEARCHES["MCRFS"].n_steps, labels)
    grid[0, 0].set_ylabel("best accuracy seen")
    return with_legend(figure)


def figure_8(flags):
    figure, grid = panels(1)
    methods = ["MCRFS, random", "MCRFS", "ES-MCRFS, random", "ES-MCRFS"]
    for shift, (key, label) in zip((-0.08, 0.08), PROTOCOLS.items(), strict=True):
        by_method = [values(flags, "ablation", method, key) for method in methods]
        for axes, scores in zip(grid[0], np.moveaxis(by_method, 0, -1), strict=True):
            means = scores.mean(axis=0)
            ranges = np.abs([means - scores.min(axis=0), scores.max(axis=0) - means])
            axes.errorbar(np.arange(4) + shift, means, ranges, fmt="o", label=label)
            axes.set_xticks(
                range(4), ["MC\nrandom", "MC\nε-greedy", "ES\nrandom", "ES\nε-greedy"], fontsize=8
            )
    grid[0, 0].set_ylabel("accuracy")
    return with_legend(figure)


def figure_9(flags):
    figure, grid = panels(2)
    for row, update, plain in zip(grid, plan.UPDATES, ("ES-MCRFS", "one-step"), strict=True):
        labels = {plan.advised(update, "Rv - Rd"): "with advice (Rv - Rd)", plain: "without"}
        draw_curves(flags, row, "ablation", plan.SHORT_STEPS, labels)
        row[0].set_ylabel(f"best accuracy seen,\n{update} update")
    return with_legend(figure)


def write(flags, folder):
    folder.mkdir(exist_ok=True)
    for draw in (figure_6, figure_7, figure_8, figure_9):
        draw(flags).savefig(folder / f"paper-{draw.__name__.replace('_', '-')}.png", dpi=90)
