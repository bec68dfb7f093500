"""A search or a model from outside can do what the built-in ones do."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from tables import kept, planted

import featwalk
from featwalk import SubsetSelector, assess, score_subsets
from featwalk.extend import Choice, Elimination, Fit, Model, Outcome, Scale, Trial, check_model
from featwalk.objectives import Boosting, Forest
from featwalk.searches import Guided

X, y = planted(150, 6, 3, classes=False)
X = X / X.std(axis=0)  # So that a coefficient and an importance give one order.
FOLDS = KFold(3)


class LeastSquares(Model):
    releases_gil = True

    def prepare(self, data, config):
        if data.task != "regression":
            raise ValueError("It needs numbers.")
        self.data = data
        self.table = np.column_stack([data.table.column(i) for i in range(data.table.n_columns)])
        return self

    def learn_from(self, fold):
        return fold.train

    def result(self, fold, predictions, coefficients):
        return Fit.of(self.data, fold, predictions, np.abs(coefficients))

    def fit(self, request):
        rows = self.learn_from(request.fold)
        table = np.column_stack([self.table[:, request.subset], np.ones(len(self.table))])
        coefficients = np.linalg.lstsq(table[rows], self.data.y[rows])[0]
        return self.result(request.fold, table[request.fold.test] @ coefficients, coefficients[:-1])


class Recursive:
    """Drops one column at a time, and keeps the order."""

    def propose(self, problem, rng):
        sizes = range(problem.candidates.sum(), 0, -1)
        path = Elimination(problem.candidates, sizes)
        for subset in path:
            (outcome,) = yield [Trial(subset, with_importances=True)]
            path.update(outcome.importances)
        self.order = path.order
        scored = yield from problem.evaluate([problem.top(path.priority, size) for size in sizes])
        return Choice(min(scored).subset)


@pytest.mark.parametrize(
    ("objective", "limit"), [(Forest(10), None), ("linear", 2), (KNeighborsRegressor(), None)]
)
def test_a_copy_of_the_guided_search_in_another_package_gives_the_same_result(
    objective, limit, tmp_path, monkeypatch
):
    folder = Path(featwalk.__file__).parent / "searches" / "_guided"
    shutil.copytree(folder, tmp_path / "their_search")
    monkeypatch.syspath_prepend(tmp_path)
    theirs = importlib.import_module("their_search")
    assert theirs.Guided is not Guided
    copied, ours = (
        SubsetSelector(objective, search=search(1), max_features=limit, cv=2, random_state=0)
        for search in (theirs.Guided, Guided)
    )
    assert kept(copied.fit(X, y)) == kept(ours.fit(X, y))
    for table, key in [("history_", "score"), ("fits_", "loss"), ("cv_results_", "score")]:
        np.testing.assert_array_equal(getattr(copied, table)[key], getattr(ours, table)[key])


@pytest.mark.parametrize("model", [LinearRegression(), LeastSquares()], ids=["sklearn", "Model"])
def test_recursive_elimination_from_outside_ranks_as_scikit_learns_does(model):
    selector = SubsetSelector(model, search=Recursive(), random_state=0).fit(X, y)
    ranks = RFE(LinearRegression(), n_features_to_select=1).fit(X, y).ranking_
    assert selector.search.order.tolist() == np.argsort(ranks).tolist()
    assert kept(selector) == [0, 1, 2]
    assert selector.fits_["size"][:6].tolist() == [6, 5, 4, 3, 2, 1]


def test_the_fits_of_an_estimator_count_against_the_budget_and_leave_one_evaluation():
    settings = {"search": Recursive(), "cv": 2, "max_evals": 3}
    selector = SubsetSelector(LinearRegression(), **settings).fit(X, y)
    assert (len(selector.fits_["size"]), selector.n_evals_) == (4, 1)
    assert selector.stop_reason_ == "max_evals"
    assert SubsetSelector(LeastSquares(), **settings).fit(X, y).n_evals_ == 3


@pytest.mark.parametrize("setting", [{"fold": 5}, {"fold": -1}, {"model": "trees"}], ids=str)
def test_a_trial_of_an_unknown_fold_or_model_is_refused(setting):
    class Asking:
        def propose(self, problem, rng):
            yield [Trial(problem.candidates, **setting)]

    with pytest.raises(ValueError, match=r"numbered from 0 to 4|model must be one of"):
        SubsetSelector("linear", search=Asking()).fit(X, y)


@pytest.mark.parametrize("dear", [0, 1])
def test_an_outside_search_prefers_the_cheaper_of_two_equal_columns(dear):
    class Singles:
        def propose(self, problem, rng):
            return Choice(min((yield from problem.evaluate(list(np.eye(2, dtype=bool))))).subset)

    table = X[:, [0]] * [1, 2] + [0, 1]
    selector = SubsetSelector(LeastSquares(), search=Singles(), costs={dear: 9}, max_features=1)
    assert kept(selector.fit(table, y)) == [1 - dear]


@pytest.mark.parametrize("n_copied", [10, 150])
def test_copied_rows_do_not_leak_across_the_folds_of_an_outside_objective(n_copied):
    class Watching:
        scale, is_noisy, releases_gil = Scale(0.0, 1.0), False, True

        def prepare(self, data, config):
            values = data.table.column(0)
            self.n_leaked = sum(np.isin(values[b], values[a]).sum() for a, b in config.folds)
            return self

        def score(self, trial, deadline):
            return Outcome(trial.subset[0])

    rows = np.arange(150 + n_copied) % 150
    with pytest.warns(UserWarning, match="cop(y|ies)|duplicate"):
        selector = SubsetSelector(Watching(), search="forward").fit(X[rows], y[rows])
    assert selector.objective.n_leaked == 0


def expected_scores(columns, scoring="neg_mean_squared_error"):
    return cross_val_score(LinearRegression(), X[:, columns], y, cv=FOLDS, scoring=scoring)


@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", "neg_mean_absolute_error"])
def test_a_model_is_scored_as_scikit_learn_scores_it(scoring):
    (score,) = score_subsets(X, y, [[0, 4]], objective=LeastSquares(), scoring=scoring, cv=FOLDS)
    assert score == pytest.approx(expected_scores([0, 4], scoring).mean())


def test_a_model_ranks_for_the_guided_search_and_evaluates_in_assess():
    selector = SubsetSelector(LeastSquares(), search=Guided(0), random_state=0).fit(X, y)
    assert set(selector.fits_["model"][selector.fits_["stage"] == "rank"]) == {"objective"}
    assert not hasattr(selector.objective, "data")
    fixed = {"search": "forward", "include": [0, 1], "max_features": 2}
    for found in (
        assess(SubsetSelector(LeastSquares(), **fixed), X, y, cv=FOLDS),
        assess(SubsetSelector("cfs", **fixed), X, y, cv=FOLDS, estimator=LeastSquares()),
    ):
        np.testing.assert_allclose(found.fold_scores, expected_scores([0, 1], found.metric))
        assert "LeastSquares" in found.to_html()


def test_a_model_gives_the_same_result_in_processes_and_resumes(tmp_path):
    class Sum(Model):  # Local, so that it is sent whole: a worker cannot import this file.
        def prepare(self, data, config):
            self.data = data
            return self

        def fit(self, request):
            table = self.data.table.source[:, request.subset]
            train, test = request.fold
            importances = self.data.y[train] @ table[train]
            return Fit.of(self.data, request.fold, table[test].sum(axis=1), importances)

    model = Sum()
    settings = {"search": Guided(0), "cv": 2, "random_state": 0}
    first = SubsetSelector(model, n_jobs=2, checkpoint=tmp_path, **settings).fit(X, y)
    for other in (SubsetSelector(model, **settings), clone(first)):
        np.testing.assert_array_equal(other.fit(X, y).fits_["loss"], first.fits_["loss"])
    assert kept(first) == [0, 1, 2]
    assert other._n_recalled >= first.n_evals_


def test_cv_results_are_the_scores_of_elimination_inside_each_fold():
    scoring = "neg_mean_absolute_error"
    selector = SubsetSelector(LinearRegression(), scoring=scoring, cv=FOLDS, random_state=0)
    results = selector.fit(X, y).cv_results_
    assert set(results["metric"]) == {scoring}
    for size in (3, 6):
        row = results["size"].tolist().index(size)
        scores = cross_val_score(
            RFE(LinearRegression(), n_features_to_select=size), X, y, cv=FOLDS, scoring=scoring
        )
        margin = 4.3027 * scores.std(ddof=1) / np.sqrt(3)  # Student's t at 2 degrees of freedom.
        assert results["columns"][row] == tuple(f"x{i}" for i in range(size))
        assert [results[key][row] for key in ("low", "score", "high")] == pytest.approx(
            scores.mean() + np.array([-margin, 0, margin]), rel=1e-4
        )
    assert not len(selector.set_params(search="forward").fit(X, y).cv_results_["size"])


@pytest.mark.parametrize("model", [LeastSquares(), Forest(20), Boosting(10), "linear"])
def test_a_sound_model_passes_its_check(model):
    check_model(model)


@pytest.mark.parametrize(
    ("methods", "remedy"),
    [
        ({"prepare": lambda *_: None}, "must return the model"),
        ({"result": lambda _, fold, p, c: p}, r"must return Fit\.of"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p[1:])}, "must have the shape"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p * np.nan)}, "must be finite"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p, c[:1])}, "for each of the"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p, -abs(c))}, "noise more imp"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p + 0 * c[0])}, "no columns"),
        ({"result": lambda s, fold, p, c: Fit.of(s.data, fold, p + 0 * p[0])}, "no test rows"),
        ({"learn_from": lambda _, fold: np.append(*fold)}, "leakage"),
    ],
)
def test_the_check_names_a_models_fault(methods, remedy):
    with pytest.raises(AssertionError, match=remedy):
        check_model(type("Faulty", (LeastSquares,), methods)())
