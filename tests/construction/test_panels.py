"""Lags and windows in a log of many units."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from featwalk import InputError, SubsetSelector, assess
from featwalk.construction import CandidateFeatures


def fleet(n_machines=6, n_hours=60):
    """In the order of time, so that neighbouring rows are of different machines."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "machine": np.tile([f"m{each}" for each in range(n_machines)], n_hours),
            "hour": np.repeat(pd.date_range("2024-01-01", periods=n_hours, freq="h"), n_machines),
            "load": rng.normal(size=n_machines * n_hours),
        }
    )


def history(**changes):
    settings = {"lags": [2], "windows": [3], "unit": "machine", "time": "hour", **changes}
    return CandidateFeatures(max_formulas=0, **settings)


def test_they_are_those_of_pandas_by_unit_whatever_the_order_of_the_rows():
    log = fleet()
    made = history().fit_transform(log.sample(frac=1, random_state=0)).sort_index()
    loads = log.groupby("machine")["load"]
    assert list(made) == [*log, "lag(load;2)", "mean(load;3)", "std(load;3)"]
    np.testing.assert_array_equal(made["lag(load;2)"], loads.shift(2))
    np.testing.assert_allclose(
        made["mean(load;3)"], loads.rolling(3).mean().droplevel(0).sort_index()
    )


def test_later_rows_change_nothing():
    log = fleet()
    changed = log.assign(load=log["load"].where(log.index < 180, 99.0))
    before, after = (history(bands=1).fit_transform(each)[:180] for each in (log, changed))
    pd.testing.assert_frame_equal(before, after)


def test_nothing_is_built_on_the_unit_or_the_time():
    X = np.column_stack([np.arange(40) % 2, np.arange(40), np.linspace(1, 2, 40)])
    names = CandidateFeatures(lags=[1], unit=0, time=1).fit(X).get_feature_names_out()
    assert all("x0" not in name and "x1" not in name for name in names[3:])
    assert "lag(x2;1)" in names


def test_rows_with_too_little_history_draw_a_warning():
    log = fleet()
    with warnings.catch_warnings(action="error"):
        fitted = history().fit(log)
        fitted.transform(log)
    with pytest.warns(UserWarning, match="6 of 6 rows came with too little history"):
        fitted.transform(log[-6:])
    with pytest.warns(UserWarning, match="1 of 1 row came"):
        history(unit=None, time=None).fit(log).transform(log[-1:])


@pytest.mark.parametrize(
    ("changes", "log", "message"),
    [
        ({"unit": None}, fleet(), "repeats a time.*unit="),
        ({"unit": "engine"}, fleet(), "unit names 'engine'"),
        ({}, fleet().assign(machine=[None] + ["m"] * 359), "unit.*is empty in 1 row"),
        ({}, fleet().assign(hour="noon"), "time must hold numbers or dates"),
    ],
)
def test_an_unknown_order_is_refused(changes, log, message):
    with pytest.raises(InputError, match=message):
        history(**changes).fit(log)


@pytest.mark.parametrize("folds", ["grouped", "in time order"])
def test_a_planted_lag_is_found_in_either_kind_of_fold(folds):
    log = fleet()
    y = log.groupby("machine")["load"].shift(2).fillna(0)
    log["hour"] = np.arange(len(log))  # It now looks like an identifier, and is still needed.
    options = {"groups": log["machine"]} if folds == "grouped" else {"cv": TimeSeriesSplit(3)}
    steps = make_pipeline(history(), SubsetSelector("linear"))
    assessment = assess(steps, log, y, random_state=0, evidence=False, **options)
    assert assessment.selected == ["lag(load;2)"]
    assert assessment.score > -0.01
