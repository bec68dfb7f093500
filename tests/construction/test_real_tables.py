"""Features of categories, dates and series are right by pandas, and leak nothing."""

import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featwalk import InputError
from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk.construction import FeatureSearch
from featwalk.construction._expressions import Expression, apply, as_text, number
from featwalk.construction._features import FeatureSet
from featwalk.construction._values import Learning, Order

pytestmark = pytest.mark.filterwarnings("ignore::featwalk._utils.checks.FeatwalkWarning")

N = 480
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
SHOP, KIND = RNG.integers(0, 5, size=(2, N))
SALES = pd.DataFrame(
    {"shop": [f"s{i}" for i in SHOP], "kind": [f"k{i}" for i in KIND], "price": RNG.normal(size=N)}
)
SOLD = RNG.normal(size=(5, 5))[SHOP, KIND] + 0.2 * NOISE
TEXT = {name: Expression("text", value=name) for name in ("shop", "kind")}
LOOKUPS = [
    apply("target_mean", TEXT["shop"], TEXT["kind"], value=(0, None)),
    apply("frequency", TEXT["shop"]),
    apply("group_mean", TEXT["kind"], value=("price", ())),
]


def linear(**settings):
    return FeatureSearch("linear", random_state=0, **settings)


def learned(expressions, X, y, **by_row):
    """The features as they are fitted on all the rows, and their values on those rows."""
    table = read_table(X)
    data = make_dataset(table, y, **by_row)
    source = Learning(table, Order(), data, data.given_rows, np.arange(data.n_rows), seed=0)
    features = FeatureSet.learned([], expressions, source)
    return features, pd.DataFrame(features.values(source))


@pytest.fixture(scope="module")
def crossed():
    search = linear()
    return search, search.fit_transform(SALES, SOLD)


def test_a_cross_is_found_and_is_out_of_fold_on_the_training_rows(crossed):
    search, training = crossed
    name = "target_mean(shop;kind)"
    assert search.inputs_[name] == ["shop", "kind"]
    in_sample = search.transform(SALES)[name]
    assert np.mean((training[name] - SOLD) ** 2) > 1.05 * np.mean((in_sample - SOLD) ** 2)


def test_one_row_gets_what_it_gets_in_a_batch_and_a_new_category_the_mean(crossed):
    search, _ = crossed
    rows = SALES[:4].assign(shop=["s1", "new", None, "s0"])
    batch = search.transform(rows)
    assert pd.concat([search.transform(rows[i : i + 1]) for i in range(4)]).equals(batch)
    assert batch.iloc[1:3, -1].tolist() == pytest.approx([SOLD.mean()] * 2)


def test_lookups_agree_with_pandas_under_weights():
    weights = RNG.uniform(0.5, 1.5, N)
    rows = SALES.assign(w=weights / weights.mean())
    rows = rows.assign(wy=rows.w * SOLD, wp=rows.w * rows.price)
    cell, shop, kind = (
        rows.groupby(by)[["w", "wy", "wp"]].transform("sum")
        for by in (["shop", "kind"], "shop", "kind")
    )
    expected = [(cell.wy + 10 * rows.wy.mean()) / (cell.w + 10), shop.w / N, kind.wp / kind.w]
    features, _ = learned(LOOKUPS, SALES, SOLD, sample_weight=weights)
    assert list(features.features) == [
        "target_mean(shop;kind)",
        "frequency(shop)",
        "mean(price|kind)",
    ]
    assert np.allclose(features.transform(SALES), np.column_stack(expected))


@settings(max_examples=6)
@given(st.integers(0, N - 1), st.booleans())
def test_no_row_sees_its_own_target_or_its_groups(row, has_groups):
    groups = np.arange(N) // 8 if has_groups else None
    is_changed = groups == groups[row] if has_groups else np.arange(N) == row
    before, after = (
        learned(LOOKUPS[:1], SALES, y, groups=groups)[1] for y in (SOLD, SOLD + 100 * is_changed)
    )
    assert before[is_changed].equals(after[is_changed])
    assert not before.equals(after)


@settings(max_examples=4)
@given(st.integers(5, 50))
def test_no_row_sees_a_later_one(now):
    time = np.random.default_rng(now).integers(0, 60, N)
    is_later = time > now
    altered = SALES.copy()
    altered.loc[is_later] = ["s0", "k0", 99.0]
    before = learned(LOOKUPS, SALES, SOLD, time=time)[1]
    after = learned(LOOKUPS, altered, SOLD + 100 * (time >= now), time=time)[1]
    assert np.allclose(before[~is_later], after[~is_later], equal_nan=True)
    assert before[~is_later].notna().any(axis=None)


