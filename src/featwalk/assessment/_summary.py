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
from featwalk.assessment._construction import Constructed
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    CURRENT,
    INCLUDED,
    LAST_VALUE,
    NO_COLUMNS,
    RAW,
    SELECTION,
    FoldResults,
)
from featwalk.assessment._intervals import RANK_CORRELATION
from featwalk.assessment._verdict import CLEAR_SIGNAL, Signals, ToleranceCheck, beats_a_constant
from featwalk.selectors import SubsetSelector
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._leakage import LEAK_MESSAGES

MAX_NAMED_COLUMNS = 3
BASELINE_NAMES = {ALL_COLUMNS: "all columns", RAW: "the raw columns"}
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
        _about_inputs(verdict, results, support),
        _about_construction(verdict, results, support),
        _about_last_value(results),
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
    baseline, n_usable = results.baseline, int(nested.usable.sum())
    others, is_built = BASELINE_NAMES[baseline], baseline == RAW
    subject = "the result" if is_built else "the selection"
    keep_all = "Keep the raw columns" if is_built else "Keep everything"
    if verdict == "no_signal":
        return (
            f"No signal: neither {subject} nor {others if is_built else 'all the columns'} predict "
            f"held-out rows clearly better than chance ({own} vs. {quoted(NO_COLUMNS)} with no "
            "columns)"
        )
    if verdict == "keep_everything" and results.changes_nothing(support):
        if is_built:
            return f"{keep_all}: none was dropped, and no new feature helps (held-out {own})"
        return f"{keep_all}: the selector dropped no column (held-out {own})"
    if verdict == "keep_everything" and not beats_a_constant(results):
        return (
            f"{keep_all}: the columns carry a signal, but {subject}'s held-out "
            f"{shown.name} is no better than a constant prediction's "
            f"({own} vs. {quoted(baseline)} with {others} and {quoted(NO_COLUMNS)} with none)"
        )
    comparison = f"({own} vs. {quoted(baseline)}; {_difference_text(results, baseline)})"
    if verdict == "keep_everything" and is_built:
        return f"{keep_all}: on held-out rows {subject} does worse than they do {comparison}"
    if verdict == "keep_everything":
        # A user who set a tolerance or a limit does not want all the columns.
        selector = nested.selector
        wants_fewer = isinstance(selector, SubsetSelector) and (
            selector.tolerance is not None or upper_limits_of(selector)
        )
        return (
            f"{'Keep more columns' if wants_fewer else keep_all}: on held-out rows the selection "
            f"does worse than all {n_usable:,} columns {comparison}"
        )
    keep = f"Keep {int(support.sum()):,} of {counted(n_usable, 'column')}"
    if is_built and nested.constructed:
        keep = _advice_on_features(nested.constructed, support, is_better=verdict == "better")
    if not results.has(baseline):
        return f"{keep} (held-out {own}). The evaluation model fails with all the columns"
    if verdict == "as_good" and results.difference(SELECTION, baseline).high < 0:
        how = "does worse than" if has_tolerance and not is_built else "does a little worse than"
    elif verdict == "as_good" and _may_be_far_behind(results):
        how = "does not clearly differ from" if is_built else "is not clearly worse than"
    elif verdict == "as_good":
        how = "does about as well as"
    elif nested.model.metric_name in LOSS_NAMES:
        ours, theirs = (shown.value(results.score(each).mean) for each in (SELECTION, baseline))
        saving = 1 - ours / theirs
        how = f"has {saving:.{0 if saving >= 0.02 else 1}%} lower {shown.name} than"
    else:
        how = "does better than"
    return f"{keep}: on held-out rows {subject} {how} {others} {comparison}"


def _advice_on_features(constructed: Constructed, support: Mask, is_better: bool) -> str:
    n_new = int(np.sum(support & constructed.is_new))
    n_raw, n_kept = int(constructed.usable_raw.sum()), int(support.sum()) - n_new
    raw, new = counted(n_raw, "raw column"), counted(n_new, "new feature")
    if not n_new:
        return f"No new feature clearly helps. Keep {n_kept:,} of {raw}"
    both = f"{new} and {n_kept:,} of {raw}" if n_kept else f"{new} in place of {raw}"
    return f"Use {both}" if is_better else f"No clear gain from {both}"


