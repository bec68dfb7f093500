"""The reasons to doubt a verdict that show only once the folds are measured."""

import math
from collections.abc import Iterator

import numpy as np

from featwalk._data.targets.base import ALL_ROWS, SURVIVAL
from featwalk._report.words import shown_as
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import Doubt, counted, listing
from featwalk.assessment._measurements import (
    INCLUDED,
    RANK_CORRELATION,
    SELECTION,
    FoldResults,
    score_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._tails import (
    MIN_EFFECTIVE_SHARE,
    Tail,
    distinct_rows,
    has_heavy_tail,
    null_losses,
    score_interval,
)
from featwalk.assessment._verdict import CLEAR_SIGNAL, Signals, beats_a_constant
from featwalk.selectors._leakage import LEAK_MESSAGES

MAX_NAMED_COLUMNS = 3
MIN_CLASS_ROWS = 15  # Of the rows outside the commonest class, or with an event.

FLAG_MESSAGES = {
    **LEAK_MESSAGES,
    "harmful": (
        "{names} is harmful: unseen rows are predicted better without it. Check whether its "
        "meaning has changed, and exclude it."
    ),
    "drifting": (
        "{names} is drifting: its values on later rows differ from those before. Check for a "
        "change of unit, sensor or population."
    ),
}


def few_rows_decide(nested: NestedCV) -> bool:
    """Whether the target has a tail so heavy, or a class so rare, that intervals may not hold."""
    data = nested.data
    once = distinct_rows(data)
    n_informative = data.target.n_informative_rows(once)
    if n_informative is not None:
        return n_informative < min(MIN_CLASS_ROWS, MIN_EFFECTIVE_SHARE * len(data.y[once]))
    return has_heavy_tail(null_losses(data, once), data.target.as_column()[once])


def doubts_of_scores(
    nested: NestedCV, results: FoldResults, support: Mask, verdict: str, signals: Signals
) -> Iterator[Doubt]:
    if few_rows_decide(nested):
        yield from _doubts_of_few_rows(nested, results)
    if max(signals) > CLEAR_SIGNAL and not beats_a_constant(results, SELECTION):
        metric = shown_as(nested.judge.metric_name).name
        yield Doubt(
            f"Predictions of unseen rows follow the target's order, but by {metric} the selection "
            "does no better than a constant prediction. Try a more regularised model, or a metric "
            "of order such as AUC.",
            "no_gain",
        )
    if verdict == "no_signal":
        return
    gain = results.lead(score_key(SELECTION), over=score_key(INCLUDED))
    n_added = int(np.sum(support & ~nested.included))
    if n_added and not math.isnan(gain.mean) and not gain.mean > gain.margin():
        yield Doubt(
            f"The included columns alone do about as well on unseen rows, so the selection's "
            f"{counted(n_added, 'other column')} may add nothing.",
            "included_suffice",
        )


def _doubts_of_few_rows(nested: NestedCV, results: FoldResults) -> Iterator[Doubt]:
    if nested.data.target.n_informative_rows(ALL_ROWS) is not None:
        which = (
            "have an event" if nested.data.task == SURVIVAL else "lie outside the commonest class"
        )
        yield Doubt(
            f"Very few rows {which}. They decide every score, so the intervals may be too narrow.",
            "few_rows_decide",
        )
        return
    tail = Tail.of(nested.data, results)
    if tail.rules_out_interval("R2"):
        key = score_key(SELECTION, RANK_CORRELATION)
        ends = score_interval(results, key, RANK_CORRELATION, tail, worst=-1, best=1)
        yield Doubt(
            "A few rows with extreme targets decide the squared error and R2, so these have no "
            "confidence interval. They do not decide the rank correlation, which is "
            f"{shown_as(RANK_CORRELATION).interval_text(results.estimate(key).mean, *ends)}.",
            "few_rows_decide",
        )


def doubts_of_columns(names: list[str], flagged: dict[str, list[int]]) -> Iterator[Doubt]:
    for flag, columns in flagged.items():
        if columns:
            listed = listing([names[column] for column in columns], MAX_NAMED_COLUMNS)
            subject = f"Each of {listed}" if len(columns) > 1 else listed
            yield Doubt(FLAG_MESSAGES[flag].format(names=subject), flag)
