"""Scores as text."""

from featwalk._utils.formats import shown_as


def test_a_large_gain_in_rmse_does_not_reach_down_to_zero():
    """From an RMSE of 10 to one of 2. The MSE's margin of 12 is 1 on the scale of their sum."""
    text = shown_as("neg_mean_squared_error").difference_text(-100, 96, 84, 108)
    assert text == "-8.0 (-9.0 to -7.0)"
