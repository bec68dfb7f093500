"""The chart of a fitted `AcquisitionClassifier`."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

INCHES = (10, 4)
BLUE = "#1f5fa8"  # As in the report.
ORANGE = "#d9822b"


def plot_trade_off(curve: dict[str, Any], stages: dict[str, Any]) -> Figure:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=INCHES, layout="constrained")
    for kind, label, style in (
        ("fixed", "the same columns for every row", {"color": ORANGE, "marker": "s"}),
        ("adaptive", "each row stops by itself", {"color": BLUE, "marker": "."}),
    ):
        if (is_kind := curve["kind"] == kind).any():
            left.plot(curve["cost"][is_kind], curve["log_loss"][is_kind], label=label, **style)
    mean_cost = stages["share"] @ stages["cost"]
    left.axvline(mean_cost, color="black", linestyle=":", linewidth=1, label="this classifier")
    left.set(xlabel="mean cost of a row", ylabel="held-out log loss")
    left.set_xlim(left=0)
    left.legend(loc="upper right", framealpha=1, edgecolor="none")

    places = np.arange(len(stages["cost"]))
    bars = right.barh(places, stages["share"], color=BLUE, height=0.6)
    labels = ["" if np.isnan(each) else f"accuracy {each:.0%}" for each in stages["accuracy"]]
    right.bar_label(bars, labels, padding=4)
    costs = enumerate(stages["cost"], 1)
    right.set_yticks(places, [f"stage {number}, cost {cost:g}" for number, cost in costs])
    right.set(xlabel="share of the rows that stop there", xlim=(0, 1.3 * stages["share"].max()))
    right.set_xticks([tick for tick in right.get_xticks() if tick <= min(1, right.get_xlim()[1])])
    right.set_ylim(max(len(places), 4) - 0.5, -0.5)
    right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