def test_categories_are_found_again_when_they_come_as_numbers_or_booleans():
    fitted = pd.DataFrame({"shop": pd.Categorical(SHOP), "kind": pd.Categorical(KIND > 2)})
    features, _ = learned(LOOKUPS[:1], fitted, SOLD)
    plain = pd.DataFrame({"shop": SHOP.astype(float), "kind": KIND > 2})
    assert features.transform(plain).equals(features.transform(fitted))


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (pd.Categorical([1020, 7]), pd.Categorical([1020.0, 7.0])),
        (["1020.0", "7.0"], ["1020", "7"]),
        (["yes", "no"], [True, False]),
        (["1020", "7", "other"], [1020.0, 7.0]),
    ],
)
def test_a_category_is_found_in_another_spelling(fitted, new):
    X = pd.DataFrame({"shop": fitted}).iloc[[0, 0, 0, 1, 1, -1]]
    features, expected = learned(LOOKUPS[1:2], X.astype("category"), NOISE[:6])
    found = features.transform(pd.DataFrame({"shop": new}))
    assert found.to_numpy().tolist() == expected.iloc[[0, 3]].to_numpy().tolist()


def test_numbers_that_are_text_are_read_alone_as_in_fit():
    X = pd.DataFrame({"a": ["3,141", "unknown", *(f"{each},5" for each in range(30))]})
    features, _ = learned([apply("abs", number("a"))], X, NOISE[:32])
    assert FeatureSet.from_data(json.loads(json.dumps(features.as_data()))) == features
    alone = [features.compute(X[row : row + 1])["abs(a)"][0] for row in range(3)]
    np.testing.assert_equal(alone, [3.141, np.nan, 0.5])
    assert features.compute(pd.DataFrame({"a": [2.125]}))["abs(a)"] == 2.125


def test_a_code_for_missing_stays_missing_on_new_rows():
    a, b = np.random.default_rng(1).uniform(1, 9, size=(2, N))
    X = pd.DataFrame({"a": np.where(np.arange(N) % 40 == 0, -9999, a), "b": b})
    search = linear(max_new_features=1).fit(X, a / b + 0.1 * NOISE)
    new = search.transform(pd.DataFrame({"a": [-9999, np.nan], "b": [2.0, 2.0]}))["a/b"]
    assert new[0] == new[1] > 0


def test_dates_give_their_difference_and_their_parts():
    ordered = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D")
    wait = RNG.integers(1, 30, N)
    X = pd.DataFrame({"ordered": ordered, "shipped": ordered + pd.to_timedelta(wait, "D")})
    X["price"] = SALES.price
    search = linear(max_new_features=3).fit(X, wait + 8 * (ordered.day_of_week == 2) + NOISE)
    assert "target_mean(weekday(ordered))" in search.inputs_
    assert not search.support_[:2].any()  # A model would refuse them.
    assert search.transform(X.astype(str))["days(shipped-ordered)"].tolist() == wait.tolist()


def test_a_duration_is_remembered_for_sql():
    X = pd.DataFrame({"wait": pd.to_timedelta(SHOP, "h"), "price": NOISE})
    features, _ = learned([apply("ratio", number("price"), number("wait"))], X, SOLD)
    assert features.as_data()["durations"] == ["wait"]


def test_every_column_of_dates_is_built_on():
    days = np.random.default_rng(3).integers(0, 900, size=(200, 7))
    X = pd.DataFrame(np.datetime64("2020-01-01") + days, columns=list("abcdefg"))
    search = linear(operations=["dates"]).fit(X.assign(price=NOISE[:200]), days[:, 6] + 0.5)
    assert search.features_[0]["name"] == "seconds(g)"


@given(st.datetimes(pd.Timestamp("1700-01-01"), pd.Timestamp("2200-01-01")))
def test_the_parts_of_a_date_agree_with_pythons(moment):
    moment = moment.replace(microsecond=0)
    expected = {
        **{part: getattr(moment, part) for part in ("year", "month", "day", "hour")},
        "weekday": moment.isoweekday(),
        "day_of_year": moment.timetuple().tm_yday,
    }
    features = FeatureSet([], {op: apply(op, Expression("date", value="d")) for op in expected})
    known, missing = features.transform(pd.DataFrame({"d": [moment, None]})).to_numpy()
    assert known.tolist() == list(expected.values())
    assert np.isnan(missing).all()


