"""What a fit decides, against planted truths and scikit-learn's metrics."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import SHARED, frame

from featwalk import AcquisitionClassifier, InputError, SubsetSelector
from featwalk.acquisition._plot import plot_trade_off
from featwalk.objectives import Boosting

pytestmark = pytest.mark.filterwarnings("ignore::featwalk._utils.checks.FeatwalkWarning")


def screening(n_rows, seed=0, shift=0.0):
    """The first column settles most rows, and the next four the others. The last is noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    logits = X @ [8, 2, 2, 2, 2, 0] - shift
    return frame(X), (logits > rng.logistic(size=n_rows)).astype(int)


def linear(cv=2, **settings):
    return AcquisitionClassifier("linear", cv=cv, random_state=0, **settings)


def fixed_subset_probabilities(X, y, X_new, n_columns):
    kept = SubsetSelector("linear", max_features=n_columns, cv=2, random_state=0).fit(X, y).support_
    return LogisticRegression().fit(X.loc[:, kept], y).predict_proba(X_new.loc[:, kept])


def codes(model):
    return [each["code"] for each in model.warnings_]


@pytest.fixture(scope="module")
def fitted():
    return linear(budget=2.5, cv=None).fit(*screening(1500))


def test_it_beats_the_fixed_subset_and_keeps_its_budget_on_new_rows(fitted):
    X, y = screening(5000, seed=1)
    acquired = fitted.acquired(X)
    assert acquired.sum(axis=1).mean() == pytest.approx(2.5, rel=0.05)
    assert acquired[:, 0].all()
    assert acquired[X.x0.abs() > 2, 1:].mean() < 0.02
    assert acquired[X.x0.abs() < 0.1, 1:5].mean() > 0.8
    dearer = fixed_subset_probabilities(*screening(1500), X, n_columns=3)
    assert log_loss(y, fitted.predict_proba(X)) < 0.8 * log_loss(y, dearer)
    assert fitted.is_adaptive_
    assert codes(fitted) == []


def test_the_curve_and_the_stages_foretell_new_rows(fitted):
    X, y = screening(5000, seed=1)
    cost, is_right = fitted.acquired(X).sum(axis=1), fitted.predict(X) == y
    stages = pd.DataFrame(fitted.stages_)
    assert stages["columns"].map(len).cumsum().tolist() == stages.cost.tolist()
    assert stages.share @ stages.cost == pytest.approx(fitted.mean_cost_)
    for stage in stages[stages.share > 0.1].itertuples():
        assert (cost == stage.cost).mean() == pytest.approx(stage.share, abs=0.03)
        assert is_right[cost == stage.cost].mean() == pytest.approx(stage.accuracy, abs=0.05)

    curve = pd.DataFrame(fitted.curve_).query("kind == 'adaptive'")
    point = curve.loc[(curve.cost - 2.5).abs().idxmin()]
    probabilities = fitted.predict_proba(X)
    assert point.log_loss == pytest.approx(log_loss(y, probabilities), rel=0.2)
    assert point.auc == pytest.approx(roc_auc_score(y, probabilities[:, 1]), abs=0.01)


def test_the_plot_shows_the_curve_and_the_shares(fitted):
    figure = fitted.plot()
    left, right = figure.axes
    drawn = np.concatenate([line.get_ydata() for line in left.lines[:2]])
    assert drawn.tolist() == fitted.curve_["log_loss"].tolist()
    assert "held-out" in left.get_ylabel()
    assert [bar.get_width() for bar in right.patches] == fitted.stages_["share"].tolist()
    pyplot.close(figure)


def test_the_plot_gives_no_accuracy_where_no_held_out_row_stopped(fitted):
    stages = {"cost": np.array([1, 2]), "share": np.array([0.99, 0.01]), "accuracy": [0.9, np.nan]}
    figure = plot_trade_off(fitted.curve_, stages)
    assert [text.get_text() for text in figure.axes[1].texts] == ["accuracy 90%", ""]
    pyplot.close(figure)


