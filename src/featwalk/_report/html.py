"""What the pages share: their templates, and charts that are part of the file."""

import base64
import io
import warnings
from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib import rc_context, style
from matplotlib.figure import Figure

from featwalk._utils.checks import printable

# Text stays text, so the reader's fonts draw any script. The salt keeps the page repeatable.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "featwalk", "font.size": 9.5}


def template(name: str) -> Template:
    """It escapes every name and sentence, so a user's text stays text."""
    templates = Environment(
        loader=PackageLoader("featwalk._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["printable"] = printable
    return templates.get_template(name)


def chart_as_url(draw: Callable[[Figure], None], width: float, height: float) -> str:
    """An SVG for an ``img`` tag, where nothing can run and no id can clash with another chart's."""
    svg = io.BytesIO()
    with style.context("default"), rc_context(SVG_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
