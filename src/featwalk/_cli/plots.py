"""The flag --plot: check its file before the work, and write the figure after."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from featwalk._cli.files.file import File
from featwalk._cli.outputs import check_destinations
from featwalk._utils.checks import check_option
from featwalk._utils.files import PLOT_CREATOR, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_FORMATS = (".png", ".svg", ".pdf")


def check_plot(plot: Path, table: File) -> None:
    check_option("The ending of --plot", plot.suffix.lower(), PLOT_FORMATS)
    check_destinations(table.paths, plot=plot)


def write_plot(plot: Path, figure: "Figure", dpi: int) -> None:
    image = io.BytesIO()
    form = plot.suffix.lower().removeprefix(".")
    figure.savefig(image, format=form, dpi=dpi, metadata={"Creator": PLOT_CREATOR})
    write_atomically(plot, image.getvalue())
