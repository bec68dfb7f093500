import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, recall_score

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table

ROWS = np.arange(210)
DAYS = [dt.datetime(2024, 3, 1), None, dt.datetime(2023, 12, 31)]


@pytest.mark.parametrize(
    ("y", "options", "task"),
    [
        (ROWS % 20, {}, "classification"),
        (ROWS % 21, {}, "regression"),
        (ROWS % 2 * 1.0, {}, "classification"),
        (ROWS % 2 * 0.5, {}, "regression"),
        (ROWS % 2 > 0, {}, "classification"),
        ((ROWS % 30).astype(str), {}, "classification"),
        (pd.Series(ROWS % 30, dtype="category"), {}, "classification"),
        (ROWS % 2, {"estimator": Ridge()}, "regression"),
        (ROWS % 30, {"estimator": LogisticRegression()}, "classification"),
        (ROWS % 5, {"scoring": "r2"}, "regression"),
        (ROWS % 30, {"scoring": "accuracy"}, "classification"),
        (ROWS % 5, {"scoring": make_scorer(mean_absolute_error)}, "regression"),
        (ROWS % 30, {"scoring": make_scorer(recall_score, average="macro")}, "classification"),
        (ROWS % 5, {"task": "regression"}, "regression"),
    ],
)
def test_the_task_is_inferred(y, options, task):
    assert make_dataset(read_table(ROWS[:, None]), y, **options).task == task


@pytest.mark.parametrize(
    ("counts", "task"),
    [
        # The grades of student_grades (Cortez and Silva 2008), with a bump at zero.
        ([15, 1, 1, 3, 10, 35, 35, 97, 104, 72, 82, 63, 49, 36, 29, 15, 2], "regression"),
        ([2, 9, 20, 31, 40, 52, 38, 33, 18, 7, 3], "regression"),
        ([2, 9, 20, 31, 52, 38, 33, 18, 7, 3], "classification"),  # Too few to tell.
        ([245, 44, 15, 15, 13, 25, 3, 2, 9, 50, 4, 5, 22], "classification"),  # arrhythmia's.
        ([90, 70, 55, 41, 33, 28, 20, 14, 9, 7, 5], "classification"),  # Numbered by size.
        ([45, 46, 47, 48, 49, 50, 49, 48, 47, 46, 45], "classification"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_a_few_whole_numbers_are_grades_if_their_frequencies_are_bell_shaped(counts, task):
    y = np.repeat(np.arange(len(counts)), counts)
    assert make_dataset(read_table(y[:, None]), y).task == task


@pytest.mark.parametrize(
    ("column", "is_categorical"),
    [
        (pd.Series([7, None, 2], dtype="Int64"), False),
        (pd.Series([True, None, False], dtype="boolean"), False),
        (pd.Series([7.5, None, 2], dtype=object), False),
        (pd.Series([7, None, 2], dtype="category"), True),
        (pd.Series(["b", None, "a"]), True),
        (pd.Series(["b", pd.NA, "a"], dtype=object), True),
        (pd.Series(["7", None, "2"], dtype="string"), True),
        (pd.Series(DAYS), False),
        (pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"), False),
        (pd.Series(DAYS).dt.date, False),
        (pd.Series(DAYS) - DAYS[0], False),
        (pd.Series(DAYS).dt.to_period("M"), False),
        (pd.Series(["a", None, "z"], dtype=pd.CategoricalDtype(["z", "a"], ordered=True)), False),
        (pl.Series([7, None, 2]), False),
        (pl.Series([True, None, False]), False),
        (pl.Series([7, None, 2]).cast(pl.Decimal(5, 2)), False),
        (pl.Series(["b", None, "a"]), True),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), True),
        (pl.Series(DAYS), False),
        (pl.Series(DAYS).dt.date(), False),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_each_column_is_read_by_its_own_type(column, is_categorical):
    library = pd if isinstance(column, pd.Series) else pl
    table = read_table(library.DataFrame({"other": [1.5, 2.5, 3.5], "it": column}))
    high, gap, low = table.column(1)
    assert high > low
    assert np.isnan(gap)
    assert table.categorical.tolist() == [False, is_categorical]


def test_an_object_array_is_read_column_by_column():
    table = read_table(np.array([[1.5, "a", 3], [None, "b", 4]], object), [2])
    assert table.categorical.tolist() == [False, True, True]


def test_numbers_with_stray_text_are_not_taken_for_categories_in_silence():
    with pytest.warns(UserWarning, match=r"'age' is mostly numbers but also holds '-'"):
        read_table(pd.DataFrame({"age": [*map(str, range(50)), "-"]}))


def test_groups_may_be_dates():
    days = np.datetime64("2024-01-01") + ROWS % 3
    assert (make_dataset(read_table(ROWS[:, None]), ROWS % 2, groups=days).groups == ROWS % 3).all()
