"""What is refused of a lazy table, and how."""

from contextlib import nullcontext
from functools import partial

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from lazy_tables import ENGINES, in_batches, noise, opened, write_parts
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from featwalk import InputError, RankSelector, SubsetSelector, assess, score_subsets
from featwalk._data.lazy import as_lazy, check_schemas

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
    spoil, column = FAULTS[fault]
    spoil(write_parts(FRAME, tmp_path) / "part-2.parquet")
    with pytest.raises(InputError, match=r"part-2\.parquet") as raised:
        fit(opened(engine, tmp_path))
    assert not column or any(f"{quote}{column}{quote}" in str(raised.value) for quote in "'\"")


def test_a_bad_first_file_is_named_though_polars_then_has_no_schema(tmp_path):
    FAULTS["cut short"][0](write_parts(FRAME, tmp_path) / "part-0.parquet")
    with pytest.raises(InputError, match=r"part-0\.parquet"):
        fit(opened("polars", tmp_path))


@pytest.mark.parametrize("column", ["y", "x2"])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_column_that_the_first_file_lacks_is_traced_to_it(engine, column, tmp_path):
    drop = rewritten(lambda frame: frame.drop(columns=column))
    drop(write_parts(FRAME, tmp_path) / "part-0.parquet")
    with pytest.raises(InputError, match=rf"part-0\.parquet lacks the column '{column}'"):
        fit(opened(engine, tmp_path))


@pytest.mark.parametrize("engine", ["arrow", "polars", "duckdb"])
def test_fractions_where_the_first_file_has_whole_numbers_are_named(engine, tmp_path):
    rewritten(lambda frame: frame.assign(x2=1))(write_parts(FRAME, tmp_path) / "part-0.parquet")
    with pytest.raises(InputError, match=r"'x2' .*part-1\.parquet"):
        fit(opened(engine, tmp_path))


def test_dask_keeps_those_fractions_in_a_folder_without_partitions(tmp_path):
    frame = FRAME.assign(x0=FRAME.x0.mask(FRAME.index < 1000, FRAME.x0.round()))
    rewritten(lambda part: part.astype({"x0": int}))(
        write_parts(frame, tmp_path) / "part-0.parquet"
    )
    assert fit(opened("dask", tmp_path)).scores_ == pytest.approx(fit(in_batches(frame)).scores_)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """In its last year, ``new`` appears and ``n`` gets fractions. The others differ harmlessly."""
    folder = tmp_path_factory.mktemp("it's a lake")
    first = pd.DataFrame({"n": [1, 2, 3], "x": [0.1, 0.2, 0.3], "y": [0, 1, 0]})
    years = [first, first.assign(n=[1, None, 3]).set_axis([7, 2, 9]), first.assign(n=1.5, new=1)]
    for year, frame in enumerate(years):
        (folder / f"year={year}").mkdir()
        frame.to_parquet(folder / f"year={year}" / "part.parquet")
    return folder


def by_duckdb(query):
    def open_lake(lake):
        files = "'" + f"{lake}/*/*.parquet".replace("'", "''") + "'"
        connection = duckdb.connect()
        connection.sql(f"create view Lake as from {files}")
        return connection.sql(query.format(files))

    return open_lake


def by_arrow(change=lambda schema: None):
    def open_lake(lake):
        schema = change(ds.dataset(lake, partitioning="hive").schema)
        return ds.dataset(lake, partitioning="hive", schema=schema)

    return open_lake


UNIFIED = pa.schema({"n": pa.float64(), "x": pa.float64(), "y": pa.int64(), "new": pa.int64()})
UNIFIED = UNIFIED.append(pa.field("year", pa.int32()))
HIVE = {"flavor": "hive", "schema": pa.schema({"year": pa.int32()})}
LACKS = r"year=0/part\.parquet lacks the column 'new', which .*year=2"
ROUNDS = r"column 'n' of .*year=2/part\.parquet as int64"
QUERIES = [
    (by_duckdb("select * exclude (n) from lake"), LACKS),
    (by_duckdb("with a as (from {}) select a.* from a join range(2) on y = range"), LACKS),
    (by_duckdb("from read_parquet([{}], union_by_name = false) where year > 0"), LACKS),
    (by_duckdb("select n + 1 as m, y from lake"), ROUNDS),
    (by_duckdb("select x, y from lake where n > 1"), ROUNDS),
    (by_duckdb("from (select x, y from lake) where y in (select y from lake)"), None),
    (by_duckdb("from lake where year < 2 and year % 5 != 4"), None),
    (by_duckdb("from read_parquet({}, union_by_name = true)"), None),
    (lambda lake: duckdb.read_parquet(f"{lake}/*/*.parquet", union_by_name=True), None),
    (lambda lake: dd.read_parquet(lake).drop(columns="n").dropna(), LACKS),
    (lambda lake: dd.read_parquet(lake)[["n", "x", "y", "year"]], ROUNDS),
    (lambda lake: dd.read_parquet(lake)[["x", "y"]], None),
    (lambda lake: dd.read_parquet(lake, columns=["x", "y"], filesystem="arrow"), None),
    (lambda lake: dd.read_parquet(lake, filters=[("year", "<", 2)]), None),
    (lambda lake: dd.read_parquet(lake, dataset={"schema": UNIFIED, "partitioning": HIVE}), None),
    (by_arrow(), LACKS),
    (by_arrow(lambda schema: schema.remove(1)), ROUNDS),
    (by_arrow(lambda schema: schema.remove(0)), None),
    (by_arrow(lambda schema: UNIFIED), None),
    (lambda lake: by_arrow()(lake).filter(ds.field("year") < 2), None),
    (
        lambda lake: pl.scan_parquet(lake, schema={"x": pl.Float64}, extra_columns="ignore"),
        None,
    ),
]


