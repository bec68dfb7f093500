"""The equations of Liu et al. 2021, against hand calculations."""

from itertools import product

import numpy as np
import pytest

from featwalk.searches._agents import off_policy as eq


def test_eq_5_as_printed_sums_backward():
    assert eq.printed_returns(np.array([4, 2, 1]), 0.5).tolist() == [4, 4, 3]


def test_eq_5_repaired_sums_forward():
    # On policy and with Q = V, they are plain discounted sums.
    assert eq.returns([1, 2], [0, 0], [0, 0], [1, 1], 8, 0.5).tolist() == [4, 6]
    # The second step is half trusted: 1 + 0.5 * (3 + 0.5 * (6 - 4)).
    assert eq.returns([1, 2], [0, 4], [0, 3], [1, 0.5], 8, 0.5).tolist() == [3, 6]


def test_eq_10_and_11_build_the_product_of_eq_6():
    increments = [eq.weight_increment(True, 0.6, 0.9), eq.weight_increment(False, 0.7, 0.9)]
    assert increments == pytest.approx([2 / 3, 3])
    rho = eq.next_weight(eq.next_weight(1, increments[0]), increments[1])
    assert rho == pytest.approx((0.6 * 0.3) / (0.9 * 0.1))


def test_eq_7_both_ways():
    q_values, gains, rhos = np.array([[1.0, 2], [3, 1], [1, 3]])
    assert eq.printed_loss_gradient(q_values, gains, rhos).tolist() == [-2, -1]
    assert eq.loss_gradient(q_values, gains, rhos).tolist() == [-1, 1.5]


def test_eq_8_and_9():
    assert eq.target_policy(2 - 1, 1) == pytest.approx(np.exp(2) / (np.exp(1) + np.exp(2)))
    assert eq.target_policy(-np.log(3), 0.5) == pytest.approx(0.1)
    assert (eq.behaviour_policy(0.2, 0.1), eq.behaviour_policy(-0.2, 0.1)) == (0.9, 0.1)


@pytest.mark.parametrize(
    ("weight", "threshold", "chance", "raised"),
    [(0.2, 0.5, 0.6, 0.5), (2, 0.5, 0, 2), (0.2, 0, 0, 0.2), (0, 0, 0, 0)],
)
def test_eq_12_and_13(weight, threshold, chance, raised):
    assert eq.stop_chance(weight, threshold) == pytest.approx(chance)
    assert eq.surviving_weight(weight, threshold) == raised


def test_eq_13_and_14_as_printed():
    # The chances to stop are 0, 0.5 and 0.7, so Eq. 14 is 0.4.
    weights = eq.printed_stopped_weights(np.array([0.8, 0.25, 0.15]), 0.5)
    assert weights == pytest.approx([0.8, 0.4 * 0.25 / 0.5, 0.4 * 0.15 / 0.7])


def test_eq_15_and_16():
    assert eq.one_step_returns(np.array([1, 2]), np.array([4, 0]), 0.5).tolist() == [3, 2]
    assert eq.advice(np.array([1, 4, 0]), 3, 0.5).tolist() == [3, -12]


def test_the_papers_ordering_example():
    assert eq.history_order(np.array([5, 2, 4]), np.random.default_rng(0)) == [1, 2, 0]


@pytest.mark.parametrize("threshold", [0, 0.3, 0.7, 1])
def test_early_stopping_leaves_the_weighted_estimate_unbiased(threshold):
    """Summed exactly over all 32 walks. Without Eq. 13's raised weight it is too low."""
    gaps = [0.1, -0.2, 0.3, -0.1, 0.2]  # Small, so that the weight falls below every threshold.
    payoffs = np.random.default_rng(0).uniform(1, 2, 32)
    truth, estimates = 0, {True: 0, False: 0}
    for actions, payoff in zip(product([False, True], repeat=5), payoffs, strict=True):
        targets = [eq.target_policy(gap, 1) for gap in gaps]
        truth += payoff * np.prod(np.where(actions, targets, 1 - np.array(targets)))
        for is_raised in estimates:
            chance = weight = 1
            for selected, gap, target in zip(actions, gaps, targets, strict=True):
                behaviour = eq.behaviour_policy(gap, 0.1)
                weight = eq.next_weight(weight, eq.weight_increment(selected, target, behaviour))
                chance *= behaviour if selected else 1 - behaviour
                chance *= 1 - eq.stop_chance(weight, threshold)
                weight = eq.surviving_weight(weight, threshold) if is_raised else weight
            estimates[is_raised] += chance * weight * payoff
    assert estimates[True] == pytest.approx(truth, rel=1e-12)
    assert (estimates[False] < 0.99 * truth) == (threshold > 0)


def optimal_policy(reward, n_columns=4, discount=0.9):
    """By backward induction over every prefix of decisions."""
    values, policy = dict.fromkeys(product([0, 1], repeat=n_columns), 0.0), {}
    for depth in reversed(range(n_columns)):
        for state in product([0, 1], repeat=depth):
            rewards = np.array([reward(state, (*state, action)) for action in (0, 1)])
            ahead = np.array([values[*state, action] for action in (0, 1)])
            q_values = eq.one_step_returns(rewards, ahead, discount)
            values[state], policy[state] = q_values.max(), q_values.argmax()
    return policy


@pytest.mark.parametrize("seed", range(5))
def test_advice_leaves_the_optimal_policy_unchanged(seed):
    rng = np.random.default_rng(seed)
    states = [state for depth in range(5) for state in product([0, 1], repeat=depth)]
    score, utility = ({state: rng.normal() for state in states} for _ in range(2))

    def advised(utility):
        def reward(state, after):
            return score[after] + eq.advice(np.array([utility[state], utility[after]]), 5, 0.9)[0]

        return optimal_policy(reward)

    plain = optimal_policy(lambda state, after: score[after])
    assert advised({state: value * (len(state) < 4) for state, value in utility.items()}) == plain
    assert advised(utility) != plain  # The paper omits that the last state's utility must be 0.


def test_advice_cancels_in_a_full_monte_carlo_return():
    utilities, zeros = np.array([2, -1, 5, 3, 0]), np.zeros(4)
    gains = eq.returns(eq.advice(utilities, 3, 0.9), zeros, zeros, np.ones(4), 0, 0.9)
    assert gains == pytest.approx(-3 * utilities[:-1])
