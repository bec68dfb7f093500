"""From the folds' scores to one of the four verdicts."""

import math

from featwalk._assessment.measurements import (
    AGREEMENT,
    ALL_COLUMNS,
    SELECTION,
    FoldResults,
    score_key,
)
from featwalk._assessment.nested import NestedCV
from featwalk._core.arrays import Mask

SIGNAL_CONFIDENCE = 0.985  # One-sided. Two subsets are tested, and either may claim a signal.
# Each pair of rows counts twice, once with either row held out, which can double the variance.
SIGNAL_WIDENING = math.sqrt(2)
UNDERFLOW = 1e-300  # An agreement below this is zero, even if its margin is zero too.
# A share of the range from no columns to a perfect score. A smaller deficit is never held
# against the selection, however certain it is.
NEGLIGIBLE_DEFICIT = 0.01


def decide(nested: NestedCV, results: FoldResults, support: Mask) -> str:
    """Whether there is any signal, and then how the selection compares with all the columns."""
    selection_has_signal = _has_signal(results, SELECTION)
    if not (selection_has_signal or _has_signal(results, ALL_COLUMNS)):
        return "no_signal"
    lead = results.lead(score_key(SELECTION), over=score_key(ALL_COLUMNS))
    scale = nested.judge.scorer.scale
    is_behind = lead.mean < -max(lead.margin(), NEGLIGIBLE_DEFICIT * (scale.perfect - scale.null))
    dropped_nothing = support[nested.usable].all()
    lost_the_signal = not (selection_has_signal or lead.mean >= 0)
    if is_behind or dropped_nothing or lost_the_signal:
        return "keep_everything"
    return "better" if lead.mean > lead.margin() else "as_good"


def _has_signal(results: FoldResults, subset: str) -> bool:
    agreement = results.estimate(score_key(subset, AGREEMENT))
    return agreement.mean > agreement.margin(SIGNAL_CONFIDENCE, SIGNAL_WIDENING) + UNDERFLOW
