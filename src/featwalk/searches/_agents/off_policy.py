"""The equations of off-policy Monte Carlo in Liu et al. 2021, one to a function.

Where an equation is repaired, the function whose name starts with ``printed_`` is the original.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from featwalk.extend.typing import Floats

# The cap on an importance weight: far above any that is used, and far below an overflow.
MAX_RHO = 1e6


def returns(
    rewards: Floats,
    q_values: Sequence[float],
    state_values: Sequence[float],
    increments: Sequence[float],
    final_value: float,
    discount: float,
) -> Floats:
    """Eq. 5, repaired: each step's discounted sum of the rewards from there on.

    The later actions came from the behaviour policy, so Retrace (Munos et al. 2016) corrects the
    sum towards the target policy. Each sequence has an entry for each step. ``increments`` are
    those of Eq. 10, and ``final_value`` is the value of the state after the last step.
    """
    step_returns = np.empty(len(rewards))
    next_value = final_value
    for t in reversed(range(len(rewards))):
        step_returns[t] = rewards[t] + discount * next_value
        trace = min(1.0, increments[t])
        next_value = state_values[t] + trace * (step_returns[t] - q_values[t])
    return step_returns


def printed_returns(rewards: Floats, discount: float) -> Floats:
    """Eq. 5 as printed: each step's discounted sum of the rewards up to there."""
    step_returns = np.empty(len(rewards))
    total = 0.0
    for t, reward in enumerate(rewards):
        total = reward + discount * total
        step_returns[t] = total
    return step_returns


def loss_gradient(q_values: Floats, targets: Floats, weights: Floats) -> Floats:
    """The gradient in Q of Eq. 7, repaired to ``sum(w * (Q - G)**2) / sum(w)``.

    The ``targets`` are the returns G, and ``weights`` their importance weights.
    """
    return np.asarray(2 * (q_values - targets) * weights / weights.sum())


def printed_loss_gradient(q_values: Floats, targets: Floats, weights: Floats) -> Floats:
    """The gradient in Q of Eq. 7 as printed, ``mean((Q - rho * G)**2)``."""
    return 2 * (q_values - weights * targets) / len(targets)


def target_policy(gap: float, temperature: float) -> float:
    """Eq. 8: the target policy's chance to select. A softmax of two is a sigmoid of their gap."""
    return float(expit(gap / temperature))


def behaviour_policy(gap: float, epsilon: float) -> float:
    """Eq. 9: the behaviour policy's chance to select.

    The printed 0 for the worse action is read as epsilon, or nothing would be explored.
    """
    return 1 - epsilon if gap > 0 else epsilon


def weight_increment(selects: bool, target_chance: float, behaviour_chance: float) -> float:
    """Eq. 10: the ratio of the two policies' chances of an action, from their chances to select."""
    if selects:
        return target_chance / behaviour_chance
    return (1 - target_chance) / (1 - behaviour_chance)


def next_weight(weight: float, increment: float) -> float:
    """Eq. 11: the importance weight after one more step. It builds the product of Eq. 6."""
    return min(weight * increment, MAX_RHO)


def stop_chance(weight: float, threshold: float) -> float:
    """Eq. 12: the chance to stop the episode at this weight. A threshold of 0 never stops."""
    return 1 - weight / threshold if weight < threshold else 0.0


def surviving_weight(weight: float, threshold: float) -> float:
    """Eq. 13, repaired: the weight of an episode that was not stopped.

    It is divided by the chance to go on, ``min(1, weight / threshold)``, which keeps the estimate
    unbiased. Eq. 14's factor is left out: it is needed only to average over the survivors alone.
    """
    return max(weight, threshold)


def printed_stopped_weights(weights: Floats, threshold: float) -> Floats:
    """Eq. 13 as printed, which divides by the chance to stop, for all the steps of an episode.

    Eq. 14 is taken as the mean over those steps. Where the chance is 0, the weight stays.
    """
    chances = np.array([stop_chance(weight, threshold) for weight in weights])
    recalculated = weights.copy()
    np.divide(chances.mean() * weights, chances, out=recalculated, where=chances > 0)
    return recalculated


def history_order(n_decisions: Floats, rng: np.random.Generator) -> list[int]:
    """Line 5 of Algorithm 2: order the columns, the least often decided first. Ties are random."""
    tie_breaks = rng.random(len(n_decisions))
    order: list[int] = np.lexsort((tie_breaks, n_decisions)).tolist()
    return order


def one_step_returns(rewards: Floats, best_next_q: Floats, discount: float) -> Floats:
    """Eq. 15: the targets of Q-learning.

    ``best_next_q`` is the greater Q of the next state, or 0 where the episode is complete.
    """
    return np.asarray(rewards + discount * best_next_q)


def advice(utilities: Floats, weight: float, discount: float) -> Floats:
    """Eq. 16: what is added to each reward, given the utility of every state from first to last."""
    return np.asarray(weight * (discount * utilities[1:] - utilities[:-1]))
