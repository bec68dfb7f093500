"""An assessment on the terminal, and in the result file."""

from collections import Counter
from typing import Any

from featwalk._cli.terminal import Terminal
from featwalk._report.assessment import Assessment
from featwalk._report.reasons import reasons
from featwalk._report.style import short_label
from featwalk._report.words import RIVAL_NAMES, share_text, shown_as, span_text, stability_text

MAX_REASONS = 12
DROPPED = {
    "redundant": "redundant",
    "related": "related to the target",
    "noise": "no better than noise alone",
    "constant": "constant",
    "excluded": "excluded",
}
SAVED = (
    *("verdict", "summary", "metric", "score", "interval", "fold_scores"),
    *("all_features_score", "ranking_score", "no_features_score", "stability"),
)


def print_assessment(terminal: Terminal, assessment: Assessment) -> None:
    details, rows = assessment._details, reasons(assessment)
    terminal.say()
    terminal.say(f"On unseen rows ({details.settings['folds']}, with 95% intervals):")
    table = [["", *RIVAL_NAMES.values()]]
    for place, (metric, figures) in enumerate(details.scores.items()):
        name, sign = shown_as(metric)
        cells = (
            share_text(each.mean) if place else span_text(*each, sign) for each in figures.values()
        )
        table.append([name, *cells])
    terminal.say_table(list(zip(*table, strict=True)))
    terminal.say(stability_text(assessment.stability, details.chosen))
    terminal.say()
    kept = [row for row in rows if row.status == "kept"]
    some = f" (the {MAX_REASONS} most missed; --report has all)" if kept[MAX_REASONS:] else ""
    terminal.say(f"Why each is kept{some}:")
    terminal.say_table([(short_label(row.name), row.text) for row in kept[:MAX_REASONS]])
    counts = Counter(row.status for row in rows)
    if dropped := [f"{counts[code]:,} {words}" for code, words in DROPPED.items() if counts[code]]:
        terminal.say(f"Dropped: {', '.join(dropped)}.")
    for row in [row for row in rows if row.flag][:MAX_REASONS]:
        terminal.say(f"Check {row.name!r}. {row.flag}")
    terminal.say()
    terminal.say(assessment.summary)


def assessment_fields(assessment: Assessment) -> dict[str, Any]:
    details, columns = assessment._details, assessment.columns
    return {
        **{name: getattr(assessment, name) for name in SAVED},
        "figures": {
            metric: {rival: figure.mean for rival, figure in figures.items()}
            for metric, figures in details.scores.items()
        },
        "evidence_metric": details.evidence_metric,
        "columns": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }
