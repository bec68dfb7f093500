"""Constructed features against the raw table, and a forecast against its last value."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from tables import frame

from featwalk import InputError, RankSelector, SubsetSelector, assess
from featwalk.construction import CandidateFeatures, FeatureSearch
from featwalk.objectives import Linear

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOLDS = KFold(2, shuffle=True, random_state=0)
MSE = {"cv": FOLDS, "scoring": "neg_mean_squared_error"}
PRODUCTS = CandidateFeatures(functions=(), pairs=("product",))


def product_table(n_rows=240, *, strength=1):
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(n_rows, 4)))
    return X, strength * X.x0 * X.x1 + X.x2 + 0.3 * rng.normal(size=n_rows)


def assessed(selector, X, y, evidence=False, **options):
    return assess(selector, X, y, evidence=evidence, random_state=0, **{"cv": FOLDS} | options)


def best(k):
    return SelectKBest(f_regression, k=k)


def search(**settings):
    return FeatureSearch("linear", max_new_features=2, random_state=0, **settings)


@pytest.mark.parametrize(
    ("step", "k", "verdict", "advice"),
    [
        (PRODUCTS, 2, "better", "Use 1 new feature and 1 of 4 raw columns"),
        (PCA(2), 1, "keep_everything", "Keep the raw columns"),
    ],
    ids=["beside the raw columns", "in their place"],
)
def test_a_pipeline_is_compared_with_the_raw_table(step, k, verdict, advice):
    X, y = product_table(strength=1 if step is PRODUCTS else 0)
    model = LinearRegression()
    found = assessed(make_pipeline(step, best(k)), X, y, estimator=model, **MSE)
    raw = cross_val_score(model, X, y, **MSE).mean()
    own = cross_val_score(make_pipeline(step, best(k), model), X, y, **MSE).mean()
    assert (found.raw_score, found.raw_gain) == pytest.approx((raw, own - raw))
    assert found.raw_gain_interval[0] < found.raw_gain < found.raw_gain_interval[1]
    assert (found.verdict, found.summary.partition(":")[0]) == (verdict, advice)


def test_a_large_gain_has_a_sound_interval_and_its_inputs_are_not_called_noise():
    X, y = product_table(strength=10)
    found = assessed(make_pipeline(PRODUCTS, best(1)), X, y, estimator=LinearRegression(), **MSE)
    assert found.columns["status"][:4].tolist() == ["input", "input", "dropped", "dropped"]
    assert "you also need 'x0', 'x1'." in found.summary
    figures = re.search(
        r"difference (\S+), 95% confidence interval (\S+) to (\S+)\)", found.summary
    )
    ours, raw = np.sqrt([-found.score, -found.raw_score])
    # RMSEs differ by the difference of their squares, over their sum.
    ends = [-each / (ours + raw) for each in reversed(found.raw_gain_interval)]
    assert list(map(float, figures.groups())) == pytest.approx([ours - raw, *ends], abs=0.06)


def test_beating_all_the_constructed_columns_is_no_gain_over_the_raw_ones():
    X, y = product_table(100, strength=0)
    steps = make_pipeline(CandidateFeatures(max_formulas=40), best(1))
    found = assessed(steps, X, y, estimator=LinearRegression())
    assert found.score > 0.5 * found.all_features_score
    assert (found.verdict, found.selected) == ("as_good", ["x2"])
    assert found.summary.startswith("No new feature clearly helps")


def test_the_raw_table_lacks_what_is_excluded_and_has_the_pipelines_imputation():
    X, y = product_table()
    X.loc[::7, "x0"] = np.nan
    imputer, model = SimpleImputer().set_output(transform="pandas"), LinearRegression()
    steps = make_pipeline(imputer, PRODUCTS, SubsetSelector("linear", exclude=["x2"]))
    expected = cross_val_score(make_pipeline(imputer, model), X.drop(columns="x2"), y, **MSE)
    assert assessed(steps, X, y, estimator=model).raw_score == pytest.approx(expected.mean())


def test_a_model_that_cannot_take_the_raw_table_leaves_no_raw_score():
    X, y = product_table()
    X.loc[::7, "x0"] = np.nan
    steps = make_pipeline(SimpleImputer(), PCA(3), best(2))
    found = assessed(steps, X, y, estimator=LinearRegression())
    assert np.isnan([found.raw_score, found.raw_gain]).all()
    assert "fails on the raw table" in found.summary


def test_a_target_encoding_does_not_leak_into_the_evidence():
    """From all the rows, the mean of each pair of rows would explain half of this noise."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": np.arange(200) // 2, "kind": ["rare", *"ab" * 99, "a"]}).astype(str)
    encode = make_column_transformer(
        (TargetEncoder(smooth=0), ["shop"]),
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]),  # One fold lacks a column.
    )
    steps = make_pipeline(encode, best(1))
    found = assessed(
        steps, X, rng.normal(size=200), True, estimator=Linear(), keep_identifiers=True
    )
    assert found.selected == ["targetencoder__shop"]
    assert found.new_features["gain"][0] < 0


