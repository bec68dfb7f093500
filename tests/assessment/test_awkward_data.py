"""The verdict on the data that people really have, and the warnings that go with it."""

import json
import warnings
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from scipy.stats import kurtosis
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from tables import frame, kept, planted

from featwalk import RankSelector, SubsetSelector, assess
from featwalk.construction import CandidateFeatures

FAULTS = Path(__file__).parents[1] / "samples" / "faults"
KEEP = ("better", "as_good")


def sample(name):
    table = pd.read_csv(FAULTS / f"{name}.csv")
    return table.drop(columns="y"), table.y


def assessed(X, y, selector=None, evidence=False, **options):
    """Every warning that reaches the terminal must be in the data, the summary and the JSON."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selector = SubsetSelector() if selector is None else selector
        found = assess(selector, X, y, evidence=evidence, random_state=0, **options)
    messages = [warning["message"] for warning in found.warnings]
    assert {str(each.message) for each in caught} <= set(messages)
    assert all(message in found.summary for message in messages)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["warnings"] == found.warnings
    return found


def codes(found):
    return {warning["code"] for warning in found.warnings}


def flags(found):
    pairs = zip(found.columns["name"], found.columns["flag"], strict=True)
    return {name: flag for name, flag in pairs if flag}


@pytest.mark.parametrize("classes", [True, False])
def test_a_clean_table_draws_no_warning(classes):
    found = assessed(*planted(classes=classes), evidence=True, cv=2)
    assert (found.warnings, flags(found)) == ([], {})


def test_a_skewed_target_has_a_signal_and_a_metric_that_few_rows_do_not_decide():
    found = assessed(*sample("skewed-target"))
    assert (found.verdict in KEEP, found.selected) == (True, ["x0", "x1"])
    assert codes(found) == {"few_rows_decide"}
    assert "rank correlation, which is 0.9" in found.summary


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_of_a_skewed_target_is_a_leak(seed):
    X, y = planted(classes=False, seed=seed)
    y = np.exp(1.5 * y)
    found = assessed(frame(X).assign(copy=y), y, RankSelector("pearson", k=2), cv=2)
    assert flags(found) == {"copy": "leak"}


def test_five_positives_can_show_a_signal():
    found = assessed(*sample("five-positives"))
    assert (found.verdict in KEEP, found.selected) == (True, ["x0"])
    assert "few_rows_decide" in codes(found)


def test_a_typo_in_the_target_is_named_and_no_poor_subset_is_advised():
    X, y = sample("typo-in-target")
    found = assessed(X, y)
    assert f"9999.0 in row {y.argmax()} " in found.summary
    assert found.verdict == "keep_everything" or {"x0", "x1"} <= set(found.selected)
    with pytest.warns(UserWarning, match="9999.0 in row"):
        SubsetSelector(random_state=0).fit(X, y)


def copied_noise(kind):
    rng = np.random.default_rng(0)
    X = frame(rng.integers(1, 8, (200, 8)) if kind == "answers" else rng.normal(size=(200, 8)))
    y = (rng.random(200) < 0.2).astype(int)
    rows = np.append(np.arange(200), np.arange(200) if kind == "id" else np.flatnonzero(y))
    X = X.iloc[rows].reset_index(drop=True)
    if kind == "jitter":
        X += 0.01 * rng.normal(size=X.shape)
    return X.assign(id=np.arange(len(X))) if kind == "id" else X, y[rows]


@pytest.mark.parametrize("kind", ["file", "id", "answers", "jitter"])
def test_copied_noise_has_no_signal(kind):
    X, y = sample("oversampled-noise") if kind == "file" else copied_noise(kind)
    found = assessed(X, y, cv=3)
    assert found.verdict == "no_signal"
    assert "copies" in codes(found)


@pytest.mark.parametrize("cv", [None, 4, TimeSeriesSplit(3)], ids=str)
def test_copies_stay_on_one_side_in_the_search_too(cv):
    X, y = sample("oversampled-noise")
    with pytest.warns(UserWarning, match="98 of 449 rows are copies"):
        selector = SubsetSelector(cv=cv, scoring="roc_auc", random_state=0).fit(X, y)
    assert selector.history_["score"].max() < 0.7


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_are_equal_by_chance_are_no_copies(noise, is_one_hot):
    rng = np.random.default_rng(0)
    X = frame(rng.integers(3, size=(400, 3)))
    y = X.x0 + X.x1 + noise * rng.normal(size=400) > 2
    X = pd.get_dummies(X.astype(str)) if is_one_hot else X
    found = assessed(X, y, SelectKBest(k=2), cv=2)
    assert "copies" not in codes(found)


def test_one_huge_weight_draws_a_warning_and_no_leak():
    X, y = planted(classes=False, noise=1)
    found = assessed(X, y, sample_weight=np.append(1e6, np.ones(299)), cv=2)
    assert "effective sample size of 1 in 300 rows" in found.summary
    assert flags(found) == {}


def test_a_partial_leak_is_dominant_and_no_stand_in():
    rng = np.random.default_rng(0)
    X, y = planted(1000, noise=2)
    y &= rng.random(1000) < 0.4
    recovered = y * (rng.random(1000) < 0.8) * rng.exponential(100, 1000)
    X = frame(X).assign(recovered=recovered, fee=np.sqrt(recovered))
    found = assessed(X, y, SubsetSelector(max_features=3), evidence=True, cv=2)
    assert flags(found) == {"recovered": "dominant", "fee": "dominant"}
    assert not any(found.columns["stand_ins"])
    assert "filled in before the outcome" in found.summary


def test_a_confounder_that_is_included_is_kept_alone():
    rng = np.random.default_rng(0)
    batch = rng.integers(2, size=200)
    X = rng.normal(size=(200, 300))
    X[:, :50] += batch[:, None]
    X = frame(X).assign(batch=batch)
    y = rng.random(200) < 0.15 + 0.7 * batch
    assert kept(SubsetSelector(include=["batch"], random_state=0).fit(X, y)) == [300]
    found = assessed(X, y, SubsetSelector(include=["batch"], min_features=20), cv=3)
    assert "included_suffice" in codes(found)
    entropy = -0.15 * np.log(0.15) - 0.85 * np.log(0.85)
    assert found.included_score == pytest.approx(-entropy, abs=0.05)


def test_columns_that_add_to_the_included_are_kept():
    found = assessed(*planted(), SubsetSelector(include=[0]), cv=2)
    assert (found.selected, found.warnings) == (["x0", "x1"], [])
    assert found.no_features_score < found.included_score < found.score


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "neg_log_loss"])
def test_a_named_metric_lets_no_more_noise_in(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 20))
    y = X[:, :3].sum(axis=1) + 1.8 * rng.logistic(size=3000) > 4.8
    found = kept(SubsetSelector(scoring=scoring, random_state=0).fit(X, y))
    # With so few positives, the default metric too keeps one borderline column.
    assert found[:3] == [0, 1, 2]
    assert len(found) <= 4


def test_the_absolute_error_lets_no_more_noise_in():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 20))
    y = X[:, :3].sum(axis=1) + 1.8 * rng.logistic(size=1500)
    selector = SubsetSelector(scoring="neg_mean_absolute_error", random_state=0)
    assert kept(selector.fit(X, y)) == [0, 1, 2]


@pytest.mark.parametrize("in_one_split", [True, False])
def test_a_dead_signal_is_harmful_and_a_shifted_column_drifting(in_one_split):
    rng = np.random.default_rng(0)
    month = np.repeat(np.arange(24), 100)
    X = pd.DataFrame(rng.normal(size=(2400, 4)), columns=["steady", "dies", "shifts", "noise"])
    y = X.steady + X.dies * (month < 16) + 0.5 * X.shifts + 0.5 * rng.normal(size=2400)
    X["shifts"] += 3 * (month >= 20)
    splits = [(np.flatnonzero(month < 18), np.flatnonzero(month >= 18))]
    cv = splits if in_one_split else TimeSeriesSplit(3)
    found = assessed(X, y, SubsetSelector(min_features=3, exclude=["noise"]), evidence=True, cv=cv)
    assert flags(found) == {"dies": "harmful", "shifts": "drifting"}
    assert {"harmful", "drifting"} <= codes(found)


@pytest.mark.parametrize("order", [np.arange(300), np.random.default_rng(0).permutation(300)])
def test_the_selector_and_the_assessment_can_share_one_split(order):
    splits = [(order[:200], order[200:])]
    found = assessed(*planted(), SubsetSelector(cv=splits), cv=splits)
    assert found.selected == ["x0", "x1"]
    assert np.flatnonzero(~np.isnan(found.predictions[:, 0])).tolist() == sorted(order[200:])


def test_a_pipeline_that_constructs_columns_is_assessed_by_their_names():
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(200, 4)))
    y = X.x0 * X.x1 + 0.3 * rng.normal(size=200)
    construct = CandidateFeatures(functions=(), pairs=("product",))
    found = assessed(X, y, make_pipeline(construct, SubsetSelector("linear")), evidence=True)
    assert found.selected == [construct.fit(X, y).get_feature_names_out()[4]]
    assert found.score == pytest.approx(-(0.3**2), rel=0.3)
    assert found.columns["frequency"][4] == 1


def test_columns_that_are_constructed_from_the_target_cannot_flatter_it():
    rng = np.random.default_rng(0)
    construct = CandidateFeatures(max_formulas=10)
    pipeline = make_pipeline(construct, RankSelector("pearson", k=10))
    found = assessed(frame(rng.normal(size=(60, 20))), rng.normal(size=60), pipeline, cv=3)
    assert found.verdict == "no_signal"


@pytest.mark.usefixtures("no_charts")
def test_the_commands_warnings_reach_the_result_and_the_page(tmp_path):
    options = (
        "--model",
        "linear",
        "--folds",
        2,
        "--out",
        tmp_path / "r.json",
        "--report",
        tmp_path / "r.html",
    )
    done = featwalk("select", FAULTS / "oversampled-noise.csv", "--target", "y", *options)
    saved = json.loads((tmp_path / "r.json").read_text())["assessment"]
    (warning,) = saved["warnings"]
    assert warning["message"] in done.stderr
    assert warning["message"] in saved["summary"]
    assert warning["message"] in unescape((tmp_path / "r.html").read_text("utf-8"))


def test_a_small_skewed_sample_is_doubted_though_no_row_stands_out():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[:, 0] = np.arange(60) / 60
    X = np.random.default_rng(0).permutation(X)
    selector = RankSelector("pearson", k=1)
    skewed = assess(selector, X, X[:, 0] ** 5, evidence=False, random_state=0)
    even = assess(selector, X, X[:, 0], evidence=False, random_state=0)
    assert "few_rows_decide" in codes(skewed) - codes(even)


def test_a_heavy_tail_is_doubted_on_many_rows_too():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y = np.exp(1.5 * np.minimum(X[:, 0], 3))
    assert 40 < 5000 / kurtosis(y, fisher=False) < 125
    selector = RankSelector("pearson", k=1)
    found = assess(selector, X, y, cv=2, evidence=False, random_state=0)
    assert "few_rows_decide" in codes(found)
