"""Models that would refuse a fold which lacks a class, or that do not predict as they stand."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import planted
from xgboost import XGBClassifier

from featwalk import InputError, SubsetSelector, score_subsets

FOLD = [(np.arange(20, 200), np.arange(20))]


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=3),
        XGBClassifier(n_estimators=3, objective="multi:softprob", early_stopping_rounds=2),
        XGBClassifier(n_estimators=3, objective="multi:softprob", num_class=3),
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3)),
        LGBMClassifier(n_estimators=9, class_weight={0: 1, 1: 2, 2: 1}),
        LGBMClassifier(n_estimators=9, objective="multiclass", class_weight="balanced"),
        CatBoostClassifier(iterations=3, auto_class_weights="Balanced"),
        CatBoostClassifier(iterations=3, class_weights=[1, 2, 1]),
        CatBoostClassifier(iterations=3, class_weights={0: 1, 1: 2, 2: 1}),
        LogisticRegression(class_weight={0: 1, 1: 2, 2: 1}),
        RandomForestClassifier(3, class_weight={0: 1, 1: 2, 2: 1}),
        HistGradientBoostingClassifier(max_iter=3, class_weight={0: 1, 1: 2, 2: 1}),
        LinearDiscriminantAnalysis(priors=[0.4, 0.2, 0.4]),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.parametrize("absent", [1, 2])
@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_a_class_may_be_absent_from_the_training_rows(model, absent):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[:, 0] = np.sign(X[:, 0]) * (4 + np.arange(200) % 2)
    y = np.where(X[:, 0] > 0, 3 - absent, 0)
    y[0] = absent
    (score,) = score_subsets(X, y, [[0]], objective=model, scoring="accuracy", cv=FOLD)
    assert score == 19 / 20


def test_training_rows_of_one_class_predict_that_class():
    X, _ = planted(200)
    y = np.arange(200) < 5
    (score,) = score_subsets(
        X, y, [[0]], objective=LogisticRegression(), scoring="accuracy", cv=FOLD
    )
    assert score == 15 / 20


def test_a_search_that_does_not_refit_is_scored_by_its_best_model():
    X, y = planted(120, 3)
    lazy, usual = (
        GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2, refit=refit) for refit in (False, True)
    )
    scores = [score_subsets(X, y, [[0]], objective=each, random_state=0) for each in (lazy, usual)]
    assert scores[0] == scores[1]
    assert lazy.refit is False
    assert SubsetSelector(lazy)._settings().estimator is lazy  # So it also judges an assessment.


def test_with_several_metrics_it_must_say_which_decides():
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=["f1", "recall"], refit=False)
    with pytest.raises(InputError, match="Set refit to the name of one"):
        SubsetSelector(search).fit(*planted())
