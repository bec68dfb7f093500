"""The arithmetic of off-policy Monte Carlo in Liu et al. 2021. Equation numbers are the paper's."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.special import expit

from featwalk._core.arrays import Floats

MAX_RHO = 1e6  # Far above any weight that is used, and far below an overflow.


def returns(
    rewards: Floats,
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


def printed_returns(rewards: Floats, discount: float) -> Floats:
    """Eq. 5 as printed: the discounted sum of the rewards so far."""
    return np.array(list(accumulate(rewards, lambda earlier, reward: reward + discount * earlier)))


def loss_slope(q_values: Floats, gains: Floats, weights: Floats) -> Floats:
    """Of Eq. 7 in Q, with the importance weight on the loss: sum w (Q - G)^2 / sum w."""
    return np.asarray(2 * (q_values - gains) * weights / weights.sum())


def printed_loss_slope(q_values: Floats, gains: Floats, rhos: Floats) -> Floats:
    """Of Eq. 7 as printed: the mean of (Q - rho G)^2."""
    return 2 * (q_values - rhos * gains) / len(gains)


def target_policy(gap: float, temperature: float) -> float:
    """Eq. 8: the chance to select, where ``gap`` is Q(select) - Q(deselect)."""
    return float(expit(gap / temperature))


def behaviour_policy(gap: float, epsilon: float) -> float:
    """Eq. 9: the chance to select. Its printed 0 is read as epsilon, or nothing is explored."""
    return 1 - epsilon if gap > 0 else epsilon


def weight_increment(selected: bool, target: float, behaviour: float) -> float:
    """Eq. 10, from each policy's chance to select."""
    return target / behaviour if selected else (1 - target) / (1 - behaviour)


def next_weight(weight: float, increment: float) -> float:
    """Eq. 11, which builds the product of Eq. 6."""
    return min(weight * increment, MAX_RHO)


def stop_chance(weight: float, threshold: float) -> float:
    """Eq. 12. A threshold of 0 never stops."""
    return 1 - weight / threshold if weight < threshold else 0.0


def surviving_weight(weight: float, threshold: float) -> float:
    """Eq. 13, divided by the chance to walk on, which is what keeps the estimate unbiased.

    Eq. 14's factor is left out: it is needed only to average over the survivors alone.
    """
    return max(weight, threshold)


def printed_stopped_weights(rhos: Floats, threshold: float) -> Floats:
    """Eq. 13 as printed, with Eq. 14 averaged over the walk. Where it divides by 0, rho stays."""
    chances = np.array([stop_chance(rho, threshold) for rho in rhos])
    weights = rhos.copy()
    np.divide(chances.mean() * rhos, chances, out=weights, where=chances > 0)
    return weights


def history_order(n_decisions: Floats, rng: np.random.Generator) -> list[int]:
    """Section III-B2: the least often decided first, and ties at random."""
    order: list[int] = np.lexsort((rng.random(len(n_decisions)), n_decisions)).tolist()
    return order


def one_step_returns(rewards: Floats, best_next: Floats, discount: float) -> Floats:
    """Eq. 15. ``best_next`` is the next state's greater Q, or 0 where the walk is complete."""
    return np.asarray(rewards + discount * best_next)


def advice(utilities: Floats, weight: float, discount: float) -> Floats:
    """What Eq. 16 adds to each reward, given the utility of every state from first to last."""
    return np.asarray(weight * (discount * utilities[1:] - utilities[:-1]))
