"""The user's model as they set it up, with the real boosting libraries.

The target is made from x1 and x3, and rises with the first but falls with the second.
"""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import HistGradientBoostingRegressor, VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tables import frame, kept
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

from featwalk import InputError, RankSelector, SubsetSelector, assess, score_subsets
from featwalk.rankings import RFE

TRUE = [1, 3]
SIGNS = [-1, 1, 1, -1, 0, 0]
FOLDS = KFold(3)
MSE = "neg_mean_squared_error"
SMALL = {"n_estimators": 20, "learning_rate": 0.3}


def table(seed=0):
    rng = np.random.default_rng(seed)
    X = frame(rng.normal(size=(200, 6)))
    return X, (X.x1 - X.x3 + 0.2 * rng.normal(size=200)).to_numpy()


def with_category(X):
    return X.assign(x0=pd.Categorical(np.where(X.x0 > 0, "a", "b")))


def select(model, X, y, **fit_arguments):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*could not be scored")
        return kept(SubsetSelector(model, cv=3, random_state=0).fit(X, y, **fit_arguments))


def score(model, X, y, subset=TRUE, **options):
    return score_subsets(X, y, [subset], objective=model, cv=FOLDS, random_state=0, **options)[0]


def lgbm(**settings):
    return LGBMRegressor(**SMALL, **settings, verbose=-1, n_jobs=1, random_state=0)


def xgb(**settings):
    return XGBRegressor(**SMALL, **settings, n_jobs=1, random_state=0)


def catboost(**settings):
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(**SMALL, **settings, **quiet, depth=3, random_state=0)


def hist(**settings):
    return HistGradientBoostingRegressor(max_iter=20, learning_rate=0.3, **settings)


@pytest.mark.parametrize(
    ("make", "name", "for_table", "for_subset"),
    [
        (lgbm, "monotone_constraints", SIGNS, [1, -1]),
        (lgbm, "mc", "-1,1,1,-1,0,0", [1, -1]),
        (lgbm, "interaction_constraints", [[0, 1], [2, 3]], [[0], [1]]),
        (lgbm, "max_bin_by_feature", [9, 3, 9, 4, 9, 9], [3, 4]),
        (lgbm, "feature_contri", [1, 0.1, 1, 1, 1, 1], [0.1, 1]),
        (xgb, "monotone_constraints", tuple(SIGNS), (1, -1)),
        (xgb, "monotone_constraints", "(-1,1,1,-1,0,0)", (1, -1)),
        (xgb, "monotone_constraints", {"x0": -1, "x3": 1}, (0, 1)),
        (xgb, "interaction_constraints", [["x0", "x1"], ["x3"]], "[[0], [1]]"),
        (catboost, "monotone_constraints", {"x0": -1, "x3": 1}, [0, 1]),
        (hist, "monotonic_cst", SIGNS, [1, -1]),
        (hist, "monotonic_cst", {"x0": 1, "x3": 1}, [0, 1]),
    ],
)
def test_a_setting_follows_its_columns(make, name, for_table, for_subset):
    X, y = table()
    by_hand = []
    for train, test in FOLDS.split(X):
        fitted = make(**{name: for_subset}).fit(X.iloc[train, TRUE], y[train])
        by_hand.append(-np.mean((fitted.predict(X.iloc[test, TRUE]) - y[test]) ** 2))
    assert score(make(**{name: for_table}), X, y) == pytest.approx(np.mean(by_hand), rel=1e-4)
    assert score(make(), X, y) != pytest.approx(np.mean(by_hand), rel=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        lgbm(monotone_constraints=SIGNS),
        xgb(monotone_constraints=tuple(SIGNS)),
    ],
    ids=["lightgbm", "xgboost"],
)
def test_constraints_keep_no_noise(model):
    assert select(model, *table()) == TRUE


def test_constraints_follow_into_a_pipeline_and_a_grid():
    X, y = table()
    expected = pytest.approx(score(lgbm(monotone_constraints=SIGNS), X, y))
    unchanged = StandardScaler(with_mean=False, with_std=False)
    assert score(make_pipeline(unchanged, lgbm(monotone_constraints=SIGNS)), X, y) == expected
    assert score(GridSearchCV(lgbm(), {"monotone_constraints": [SIGNS]}, cv=2), X, y) == expected


def test_a_list_of_the_wrong_length_is_refused_before_lightgbm_sees_it():
    with pytest.raises(InputError, match="monotone_constraints has 2 entries for 6 columns"):
        select(lgbm(monotone_constraints=[1, -1]), *table())


