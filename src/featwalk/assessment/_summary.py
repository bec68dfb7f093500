"""The verdict in words: a sentence, and the warnings that only the folds' results can show."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from featwalk._data.limits import upper_limits_of
from featwalk._data.targets.base import ALL_ROWS, SURVIVAL
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import FeatwalkWarning, counted, listing
from featwalk._utils.formats import (
    LOSS_NAMES,
    WARNING_PREFIX,
    Shown,
    number_text,
    share_text,
    shown_as,
)
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    CURRENT,
    INCLUDED,
    NO_COLUMNS,
    SELECTION,
    FoldResults,
)
from featwalk.assessment._intervals import RANK_CORRELATION, few_rows_decide
from featwalk.assessment._verdict import CLEAR_SIGNAL, Signals, ToleranceCheck, beats_a_constant
from featwalk.selectors import SubsetSelector
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._leakage import LEAK_MESSAGES

MAX_NAMED_COLUMNS = 3
LARGE_LOSS = 0.1  # As a share of what all the columns gain over a constant prediction.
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


def summarise(
    verdict: str,
    results: FoldResults,
    support: Mask,
    tolerance: ToleranceCheck | None,
    warned: list[FeatwalkWarning],
) -> str:
    sentences = [
        _main_clause(verdict, results, support, has_tolerance=tolerance is not None),
        _about_tolerance(results, tolerance),
        _about_current(results, support),
        _in_familiar_terms(verdict, results, support),
        _about_method(results),
    ]
    headline = " ".join(f"{sentence}." for sentence in sentences if sentence)
    return WARNING_PREFIX.join([headline, *map(str, warned)])


def _main_clause(verdict: str, results: FoldResults, support: Mask, has_tolerance: bool) -> str:
    """The verdict, with the figures in the user's metric that it rests on."""
    nested = results.nested
    shown = shown_as(nested.model.metric_name)

    def quoted(subset: str) -> str:
        return shown.text(results.score(subset).mean)

    own = f"{shown.name} {quoted(SELECTION)}"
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
            f"{shown.name} is no better than a constant prediction's "
            f"({own} vs. {quoted(ALL_COLUMNS)} with all columns and {quoted(NO_COLUMNS)} with none)"
        )
    comparison = f"({own} vs. {quoted(ALL_COLUMNS)}; {_difference_text(results, ALL_COLUMNS)})"
    if verdict == "keep_everything":
        # A user who set a tolerance or a limit does not want all the columns.
        selector = nested.selector
        wants_fewer = isinstance(selector, SubsetSelector) and (
            selector.tolerance is not None or upper_limits_of(selector)
        )
        advice = "Keep more columns" if wants_fewer else "Keep everything"
        return (
            f"{advice}: on held-out rows the selection does worse than all "
            f"{n_usable:,} columns {comparison}"
        )
    keep = f"Keep {int(support.sum()):,} of {counted(n_usable, 'column')}"
    of_all = results.score(ALL_COLUMNS).mean
    if math.isnan(of_all):
        return f"{keep} (held-out {own}). The evaluation model fails with all the columns"
    if verdict == "as_good" and results.difference(SELECTION).high < 0:
        how = "does worse than" if has_tolerance else "does a little worse than"
    elif verdict == "as_good":
        how = (
            "is not clearly worse than" if _may_be_far_behind(results) else "does about as well as"
        )
    elif nested.model.metric_name in LOSS_NAMES:
        saving = 1 - shown.value(results.score(SELECTION).mean) / shown.value(of_all)
        how = f"has {saving:.{0 if saving >= 0.02 else 1}%} lower {shown.name} than"
    else:
        how = "does better than"
    return f"{keep}: on held-out rows the selection {how} all columns {comparison}"


def _may_be_far_behind(results: FoldResults) -> bool:
    """Whether the confidence interval is too wide to call the selection about as good."""
    gain_of_all = results.score(ALL_COLUMNS).mean - results.score(NO_COLUMNS).mean
    return not results.difference(SELECTION).low >= -LARGE_LOSS * abs(gain_of_all)


def _difference_text(results: FoldResults, over: str, shown: Shown | None = None) -> str:
    shown = shown or shown_as(results.nested.model.metric_name)
    text = shown.difference_text(results.score(over).mean, *results.difference(SELECTION, over))
    return f"difference {text.removesuffix(')').replace(' (', ', 95% confidence interval ')}"


def _about_tolerance(results: FoldResults, tolerance: ToleranceCheck | None) -> str:
    metric = results.nested.model.metric_name
    if tolerance is None:
        selector = results.nested.selector
        if not isinstance(selector, SubsetSelector) or selector.tolerance is None:
            return ""
        return "The tolerance was not checked: that needs all the columns' score in its own metric"
    shown, figures = shown_as(metric), ""
    if shown.takes_root:  # The tolerance is on the square of the figures before.
        shown = Shown(LOSS_NAMES[metric], shown.sign)
        figures = f" ({shown.name} {_difference_text(results, ALL_COLUMNS, shown)})"
    subject = f"The tolerance of {number_text(tolerance.allowed)} in {shown.name}"
    outcome = {
        "met": "held on those rows",
        "unproven": "held on those rows by the estimate, but they cannot rule out a larger loss",
        "broken": "did not hold on those rows",
    }
    return f"{subject} {outcome[tolerance.status]}{figures}"


