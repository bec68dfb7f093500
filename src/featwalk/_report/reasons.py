"""Each column's evidence, in words."""

import math
from typing import NamedTuple

import numpy as np

from featwalk._report.data import AssessmentData
from featwalk._report.words import LOSS_NAMES, number_text, shown_as
from featwalk._utils.arrays import Indices

MAX_STAND_INS = 3  # Named for one column. The rest are counted.
FULLY_REDUNDANT = 0.7  # The likeness below which a column is only "partly" redundant.
MAX_RELATIVE_CHANGE = 10  # Times the loss. A larger change reads badly as a percentage.
SMALL_CHANGE = 0.05  # Of the loss. A column whose removal surely costs less adds little.
LARGE_CHANGE = 1.0  # One whose removal costs more is needed, even if a few rows make it uncertain.
MIN_FOLD_SHARE = 0.5  # A column that fewer folds chose may look needed by luck.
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
    "dominant": "Dominant, so possibly a partial leak: check that it is known before the outcome.",
    "identifier": "It looks like an identifier.",
    "drifting": "Drifting: check why its values change over time.",
    "harmful": "Harmful: check whether its meaning has changed.",
}


class Reason(NamedTuple):
    """Why one column is in or out."""

    name: str
    status: str
    n_folds: int  # That chose it.
    text: str
    flag: str  # A sentence of warning, or "".
    removal_loss: float
    removal: str  # That loss as a change of `removal_metric`, or "".
    likeness: float


def reasons(assessment: AssessmentData) -> list[Reason]:
    """The kept columns first, from the most missed; then the others, from the most chosen."""
    columns = assessment.columns
    counts = assessment._details.chosen.sum(axis=0)
    found = []
    for index in _display_order(assessment, counts).tolist():
        status = str(columns["status"][index])
        flag = str(columns["flag"][index])
        loss = float(columns["removal_loss"][index])
        if status == "kept":
            text = _why_kept(assessment, index)
        elif status == "redundant":
            text = _why_redundant(assessment, index)
        else:
            text = STATUS_TEXTS[status]
        found.append(
            Reason(
                name=str(columns["name"][index]),
                status=status,
                n_folds=int(counts[index]),
                text=text,
                flag="" if flag == status else FLAG_TEXTS.get(flag, ""),
                removal_loss=loss,
                removal=_change_text(assessment, loss, columns["removal_margin"][index]),
                likeness=float(columns["likeness"][index]),
            )
        )
    return found


def removal_metric(assessment: AssessmentData) -> str:
    """The name of the metric in which a removal's change is given."""
    metric = assessment._details.evidence_metric
    return LOSS_NAMES.get(metric, shown_as(metric).name)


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
    return f"{how} with {assessment.columns['redundant_with'][index]}."


def _why_kept(assessment: AssessmentData, index: int) -> str:
    columns = assessment.columns
    sentences = [_judgement(assessment, index)]
    stand_ins = columns["stand_ins"][index]
    if stand_ins:
        named = ", ".join(stand_ins[:MAX_STAND_INS])
        if len(stand_ins) > MAX_STAND_INS:
            named += f" and {len(stand_ins) - MAX_STAND_INS} more"
        sentences.append(f"Could be replaced by {named}.")
    elif not columns["frequency"][index]:
        sentences.append("No fold chose it, so it may be luck.")
    elif columns["frequency"][index] < MIN_FOLD_SHARE:
        sentences.append("Few folds chose it, so it may be luck.")
    return " ".join(sentences)


def _judgement(assessment: AssessmentData, index: int) -> str:
    columns = assessment.columns
    loss = columns["removal_loss"][index]
    margin = columns["removal_margin"][index]
    if math.isnan(loss):
        return "Its removal was not measured."
    if loss > margin or loss > LARGE_CHANGE * _whole_loss(assessment):
        return "Needed."
    if loss < -margin:
        return "Better without it."
    joint_loss = columns["joint_loss"][index]
    joint_margin = columns["joint_margin"][index]
    if joint_loss > joint_margin:
        twins = columns["twins"][index]
        together = "both" if len(twins) == 1 else "them all"
        return (
            f"One of it and {', '.join(twins)} is needed: without {together}, "
            f"{_change_text(assessment, joint_loss, joint_margin)}."
        )
    if loss + margin < SMALL_CHANGE * _whole_loss(assessment):
        return "Adds little to the others."
    return "Not clearly missed."


def _whole_loss(assessment: AssessmentData) -> float:
    """That of the final subset, or NaN if the metric is no loss."""
    details = assessment._details
    if details.curve is None or shown_as(details.evidence_metric).sign > 0:
        return math.nan
    if details.evidence_score is None:  # An older pickle, whose curve is in the evidence's metric.
        return abs(details.curve.chosen_score.mean)
    return abs(details.evidence_score)


def _change_text(assessment: AssessmentData, loss: float, margin: float) -> str:
    if math.isnan(loss):
        return ""
    whole_loss = _whole_loss(assessment)
    if whole_loss > abs(loss) / MAX_RELATIVE_CHANGE:
        return f"{loss / whole_loss:+.1%} ± {margin / whole_loss:.1%}"
    sign = shown_as(assessment._details.evidence_metric).sign
    change = -sign * loss + 0.0  # Adding zero turns -0.0 into 0.0.
    return f"{'+' if change >= 0 else ''}{number_text(change)} ± {number_text(margin)}"
