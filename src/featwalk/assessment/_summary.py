"""The verdict in words: a sentence, and the warnings that only the folds' results can show."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.targets.base import ALL_ROWS, CALIBRATED_LOG_LOSS, SURVIVAL
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import Doubt, counted, listing
from featwalk._utils.formats import LOSS_NAMES, WARNING_PREFIX, number_text, share_text, shown_as
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    INCLUDED,
    NO_COLUMNS,
    SELECTION,
    USERS_METRIC,
    FoldResults,
)
from featwalk.assessment._intervals import RANK_CORRELATION, few_rows_decide
from featwalk.assessment._verdict import CLEAR_SIGNAL, Signals, beats_a_constant
from featwalk.selectors._leakage import LEAK_MESSAGES

MAX_NAMED_COLUMNS = 3
FLAG_MESSAGES = {
    **LEAK_MESSAGES,
    "harmful": (
        "{names} is harmful: the model predicts held-out rows better without it. Check whether "
        "its meaning has changed, and consider excluding it."
    ),
    "drifting": (
        "{names} is drifting: its distribution on later rows differs from that on earlier ones. "
        "Check for a change of unit, sensor or population."
    ),
}


class _QuotedMetric(NamedTuple):
    """The metric whose values the sentence quotes."""

    key: str  # Among a fold's scores.
    name: str
    as_text: Callable[[float], str]


def summarise(verdict: str, results: FoldResults, support: Mask, doubts: list[Doubt]) -> str:
    n_folds = len(results.folds)
    method = "Measured by repeating the selection without the test set."
    if n_folds > 1:
        method = (
            f"Measured by nested cross-validation, which repeats the selection in {n_folds} folds."
        )
    headline = f"{_main_clause(verdict, results, support)}. {method}"
    return WARNING_PREFIX.join([headline, *map(str, doubts)])


def _main_clause(verdict: str, results: FoldResults, support: Mask) -> str:
    nested = results.nested
    metric = _quoted_metric(verdict, results)

    def quoted(subset: str) -> str:
        return metric.as_text(results.score(subset, metric.key).mean)

    own = f"{metric.name} {quoted(SELECTION)}"
    comparison = f"({own} vs. {quoted(ALL_COLUMNS)})"
    n_usable = int(nested.usable.sum())
    if verdict == "no_signal":
        return (
            "No signal: neither the selection nor all the columns predict held-out rows clearly "
            f"better than chance ({own} vs. {quoted(NO_COLUMNS)} with no columns)"
        )
    if verdict == "keep_everything" and support[nested.usable].all():
        return f"Keep everything: the selector dropped no column (held-out {own})"
    if verdict == "keep_everything" and not beats_a_constant(results):
        return (
            "Keep everything: the columns carry a signal, but the selection's held-out "
            f"{shown_as(nested.model.metric_name).name} is no better than a constant prediction's "
            f"({own} vs. {quoted(ALL_COLUMNS)} with all columns and {quoted(NO_COLUMNS)} with none)"
        )
    if verdict == "keep_everything":
        return (
            "Keep everything: on held-out rows the selection does worse than all "
            f"{n_usable:,} columns {comparison}"
        )
    keep = f"Keep {int(support.sum()):,} of {counted(n_usable, 'column')}"
    of_all = results.score(ALL_COLUMNS).mean
    if math.isnan(of_all):
        return f"{keep} (held-out {own}). The evaluation model fails with all the columns"
    if verdict == "as_good":
        how = "does about as well as"
    elif nested.model.metric_name in LOSS_NAMES:
        saving = 1 - results.score(SELECTION).mean / of_all
        loss = "log loss" if nested.model.metric_name == CALIBRATED_LOG_LOSS else "squared error"
        how = f"has {saving:.0%} lower {loss} than"
    else:
        how = "does better than"
    return f"{keep}: on held-out rows the selection {how} all columns {comparison}"


def _quoted_metric(verdict: str, results: FoldResults) -> _QuotedMetric:
    """The user's metric; but a default loss means little to most people, so a familiar one."""
    data, users_metric = results.nested.data, results.nested.model.metric_name
    if users_metric.startswith("neg_") and users_metric not in LOSS_NAMES:
        return _QuotedMetric(USERS_METRIC, users_metric, number_text)
    if users_metric not in LOSS_NAMES:
        return _QuotedMetric(USERS_METRIC, shown_as(users_metric).name, share_text)

    def lead_by(metric: str) -> float:
        return results.score(SELECTION, metric).mean - results.score(ALL_COLUMNS, metric).mean

    is_behind_by_ranks = (
        verdict == "keep_everything" and few_rows_decide(data) and lead_by(RANK_CORRELATION) < 0
    )
    # Beside an extreme outlier R2 is near zero, whatever the columns.
    if is_behind_by_ranks or len(data.target.wild_rows()):
        return _QuotedMetric(RANK_CORRELATION, RANK_CORRELATION, share_text)
    familiar = next(
        name
        for name in data.target.familiar_metrics
        if not math.isnan(results.score(SELECTION, name).mean)
    )
    lead = lead_by(familiar)
    if (verdict == "better" and lead < 0) or (verdict == "keep_everything" and lead > 0):
        # The familiar metric would seem to deny the verdict, which rests on the loss.
        shown = shown_as(users_metric)
        return _QuotedMetric(USERS_METRIC, shown.name, shown.text)
    return _QuotedMetric(familiar, familiar, share_text)


