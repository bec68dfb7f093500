import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recalibration import recalibrated_log_loss
from scipy import sparse
from sklearn import datasets, metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict
from tables import frame, planted

from featwalk import score_subsets
from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.kernels.layout import EncodedTarget
from featwalk._utils.deadline import Deadline
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives import Forest
from featwalk.objectives._advisors import Advisors
from featwalk.objectives._forest.binned import BinnedData
from featwalk.objectives._forest.model import Votes


def score(X, y, n_trees=100, random_state=0, **options):
    everything = [np.ones(X.shape[1], bool)]
    forest = Forest(n_trees)
    return score_subsets(X, y, everything, objective=forest, random_state=random_state, **options)[
        0
    ]


def prepared(X, y, cv=None, groups=None):
    data = make_dataset(read_table(X), y, groups=groups)
    config = ScoringConfig.of(data, None, cv, 0)
    scorer = Forest().prepare(data, config)
    return scorer, Advisors(data, config, scorer)


def importances(X, y, fold=None, **options):
    trial = Trial(np.ones(X.shape[1], bool), fold=fold, with_importances=True, model="forest")
    return prepared(X, y, **options)[1].answer(trial).importances


@pytest.fixture(scope="module")
def reference():
    X, y = planted(1500, 9, 3, noise=1.0)
    forest = RandomForestClassifier(300, oob_score=True, random_state=0).fit(X, y)
    return X, y, forest.oob_decision_function_[:, 1]


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("accuracy", lambda y, p: metrics.accuracy_score(y, p > 0.5)),
        ("balanced_accuracy", lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5)),
        ("f1", lambda y, p: metrics.f1_score(y, p > 0.5)),
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("neg_log_loss", lambda y, p: -metrics.log_loss(y, p)),
        ("neg_brier_score", lambda y, p: -metrics.brier_score_loss(y, p)),
        (
            metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label=0),
            lambda y, p: metrics.fbeta_score(y, p > 0.5, beta=2, pos_label=0),
        ),
    ],
)
def test_binary_scores_match_scikit_learn(reference, scoring, expected):
    X, y, shares = reference
    assert score(X, y, 300, scoring=scoring) == pytest.approx(expected(y, shares), rel=0.025)


def test_the_default_is_the_log_loss_at_the_best_leaf_size(reference):
    X, y, _ = reference
    forests = [
        RandomForestClassifier(300, min_samples_leaf=size, oob_score=True, random_state=0)
        for size in (6, 24)
    ]
    losses = [recalibrated_log_loss(y, f.fit(X, y).oob_decision_function_) for f in forests]
    assert score(X, y, 300) == pytest.approx(-min(losses), rel=0.035)


def test_multiclass_matches_scikit_learn():
    X, y = datasets.load_digits(return_X_y=True)
    forest = RandomForestClassifier(200, oob_score=True, random_state=0).fit(X, y)
    brier = metrics.brier_score_loss(y, forest.oob_decision_function_)
    assert score(X, y, 200, scoring="accuracy") == pytest.approx(forest.oob_score_, abs=0.006)
    assert score(X, y, 200, scoring="neg_brier_score") == pytest.approx(-brier, rel=0.04)


@pytest.mark.parametrize(
    ("scoring", "metric", "sign"),
    [
        ("r2", metrics.r2_score, 1),
        ("neg_mean_squared_error", metrics.mean_squared_error, -1),
        ("neg_mean_absolute_error", metrics.mean_absolute_error, -1),
    ],
)
def test_regression_matches_scikit_learn(scoring, metric, sign):
    X, y = datasets.make_friedman1(600, 9, noise=1.0, random_state=0)
    y = 1e9 + 1e3 * y
    forest = RandomForestRegressor(200, max_features=3, oob_score=True, random_state=0).fit(X, y)
    expected = sign * metric(y, forest.oob_prediction_)
    assert score(X, y, 200, scoring=scoring) == pytest.approx(expected, rel=0.04)


def test_folds_match_scikit_learn():
    X, y = planted(800, 9, 3, noise=1.0)
    cv = KFold(2)
    forest = RandomForestClassifier(200, random_state=0)
    shares = cross_val_predict(forest, X, y, cv=cv, method="predict_proba")
    expected = -metrics.brier_score_loss(y, shares[:, 1])
    assert score(X, y, 200, scoring="neg_brier_score", cv=cv) == pytest.approx(expected, rel=0.03)


