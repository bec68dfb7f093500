"""The report: one HTML file that needs no network."""

import base64
import io
import warnings
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context, style
from matplotlib.figure import Figure

from featwalk._core.checks import printable
from featwalk._report.assessment import Assessment
from featwalk._report.charts import CHARTS, MAX_BARS
from featwalk._report.reasons import reasons
from featwalk._report.words import RIVAL_NAMES, shown_as, span_text, stability_text

MAX_CHIPS, ROWS_AT_FIRST = 60, 30
# Text stays text, so the reader's fonts draw any script. The salt keeps the page repeatable.
DRAWING = {"svg.fonttype": "none", "svg.hashsalt": "featwalk", "font.size": 9.5}


def render(assessment: Assessment) -> str:
    details, rows = assessment._details, reasons(assessment)
    n_bars = min(MAX_BARS, int((details.chosen.any(axis=0) | assessment.support).sum()))
    heights = {"scores": 1.9, "stability": max(1.9, 0.9 + 0.17 * n_bars)}
    heights |= {"sizes": 3.0} if details.curve else {}
    heights |= {"progress": 3.0} if details.search else {}
    scores = {}
    for metric, figures in details.scores.items():
        name, sign = shown_as(metric)
        scores[name] = [span_text(*figure, sign).partition(" ") for figure in figures.values()]
    templates = Environment(
        loader=PackageLoader("featwalk._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["printable"] = printable
    return templates.get_template("report.html").render(
        assessment=assessment,
        details=details,
        rows=rows,
        kept=[row for row in rows if row.status == "kept"],
        flagged=[row for row in rows if row.flag or row.status == "identifier"],
        statuses=list(dict.fromkeys(row.status for row in rows)),
        scores=scores,
        rivals=list(RIVAL_NAMES.values()),
        stability=stability_text(assessment.stability, details.chosen),
        charts={name: _picture(assessment, name, height) for name, height in heights.items()},
        max_chips=MAX_CHIPS,
        rows_at_first=ROWS_AT_FIRST,
        version=version("featwalk"),
    )


def _picture(assessment: Assessment, name: str, height: float) -> str:
    """As an image, in which nothing can run, and whose ids cannot clash with another's."""
    drawing = io.BytesIO()
    with style.context("default"), rc_context(DRAWING), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((4.8, height), layout="constrained")
        CHARTS[name](assessment, figure.subplots())
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
