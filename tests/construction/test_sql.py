"""DuckDB, running the exported query, gives what the features give in Python."""

from datetime import date, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featwalk import InputError
from featwalk.construction._features import _SIGNATURES, FeatureSet
from featwalk.construction._sql import to_sql

duckdb = pytest.importorskip("duckdb")
pytestmark = pytest.mark.filterwarnings("ignore::featwalk._utils.checks.FeatwalkWarning")

A, B, X, CITY = 'a"; DROP TABLE t; --', "select", "x {0} 'y'\n", "source"
CITIES = ["O'Hare", "'); DROP TABLE t; --", "back\\", "a\nb\0", "é", "NULL", "", "{value}"]
N = 48


def node(op, *args, value=None, **lookup):
    return {"op": op, "args": list(args), "value": value, **lookup}


def leaf(name, op="number"):
    return node(op, value=name)


def features_of(expressions, columns=(), **order):
    listed = [{"name": name, "expression": each} for name, each in expressions.items()]
    return FeatureSet.from_data({"format": 1, "columns": [*columns], "features": listed, **order})


a, b, x, city = leaf(A), leaf(B), leaf(X), leaf(CITY, "text")
MOMENTS = [leaf(name, "date") for name in ("day", "naive", "zoned", "iso", "offset")]
PARTS = ("year", "month", "day", "weekday", "hour", "day_of_year")
BY_CITY = [[name, index + 0.1] for index, name in enumerate([*CITIES, None])]
EXPRESSIONS = {
    **{op: node(op, a, b) for op in ("sum", "difference", "product", "ratio")},
    **{op: node(op, x) for op in ("log", "log1p", "sqrt", "square", "abs", "hinge", "is_missing")},
    **{op: node(op, x, value=-1.0) for op in ("greater", "fill", "null_if")},
    "clip": node("clip", x, value=[-0.5, 1e-7]),
    'minus "-1"': node("difference", x, node("constant", value=-1)),
    "too large": node("product", leaf("huge"), leaf("huge")),
    "filled": node("fill", node("ratio", node("log", x), b), value=0.25),
    **{f"{op} {at['value']}": node(op, at) for op in PARTS for at in MOMENTS},
    **{f"days {at['value']}": node("days", at, MOMENTS[0]) for at in MOMENTS},
    "frequency": node("frequency", city, table=BY_CITY, default=0),
    "cross": node(
        "target_mean",
        city,
        node("null_if", b, value=2),
        value=[0, None],
        table=[[name, key, i + (key or 0) / 9] for name, i in BY_CITY for key in (None, 0, -1)],
        default=-3,
    ),
    "by month": node(
        "group_mean", node("month", MOMENTS[0]), value=[X, []], table=[[1, 5], [12, 6]], default=7
    ),
    "flag": node("frequency", leaf("flag", "text"), table=[["True", 1], [None, 2]], default=0),
    "code": node("frequency", leaf("code", "text"), table=[["1", 1], [None, 2]], default=0),
    "no table": node("frequency", leaf("shop", "text"), table=[], default=4),
    "lag": node("lag", node("null_if", a, value=3), value=2),
    "rolling_mean": node("rolling_mean", a, value=3),
    "rolling_std": node("rolling_std", x, value=2),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)

    def drawn(values, kind=None):
        return pa.array(rng.permutation(np.resize(np.array(values, object), N)).tolist(), kind)

    moments = [pd.Timestamp(int(s), unit="s") for s in rng.integers(-(10**8), 2 * 10**9, 9)]
    moments += [pd.Timestamp("1969-12-31 23:59:59.5"), pd.Timestamp("2024-12-31 23:30")]
    return pa.table(
        {
            "id": np.arange(N),
            A: drawn([7, 3, -5, 2**31 - 1, 1, 0, 4, None], pa.int32()),  # Its products overflow.
            B: drawn([2, 0, -1, 9, None], pa.int32()),
            X: drawn([-2.5, -1.0, -0.3, 0.0, 0.1, 3.0, np.nan, None]),
            "huge": drawn([1e30, 2.0], pa.float32()),
            CITY: drawn([*CITIES, "e\N{COMBINING ACUTE ACCENT}", "unseen", "o'hare", None]),
            "flag": drawn([True, False, None]),
            "code": drawn([1.0, 10.0, np.nan, None]),
            "day": drawn([date(2024, 2, 29), date(1969, 12, 28), date(2023, 1, 1), None]),
            "naive": drawn([*moments, None], pa.timestamp("us")),
            "zoned": drawn([*moments, None], pa.timestamp("us", "Asia/Tokyo")),
            "iso": drawn([*(each.isoformat() for each in moments), "2024-03-01", None]),
            "offset": drawn(["2024-12-31T23:30:00-05:00", "2024-01-01T00:10:00Z", None]),
            "shop": drawn(["p", "q", "r"]),
            "t": rng.permutation(N),
        }
    )


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/Denver'")  # No result may depend on it.
        yield connection


