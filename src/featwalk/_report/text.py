"""An assessment in words, for the page and the terminal."""

import math
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featwalk._report.reasons import change_of, evidence_metric
from featwalk._utils.checks import counted, printable
from featwalk._utils.formats import shown_as
from featwalk.assessment._result import TEST_SET, Assessment, Subset
from featwalk.selectors._leakage import DOMINANT, LEAK

MAX_NAME_LENGTH = 28  # In characters. A longer name would squeeze a chart or a table.
LEAK_CODES = (LEAK, DOMINANT)  # Of warnings, and of flags.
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
    "raw": "the raw columns",
    "last": "repeating the last value",
}


def short_name(name: str) -> str:
    """A column's name, cut to fit. Draw it with ``parse_math=False``, or ``$x$`` is a formula."""
    if len(name) > MAX_NAME_LENGTH:
        # Long names often share their start or their end, so both are kept.
        n_at_each_end = MAX_NAME_LENGTH // 2
        name = f"{name[: n_at_each_end - 1]}…{name[-n_at_each_end:]}"
    return printable(name)


def subset_names(assessment: Assessment) -> list[str]:
    """The selection and its baselines, in the order of ``assessment.scores``."""
    return [subset_name(assessment, subset) for subset in assessment.scores[assessment.metric]]


def subset_name(assessment: Assessment, subset: Subset) -> str:
    if subset == "all" and baseline(assessment) == "raw":
        return "all raw and new columns"
    return SUBSET_NAMES[subset]


def baseline(assessment: Assessment) -> str:
    """The subset that the verdict compares the selection with."""
    return "all" if math.isnan(assessment.raw_score) else "raw"


def baseline_name(assessment: Assessment) -> str:
    return SUBSET_NAMES[baseline(assessment)]


def baseline_score(assessment: Assessment) -> float:
    return assessment.scores[assessment.metric][baseline(assessment)].mean


def method_text(assessment: Assessment) -> str:
    """Where the held-out scores come from."""
    if assessment.method == TEST_SET:
        return folds_text(assessment)
    return f"nested cross-validation ({folds_text(assessment)})"


def evidence_is_optimistic(assessment: Assessment) -> bool:
    """Whether the rows that measure a kept column's worth also chose it."""
    return assessment.method != TEST_SET


def folds_text(assessment: Assessment) -> str:
    """Such as "5 shuffled folds"."""
    return assessment._details["folds"]


def stability_text(assessment: Assessment) -> str:
    """A sentence on how far the folds agree, or "" for a fixed list or a test set."""
    stability = assessment.stability
    if math.isnan(stability):
        has_one_fold = len(assessment._chosen) == 1
        return "One fold cannot show how stable the selection is." if has_one_fold else ""
    if stability > HIGH_STABILITY:
        meaning = "mostly the same ones"
    elif assessment.support.any() and assessment._chosen[:, assessment.support].all():
        # The index is low whenever few columns are dropped, though the folds agree on the rest.
        meaning = "always including those of the final selection"
    elif stability >= FAIR_STABILITY:
        meaning = "partly different ones"
    else:
        meaning = "often different ones, so do not read much into the exact list"
    sizes = assessment._chosen.sum(axis=1) + assessment._n_other_features
    kept = counted(sizes.max(), "column")
    if sizes.min() < sizes.max():
        kept = f"{sizes.min():,} to {kept}"
    return f"Stability is {stability:.2f} out of 1: the folds kept {kept}, {meaning}."


def difference_text(assessment: Assessment, place: int | None = None) -> str:
    """The selection's difference from the baseline, or a budget's. "" if it was not measured."""
    key = "raw_gain" if baseline(assessment) == "raw" else "difference"
    difference, ends = (
        getattr(assessment, name) if place is None else assessment.sizes[name][place]
        for name in (key, f"{key}_interval")
    )
    if math.isnan(difference):
        return ""
    shown = shown_as(assessment.metric)
    return shown.difference_text(baseline_score(assessment), difference, *ends)


def new_feature_rows(assessment: Assessment) -> list[list[str]]:
    """A header, and then a row for each new feature. Nothing if none is kept."""
    features, n_folds = assessment.new_features, len(assessment._chosen)
    if not len(features["name"]):
        return []
    table = {"new feature": features["name"].tolist()}
    if (features["formula"] != features["name"]).any():  # A short formula is its own name.
        table["formula"] = features["formula"].tolist()
    if not np.isnan(features["gain"]).all():
        gains = zip(-features["gain"], features["margin"], strict=True)
        title = f"gain ({evidence_metric(assessment)} without it)"
        table[title] = [change_of(assessment, *gain).text for gain in gains]
    if n_folds:
        table["folds"] = [f"{share * n_folds:.0f}/{n_folds}" for share in features["frequency"]]
    return [list(table), *map(list, zip(*table.values(), strict=True))]


class BudgetRow(NamedTuple):
    size: int
    cost: str  # "" without costs.
    scores: list[tuple[str, str]]  # For each of `budget_metrics`: the mean, and the interval.
    difference: str
    names: list[str]  # The most important first.
    is_selection: bool


def budget_metrics(assessment: Assessment) -> list[str]:
    """The user's metric, and the first familiar one."""
    return list(assessment._size_scores)[:2]


def budget_rows(assessment: Assessment) -> list[BudgetRow]:
    sizes, columns = assessment.sizes, assessment.columns
    ranks = np.nan_to_num(columns["rank"], nan=np.inf).tolist()
    rank_of = dict(zip(columns["name"].tolist(), ranks, strict=True))
    rows = []
    for place, names in enumerate(sizes["columns"]):
        size, cost = int(sizes["size"][place]), sizes["cost"][place]
        scores = []
        for metric in budget_metrics(assessment):
            mean, low, high = assessment._size_scores[metric][size]
            scores.append((shown_as(metric).text(mean), shown_as(metric).range_text(low, high)))
        rows.append(
            BudgetRow(
                size=size,
                cost="" if math.isnan(cost) else f"{cost:,g}",
                scores=scores,
                difference=difference_text(assessment, place),
                names=sorted(names, key=rank_of.__getitem__),
                is_selection=set(names) == set(assessment.selected),
            )
        )
    return rows


def first_names(names: Sequence[str], max_names: int) -> str:
    more = f" and {len(names) - max_names:,} more" if len(names) > max_names else ""
    return ", ".join(names[:max_names]) + more


def leaking_columns(assessment: Assessment) -> list[str]:
    columns = assessment.columns
    return list(map(str, columns["name"][np.isin(columns["flag"], LEAK_CODES)]))


def exclude_flags(names: Sequence[str]) -> str:
    """What to add to a command to run it without these columns."""
    return shlex.join(word for name in names for word in ("--exclude", name))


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
