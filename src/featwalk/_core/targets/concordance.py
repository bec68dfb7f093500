"""Harrell's concordance index, in time that grows as n log n."""

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask

TIED_RISK = 1e-8  # Risks this close are tied, as in scikit-survival.


def concordance_index(has_event: Mask, times: Floats, risks: Floats, weights: Floats) -> float:
    """Of the pairs whose order of events is known, the share that the risks put in that order.

    An event is known to come before any later time, and before a row censored at the same time.
    Tied risks count half, and a pair weighs the product of its rows' weights. It is NaN if no pair
    has a known order.
    """
    order = np.lexsort((~has_event, times))
    has_event = has_event[order]
    times = times[order]
    risks = risks[order]
    weights = weights[order]
    events = np.flatnonzero(has_event)
    # Each event is compared with the rows from the end of its own run of tied events on.
    last_tied = np.searchsorted(times[events], times[events], side="right") - 1
    starts = events[last_tied] + 1
    weight_from = np.append(np.cumsum(weights[::-1])[::-1], 0)
    pair_weight = (weights[events] * weight_from[starts]).sum()
    if not pair_weight > 0:
        return np.nan

    by_risk = np.argsort(risks, kind="stable")
    ranks = np.argsort(by_risk)
    n_lower = np.searchsorted(risks[by_risk], risks[events] - TIED_RISK, side="left")
    n_lower_or_tied = np.searchsorted(risks[by_risk], risks[events] + TIED_RISK, side="right")
    limits = np.concatenate([n_lower, n_lower_or_tied])
    beaten = _weight_below(ranks, weights, np.tile(starts, 2), limits)
    return float((np.tile(weights[events], 2) * beaten).sum() / 2 / pair_weight)


def _weight_below(ranks: Indices, weights: Floats, starts: Indices, limits: Indices) -> Floats:
    """For each query, the weight of the rows from its start on whose rank is under its limit.

    This is a wavelet matrix. Bit by bit from the highest, the rows are parted by that bit of their
    rank, and each query follows the rows that agree with its limit so far.
    """
    totals = np.zeros(len(starts))
    ends = np.full(len(starts), len(ranks))
    for bit in reversed(range(len(ranks).bit_length())):
        is_zero = (ranks >> bit) & 1 == 0
        zeros_before = np.append(0, np.cumsum(is_zero))
        zero_weight_before = np.append(0, np.cumsum(weights * is_zero))
        limit_is_one = (limits >> bit) & 1 == 1
        totals += limit_is_one * (zero_weight_before[ends] - zero_weight_before[starts])
        # The zeros move to the front, and the ones follow them.
        ones_from = zeros_before[-1] + np.arange(len(zeros_before)) - zeros_before
        starts = np.where(limit_is_one, ones_from[starts], zeros_before[starts])
        ends = np.where(limit_is_one, ones_from[ends], zeros_before[ends])
        order = np.argsort(~is_zero, kind="stable")
        ranks = ranks[order]
        weights = weights[order]
    return totals
