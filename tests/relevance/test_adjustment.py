import tracemalloc

import numpy as np
import pandas as pd

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk.relevance._adjustment import Adjustment


def adjustment_for(columns, weights=None):
    table = read_table(pd.DataFrame(columns).astype("category"), categorical_features="from_dtype")
    data = make_dataset(table, np.arange(table.n_rows) / 2, task="auto", sample_weight=weights)
    return Adjustment.of(data, np.arange(len(columns)))


def test_categories_are_taken_out_as_by_weighted_least_squares():
    rng = np.random.default_rng(0)
    site, sex = rng.integers([6, 2], size=(400, 2)).T
    adjustment = adjustment_for({"site": site, "sex": sex}, rng.random(400))
    design = np.eye(12)[2 * site + sex] * adjustment.root_weights[:, None]
    term = rng.normal(size=400)
    expected = term - design @ np.linalg.lstsq(design, term)[0]
    np.testing.assert_allclose(adjustment.without(term), expected, atol=1e-5)
    assert len(adjustment.basis) == 12


def test_many_levels_take_no_memory_for_each_level_and_row():
    n_rows, n_levels = 100_000, 300
    tracemalloc.start()
    adjustment = adjustment_for({"site": np.arange(n_rows) % n_levels})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(adjustment.basis) == n_levels
    assert peak < 2 * n_rows * n_levels
