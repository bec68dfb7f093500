"""The arithmetic of off-policy Monte Carlo in Liu et al. 2021. Equation numbers are the paper's."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from featwalk._core.arrays import Floats


def target_policy(gap: float, temperature: float) -> float:
    """Eq. 8: the chance to select, where ``gap`` is Q(select) - Q(deselect)."""
    return float(expit(gap / temperature))


def behaviour_policy(gap: float, epsilon: float) -> float:
    """Eq. 9: the chance to select. Its printed 0 is read as epsilon, or nothing is explored."""
    return 1 - epsilon if gap > 0 else epsilon


def survival(weight: float, threshold: float) -> tuple[float, float]:
    """Eq. 12 and 13: the chance to walk on, and the weight of a walk that does.

    Eq. 13 prints the chance to stop; rejection control divides by the chance to survive, which
    is what keeps the estimate unbiased.
    """
    return (weight / threshold, threshold) if weight < threshold else (1.0, weight)


def history_order(n_decisions: Floats, rng: np.random.Generator) -> list[int]:
    """Section III-B2: the least often decided first, and ties at random."""
    order: list[int] = np.lexsort((rng.random(len(n_decisions)), n_decisions)).tolist()
    return order


def returns(
    rewards: Sequence[float],
    q_values: Sequence[float],
    values: Sequence[float],
    ratios: Sequence[float],
    tail: float,
    discount: float,
) -> Floats:
    """Eq. 5, summed forward and corrected towards the target policy (Retrace, Munos et al. 2016).

    Each sequence has an entry per step. ``tail`` is the value of the state after the last one.
    """
    gains = np.empty(len(rewards))
    ahead = tail
    for t in reversed(range(len(rewards))):
        gains[t] = rewards[t] + discount * ahead
        ahead = values[t] + min(1.0, ratios[t]) * (gains[t] - q_values[t])
    return gains
