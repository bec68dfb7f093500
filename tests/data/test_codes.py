"""Values that are distinct stay distinct, and two spellings of one value are one."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from tables import kept, planted

from featwalk import RankSelector, SubsetSelector
from featwalk._data.dataset import make_dataset, read_batch
from featwalk._data.table import distinct_floats, read_table
from featwalk._engine.identity import identify
from featwalk.objectives import Forest

BASE = 2**62
CODES = [BASE + 2, BASE, BASE + 1, BASE]
GAPPY = [*CODES, None]
RANKS = [2, 0, 1, 0]


def ranks(values):
    return np.unique(values, return_inverse=True)[1].tolist()


def one_column(values, dtype=None):
    return np.array(values, dtype)[:, None]


LONG_CODES = {
    "array": one_column(CODES),
    "unsigned": one_column([code + 2**63 for code in CODES], np.uint64),
    "negative": one_column([code - 2**63 for code in CODES]),
    "beyond 64 bits": one_column([code + 2**90 for code in CODES], object),
    "objects": one_column(GAPPY, object),
    "digits": one_column(CODES, str),
    "masked": np.ma.masked_equal(one_column([*CODES, 0]), 0),
    "list beside floats": [[code, 0.5] for code in CODES],
    "sparse": sparse.csr_array(one_column(CODES)),
    "pandas": pd.DataFrame({"code": CODES}),
    "pandas, mixed": pd.DataFrame({"code": CODES, "other": 0.5}),
    "pandas, wide": pd.DataFrame({"code": CODES, **dict.fromkeys("abcde", 0.5)}),
    "pandas, nullable": pd.DataFrame({"code": pd.array(GAPPY, "Int64")}),
    "pandas, category": pd.DataFrame({"code": pd.Categorical(GAPPY, sorted(set(CODES)))}),
    "polars": pl.DataFrame({"code": GAPPY}),
    "polars, decimal": pl.DataFrame({"code": [Decimal(code) for code in CODES]}),
    "pyarrow": pa.table({"code": GAPPY}),
    "pyarrow, dictionary": pa.table({"code": pa.array(GAPPY).dictionary_encode()}),
}


@pytest.mark.parametrize("categorical_features", ["from_dtype", [0]], ids=str)
@pytest.mark.parametrize("form", LONG_CODES)
def test_long_codes_in_a_column_stay_distinct(form, categorical_features):
    column = read_table(LONG_CODES[form], categorical_features).column(0)
    assert pd.factorize(column[:4])[0].tolist() == [0, 1, 2, 1]
    assert np.isnan(column[4:]).all()


@given(st.lists(st.integers(-(2**63), 2**63 - 9), min_size=1), st.lists(st.integers(0, 8)))
def test_distinct_floats_keep_the_order_and_nearly_the_values(starts, offsets):
    integers = np.add.outer(starts, [0, *offsets]).ravel()
    floats = distinct_floats(integers)
    assert ranks(floats) == ranks(integers)
    np.testing.assert_allclose(floats, integers, rtol=1e-9)


@pytest.mark.parametrize(
    "codes",
    [
        CODES,
        np.array(CODES),
        pd.Series(CODES, dtype="Int64"),
        pd.Series(CODES, dtype="category"),
        pl.Series(CODES),
        [Decimal(code) for code in CODES],
        [code + 2**90 for code in CODES],
    ],
    ids=lambda codes: type(codes).__name__,
)
@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_long_codes_stay_distinct_as_class_labels_and_groups(codes):
    data = make_dataset(read_table(np.eye(4)), codes, groups=codes)
    assert data.target.codes.tolist() == data.groups.tolist() == RANKS


@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_long_codes_stay_distinct_beside_a_gap_of_weight_zero():
    codes = pd.Series(GAPPY, dtype="Int64")
    data = make_dataset(read_table(np.eye(5)), codes, groups=codes, sample_weight=[1, 1, 1, 1, 0])
    assert data.target.codes.tolist() == data.groups.tolist() == RANKS


@pytest.mark.parametrize("categorical_features", ["from_dtype", ["code"]], ids=str)
def test_a_column_of_long_codes_is_selected(categorical_features):
    X, y = planted(200, 3)
    table = pd.DataFrame({"a": X[:, 2], "code": BASE + y})
    selector = SubsetSelector(
        Forest(20), search="forward", categorical_features=categorical_features, random_state=0
    )
    assert kept(selector.fit(table, BASE + y)) == [1]


def test_long_codes_correlate_as_short_ones_do():
    X, y = planted(200, 2)
    codes = np.digitize(X, [-1, 0, 1])
    short, long = (RankSelector("pearson", k=1).fit(each, y) for each in (codes, BASE + codes))
    np.testing.assert_allclose(long.scores_, short.scores_, rtol=0.01)


def test_two_targets_of_long_codes_do_not_share_a_checkpoint():
    X, y = planted(40, 2)
    first, second = (make_dataset(read_table(X), BASE + each) for each in (y, y[::-1]))
    assert identify(first, None) != identify(second, None)


def test_the_batches_of_a_partial_fit_agree_on_long_codes():
    offsets = np.concatenate([np.arange(40) % 2, 1 + np.arange(40) % 2])  # 0 and 1, then 1 and 2.
    y = (offsets == 1) + 0.5

    def score(codes):
        selector = RankSelector("pearson", k=1, categorical_features=[0])
        selector.partial_fit(codes[:40, None], y[:40])
        return selector.partial_fit(codes[40:, None], y[40:]).scores_[0]

    assert score(BASE + offsets) == pytest.approx(score(offsets))


COMPOSED = "café"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
SPELLINGS = [COMPOSED, "tea", DECOMPOSED, "tea"] * 5


@pytest.mark.parametrize(
    "X",
    [
        one_column(SPELLINGS),
        pd.DataFrame({"drink": SPELLINGS}),
        pd.DataFrame({"drink": pd.Categorical(SPELLINGS)}),
        pd.DataFrame({"drink": pd.Categorical(SPELLINGS, ordered=True)}),
        pl.DataFrame({"drink": pl.Series(SPELLINGS, dtype=pl.Categorical)}),
        pa.table({"drink": SPELLINGS}),
    ],
    ids=lambda X: type(X).__module__,
)
def test_two_spellings_are_one_category(X):
    table = read_table(X)
    assert table.column(0).tolist() == [0, 1] * 10
    assert table.codebook(0) == [COMPOSED, "tea"]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_two_spellings_are_one_class_and_one_group(form):
    data = make_dataset(read_table(np.eye(20)), form(SPELLINGS), groups=form(SPELLINGS))
    assert data.target.classes.tolist() == [COMPOSED, "tea"]
    assert data.groups.tolist() == [0, 1] * 10


def test_a_label_with_one_spelling_keeps_it_except_in_a_batch():
    table = read_table(np.eye(10))
    labels = [DECOMPOSED, "tea"] * 5
    assert make_dataset(table, labels).y.tolist() == labels
    assert read_batch(table, labels, None).y.tolist() == [COMPOSED, "tea"] * 5