def test_where_every_row_is_uncertain_it_is_the_selectors_subset_and_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = rng.logistic(size=600) < X @ [0.6, 0.6, 0.1, 0.1, 0, 0]
    with pytest.warns(UserWarning, match="fixed subset of 2 columns"):
        model = linear(budget=2).fit(X, y)
    selector = SubsetSelector("linear", max_features=2, cv=2, random_state=0).fit(X, y)
    assert (model.acquired(X) == selector.support_).all()
    assert (model.is_adaptive_, model.mean_cost_, codes(model)) == (False, 2, ["fixed_subset"])


def test_noise_columns_that_were_chosen_on_the_same_rows_do_not_win():
    """Among 300, the best few look useful in any cross-validation of these rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 300))
    y = 2 * X[:, 0] > rng.logistic(size=150)
    model = linear(budget=3).fit(X, y)
    assert not model.is_adaptive_
    curve = pd.DataFrame(model.curve_)
    assert curve[curve.cost > 5].log_loss.min() > log_loss(y, expit(2 * X[:, 0]))


def test_the_curve_of_pure_noise_is_no_better_than_chance():
    """Five columns that all the rows chose from 500 would have an AUC near 0.8."""
    X = np.random.default_rng(0).normal(size=(100, 500))
    curve = linear(budget=5).fit(X, np.arange(100) % 2).curve_
    assert curve["auc"].max() < 0.63
    assert curve["log_loss"].min() > 0.66


def test_a_rare_class_is_not_stopped_on_too_early(monkeypatch):
    """The test rows are sampled, as in a tall table, which must not move the budget."""
    monkeypatch.setattr("featwalk.acquisition._training.MAX_TEST_CELLS", 0)
    X, y = screening(4000, shift=16)
    X_new, y_new = screening(20_000, seed=1, shift=16)
    assert y.mean() < 0.05
    model = linear(budget=2, cv=None).fit(X, y)
    ours, fixed = model.predict_proba(X_new), fixed_subset_probabilities(X, y, X_new, 2)
    acquired = model.acquired(X_new)
    assert acquired.sum(axis=1).mean() == pytest.approx(2, rel=0.05)
    assert acquired[y_new == 1, 1:5].mean() > 0.8
    assert roc_auc_score(y_new, ours[:, 1]) > roc_auc_score(y_new, fixed[:, 1])
    recalls = [balanced_accuracy_score(y_new, each.argmax(axis=1)) for each in (ours, fixed)]
    assert recalls[0] > recalls[1] + 0.03


def test_without_a_budget_it_matches_all_columns_for_less():
    X, y = screening(1500)
    X_new, y_new = screening(10_000, seed=1)
    model = linear(cv=None).fit(X, y)
    everything = LogisticRegression().fit(X, y).predict_proba(X_new)
    assert log_loss(y_new, model.predict_proba(X_new)) < 1.05 * log_loss(y_new, everything)
    assert model.acquired(X_new).sum(axis=1).mean() < 4.5  # Five columns matter.


def test_sources_are_paid_once_and_included_columns_are_always_fetched():
    X, y = screening(1500)
    model = linear(
        budget=8,
        sources={"panel": ["x1", "x2", "x3"]},
        costs={"panel": 12, "x0": 2, "x4": 3, "x5": 0.5},
        include=["x5"],
    ).fit(X, y)
    acquired = model.acquired(screening(5000, seed=1)[0])
    assert acquired[:, 5].all()
    assert (acquired[:, 1:4] == acquired[:, [1]]).all()
    assert 0.1 < acquired[:, 1].mean() < 0.5
    cost = acquired @ [2, 12, 0, 0, 3, 0.5]
    assert cost.mean() == pytest.approx(8, rel=0.05)
    assert set(cost) == set(model.stages_["cost"])


@pytest.mark.parametrize("budget", [1.6, 2.2])
def test_rows_that_tie_in_the_first_stage_do_not_break_the_budget(budget):
    """Each fold's model gives a level another probability, but new rows of it all act as one."""
    X, y = screening(1500)
    X_new, _ = screening(5000, seed=1)
    for each in (X, X_new):
        each["x0"] = np.digitize(each.x0, [-0.8, 0, 0.8]).astype(str)
    model = linear(budget=budget, include=["x0"]).fit(X, y)
    assert model.acquired(X_new).sum(axis=1).mean() == pytest.approx(model.mean_cost_, rel=0.04)
    assert model.mean_cost_ <= budget + 1e-9


