"""An assessment in words, for the page and the terminal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featwalk._utils.arrays import Indices
from featwalk._utils.checks import counted, printable
from featwalk._utils.formats import LOSS_NAMES, number_text, shown_as
from featwalk.assessment._result import Assessment, Subset

MAX_NAME_LENGTH = 28  # In characters. A longer name would squeeze a chart or a table.
MAX_STAND_INS = 3  # Named for one column. The rest are counted.
FULLY_REDUNDANT = 0.7  # The likeness below which a column is only "partly" redundant.
MAX_RELATIVE_CHANGE = 10  # Times the loss. A larger change reads badly as a percentage.
SMALL_CHANGE = 0.05  # Of the loss. A column whose removal surely costs less adds little.
LARGE_CHANGE = 1.0  # One whose removal costs more is needed, even if a few rows make it uncertain.
MIN_FOLD_SHARE = 0.5  # A column that fewer folds chose may look needed by luck.
# The bands of Nogueira et al. 2018 for their index.
HIGH_STABILITY = 0.75
FAIR_STABILITY = 0.4

SUBSET_NAMES: dict[Subset, str] = {
    "selection": "the selection",
    "all": "all columns",
    "ranking": "mutual-information baseline",
    "none": "no columns",
    "included": "included columns only",
    "current": "the current list",
}
# In the order in which the table of columns lists them.
STATUS_TEXTS = {
    "kept": "",
    "identifier": "Left out: it only identifies a row, its group or its time.",
    "related": "Related to the target and not redundant, but not selected.",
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


def short_name(name: str) -> str:
    """A column's name, cut to fit. Draw it with ``parse_math=False``, or ``$x$`` is a formula."""
    if len(name) > MAX_NAME_LENGTH:
        # Long names often share their start or their end, so both are kept.
        n_at_each_end = MAX_NAME_LENGTH // 2
        name = f"{name[: n_at_each_end - 1]}…{name[-n_at_each_end:]}"
    return printable(name)


def subset_names(assessment: Assessment) -> list[str]:
    """The selection and its baselines, in the order of ``assessment.scores``."""
    return [SUBSET_NAMES[subset] for subset in assessment.scores[assessment.metric]]


def folds_text(assessment: Assessment) -> str:
    """Such as "5 shuffled folds"."""
    return assessment._details["folds"]


def stability_text(assessment: Assessment) -> str:
    """A sentence on how far the folds agree."""
    stability = assessment.stability
    if math.isnan(stability):
        return "One fold cannot show how stable the selection is."
    if stability > HIGH_STABILITY:
        meaning = "mostly the same ones"
    elif assessment.support.any() and assessment._chosen[:, assessment.support].all():
        # The index is low whenever few columns are dropped, though the folds agree on the rest.
        meaning = "always including those of the final selection"
    elif stability >= FAIR_STABILITY:
        meaning = "partly different ones"
    else:
        meaning = "often different ones, so do not read much into the exact list"
    sizes = assessment._chosen.sum(axis=1)
    kept = counted(sizes.max(), "column")
    if sizes.min() < sizes.max():
        kept = f"{sizes.min():,} to {kept}"
    return f"Stability is {stability:.2f} out of 1: the folds kept {kept}, {meaning}."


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


def reasons(assessment: Assessment) -> list[Reason]:
    """The kept columns first, from the most needed; then the others, from the most chosen."""
    columns = assessment.columns
    counts = assessment._chosen.sum(axis=0)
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


def removal_metric(assessment: Assessment) -> str:
    """The name of the metric in which a removal's change is given."""
    metric = assessment.evidence_metric
    return LOSS_NAMES.get(metric, shown_as(metric).name)


def _display_order(assessment: Assessment, counts: Indices) -> Indices:
    columns = assessment.columns
    removal_losses = np.nan_to_num(columns["removal_loss"], nan=-np.inf)
    order = list(STATUS_TEXTS)
    status_ranks = np.array([order.index(each) for each in columns["status"].tolist()])
    # Three blocks: the kept columns, the identifiers, and all the rest.
    blocks = np.minimum(status_ranks, order.index("related"))
    return np.lexsort((status_ranks, -counts, -removal_losses, blocks))  # The last key leads.


def _why_redundant(assessment: Assessment, index: int) -> str:
    likeness = assessment.columns["likeness"][index]
    how = "Redundant" if likeness >= FULLY_REDUNDANT else "Partly redundant"
    return f"{how} with {assessment.columns['redundant_with'][index]}."


