"""How the page and the terminal write metrics, numbers and stability."""

import math

from featwalk._core.arrays import Mask
from featwalk._core.checks import counted

SQUARED_LOSSES = {"neg_brier_score": "Brier loss", "neg_mean_squared_error": "MSE"}
# The selection and its three baselines.
SUBSET_NAMES = {
    "selection": "the selection",
    "all": "all columns",
    "ranking": "a cheap ranking",
    "none": "no columns",
}
# The bands of Nogueira et al. 2018 for their index.
HIGH_STABILITY = 0.75
FAIR_STABILITY = 0.4


def number_text(value: float) -> str:
    """A number of any size, with about three significant digits. NaN is a dash."""
    if math.isnan(value):
        return "-"
    size = abs(value)
    if 1000 <= size < 1e7:
        return f"{value:,.0f}"
    if 0.02 <= size < 10 or size < 1e-12:
        return f"{value + 0:.3f}"  # Adding zero turns -0.0 into 0.0.
    return f"{value:.3g}"


def share_text(value: float) -> str:
    """For accuracy and the like, whose digits past the third decimal mean nothing."""
    if abs(value) < 10:
        return f"{round(value, 3) + 0:.3f}"
    return number_text(value)


def shown_as(metric: str) -> tuple[str, int]:
    """The metric's name for people, and the sign to give its scores.

    People read a loss more easily than its negative, so a "neg_" metric is turned back.
    """
    if metric.startswith("neg_"):
        plain_name = metric.removeprefix("neg_").replace("_", " ")
        return SQUARED_LOSSES.get(metric, plain_name), -1
    return metric, 1


def interval_text(mean: float, low: float, high: float, sign: int = 1) -> str:
    """Such as "0.912 (0.880 to 0.944)". ``sign`` is that of `shown_as`."""
    as_text = share_text if sign > 0 else number_text
    if math.isnan(low):
        return as_text(sign * mean)
    first, last = sorted([sign * low, sign * high])
    return f"{as_text(sign * mean)} ({as_text(first)} to {as_text(last)})"


def stability_text(stability: float, chosen: Mask) -> str:
    """A sentence on how far the folds agree. ``chosen`` is (fold, column)."""
    if math.isnan(stability):
        return "One fold cannot show how stable the choice is."
    if stability > HIGH_STABILITY:
        meaning = "much the same ones"
    elif stability >= FAIR_STABILITY:
        meaning = "partly different ones"
    else:
        meaning = "often different ones, so read little into the exact list"
    sizes = chosen.sum(axis=1)
    how_many = counted(sizes.max(), "column")
    if sizes.min() < sizes.max():
        how_many = f"{sizes.min():,} to {how_many}"
    return f"Stability {stability:.2f}: the folds kept {how_many}, {meaning}."
