"""The words and figures that the page and the terminal share."""

import math

from featwalk._core.arrays import Mask
from featwalk._core.checks import counted

SQUARED_LOSSES = {"neg_brier_score": "Brier loss", "neg_mean_squared_error": "MSE"}
RIVAL_NAMES = {
    "selection": "the selection",
    "all": "all columns",
    "ranking": "a cheap ranking",
    "none": "no columns",
}


def figure_text(value: float) -> str:
    if math.isnan(value):
        return "-"
    size = abs(value)
    if 1000 <= size < 1e7:
        return f"{value:,.0f}"
    return f"{value + 0:.3f}" if 0.02 <= size < 10 or size < 1e-12 else f"{value:.3g}"


def share_text(value: float) -> str:
    """For accuracy and the like, whose digits past the third mean nothing."""
    return f"{round(value, 3) + 0:.3f}" if abs(value) < 10 else figure_text(value)


def shown_as(metric: str) -> tuple[str, int]:
    """People read a loss more easily than its negative. Return its name, and the sign to apply."""
    if metric.startswith("neg_"):
        return SQUARED_LOSSES.get(metric, metric[4:].replace("_", " ")), -1
    return metric, 1


def span_text(mean: float, low: float, high: float, sign: int = 1) -> str:
    text = share_text if sign > 0 else figure_text
    ends = " to ".join(map(text, sorted([sign * low, sign * high])))
    return text(sign * mean) + ("" if math.isnan(low) else f" ({ends})")


def stability_text(stability: float, chosen: Mask) -> str:
    """The bands are those of Nogueira et al. 2018."""
    if math.isnan(stability):
        return "One fold cannot show how stable the choice is."
    if stability > 0.75:
        meaning = "much the same ones"
    elif stability >= 0.4:
        meaning = "partly different ones"
    else:
        meaning = "often different ones, so read little into the exact list"
    least, most = chosen.sum(axis=1).min(), chosen.sum(axis=1).max()
    sizes = ("" if least == most else f"{least:,} to ") + counted(most, "column")
    return f"Stability {stability:.2f}: the folds kept {sizes}, {meaning}."
