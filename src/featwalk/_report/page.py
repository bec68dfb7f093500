"""The report: one HTML file that needs no network."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context, style
from matplotlib.figure import Figure

from featwalk._report.charts import CHARTS, MAX_BARS
from featwalk._report.reasons import Reason, evidence_metric, joined, reasons
from featwalk._report.review import MUCH_DRIFT, SOME_DRIFT, period_tables, requirements
from featwalk._report.text import (
    LEAK_CODES,
    SUBSET_NAMES,
    baseline,
    baseline_name,
    budget_metrics,
    budget_rows,
    difference_text,
    exclude_flags,
    first_names,
    leaking_columns,
    new_feature_rows,
    stability_text,
    subset_names,
    target_rows,
)
from featwalk._utils.checks import printable
from featwalk._utils.formats import WARNING_PREFIX, shown_as
from featwalk.assessment._result import Assessment, ScoreTable

MAX_KEPT_ON_TOP = 60  # Kept columns named under the verdict. The table has them all.
MAX_ROWS = 500  # Of the table of columns. More are slow to lay out, so the rest are only named.
MAX_UNSCROLLED_ROWS = 40  # A longer table gets a scroll bar of its own.
ROWS_IN_PRINT = 150  # Beyond these, only kept and flagged columns are printed.
MAX_NAMES_FOR_BUDGET = 20
# In inches.
CHART_WIDTH = 4.8
LOW_CHART = 1.9
TALL_CHART = 3.0
SCORE_HEIGHT = 0.45
BAR_HEIGHT = 0.17
BAR_CHART_MARGINS = 0.9
# Text stays text, so the reader's fonts draw any script. The salt keeps the page repeatable.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "featwalk", "font.size": 9.5}


def render(assessment: Assessment, command: str | None, notes: Sequence[str]) -> str:
    rows = reasons(assessment)
    leaking = leaking_columns(assessment)
    charts = {
        name: _assessment_chart(assessment, name, height)
        for name, height in _chart_heights(assessment).items()
    }
    return fill_template(
        "report.html",
        details=({"command": command} if command else {}) | assessment._details,
        notes=notes,
        assessment=assessment,
        headline=assessment.summary.partition(WARNING_PREFIX)[0],
        flagged=_flagged_without_warning(assessment, rows),
        error=_error_in_words(assessment),
        stability=stability_text(assessment),
        kept=[row for row in rows if row.status == "kept"],
        leaks=[each["message"] for each in assessment.warnings if each["code"] in LEAK_CODES],
        warnings=[
            each["message"] for each in assessment.warnings if each["code"] not in LEAK_CODES
        ],
        leaking=leaking,
        command_without_leaks=command and f"{command} {exclude_flags(leaking)}",
        baseline=baseline_name(assessment),
        difference=difference_text(assessment),
        new_features=new_feature_rows(assessment),
        metric=shown_as(assessment.metric).name,
        requirements=requirements(assessment),
        changes=assessment._review.get("changes"),
        current_gain=_current_gain(assessment),
        by_period=period_tables(assessment),
        drift_bands=(SOME_DRIFT, MUCH_DRIFT),
        scores=_score_cells(assessment.scores),
        subsets=subset_names(assessment),
        targets=target_rows(assessment),
        budgets=budget_rows(assessment),
        max_names=MAX_NAMES_FOR_BUDGET,
        budget_metrics=[shown_as(metric).name for metric in budget_metrics(assessment)],
        rows=rows,
        n_folds=len(assessment._chosen),
        evidence_metric=evidence_metric(assessment),
        statuses=list(dict.fromkeys(row.status for row in rows)),
        charts=charts,
        max_chips=MAX_KEPT_ON_TOP,
        max_rows=MAX_ROWS,
        max_unscrolled=MAX_UNSCROLLED_ROWS,
        rows_in_print=ROWS_IN_PRINT,
    )


def fill_template(name: str, **values: Any) -> str:
    """Every value is escaped, so a user's text stays text."""
    templates = Environment(
        loader=PackageLoader("featwalk._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"printable": printable, "python": repr, "first_names": first_names}
    return templates.get_template(name).render(**values)


def chart_as_url(draw: Callable[[Figure], None], width: float, height: float) -> str:
    """An SVG for an ``img`` tag, where nothing can run and no id can clash with another chart's."""
    svg = io.BytesIO()
    with style.context("default"), rc_context(SVG_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _flagged_without_warning(assessment: Assessment, rows: list[Reason]) -> list[Reason]:
    """The flagged columns that no warning speaks of."""
    codes = [warning["code"] for warning in assessment.warnings]
    columns = assessment.columns
    spoken_of = set(columns["name"][np.isin(columns["flag"], codes)].tolist())
    flagged = [row for row in rows if row.flag or row.status == "identifier"]
    # A column of groups or times has no flag, but its warning names it.
    messages = " ".join(warning["message"] for warning in assessment.warnings)
    return [
        row
        for row in flagged
        if row.name not in spoken_of and (row.flag or repr(row.name) not in messages)
    ]


def _error_in_words(assessment: Assessment) -> str:
    """The selection's score, and what it is to be measured against."""
    shown = shown_as(assessment.metric)
    scores = assessment.scores[assessment.metric]
    mean, low, high = scores["selection"]
    own = f"The held-out {shown.name} is {shown.text(mean)}"
    if shown.takes_root:
        own += " in the target's units"
    if ends := shown.range_text(low, high):
        own += f" (95% confidence interval {ends.strip('()')})"
    others = [
        f"{shown.text(scores[subset].mean)} {word} {SUBSET_NAMES[subset]}"
        for word, subset in (("with", baseline(assessment)), ("from", "last"), ("with", "none"))
        if subset in scores and not np.isnan(scores[subset].mean)
    ]
    return f"{own}, vs. {joined(others, 'and')}." if others else f"{own}."


def _current_gain(assessment: Assessment) -> str:
    """The selection's difference from the current list, or "" if there is none."""
    if np.isnan(assessment.current_gain):
        return ""
    return shown_as(assessment.metric).difference_text(
        assessment.current_score, assessment.current_gain, *assessment.current_gain_interval
    )


def _score_cells(table: ScoreTable) -> dict[str, list[tuple[str, str]]]:
    """By the metric's name, the mean and the interval of the selection and of each baseline."""
    cells = {}
    for metric, scores in table.items():
        shown = shown_as(metric)
        cells[shown.name] = [
            (shown.text(mean), shown.range_text(low, high)) for mean, low, high in scores.values()
        ]
    return cells


def _chart_heights(assessment: Assessment) -> dict[str, float]:
    """The charts that this assessment has the data for."""
    n_bars = min(MAX_BARS, int((assessment._chosen.any(axis=0) | assessment.support).sum()))
    n_scores = len(assessment.scores[assessment.metric])
    heights = {"scores": max(LOW_CHART, SCORE_HEIGHT * n_scores)}
    if stability_text(assessment):
        heights["stability"] = max(LOW_CHART, BAR_CHART_MARGINS + BAR_HEIGHT * n_bars)
    if assessment._size_scores:
        heights["sizes"] = TALL_CHART
    if assessment._search_scores is not None:
        heights["progress"] = TALL_CHART
    return heights


def _assessment_chart(assessment: Assessment, name: str, height: float) -> str:
    return chart_as_url(
        lambda figure: CHARTS[name](assessment, figure.subplots()), CHART_WIDTH, height
    )
