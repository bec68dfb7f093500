"""The two built-in objectives: their scores against outside models', and any table as it comes."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.preprocessing import StandardScaler, scale
from tables import kept, mixed, planted

from featwalk import InputError, SubsetSelector, assess, score_subsets
from featwalk.objectives import Boosting, Linear

FOLDS = KFold(5)
both = pytest.mark.parametrize("objective", ["boosting", "linear"])
both_tasks = pytest.mark.parametrize("classes", [True, False])


def score_of_all(objective, X, y, **settings):
    everything = [np.ones(X.shape[1], bool)]
    return score_subsets(X, y, everything, objective=objective, cv=FOLDS, **settings)[0]


def squared_loss(model, X, y, **params):
    """Brier or MSE, of scikit-learn's cross-validated predictions."""
    if not hasattr(model, "predict_proba"):
        return np.mean((cross_val_predict(model, X, y, cv=FOLDS, params=params) - y) ** 2)
    predicted = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    by_row = ((predicted - np.eye(predicted.shape[1])[y]) ** 2).sum(axis=1)
    return by_row.mean() / (2 if predicted.shape[1] == 2 else 1)


def squared_scoring(kind):
    return None if kind == "number" else "neg_brier_score"


def target_of(kind):
    X, score = planted(400, 6, 3, classes=False, noise=1)
    cuts = {"two classes": [0], "three classes": [-1, 1]}.get(kind)
    return X, score if cuts is None else np.digitize(score, cuts)


@pytest.mark.parametrize("kind", ["number", "two classes", "three classes"])
def test_boosting_scores_as_lightgbm_does(kind):
    X, y = target_of(kind)
    model = LGBMRegressor if kind == "number" else LGBMClassifier
    expected = squared_loss(model(n_jobs=1, verbose=-1), X, y)
    score = score_of_all("boosting", X, y, scoring=squared_scoring(kind))
    assert -score == pytest.approx(expected, rel=1e-4)


def test_a_short_time_fold_has_lightgbms_own_leaves():
    X, y = planted(1000, 4, classes=False)
    fold = [(np.arange(200), np.arange(200, 400))]
    (ours,) = score_subsets(X, y, [range(4)], objective="boosting", scoring="r2", cv=fold)
    (theirs,) = cross_val_score(LGBMRegressor(n_jobs=1, verbose=-1), X, y, cv=fold)
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("n_cells", [1, 240])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_no_data_cells_leave_the_boosters_column_whole(n_cells, form):
    X, y = planted(400, 2, classes=False)
    scores = []
    for code in (-10, -3.4028235e38):
        X[:n_cells, 0] = code
        scores.append(score_of_all(Boosting(20), form(X), y))
    assert scores[1] == pytest.approx(scores[0], rel=0.05)  # In an array it counts as missing.


@pytest.mark.parametrize(("n_rows", "n_levels"), [(200, 8), (60, 6), (200, 20)])
def test_the_booster_splits_a_category_on_few_rows(n_rows, n_levels):
    shop = np.arange(n_rows) % n_levels
    X = pd.DataFrame({"shop": pd.Categorical([f"s{each}" for each in shop])})
    assert score_of_all("boosting", X, shop % 2 + 0.5, scoring="r2") > 0.9


@pytest.mark.parametrize("kind", ["number", "two classes", "three classes"])
def test_linear_scores_as_scikit_learn_does(kind):
    X, y = target_of(kind)
    model = Ridge(30) if kind == "number" else LogisticRegression(C=1 / 30, tol=1e-8)
    expected = squared_loss(model, scale(X), y)
    score = score_of_all(Linear(30), X * 1e5 + 7, y, scoring=squared_scoring(kind))
    assert -score == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("noise", [0.1, 1])
@pytest.mark.parametrize("n_columns", [10, 70, 120])
def test_the_ridge_penalty_is_that_of_ridge_cv(n_columns, noise, is_weighted):
    """Long tails give some rows much leverage, and little noise calls for a small penalty."""
    rng = np.random.default_rng(0)
    weights = np.r_[np.tile([0.5, 1.5], 40), np.ones(20)] if is_weighted else np.ones(100)
    X = StandardScaler().fit_transform(
        rng.exponential(size=(100, n_columns)), sample_weight=weights
    )
    y = X.sum(axis=1) / np.sqrt(n_columns) + noise * rng.normal(size=100)
    train, test = np.arange(80), np.arange(80, 100)
    model = RidgeCV(np.logspace(-1, 4, 11)).fit(X[train], y[train], weights[train])
    (score,) = score_subsets(
        X, y, [range(n_columns)], objective="linear", cv=[(train, test)], sample_weight=weights
    )
    assert -score == pytest.approx(np.mean((model.predict(X[test]) - y[test]) ** 2), rel=1e-3)