def doubts_of_columns(names: list[str], flagged: dict[str, list[int]]) -> Iterator[Doubt]:
    for flag, columns in flagged.items():
        if columns:
            listed = listing([names[column] for column in columns], MAX_NAMED_COLUMNS)
            subject = f"Each of {listed}" if len(columns) > 1 else listed
            yield Doubt(FLAG_MESSAGES[flag].format(names=subject), flag)


def doubts_of_scores(
    results: FoldResults, support: Mask, verdict: str, signals: Signals, targets: dict[str, Any]
) -> Iterator[Doubt]:
    nested = results.nested
    if few_rows_decide(nested.data):
        yield from _doubts_of_few_rows(results)
    if max(signals) > CLEAR_SIGNAL and not beats_a_constant(results):
        or_auc = ", or a ranking metric such as AUC" if nested.data.target.is_categorical else ""
        yield Doubt(
            "The held-out predictions are correlated with the target, but by "
            f"{shown_as(nested.model.metric_name).name} the selection does no better than a "
            "constant prediction. The model may be overfitting: try a more regularised "
            f"one{or_auc}.",
            "no_gain",
        )
    if verdict == "no_signal":
        return
    gain = results.lead(SELECTION, over=INCLUDED)
    n_added = int(np.sum(support & ~nested.included))
    if n_added and not math.isnan(gain.mean) and not gain.mean > gain.margin():
        yield Doubt(
            "The columns in include do about as well on their own, so the selection's "
            f"{counted(n_added, 'other column')} may add nothing.",
            "included_suffice",
        )
    if worse := targets["name"][targets["is_worse"]].tolist():
        yield Doubt(
            f"The selection predicts {listing(worse)} worse than all the columns do. Keep more "
            "columns, or select for that target separately.",
            "target_served_worse",
        )


def _doubts_of_few_rows(results: FoldResults) -> Iterator[Doubt]:
    data = results.nested.data
    if data.target.n_informative_rows(ALL_ROWS) is not None:
        which = "have an event" if data.task == SURVIVAL else "are outside the majority class"
        yield Doubt(
            f"Very few rows {which}. They dominate every score, so the confidence intervals may "
            "be too narrow.",
            "few_rows_decide",
        )
    elif results.tail.rules_out_interval("R2"):
        by_ranks = results.interval(SELECTION, RANK_CORRELATION)
        yield Doubt(
            "The target is heavy-tailed: a few rows dominate the squared error and R2, so these "
            "have no confidence interval. Rely on the rank correlation, which is "
            f"{shown_as(RANK_CORRELATION).interval_text(*by_ranks)}.",
            "few_rows_decide",
        )
