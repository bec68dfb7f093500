"""Censored times, against scikit-survival's answers."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sksurv.ensemble import RandomSurvivalForest
from sksurv.exceptions import NoComparablePairException
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator
from sksurv.util import Surv
from tables import kept

from featwalk import (
    InputError,
    RankSelector,
    RelevanceSelector,
    SubsetSelector,
    assess,
    score_subsets,
)
from featwalk._data.dataset import make_dataset
from featwalk._data.folds import make_folds
from featwalk._data.table import read_table
from featwalk._data.targets.survival import concordance_index
from featwalk.objectives import Boosting
from featwalk.relevance._adjustment import Adjustment
from featwalk.relevance._censoring import predict_only_censoring
from featwalk.relevance._cox import fit_cox


def censored(n_rows=500, seed=0):
    """Proportional hazards in the first three columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    event_times = rng.exponential(np.exp(-X[:, :3].sum(axis=1)))
    censoring_times = rng.exponential(2, n_rows)
    times = np.minimum(event_times, censoring_times)
    return X, Surv.from_arrays(event_times <= censoring_times, times)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 4)), min_size=2))
def test_the_concordance_index_is_scikit_survivals_ties_included(rows):
    has_event, times, risks = map(np.array, zip(*rows, strict=True))
    risks = risks + 1e-10 * np.arange(len(rows))
    ours = concordance_index(has_event, times.astype(float), risks, np.ones(len(rows)))
    try:
        with np.errstate(invalid="ignore"):
            theirs = concordance_index_censored(has_event, times, risks)[0]
    except (NoComparablePairException, ValueError):  # Every row is censored, or none is compared.
        theirs = np.nan
    np.testing.assert_allclose(ours, theirs)


def test_a_weight_counts_as_so_many_rows():
    X, y = censored(60)
    counts = np.arange(60) % 3 + 1
    weighted = concordance_index(y["event"], y["time"], X[:, 0], counts.astype(float))
    rows = np.repeat(np.arange(60), counts)
    repeated = concordance_index_censored(y["event"][rows], y["time"][rows], X[rows, 0])[0]
    assert weighted == pytest.approx(repeated)


def test_the_residuals_are_those_of_nelson_and_aalen():
    X, y = censored(100)
    y["time"] = y["time"].round(1)
    times, hazards = nelson_aalen_estimator(y["event"], y["time"])
    expected = y["event"] - hazards[np.searchsorted(times, y["time"])]
    np.testing.assert_allclose(make_dataset(read_table(X), y).target.as_column(), expected)


@pytest.mark.parametrize(
    "selector",
    [
        SubsetSelector(),
        SubsetSelector(Boosting(30)),
        SubsetSelector("linear"),
        SubsetSelector(CoxPHSurvivalAnalysis(), search="forward", cv=2, size_penalty=0.05),
    ],
    ids=lambda selector: str(selector.objective),
)
def test_a_planted_truth_is_recovered(selector):
    selector.set_params(random_state=0).fit(*censored())
    assert kept(selector)[:3] == [0, 1, 2]
    assert len(kept(selector)) <= 4
    assert selector.task_ == "survival"
    assert 0.75 < selector.score_ < 0.9


@pytest.mark.parametrize(
    "model",
    [CoxPHSurvivalAnalysis(), IPCRidge(), RandomSurvivalForest(3, random_state=0)],
    ids=lambda each: type(each).__name__,
)
def test_the_users_model_gets_its_own_score(model):
    X, y = censored(150)
    y["event"] |= y["time"] > np.quantile(y["time"], 0.9)  # Or IPCRidge's weights are undefined.
    (ours,) = score_subsets(X, y, [[0, 1]], objective=model, cv=KFold(3))
    assert ours == pytest.approx(cross_val_score(model, X[:, :2], y, cv=KFold(3)).mean())


@pytest.mark.parametrize("cv", [None, 5, StratifiedKFold(5)], ids=str)
def test_folds_are_stratified_by_event(cv):
    X, _ = censored(100)
    y = Surv.from_arrays(np.arange(100) < 10, np.arange(1, 101))
    folds = make_folds(make_dataset(read_table(X), y), cv, seed=0)
    assert [y["event"][fold.test].sum() for fold in folds] == [2] * 5


def test_the_assessment():
    X, y = censored()
    assessment = assess(SubsetSelector("linear"), X, y, random_state=0)
    fresh_X, fresh_y = censored(5000, seed=1)
    model = CoxPHSurvivalAnalysis().fit(X[:, assessment.support], y)
    low, high = assessment.interval
    assert low < model.score(fresh_X[:, assessment.support], fresh_y) < high
    assert (assessment.metric, assessment.no_features_score) == ("concordance_index", 0.5)
    assert assessment.warnings == []
    assert "concordance 0.8" in assessment.summary
    assert "concordance without it" in assessment.to_html()


