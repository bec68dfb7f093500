"""One subset for several labels, or for several numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import kept

from featwalk import InputError, RankSelector, SubsetSelector, assess, score_subsets
from featwalk.objectives import Boosting, Forest
from featwalk.searches import ESMCRFS, Genetic
from featwalk.selectors._rank import BY_NAME as RANKINGS

FOLDS = KFold(3)


def numbers(n_rows=300, seed=0):
    """Each target has a column of its own, and they share the first. Their scales differ."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 10))
    Y = 0.7 * X[:, :1] + X[:, 1:4] + 0.3 * rng.normal(size=(n_rows, 3))
    return X, Y * [1e6, 1, 1e-6]


def labels(n_rows=400, seed=0):
    X, Y = numbers(n_rows, seed)
    return X, (Y > 0).astype(int)


def mixed_labels():
    X, Y = numbers(400)
    grade = pd.qcut(Y[:, 1], 3, labels=["low", "middle", "high"]).astype(str)
    return X, pd.DataFrame({"a": Y[:, 0] > 0, "grade": grade, "c": np.where(Y[:, 2] > 0, 7, 3)})


@pytest.mark.parametrize("objective", ["forest", Boosting(30), "linear"], ids=str)
def test_labels_of_different_types_can_be_mixed(objective):
    assert kept(SubsetSelector(objective, random_state=0).fit(*mixed_labels())) == [0, 1, 2, 3]


@pytest.mark.parametrize("search", ["forward", ESMCRFS(300), Genetic(8)], ids=str)
def test_other_searches_take_them(search):
    selector = SubsetSelector("linear", search=search, random_state=0).fit(*numbers())
    assert set(kept(selector)) >= {0, 1, 2, 3}


def test_units_do_not_matter():
    X, Y = numbers()
    scores = [
        score_subsets(X, each, [[0, 1], [0, 3]], objective="linear", cv=FOLDS)
        for each in (Y, Y / Y.std(axis=0) + 5)
    ]
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize("model", [Ridge(), LGBMRegressor(n_estimators=5)], ids=str)
def test_the_default_score_is_each_targets_squared_error_over_its_variance(model):
    X, Y = numbers()
    Y = Y / Y.std(axis=0) * [1, 10, 100]
    by_target = [
        cross_val_score(model, X, y, cv=FOLDS, scoring="neg_mean_squared_error").mean() / y.var()
        for y in Y.T
    ]
    (score,) = score_subsets(X, Y, [range(10)], objective=model, cv=FOLDS)
    assert score == pytest.approx(np.mean(by_target))


@pytest.mark.parametrize("scoring", ["f1_macro", "accuracy", "roc_auc"])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_scoring_names_mean_what_they_do_in_scikit_learn(scoring, n_labels):
    X, Y = labels()
    Y = Y[:, :n_labels]
    model = MultiOutputClassifier(LogisticRegression())
    expected = cross_val_score(model, X, Y, cv=FOLDS, scoring=scoring).mean()
    scores = score_subsets(X, Y, [range(10)], objective=model, cv=FOLDS, scoring=scoring)
    assert scores[0] == pytest.approx(expected)
    assert 0.5 < score_subsets(X, Y, [range(4)], scoring=scoring, random_state=0)[0] < 1


def test_the_forest_predicts_about_as_well_as_scikit_learns():
    X, Y = numbers(600)
    Y = Y / Y.std(axis=0)
    theirs = RandomForestRegressor(50, max_features=1 / 3, oob_score=True, random_state=0)
    r2 = r2_score(Y, theirs.fit(X, Y).oob_prediction_)
    assert 1 + score_subsets(X, Y, [range(10)], random_state=0)[0] == pytest.approx(r2, abs=0.06)


