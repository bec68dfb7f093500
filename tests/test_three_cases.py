"""The cases in docs/which-method.md."""

import re
from pathlib import Path

import numpy as np
import pytest
from calibration.cases import CASES, METHODS, N_SEEDS, finds_the_pair, make_case
from sklearn.neighbors import KNeighborsClassifier

from featwalk import score_subsets

GUIDE = (Path(__file__).parents[1] / "docs" / "which-method.md").read_text("utf-8")


def first_second_and_both(case):
    model = KNeighborsClassifier(15)
    subsets = [[-2], [-1], [-2, -1]]
    options = {"objective": model, "scoring": "accuracy", "random_state": 0}
    return score_subsets(*make_case(case, 0), subsets, **options)


def test_two_noisy_copies_beat_one():
    first, second, both = first_second_and_both("noisy copies")
    assert both > max(first, second) + 0.05


def test_two_highly_correlated_columns_can_be_complementary():
    assert np.corrcoef(make_case("complementary", 0)[0][:, -2:].T)[0, 1] > 0.95
    first, second, both = first_second_and_both("complementary")
    assert max(first, second) < 0.62 < 0.95 < both


def test_two_columns_useless_apart_can_be_perfect_together():
    first, second, both = first_second_and_both("XOR")
    assert max(first, second) < 0.55 < 0.95 < both


@pytest.mark.parametrize("method", METHODS)
def test_what_the_guide_says_always_or_never_happens(method):
    counts = re.search(rf"^\| {method} \| (\d+) \| (\d+) \| (\d+) \|", GUIDE, re.MULTILINE).groups()
    clear = {
        case: int(n) > 0 for case, n in zip(CASES, counts, strict=True) if int(n) in (0, N_SEEDS)
    }
    assert clear
    assert {case: finds_the_pair(method, case, 0) for case in clear} == clear
