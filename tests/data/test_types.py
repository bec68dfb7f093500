"""A cell means the same whatever the frame's library, and whether or not it is held as text."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables import frame, kept

from featwalk import RankSelector, SubsetSelector
from featwalk._data.dataset import make_dataset
from featwalk._data.table import Origin, read_table

pytestmark = pytest.mark.filterwarnings("error::featwalk._utils.checks.FeatwalkWarning")

FORMS = {
    "pandas": lambda cells: pd.DataFrame({"a": cells}),
    "objects": lambda cells: pd.DataFrame({"a": pd.Series(cells, dtype=object)}),
    "polars": lambda cells: pl.DataFrame({"a": cells}),
    "arrow": lambda cells: pa.table({"a": cells}),
    "arrow in pandas": lambda cells: pa.table({"a": cells}).to_pandas(types_mapper=pd.ArrowDtype),
    "array": lambda cells: np.array(cells, object)[:, None],
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
NUMBERS = 1000 + 1.25 * np.arange(40)
MARCH = datetime(2021, 3, 1, tzinfo=UTC).timestamp()


@every_form
@pytest.mark.parametrize("layout", ["{}", " {:.3f} ", "${:,.2f}", "{:e}", "{}%"])
def test_numbers_as_text_are_numbers(form, layout):
    gaps = ["", "?", "NA", "n/a", "nan", "NULL", "None", "<NA>", None]
    table = read_table(form([*map(layout.format, NUMBERS), *gaps]))
    np.testing.assert_array_equal(table.column(0), [*NUMBERS, *[np.nan] * len(gaps)])
    assert table.quantities()[0]
    assert table.came_from(Origin.TEXT)[0]


@every_form
@pytest.mark.parametrize(
    "codes",
    [
        [f"{each:05}" for each in range(9990, 10030)],
        [str(2**62 + each) for each in range(40)],
        [f"1.{each}" for each in range(40)],
        [f"P{each}\ud7ff" for each in range(40)],
    ],
    ids=["leading zeros", "long", "versions", "words"],
)
def test_codes_as_text_stay_categories(form, codes):
    table = read_table(form(codes))
    assert table.categorical[0]
    assert table.codebook(0) == sorted(codes)


def test_a_declared_type_wins_over_what_the_text_spells():
    texts = [*map(str, NUMBERS), "NA"]
    for table in (
        read_table(pd.DataFrame({"a": pd.Categorical(texts)})),
        read_table(pd.DataFrame({"a": texts}), ["a"]),
        read_table(np.array(texts)[:, None], [0]),
    ):
        assert table.categorical[0]
        assert table.codebook(0) == sorted(texts)


def test_a_few_integers_as_text_are_labels_unless_earlier_rows_said_otherwise():
    X = pd.DataFrame({"a": ["1", "20", "3"]})
    assert read_table(X).categorical[0]
    assert read_table(X, earlier={0: False}).column(0).tolist() == [1, 20, 3]
    assert read_table(pd.DataFrame({"a": NUMBERS.astype(str)}), earlier={0: True}).categorical[0]


@pytest.mark.parametrize(
    ("cells", "message", "expected"),
    [
        ([*NUMBERS, "-"], "read as missing", [*NUMBERS, np.nan]),
        ([str(each).replace(".", ",") for each in NUMBERS], "mark is a comma", NUMBERS),
        ([*NUMBERS, *NUMBERS, "V1", "V2", "V3", "V4", "V5"], "treated as categories", None),
        ([*NUMBERS, "5%"], "several units", None),
    ],
)
def test_a_doubtful_reading_names_the_setting(cells, message, expected):
    with pytest.warns(UserWarning, match=f"{message}.*categorical_features"):
        table = read_table(FORMS["objects"](cells))
    assert table.categorical[0] == (expected is None)
    if expected is not None:
        np.testing.assert_array_equal(table.column(0), expected)


def test_a_column_and_a_target_of_numbers_as_text_select_as_numbers_do():
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(200, 4)))
    y = 2 * X.x3 + X.x0 + 0.3 * rng.normal(size=200)
    selector = SubsetSelector("linear", random_state=0).fit(X.astype(str), y.astype(str))
    assert kept(selector) == [0, 3]
    assert selector.score_ == SubsetSelector("linear", random_state=0).fit(X, y).score_


def test_a_target_of_integers_as_text_is_classes_unless_the_task_says_otherwise():
    table, y = read_table(np.eye(150)), (np.arange(150) % 30).astype(str)
    assert make_dataset(table, y).task == "classification"
    assert make_dataset(table, y, task="regression").y.tolist() == list(range(30)) * 5


@every_form
@pytest.mark.parametrize(
    ("cell", "seconds", "origin"),
    [
        (date(2021, 3, 1), MARCH, Origin.DATE),
        (datetime(2021, 3, 1, 0, 0, 7), MARCH + 7, Origin.DATE),
        (datetime(2021, 3, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo")), MARCH, Origin.DATE),
        ("2021-03-01", MARCH, Origin.DATE | Origin.TEXT),
        ("2021-03", MARCH, Origin.DATE | Origin.TEXT),
        ("2021-03-01T09:00:00.500000000+09:00", MARCH + 0.5, Origin.DATE | Origin.TEXT),
        (time(1, 2, 3), 3723, Origin.DURATION),
        (timedelta(days=1), 86400, Origin.DURATION),
    ],
    ids=str,
)
def test_dates_and_times_are_seconds(form, cell, seconds, origin):
    table = read_table(form([cell, None]))
    np.testing.assert_array_equal(table.column(0), [seconds, np.nan])
    assert table.origins == [origin]
    assert not table.quantities()[0]


def test_a_period_is_its_start():
    table = read_table(pd.DataFrame({"n": 1, "a": pd.PeriodIndex(["2021-03", None], freq="M")}))
    np.testing.assert_array_equal(table.column(1), [MARCH, np.nan])
    assert table.take_columns(np.array([False, True])).came_from(Origin.DATE).tolist() == [True]


def test_the_hour_that_the_clocks_repeat_keeps_its_order():
    hours = pd.date_range("2021-10-31", periods=5, freq="h", tz="Europe/Berlin")
    assert np.diff(read_table(pd.DataFrame({"a": hours})).column(0)).tolist() == [3600] * 4


def test_ordered_categories_are_ranks_in_every_library():
    order, cells = ["low", "middle", "high"], ["high", "low", None]
    ordered = pd.DataFrame({"a": pd.Categorical(cells, order, ordered=True)})
    arrow = pa.Table.from_pandas(ordered)
    enum = pl.DataFrame({"a": pl.Series(cells, dtype=pl.Enum(order))})
    for X in (ordered, enum, arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        table = read_table(X)
        np.testing.assert_array_equal(table.column(0), [2, 0, np.nan])
        assert not table.categorical[0]
        assert table.codebook(0) == order


def test_integers_of_128_bits_are_numbers():
    values = pl.Series(np.arange(40) % 4, dtype=pl.Int128)
    X = pl.DataFrame({"noise": np.arange(40) % 3, "wide": values})
    with pytest.warns(UserWarning, match="'wide' alone nearly determines"):
        selector = RankSelector("pearson", k=1, task="regression").fit(X, values)
    assert selector.scores_[1] == pytest.approx(1)
    assert selector.transform(X)[:, -1].tolist() == values.to_list()
    assert selector.set_output(transform="pandas").transform(X).wide.tolist() == values.to_list()


LABELS = [["a", "b"], ["a"], []] * 4


@pytest.mark.parametrize(
    "y",
    [LABELS, list(map(set, LABELS)), pd.Series(LABELS), pl.Series(LABELS), pl.DataFrame([LABELS])],
    ids=lambda y: type(y).__name__,
)
def test_lists_of_labels_are_refused_with_the_remedy(y):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        SubsetSelector().fit(np.eye(12), y)


def test_tuples_name_the_columns_of_a_multi_index():
    values = np.random.default_rng(0).normal(size=(80, 4))
    X = pd.DataFrame(values, columns=pd.MultiIndex.from_product([["a", "b"], ["min", "max"]]))
    selector = SubsetSelector(
        "linear", exclude=[("a", "min")], include=("b", "max"), costs={("a", "max"): 2}, max_cost=9
    )
    assert kept(selector.fit(X, values[:, 0] + 3 * values[:, 1]))[0] == 1
    assert selector.support_[3]
