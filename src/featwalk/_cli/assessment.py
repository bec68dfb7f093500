"""The assessment of ``select`` or ``build``, as printed and as saved in the result file."""

import math
from collections import Counter
from typing import Any

from featwalk import Assessment
from featwalk._cli.terminal import Terminal
from featwalk._report.reasons import evidence_metric, reasons
from featwalk._report.text import (
    baseline_name,
    budget_rows,
    evidence_is_optimistic,
    exclude_flags,
    first_names,
    leaking_columns,
    method_text,
    new_feature_rows,
    short_name,
    stability_text,
    subset_names,
    target_rows,
)
from featwalk._utils.formats import WARNING_PREFIX, share_text, shown_as

MAX_REASONS = 12  # Lines for kept columns, and for flagged ones, so that it fits a screen.
MAX_NAMES_FOR_BUDGET = 5
DROPPED_STATUSES = {
    "input": "needed only to compute features",
    "redundant": "redundant",
    "related": "related to the target",
    "noise": "indistinguishable from noise",
    "constant": "constant",
    "excluded": "excluded",
}
SAVED_ATTRIBUTES = (
    "verdict",
    "summary",
    "warnings",
    "metric",
    "score",
    "interval",
    "difference",
    "difference_interval",
    "fold_scores",
    "all_features_score",
    "ranking_score",
    "no_features_score",
    "included_score",
    "stability",
    "sizes",
    "method",
    "n_test_rows",
)
OPTIONAL_BASELINES = ("current", "raw", "last_value")  # Each has a score, a gain and its interval.


def print_assessment(terminal: Terminal, assessment: Assessment) -> None:
    """The scores, the evidence, and last the verdict, where the eye comes to rest."""
    terminal.say()
    _print_scores(terminal, assessment)
    if rows := target_rows(assessment):
        terminal.say()
        terminal.say("Held-out scores for each target:")
        terminal.say_table(rows)
    if rows := new_feature_rows(assessment):
        terminal.say()
        terminal.say_table(rows)
    terminal.say()
    _print_reasons(terminal, assessment)
    terminal.say()
    _print_budgets(terminal, assessment)
    terminal.say()
    verdict, *warnings = assessment.summary.split(WARNING_PREFIX)
    terminal.say(verdict)
    for warning in warnings:
        terminal.say(f"Warning: {warning}")
    if leaking := leaking_columns(assessment):
        terminal.say(f"To select without the possible leak, add {exclude_flags(leaking)}")


def _print_scores(terminal: Terminal, assessment: Assessment) -> None:
    terminal.say(f"Held-out scores from {method_text(assessment)}, with 95% confidence intervals:")
    table_columns = [["", *subset_names(assessment)]]
    for metric, scores in assessment.scores.items():
        shown = shown_as(metric)
        if metric == assessment.metric:
            cells = [shown.interval_text(*score) for score in scores.values()]
        else:
            cells = [share_text(score.mean) for score in scores.values()]
        table_columns.append([shown.name, *cells])
    terminal.say_table(list(zip(*table_columns, strict=True)))
    terminal.say("The baseline is the top columns by mutual information, as many as are selected.")
    if stability := stability_text(assessment):
        terminal.say(stability)


def _print_budgets(terminal: Terminal, assessment: Assessment) -> None:
    how = " (each fold picks its own)" if assessment.method == "nested_cv" else ""
    terminal.say(f"Held-out scores with fewer or more columns{how}:")
    name = shown_as(assessment.metric).name
    table = [["size", "cost", name, f"difference from {baseline_name(assessment)}", "columns"]]
    before: set[str] = set()
    for row in budget_rows(assessment):
        new = [each for each in row.names if each not in before]
        listed = ("+ " if before else "") + first_names(new, MAX_NAMES_FOR_BUDGET)
        listed += " (the selection)" if row.is_selection else ""
        table.append([f"{row.size:,}", row.cost, row.scores[0][0], row.difference, listed])
        before = set(row.names)
    has_costs = any(cost for _, cost, *_ in table[1:])
    terminal.say_table(table if has_costs else [[size, *rest] for size, _, *rest in table])


def _print_reasons(terminal: Terminal, assessment: Assessment) -> None:
    rows = reasons(assessment)
    kept = [row for row in rows if row.status == "kept"]
    terminal.say(
        f"Change in {evidence_metric(assessment)} if one kept column is dropped (95% confidence "
        f"interval{'; optimistic' if evidence_is_optimistic(assessment) else ''}):"
    )
    terminal.say_table(
        [(short_name(row.name), row.removal.text, row.text) for row in kept[:MAX_REASONS]]
    )
    if len(kept) > MAX_REASONS:
        terminal.say(f"  ... and {len(kept) - MAX_REASONS:,} more, which --report lists.")
    counts = Counter(row.status for row in rows)
    dropped = [
        f"{counts[status]:,} {words}"
        for status, words in DROPPED_STATUSES.items()
        if counts[status]
    ]
    if dropped:
        terminal.say(f"Not selected: {', '.join(dropped)}.")
    if barred := Counter(filter(None, assessment.columns["barred_by"].tolist())):
        by_limit = (f"{count:,} by --{name.replace('_', '-')}" for name, count in barred.items())
        terminal.say(f"Barred from being added: {', '.join(by_limit)}.")
    flagged = [row for row in rows if row.flag]
    for row in flagged[:MAX_REASONS]:
        terminal.say(f"Check {row.name!r}. {row.flag}")


def assessment_fields(assessment: Assessment) -> dict[str, Any]:
    """The result file's "assessment". Its "figures" are the mean scores, by metric and subset."""
    columns = assessment.columns
    fields = {name: getattr(assessment, name) for name in SAVED_ATTRIBUTES}
    fields["figures"] = {
        metric: {subset: score.mean for subset, score in scores.items()}
        for metric, scores in assessment.scores.items()
    }
    if len(assessment.targets["name"]):
        fields["targets"] = assessment.targets
    if assessment.tolerance:
        fields["tolerance"] = assessment.tolerance
    for baseline in OPTIONAL_BASELINES:
        names = [f"{baseline}_{figure}" for figure in ("score", "gain", "gain_interval")]
        if not math.isnan(getattr(assessment, names[0])):
            fields |= {name: getattr(assessment, name) for name in names}
    if len(assessment.new_features["name"]):
        fields["new_features"] = assessment.new_features
    if len(assessment.periods["name"]):
        fields["periods"] = assessment.periods
    fields["evidence_metric"] = assessment.evidence_metric
    fields["columns"] = [
        {key: values[index] for key, values in columns.items()}
        for index in range(len(assessment.support))
    ]
    return fields
