"""What a model review asks for: each requirement with its outcome, and the columns by period."""

from typing import Any, NamedTuple

import numpy as np

from featwalk._report.reasons import change_of
from featwalk._utils.formats import LOSS_NAMES, Shown, number_text, shown_as
from featwalk.assessment._result import Assessment

# The customary bands of the population stability index.
SOME_DRIFT = 0.1
MUCH_DRIFT = 0.25
TOLERANCE_OUTCOMES = {"met": "met", "unproven": "not proven", "broken": "not met"}


class Requirement(NamedTuple):
    name: str
    limit: str
    found: str
    outcome: str


def requirements(assessment: Assessment) -> list[Requirement]:
    """A row for each requirement that the selector was given."""
    rows = [_tolerance(assessment)] if assessment.tolerance else []
    limits = assessment._review.get("limits") or {}
    for setting, limit in assessment._review.get("settings", {}).items():
        name, value, where = _largest(setting, limits, len(assessment.selected))
        if value is None:
            rows.append(Requirement(name, f"at most {limit:g}", "none to measure", "met"))
        else:
            figure = f"{value:,g}" if setting in ("max_cost", "max_features") else f"{value:.2f}"
            # A limit always binds the search. Only drift within sampling noise may exceed it.
            outcome = "met" if value <= limit or setting != "max_drift" else "within noise"
            rows.append(Requirement(name, f"at most {limit:g}", f"{figure}{where}", outcome))
    return rows


def _tolerance(assessment: Assessment) -> Requirement:
    tolerance, metric = assessment.tolerance, assessment.metric
    assert tolerance is not None
    name = LOSS_NAMES.get(metric, shown_as(metric).name)  # The tolerance is on the MSE itself.
    lost = Shown(name, sign=-1).difference_text(
        0, assessment.difference, *assessment.difference_interval
    )
    return Requirement(
        name=f"{name} lost against all columns, on held-out rows",
        limit=f"at most {number_text(tolerance['allowed'])}",
        found=lost,
        outcome=TOLERANCE_OUTCOMES[tolerance["status"]],
    )


def _largest(setting: str, limits: dict[str, Any], n_kept: int) -> tuple[str, float | None, str]:
    """What the setting limits, its value for the kept columns, and the columns that have it."""
    if setting == "max_features":
        return "Number of columns", n_kept, ""
    if setting == "max_cost":
        bought = f" (with {', '.join(limits['sources'])})" if limits["sources"] else ""
        return "Cost", limits["cost"], bought
    if setting == "max_correlation":
        pair = limits["correlation"] or {"largest": None, "columns": []}
        return "Correlation of two columns", pair["largest"], f" ({' and '.join(pair['columns'])})"
    if setting == "max_vif":
        name, by_column = "Variance inflation factor", limits["vif"]
    else:
        name = "Drift (population stability index)"
        by_column = {column: max(each) for column, each in limits["drift"].items()}
    measured = {column: value for column, value in by_column.items() if value is not None}
    worst = max(measured, key=measured.__getitem__, default=None)
    return name, measured.get(worst), f" ({worst})"


class Cell(NamedTuple):
    text: str
    style: str  # A class of the page's style sheet.


class PeriodTables(NamedTuple):
    periods: list[tuple[str, str]]  # The start and the end of each.
    drift: dict[str, list[Cell]]  # By column.
    removal: dict[str, list[Cell]]


def period_tables(assessment: Assessment) -> PeriodTables:
    periods = assessment.periods
    tables = PeriodTables([], {}, {})
    for place in np.argsort(periods["period"], kind="stable"):
        row = {key: values[place] for key, values in periods.items()}
        name, drift = str(row["name"]), row["drift"]
        if name == periods["name"][0]:
            tables.periods.append((row["start"], row["end"]))
        style = "bad" if drift >= MUCH_DRIFT else "doubtful" if drift >= SOME_DRIFT else ""
        tables.drift.setdefault(name, []).append(Cell(f"{drift:.2f}", style))
        loss, margin = row["removal_loss"], row["removal_margin"]
        style = "good" if loss > margin else "bad" if loss < -margin else ""
        change = change_of(assessment, -loss, margin)
        tables.removal.setdefault(name, []).append(Cell(change.text, style))
    return tables