@pytest.fixture(scope="module")
def searched():
    X, y = product_table()
    return assessed(search(), X.assign(row_id=np.arange(len(X))), y, evidence=True)


def test_a_search_is_scored_as_a_cross_validated_pipeline():
    X, y = product_table()
    model = LinearRegression()
    found = assessed(search(), X, y, estimator=model)
    np.testing.assert_allclose(
        found.fold_scores, cross_val_score(make_pipeline(search(), model), X, y, **MSE), rtol=1e-3
    )
    assert found.raw_score == pytest.approx(cross_val_score(model, X, y, **MSE).mean())


@pytest.mark.usefixtures("no_charts")
def test_each_new_feature_has_its_formula_and_its_gain(searched):
    features = pd.DataFrame(searched.new_features)
    first = features.iloc[0]
    assert (searched.verdict, set(first.inputs), first.frequency) == ("better", {"x0", "x1"}, 1)
    assert first.gain == pytest.approx(1, abs=0.3)  # The variance of the product.
    assert (
        dict(zip(*map(searched.columns.get, ("name", "status")), strict=True))["row_id"]
        == "identifier"
    )
    assert searched.sizes["raw_gain"] == pytest.approx(searched.sizes["score"] - searched.raw_score)
    assert json.loads(json.dumps(searched.to_dict(), allow_nan=False))["raw_score"] < 0
    table = unescape(searched.to_html()).partition('id="new-features"')[2].partition("</table>")[0]
    assert first.formula in table
    shown = float(re.search(r"<td>\+([\d.]+) ±", table)[1])
    assert shown == pytest.approx(np.hypot(1, 0.3) - 0.3, abs=0.15)  # In the RMSE.


def test_a_search_resumes_and_does_not_depend_on_n_jobs_or_on_a_refit(searched, tmp_path):
    X, y = product_table()
    X = X.assign(row_id=np.arange(len(X)))
    first = assessed(search(), X, y, True, checkpoint=tmp_path, n_jobs=2)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[: 2 * file.stat().st_size // 3])
    resumed = assessed(search(), X, y, True, checkpoint=tmp_path)
    held = assessed(search().fit(X, y), X, y, True, refit=False)
    assert first.to_dict() == resumed.to_dict() == held.to_dict() == searched.to_dict()


def test_a_search_on_noise_gains_nothing():
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(200, 4))).assign(city=rng.choice(list("abcdefghijklmnop"), 200))
    found = assessed(search(), X, rng.normal(size=200))
    assert (found.verdict, len(found.new_features["name"])) == ("no_signal", 0)
    assert found.raw_gain_interval[0] <= 0


def test_no_test_rows_target_reaches_a_searchs_lookups():
    """Shuffling the target among the test rows must move no prediction, not even a refit's."""
    rng = np.random.default_rng(1)
    city = rng.integers(20, size=600)
    X = pd.DataFrame({"x": rng.normal(2, 1, 600), "city": np.char.add("c", city.astype(str))})
    y = X.x.to_numpy() * rng.normal(size=20)[city] + 0.1 * rng.normal(size=600)
    train, test = np.flatnonzero(np.arange(600) % 3), np.arange(0, 600, 3)
    shuffled = y.copy()
    shuffled[test] = rng.permutation(y[test])
    fitted = search().fit(X, y)
    assert "target_mean" in str(fitted.features_)

    def size_of_predictions(model, X, y):
        return np.mean(model.predict(X) ** 2)

    options = {"cv": [(train, test)], "refit": False, "scoring": size_of_predictions}
    one, other = (assessed(fitted, X, each, True, **options) for each in (y, shuffled))
    np.testing.assert_array_equal(one.predictions, other.predictions)
    assert one.new_features["gain"].max() > 0.1
    np.testing.assert_allclose(one.new_features["gain"], other.new_features["gain"])