def test_noise_is_called_no_signal():
    X, y = censored(200)
    assessment = assess(SubsetSelector(), X[::-1], y, cv=3, random_state=0, evidence=False)
    assert assessment.verdict == "no_signal"


@pytest.mark.parametrize(
    "ranking", ["pearson", "f-score", "mutual-info", "relieff", "mrmr", "lasso", "forest", "rfe"]
)
def test_rankings_take_them(ranking):
    assert kept(RankSelector(ranking, k=3, random_state=0).fit(*censored(1000))) == [0, 1, 2]


def censored_by_a_column(log_hazard):
    """The second column decides who is censored."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    happens, leaves = rng.exponential(np.exp([-log_hazard(X.T), -1.5 * X[:, 1]]))
    return X, Surv.from_arrays(happens <= leaves, np.minimum(happens, leaves))


def test_the_cox_residuals_are_scikit_survivals():
    X, y = censored(200)
    data = make_dataset(read_table(X), y)
    terms = Adjustment.of(data, np.empty(0, int)).with_terms(X.T[:2].astype(np.float32))
    hazards = CoxPHSurvivalAnalysis().fit(X[:, :2], y).predict_cumulative_hazard_function(X[:, :2])
    expected = y["event"] - [hazard(time) for hazard, time in zip(hazards, y["time"], strict=True)]
    (ours,) = fit_cox(data.target, terms).residuals
    np.testing.assert_allclose(ours, expected / np.linalg.norm(expected), atol=2e-3)


@pytest.mark.parametrize(
    ("log_hazard", "relevant"),
    [(lambda x: x[0], [0]), (lambda x: x[0] + x[1] / 2, [0, 1]), (lambda x: x[0] * x[1], [0, 1])],
    ids=["only the censoring", "the event too", "the event with a partner"],
)
def test_a_column_that_predicts_the_censoring_counts_only_if_it_predicts_the_event(
    log_hazard, relevant
):
    X, y = censored_by_a_column(log_hazard)
    assert kept(RelevanceSelector(fdr=0.05, random_state=0).fit(X, y)) == relevant
    left_out = predict_only_censoring(make_dataset(read_table(X), y), np.ones(5, bool))
    assert np.flatnonzero(left_out).tolist() == ([] if 1 in relevant else [1])


@pytest.mark.parametrize("objective", ["forest", Boosting(20), "linear"], ids=str)
def test_a_column_of_the_censoring_alone_is_not_kept(objective):
    selector = SubsetSelector(objective, random_state=0)
    with pytest.warns(UserWarning, match="Left out 'x1', which predicts who is censored"):
        selector.fit(*censored_by_a_column(lambda x: x[0]))
    assert selector.support_[:2].tolist() == [True, False]


def with_fields(events, times):
    return np.rec.fromarrays([events, times], names=["died", "days"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (with_fields([1, 0] * 5, np.arange(10) - 1), "'days' has 1 negative value"),
        (with_fields([0] * 10, range(10)), "'died' has no events"),
        (with_fields([0, 1, 2, 0, 1] * 2, range(10)), "'died' must have two values"),
        (with_fields([1, 2] * 5, range(10)), "does not say which is the event"),
        (with_fields([1, np.nan] * 5, range(10)), "'died' has 5 missing values"),
        (with_fields([1] * 10, [3] * 10), "no row outlasts an event"),
        (with_fields([1, 0] * 5, ["a"] * 10), "'days' must hold numbers"),
        (np.zeros(10, [("a", float)]), "must have two fields"),
    ],
)
def test_bad_times_and_events_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        SubsetSelector().fit(np.eye(10), y)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (SubsetSelector(Ridge()), "Ridge cannot learn from censored times"),
        (SubsetSelector(scoring="r2"), "cannot score censored times"),
        (SubsetSelector(task="regression"), "has an event and a time"),
        (RankSelector("info-gain"), "'info-gain' needs classes, but the target is a time"),
    ],
)
def test_what_cannot_take_them_says_so(selector, message):
    with pytest.raises(InputError, match=message):
        selector.fit(*censored(50))


def test_the_order_of_the_fields_and_the_spelling_of_an_event_do_not_matter():
    X, y = censored(100)
    words = np.where(y["event"], "Dead", "alive")
    versions = [y, y[["time", "event"]], with_fields(words, y["time"])]
    assert len({score_subsets(X, each, [[0]], random_state=0)[0] for each in versions}) == 1


def test_the_event_flag(tmp_path):
    X, y = censored()
    table = pd.DataFrame(X).add_prefix("x").assign(days=y["time"], died=y["event"])
    path, out = tmp_path / "t.csv", tmp_path / "r.json"
    table.to_csv(path, index=False)
    flags = ["--target", "days", "--event", "died", "--model", "linear", "--seed", 0]
    assert "concordance" in featwalk("select", path, *flags, "--out", out).stdout
    assert json.loads(out.read_text())["task"] == "survival"
    assert featwalk("apply", out, path).stdout.splitlines()[0] == "x0,x1,x2,days,died"
