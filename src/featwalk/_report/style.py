"""The colours and the text that all the charts share."""

from typing import TYPE_CHECKING

from featwalk._utils.checks import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#1f5fa8"  # What was kept.
ORANGE = "#d9822b"  # What it is set against.
GREY = "#7b8491"
LIGHT_GREY = "#c9ced6"
PALE = "#eef1f5"
MAX_NAME_LENGTH = 28  # In characters. A longer name would squeeze the chart.


def short_name(name: str) -> str:
    """A column's name, cut to fit. Draw it with ``parse_math=False``, or ``$x$`` is a formula."""
    if len(name) > MAX_NAME_LENGTH:
        # Long names often share their start or their end, so both are kept.
        n_at_each_end = MAX_NAME_LENGTH // 2
        name = f"{name[: n_at_each_end - 1]}…{name[-n_at_each_end:]}"
    return printable(name)


def open_frame(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
