"""The report: one HTML file that needs no network."""

from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from featwalk._report.budgets import budget_metrics, budget_rows
from featwalk._report.charts import CHARTS, MAX_BARS
from featwalk._report.data import AssessmentData, ScoreTable
from featwalk._report.html import chart_as_url, template
from featwalk._report.reasons import Reason, reasons, removal_metric
from featwalk._report.targets import target_rows
from featwalk._report.words import SUBSET_NAMES, WARNING_PREFIX, shown_as, stability_text
from featwalk._utils.checks import printable

MAX_KEPT_ON_TOP = 60  # Kept columns named under the verdict. The table has them all.
ROWS_AT_FIRST = 30  # Of the table of columns, before "Show more".
ROWS_IN_PRINT = 150  # Beyond these, only kept and flagged columns are printed.
MAX_NAMES_FOR_BUDGET = 20
# In inches.
CHART_WIDTH = 4.8
LOW_CHART = 1.9
TALL_CHART = 3.0
BAR_HEIGHT = 0.17
BAR_CHART_MARGINS = 0.9


class _ScoreCell(NamedTuple):
    mean: str
    interval: str


def render(assessment: AssessmentData) -> str:
    """The page's HTML. Every name and sentence is escaped, so a user's text stays text."""
    details = assessment._details
    rows = reasons(assessment)
    charts = {
        name: _chart_as_url(assessment, name, height)
        for name, height in _chart_heights(assessment).items()
    }
    return template("report.html").render(
        assessment=assessment,
        details=details,
        rows=rows,
        kept=[row for row in rows if row.status == "kept"],
        headline=_headline(assessment),
        flagged=_flagged_without_warning(assessment, rows),
        error=_error_in_words(assessment),
        as_python=repr(assessment.selected),
        as_lines="\n".join(map(printable, assessment.selected)),
        removal_metric=removal_metric(assessment),
        budgets=budget_rows(assessment, MAX_NAMES_FOR_BUDGET),
        budget_metrics=[shown_as(metric).name for metric in budget_metrics(assessment)],
        targets=target_rows(assessment),
        statuses=list(dict.fromkeys(row.status for row in rows)),
        scores=_score_cells(details.scores),
        subsets=[SUBSET_NAMES[subset] for subset in details.scores[assessment.metric]],
        stability=stability_text(assessment.stability, details.chosen),
        charts=charts,
        max_chips=MAX_KEPT_ON_TOP,
        rows_at_first=ROWS_AT_FIRST,
        rows_in_print=ROWS_IN_PRINT,
        version=version("featwalk"),
    )


def _headline(assessment: AssessmentData) -> str:
    return assessment.summary.partition(WARNING_PREFIX)[0]


def _flagged_without_warning(assessment: AssessmentData, rows: list[Reason]) -> list[Reason]:
    """The flagged columns that no warning speaks of."""
    codes = [warning["code"] for warning in assessment.warnings]
    columns = assessment.columns
    spoken_of = set(columns["name"][np.isin(columns["flag"], codes)].tolist())
    flagged = [row for row in rows if row.flag or row.status == "identifier"]
    return [row for row in flagged if row.name not in spoken_of]


def _error_in_words(assessment: AssessmentData) -> str:
    """The selection's score, and what it is to be measured against."""
    shown = shown_as(assessment.metric)
    scores = assessment._details.scores[assessment.metric]
    score = shown.interval_text(*scores["selection"])
    rivals = (
        f"against {shown.text(scores['all'].mean)} with all the columns and "
        f"{shown.text(scores['none'].mean)} with none"
    )
    if shown.takes_root:
        return f"Predictions are typically off by {score} in the target's units (RMSE), {rivals}."
    return f"On unseen rows, {shown.name} is {score}, {rivals}."


def _score_cells(table: ScoreTable) -> dict[str, list[_ScoreCell]]:
    """By the metric's name, a cell for the selection and for each baseline."""
    cells: dict[str, list[_ScoreCell]] = {}
    for metric, scores in table.items():
        shown = shown_as(metric)
        cells[shown.name] = [
            _ScoreCell(shown.text(score.mean), shown.range_text(score.low, score.high))
            for score in scores.values()
        ]
    return cells


def _chart_heights(assessment: AssessmentData) -> dict[str, float]:
    """The charts that this assessment has the data for."""
    details = assessment._details
    n_bars = min(MAX_BARS, int((details.chosen.any(axis=0) | assessment.support).sum()))
    heights = {
        "scores": LOW_CHART,
        "stability": max(LOW_CHART, BAR_CHART_MARGINS + BAR_HEIGHT * n_bars),
    }
    if details.curve:
        heights["sizes"] = TALL_CHART
    if details.search:
        heights["progress"] = TALL_CHART
    return heights


def _chart_as_url(assessment: AssessmentData, name: str, height: float) -> str:
    return chart_as_url(
        lambda figure: CHARTS[name](assessment, figure.subplots()), CHART_WIDTH, height
    )