def test_the_few_tree_loss_by_hand():
    # Votes 1, 2 and 6 on a target of 2: the pairs' errors multiply to 0, -4 and 0.
    target = EncodedTarget(
        0, np.zeros(1, np.uint32), np.array([2.0]), np.empty((0, 0)), np.zeros((1, 1)), np.ones(1)
    )
    votes = Votes(
        target=None,
        rows=np.array([0]),
        weights=np.ones(1),
        is_resampled=False,
        data=BinnedData(None, target),
        counts=np.array([3.0]),
        sums=np.array([[[0, 0]], [[9, 41]]], np.float32),
        places=np.array([1]),
    )
    assert votes.losses().item() == pytest.approx(-4 / 3)


@pytest.mark.parametrize("classes", [True, False])
def test_few_trees_estimate_the_loss_of_many(classes):
    X, y = planted(1500, 9, 3, classes=classes)
    plain = "neg_brier_score" if classes else "neg_mean_squared_error"
    many = score(X, y, 600, scoring=None if classes else plain)
    few = np.mean([score(X, y, 14, seed) for seed in range(20)])
    assert few == pytest.approx(many, rel=0.17 if classes else 0.05)
    assert score(X, y, 14, scoring=plain) < 1.2 * score(X, y, 100, scoring=plain)


def test_the_default_metric_sees_a_rare_class():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(5000, 2)), rng.integers(2, size=5000)])
    y = rng.random(5000) < 1 / (1 + np.exp(3 - 0.6 * X[:, 0] - 0.6 * X[:, 1]))
    both, one, useless = score_subsets(X, y, [[0, 1], [0], [2]], random_state=0)
    assert both > one > useless


def test_no_columns_score_as_the_prior():
    X, y = planted(1000)
    (empty,) = score_subsets(X, y, [[]], random_state=0)
    assert empty == pytest.approx(-metrics.log_loss(y, np.full(1000, y.mean())), rel=0.01)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_missing_values_go_to_the_side_that_suits(side, n_classes):
    y = np.arange(300) % n_classes
    X = y[:, None].astype(float)
    X[(y == side) & (np.arange(300) < 150)] = np.nan
    assert score(X, y, scoring="accuracy") == 1


def test_a_missing_value_unseen_in_training_joins_the_larger_child():
    y = np.array([0] * 30 + [1] * 10 + [0] * 5)
    for direction in (1, -1):
        X = np.where(np.arange(45) < 40, direction * y, np.nan)[:, None]
        assert score(X, y, scoring="accuracy", cv=[(range(40), range(40, 45))]) == 1


@pytest.mark.parametrize("n_levels", [5, 300])
@pytest.mark.parametrize("task", ["two classes", "five classes", "numbers"])
def test_categories_are_learned_at_any_cardinality(n_levels, task):
    rng = np.random.default_rng(0)
    levels = rng.integers(n_levels, size=4000)
    effect = rng.permutation(n_levels)[levels]
    y = {"two classes": effect % 2, "five classes": effect % 5, "numbers": effect + 0.5}[task]
    X = frame(rng.normal(size=(4000, 2))).assign(level=pd.Categorical(levels))
    assert score(X, y, scoring="r2" if task == "numbers" else "accuracy") > 0.93


@pytest.mark.parametrize("classes", [True, False])
def test_many_levels_win_nothing(classes):
    X, y = planted(2000, 3, 2, classes=classes, noise=1.0)
    levels = np.random.default_rng(1).integers(1000, size=2000)
    X = frame(X).assign(level=pd.Categorical(levels))
    weights = importances(X, y)
    assert abs(weights[3]) < 0.05 * weights[:2].min()
    with_number, with_levels = score_subsets(X, y, [[0, 1, 2], [0, 1, 3]], random_state=0)
    assert with_levels == pytest.approx(with_number, rel=0.02)


def test_importances_are_shares_of_the_variance():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    assert importances(X, 2 * X[:, 0] + X[:, 1]) == pytest.approx([0.8, 0.2, 0], abs=0.05)


