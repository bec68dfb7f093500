"""What a model review asks of an assessment: differences, reasons, prices, baselines, periods."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from tables import frame

from featwalk import InputError, SubsetSelector, assess
from featwalk.objectives import Linear

FOLDS = KFold(3)


def linear_table(*slopes, n_rows=900):
    """Independent columns, so that each explains the square of its slope, and noise explains 1."""
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(n_rows, len(slopes))))
    return X, X @ np.array(slopes) + rng.normal(size=n_rows)


def assessed(selector, X, y, **options):
    return assess(selector, X, y, **{"cv": 3, "random_state": 0, **options})


def by_name(assessment):
    return pd.DataFrame(assessment.columns).set_index("name")


class ByRowCount(SelectorMixin, BaseEstimator):
    """Keeps the first ``on_all`` columns of 900 rows, and ``in_folds`` of fewer."""

    def __init__(self, on_all, in_folds):
        self.on_all, self.in_folds = on_all, in_folds

    def fit(self, X, y):
        self.mask_ = np.arange(X.shape[1]) < (self.on_all if len(X) == 900 else self.in_folds)
        return self

    def _get_support_mask(self):
        return self.mask_


@pytest.mark.parametrize("in_folds", [1, 4])
def test_the_score_is_that_of_a_list_as_long_as_the_recommended_one(in_folds):
    X, y = linear_table(4, 3, 1, 1, 0)
    options = {"estimator": LinearRegression(), "cv": FOLDS}
    found = assessed(ByRowCount(2, in_folds), X, y, **options)
    expected = cross_val_score(
        LinearRegression(), X[["x0", "x1"]], y, cv=FOLDS, scoring=found.metric
    )
    assert found.fold_scores == pytest.approx(expected)
    row = pd.DataFrame(found.sizes).set_index("size").loc[2]
    assert (row.score, row.difference_interval) == (found.score, found.difference_interval)
    assert assessed(ByRowCount(2, in_folds), X, y, evidence=False, **options).score == found.score


def test_a_plain_list_gets_scikit_learns_figures_in_the_users_metric():
    X, y = linear_table(2, 1, 0.7, 0)
    found = assessed(
        ["x1", "x0"], X, y > 0, estimator=LogisticRegression(), cv=FOLDS, scoring="roc_auc"
    )

    def auc(*names):
        model = LogisticRegression()
        return cross_val_score(model, X[list(names)], y > 0, cv=FOLDS, scoring="roc_auc").mean()

    columns, own = by_name(found), auc("x0", "x1")
    assert found.selected == ["x0", "x1"]
    assert found.difference == pytest.approx(own - auc(*X))
    assert columns.removal_loss["x1"] == pytest.approx(own - auc("x0"))
    assert columns.addition_gain["x2"] == pytest.approx(auc("x0", "x1", "x2") - own)
    assert columns.addition_gain[:2].isna().all()
    assert "optimistic if these rows chose the list" in found.summary
    assert pickle.loads(pickle.dumps(found)).difference_interval == found.difference_interval


@pytest.mark.parametrize(
    ("columns", "message"), [([], "is empty"), (["x0", "x9"], "x9"), ("x0", "must be a")]
)
def test_a_bad_list_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        assess(columns, *linear_table(1, 1))


def test_the_forests_evidence_is_in_the_users_metric():
    X, y = linear_table(2, 2, 2, 0, n_rows=600)
    found = assessed([0, 1], X, y > 0, scoring="roc_auc")
    alone, with_third = (
        assessed(columns, X, y > 0, scoring="roc_auc", evidence=False).score
        for columns in ([0], [0, 1, 2])
    )
    assert by_name(found).removal_loss["x1"] == pytest.approx(found.score - alone, abs=0.02)
    assert by_name(found).addition_gain["x2"] == pytest.approx(with_third - found.score, rel=0.2)


def test_the_paired_interval_holds_the_planted_difference_and_is_narrow():
    found = assessed([0, 1], *linear_table(3, 2, 0.15, n_rows=3000), estimator=Linear())
    low, high = found.difference_interval
    assert low < -(0.15**2) < high < 0
    assert high - low < np.ptp(found.interval) / 3


def test_a_column_does_not_borrow_its_case_from_one_that_is_needed():
    X, y = linear_table(2, 0)
    X["x1"] = X.x0 + 0.6 * X.x1
    columns = by_name(assessed(["x0", "x1"], X, y, estimator=Linear()))
    assert columns.twins["x1"] == ("x0",)
    assert columns.joint_loss.isna().all()


def test_on_a_wide_table_the_promising_columns_are_added_back():
    X, y = linear_table(2, *[0] * 198, 1, n_rows=300)
    gains = by_name(assessed(["x0"], X, y, estimator=Linear(), cv=2)).addition_gain
    assert gains.count() == 100
    assert gains["x199"] == pytest.approx(1, abs=0.3)


def test_budgets_follow_one_order_and_obey_the_limits():
    X, y = linear_table(1, 3, 0.5, 2, 0, 0)
    X["twin"] = X.x1 + 0.2 * X.pop("x5")
    selector = SubsetSelector("linear", max_correlation=0.8, max_features=3)
    found = assessed(selector, X, y)
    columns = by_name(found)
    order = columns.sort_values("rank").index.tolist()
    assert order == ["x1", "x3", "x0", "x2", "x4", "twin"]
    assert [set(names) for names in found.sizes["columns"]] == [
        set(order[:size]) for size in (1, 2, 3, 5)
    ]
    assert columns.barred_by[["x2", "twin"]].tolist() == ["max_features", "max_correlation"]
    assert "with x1" in columns.barred_reason["twin"]


def test_with_costs_the_budgets_run_along_cost_and_pay_for_a_source_once():
    X, y = linear_table(2, 2, 1.5, 0.7, 0)
    prices = {"bureau": 10, "x2": 1, "x3": 30, "x4": 5}
    selector = SubsetSelector("linear", sources={"bureau": ["x0", "x1"]}, costs=prices, max_cost=11)
    found = assessed(selector, X, y)
    sizes = pd.DataFrame(found.sizes).set_index("cost")
    assert (np.diff(sizes.index) > 0).all()
    assert sizes["columns"][[1, 11, 46]].tolist() == [("x2",), ("x0", "x1", "x2"), tuple(X)]
    assert sizes.score[[1, 11, 46]].tolist() == pytest.approx([-9.49, -1.49, -1], rel=0.12)
    assert by_name(found).barred_by["x3"] == "max_cost"


def test_a_group_repeats_no_budget():
    X, y = linear_table(2, 2, 2, 2, 1, 0)
    found = assessed(SubsetSelector("linear", feature_groups=[[0, 1, 2, 3]]), X, y)
    assert found.sizes["size"].tolist() == [4, 5, 6]
    assert list(map(len, found.sizes["columns"])) == [4, 5, 6]


def test_the_current_list_is_a_paired_baseline():
    X, y = linear_table(2, 1, 0)
    changed = assessed(SubsetSelector("linear", current=["x0"]), X, y)
    assert changed.current_score == assessed(["x0"], X, y, estimator=Linear()).score
    assert changed.current_gain == pytest.approx(changed.score - changed.current_score)
    assert 0.5 < changed.current_gain_interval[0] < changed.current_gain
    assert "better than the current list" in changed.summary
    same = assessed(SubsetSelector("linear", current=["x0", "x1"]), X, y)
    assert (same.current_score, same.current_gain) == (same.score, 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("tolerance", "limit", "status", "verdict"),
    [(0.6, None, "met", "as_good"), ("10%", 2, "broken", "keep_everything")],
)
def test_the_verdict_holds_the_loss_against_the_tolerance(tolerance, limit, status, verdict):
    selector = SubsetSelector("linear", tolerance=tolerance, max_features=limit)
    found = assessed(selector, *linear_table(2, 1.5, 0.55, 0))
    assert found.selected == ["x0", "x1"]
    assert found.difference_interval[1] < 0
    assert (found.tolerance["status"], found.verdict) == (status, verdict)
    assert ("held on those rows" in found.summary) == (status == "met")


def test_each_period_shows_drift_and_usefulness():
    X, _ = linear_table(0, 0, 0, n_rows=3000)
    month = np.random.default_rng(1).permutation(3000) // 500
    y = X.x0 + X.x1 * (month < 4) + 0.5 * X.pop("x2")
    X["x0"] += month == 5
    time = pd.Series(pd.date_range("2024-01-01", periods=6, freq="MS")[month])
    found = assess(["x0", "x1"], X, y + (month == 5), time=time, estimator=Linear(), random_state=0)
    periods = pd.DataFrame(found.periods).set_index(["name", "start"])
    assert periods.drift["x0", "2024-06-01"] == pytest.approx(1, abs=0.25)  # The shift, squared.
    assert periods.drift["x1"].max() < 0.1
    losses = periods.removal_loss["x1"].tolist()
    assert losses[:5] == pytest.approx([np.nan, 1, 1, 1, -1], abs=0.25, nan_ok=True)


def test_no_budget_adds_a_copy_of_a_current_column_against_a_limit():
    X, y = linear_table(2, 1, 0, n_rows=300)
    first, second = X.columns[:2]
    selector = SubsetSelector("linear", current=["copy", second], max_correlation=0.8)
    assessment = assessed(selector, X.assign(copy=X[first]), y, cv=2)
    assert "copy" in assessment.selected
    assert not any({"copy", first} <= set(each) for each in assessment.sizes["columns"])


def test_a_stand_in_must_be_within_the_limits():
    X, y = linear_table(2, 1, 0, 0, n_rows=300)
    X.columns = ["a", "b", "cheap", "dear"]
    X = X.assign(cheap=X["a"] + X["cheap"] / 20, dear=X["a"] + X["dear"] / 20)
    selector = SubsetSelector("linear", current=["a", "b"], costs={"dear": 9}, max_cost=3)
    assert by_name(assessed(selector, X, y, cv=2)).loc["a", "stand_ins"] == ("cheap",)


def test_drift_that_only_a_fold_shows_gives_no_warning():
    """The first folds' periods are so short that their PSI is above the limit by chance."""
    X, y = linear_table(2, 1, n_rows=1200)
    selector = SubsetSelector("linear", max_drift=0.2)
    assert assessed(selector, X, y, time=np.arange(1200), evidence=False).warnings == []