LOG = pd.DataFrame({"machine": list("abcd") * 120, "hour": np.arange(N) // 4, "load": NOISE})
EARLIER = LOG.groupby("machine")["load"].shift(2)
HEAT = EARLIER.fillna(0) + 0.1 * RNG.normal(size=N)


@pytest.mark.parametrize("by_row", [{}, {"groups": "machine"}], ids=["found unit", "given unit"])
def test_a_lag_stays_within_its_unit_in_a_shuffled_panel(by_row):
    log = LOG.sample(frac=1, random_state=0)
    search = linear().fit(log, HEAT[log.index], time="hour", **by_row)
    assert search.inputs_["lag(load;2)"] == ["load", "hour", "machine"]
    lagged = search.transform(log)["lag(load;2)"].sort_index()
    assert lagged[8:].equals(EARLIER[8:].rename(lagged.name))
    with pytest.warns(UserWarning, match="too little history.*take their training mean"):
        search.transform(LOG[-4:])


@pytest.mark.parametrize("by_row", [{}, {"groups": "machine"}], ids=["found unit", "given unit"])
def test_lags_go_by_the_time_and_the_unit_and_not_by_columns_that_follow_them(by_row):
    lookalikes = pd.DataFrame({"size": [2.5, 1.5, 9.5, 4.5] * 120, "meter": LOG.hour**2})
    search = linear(operations=["history"]).fit(lookalikes.join(LOG), HEAT, time="hour", **by_row)
    assert search.inputs_["lag(load;2)"] == ["load", "hour", "machine"]


def test_a_window_is_found_in_one_series_whose_time_is_no_column():
    X = LOG[["load"]]
    smooth = X.load.rolling(7).mean()
    search = linear().fit(X, smooth.fillna(0) + 0.05 * HEAT, time=np.arange(N))
    assert np.allclose(search.transform(X)["mean(load;7)"][6:], smooth[6:])


def test_no_lag_is_built_unless_the_order_is_given_and_can_be_found_again():
    X, y = LOG[["load"]], LOG.load.shift(1).fillna(0)
    assert linear().fit(X, y).features_ == []
    assert linear().fit(X[::-1], y[::-1], time=np.arange(N)[::-1]).features_ == []


def formulas():
    leaves = st.sampled_from([number("a"), number("b"), apply("hinge", number("a"))])
    pairs = st.sampled_from(["sum", "difference", "product", "ratio"])
    functions = st.sampled_from(["square", "abs", "log1p", "sqrt"])
    return st.recursive(
        leaves,
        lambda inner: st.builds(apply, pairs, inner, inner) | st.builds(apply, functions, inner),
        max_leaves=5,
    )


@given(formulas())
def test_a_name_is_the_formula_of_its_values(expression):
    X = pd.DataFrame({"a": [0.3, 2.9, 7.1], "b": [1.7, 0.6, 4.3]})
    values = FeatureSet([], {"f": expression}).compute(X)["f"]
    python = as_text(expression, with_guards=False).replace("^", "**").replace(";", ",")
    known = {"log": np.log, "sqrt": np.sqrt, "max": np.maximum, **X}
    with np.errstate(all="ignore"):
        expected = np.asarray(eval(python, known))
    assert np.allclose(values[~np.isnan(values)], expected[~np.isnan(values)])


def test_what_is_undefined_is_missing():
    a, b = number("a"), number("b")
    formulas = {"ratio": apply("ratio", a, b), "log": apply("log", b), "huge": apply("square", a)}
    assert (
        FeatureSet([], formulas)
        .transform(pd.DataFrame({"a": [1e30], "b": [0]}))
        .isna()
        .all(axis=None)
    )


def test_features_come_back_whole_from_json():
    features, _ = learned(LOOKUPS, SALES.assign(shop=SALES.shop.mask(SHOP == 0)), SOLD)
    assert FeatureSet.from_data(json.loads(json.dumps(features.as_data()))) == features


@pytest.mark.parametrize(
    "change",
    [
        {"op": "eval"},
        {"op": "log"},
        {"args": []},
        {"value": "x"},
        {"table": [["s0", 1.0]]},
        {"table": [["s0", "k0", float("nan")]]},
        {"default": None},
    ],
    ids=str,
)
def test_damaged_features_are_refused(change):
    data = deepcopy(learned(LOOKUPS[:1], SALES, SOLD)[0].as_data())
    data["features"][0]["expression"] |= change
    with pytest.raises(InputError, match="damaged"):
        FeatureSet.from_data(data)