def _why_kept(assessment: Assessment, index: int) -> str:
    columns = assessment.columns
    sentences = [_effect_of_dropping(assessment, index)]
    stand_ins = columns["stand_ins"][index]
    if stand_ins:
        named = list(stand_ins[:MAX_STAND_INS])
        if len(stand_ins) > MAX_STAND_INS:
            named.append(counted(len(stand_ins) - MAX_STAND_INS, "other"))
        sentences.append(f"Could be replaced by {_joined(named, 'or')}.")
    elif not columns["frequency"][index]:
        sentences.append("No fold selected it, so it may be here by chance.")
    elif columns["frequency"][index] < MIN_FOLD_SHARE:
        sentences.append("Few folds selected it, so it may be here by chance.")
    return " ".join(sentences)


def _effect_of_dropping(assessment: Assessment, index: int) -> str:
    columns = assessment.columns
    loss = columns["removal_loss"][index]
    margin = columns["removal_margin"][index]
    if math.isnan(loss):
        return "The effect of dropping it was not measured."
    if loss > margin or loss > LARGE_CHANGE * _whole_loss(assessment):
        return "Needed."
    if loss < -margin:
        return "The model does better without it."
    if columns["joint_loss"][index] > columns["joint_margin"][index]:
        return _overlap_text(assessment, columns["twins"][index], columns["joint_loss"][index])
    if loss + margin < SMALL_CHANGE * _whole_loss(assessment):
        return "Adds little to the others."
    return "The effect of dropping it is uncertain."


def _overlap_text(assessment: Assessment, others: Sequence[str], loss: float) -> str:
    metric = removal_metric(assessment)
    effect = f"worsens the {metric} by {number_text(loss)}"
    if _whole_loss(assessment) > loss / MAX_RELATIVE_CHANGE:
        share = loss / _whole_loss(assessment)
        effect = f"raises the {metric} by {share:.{0 if share >= 0.1 else 1}%}"
    together = TOGETHER.get(len(others) + 1, "them all")
    return f"Overlaps with {_joined(others, 'and')}. Dropping {together} {effect}."


def _joined(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]


def _whole_loss(assessment: Assessment) -> float:
    """That of the final selection, or NaN if the metric is no loss."""
    is_loss = shown_as(assessment.evidence_metric).sign < 0
    return abs(assessment._evidence_score) if is_loss else math.nan


def _change_text(assessment: Assessment, loss: float, margin: float) -> str:
    if math.isnan(loss):
        return ""
    whole_loss = _whole_loss(assessment)
    if whole_loss > abs(loss) / MAX_RELATIVE_CHANGE:
        decimals = 1 if max(abs(loss), margin) < whole_loss else 0
        return f"{loss / whole_loss:+z.{decimals}%} ± {margin / whole_loss:.{decimals}%}"
    sign = shown_as(assessment.evidence_metric).sign
    change = -sign * loss
    return f"{'+' if change >= 0 else ''}{number_text(change)} ± {number_text(margin)}"


class BudgetRow(NamedTuple):
    size: int
    scores: list[tuple[str, str]]  # For each of `budget_metrics`: the mean, and the interval.
    columns: str


def budget_metrics(assessment: Assessment) -> list[str]:
    """The user's metric, and the first familiar one."""
    return list(assessment._size_scores)[:2]


def budget_rows(assessment: Assessment, max_names: int) -> list[BudgetRow]:
    """A row names only what it adds to the one before, where it drops nothing from that."""
    by_metric = {metric: assessment._size_scores[metric] for metric in budget_metrics(assessment)}
    rows = []
    before: tuple[str, ...] = ()
    for place, names in enumerate(assessment.sizes["columns"]):
        size = int(assessment.sizes["size"][place])
        cells = [
            (shown_as(metric).text(each[size].mean), shown_as(metric).range_text(*each[size][1:]))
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


def target_rows(assessment: Assessment) -> list[list[str]]:
    """A header, and then a row for each target. Nothing if there is just one."""
    targets = assessment.targets
    if not len(targets["name"]):
        return []
    shown = shown_as(str(targets["metric"][0]))
    selection = f"{SUBSET_NAMES['selection']}'s {shown.name}"
    rows = [["target", selection, SUBSET_NAMES["all"], SUBSET_NAMES["none"], ""]]
    for place, name in enumerate(targets["name"].tolist()):
        rows.append(
            [
                name,
                shown.interval_text(*(targets[key][place] for key in ("score", "low", "high"))),
                shown.text(targets["all_features_score"][place]),
                shown.text(targets["no_features_score"][place]),
                "worse than all columns" if targets["is_worse"][place] else "",
            ]
        )
    return rows
