"""Why each column is kept or dropped, in words."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from featwalk._utils.arrays import Indices
from featwalk._utils.checks import counted
from featwalk._utils.formats import shown_as, signed_text
from featwalk.assessment._result import Assessment

MAX_STAND_INS = 3  # Named for one column. The rest are counted.
FULLY_REDUNDANT = 0.7  # The association below which a column is only "partly" redundant.
SMALL_CHANGE = 0.05  # Of the loss. A column whose removal surely costs less adds little.
LARGE_CHANGE = 1.0  # One whose removal costs more is needed, even if a few rows make it uncertain.
SMALL_SCORE_CHANGE = 0.005  # As SMALL_CHANGE, for a score such as AUC.
MIN_FOLD_SHARE = 0.5  # A column that fewer folds chose may look needed by luck.

# In the order in which the table lists the columns that have no rank.
STATUS_TEXTS = {
    "kept": "",
    "identifier": "Left out: it only identifies a row, its group or its time.",
    "related": "Related to the target.",
    "input": "Still needed, since a kept feature is computed from it.",
    "redundant": "",
    "dropped": "Not selected.",
    "noise": "On its own, no better than noise.",
    "excluded": "Excluded by the settings.",
    "constant": "The same in every row.",
}
FLAG_TEXTS = {
    "leak": "Possible leakage: on its own it nearly determines the target.",
    "dominant": "Possible leakage on part of the rows: check that it is known before the outcome.",
    "identifier": "It looks like an identifier.",
    "drifting": "Drifting: check why its distribution changes over time.",
    "harmful": "Harmful: check whether its meaning has changed.",
}
TOGETHER = {2: "both", 3: "all three", 4: "all four"}


class Change(NamedTuple):
    """How one refit moves the metric, in the units in which the metric is shown."""

    value: float
    margin: float  # Half the width of its 95% confidence interval.

    @property
    def text(self) -> str:
        """Such as "+244 ± 300", or "" if it was not measured."""
        if math.isnan(self.value):
            return ""
        if math.isnan(self.margin):
            return signed_text(self.value, abs(self.value))
        scale = 3 * max(abs(self.value), self.margin)  # Two digits are enough for either.
        return f"{signed_text(self.value, scale)} ± {signed_text(self.margin, scale).lstrip('+')}"


def change_of(assessment: Assessment, gain: float, margin: float = math.nan) -> Change:
    """From a gain in score over the selection's. An RMSE's change depends on where it starts."""
    shown = shown_as(assessment.evidence_metric)
    start = assessment._evidence_score if shown.takes_root else 0.0
    before, after, low, high = shown.value(
        start + np.array([0, gain, gain - margin, gain + margin])
    )
    return Change(float(after - before), float(abs(high - low) / 2))


class Reason(NamedTuple):
    """Why one column is in or out."""

    name: str
    status: str
    n_folds: int  # That chose it.
    text: str
    flag: str  # A sentence of warning, or "".
    removal: Change  # If a kept column is dropped.
    addition: Change  # If a dropped column is added back.


def reasons(assessment: Assessment) -> list[Reason]:
    """A reason for each column, in the order of importance that the budgets follow too."""
    columns = assessment.columns
    counts = assessment._chosen.sum(axis=0)
    found = []
    for index in _display_order(assessment, counts).tolist():
        row = {key: values[index] for key, values in columns.items()}
        status, flag = str(row["status"]), str(row["flag"])
        why = _why_kept if status == "kept" else _why_dropped
        found.append(
            Reason(
                name=str(row["name"]),
                status=status,
                n_folds=int(counts[index]),
                text=why(assessment, row),
                flag="" if flag == status else FLAG_TEXTS.get(flag, ""),
                removal=change_of(assessment, -row["removal_loss"], row["removal_margin"]),
                addition=change_of(assessment, row["addition_gain"], row["addition_margin"]),
            )
        )
    return found


def evidence_metric(assessment: Assessment) -> str:
    """The name of the metric in which a `Change` is given."""
    return shown_as(assessment.evidence_metric).name


def _display_order(assessment: Assessment, counts: Indices) -> Indices:
    columns = assessment.columns
    order = list(STATUS_TEXTS)
    status_ranks = np.array([order.index(each) for each in columns["status"].tolist()])
    # Three blocks: the kept columns, the identifiers, and all the rest.
    blocks = np.minimum(status_ranks, order.index("related"))
    # The last key leads, and NaN sorts last.
    return np.lexsort((status_ranks, -counts, -columns["removal_loss"], columns["rank"], blocks))


def _why_dropped(assessment: Assessment, row: dict[str, Any]) -> str:
    relation = STATUS_TEXTS[row["status"]]
    if row["status"] == "redundant":
        how = "Redundant" if row["likeness"] >= FULLY_REDUNDANT else "Partly redundant"
        relation = f"{how} with {row['redundant_with']} (association {row['likeness']:.2f})."
    gain, margin = row["addition_gain"], row["addition_margin"]
    if row["barred_by"]:
        return f"Barred: {row['barred_reason'].rstrip('.')}."
    if math.isnan(gain):
        return relation
    if gain > margin:
        effect = "Adding it back would help" + (
            " a little." if _is_small(assessment, gain) else "."
        )
    else:
        effect = "Adding it back " + (
            "would do harm." if gain < -margin else "gains nothing clear."
        )
    # A column that helps beside the others is no noise, whatever it does alone.
    return effect if row["status"] == "noise" and gain > margin else f"{relation} {effect}"


def _why_kept(assessment: Assessment, row: dict[str, Any]) -> str:
    sentences = [_effect_of_dropping(assessment, row)]
    if stand_ins := row["stand_ins"]:
        named = list(stand_ins[:MAX_STAND_INS])
        if len(stand_ins) > MAX_STAND_INS:
            named.append(counted(len(stand_ins) - MAX_STAND_INS, "other"))
        sentences.append(f"Could be replaced by {joined(named, 'or')}.")
    elif not row["frequency"]:
        sentences.append("No fold selected it, so it may be here by chance.")
    elif row["frequency"] < MIN_FOLD_SHARE:
        sentences.append("Few folds selected it, so it may be here by chance.")
    return " ".join(sentences)


def _effect_of_dropping(assessment: Assessment, row: dict[str, Any]) -> str:
    loss, margin = row["removal_loss"], row["removal_margin"]
    if math.isnan(loss):
        return "The effect of dropping it was not measured."
    if loss > margin:
        return "Needed."
    if loss > LARGE_CHANGE * _whole_loss(assessment):
        return "Needed, although the size of its effect is uncertain."
    if loss < -margin:
        return "The model does better without it."
    if row["joint_loss"] > row["joint_margin"]:
        return _overlap_text(assessment, row["twins"], row["joint_loss"])
    if _is_small(assessment, loss + margin):
        return "Adds little to the others."
    return "The effect of dropping it is uncertain."


def _overlap_text(assessment: Assessment, others: Sequence[str], loss: float) -> str:
    change = change_of(assessment, -loss)
    together = TOGETHER.get(len(others) + 1, "them all")
    return (
        f"Overlaps with {joined(others, 'and')}. Dropping {together} "
        f"{'raises' if change.value > 0 else 'lowers'} the {evidence_metric(assessment)} by "
        f"{change.text[1:]}."
    )


def joined(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]


def _is_small(assessment: Assessment, change: float) -> bool:
    whole = _whole_loss(assessment)
    return change < (SMALL_SCORE_CHANGE if math.isnan(whole) else SMALL_CHANGE * whole)


def _whole_loss(assessment: Assessment) -> float:
    """That of the final selection, or NaN if the metric is no loss."""
    is_loss = shown_as(assessment.evidence_metric).sign < 0
    return abs(assessment._evidence_score) if is_loss else math.nan
