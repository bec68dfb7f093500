"""What a file declares about its columns decides how they are read."""

import io
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from featwalk import RankSelector

FAULTS = Path(__file__).parents[1] / "samples" / "faults"
GRADES = ["low", "mid", "high"]


def test_the_public_fit_takes_what_is_read_with_its_names_and_types(read):
    found = read(
        "zip,day,n,y\n" + "007,2024-01-31,1,a\n120,2024-02-01,1,b\n" * 5, categorical=["zip"]
    )
    assert found.X.to_pylist()[0] == {"zip": "007", "day": datetime(2024, 1, 31), "n": 1}
    selector = RankSelector(k=2).fit(found.X, found.y)
    assert selector.get_feature_names_out().tolist() == ["zip", "day"]

    found = read("1 3:1 70:5\n0 3:1\n" * 5, libsvm=True, categorical=["70"])
    assert (found.names, found.table.categorical.tolist()) == (["3", "70"], [False, True])
    assert RankSelector(k=1).fit(found.X, found.y).get_support().tolist() == [False, True]


def test_declared_zip_codes_are_categories(read):
    table = read((FAULTS / "declared-category.parquet").read_bytes()).table
    assert dict(zip(table.names, table.categorical, strict=True)) == {"zip": True, "a": False}


def test_a_category_of_whole_numbers_is_one_too(read):
    codes = np.arange(90) % 30
    table = pd.DataFrame({"code": pd.Categorical(codes), "count": codes})
    found = read(table.assign(y=table.code).to_parquet())
    assert found.table.categorical.tolist() == [True, False]
    assert found.has_labels
    assert not read(table.assign(y=codes).to_parquet()).has_labels


def test_ordered_categories_keep_their_order(read):
    cells = ["high", "low", None, "mid", "low"]
    by_polars = io.BytesIO()
    pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(GRADES)), "y": 1}).write_parquet(by_polars)
    by_pandas = pd.DataFrame({"x": pd.Categorical(cells, GRADES, ordered=True), "y": 1})
    for content in (by_pandas.to_parquet(row_group_size=2), by_polars.getvalue()):
        table = read(content).table
        np.testing.assert_equal(table.column(0), [2, 0, np.nan, 1, 0])
        assert not table.categorical.any()


def test_dates_that_are_stored_as_categories_still_order_the_rows(read):
    days = pd.Categorical(["1 Mar 2024", "2 Jan 2024", "3 Feb 2024"])
    table = pd.DataFrame({"t": days, "x": 0.5, "y": [3, 1, 2]})
    assert read(table.to_parquet(), time="t").times.argsort().tolist() == [1, 2, 0]


def test_arff_declares_the_kind_of_target(read):
    assert read((FAULTS / "numeric-target.arff").read_bytes()).has_quantities
    arff = "@relation r\n@attribute a real\n@attribute y {}\n@data\n1.5,0\n2.5,1\n"
    assert read(arff.format("{0,1}")).has_labels
    assert not read(arff.format("numeric")).has_quantities  # Two values are yes and no.
    mixed = "@relation r\n@attribute x real\n@attribute a real\n@attribute y {0,1}\n@data\n.5,2,1"
    assert not read(mixed, more_targets=["a"]).has_labels


@pytest.mark.parametrize(
    ("flags", "n_groups"), [({}, 40), ({"ignore": ["qid"]}, None), ({"by": "qid"}, None)]
)
def test_the_queries_of_a_libsvm_file_are_its_groups(read, flags, n_groups):
    groups = read((FAULTS / "queries.libsvm").read_bytes(), libsvm=True, **flags).groups
    assert (groups if groups is None else len(set(groups))) == n_groups


def test_a_flag_overrules_the_queries_and_one_query_is_no_grouping(read):
    content = "1 qid:1 1:5 2:.5\n0 qid:2 1:7 2:.1\n"
    assert read(content, libsvm=True, groups="1").groups.tolist() == [5, 7]
    assert read(content, libsvm=True, time="1").times.tolist() == [5, 7]
    assert read(content.replace("qid:2", "qid:1"), libsvm=True).groups is None