def _may_be_far_behind(results: FoldResults) -> bool:
    """Whether the confidence interval is too wide to call the selection about as good."""
    gain = results.score(results.baseline).mean - results.score(NO_COLUMNS).mean
    return not results.difference(SELECTION, results.baseline).low >= -LARGE_LOSS * abs(gain)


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
    data, baseline = results.nested.data, results.baseline
    if results.nested.model.metric_name not in LOSS_NAMES:
        return ""

    def score(subset: str, metric: str) -> float:
        return results.score(subset, metric).mean

    is_behind_by_ranks = (
        verdict == "keep_everything"
        and results.few_rows_decide
        and score(SELECTION, RANK_CORRELATION) < score(baseline, RANK_CORRELATION)
    )
    metrics = data.target.familiar_metrics
    # Beside an extreme outlier R2 is near zero, whatever the columns.
    if is_behind_by_ranks or len(data.target.wild_rows()):
        metrics = [RANK_CORRELATION]
    metric = next((name for name in metrics if not math.isnan(score(SELECTION, name))), None)
    if metric is None:
        return ""
    text = f"Its {shown_as(metric).name} is {share_text(score(SELECTION, metric))}"
    if math.isnan(score(baseline, metric)) or results.changes_nothing(support):
        return text
    return f"{text}, against {share_text(score(baseline, metric))} with {BASELINE_NAMES[baseline]}"


def _about_inputs(verdict: str, results: FoldResults, support: Mask) -> str:
    """Lest the user stop collecting a column that is not among the kept ones."""
    constructed = results.nested.constructed
    if constructed is None or verdict not in ("better", "as_good"):
        return ""
    names = constructed.table.column_names()[constructed.only_inputs(support)].tolist()
    return f"To compute the new features you also need {listing(names)}" if names else ""


def _about_construction(verdict: str, results: FoldResults, support: Mask) -> str:
    constructed = results.nested.constructed
    if constructed is None:
        return ""
    if not results.has(RAW):
        return (
            "The evaluation model fails on the raw table, so all columns are the constructed ones"
        )
    n_without = sum(
        not ((fold.support & constructed.is_new).any() or fold.other_features)
        for fold in (each.selection for each in results.folds)
    )
    if verdict == "as_good" and n_without and (support & constructed.is_new).any():
        return (
            f"With their fewer rows, {n_without} of {counted(len(results.folds), 'fold')} found no "
            "new feature, so the gain may be larger than this"
        )
    return ""


def _against_last_value(results: FoldResults) -> str:
    last_value, shown = results.nested.last_value, shown_as(results.nested.model.metric_name)
    assert last_value is not None
    score = shown.text(results.score(LAST_VALUE).mean)
    difference = _difference_text(results, LAST_VALUE)
    return (
        f"repeating the target's last value{last_value.within} ({shown.name} {score}; {difference})"
    )


def _beats_last_value(results: FoldResults) -> bool:
    lead = results.lead(SELECTION, LAST_VALUE)
    return lead.mean > lead.margin()


def _last_value_is_a_rival(results: FoldResults) -> bool:
    """If it does worse than a constant and than the model, it is not worth a word."""
    return results.has(LAST_VALUE) and not all(
        results.lead(each, LAST_VALUE).mean > 0 for each in (SELECTION, NO_COLUMNS)
    )


def _about_last_value(results: FoldResults) -> str:
    """If the model does not beat it, a warning says so."""
    if _last_value_is_a_rival(results) and _beats_last_value(results):
        return f"The model beats {_against_last_value(results)}"
    return ""


def _about_method(results: FoldResults) -> str:
    nested, n_folds = results.nested, len(results.folds)
    is_list, outer = isinstance(nested.selector, FixedColumns), nested.outer
    if outer.is_test_set:
        rows = f"{len(results.folds[0].rows):,} {outer.held_out}"
        how = f"Measured on a test set of {rows} (the table has {outer.n_table_rows:,})"
        if is_list:
            return f"{how}, which is optimistic if they helped to choose the list"
        return f"{how}, which the selection never saw"
    if is_list:
        return "Measured by cross-validation, which is optimistic if these rows chose the list"
    work = "the construction and the selection" if nested.constructed else "the selection"
    if n_folds == 1:
        return f"Measured by repeating {work} without the test set"
    return f"Measured by nested cross-validation, which repeats {work} in {n_folds} folds"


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
    if results.few_rows_decide:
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
    if _last_value_is_a_rival(results) and not _beats_last_value(results):
        clearly = " clearly" if results.lead(SELECTION, LAST_VALUE).mean > 0 else ""
        yield FeatwalkWarning(
            f"The model does not{clearly} beat {_against_last_value(results)}. If that value is "
            "known when you predict, give it to the model as a column, or predict the change.",
            "last_value",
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
