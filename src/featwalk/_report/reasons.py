"""Each column's evidence, in words."""

import math
from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Indices
from featwalk._report.data import AssessmentData
from featwalk._report.words import number_text, shown_as

MAX_STAND_INS = 3  # Named for one column. The rest are counted.
FULLY_REDUNDANT = 0.7  # The likeness below which a column is only "partly" redundant.
MAX_RELATIVE_CHANGE = 10  # Times the loss. A larger change reads badly as a percentage.
STATUS_ORDER = [
    "kept",
    "identifier",
    "related",
    "redundant",
    "dropped",
    "noise",
    "excluded",
    "constant",
]
STATUS_TEXTS = {
    "identifier": "Left out: it only names or counts the rows.",
    "related": "Related to the target, and like no kept column, but not chosen.",
    "noise": "On its own, no better than noise.",
    "excluded": "Excluded by the settings.",
    "constant": "The same in every row.",
    "dropped": "Not chosen.",
}
FLAG_TEXTS = {
    "leak": "Possible leak: alone it nearly determines the target.",
    "identifier": "It looks like an identifier.",
}


class Reason(NamedTuple):
    """Why one column is in or out."""

    name: str
    status: str
    n_folds: int  # That chose it.
    text: str
    flag: str  # A sentence of warning, or "".


def reasons(assessment: AssessmentData) -> list[Reason]:
    """The kept columns first, from the most missed; then the others, from the most chosen."""
    columns = assessment.columns
    counts = assessment._details.chosen.sum(axis=0)
    found = []
    for index in _display_order(assessment, counts).tolist():
        status = str(columns["status"][index])
        flag = str(columns["flag"][index])
        n_folds = int(counts[index])
        if status == "kept":
            text = _why_kept(assessment, index, n_folds)
        elif status == "redundant":
            text = _why_redundant(assessment, index)
        else:
            text = STATUS_TEXTS[status]
        flag_text = "" if flag == status else FLAG_TEXTS.get(flag, "")
        found.append(Reason(str(columns["name"][index]), status, n_folds, text, flag_text))
    return found


def _display_order(assessment: AssessmentData, counts: Indices) -> Indices:
    columns = assessment.columns
    removal_losses = np.nan_to_num(columns["removal_loss"], nan=-np.inf)
    status_ranks = np.array([STATUS_ORDER.index(each) for each in columns["status"].tolist()])
    # Three blocks: the kept columns, the identifiers, and all the rest.
    blocks = np.minimum(status_ranks, STATUS_ORDER.index("related"))
    return np.lexsort((status_ranks, -counts, -removal_losses, blocks))  # The last key leads.


def _why_redundant(assessment: AssessmentData, index: int) -> str:
    likeness = assessment.columns["likeness"][index]
    how = "Redundant" if likeness >= FULLY_REDUNDANT else "Partly redundant"
    return f"{how} with {assessment.columns['redundant_with'][index]} (likeness {likeness:.2f})."


def _why_kept(assessment: AssessmentData, index: int, n_folds: int) -> str:
    text = _removal_text(assessment, index) if n_folds else "No fold chose it, so it may be luck."
    stand_ins = assessment.columns["stand_ins"][index]
    if not stand_ins:
        return text
    named = ", ".join(stand_ins[:MAX_STAND_INS])
    if len(stand_ins) > MAX_STAND_INS:
        named += f" and {len(stand_ins) - MAX_STAND_INS} more"
    return f"{text} Could be replaced by {named}."


def _removal_text(assessment: AssessmentData, index: int) -> str:
    """What happens to the score without this column."""
    details = assessment._details
    loss = assessment.columns["removal_loss"][index]
    margin = assessment.columns["removal_margin"][index]
    if details.curve is None or math.isnan(loss):
        return "Its removal was not measured."
    name, sign = shown_as(details.evidence_metric)
    whole_loss = abs(details.curve.chosen_score.mean)
    if sign < 0 and whole_loss > abs(loss) / MAX_RELATIVE_CHANGE:
        change = f"{loss / whole_loss:+.1%} ± {margin / whole_loss:.1%}"
    else:
        shown = -sign * loss + 0.0  # Adding zero turns -0.0 into 0.0.
        plus = "+" if shown >= 0 else ""
        change = f"{plus}{number_text(shown)} ± {number_text(margin)}"
    judgement = "Needed" if loss > margin else "Not clearly missed"
    return f"{judgement}: without it, {name} {change}."
