"""What `compare` returns, with its table and its chart."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from featwalk._engine.history import Columns
from featwalk._report.style import GREY, open_frame, short_name
from featwalk._report.words import shown_as
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import counted, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FIGURE_INCHES = (10, 4)
# A search's first scores are far below the rest. The axis is fitted to those after this share of
# the evaluations, so that the curves can be told apart.
SETTLED_SHARE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several searches, run on the same folds with the same seeds. Scores are higher for better.

    ``print`` gives the table as text.

    Attributes
    ----------
    metric : str
        The name of the score.
    table : dict of arrays
        A row for each ``method``. Its ``score`` on unseen rows is a mean over folds and seeds, with
        a 95% interval from ``low`` to ``high``. ``lead`` is that score less the first method's,
        from ``lead_low`` to ``lead_high``: paired, and so the better test of a difference.
        ``size``, ``n_evals`` and ``seconds`` are means for one selection. ``stability`` is
        Nogueira's index.
    seed_scores : ndarray of shape (n_methods, n_seeds)
        The score on unseen rows for each seed.
    curves : dict from method to ndarray of shape (n_seeds, n_evals)
        The search's best own score after each evaluation, as a mean over the folds. It is
        optimistic. A run that ended early keeps its last value.
    curve_metric : str
        The name of that score. It is ``metric``, unless the objective is a filter or your own.
    all_features_score, no_features_score : float
        The baselines, on the same unseen rows.
    seed : int
        Pass it as ``random_state`` to repeat the comparison.
    """

    metric: str
    table: Columns
    seed_scores: Floats
    curves: dict[str, Floats]
    curve_metric: str
    all_features_score: float
    no_features_score: float
    seed: int

    def plot(self) -> "Figure":
        """Draw the best-so-far curves with their range over the seeds, and the unseen scores.

        Returns
        -------
        figure : matplotlib.figure.Figure
            A new figure, which ``savefig`` writes to a file.
        """
        from matplotlib import pyplot  # It loads slowly.

        figure = pyplot.figure(figsize=FIGURE_INCHES, layout="constrained")
        n_panels = 2 if self.curves else 1
        if self.curves:
            _draw_curves(self, figure.add_subplot(1, n_panels, 1))
        _draw_scores(self, figure.add_subplot(1, n_panels, n_panels))
        return figure

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        n_seeds = counted(self.seed_scores.shape[1], "seed")
        return "\n".join([f"On unseen rows, over {n_seeds}, with 95% intervals:", *lines])

    def _cells(self) -> list[list[str]]:
        shown = shown_as(self.metric)
        table = self.table
        first = printable(str(table["method"][0]))
        rows = [["method", shown.name, f"against {first}", "columns", "evaluations", "seconds"]]
        for row, method in enumerate(table["method"].tolist()):
            rows.append(
                [
                    printable(method),
                    shown.interval_text(*(table[key][row] for key in ("score", "low", "high"))),
                    lead_text(self, row),
                    f"{table['size'][row]:.1f}",
                    f"{table['n_evals'][row]:.0f}",
                    f"{table['seconds'][row]:.2f}",
                ]
            )
        rows.append(["all columns", shown.text(self.all_features_score), "", "", "", ""])
        rows.append(["no columns", shown.text(self.no_features_score), "", "", "", ""])
        return rows


def lead_text(comparison: Comparison, row: int) -> str:
    """What the interval of a method's lead over the first one shows."""
    if row == 0:
        return ""
    if comparison.table["lead_low"][row] > 0:
        return "better"
    return "worse" if comparison.table["lead_high"][row] < 0 else "cannot tell"


def _draw_curves(comparison: Comparison, axes: "Axes") -> None:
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
    title = "Best own score so far (optimistic), and range over seeds"
    axes.set_title(title, loc="left", fontsize="medium")
    open_frame(axes)


def _draw_scores(comparison: Comparison, axes: "Axes") -> None:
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
    axes.set_title("On unseen rows: 95% interval, and each seed", loc="left", fontsize="medium")
    open_frame(axes)