@pytest.mark.parametrize("n_columns", [3, 20, 160], ids=["Newton", "both", "L-BFGS"])
def test_nearly_separable_classes_score_as_in_scikit_learn(n_columns):
    X, score = planted(400, n_columns, 3, classes=False, noise=0.05)
    y = np.digitize(score, [-1, 0, 1])
    expected = squared_loss(LogisticRegression(C=10, tol=1e-6, max_iter=5000), scale(X), y)
    score = score_of_all(Linear(0.1), X, y, scoring="neg_brier_score")
    assert -score == pytest.approx(expected, rel=1e-2)


def test_linear_encodes_categories_and_gaps_as_documented():
    X, y = mixed(classes=False)
    numbers = X[["noise", "gappy", "count"]]
    levels = pd.get_dummies(X[["colour", "shape"]], dummy_na=True)
    design = np.column_stack([scale(numbers.fillna(numbers.mean())), levels]).astype(float)
    expected = squared_loss(Ridge(5), design, y)
    assert -score_of_all(Linear(5), X, y) == pytest.approx(expected, rel=1e-4)


def test_linear_with_more_columns_than_rows_scores_as_scikit_learn_does():
    X, y = planted(50, 300, 3, classes=False)
    expected = squared_loss(Ridge(100), scale(X), y)
    assert -score_of_all(Linear(100), X, y) == pytest.approx(expected, rel=1e-4)


def test_a_named_metric_is_the_mean_over_the_folds():
    X, y = target_of("two classes")
    expected = cross_val_score(
        LogisticRegression(), scale(X), y, cv=FOLDS, scoring="roc_auc"
    ).mean()
    assert score_of_all("linear", X, y, scoring="roc_auc") == pytest.approx(expected, abs=1e-3)


@both
@both_tasks
def test_finds_a_category_a_gappy_column_and_a_count(objective, classes):
    selector = SubsetSelector(objective, random_state=0).fit(*mixed(classes=classes))
    assert kept(selector) == [1, 2, 3]


def test_each_keeps_what_its_model_can_use():
    X = np.random.default_rng(0).normal(size=(600, 8))
    y = X[:, 0] + X[:, 1] + 2 * np.abs(X[:, 2])
    assert kept(SubsetSelector("boosting", random_state=0).fit(X, y)) == [0, 1, 2]
    assert kept(SubsetSelector("linear", random_state=0).fit(X, y)) == [0, 1]


@both
@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_the_scale_of_the_columns_does_not_matter(objective, factor):
    X, y = planted()
    expected = score_of_all(objective, X, y)
    assert score_of_all(objective, X * factor, y) == pytest.approx(expected, rel=1e-3)


@both
def test_a_class_may_be_absent_from_a_folds_training_rows(objective):
    X, y = planted(200)
    y[:2] = 2
    assert -0.5 < score_of_all(objective, X, y) < 0  # A constant has -0.74.


@both
def test_noise_is_mostly_no_signal(objective):
    rng = np.random.default_rng(0)
    selector = SubsetSelector(objective, random_state=0)
    reasons = [
        selector.fit(rng.normal(size=(100, 30)), rng.integers(2, size=100)).stop_reason_
        for _ in range(10)
    ]
    assert reasons.count("no_signal") >= 7


@pytest.mark.parametrize(
    ("objective", "judge"), [("boosting", "LightGBM"), ("linear", "ridge regression")]
)
def test_is_the_judge_of_its_assessment(objective, judge):
    assessment = assess(SubsetSelector(objective), *mixed(classes=False), cv=3, random_state=0)
    assert list(assessment.selected) == ["colour", "gappy", "count"]
    assert judge in assessment.to_html()


@pytest.mark.parametrize(
    ("objective", "name"),
    [
        (Boosting(0), "n_trees"),
        (Boosting(learning_rate=0), "learning_rate"),
        (Boosting(n_leaves=1), "n_leaves"),
        (Boosting(max_rows=1), "max_rows"),
        (Linear(-1), "alpha"),
        (Linear("best"), "alpha"),
    ],
    ids=repr,
)
def test_a_bad_setting_is_named(objective, name):
    with pytest.raises(InputError, match=name):
        SubsetSelector(objective).fit(*planted())
