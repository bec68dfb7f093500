"""How messages, the page and the terminal write metrics and numbers."""

import math
from typing import Any, NamedTuple

import numpy as np

# The losses that featwalk scores by unless told otherwise, or did in a stored result.
LOSS_NAMES = {
    "neg_calibrated_log_loss": "calibrated log loss",
    "neg_brier_score": "Brier score",
    "neg_mean_squared_error": "MSE",
    "neg_scaled_squared_error": "scaled MSE",
    "neg_martingale_squared_error": "martingale MSE",
}
SCORE_NAMES = {"concordance_index": "concordance", "roc_auc": "AUC", "r2": "R2"}
WARNING_PREFIX = " Warning: "  # Before each warning in a summary.


def number_text(value: float) -> str:
    """A number of any size, with about three significant digits. NaN is a dash."""
    if math.isnan(value):
        return "-"
    size = abs(value)
    if 1000 <= size < 1e12:
        return f"{value:,.0f}"
    if 0.02 <= size < 10 or size < 1e-12:
        return f"{value + 0:.3f}"  # Adding zero turns -0.0 into 0.0.
    return f"{value:.3g}"


def share_text(value: float) -> str:
    """For accuracy and the like, whose digits past the third decimal mean nothing."""
    if abs(value) < 10:
        return f"{round(value, 3) + 0:.3f}"
    return number_text(value)


class Shown(NamedTuple):
    """A metric as people read it: a loss in place of its negative, and in the target's units."""

    name: str
    sign: int = 1
    takes_root: bool = False

    @property
    def axis_title(self) -> str:
        return f"{self.name} ({'higher' if self.sign > 0 else 'lower'} is better)"

    def value(self, scores: Any) -> Any:
        values = self.sign * np.asarray(scores, float)
        return np.sqrt(np.maximum(values, 0)) if self.takes_root else values

    def error_bar(self, mean: float, low: float, high: float) -> list[list[float]]:
        """How far the bar reaches below and above its point, as matplotlib takes it."""
        point, *ends = self.value([mean, low, high])
        return [[max(0, point - min(ends))], [max(0, max(ends) - point)]]

    def text(self, score: float) -> str:
        as_text = share_text if self.sign > 0 else number_text
        return as_text(float(self.value(score)))

    def range_text(self, low: float, high: float) -> str:
        """Such as "(0.880 to 0.944)", or "" if there is no interval."""
        if math.isnan(low):
            return ""
        first, last = (low, high) if self.sign > 0 else (high, low)
        return f"({self.text(first)} to {self.text(last)})"

    def interval_text(self, mean: float, low: float, high: float) -> str:
        return f"{self.text(mean)} {self.range_text(low, high)}".rstrip()

    def difference_text(self, base: float, difference: float, low: float, high: float) -> str:
        """How the shown value changes from the ``base`` score, as in "+244 (-300 to +800)".

        A difference of two roots is that of their squares over their sum, and the ends are scaled
        alike. A large gain's margin is mostly the noise of the base, so taken off a fixed MSE it
        would reach down to an RMSE of zero.
        """
        changes = self.sign * np.array([difference, low, high], float)
        if self.takes_root:
            changes = changes / (float(self.value(base) + self.value(base + difference)) or 1.0)
        mean, *ends = changes.tolist()
        if math.isnan(low):
            return signed_text(mean, abs(mean))
        first, last = sorted(ends)
        mean_text, first_text, last_text = (
            signed_text(each, max(abs(mean), last - first)) for each in (mean, first, last)
        )
        return f"{mean_text} ({first_text} to {last_text})"


def signed_text(value: float, scale: float) -> str:
    """With its sign, and the decimals that give a number of this ``scale`` two or three digits."""
    if math.isnan(value):
        return "-"
    if not 1e-7 <= scale < 1e12:
        return f"{value:+z.2g}" if abs(value) > 1e-12 else "0"
    return f"{value:+z,.{max(0, 1 - math.floor(math.log10(scale / 3)))}f}"


def shown_as(metric: str) -> Shown:
    if metric == "neg_mean_squared_error":
        return Shown("RMSE", sign=-1, takes_root=True)
    if metric.startswith("neg_"):
        plain_name = metric.removeprefix("neg_").replace("_", " ")
        return Shown(LOSS_NAMES.get(metric, plain_name), sign=-1)
    return Shown(SCORE_NAMES.get(metric, metric))
