"""Subclasses, new selectors and new models are assessed with no code of their own in assess."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from tables import frame, planted

from featwalk import RankSelector, SubsetSelector, assess, select_by_slice
from featwalk.extend._model import ArrayPredictions, Fit, Model, null_predictions
from featwalk.objectives._scorer import ModelObjective, ModelScorer
from featwalk.selectors._base import BaseSelector

X, Y = planted(150, 4, classes=False)
WHOLE_NUMBERS = Y.round().clip(-2, 2).astype(int)
calls = []


class PlainSubset(SubsetSelector):
    pass


class PlainRank(RankSelector):
    pass


class NotesItsFit:
    def fit(self, X, y, **extras):
        super().fit(X, y, **extras)
        calls.append((len(y), self.task_, extras.get("groups") is not None))
        return self


class NotingSubset(NotesItsFit, SubsetSelector):
    pass


class NotingRank(NotesItsFit, RankSelector):
    pass


@pytest.fixture(autouse=True)
def _no_calls_yet():
    calls.clear()


@pytest.mark.parametrize(
    ("subclass", "base", "settings"),
    [
        (PlainSubset, SubsetSelector, {"max_evals": 10, "exclude": [3]}),
        (NotingSubset, SubsetSelector, {"max_evals": 10, "exclude": [3]}),
        (PlainRank, RankSelector, {"k": 2, "categorical_features": [5]}),
        (NotingRank, RankSelector, {"k": 2, "categorical_features": [5]}),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out 'index'")
def test_a_subclass_is_assessed_as_its_base(subclass, base, settings):
    table = frame(X).assign(code=np.arange(150) % 3).reset_index()
    found, expected = (
        assess(kind(task="regression", **settings), table, WHOLE_NUMBERS, cv=2, random_state=0)
        for kind in (subclass, base)
    )
    assert found.metric == "neg_mean_squared_error"
    assert found.columns["status"][0] == "identifier"
    assert found.columns["status"].tolist() == expected.columns["status"].tolist()
    assert (found.summary, found.interval) == (expected.summary, expected.interval)
    assert ("search" in found._details) == (base is SubsetSelector)


@pytest.mark.parametrize("selector", [NotingSubset(max_evals=5, cv=2), NotingRank(k=1)], ids=str)
def test_a_subclasss_own_fit_runs_with_the_task_and_the_groups(selector):
    groups = np.arange(150) % 30
    assess(selector, X, WHOLE_NUMBERS, task="regression", groups=groups, cv=2, evidence=False)
    assert calls == [(n_rows, "regression", True) for n_rows in (150, 75, 75)]


def test_a_subclass_may_fix_its_bases_parameters(tmp_path):
    class BestTwo(SubsetSelector):
        def __init__(self):
            super().__init__("cfs", search="forward", task="regression", max_features=2)

    fitted = BestTwo().fit(X, WHOLE_NUMBERS)
    found = assess(fitted, X, WHOLE_NUMBERS, cv=2, checkpoint=tmp_path, evidence=False)
    assert (found.selected, found.metric) == (["x0", "x1"], "neg_mean_squared_error")


class FirstTwo(BaseSelector):
    def __init__(self, *, task="auto", categorical_features=None, n_jobs=None, random_state=None):
        self.task = task
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_dataset(self, data, left_out, progress):
        calls.append((data.task, self.n_jobs, self.random_state))
        self.support_ = ~left_out & (np.cumsum(~left_out) <= 2)


def test_a_new_selector_needs_only_to_fit_a_dataset():
    table = frame(X).reset_index()
    with pytest.warns(UserWarning, match="Left out 'index'"):
        found = assess(
            FirstTwo(task="regression"), table, WHOLE_NUMBERS, cv=2, n_jobs=2, random_state=7
        )
    assert found.selected == ["x0", "x1"]
    assert calls == [("regression", 2, 7)] * 3
    np.testing.assert_array_equal(FirstTwo().fit_transform(X, Y), X[:, :2])


@dataclass(frozen=True)
class PathModel(Model):
    """Least squares is its second variant, and the one that it chooses. The first is useless."""

    data: object

    is_noisy = False
    releases_gil = True

    def describe(self):
        return "a ridge path"

    def fit(self, request):
        data = self.data
        train, test = request.fold
        if not request.subset.any():
            return Fit(null_predictions(data, request.fold), train, data.weights[train])
        table = data.table.source[:, request.subset]
        models = [
            each.fit(table[train], data.y[train]) for each in (Ridge(1e9), LinearRegression())
        ]
        # Not `predict`, which refuses the empty test rows of a request for importances.
        by_variant = np.array(
            [(table[test] @ each.coef_ + each.intercept_)[:, None] for each in models]
        )
        predictions = ArrayPredictions(data.target, test, data.weights[test], False, by_variant)
        return Fit(predictions, train, data.weights[train], variant=int(request.choose_variant))


class NoisyPathModel(PathModel):
    is_noisy = True


class PathObjective(ModelObjective, BaseEstimator):
    def __init__(self, model=PathModel):
        self.model = model

    def prepare(self, data, config):
        return ModelScorer.of(self.model(data), data, config)


@pytest.mark.parametrize("model", [PathModel, NoisyPathModel])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_any_model_objective_is_its_own_judge(model, scoring, columns):
    selector = SubsetSelector(
        PathObjective(model), search="forward", include=columns, max_features=len(columns)
    )
    found = assess(selector, X, Y, cv=KFold(3), scoring=scoring, random_state=0)

    def expected(columns, scoring):
        return cross_val_score(LinearRegression(), X[:, columns], Y, cv=KFold(3), scoring=scoring)

    np.testing.assert_allclose(found.fold_scores, expected(columns, found.metric))
    assert found._details["evaluation model"] == "a ridge path"
    assert (found.columns["removal_loss"][columns] > 0).all()
    if len(columns) == 2:
        metric = found.evidence_metric
        loss = expected([0, 1], metric).mean() - expected([1], metric).mean()
        assert found.columns["removal_loss"][0] == pytest.approx(loss)


def test_a_model_objective_may_be_named_as_the_judge():
    found = assess(FirstTwo(), X, Y, estimator=PathObjective(), cv=KFold(3), evidence=False)
    expected = cross_val_score(LinearRegression(), X[:, :2], Y, cv=KFold(3), scoring=found.metric)
    np.testing.assert_allclose(found.fold_scores, expected)


def test_a_model_objective_judges_its_slices():
    selector = SubsetSelector(PathObjective(), search="forward", include=[0], max_features=1)
    slices = select_by_slice(selector, X, Y, n_slices=2)
    first_variant = Ridge(1e9).fit(X[:75, :1], Y[:75])
    assert slices.scores[0] == pytest.approx(first_variant.score(X[75:, :1], Y[75:]))
