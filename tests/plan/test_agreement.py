"""``fit``, ``assess`` and the commands follow one plan, and so give one answer."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from featwalk import RankSelector, RelevanceSelector, SubsetSelector, assess, score_subsets
from featwalk.construction import CandidateFeatures

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def normal(rng, n_rows, n_columns=6):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def slow(rng, shape):
    return lfilter([0.44], [1, -0.9], rng.normal(size=shape), axis=0)


def names(selector):
    return selector.get_feature_names_out().tolist()


def codes(warnings):
    return [each["code"] for each in warnings]


def verdict(selector, X, y, **settings):
    return assess(selector, X, y, random_state=0, evidence=False, **settings).verdict


def rare_events(rng):
    X = normal(rng, 2000, 4).round(3)
    return X, (rng.random(2000) < expit(1.2 * X.x0 + X.x1 - 4.8)).astype(int), []


def time_series(rng):
    X = pd.DataFrame(slow(rng, (500, 6))).add_prefix("x").round(3)
    X["date"] = pd.date_range("2020", periods=500)
    return X, (X.x0 + X.x1 + 0.4 * slow(rng, 500)).round(3), ["time_order"]


def repeated_patients(rng):
    patient = rng.permutation(np.arange(500) // 5)
    X = (normal(rng, 500) / 2 + rng.normal(size=(100, 6))[patient]).round(3)
    y = X.x0 + X.x1 + rng.normal(size=100)[patient] + 0.2 * rng.normal(size=500)
    return X.assign(patient=[f"P{each}" for each in patient]), y.round(3), ["groups"]


@pytest.mark.parametrize("make", [rare_events, time_series, repeated_patients])
def test_all_three_find_the_true_columns_with_no_settings(make, tmp_path):
    X, y, found = make(np.random.default_rng(0))
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    printed = featwalk(
        "select", tmp_path / "table.csv", "--target", "y", "--seed", 0, "--json", "--folds", 3
    )
    result = json.loads(printed.stdout)
    selector = SubsetSelector(random_state=0).fit(X, y)
    assessment = assess(selector, X, y, cv=3, random_state=0, evidence=False)
    assert {"x0", "x1"} <= set(names(selector)) <= set(X.columns[:6])
    assert result["selected"] == names(selector) == assessment.selected
    assert result["assessment"]["fold_scores"] == assessment.fold_scores.tolist()
    assert result["assessment"]["verdict"] == assessment.verdict != "no_signal"
    assert codes(selector.warnings_) == found
    for warnings in (assessment.warnings, result["assessment"]["warnings"]):
        assert all(each in warnings for each in selector.warnings_)


def test_apply_keeps_the_column_in_which_the_groups_were_found(tmp_path):
    X, y, _ = repeated_patients(np.random.default_rng(0))
    table, result, cut = (tmp_path / name for name in ("table.csv", "result.json", "cut.csv"))
    X.assign(y=y).to_csv(table, index=False)
    featwalk("rank", table, "--target", "y", "--k", 2, "--out", result)
    featwalk("apply", result, table, "--out", cut)
    assert list(pd.read_csv(cut)) == ["x0", "x1", "patient", "y"]


def walks(seed):
    rng = np.random.default_rng(seed)
    return normal(rng, 300).cumsum(), rng.normal(size=300).cumsum()


@pytest.mark.parametrize("cv", [None, 5, list(TimeSeriesSplit(3).split(range(300)))])
def test_random_walks_have_no_signal(cv):
    assert verdict(SubsetSelector("linear", cv=cv), *walks(0)) == "no_signal"


def test_rolling_means_of_noise_have_no_signal():
    rng = np.random.default_rng(0)
    history = CandidateFeatures(functions=(), pairs=(), windows=[40])
    steps = make_pipeline(history, SubsetSelector("linear"))
    assessment = assess(steps, normal(rng, 400), rng.normal(size=400).cumsum(), random_state=0)
    assert assessment.verdict == "no_signal"
    assert "time_order" in codes(assessment.warnings)


def test_slow_columns_are_discoveries_only_if_they_act():
    def found(X, y):
        return names(RelevanceSelector(fdr=0.05, random_state=0).fit(X, y))

    assert sum(bool(found(*walks(seed))) for seed in range(4)) <= 1
    X, y = walks(0)
    assert found(X, y > np.median(y)) == []
    assert found(X, X.x2 + np.random.default_rng(1).normal(size=300)) == ["x2"]


class Recording(LinearRegression):
    """It notes the rows of each fit and of each prediction, which its one column numbers."""

    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.last_row_ = np.max(np.asarray(X))
        return super().fit(X, y)

    def predict(self, X):
        self.seen.append(np.min(np.asarray(X)) > self.last_row_)
        return super().predict(X)


class OwnFit(SubsetSelector):
    def fit(self, X, y, **options):
        return super().fit(X, y, **options)


@pytest.mark.parametrize("kind", [SubsetSelector, OwnFit])
@pytest.mark.parametrize("given", ["to the selector", "to assess", "as time"])
def test_folds_in_time_order_reach_both_levels(given, kind):
    rng = np.random.default_rng(0)
    X, y = rng.permutation(120)[:, None] + 0.5, rng.normal(size=120)
    inner, outer = {}, {"time": X[:, 0]}
    if given != "as time":
        X = np.sort(X, axis=0)
        cv = {"cv": list(TimeSeriesSplit(3).split(X))}
        inner, outer = (cv, {}) if given == "to the selector" else ({}, cv)
    Recording.seen.clear()
    verdict(kind(Recording(), search="exhaustive", n_jobs=1, **inner), X, y, **outer)
    assert len(Recording.seen) > 10
    assert all(Recording.seen)


def test_shuffled_rows_with_a_time_give_the_same_as_sorted_ones():
    X, y, _ = time_series(np.random.default_rng(0))
    dates = X.pop("date")
    rows = np.random.default_rng(1).permutation(500)

    def predictions(rows):
        selector = RankSelector(k=2)
        X_given, y_given, time = X.iloc[rows], y.iloc[rows], dates.iloc[rows]
        return assess(
            selector, X_given, y_given, time=time, random_state=0, evidence=False
        ).predictions

    np.testing.assert_array_equal(predictions(rows), predictions(np.arange(500))[rows])


@pytest.mark.parametrize(
    ("time", "problem"),
    [
        (["soon"] * 300, "dates or numbers"),
        ([1.0, np.nan] * 150, "150 missing"),
        ([1, 2], "300 rows"),
    ],
)
def test_a_bad_time_is_refused(time, problem):
    with pytest.raises(ValueError, match=problem):
        SubsetSelector().fit(*walks(0), time=time)


def test_four_times_are_enough_for_nested_folds():
    rng = np.random.default_rng(0)
    X = normal(rng, 200)
    y = X.x0 + 0.3 * rng.normal(size=200)
    assert verdict(SubsetSelector("linear"), X, y, time=np.arange(200) // 50) != "no_signal"


def test_shuffled_outer_folds_win_with_a_warning():
    cv = KFold(3, shuffle=True, random_state=0)
    assessment = assess(RankSelector(k=3), *walks(0), cv=cv, random_state=0, evidence=False)
    assert assessment.score > assessment.no_features_score / 2  # Half the error, on noise.
    assert "leaky_folds" in codes(assessment.warnings)


def coins(seed):
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.arange(400) // 10)
    X = normal(rng, 400) / 2 + rng.normal(size=(40, 6))[patient]
    return X.assign(patient=[f"P{each}" for each in patient]), rng.integers(0, 2, 40)[patient]


def test_a_coin_for_each_patient_has_no_signal():
    assert verdict(SubsetSelector(), *coins(1)) == "no_signal"
    assert (
        sum(RelevanceSelector(random_state=0).fit(*coins(i)).support_.any() for i in range(4)) <= 1
    )


@pytest.mark.parametrize(
    "stated",
    [
        {"include": ["patient"]},
        {"keep_identifiers": True},
        {"keep_identifiers": ["patient"]},
        {"cv": KFold(3)},
    ],
)
def test_what_the_user_states_wins(stated):
    selector = SubsetSelector(random_state=0, **stated).fit(*coins(0))
    assert names(selector) == ["patient"]
    assert "groups" not in codes(selector.warnings_)


@pytest.mark.parametrize("selector", [SubsetSelector(), RankSelector(k=1), RelevanceSelector()])
def test_no_selector_keeps_a_row_id_unless_it_is_told_to(selector):
    rng = np.random.default_rng(0)
    X = normal(rng, 300, 3)
    y = X.x0 + rng.normal(size=300) > 0
    X, y = X.iloc[np.argsort(y.to_numpy())].assign(id=range(300)), np.sort(y)
    selector.set_params(random_state=0).fit(X, y)
    assert "x0" in names(selector)
    assert "id" not in names(selector)
    assert codes(selector.warnings_) == ["identifier"]
    summary = {"n_rows": 300, "left_out": ["id"], "groups": None, "time": None}
    assert selector.data_summary_ == summary
    assert "id" in assess(selector, X, y, keep_identifiers=True, evidence=False).selected


def test_a_few_copied_rows_count_once():
    rng = np.random.default_rng(0)
    X, y = normal(rng, 400), rng.integers(0, 2, 400)
    rows = np.r_[np.arange(400), np.repeat(np.arange(6), 7)]
    with_copies = score_subsets(X.iloc[rows], y[rows], [list(X)], random_state=0)
    assert with_copies == score_subsets(X, y, [list(X)], random_state=0)


def test_wild_targets_and_codes_for_missing_cost_no_true_column():
    rng = np.random.default_rng(0)
    X = normal(rng, 300)
    y = (X.x3 + X.x4 + X.x5 + 0.5 * rng.normal(size=300)).to_numpy(copy=True)
    y[:8] = 9999
    X.loc[20, "x3"] = -9999
    selector = SubsetSelector("linear", random_state=0).fit(X, y)
    assert names(selector) == ["x3", "x4", "x5"]
    assert codes(selector.warnings_) == ["wild_value", "missing_code"]


def test_codes_of_classes_and_categories_are_read_as_such_unless_stated():
    rng = np.random.default_rng(0)
    X = normal(rng, 600).assign(region_code=rng.integers(0, 12, 600))
    y = rng.permutation(25)[5 * pd.qcut(X.x0, 5, labels=False) + pd.qcut(X.x1, 5, labels=False)]
    assert RankSelector(k=2).fit(X, y).task_ == "classification"
    assert RankSelector(k=2, task="regression").fit(X, y).task_ == "regression"
    y = X.x0 + (X.region_code % 4 == 1) * 2.0 + 0.3 * rng.normal(size=600)
    assert names(SubsetSelector("linear", random_state=0).fit(X, y)) == ["x0", "region_code"]
    assert not SubsetSelector("linear", categorical_features=[]).fit(X, y).warnings_


def test_fit_warns_of_a_leak_and_of_pure_noise():
    rng = np.random.default_rng(0)
    X = normal(rng, 300)
    y = X.x0 + rng.normal(size=300)
    leaking = SubsetSelector(random_state=0).fit(X.assign(paid=2 * y + 1), y)
    assert codes(leaking.warnings_) == ["leak"]
    assert "'paid'" in leaking.warnings_[0]["message"]
    noise = SubsetSelector(random_state=0).fit(X, rng.normal(size=300))
    assert codes(noise.warnings_) == ["no_signal"]