def test_a_folds_importances_owe_nothing_to_its_test_rows():
    X, y = planted()
    cv = list(KFold(3).split(X))
    flipped = np.where(np.isin(np.arange(len(y)), cv[0][1]), 1 - y, y)
    before, after = (importances(X, target, 0, cv=cv) for target in (y, flipped))
    np.testing.assert_allclose(before / before.sum(), after / after.sum(), rtol=1e-12)


def test_groups_keep_a_column_that_names_the_group_from_scoring():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X = np.column_stack([rng.random(100)[groups], rng.random(1000)])
    y = rng.integers(2, size=100)[groups]
    assert score(X, y, scoring="accuracy", groups=groups) < 0.65
    assert importances(X, y, groups=groups)[0] < 0.25 < importances(X, y)[0]


def test_auc_is_not_biased_by_folds_with_other_class_shares():
    rng = np.random.default_rng(0)
    groups = np.arange(500) // 100
    y = rng.random(500) < 0.1 + 0.2 * groups
    assert score_subsets(np.eye(500, 1), y, [[]], scoring="roc_auc", groups=groups) == 0.5


def test_poisson_deviance_takes_counts_of_zero():
    X = np.repeat([[0.0], [1.0]], 100, axis=0)
    options = {"scoring": "neg_mean_poisson_deviance", "random_state": 0}
    none, informed = score_subsets(X, 4 * X[:, 0], [[], [0]], **options)
    assert none == pytest.approx(-4 * np.log(2), rel=0.03)
    assert informed == pytest.approx(0, abs=1e-6)


def test_weights_decide_which_rows_count():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    first_half = np.arange(1000) < 500
    y = np.where(first_half, X[:, 0], X[:, 1]) > 0
    for weights, better in ((first_half + 0.01, 0), (~first_half + 0.01, 1)):
        scores = score_subsets(
            X, y, [[0], [1]], scoring="accuracy", sample_weight=weights, random_state=0
        )
        assert scores[better] > 0.7 > scores[1 - better]
    assert score(X, y, sample_weight=np.full(1000, 1e-30)) == score(X, y)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.02, 0.3, 1.0]), st.sampled_from([2, 4, 0]))
def test_sparse_input_gives_the_dense_score(seed, density, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 6)) * (rng.random((400, 6)) < density)
    X[rng.random(X.shape) < 0.01] = np.nan
    y = rng.integers(n_classes, size=400) if n_classes else rng.normal(size=400)
    weights = rng.random(400)
    dense = score(X, y, 10, sample_weight=weights)
    assert score(sparse.csr_array(X), y, 10, sample_weight=weights) == dense


@pytest.mark.parametrize("n_classes", [0, 2, 5, 40])
def test_the_quick_searches_of_dense_columns_grow_the_same_trees(n_classes):
    """Binary columns have their own, and small nodes read a dense column in another way."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 3)), rng.random((400, 3)) < [0.05, 0.3, 0.5]])
    y = X.sum(axis=1) + rng.normal(size=400)
    y = np.argsort(np.argsort(y)) * n_classes // 400 if n_classes else y
    options = {"task": "classification" if n_classes else "auto", "sample_weight": rng.random(400)}
    assert score(sparse.csr_array(X), y, 10, **options) == score(X, y, 10, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_signal_in_the_last_thousandth_of_a_column_is_seen(sign):
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    y = sign * X[:, 0] > np.quantile(sign * X[:, 0], 0.999)
    assert score(X, y, 20, scoring="average_precision") > 0.9


def test_sparse_input_stays_sparse():
    X = sparse.random_array((2000, 1000), density=0.002, rng=0)
    columns = prepared(X, np.arange(2000) % 2)[0].model.data.columns
    assert sum(array.nbytes for array in columns) < 10 * (X.nnz + 1000)


@pytest.mark.parametrize("cv", [None, 5])
def test_a_hopeless_trial_is_abandoned_and_a_fair_one_unchanged(cv):
    X, y = planted()
    scorer = prepared(X, y, cv)[0]
    good, bad = np.arange(8) < 2, np.arange(8) >= 2
    assert scorer.score(Trial(bad, cutoff=-0.5), Deadline()).abandoned
    passed = scorer.score(Trial(good, cutoff=-0.5), Deadline())
    assert not passed.abandoned
    assert passed.score == scorer.score(Trial(good), Deadline()).score