@pytest.mark.parametrize(
    "model",
    [
        hist(categorical_features=["x0"]),
        hist(categorical_features=[0]),
        catboost(cat_features=["x0"]),
        catboost(cat_features=[0]),
    ],
)
def test_a_named_category_can_be_dropped(model):
    X, y = table()
    assert select(model, with_category(X), y) == TRUE


@pytest.mark.parametrize("make", [lgbm, xgb])
@pytest.mark.parametrize("name", ["x1:mm", "lag(a,1)", 'a["b"]<1', "x 0"])
def test_a_column_with_an_awkward_name_is_kept(make, name):
    X, y = table()
    assert select(make(), X.rename(columns={"x1": name, "x0": "x_0"}), y) == TRUE


def test_a_column_selector_takes_integer_labels():
    X, y = table()
    scale = make_column_transformer((StandardScaler(), make_column_selector(dtype_include=float)))
    assert select(make_pipeline(scale, Ridge()), pd.DataFrame(X.to_numpy()), y) == TRUE


@pytest.mark.parametrize("make", [lgbm, xgb, catboost])
def test_early_stopping_needs_no_eval_set(make):
    assert select(make(early_stopping_rounds=3), *table()) == TRUE


@pytest.mark.parametrize("make", [lgbm, xgb, catboost])
def test_an_eval_set_is_cut_to_the_subset(make):
    assert select(make(early_stopping_rounds=3), *table(), eval_set=[table(seed=1)]) == TRUE


@pytest.mark.parametrize(
    "booster",
    [
        XGBRegressor(**SMALL, early_stopping_rounds=3),
        CatBoostRegressor(**SMALL, use_best_model=True),
    ],
    ids=["xgboost", "catboost"],
)
def test_a_booster_stops_early_inside_a_parallel_search_and_a_scorer_sees_its_class(booster):
    """Each of these raises an error if it is fitted without an eval set."""

    def is_the_users_class(search, X, y):
        return float(type(search.best_estimator_) is type(booster))

    search = GridSearchCV(booster, {"max_depth": [2]}, cv=2, n_jobs=2, error_score="raise")
    assert score(search, *table(), scoring=is_the_users_class) == 1


def test_a_callback_stops_lightgbm():
    callbacks = [lightgbm.early_stopping(3, verbose=False)]
    assert select(lgbm(), *table(), eval_set=[table(seed=1)], callbacks=callbacks) == TRUE


@pytest.mark.parametrize("given", [{}, {"eval_set": [table()]}], ids=["none", "the same rows"])
def test_rows_that_stop_a_fit_neither_train_nor_score_it(given):
    overlaps = []

    class Watched(XGBRegressor):
        def fit(self, X, y, eval_set=None, **arguments):
            self.stopping_rows_ = set(eval_set[0][0].index)
            overlaps.append(self.stopping_rows_ & set(X.index))
            return super().fit(X, y, eval_set=eval_set, **arguments)

        def predict(self, X):
            overlaps.append(self.stopping_rows_ & set(X.index))
            return super().predict(X)

    assert select(Watched(**SMALL, early_stopping_rounds=3), *table(), **given) == TRUE
    assert overlaps
    assert not any(overlaps)


def test_a_fit_parameter_is_cut_to_the_rows():
    class Checked(Ridge):
        def fit(self, X, y, row_numbers, label):
            assert row_numbers.tolist() == X.index.tolist()
            assert label == "as given"
            return super().fit(X, y)

    X, y = table()
    given = {"row_numbers": np.arange(200), "label": "as given"}
    assert select(Checked(), X, y, **given) == TRUE
    assessment = assess(SubsetSelector(Checked(), cv=3), X, y, fit_params=given, evidence=False)
    assert list(assessment.selected) == ["x1", "x3"]


def test_a_built_in_objective_takes_no_fit_parameters():
    with pytest.raises((InputError, TypeError), match="eval_set"):
        SubsetSelector().fit(*table(), eval_set=[table(seed=1)])


def test_groups_reach_a_search_inside_the_model():
    model = GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=GroupKFold(2))
    assert select(model, *table(), groups=np.arange(200) % 20) == TRUE


@pytest.mark.parametrize("ranker", [LGBMRanker, XGBRanker])
def test_a_ranker_gets_its_queries(ranker):
    X, y = table()
    grades = np.digitize(y, [-1, 0, 1])
    assert select(ranker(**SMALL), X, grades, groups=np.arange(200) % 20) == TRUE


