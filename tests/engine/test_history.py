import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import planted

from featwalk import SubsetSelector
from featwalk._engine import history


def fitted():
    return SubsetSelector("cfs", search="forward").fit(*planted(100, 5))


@given(st.sampled_from([1, 8, 17, 300, 2**16, 2**16 + 1]), st.data())
def test_a_packed_subset_unpacks_to_its_columns(n_columns, data):
    columns = sorted(data.draw(st.sets(st.integers(0, n_columns - 1))) | {n_columns - 1})
    subset = np.isin(np.arange(n_columns), columns)
    assert history.unpack(history.pack(subset), n_columns).tolist() == columns


@pytest.mark.parametrize("attribute", ["history_", "front_"])
def test_pandas_takes_the_table_and_the_subsets_stay_one_array(attribute):
    table = getattr(pickle.loads(pickle.dumps(fitted())), attribute)
    frame = pd.DataFrame(table)
    subsets = table["subset"]
    assert np.asarray(subsets).shape == subsets.shape
    np.testing.assert_array_equal(subsets.sum(axis=1), table["size"])
    np.testing.assert_array_equal(subsets @ np.ones(5), (~subsets == 0).sum(axis=1))
    np.testing.assert_array_equal(subsets[:, 0], [mask[0] for mask in frame["subset"]])
    assert (subsets.dtype, subsets.shape) == (bool, (len(frame), 5))
    assert list(frame) == list(table)
    np.testing.assert_array_equal(np.stack(frame["subset"]), subsets)
    np.testing.assert_array_equal(frame["score"], table["score"])


def test_sparse_subsets_reach_pandas_as_column_indices(monkeypatch):
    monkeypatch.setattr(history, "MAX_DENSE_CELLS", 0)
    table = SubsetSelector("cfs", search="forward").fit(*planted(100, 60)).history_
    expected = [np.flatnonzero(row).tolist() for row in table["subset"].toarray()]
    assert [row.tolist() for row in pd.DataFrame(table)["subset"]] == expected