@pytest.mark.parametrize("place", ["first", "last"])
def test_a_pipeline_may_hold_a_search(place):
    steps = (search(), best(2)) if place == "first" else (SimpleImputer(), search())
    X, y = product_table()
    found = assessed(make_pipeline(*steps), X.set_axis(list("abcd"), axis=1), y)
    assert (found.verdict, set(found.new_features["inputs"][0])) == ("better", {"a", "b"})
    assert found._details["evaluation model"] == "ridge regression"


def test_a_pipeline_that_ends_in_a_model_is_told_what_to_pass():
    with pytest.raises(InputError, match=r"estimator=pipeline\[-1\]"):
        assess(make_pipeline(search(), LinearRegression()), *product_table())


def sales():
    """Each shop's sales of each item wander at random, and the rows come in any order."""
    rng = np.random.default_rng(0)
    log = pd.MultiIndex.from_product(
        [range(60), ["north", "south"], [1, 2, 3]], names=["day", "shop", "item"]
    ).to_frame(index=False)
    log["step"], log["noise"] = rng.normal(size=(2, 360))
    log["sales"] = log.groupby(["shop", "item"]).step.cumsum()
    log["before"] = log.groupby(["shop", "item"]).sales.shift()
    return log.sample(frac=1, random_state=0)


def test_a_panels_units_are_found_and_a_model_behind_the_last_value_is_called_so():
    log = sales()
    found = assessed(
        ["noise"], log[["shop", "item", "noise"]], log.sales, cv=2, time=log.day, estimator=Linear()
    )
    assert found.last_value_score == pytest.approx(-np.mean(log.step[log.day >= 20] ** 2))
    assert found.last_value_gain_interval[1] < 0
    assert (
        "does not beat repeating the target's last value in each 'shop' and 'item'" in found.summary
    )
    assert "last_value" in [warning["code"] for warning in found.warnings]


def test_a_model_ahead_of_the_last_value_draws_no_warning():
    log = sales().query("day > 0 and shop == 'north' and item == 1")
    found = assessed(
        ["step", "before"],
        log[["step", "before"]],
        log.sales,
        cv=2,
        time=log.day,
        estimator=LinearRegression(),
    )
    assert "The model beats repeating the target's last value (" in found.summary
    assert "last_value" not in [warning["code"] for warning in found.warnings]


def test_a_search_builds_lags_from_the_columns_that_are_named_as_time_and_groups():
    log = sales().assign(unit=lambda log: log.shop + log["item"].astype(str)).sort_index()
    log["y"] = log.groupby("unit").step.shift().fillna(0) + 0.1 * log.noise
    options = {"time": "day", "groups": "unit", "cv": 2}
    found = assessed(
        search(operations=["history"]), log[["day", "unit", "step", "y"]], "y", **options
    )
    assert "lag(step;1)" in found.selected
    assert found.columns["status"][:2].tolist() == ["input"] * 2  # They order the lag.
    assert not {"groups", "time_order"} & {warning["code"] for warning in found.warnings}


def test_the_last_value_follows_a_constructions_unit_and_time_in_grouped_folds():
    log = sales().query("shop == 'north'")
    lags = CandidateFeatures(functions=(), pairs=(), lags=[1], unit="item", time="day")
    steps = make_pipeline(lags, RankSelector("pearson", k=1))
    found = assessed(
        steps, log[["item", "day", "step"]], log.sales, cv=3, groups=log["item"], estimator=Linear()
    )
    assert found.last_value_score == pytest.approx(-np.mean(log.step[log.day > 0] ** 2))


@pytest.mark.parametrize("gap", [0, 3])
def test_the_last_value_of_classes_lies_before_the_folds_gap(gap):
    rng = np.random.default_rng(0)
    y = pd.Series(np.cumsum(rng.random(150) < 0.1) % 2)
    options = {"cv": TimeSeriesSplit(2, gap=gap), "scoring": "accuracy", "estimator": Linear()}
    found = assessed([0], rng.normal(size=(150, 2)), y, **options)
    assert found.last_value_score == pytest.approx((y == y.shift(gap + 1))[50:].mean())


@pytest.mark.parametrize("time", [None, np.arange(240) // 8], ids=["no order", "no series"])
def test_rows_that_are_no_series_have_no_last_value(time):
    X, y = product_table()
    X["code"] = np.random.default_rng(0).integers(1000, size=240)
    found = assessed([2], X, y, cv=2, time=time, estimator=Linear())
    assert np.isnan([found.last_value_score, found.raw_score]).all()
    assert list(found.scores[found.metric]) == ["selection", "all", "ranking", "none"]
