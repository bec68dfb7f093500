"""From the folds' scores to one of the four verdicts."""

from typing import NamedTuple

from featwalk._utils.arrays import Mask
from featwalk.assessment._measurements import (
    ALL_COLUMNS,
    NO_COLUMNS,
    RANK_CORRELATION,
    SELECTION,
    FoldResults,
    score_key,
)
from featwalk.assessment._nested import NestedCV

# A z-score, for a one-sided level of 1.5%. Two subsets are tested, and either may claim a signal.
CLEAR_SIGNAL = 2.17
# Once all the columns have shown a signal, this much is enough to say that the selection has it.
KEPT_SIGNAL = 1.3
ROUNDING_ERROR = 1e-9  # As a share of a constant prediction's score.
# A share of the range from no columns to a perfect score. A smaller deficit is never held
# against the selection, however certain it is.
NEGLIGIBLE_DEFICIT = 0.01
NEGLIGIBLE_RANK_DEFICIT = 0.05  # In rank correlation.


class Signals(NamedTuple):
    """The `signal_strength` of two subsets."""

    selection: float
    all_columns: float


def decide(
    nested: NestedCV,
    results: FoldResults,
    support: Mask,
    signals: Signals,
    has_heavy_tail: bool = False,
) -> str:
    """Whether there is any signal, and then how the selection compares with all the columns.

    Only a selection that beats a constant prediction is approved, however badly the others do.
    """
    if max(signals) <= CLEAR_SIGNAL:
        return "no_signal"
    lead = results.lead(score_key(SELECTION), over=score_key(ALL_COLUMNS))
    if not beats_a_constant(results, SELECTION):
        # The metric may hide a real signal, as accuracy does on a rare class, so no column is
        # given up. But if all of them do clearly worse still, no subset is of any use.
        return "no_signal" if lead.mean > lead.margin() else "keep_everything"
    scale = nested.judge.scorer.scale
    is_behind = lead.mean < -max(lead.margin(), NEGLIGIBLE_DEFICIT * (scale.perfect - scale.null))
    if has_heavy_tail:  # A few rows could hide any deficit in the loss.
        by_ranks = results.lead(
            score_key(SELECTION, RANK_CORRELATION), over=score_key(ALL_COLUMNS, RANK_CORRELATION)
        )
        is_behind |= by_ranks.mean < -max(by_ranks.margin(), NEGLIGIBLE_RANK_DEFICIT)
    dropped_nothing = support[nested.usable].all()
    kept_the_signal = signals.selection > (KEPT_SIGNAL if lead.mean >= 0 else CLEAR_SIGNAL)
    if is_behind or dropped_nothing or not kept_the_signal:
        return "keep_everything"
    gain = results.lead(score_key(SELECTION), over=score_key(NO_COLUMNS))
    is_near_a_constant = gain.mean <= gain.margin()
    return "better" if lead.mean > lead.margin() and not is_near_a_constant else "as_good"


def beats_a_constant(results: FoldResults, subset: str) -> bool:
    """By the user's metric, on unseen rows. True if that cannot score a constant prediction."""
    gain = results.lead(score_key(subset), over=score_key(NO_COLUMNS))
    return not gain.mean <= ROUNDING_ERROR * abs(results.estimate(score_key(NO_COLUMNS)).mean)