@pytest.mark.parametrize(("query", "fault"), QUERIES)
def test_files_must_agree_only_in_what_is_read_and_not_unified(lake, query, fault):
    with pytest.raises(InputError, match=fault) if fault else nullcontext():
        table = as_lazy(query(lake))
        assert getattr(table, "scans", True)  # The engine did tell its files.
        assert sum(map(len, table.batches(table.columns))) in (6, 9)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Its folders' files differ in the type of ``note``, and in whether they have ``x``."""
    monkeypatch.chdir(tmp_path)
    sales = pd.DataFrame({"key": [1, 2], "x": [0.5, 1.5]})
    files = {
        "sales/0": sales.assign(note=1),
        "sales/1": sales.assign(note="a"),
        "keys/0": pd.DataFrame({"key": [1], "note": [1]}),
        "keys/1": pd.DataFrame({"key": [2], "note": [1], "x": ["a"]}),
        "other": pd.DataFrame({"z": [1]}),
    }
    for name, frame in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        frame.to_parquet(f"{name}.parquet")
    with duckdb.connect() as connection:
        connection.sql("create view sales as select * exclude (note) from 'sales/*.parquet'")
        connection.sql("create view keys as from 'keys/*.parquet'")
        connection.sql("create schema own; create table own.keys as from sales")
        yield connection


def read_x(X):
    table = as_lazy(X)
    return sorted(x for batch in table.batches(["x"]) for x in np.asarray(batch["x"]))


@pytest.mark.parametrize(
    "query",
    [
        "from sales",
        "from own.keys",
        "select sales.* from sales join keys using (key)",
        "from sales semi join keys using (key)",
        "from sales where key in (select key from keys)",
        "select x from read_parquet('sales/' || '*.parquet')",
    ],
)
def test_duckdb_is_not_refused_for_files_or_columns_that_it_leaves_unread(shop, query):
    assert read_x(shop.sql(query)) == [0.5, 0.5, 1.5, 1.5]


@pytest.mark.parametrize("query", ["from main.keys", "select K.* from range(1), (from keys) k"])
def test_a_star_still_asks_for_the_columns_of_later_files(shop, query):
    with pytest.raises(InputError, match=r"keys/0\.parquet lacks the column 'x'"):
        as_lazy(shop.sql(query))


def test_duckdb_takes_only_the_parquet_files_of_a_folder(shop, tmp_path):
    (tmp_path / "sales" / "README.md").write_text("Sales by day.")
    assert read_x(shop.read_parquet("sales").select("x")) == [0.5, 0.5, 1.5, 1.5]


@pytest.mark.parametrize("query", ["from sales a join sales b on a.x = b.x", "select 1 x, 2 X"])
def test_a_name_that_two_columns_share_is_refused(shop, query):
    with pytest.raises(InputError, match=r"several columns called .*'x'"):
        as_lazy(shop.sql(query))


@pytest.mark.usefixtures("shop")
def test_dask_is_not_refused_for_a_column_that_is_dropped_or_is_another_tables():
    sales = dd.read_parquet("sales").drop(columns="note")
    assert read_x(sales) == [0.5, 0.5, 1.5, 1.5]
    joined = sales.merge(dd.read_parquet("keys")[["key", "note"]], on="key")
    assert read_x(joined) == [0.5, 0.5, 1.5, 1.5]


@pytest.mark.parametrize("name", ["p", "p" * 250])
def test_an_empty_csv_file_is_named_unless_it_is_left_out(name, tmp_path):
    (folder := tmp_path / name).mkdir()
    (folder / "a.csv").write_text("x,y\n1,2\n")
    (folder / "_SUCCESS").touch()
    as_lazy(pl.scan_csv(folder))
    (folder / "b.csv").touch()
    as_lazy(pl.scan_csv(folder / "a*.csv"))
    for X in (
        pl.scan_csv(folder).join(pl.LazyFrame({"x": [1]}), "x"),
        duckdb.sql(f"from read_csv('{folder}/*', files_to_sniff = 1)"),
    ):
        with pytest.raises(InputError, match=r"b\.csv is empty"):
            as_lazy(X)


def test_a_path_a_scanner_and_a_pipeline_are_told_what_to_do(tmp_path):
    X = in_batches(FRAME)
    fitted = fit(FRAME)
    for given, message in ((tmp_path, "X is the path"), ("a.csv", "path"), (X.scanner(), "itself")):
        for call in (fit, fitted.transform, partial(assess, fitted, y="y")):
            with pytest.raises(InputError, match=message):
                call(given)
    with pytest.raises(InputError, match="the model at the end of this Pipeline"):
        make_pipeline(fitted, Ridge()).fit(X, "y")
    assert make_pipeline(fitted).fit_transform(X, "y").schema.names == ["x0"]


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