def test_a_rankers_score_is_scikit_learns_ndcg():
    X, y = table()
    grades = np.digitize(y, [-1, 0, 1])
    train = np.arange(100)
    test = np.arange(100, 200)
    ranker = LGBMRanker(**SMALL, verbose=-1, random_state=0)
    (found,) = score_subsets(
        X, grades, [TRUE], objective=ranker, cv=[(train, test)], groups=np.arange(200) // 10
    )
    predicted = ranker.fit(X.iloc[train, TRUE], grades[train], group=[10] * 10).predict(
        X.iloc[test, TRUE]
    )
    assert found == pytest.approx(
        ndcg_score(grades[test].reshape(10, 10), predicted.reshape(10, 10))
    )


def test_weights_reach_the_members_of_an_ensemble_and_a_transformed_target():
    X, y = table()
    weights = np.random.default_rng(0).exponential(size=200)
    scaled = make_pipeline(StandardScaler(with_mean=False, with_std=False), LogisticRegression())
    vote = VotingClassifier([("a", LogisticRegression()), ("b", scaled)], voting="soft")
    alone = score(LogisticRegression(), X, y > 0, sample_weight=weights)
    assert score(vote, X, y > 0, sample_weight=weights) == pytest.approx(alone)
    wrapped = score(TransformedTargetRegressor(Ridge()), X, y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        expected = cross_val_score(
            Ridge().set_fit_request(sample_weight=True),
            X.iloc[:, TRUE],
            y,
            cv=FOLDS,
            scoring=sklearn.metrics.get_scorer(MSE).set_score_request(sample_weight=True),
            params={"sample_weight": weights},
        )
    assert wrapped == pytest.approx(expected.mean())


def test_rfe_gives_weights_to_a_pipeline():
    X, y = table()
    is_counted = np.arange(200) < 60
    y = np.where(is_counted, y, 5 * (X.x4 + X.x5))
    selector = RankSelector(RFE(make_pipeline(StandardScaler(), Ridge())), k=2)
    assert kept(selector.fit(X, y, sample_weight=np.where(is_counted, 1, 1e-4))) == TRUE


def test_rfe_gives_the_model_the_frame():
    X, y = table()
    model = XGBClassifier(**SMALL, enable_categorical=True)
    assert kept(RankSelector(RFE(model), k=2).fit(with_category(X), y > 0)) == TRUE


def test_a_precomputed_kernel_is_refused():
    X, y = table()
    with pytest.raises(InputError, match="kernel='precomputed'"):
        select(SVC(kernel="precomputed"), X @ X.T, y > 0)


@pytest.mark.parametrize("objective", ["forest", "linear", Ridge()])
def test_a_loss_passed_as_a_score_is_refused(objective):
    with pytest.raises(InputError, match=r"wrong direction.*greater_is_better=False"):
        SubsetSelector(objective, scoring=make_scorer(mean_absolute_error)).fit(*table())


def test_lightgbm_gets_one_thread_unless_told_otherwise():
    def threads(model, X, y):
        return getattr(model, "n_jobs", 0)

    X, y = table()
    assert score(LGBMRegressor(n_estimators=2), X, y, scoring=threads) == 1
    assert score(LGBMRegressor(n_estimators=2, n_jobs=2), X, y, scoring=threads) == 2


def test_the_users_model_is_left_as_it_was():
    model = LGBMRegressor(**SMALL, monotone_constraints=SIGNS)
    before = model.get_params()
    select(model, *table())
    assert type(model) is LGBMRegressor
    assert model.get_params() == before


def test_the_same_answer_in_other_processes():
    X, y = table()
    model = catboost(cat_features=["x0"], early_stopping_rounds=3)
    runs = [
        SubsetSelector(model, cv=3, n_jobs=n_jobs, random_state=0).fit(with_category(X), y)
        for n_jobs in (1, 2)
    ]
    assert runs[0].history_["score"].tolist() == runs[1].history_["score"].tolist()


def test_a_pipeline_keeps_categories_and_serves_from_the_kept_columns():
    X, y = table()
    X = X.assign(x1=pd.Categorical(np.where(X.x1 > 0, "up", "down")))
    selector = SubsetSelector("boosting", random_state=0).set_output(transform="pandas")
    pipeline = make_pipeline(selector, LGBMClassifier(**SMALL, verbose=-1)).fit(X, y > 0)
    served = pipeline[-1].predict(X[selector.get_feature_names_out()])
    assert set(TRUE) <= set(kept(selector))
    assert served.tolist() == pipeline.predict(X).tolist()
