"""The default score of classes measures the information in the columns, and not calibration."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from recalibration import recalibrated_log_loss
from scipy.special import expit, softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.svm import SVC, LinearSVC
from tables import kept, planted

from featwalk import SubsetSelector, assess, score_subsets
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._data.targets.classes import Classes

FOLDS = KFold(4)


def rare_class(n_rows, shift, n_columns=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (rng.random(n_rows) < expit(X[:, :3] @ [1, 0.9, 0.8] - shift)).astype(int)


def drawn_classes(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def mean_loss(y, probabilities, part=None):
    rows = np.arange(len(y))
    return calibrated_losses(Classes.of(y, "y"), probabilities, rows, np.ones(len(y)), part).mean()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_is_the_log_loss_after_platt_scaling(is_weighted):
    X, y = rare_class(3000, 2)
    weights = np.random.default_rng(1).random(3000) if is_weighted else None
    model = LogisticRegression(C=0.002)
    predicted = cross_val_predict(
        model, X, y, cv=FOLDS, method="predict_proba", params={"sample_weight": weights}
    )
    (score,) = score_subsets(X, y, [range(8)], objective=model, cv=FOLDS, sample_weight=weights)
    assert -score == pytest.approx(recalibrated_log_loss(y, predicted, weights), rel=0.005)


@pytest.mark.parametrize("n_classes", [2, 5, 80])
@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (1.8, 0), (0.01, 0), (1, 1)])
def test_distorted_probabilities_score_as_the_true_ones(n_classes, slope, shift):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, n_classes)) * 0.8
    y = drawn_classes(rng, logits)
    distorted = softmax(slope * logits + shift * rng.normal(size=n_classes), axis=1)
    assert mean_loss(y, distorted) == pytest.approx(log_loss(y, softmax(logits, axis=1)), rel=0.01)


def test_predictions_that_are_wrong_on_purpose_earn_nothing():
    X, y = planted(2000)
    wrong = softmax(X[:, :1] * [1, -1], axis=1)
    assert mean_loss(y, wrong) == pytest.approx(entropy(np.bincount(y)), rel=0.002)


def test_held_out_parts_gain_nothing_from_a_recalibration_on_noise():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    losses = [
        mean_loss(y, softmax(rng.normal(size=(40, 2)), axis=1), part=np.arange(40) // 10)
        for _ in range(60)
    ]
    assert np.log(2) < np.mean(losses) < 1.05 * np.log(2)


def test_rows_of_one_class_are_not_recalibrated_to_it():
    target = Classes.of(np.arange(200) // 100, "y")
    rows = np.arange(100)
    losses = calibrated_losses(target, np.full((100, 2), 0.5), rows, np.ones(100), rows // 20)
    assert losses == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(class_weight="balanced"), LinearSVC(), RidgeClassifier()],
    ids=repr,
)
def test_class_weights_and_margins_score_as_calibrated_probabilities_do(model):
    X, y = rare_class(3000, 3.5)
    score, expected = (
        score_subsets(X, y, [range(3)], objective=each, cv=FOLDS)[0]
        for each in (model, LogisticRegression())
    )
    assert score == pytest.approx(expected, rel=0.02)


def test_margins_of_pairs_of_classes_are_not_taken_for_those_of_classes():
    X, score = planted(classes=False, noise=0)
    model = SVC(decision_function_shape="ovo")
    (accuracy,) = score_subsets(X, np.digitize(score, [-1, 1]), [[0, 1]], objective=model, cv=3)
    assert 0.9 < accuracy <= 1


def test_several_labels_score_as_their_mean():
    X, y = rare_class(1500, 2)
    Y = np.column_stack([y, X[:, 3] + X[:, 4] > 0])
    both, *each = (
        score_subsets(X, labels, [range(4)], objective=LinearSVC(), cv=FOLDS)[0]
        for labels in (Y, *Y.T)
    )
    assert both == pytest.approx(np.mean(each))


def test_its_scorer_gives_the_score_of_a_single_fold():
    X, y = rare_class(600, 1)
    labels = np.array(["no", "yes"])[y]
    fold = np.arange(300), np.arange(300, 600)
    (score,) = score_subsets(X, labels, [range(8)], objective=LogisticRegression(), cv=[fold])
    scorer = Classes.of(labels, "y").scorer(CALIBRATED_LOG_LOSS)
    model = LogisticRegression().fit(X[:300], labels[:300])
    assert scorer(model, X[300:], labels[300:]) == pytest.approx(score, rel=1e-4)


def test_folds_of_one_row_still_select():
    X, y = planted(40, 3, 1, noise=0.2)
    assert 0 in kept(SubsetSelector("linear", cv=LeaveOneOut(), max_evals=4).fit(X, y))


@pytest.mark.parametrize("objective", ["forest", "boosting"])
def test_a_rare_class_keeps_its_columns(objective):
    X, y = rare_class(5000, 5.4)
    columns = kept(SubsetSelector(objective, random_state=0).fit(X, y))
    assert columns[:3] == [0, 1, 2]
    assert len(columns) <= 5


def test_many_weak_classes_keep_their_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 7))
    y = drawn_classes(rng, X[:, :3] @ rng.normal(0, 0.35, (3, 50)))
    assert kept(SubsetSelector(task="classification", random_state=0).fit(X, y)) == [0, 1, 2]


def test_a_rebalanced_model_is_given_no_noise_to_steady_it():
    X, y = rare_class(1200, 3.6, n_columns=12)
    model = LGBMClassifier(
        class_weight="balanced", n_estimators=20, num_leaves=4, learning_rate=0.2, verbose=-1
    )
    columns = kept(SubsetSelector(model, random_state=0).fit(X, y))
    assert columns[:3] == [0, 1, 2]
    assert len(columns) <= 6


def test_an_assessment_names_the_score_and_has_that_of_fresh_rows():
    X, y = rare_class(21_500, 2, n_columns=4)
    model = LogisticRegression(class_weight="balanced")
    selector = SubsetSelector(model, search="backward", cv=2)
    assessment = assess(selector, X[:1500], y[:1500], evidence=False, random_state=0)
    fresh = model.fit(X[:1500], y[:1500]).predict_proba(X[1500:])
    share = recalibrated_log_loss(y[1500:], fresh) / entropy(np.bincount(y[1500:]))
    assert assessment.metric == "neg_calibrated_log_loss"
    assert -assessment.no_features_score == pytest.approx(entropy(np.bincount(y[:1500])), rel=0.01)
    assert assessment.score / assessment.no_features_score == pytest.approx(share, abs=0.04)
    assert "calibrated log loss" in assessment.to_html()


@pytest.mark.parametrize("objective", ["linear", LogisticRegression()], ids=str)
@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, 2]], ids=str)
def test_the_brier_score_takes_test_rows_that_lack_a_class(objective, labels):
    X = np.random.default_rng(0).normal(size=(120, 2))
    codes = np.where(np.arange(120) < 20, 0, 1 + (X[:, 0] > 0))
    y, fold = np.array(labels)[codes], (np.arange(80), np.arange(80, 120))
    options = {"objective": objective, "cv": [fold], "scoring": "neg_brier_score"}
    (score,) = score_subsets(X, y, [[0, 1]], **options)
    probabilities = LogisticRegression().fit(X[:80], y[:80]).predict_proba(X[80:])
    expected = -np.mean(np.sum((probabilities - np.eye(3)[codes[80:]]) ** 2, axis=1))
    assert score == pytest.approx(expected, abs=0.1 if objective == "linear" else 1e-6)
