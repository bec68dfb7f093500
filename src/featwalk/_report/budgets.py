"""The table of budgets, in words."""

from typing import NamedTuple

from featwalk._report.data import AssessmentData
from featwalk._report.words import shown_as


class BudgetRow(NamedTuple):
    size: int
    scores: list[tuple[str, str]]  # For each of `budget_metrics`: the mean, and the interval.
    columns: str


def budget_metrics(assessment: AssessmentData) -> list[str]:
    """The user's metric, and the first familiar one."""
    return list(assessment._details.budget_scores or ())[:2]


def budget_rows(assessment: AssessmentData, max_names: int) -> list[BudgetRow]:
    """A row names only what it adds to the one before, where it drops nothing from that."""
    scores = assessment._details.budget_scores or {}
    by_metric = {metric: list(scores[metric].values()) for metric in budget_metrics(assessment)}
    rows = []
    before: tuple[str, ...] = ()
    for place, names in enumerate(assessment.sizes["columns"]):
        size = int(assessment.sizes["size"][place])
        cells = [
            (shown_as(metric).text(each[place].mean), shown_as(metric).range_text(*each[place][1:]))
            for metric, each in by_metric.items()
        ]
        known = set(before)
        is_extension = bool(known) and known < set(names)
        new = [name for name in names if not (is_extension and name in known)]
        text = ", ".join(new[:max_names])
        if len(new) > max_names:
            text += f" and {len(new) - max_names:,} more"
        if is_extension:
            text = f"+ {text}"
        if len(new) > max_names and size == len(assessment.columns["status"]):
            text = "all of them"
        if set(names) == set(assessment.selected):
            text = f"{text} (the selection)"
        rows.append(BudgetRow(size, cells, text))
        before = names
    return rows
