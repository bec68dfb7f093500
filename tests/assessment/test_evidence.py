import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from tables import frame, planted, shared_table

from featwalk import RankSelector, SubsetSelector, assess
from featwalk._data.table import read_table
from featwalk._plan.identifiers import find_identifiers
from featwalk.objectives import Linear


def by_name(assessment):
    return pd.DataFrame(assessment.columns).set_index("name")


@pytest.mark.parametrize("model", [None, LinearRegression()], ids=str)
def test_each_column_gets_its_planted_reason(model):
    rng = np.random.default_rng(0)
    a, b, weak, noise, banned = rng.normal(size=(5, 800))
    X = pd.DataFrame({"a": a, "b": b, "twin": a + 0.1 * rng.normal(size=800), "weak": weak})
    X = X.assign(noise=noise, flat=1.0, banned=banned)
    selector = SubsetSelector(include=["a", "b"], exclude=["banned"], max_features=2)
    found = by_name(assess(selector, X, 2 * a + b + 0.5 * weak, estimator=model, random_state=0))
    assert " ".join(found.status) == "kept kept redundant related noise constant excluded"
    assert (found.redundant_with["twin"], found.stand_ins["a"], found.stand_ins["b"]) == (
        "a",
        ("twin",),
        (),
    )
    # Without a column, its share of the variance goes unexplained, and a forest overfits too.
    assert found.removal_loss[["a", "b"]].tolist() == pytest.approx(
        [4, 1], rel=0.2 if model else 0.6
    )


def test_twins_are_missed_together_and_not_alone():
    rng = np.random.default_rng(0)
    a, b, noise, blur = rng.normal(size=(4, 600))
    X = pd.DataFrame({"a": a, "twin": a + 0.01 * blur, "b": b})
    y = 2 * a + b + 0.1 * noise
    found = assess(SelectKBest(f_regression, k=3), X, y, estimator=Linear(), random_state=0)
    columns = by_name(found)
    assert columns.twins.tolist() == [("twin",), ("a",), ()]
    assert columns.removal_loss.tolist() == pytest.approx([0, 0, 1], abs=0.15)
    assert columns.joint_loss[:2].tolist() == pytest.approx([4, 4], rel=0.15)
    assert "Overlaps with a. Dropping both raises the RMSE by" in found.to_html()


def test_the_one_kept_twin_is_needed_whichever_the_folds_chose():
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(400, 1)) + 0.05 * rng.normal(size=(400, 4)))
    y = X.mean(axis=1) + rng.normal(size=400)
    found = assess(RankSelector("pearson", k=1), X, y, estimator=Linear(), random_state=0)
    kept = by_name(found).loc[found.selected[0]]
    assert kept.frequency < 1
    assert kept.removal_loss == pytest.approx(1, abs=kept.removal_margin)
    assert kept.removal_margin < 0.5


@pytest.mark.parametrize("objective", ["forest", "boosting", "linear"])
def test_each_budget_gets_the_strongest_columns_and_their_score(objective):
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(500, 6)))
    y = 3 * X.x4 + 2 * X.x2 + X.x0 + 0.5 * rng.normal(size=500)
    found = assess(SubsetSelector(objective), X, y, cv=3, random_state=0)
    sizes = pd.DataFrame(found.sizes).set_index("size")
    assert sizes["columns"][:3].tolist() == [("x4",), ("x2", "x4"), ("x0", "x2", "x4")]
    assert sizes.score[:3].is_monotonic_increasing
    assert sizes.score[6] == found.all_features_score
    if objective == "linear":  # What is left is the variance of the terms that it lacks.
        best = -np.array([5.25, 1.25, 0.25])
        assert ((sizes.low[:3] < best) & (best < sizes.high[:3])).all()


def test_a_budget_gains_nothing_from_the_test_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 500))
    selector = RankSelector("pearson", k=10)
    found = assess(selector, X, rng.normal(size=60), estimator=Linear(), random_state=0)
    assert (found.sizes["score"][:5] < found.no_features_score).all()


def test_predictions_are_those_of_scikit_learn_on_the_same_folds():
    X, y = planted(classes=False)
    selector = SelectKBest(f_regression, k=2)
    found = assess(selector, X, y, estimator=LinearRegression(), cv=KFold(3), evidence=False)
    expected = cross_val_predict(make_pipeline(selector, LinearRegression()), X, y, cv=KFold(3))
    assert found.predictions == pytest.approx(expected)


def test_at_most_fifty_columns_are_refitted():
    found = assess(SelectKBest(k=60), *planted(100, 60), cv=2, random_state=0)
    assert np.isfinite(found.columns["removal_loss"]).sum() == 50


@pytest.mark.parametrize("classes", [True, False])
def test_a_leak_is_flagged_kept_or_not(classes):
    X, y = planted(classes=classes, noise=1)
    rng = np.random.default_rng(1)
    X = frame(X).assign(copy=y, blurred=y + 0.05 * rng.normal(size=300))
    X = X.assign(gap=np.where(y > 0, np.nan, X.x5)) if classes else X
    found = assess(RankSelector("pearson", k=1), X, y, cv=2, random_state=0)
    assert by_name(found).query("flag == 'leak'").index.tolist() == list(X.columns[8:])
    assert "may be target leakage" in found.summary


@pytest.mark.parametrize(
    "selector", [SubsetSelector(), RankSelector(k=2), SelectKBest(k=2)], ids=str
)
def test_a_row_index_is_left_out_unless_it_is_wanted(selector):
    X, y = planted(n_columns=3)
    order = np.argsort(y)
    X, y, options = frame(X[order]).reset_index(), y[order], {"cv": 2, "random_state": 0}
    with pytest.warns(UserWarning, match="Left out 'index'.*keep_identifiers"):
        found = assess(selector, X, y, **options)
    assert found.selected == ["x0", "x1"]
    assert by_name(found).loc["index", ["status", "flag"]].tolist() == ["identifier"] * 2
    assert "index" in assess(selector, X, y, keep_identifiers=True, **options).selected


rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        ("x", rng.permutation(200) + 1001, True),
        ("x", np.sort(rng.choice(500, 200, replace=False)), True),
        ("x", [f"case {i}" for i in range(200)], True),
        ("CustomerID", rng.integers(10**9, size=200), True),
        ("order no.", rng.integers(10**9, size=200), True),
        ("paid", rng.integers(10**9, size=200), False),
        ("price", np.sort(rng.choice(10**6, 200, replace=False)), False),
        ("shop_id", rng.integers(30, size=200), False),
        ("index", rng.normal(size=200), False),
        ("day", pd.date_range("2024", periods=200, freq="s"), False),
    ],
)
def test_what_counts_as_an_identifier(name, values, is_identifier):
    assert find_identifiers(read_table(pd.DataFrame({name: values})))[0] == is_identifier


@pytest.mark.parametrize("name", ["spambase", "madelon"])
def test_nothing_is_flagged_in_the_public_tables(name):
    found = assess(RankSelector(k=10), *shared_table(name), cv=2, evidence=False, random_state=0)
    assert set(found.columns["flag"]) == {""}
