"""``plot_episodes``: an agent's learning curves."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from featwalk._engine.history import Columns
from featwalk._report.charts import open_frame
from featwalk._report.text import short_name
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

# The title of each field of ``episodes_`` that is drawn. One that no agent reports is left out.
PANELS = {
    "loss": "loss of the last subset (optimistic)",
    "reward": "sum of the rewards",
    "size": "columns in the last subset",
    "steps": "steps in the episode",
    "weight": "last importance weight",
    "q_error": "squared error of Q",
}
LOGARITHMIC = ("weight", "q_error")  # These span many powers of ten.
PANELS_PER_ROW = 2
PANEL_INCHES = (4.5, 2.4)
SMOOTHING_SHARE = 0.1  # The share of the episodes that a point of the line averages.


def plot_episodes(selectors: Any) -> Figure:
    """Draw an agent's learning curves: a dot for each episode, and a line for the running mean.

    There is a panel for each of the loss, reward, size, steps, importance weight and error of Q.

    Parameters
    ----------
    selectors : SubsetSelector, or dict from name to SubsetSelector
        Fitted, with a search that is an agent. Several are drawn on the same panels.

    Returns
    -------
    figure : matplotlib.figure.Figure
        A new figure, which ``savefig`` writes to a file.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featwalk import SubsetSelector, plot_episodes
    >>> from featwalk.searches import ESMCRFS
    >>> selector = SubsetSelector(search=ESMCRFS(200)).fit(*load_wine(return_X_y=True))
    >>> len(plot_episodes(selector).axes)
    6
    """
    from matplotlib import pyplot  # It picks a backend, which an import should not.

    is_named = isinstance(selectors, Mapping)
    by_name = selectors if is_named else {"": selectors}
    tables = [_episodes_of(selector) for selector in by_name.values()]
    fields = [field for field in PANELS if any(_has(table, field) for table in tables)]
    if not fields:
        raise InputError(f"There is nothing to draw: no episode reports any of {list(PANELS)}.")

    # Agents that stop early play more episodes in as many steps, so steps set them side by side.
    is_by_steps = all(np.isfinite(table["steps"]).all() for table in tables)
    positions = [table["steps"].cumsum() if is_by_steps else table["episode"] for table in tables]

    n_rows = math.ceil(len(fields) / PANELS_PER_ROW)
    width, height = PANEL_INCHES
    figure = pyplot.figure(figsize=(width * PANELS_PER_ROW, height * n_rows), layout="constrained")
    for place, field in enumerate(fields, start=1):
        axes = figure.add_subplot(n_rows, PANELS_PER_ROW, place)
        for number, table in enumerate(tables):
            _draw_field(axes, positions[number], table, field, colour=f"C{number}")
        axes.set_title(PANELS[field], loc="left", fontsize="medium")
        axes.set_xlabel("steps so far" if is_by_steps else "episode")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if field in LOGARITHMIC:
            axes.set_yscale("log")
        open_frame(axes)
    if is_named:
        names = [short_name(str(name)) for name in by_name]
        legend = figure.legend(
            figure.axes[0].lines, names, loc="outside upper center", ncols=4, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _episodes_of(selector: Any) -> Columns:
    table: Columns | None = getattr(selector, "episodes_", None)
    if table is None:
        raise InputError(f"Only a fitted SubsetSelector has episodes, and {selector!r} has none.")
    if not len(table["episode"]):
        raise InputError(
            "This selector played no episodes. Use an agent as its search, such as 'es-mcrfs'."
        )
    return table


def _has(table: Columns, field: str) -> bool:
    return field in table and bool(np.isfinite(table[field]).any())


def _draw_field(axes: Axes, positions: Floats, table: Columns, field: str, colour: str) -> None:
    """Draw one line, even an empty one, so that the legend has an entry for every agent."""
    values = table.get(field, np.full(len(positions), np.nan))
    is_logarithmic = field in LOGARITHMIC
    is_drawn = np.isfinite(values) & ((values > 0) | (not is_logarithmic))
    positions = positions[is_drawn]
    values = values[is_drawn]
    axes.scatter(positions, values, s=6, color=colour, alpha=0.3, linewidths=0)

    window = max(1, round(SMOOTHING_SHARE * len(values)))
    sums = np.cumsum([0, *(np.log(values) if is_logarithmic else values)])
    ends = np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    means = (sums[ends] - sums[starts]) / (ends - starts)
    axes.plot(positions, np.exp(means) if is_logarithmic else means, color=colour)
