"""Each column's evidence, in words."""

import math
from typing import NamedTuple

import numpy as np

from featwalk._report.assessment import Assessment
from featwalk._report.words import figure_text, shown_as

MAX_STAND_INS, ALIKE = 3, 0.7
ORDER = ["kept", "identifier", "related", "redundant", "dropped", "noise", "excluded", "constant"]
PLAIN = {
    "identifier": "Left out: it only names or counts the rows.",
    "related": "Related to the target, and like no kept column, but not chosen.",
    "noise": "On its own, no better than noise.",
    "excluded": "Excluded by the settings.",
    "constant": "The same in every row.",
    "dropped": "Not chosen.",
}
FLAGS = {
    "leak": "Possible leak: alone it nearly determines the target.",
    "identifier": "It looks like an identifier.",
}


class Reason(NamedTuple):
    name: str
    status: str
    n_folds: int  # That chose it.
    text: str
    flag: str


def reasons(assessment: Assessment) -> list[Reason]:
    """The kept columns first, from the most missed; then the others, from the most chosen."""
    columns, counts = assessment.columns, assessment._details.chosen.sum(axis=0)
    statuses, flags = columns["status"].tolist(), columns["flag"].tolist()
    missed = np.nan_to_num(columns["removal_loss"], nan=-np.inf)
    kinds = np.array([ORDER.index(each) for each in statuses])
    order = np.lexsort((kinds, -counts, -missed, np.minimum(kinds, 2)))
    found = []
    for i in order.tolist():
        if statuses[i] == "kept":
            text = _why_kept(assessment, i, counts[i])
        elif statuses[i] == "redundant":
            likeness = f"likeness {columns['likeness'][i]:.2f}"
            how = "Redundant" if columns["likeness"][i] >= ALIKE else "Partly redundant"
            text = f"{how} with {columns['redundant_with'][i]} ({likeness})."
        else:
            text = PLAIN[statuses[i]]
        flag = "" if flags[i] == statuses[i] else FLAGS.get(flags[i], "")
        found.append(Reason(str(columns["name"][i]), statuses[i], int(counts[i]), text, flag))
    return found


def _why_kept(assessment: Assessment, index: int, n_folds: int) -> str:
    columns, details = assessment.columns, assessment._details
    loss, margin = columns["removal_loss"][index], columns["removal_margin"][index]
    if not n_folds:
        text = "No fold chose it, so it may be luck."
    elif not details.curve or math.isnan(loss):
        text = "Its removal was not measured."
    else:
        name, sign = shown_as(details.evidence_metric)
        base = abs(details.curve.chosen_score.mean)
        if sign < 0 and base > abs(loss) / 10:
            change = f"{loss / base:+.1%} ± {margin / base:.1%}"
        else:
            change = f"{'+' if sign * loss <= 0 else ''}{figure_text(-sign * loss + 0.0)}"
            change += f" ± {figure_text(margin)}"
        judgement = "Needed" if loss > margin else "Not clearly missed"
        text = f"{judgement}: without it, {name} {change}."
    if others := columns["stand_ins"][index]:
        more = f" and {len(others) - MAX_STAND_INS} more" if others[MAX_STAND_INS:] else ""
        text += f" Could be replaced by {', '.join(others[:MAX_STAND_INS])}{more}."
    return text