def queried(database, table, features, name="t", **options):
    database.register("given", table)
    database.execute('CREATE OR REPLACE TABLE "{}" AS FROM given'.format(name.replace('"', '""')))
    query = to_sql(features, [name], keep=["id"], **options)
    assert len(database.extract_statements(query)) == 1
    return database.sql(query).df().sort_values("id")


def test_every_operation_gives_what_python_gives(database, table):
    features = features_of(EXPRESSIONS, [CITY, A], time="t", unit="shop")
    assert {n.op for each in features.features.values() for n in each.nodes()} == set(_SIGNATURES)
    found = queried(database, table, features, name='my "t".x; --')
    assert list(found) == ["id", CITY, A, *EXPRESSIONS]
    assert found[CITY].replace({np.nan: None}).tolist() == table[CITY].to_pylist()
    spelled = pa.array([None if each is None else str(each) for each in table["flag"].to_pylist()])
    table = table.drop_columns("flag").append_column("flag", spelled)
    for name, expected in features.compute(table).items():
        assert np.isfinite(expected).any(), name
        np.testing.assert_allclose(found[name], expected, rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("categories", "cells", "expected"),
    [
        (["7.0", "1.5"], [7, 8, None], [1, 0, 9]),
        (["7", "1.5"], [7.0, 1.5, np.nan], [1, 2, 9]),
        (["TRUE", "FALSE"], [False, True, None], [2, 1, 9]),
        (["yes", "no"], [False, True, None], [2, 1, 9]),
        (["250", "250.0"], ["250.0", "250", "250.00"], [2, 1, 0]),
        (["f", "m"], ["n", "F", "f"], [0, 0, 1]),
    ],
)
def test_a_category_is_found_in_a_typed_column(database, categories, cells, expected):
    entries = [[categories[0], 1], [categories[1], 2], [None, 9]]
    features = features_of({"f": node("frequency", leaf("c", "text"), table=entries, default=0)})
    found = queried(database, pa.table({"id": [0, 1, 2], "c": cells}), features)
    assert found["f"].tolist() == expected


def test_a_duration_is_in_seconds_and_is_refused_as_an_integer(database):
    features = features_of({"f": node("abs", leaf("wait"))}, durations=["wait"])
    for wait, seconds in [(timedelta(2, 1.5), 172_801.5), (time(1), 3600), (0.1, 0.1)]:
        found = queried(database, pa.table({"id": [0, 1], "wait": [wait, None]}), features)
        np.testing.assert_equal(found["f"].to_numpy(), [seconds, np.nan])
    with pytest.raises(duckdb.Error, match="wait held durations"):
        queried(database, pa.table({"id": [0], "wait": [10**9]}), features)


def test_integers_are_not_divided_as_integers(database):
    table = pa.table({"id": [0, 1, 2], A: [7, 1, -1], B: [2, 0, 4]})
    found = queried(database, table, features_of({"r": node("ratio", a, b)}))
    np.testing.assert_equal(found["r"].to_numpy(), [3.5, np.nan, -0.25])


@given(st.text("\"'\\;-/*{}$?\n a", min_size=1), st.text("\"'\\;-/*{}$?\n\0 a"))
def test_any_name_and_category_stay_text(database, name, category):
    lookup = node("frequency", leaf(name, "text"), table=[[category, 1]], default=0)
    table = pa.table({"id": [0, 1], name: [category, f"{category}'"]})
    found = queried(database, table, features_of({f"{name}!": lookup}))
    assert found[f"{name}!"].tolist() == [1, 0]


def test_lags_need_an_order(database):
    features = features_of({"before": node("lag", b, value=1)})
    with pytest.raises(InputError, match="order_by"):
        to_sql(features, "t")
    table = pa.table({"id": [2, 0, 1], B: [30, 10, 20]})
    found = queried(database, table, features, order_by="id")
    np.testing.assert_equal(found["before"].to_numpy(), [np.nan, 10, 20])


def test_a_table_may_be_in_a_schema_and_have_the_name_of_a_subquery(database):
    database.execute("CREATE SCHEMA shop; CREATE TABLE shop.inputs AS SELECT 9 AS number_0")
    query = to_sql(features_of({"root": node("sqrt", leaf("number_0"))}), "shop.inputs")
    assert database.sql(query).fetchall() == [(3.0,)]


@pytest.mark.parametrize(("columns", "message"), [(["x", "X"], "one column"), ([""], "no way")])
def test_names_that_sql_cannot_tell_apart_or_write_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        to_sql(features_of({}, columns), "t")
