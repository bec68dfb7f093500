"""What is refused of a lazy table, and how."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from lazy_tables import ENGINES, in_batches, noise, opened, write_parts

from featwalk import InputError, RankSelector, SubsetSelector, score_subsets
from featwalk._data.lazy import check_schemas

FRAME = noise(4000)[0].assign(y=lambda frame: frame.x0, w=1.0)


def fit(X, y="y", **names):
    return RankSelector("pearson", k=1, random_state=0).fit(X, y, **names)


def rewritten(change):
    return lambda path: change(pd.read_parquet(path)).to_parquet(path)


def garble(path):
    """The footer stays whole, so the fault shows only when the rows are read."""
    content = bytearray(path.read_bytes())
    content[4:2000] = b"\xff" * 1996
    path.write_bytes(content)


FAULTS = {
    "empty": (lambda path: path.write_bytes(b""), ""),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:500]), ""),
    "garbled": (garble, ""),
    "no target": (rewritten(lambda frame: frame.drop(columns="y")), "y"),
    "no feature": (rewritten(lambda frame: frame.drop(columns="x2")), "x2"),
    "other type": (rewritten(lambda frame: frame.assign(x2="text")), "x2"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_bad_file_is_named_with_its_column(engine, fault, tmp_path):
    if (engine, fault) == ("polars", "empty"):
        pytest.skip("Polars leaves a file of no bytes out of a pattern.")
    spoil, column = FAULTS[fault]
    spoil(write_parts(FRAME, tmp_path) / "part-2.parquet")
    with pytest.raises(InputError, match=r"part-2\.parquet") as raised:
        fit(opened(engine, tmp_path))
    assert not column or any(f"{quote}{column}{quote}" in str(raised.value) for quote in "'\"")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_target_that_the_first_file_lacks_is_traced_to_it(engine, tmp_path):
    FAULTS["no target"][0](write_parts(FRAME, tmp_path) / "part-0.parquet")
    with pytest.raises(InputError, match=r"part-0\.parquet lacks the column 'y'"):
        fit(opened(engine, tmp_path))


@pytest.mark.parametrize("engine", ["arrow", "polars"])
def test_fractions_where_the_first_file_has_whole_numbers_are_named(engine, tmp_path):
    rewritten(lambda frame: frame.assign(x2=1))(write_parts(FRAME, tmp_path) / "part-0.parquet")
    with pytest.raises(InputError, match=r"'x2' .*part-1\.parquet"):
        fit(opened(engine, tmp_path))


def test_hive_partitions_a_file_without_rows_and_a_filter_are_no_fault(tmp_path):
    FRAME.assign(part=np.arange(4000) // 1000).to_parquet(tmp_path, partition_cols=["part"])
    FRAME[:0].to_parquet(tmp_path / "part=1" / "none.parquet")
    X = ds.dataset(tmp_path, partitioning="hive")
    assert fit(X, time="part").data_summary_["n_table_rows"] == 4000
    selector = fit(X.filter(ds.field("part") > 0), groups="part")
    assert selector.data_summary_["n_table_rows"] == 3000
    kept = selector.transform(X.filter(ds.field("part") > 0)).to_table()
    assert kept.to_pydict() == {"x0": FRAME.x0[1000:].tolist()}


def test_types_that_can_be_widened_unify():
    kinds = {
        "a": (pa.int32(), pa.dictionary(pa.int32(), pa.string())),
        "b": (pa.null(), pa.large_string()),
        "c": (pa.float64(), pa.string()),
    }
    schemas = {file: pa.schema(zip("nt", each, strict=True)) for file, each in kinds.items()}
    assert check_schemas(schemas).types == [pa.float64(), pa.large_string()]


def with_cell(column, value):
    return FRAME.assign(**{column: FRAME[column].mask(FRAME.index == 3500, value)})


@pytest.mark.parametrize(
    ("frame", "given", "message"),
    [
        (FRAME, {"y": "x00"}, "y is 'x00', which X lacks. Did you mean 'x0'"),
        (FRAME, {"groups": np.arange(4000)}, "groups must be the name"),
        (FRAME[["y"]], {}, "no column to choose from"),
        (FRAME[:0], {}, "no rows"),
        (with_cell("y", np.nan), {}, r"'y' \(y\) is missing in row 3,500"),
        (with_cell("y", np.inf), {}, "infinite in row 3,500"),
        (with_cell("w", -1), {"sample_weight": "w"}, "negative in row 3,500"),
        (FRAME.assign(w=0), {"sample_weight": "w"}, "all be zero"),
        (FRAME.assign(w="a"), {"sample_weight": "w"}, "must hold numbers"),
        (FRAME.assign(y=1), {}, "one class or value only"),
    ],
)
def test_bad_arguments_are_named(frame, given, message):
    with pytest.raises(InputError, match=message):
        fit(in_batches(frame), **given)


def test_folds_that_list_rows_are_refused():
    with pytest.raises(InputError, match="cv lists rows"):
        SubsetSelector(cv=[([0, 1], [2, 3])]).fit(in_batches(FRAME), "y")


@pytest.mark.parametrize("engine", ENGINES)
def test_what_takes_no_lazy_table_says_so(engine, tmp_path):
    X = opened(engine, write_parts(FRAME, tmp_path))
    with pytest.raises(InputError, match="X is a lazy"):
        score_subsets(X, "y", [["x0"]])
    with pytest.raises(InputError, match="X is a lazy"):
        RankSelector("pearson", k=1).partial_fit(X, "y")
    with pytest.raises(InputError, match="lacks the column 'other'"):
        fit(FRAME.rename(columns={"x0": "other"})).transform(X)
