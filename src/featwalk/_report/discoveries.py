"""The report on the relevant columns."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from featwalk._report.charts import BLUE, GREY, ORANGE, PALE, open_frame
from featwalk._report.page import CHART_WIDTH, chart_as_url, fill_template
from featwalk._report.text import short_name
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import counted

MAX_BARS = 40
N_RUNNERS_UP = 5
# In inches.
BAR_HEIGHT = 0.2
CHART_MARGINS = 1.1
MIN_BAR_SLOTS = 4


class Tested(NamedTuple):
    """One column's result."""

    column: str
    p_value: float
    q_value: float
    cluster: int | None  # Correlated discoveries share one. None for any other column.


@dataclass(frozen=True)
class Discoveries:
    """The plain data of the page and of the terminal's table."""

    target: str
    fdr: float
    n_tested: int
    adjusted_for: list[str]
    found: list[Tested]  # By cluster, and the clearest first.
    others: list[Tested]  # The clearest first.
    likeness: Floats  # Between the first of those found.
    warnings: list[str]

    @property
    def headline(self) -> str:
        among = f"{counted(self.n_tested, 'column')} at a false discovery rate of {self.fdr:g}"
        beyond = f", adjusted for {', '.join(self.adjusted_for)}" if self.adjusted_for else ""
        if not self.found:
            return (
                f"No discovery among {among}{beyond}. "
                "That does not prove that none is related to the target."
            )
        how_many = f"{len(self.found):,} {'discoveries' if self.found[1:] else 'discovery'}"
        n_false = self.fdr * len(self.found)
        false = f"up to about {round(n_false):,} of these {len(self.found):,} to be false positives"
        if n_false < 1:
            false = "fewer than one false positive"
        return f"{how_many} among {among}{beyond}. On average, expect {false}."


def q_value_text(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def render(discoveries: Discoveries, details: dict[str, str], notes: list[str]) -> str:
    """The page. ``details`` say how to repeat the run, and ``notes`` how the table was read."""
    n_bars = min(MAX_BARS, len(discoveries.found))
    height = CHART_MARGINS + BAR_HEIGHT * max(n_bars, MIN_BAR_SLOTS)
    # Two charts and not two panels, so that a narrow screen can stack them.
    charts = [
        chart_as_url(partial(draw, discoveries), CHART_WIDTH, height)
        for draw in (_draw_evidence, _draw_associations)[: min(n_bars, 2)]
    ]
    return fill_template(
        "discoveries.html",
        discoveries=discoveries,
        runners_up=discoveries.others[:N_RUNNERS_UP],
        charts=charts,
        n_bars=n_bars,
        as_text=q_value_text,
        details=details,
        notes=notes,
    )


def _draw_evidence(discoveries: Discoveries, figure: Figure) -> None:
    """A bar for each discovery, on a band for its cluster."""
    shown = discoveries.found[:MAX_BARS]
    rows = np.arange(len(shown))
    bars = figure.subplots()
    for row, each in enumerate(shown):
        if each.cluster and each.cluster % 2:
            bars.axhspan(row - 0.5, row + 0.5, color=PALE, linewidth=0)
    bars.barh(rows, [-math.log10(each.q_value) for each in shown], color=BLUE, height=0.6)
    bars.axvline(-math.log10(discoveries.fdr), color=ORANGE, label=f"q = {discoveries.fdr:g}")
    bars.set_yticks(rows, [short_name(each.column) for each in shown], parse_math=False, size=8)
    bars.set(xlabel="evidence: -log10 of the q-value", ylim=(len(shown) - 0.5, -0.5))
    bars.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    open_frame(bars)


def _draw_associations(discoveries: Discoveries, figure: Figure) -> None:
    shown = discoveries.found[:MAX_BARS]
    grid = figure.subplots()
    names = [short_name(each.column) for each in shown]
    grid.set_yticks(range(len(shown)), names, parse_math=False, size=8)
    edges = np.arange(len(shown) + 1) - 0.5
    likeness = discoveries.likeness[: len(shown), : len(shown)]
    cells = grid.pcolormesh(edges, edges, likeness, cmap="Blues", vmin=0, vmax=1)
    grid.set(xticks=[], xlabel="the same columns, in this order")
    grid.tick_params(left=False)
    grid.spines[:].set_color(GREY)
    grid.set_ylim(len(shown) - 0.5, -0.5)
    figure.colorbar(cells, ax=grid, label="association")