@pytest.mark.filterwarnings("ignore:.*(rare classes|one value only)")
@pytest.mark.parametrize(
    "objective",
    [
        Forest(20),
        Boosting(10),
        "linear",
        make_pipeline(StandardScaler(), MultiOutputClassifier(LogisticRegression())),
        RandomForestClassifier(5),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_rare_label_and_a_constant_one_break_nothing(objective):
    X, Y = labels(200)
    Y = np.column_stack([Y, np.arange(200) == 7, np.zeros(200, int)])
    selector = SubsetSelector(objective, search="forward", cv=2, max_features=2)
    assessment = assess(selector, X[:, :3], Y, cv=2, random_state=0, evidence=False)
    assert assessment.verdict != "no_signal"
    assert np.isfinite(assessment.targets["score"]).all()
    assert "constant_target" in [each["code"] for each in assessment.warnings]


def test_the_assessment_scores_each_target_and_names_one_that_is_served_worse():
    X, Y = labels(600)
    Y = pd.DataFrame(Y, columns=["a", "<b>", "c"])
    selector = SubsetSelector(
        "linear", scoring="neg_brier_score", include=[0, 1, 3], max_features=3
    )
    assessment = assess(selector, X, Y, random_state=0)
    targets = assessment.targets
    assert targets["name"][targets["is_worse"]].tolist() == ["<b>"]
    assert "predicts '<b>' worse" in assessment.summary
    briers = [brier_score_loss(Y[name], p) for name, p in zip(Y, assessment.predictions.T)]  # noqa: B905
    np.testing.assert_allclose(-targets["score"], briers)
    page = assessment.to_html()
    assert "<td>&lt;b&gt;</td>" in page
    assert json.dumps(assessment.to_dict())


@pytest.mark.parametrize("table", [numbers, labels])
def test_noise_is_called_no_signal(table):
    X, Y = table(200)
    assessment = assess(SubsetSelector(), X[::-1], Y, cv=3, random_state=0, evidence=False)
    assert assessment.verdict == "no_signal"


def test_a_column_that_gives_one_target_away_is_flagged():
    X, Y = numbers()
    X[:, 9] = Y[:, 2]
    assessment = assess(RankSelector("pearson", k=5), X, Y, cv=2, random_state=0, evidence=False)
    assert assessment.columns["flag"].tolist() == [""] * 9 + ["leak"]


@pytest.mark.parametrize("ranking", sorted(set(RANKINGS) - {"fcbf"}))
def test_rankings_take_them(ranking):
    assert kept(RankSelector(ranking, k=4, random_state=0).fit(*labels())) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (RankSelector("fcbf"), "'fcbf' takes one target, but there are 3. Use 'mrmr'"),
        (SubsetSelector("cfs"), "'cfs' takes one target"),
        (SubsetSelector("consistency"), "'consistency' takes one target"),
    ],
)
def test_the_rest_refuse_by_name(selector, message):
    with pytest.raises(InputError, match=message):
        selector.fit(*labels())


def test_labels_beside_numbers_are_refused_and_an_event_beside_a_time_draws_a_warning():
    X, Y = numbers()
    with pytest.raises(InputError, match="'kind' holds labels, beside 1 target of numbers"):
        RankSelector(k=1).fit(X, pd.DataFrame({"size": Y[:, 0], "kind": ["a", "b"] * 150}))
    with pytest.warns(UserWarning, match="censored time"):
        RankSelector(k=1).fit(X, pd.DataFrame({"days": Y[:, 0], "died": [0, 1] * 150}))


def test_a_repeated_target_flag(tmp_path):
    X, Y = mixed_labels()
    table = pd.concat([pd.DataFrame(X).add_prefix("x"), Y], axis=1)
    table.loc[0, "c"] = None
    path, out, report = (tmp_path / name for name in ("t.csv", "r.json", "r.html"))
    table.to_csv(path, index=False)
    targets = ["--target", "a", "--target", "Grade", "--target", "c"]
    flags = ["--model", "linear", "--folds", 2]
    ran = featwalk("select", path, *targets, *flags, "--out", out, "--report", report)
    assert "scores for each target" in ran.stdout
    result = json.loads(out.read_text())
    assert result["target"] == result["assessment"]["targets"]["name"] == ["a", "grade", "c"]
    assert (result["n_rows"], result["n_columns"]) == (399, 10)
    assert "--target a --target Grade --target c" in report.read_text()
    header = featwalk("apply", out, path).stdout.splitlines()[0]
    assert header == ",".join([*result["selected"], "a", "grade", "c"])
