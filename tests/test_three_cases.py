"""Guyon and Elisseeff's three pairs of columns, and the kinds of method that can find each."""

import numpy as np
import pytest
from calibration.cases import METHODS, finds_the_pair, make_case
from sklearn.neighbors import KNeighborsClassifier

from featwalk import score_subsets

COPIES, COMPLEMENTARY, XOR = "noisy copies", "complementary", "XOR"
# Whether a method keeps exactly the pair. A case that it gets right or wrong by luck is left out.
# Scored alone, one complementary column is noise, and so are both columns of XOR.
ONE_AT_A_TIME = {COPIES: True, COMPLEMENTARY: False, XOR: False}
SEES_INTERACTIONS = {COPIES: True, COMPLEMENTARY: True, XOR: True}
EXPECTED = {
    "pearson": {COPIES: True, XOR: False},
    "f-score": {COPIES: True, XOR: False},
    "mutual-info": {COPIES: True},
    "info-gain": ONE_AT_A_TIME,
    "gain-ratio": ONE_AT_A_TIME,
    "symmetrical-uncertainty": ONE_AT_A_TIME,
    "mrmr": ONE_AT_A_TIME,
    "fcbf": ONE_AT_A_TIME,
    # These two score subsets, but after cutting each column into bins on its own.
    "cfs, best-first": ONE_AT_A_TIME,
    "consistency, best-first": ONE_AT_A_TIME,
    # A difference of two columns is linear, and their product is not.
    "lasso": {COPIES: True, COMPLEMENTARY: True, XOR: False},
    "relieff": SEES_INTERACTIONS,
    "forest": SEES_INTERACTIONS,
    "rfe": SEES_INTERACTIONS,
    # Forward selection needs one column of the pair to look good alone.
    "forest, forward": {COMPLEMENTARY: True, XOR: False},
    "forest, backward": {COMPLEMENTARY: True},
    "forest, guided": {COMPLEMENTARY: True, XOR: True},
}


def first_second_and_both(case):
    model = KNeighborsClassifier(15)
    subsets = [[-2], [-1], [-2, -1]]
    options = {"objective": model, "scoring": "accuracy", "random_state": 0}
    return score_subsets(*make_case(case, 0), subsets, **options)


def test_two_noisy_copies_beat_one():
    first, second, both = first_second_and_both(COPIES)
    assert both > max(first, second) + 0.05


def test_two_highly_correlated_columns_can_be_complementary():
    assert np.corrcoef(make_case(COMPLEMENTARY, 0)[0][:, -2:].T)[0, 1] > 0.95
    first, second, both = first_second_and_both(COMPLEMENTARY)
    assert max(first, second) < 0.62 < 0.95 < both


def test_two_columns_useless_apart_can_be_perfect_together():
    first, second, both = first_second_and_both(XOR)
    assert max(first, second) < 0.55 < 0.95 < both


@pytest.mark.parametrize("method", METHODS)
def test_a_method_finds_the_pairs_that_its_kind_can_see(method):
    assert {case: finds_the_pair(method, case, 0) for case in EXPECTED[method]} == EXPECTED[method]