def test_it_follows_the_plan_of_the_data():
    """Each patient has six rows and a label of their own, which a noise column gives away."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 6)
    X = frame(rng.normal(size=(60, 3))[patient] + 0.05 * rng.normal(size=(360, 3)))
    X["row_id"] = [f"r{row}" for row in range(360)]
    y = rng.integers(2, size=60)[patient]
    model = AcquisitionClassifier(Boosting(10), budget=2, random_state=0).fit(X, y, groups=patient)
    assert model.curve_["auc"].max() < 0.7
    assert "identifier" in codes(model)
    assert not model.acquired(X)[:, 3].any()


def test_time_order_and_weights_and_workers(fitted):
    X, y = screening(1500)
    junk = pd.concat([X, X[:200] * 1e3]).assign(
        y=[*y, *1 - y[:200]], w=np.repeat([1, 0], [1500, 200])
    )
    weighted = clone(fitted).set_params(n_jobs=2).fit(junk, "y", sample_weight="w")
    np.testing.assert_allclose(weighted.predict_proba(junk[:1500]), fitted.predict_proba(X))

    # The effect of x0 flips with the period, so the past misleads about the next one.
    period = np.arange(1500) // 250
    flipped = np.where(period % 2, y, 1 - y)
    X["odd"] = period % 2
    timed = linear(budget=2).fit(X, flipped, time=period)
    assert timed.curve_["auc"].max() < 0.6


def test_a_model_without_importances_is_ranked_for_and_averaged_over_the_folds():
    model = AcquisitionClassifier(GaussianNB(), budget=2.5, random_state=0).fit(*screening(600))
    assert model.is_adaptive_
    assert model.stages_["columns"][0][0] == "x0"
    assert len(model._stages[0].model.estimators) == 5


def test_early_stages_on_which_the_model_fails_are_passed_over():
    pipeline = make_pipeline(PCA(2), LogisticRegression())
    model = AcquisitionClassifier(pipeline, budget=3.5, cv=2, random_state=0).fit(*screening(600))
    assert model.curve_["cost"].min() == 2
    assert "x0" in model.stages_["columns"][0]
    assert any("1 early stage" in each["message"] for each in model.warnings_)


def test_a_model_that_fails_on_a_later_stage_is_refused_with_the_cause():
    class Narrow(LogisticRegression):
        def fit(self, X, y):
            if X.shape[1] > 5:
                raise ValueError("too wide")
            return super().fit(X, y)

    with pytest.raises(InputError, match=r"stage that costs 6, with ValueError\('too wide'\)"):
        AcquisitionClassifier(Narrow(), budget=2, cv=2, random_state=0).fit(*screening(300))


def test_the_worked_example_keeps_its_budget_on_support2(tmp_path):
    path = SHARED / "support2.csv.gz"
    if not path.exists():
        pytest.skip("needs the public table support2")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "priced_tests.py"))
    X, targets = example["support2"](path)
    model = example["study"](X[::8], targets["death"][::8], tmp_path / "death.png")
    pyplot.close("all")
    assert 0 < model.mean_cost_ <= example["BUDGET"]
    assert (tmp_path / "death.png").exists()


def test_the_summary_says_when_the_folds_cannot_judge_stopping_early():
    model = linear(budget=2).fit(*screening(150), time=np.arange(150) // 50)
    assert "too few rows, groups or times" in model.summary_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 0.5}, "budget is 0.5, but the cheapest column costs 1"),
        ({"budget": 2, "include": [0], "costs": {0: 3}}, "columns in include cost 3"),
        ({"exclude": range(6)}, "exclude leaves no column"),
        ({"budget": -1}, "budget"),
        ({"objective": "cfs"}, "objective must be 'boosting', 'linear' or"),
        ({"objective": LinearRegression()}, "a model for regression"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    X, y = screening(50)
    with pytest.raises(InputError, match=message):
        AcquisitionClassifier(**settings).fit(X.to_numpy(), y)


@parametrize_with_checks(
    [AcquisitionClassifier("linear", cv=KFold(2, shuffle=True, random_state=0))],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a repeated row falls in other folds"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
