"""The verdict's rules, on scores that are written by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from featwalk.assessment._fold_results import FoldResults
from featwalk.assessment._intervals import Estimate
from featwalk.assessment._verdict import Signals, decide
from featwalk.extend._problem import Scale

# Forty parts, with a standard error of 0.160. The margin of a deficit is
# 1.2 * 2.023 * 0.160 = 0.389, and that of a lead is 1.7 * 2.023 * 0.160 = 0.551.
NOISE = np.tile([-1.0, 1.0], 20)


def verdict_of(own_signal, all_signal, selection, constant):
    """All the columns score 0."""
    scores = {"selection": selection, "all": np.zeros(40), "none": constant}
    fold = SimpleNamespace(scores={subset: {"score": each} for subset, each in scores.items()})
    nested = SimpleNamespace(
        outer=SimpleNamespace(tests_per_row=1, is_ordered=False, is_test_set=False),
        model=SimpleNamespace(scale=Scale(null=0.0, perfect=1.0)),
        usable=np.ones(2, bool),
    )
    results = FoldResults(nested, [fold])
    return decide(results, np.array([True, False]), Signals(own_signal, all_signal))


@pytest.mark.parametrize(
    ("own_signal", "all_signal", "lead", "verdict"),
    [
        (2.1, 2.1, 1 + NOISE, "no_signal"),
        (2.2, 0, 0.56 + NOISE, "better"),
        (2.2, 0, 0.54 + NOISE, "as_good"),
        (2.2, 0, -0.38 + NOISE, "as_good"),
        (2.2, 0, -0.40 + NOISE, "keep_everything"),
        (2.2, 0, -0.009 + 0 * NOISE, "as_good"),  # Certain, but negligible.
        (2.2, 0, -0.011 + 0 * NOISE, "keep_everything"),
        (1.5, 2.2, 0.1 + NOISE, "as_good"),
        (1.5, 2.2, -0.1 + NOISE, "keep_everything"),  # The selection lost the signal.
        (1.0, 9.0, 0.4 + NOISE, "keep_everything"),  # A lower loss, but with no skill.
    ],
)
def test_each_rule_at_its_edge(own_signal, all_signal, lead, verdict):
    assert verdict_of(own_signal, all_signal, lead, constant=-9 + 0 * NOISE) == verdict


@pytest.mark.parametrize(
    ("signal", "selection", "constant", "verdict"),
    [
        (3, 1 + 0 * NOISE, 1 + 0 * NOISE, "no_signal"),  # Far ahead of all the columns, in vain.
        (9, 1 + 0 * NOISE, 2 + 0 * NOISE, "no_signal"),
        (2, 0 * NOISE, 0 * NOISE, "no_signal"),
        (3, 0 * NOISE, 0 * NOISE, "keep_everything"),  # As with accuracy on a rare class.
        (3, -0.2 + NOISE, -0.1 + 0 * NOISE, "keep_everything"),  # All the columns do gain.
        (3, 1 + 0 * NOISE, 0.7 + NOISE, "as_good"),  # Its gain is not clear.
        (3, 1 + 0 * NOISE, 0.5 + NOISE, "better"),
        (3, 1 + 0 * NOISE, np.nan * NOISE, "better"),  # The metric cannot score a constant.
    ],
)
def test_only_a_selection_that_beats_a_constant_is_approved(signal, selection, constant, verdict):
    assert verdict_of(signal, signal, selection, constant) == verdict


def test_the_better_end_allows_for_learning_from_all_the_rows():
    exact = Estimate(mean=-10.0, standard_error=0.0, degrees_of_freedom=39)
    assert exact.interval(high=0) == (-10, -10)
    assert exact.interval(high=0, training_share=0.8) == pytest.approx((-10, -9.7793), abs=1e-4)
