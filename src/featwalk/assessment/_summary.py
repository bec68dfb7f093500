"""The verdict in a sentence, followed by the reasons to doubt it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._report.words import (
    LOSS_NAMES,
    WARNING_PREFIX,
    number_text,
    share_text,
    shown_as,
    size_range_text,
)
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import Doubt, counted
from featwalk.assessment._doubts import few_rows_decide
from featwalk.assessment._measurements import (
    ALL_COLUMNS,
    NO_COLUMNS,
    RANK_CORRELATION,
    SELECTION,
    USERS_METRIC,
    FoldResults,
    score_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._verdict import beats_a_constant


class _QuotedMetric(NamedTuple):
    """The metric whose values the sentence quotes."""

    key: str  # Among the measurements.
    name: str
    as_text: Callable[[float], str]


def summarise(
    verdict: str, nested: NestedCV, results: FoldResults, support: Mask, doubts: list[Doubt]
) -> str:
    sentences = [f"{_main_clause(verdict, nested, results, support)}."]
    if verdict in ("better", "as_good") and (results.chosen != support).any():
        sentences.append(
            "That is the score of the method, whose own selections in the folds had "
            f"{size_range_text(results.chosen)}."
        )
    return WARNING_PREFIX.join([" ".join(sentences), *map(str, doubts)])


def _main_clause(verdict: str, nested: NestedCV, results: FoldResults, support: Mask) -> str:
    metric = _quoted_metric(verdict, nested, results)

    def quoted(subset: str) -> str:
        return metric.as_text(_mean(results, subset, metric.key))

    own = f"{metric.name} {quoted(SELECTION)}"
    comparison = f"({own} against {quoted(ALL_COLUMNS)})"
    n_usable = int(nested.usable.sum())
    if verdict == "no_signal":
        return (
            "No signal: on unseen rows, neither the selection nor all the columns together do "
            f"clearly better than chance ({own}, against {quoted(NO_COLUMNS)} with no columns)"
        )
    if verdict == "keep_everything" and support[nested.usable].all():
        return f"Keep everything: no column was dropped, and unseen rows give {own}"
    if verdict == "keep_everything" and not beats_a_constant(results, SELECTION):
        return (
            "Keep everything: the columns carry a signal, but on unseen rows the selection is not "
            f"shown to keep it ({own}, against {quoted(ALL_COLUMNS)} with all of them and "
            f"{quoted(NO_COLUMNS)} with none)"
        )
    if verdict == "keep_everything":
        return (
            "Keep everything: on unseen rows the selection does worse than all "
            f"{n_usable:,} columns {comparison}"
        )
    keep = f"Keep {int(support.sum()):,} of {counted(n_usable, 'column')}"
    if math.isnan(_mean(results, ALL_COLUMNS)):
        return f"{keep}: unseen rows give {own}, and the model fails with all of them"
    if verdict == "as_good":
        how = "does about as well as"
    elif nested.judge.metric_name in LOSS_NAMES:
        saving = 1 - _mean(results, SELECTION) / _mean(results, ALL_COLUMNS)
        is_log_loss = nested.judge.metric_name == CALIBRATED_LOG_LOSS
        loss = LOSS_NAMES[CALIBRATED_LOG_LOSS] if is_log_loss else "squared error"
        how = f"has {saving:.0%} less {loss} than"
    else:
        how = "does better than"
    return f"{keep}: on unseen rows the selection {how} all of them {comparison}"


def _quoted_metric(verdict: str, nested: NestedCV, results: FoldResults) -> _QuotedMetric:
    """The user's metric; but a default loss means little to most people, so a familiar one."""
    users_metric = nested.judge.metric_name
    if users_metric not in LOSS_NAMES:
        is_negated = users_metric.startswith("neg_")
        as_text = number_text if is_negated else share_text
        name = users_metric if is_negated else shown_as(users_metric).name
        return _QuotedMetric(USERS_METRIC, name, as_text)
    is_behind_by_ranks = (
        verdict == "keep_everything"
        and few_rows_decide(nested)
        and _mean(results, SELECTION, RANK_CORRELATION)
        < _mean(results, ALL_COLUMNS, RANK_CORRELATION)
    )
    # Beside a wild value R2 is near zero, whatever the columns.
    if is_behind_by_ranks or len(nested.data.target.wild_rows()):
        return _QuotedMetric(RANK_CORRELATION, RANK_CORRELATION, share_text)
    familiar = next(
        name
        for name in nested.data.target.familiar_metrics
        if not math.isnan(_mean(results, SELECTION, name))
    )
    lead = _mean(results, SELECTION, familiar) - _mean(results, ALL_COLUMNS, familiar)
    if (verdict == "better" and lead < 0) or (verdict == "keep_everything" and lead > 0):
        # The familiar metric would seem to deny the verdict, which rests on the loss.
        shown = shown_as(users_metric)
        return _QuotedMetric(USERS_METRIC, shown.name, shown.text)
    return _QuotedMetric(familiar, familiar, share_text)


def _mean(results: FoldResults, subset: str, metric: str = USERS_METRIC) -> float:
    return results.estimate(score_key(subset, metric)).mean