def _about_current(results: FoldResults, support: Mask) -> str:
    if np.array_equal(support, results.nested.current) and support.any():
        return "The current list is unchanged"
    gain = results.difference(SELECTION, CURRENT)
    if math.isnan(gain.mean):
        return ""
    shown = shown_as(results.nested.model.metric_name)
    how = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else ""
    return (
        f"The selection is {how or 'not clearly different from'} the current list ({shown.name} "
        f"{shown.text(results.score(CURRENT).mean)}; {_difference_text(results, CURRENT)})"
    )


def _in_familiar_terms(verdict: str, results: FoldResults, support: Mask) -> str:
    """A default loss means little to most people, so a familiar metric follows it."""
    data = results.nested.data
    if results.nested.model.metric_name not in LOSS_NAMES:
        return ""

    def score(subset: str, metric: str) -> float:
        return results.score(subset, metric).mean

    is_behind_by_ranks = (
        verdict == "keep_everything"
        and few_rows_decide(data)
        and score(SELECTION, RANK_CORRELATION) < score(ALL_COLUMNS, RANK_CORRELATION)
    )
    metrics = data.target.familiar_metrics
    # Beside an extreme outlier R2 is near zero, whatever the columns.
    if is_behind_by_ranks or len(data.target.wild_rows()):
        metrics = [RANK_CORRELATION]
    metric = next((name for name in metrics if not math.isnan(score(SELECTION, name))), None)
    if metric is None:
        return ""
    text = f"Its {shown_as(metric).name} is {share_text(score(SELECTION, metric))}"
    if math.isnan(score(ALL_COLUMNS, metric)) or support[results.nested.usable].all():
        return text
    return f"{text}, against {share_text(score(ALL_COLUMNS, metric))} with all columns"


def _about_method(results: FoldResults) -> str:
    nested, n_folds = results.nested, len(results.folds)
    if isinstance(nested.selector, FixedColumns):
        return "Measured by cross-validation, which is optimistic if these rows chose the list"
    if n_folds == 1:
        return "Measured by repeating the selection without the test set"
    return f"Measured by nested cross-validation, which repeats the selection in {n_folds} folds"


def warnings_of_columns(
    names: list[str], flagged: dict[str, list[int]]
) -> Iterator[FeatwalkWarning]:
    for flag, columns in flagged.items():
        if columns:
            listed = listing([names[column] for column in columns], MAX_NAMED_COLUMNS)
            subject = f"Each of {listed}" if len(columns) > 1 else listed
            yield FeatwalkWarning(FLAG_MESSAGES[flag].format(names=subject), flag)


def warnings_of_scores(
    results: FoldResults, support: Mask, verdict: str, signals: Signals, targets: dict[str, Any]
) -> Iterator[FeatwalkWarning]:
    nested = results.nested
    if few_rows_decide(nested.data):
        yield from _warnings_of_few_rows(results)
    if max(signals) > CLEAR_SIGNAL and not beats_a_constant(results):
        or_auc = ", or a ranking metric such as AUC" if nested.data.target.is_categorical else ""
        yield FeatwalkWarning(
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
        yield FeatwalkWarning(
            "The columns in include do about as well on their own, so the selection's "
            f"{counted(n_added, 'other column')} may add nothing.",
            "included_suffice",
        )
    if worse := targets["name"][targets["is_worse"]].tolist():
        yield FeatwalkWarning(
            f"The selection predicts {listing(worse)} worse than all the columns do. Keep more "
            "columns, or select for that target separately.",
            "target_served_worse",
        )


def warnings_of_tolerance(tolerance: ToleranceCheck | None) -> Iterator[FeatwalkWarning]:
    if tolerance and tolerance.status == "broken":
        yield FeatwalkWarning(
            "On held-out rows the selection lost more than the tolerance allows. Take a larger "
            "budget whose difference from all columns is within it, or select on more rows.",
            "tolerance_broken",
        )


def _warnings_of_few_rows(results: FoldResults) -> Iterator[FeatwalkWarning]:
    data = results.nested.data
    if data.target.n_informative_rows(ALL_ROWS) is not None:
        which = "have an event" if data.task == SURVIVAL else "are outside the majority class"
        yield FeatwalkWarning(
            f"Very few rows {which}. They dominate every score, so the confidence intervals may "
            "be too narrow.",
            "few_rows_decide",
        )
    elif results.tail.rules_out_interval("R2"):
        by_ranks = results.interval(SELECTION, RANK_CORRELATION)
        yield FeatwalkWarning(
            "The target is heavy-tailed: a few rows dominate the squared error and R2, so these "
            "have no confidence interval. Rely on the rank correlation, which is "
            f"{shown_as(RANK_CORRELATION).interval_text(*by_ranks)}.",
            "few_rows_decide",
        )
