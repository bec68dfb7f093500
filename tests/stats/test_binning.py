import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featwalk._stats.binning import bin_values


def test_few_values_get_a_bin_each_and_missing_the_last():
    assert bin_values(np.array([2.5, np.nan, -1.0, 2.5, 1e300])).tolist() == [1, 255, 0, 1, 2]


def test_many_values_fill_the_bins_evenly():
    counts = np.bincount(bin_values(np.random.default_rng(0).lognormal(size=2540)))
    assert len(counts) >= 254
    assert counts.max() <= 11


@pytest.mark.parametrize("n_rows", [2550, 25_400, 1_000_000])
def test_on_many_rows_the_bins_grow_from_both_ends(n_rows):
    counts = np.bincount(bin_values(np.random.default_rng(0).lognormal(size=n_rows)))
    assert len(counts) >= 250
    assert counts.max() <= 1.35 * n_rows / 254 + 1
    for from_end in (counts, counts[::-1]):
        assert from_end[0] <= 4
        assert (from_end[1:] <= 0.35 * from_end.cumsum()[:-1] + 4).all()


@given(st.integers(0, 2**32 - 1), st.integers(1, 3000), st.integers(0, 60))
def test_bins_keep_the_order_and_a_common_value_apart(seed, n_rare, n_common):
    rng = np.random.default_rng(seed)
    values = np.append(rng.normal(size=n_rare), np.repeat(rng.normal(size=n_common), 200))
    bins = bin_values(values).astype(int)
    assert (np.diff(bins[np.argsort(values)]) >= 0).all()
    assert bins.max() < 255
    if len(values) <= 200 * 50:
        assert not set(bins[:n_rare]) & set(bins[n_rare:])
