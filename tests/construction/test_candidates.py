import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import periodogram
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import frame, mixed, planted

from featwalk import RankSelector, SubsetSelector
from featwalk.construction import CandidateFeatures

IN_TIME = {"max_formulas": 0, "lags": [1, 3], "windows": [4, 7], "bands": 2}


def built(X, y=None, **settings):
    return CandidateFeatures(**settings).set_output(transform="pandas").fit_transform(X, y)


@parametrize_with_checks([CandidateFeatures(max_formulas=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_name_is_the_formula_of_its_values():
    rng = np.random.default_rng(0)
    X = frame(
        np.column_stack([rng.uniform(1, 5, (50, 2)), rng.normal(size=50), rng.poisson(2, 50)])
    )
    out = built(X, functions=["log", "sqrt", "square", "abs"])
    assert {"x0", "log(x0+x1)", "log(1+x3)", "(x0-x2)^2", "x0/x1", "x3/x0", "abs(x2)"} < set(out)
    assert not {"log(x2)", "x0/x3", "abs(x0)"} & set(out)
    names = {**X, "log": np.log, "sqrt": np.sqrt}
    for name in out:
        np.testing.assert_allclose(out[name], eval(name.replace("^", "**"), names))


def test_a_linear_model_learns_xor_from_it():
    X = np.random.default_rng(0).normal(size=(300, 12))
    y = X[:, 3] * X[:, 8] > 0
    model = make_pipeline(
        CandidateFeatures(max_formulas=5), RankSelector("f-score", k=1), LogisticRegression()
    )
    assert cross_val_score(model, X, y, cv=2).mean() > 0.85  # Chance is 0.5.
    assert model.fit(X, y)[:-1].get_feature_names_out().tolist() == ["x3*x8"]


@pytest.mark.parametrize("name", ["x1/x3", "x3/x1", "log(x4-x0)"])
def test_the_order_of_the_columns_does_not_matter(name):
    X = frame(np.random.default_rng(0).uniform(0.1, 9, (300, 5)) + np.array([0, 0, 0, 0, 9]))
    steps = make_pipeline(CandidateFeatures(), RankSelector("pearson", k=1))
    assert steps.fit(X, X.eval(name)).get_feature_names_out().tolist() == [name]


def test_numbered_categories_stay_categories_for_the_selector():
    X = pd.DataFrame(planted(n_columns=2)[0]).astype({0: object})
    X[2] = pd.Categorical(np.arange(300) % 3)
    steps = make_pipeline(CandidateFeatures(), RankSelector("pearson", k=1))
    steps.fit(X, (X[2] == 1) + X[1] / 5)
    assert steps.get_feature_names_out().tolist() == ["x2"]
    assert "x0*x1" in steps[0].get_feature_names_out()


def test_without_a_target_the_cap_keeps_the_simplest():
    out = built(planted(n_columns=6)[0], max_formulas=10)
    assert out.shape[1] == 16
    assert out.columns[6:12].tolist() == [f"x{i}^2" for i in range(6)]


def test_a_wide_table_keeps_to_the_cap():
    assert built(*planted(20, 3000), pairs=["product"], functions=[], max_formulas=7).shape == (
        20,
        3007,
    )


def test_an_undefined_value_on_a_new_row_becomes_the_median():
    steps = CandidateFeatures(functions=["log"], pairs=[]).fit([[1], [np.e], [100]])
    np.testing.assert_allclose(steps.transform([[-1], [0], [np.nan], [1]])[:, 1], [1, 1, np.nan, 0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_other_columns_pass_through_to_a_selector(library):
    X, y = mixed()
    X = X.assign(day=pd.date_range("2024", periods=400)).set_axis(np.arange(400)[::-1] // 2)
    X = X if library == "pandas" else pl.from_pandas(X)
    steps = make_pipeline(
        CandidateFeatures(max_formulas=4, pca=1), SubsetSelector("cfs", search="forward")
    )
    assert "colour" in steps.set_output(transform=library).fit_transform(X, y).columns
    out = steps[0].transform(X)
    assert out[list(X.columns)].equals(X)
    assert not any("day" in name or "colour" in name for name in out.columns[6:])


def test_names_stay_distinct_and_odd_ones_are_quoted():
    X = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=["a", "b", "a+b"])
    assert built(X, functions=[], pairs=["sum"]).columns.tolist()[3:] == [
        "a+b'",
        "a+`a+b`",
        "b+`a+b`",
    ]


def test_components_are_scikit_learns():
    X = planted(n_columns=4)[0] * [1, 10, 100, 1000]
    out = built(X, max_formulas=0, pca=2, svd=1, nmf=1, clusters=2)
    assert out.columns[4:].tolist() == [
        "pca1",
        "pca2",
        "svd1",
        "nmf1",
        "distance(cluster1)",
        "distance(cluster2)",
    ]
    np.testing.assert_allclose(out[["pca1", "pca2"]], PCA(2).fit_transform(scale(X)), atol=1e-9)


def test_ordered_features_are_pandas_and_scipys():
    x = pd.Series(np.random.default_rng(0).normal(size=40))
    out = built(x.to_frame("x"), **IN_TIME, rolling=["mean", "std", "min", "max"])
    np.testing.assert_allclose(out["lag(x;3)"], x.shift(3))
    np.testing.assert_allclose(out["std(x;7)"], x.rolling(7).std(ddof=0))
    for statistic in ("mean", "min", "max"):
        np.testing.assert_allclose(out[f"{statistic}(x;4)"], x.rolling(4).agg(statistic))
    for name, window, band in (
        ("power(x;7;2..3)", 7, slice(2, 4)),
        ("power(x;4;2..2)", 4, slice(2, 3)),
    ):
        power = periodogram(x[-window:].to_numpy(), scaling="spectrum")[1]
        assert out[name].iloc[-1] == pytest.approx(power[band].sum())


@given(st.integers(1, 29))
def test_nothing_looks_ahead(n_rows):
    X = planted(30, 2)[0]
    steps = CandidateFeatures(**IN_TIME).fit(X)
    np.testing.assert_allclose(steps.transform(X[:n_rows]), steps.transform(X)[:n_rows], atol=1e-12)


@pytest.mark.parametrize(
    "setting",
    [
        {"functions": "log"},
        {"functions": ["sin"]},
        {"pairs": ["power"]},
        {"max_formulas": -1},
        {"pca": 9},
        {"clusters": 1.5},
        {"lags": [0]},
        {"lags": [-1]},
        {"lags": 3},
        {"windows": [1]},
        {"rolling": ["centred"]},
        {"bands": 1},
    ],
    ids=str,
)
def test_a_setting_out_of_range_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        built(*planted(), **setting)
