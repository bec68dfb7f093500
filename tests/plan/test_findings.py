"""What the one look at the data finds, and what it must leave alone. No model is fitted here."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.model_selection import KFold
from tables import shared_table

from featwalk._data.dataset import make_dataset
from featwalk._data.folds import make_folds
from featwalk._data.table import read_table
from featwalk._plan import Stated, make_plan
from featwalk._utils.checks import collecting_warnings

SEEDS = range(2)


class Look:
    def __init__(self, X, y, cv=None, **by_row):
        with collecting_warnings() as warned:
            data = make_dataset(read_table(X), y, **by_row)
            self.plan = make_plan(data, Stated.of_cv(data, cv))
        self.data = self.plan.data
        self.messages = {warning.code: str(warning) for warning in warned}
        self.codes = set(self.messages) - {"rare_classes"}
        self.left_out = data.table.column_names()[self.plan.left_out].tolist()
        self.folds = [
            [self.data.given_rows[side] for side in fold] for fold in make_folds(self.data, cv, 0)
        ]


def normal(rng, n_rows, n_columns=6):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def slow(rng, shape, memory=0.9):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=0)


# Time order


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["walks", "classes", "noisy", "one slow column"])
def test_rows_that_depend_on_their_neighbours_are_split_in_blocks(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = normal(rng, 400).cumsum(), rng.normal(size=400).cumsum()
    if kind == "classes":
        y = y > np.median(y)
    elif kind == "noisy":
        y = y / y.std() + 1.5 * rng.normal(size=400)
    elif kind == "one slow column":
        X, y = normal(rng, 400, 20).assign(w=slow(rng, 400)), slow(rng, 400)
    look = Look(X, y)
    assert look.codes == {"time_order"}
    assert all(np.count_nonzero(np.diff(test) > 1) < 8 for _, test in look.folds)


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize("spelled", [lambda dates: dates, lambda dates: dates.strftime("%Y-%m-%d")])
def test_a_date_becomes_the_time(order, spelled):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020", periods=300)
    rows = {"oldest first": np.arange(300), "newest first": np.arange(300)[::-1]}
    rows = rows.get(order, rng.permutation(300))
    look = Look(normal(rng, 300).assign(when=spelled(dates)).iloc[rows], slow(rng, 300)[rows])
    assert (look.codes, look.left_out) == ({"time_order"}, ["when"])
    assert all(rows[train].max() < rows[test].min() for train, test in look.folds)


def test_dates_in_the_index_become_the_time():
    rng = np.random.default_rng(0)
    rows = rng.permutation(300)
    X = normal(rng, 300).set_index(pd.date_range("2020", periods=300))
    look = Look(X.iloc[rows], slow(rng, 300)[rows])
    assert all(rows[train].max() < rows[test].min() for train, test in look.folds)


@pytest.mark.parametrize("by", [["date", "store"], ["store", "date"]])
def test_the_series_of_several_stores_are_tested_on_later_dates(by):
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([pd.date_range("2020", periods=80), list("abcdefghijkl")])
    X = normal(rng, 960).join(cells.to_frame(index=False, name=["date", "store"]))
    X = X.assign(y=slow(rng, (80, 12)).ravel()).sort_values(by)
    look = Look(X.drop(columns="y"), X.y)
    assert (look.codes, look.left_out) == ({"time_order"}, ["date"])
    assert all(X.date.iloc[train].max() < X.date.iloc[test].min() for train, test in look.folds)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_classes", [True, False])
@pytest.mark.parametrize(
    "by", [["y"], ["x0"], ["shop"], ["shop", "x0"], ["shop", "y"], ["size", "shop"], ["year"]]
)
def test_a_sorted_file_is_no_time_series(by, is_classes, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, 6, 500)
    X = normal(rng, 500).assign(shop=[f"s{each}" for each in shop], size=rng.integers(0, 4, 500))
    X = X.assign(x1=X.x0 + 0.2 * X.x1, x2=X.x0**2, year=rng.integers(1980, 2020, 500))
    y = X.x0 + shop % 3 + X["size"] + X.year / 10 + 0.5 * rng.normal(size=500)
    X = X.assign(y=y > y.median() if is_classes else y).sort_values(by)
    assert not Look(X.drop(columns="y"), X.y).codes


@pytest.mark.parametrize("seed", SEEDS)
def test_a_date_that_acts_as_a_feature_is_kept(seed):
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 20_000, 500)
    X = normal(rng, 500).assign(born=pd.Timestamp("1950") + pd.to_timedelta(days, "D"))
    assert not Look(X, (days / 5000) ** 2 + rng.normal(size=500)).codes


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_ordinary_tables_are_left_alone(name):
    assert not Look(*getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)).codes


@pytest.mark.parametrize("name", ["wall_following", "spambase", "ames_housing", "leaf_flavia"])
def test_public_tables(name):
    found = Look(*shared_table(name)).codes - {"copies", "category_codes"}
    assert found == ({"time_order"} if name == "wall_following" else set())


def test_given_times_and_groups_both_hold():
    rng = np.random.default_rng(0)
    time, groups = rng.integers(0, 50, 600), rng.integers(0, 12, 600)
    look = Look(normal(rng, 600).assign(t=time), rng.normal(size=600), time=time, groups=groups)
    assert (len(look.folds), look.left_out) == (5, ["t"])
    for train, test in look.folds:
        assert time[train].max() < time[test].min()
        assert not set(groups[train]) & set(groups[test])


def test_the_users_shuffled_folds_win_with_a_warning():
    rng = np.random.default_rng(0)
    cv = KFold(3, shuffle=True, random_state=0)
    look = Look(normal(rng, 300).cumsum(), rng.normal(size=300).cumsum(), cv=cv)
    assert np.array_equal(look.folds[0][1], next(cv.split(range(300)))[1])
    assert "shuffled folds of cv leak" in look.messages["time_order"]


@pytest.mark.parametrize("clock", ["a missing date", "timestamp", "calendar parts"])
def test_other_clocks_are_found(clock):
    rng = np.random.default_rng(0)
    X, y = normal(rng, 800), rng.normal(size=800).cumsum()
    dates = pd.Series(pd.date_range("2020", periods=800))
    rows = rng.permutation(800)
    if clock == "calendar parts":
        X, rows = X.assign(year=dates.dt.year, month=dates.dt.month, day=dates.dt.day), slice(None)
    elif clock == "timestamp":
        X["timestamp"] = 1.6e9 + 86_400 * np.arange(800)
    else:
        X["date"] = dates.mask(dates.index == 5)
    assert Look(X.iloc[rows], y[rows]).codes == {"time_order"}


def test_a_panel_of_few_years_is_tested_on_later_years():
    rng = np.random.default_rng(0)
    X = normal(rng, 450).assign(
        year=2000 + np.arange(450) // 30, country=pd.Categorical(np.arange(450) % 30)
    )
    look = Look(X, rng.normal(size=(15, 30)).cumsum(axis=0).ravel())
    assert all(X.year[train].max() < X.year[test].min() for train, test in look.folds)


def test_meters_that_only_rise_are_a_time_series():
    rng = np.random.default_rng(0)
    assert "time_order" in Look(normal(rng, 300).abs().cumsum(), rng.random(300).cumsum()).codes


def test_a_smooth_trend_is_tested_on_later_rows_and_keeps_its_date():
    rng = np.random.default_rng(0)
    X = normal(rng, 300).assign(date=pd.date_range("2020", periods=300))
    look = Look(X, np.arange(300) / 100 + rng.normal(size=300))
    assert (look.codes, look.left_out) == ({"time_order"}, [])


def test_a_file_sorted_by_the_hour_or_a_designed_experiment_is_no_time_series():
    rng = np.random.default_rng(0)
    hour = np.arange(480) // 20
    look = Look(
        normal(rng, 480).assign(hour=hour), 3.0 * np.isin(hour, [8, 17]) + rng.normal(size=480)
    )
    assert (look.data.is_ordered, look.left_out) == (False, [])
    design = np.array(list(product([-1.0, 1.0], repeat=7)))
    assert not Look(design, design @ [3, 2, 0, 1, 0, 0, 0] + rng.normal(size=128)).codes


# Groups


def patients(rng, n_patients=60, n_visits=6, between=1.0):
    patient = rng.permutation(np.repeat(np.arange(n_patients), n_visits))
    X = normal(rng, len(patient)) / 2 + rng.normal(size=(n_patients, 6))[patient]
    noise = np.sqrt(1 - between) * rng.normal(size=len(patient))
    return patient, X, np.sqrt(between) * rng.normal(size=n_patients)[patient] + noise


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("between", [1.0, 0.5])
@pytest.mark.parametrize(
    ("name", "is_text"),
    [("patient", True), ("SubjectID", False), ("id", False), ("c7", True), ("machine_id", False)],
)
def test_a_column_that_names_the_unit_becomes_the_groups(name, is_text, between, seed):
    patient, X, y = patients(np.random.default_rng(seed), between=between)
    look = Look(X.assign(**{name: [f"P{each}" for each in patient] if is_text else patient}), y)
    assert (look.codes, look.left_out) == ({"groups"}, [name])
    assert not any(set(patient[train]) & set(patient[test]) for train, test in look.folds)


def test_a_measure_that_is_fixed_for_each_unit_gives_the_groups_and_stays_a_feature():
    rng = np.random.default_rng(0)
    patient, X, y = patients(rng)
    look = Look(X.assign(height=rng.normal(170, 10, 60)[patient]), y)
    assert (look.codes, look.left_out) == ({"groups"}, [])
    assert not any(set(patient[train]) & set(patient[test]) for train, test in look.folds)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "n_shops"), [("shop_id", 12), ("shop_id", 150), ("c7", 12)])
def test_a_shops_id_is_a_feature(name, n_shops, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, n_shops, 1500)
    X = normal(rng, 1500).assign(**{name: pd.Categorical(shop)})
    X[["area", "staff", "rent"]] = rng.normal(size=(n_shops, 3))[shop]
    y = 2 * rng.normal(size=n_shops)[shop] + X.x0 + 0.5 * rng.normal(size=1500)
    assert not Look(X, y).codes


def test_a_number_that_decides_the_target_is_no_unit():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 400)
    X = normal(rng, 400).add(age / 5, axis=0).assign(patient_age=age)
    assert not Look(X, age > 50).codes
    assert not Look(X, np.sin(age / 10)).codes


def test_a_column_that_may_be_either_stays_a_feature_and_the_setting_is_named():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 80, 600)
    X = normal(rng, 600).assign(lot=pd.Categorical(level))
    look = Look(X, 2 * rng.normal(size=80)[level] + rng.normal(size=600))
    assert (look.codes, look.left_out, look.data.groups) == ({"possible_groups"}, [], None)
    assert "groups (--groups)" in look.messages["possible_groups"]


@pytest.mark.parametrize(("name", "n_units"), [("c7", 20), ("subject", 8)])
def test_a_few_large_units_are_groups_if_the_columns_mark_them(name, n_units):
    patient, X, y = patients(np.random.default_rng(0), n_units, n_visits=40, between=0.7)
    assert Look(X.assign(**{name: pd.Categorical(patient)}), y).left_out == [name]


@pytest.mark.parametrize("name", ["num_employee", "household_num"])
def test_a_count_of_people_is_no_unit(name):
    rng = np.random.default_rng(0)
    count = rng.integers(1, 15, 400)
    assert not Look(normal(rng, 400).assign(**{name: count}), count + rng.normal(size=400)).codes


# Identifiers


def test_an_id_is_found_among_copied_rows_and_a_swept_setting_is_none():
    rng = np.random.default_rng(0)
    X = normal(rng, 100).assign(order_id=range(100), temperature=range(100, 200))
    y = X.temperature / 20 + X.x0
    assert Look(X, y).left_out == ["order_id"]
    rows = np.r_[:100, :12]
    assert Look(X.iloc[rows], y.iloc[rows]).left_out == ["order_id"]


@pytest.mark.parametrize(
    ("name", "is_identifier"),
    [
        *[(name, True) for name in ("id", "order_no", "AccountNumber", "invoice number")],
        *[(name, False) for name in ("reynolds_number", "price_index", "population")],
    ],
)
def test_scattered_whole_numbers_are_an_identifier_only_by_their_name(name, is_identifier):
    rng = np.random.default_rng(0)
    X = normal(rng, 200).assign(**{name: rng.integers(1000, 900_000, 200)})
    assert Look(X, X.x0).left_out == [name] * is_identifier


def test_columns_of_ranks_are_no_identifiers():
    X = normal(np.random.default_rng(0), 200).rank()
    assert not Look(X, X.x0 + X.x1).codes


def test_one_shuffled_count_is_an_identifier_if_it_sorts_the_target():
    rng = np.random.default_rng(0)
    X = normal(rng, 200).assign(place=rng.permutation(200))
    assert Look(X, X.place / 50 + X.x0).left_out == []
    assert Look(X, X.place > 120).left_out == ["place"]


# Wild values


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("n_wild", "value"), [(1, 9999), (8, 9999), (3, 450.2), (40, -999)])
def test_wild_targets_are_left_out_and_named(n_wild, value, seed):
    rng = np.random.default_rng(seed)
    X = normal(rng, 300)
    y = (X.x0 + rng.normal(size=300)).to_numpy(copy=True)
    y[17 : 17 + n_wild] = value
    look = Look(X, y)
    assert set(range(300)) - set(look.data.given_rows) == set(range(17, 17 + n_wild))
    assert f"{float(value)} in row 17" in look.messages["wild_value"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "cause", ["flag", "threshold", "pair", "band", "level", "wild cell", "zeros"]
)
def test_large_targets_that_a_column_explains_are_signal(cause, seed):
    rng = np.random.default_rng(seed)
    X = normal(rng, 600).assign(flag=np.arange(600) % 200 == 7, kind=rng.permutation(600) % 40)
    is_large = {
        "flag": X.flag,
        "threshold": X.x1 > X.x1.quantile(0.99),
        "pair": (X.x1 > 1) & (X.x2 > 1),
        "band": X.x1.abs() < X.x1.abs().quantile(0.015),
        "level": X.kind == 3,
    }.get(cause, np.arange(600) == 5)
    X.loc[5, "x3"] = 500
    y = X.x0 + 1000 * is_large
    if cause == "zeros":
        y = (rng.random(600) < 0.02) * rng.uniform(900, 1100, 600)
    assert Look(X, y).data.n_rows == 600


@pytest.mark.parametrize("value", [9999, 700.5])
def test_an_id_or_a_date_explains_no_run_of_wild_targets(value):
    X = normal(np.random.default_rng(0), 300)
    y = X.x0.mask(X.index.isin(range(100, 108)), value)
    assert (
        Look(X.assign(id=range(300), date=pd.date_range("2020", periods=300)), y).data.n_rows == 292
    )


def test_a_heavy_tail_is_not_wild():
    looks = [
        Look(normal(rng, 1000, 2), np.exp(1.5 * rng.normal(size=1000)))
        for rng in map(np.random.default_rng, range(30))
    ]
    assert sum("wild_value" in look.codes for look in looks) <= 1


@pytest.mark.parametrize("code", [-9999, 999, -999.9, -3.4028235e38])
@pytest.mark.parametrize("n_cells", [1, 200])
def test_a_code_for_missing_is_taken_as_missing(code, n_cells):
    X = normal(np.random.default_rng(0), 300)
    y = X.x0.copy()
    X.loc[: n_cells - 1, "x0"] = code
    look = Look(X, y)
    assert np.isnan(look.data.table.column(0)).sum() == n_cells
    assert "in 'x0'" in look.messages["missing_code"]
    assert (X.x0 == code).sum() == n_cells


def test_a_price_of_999_is_a_price():
    rng = np.random.default_rng(0)
    X = normal(rng, 300).assign(price=rng.choice([199, 299, 499, 699, 999], 300))
    assert not Look(X, X.x0).codes


@pytest.mark.parametrize("cv", [2, 5])
@pytest.mark.parametrize("is_classes", [False, True])
def test_a_number_of_folds_keeps_copies_together_and_tests_every_row(cv, is_classes):
    X = normal(np.random.default_rng(0), 100)
    y = X.x0 > 0 if is_classes else X.x0
    rows = np.r_[:100, :100]
    folds = Look(X.iloc[rows], y.iloc[rows], cv=cv).folds
    assert [len(test) for _, test in folds] == [200 // cv] * cv
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(200))
    assert not any({*rows[train]} & {*rows[test]} for train, test in folds)
