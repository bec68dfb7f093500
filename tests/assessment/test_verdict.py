"""The verdict's rules, on scores that are written by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from featwalk._assessment.measurements import FoldResults
from featwalk._assessment.verdict import decide
from featwalk._core.problem import Scale

# Forty parts, with a standard error of 0.160. The margin is 1.2 * 2.023 * 0.160 = 0.389 for a
# lead, and 1.414 * 2.252 * 0.160 = 0.510 for a signal.
NOISE = np.tile([-1.0, 1.0], 20)


@pytest.mark.parametrize(
    ("own_agreement", "all_agreement", "lead", "verdict"),
    [
        (0.50, 0.50, 1 + NOISE, "no_signal"),
        (0.52, 0, 0.40 + NOISE, "better"),
        (0.52, 0, 0.38 + NOISE, "as_good"),
        (0.52, 0, -0.38 + NOISE, "as_good"),
        (0.52, 0, -0.40 + NOISE, "keep_everything"),
        (0.52, 0, -0.009 + 0 * NOISE, "as_good"),  # Certain, but negligible.
        (0.52, 0, -0.011 + 0 * NOISE, "keep_everything"),
        (0, 0.52, -0.1 + NOISE, "keep_everything"),  # The selection lost the signal.
    ],
)
def test_each_rule_at_its_edge(own_agreement, all_agreement, lead, verdict):
    fold = {
        "selection:agreement": own_agreement + NOISE,
        "all:agreement": all_agreement + NOISE,
        "selection:score": lead,
        "all:score": np.zeros(40),
    }
    results = FoldResults([fold], SimpleNamespace(tests_per_row=1, is_ordered=False), n_columns=2)
    judge = SimpleNamespace(scorer=SimpleNamespace(scale=Scale(null=0.0, perfect=1.0)))
    nested = SimpleNamespace(judge=judge, usable=np.ones(2, bool))
    assert decide(nested, results, support=np.array([True, False])) == verdict
