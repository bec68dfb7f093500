import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from tables import frame, planted

from featwalk import SubsetSelector, score_subsets
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS, Guided, Random

X, y = planted(60, 4)
ROWS = np.arange(60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "froest"}, "objective.*'forest'"),
        ({"objective": Ridge}, r"instance: write Ridge\(\)"),
        ({"objective": Forest(0)}, "n_trees"),
        ({"search": "best"}, "search must be one of 'guided'"),
        ({"search": Guided}, "search must be a name or an instance"),
        ({"search": Guided(-1)}, "max_rounds"),
        ({"search": Random(0)}, "n_draws"),
        ({"search": ESMCRFS(threshold=2)}, "threshold"),
        ({"search": ESMCRFS(answer="last")}, "answer"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"scoring": f1_score}, r"make_scorer\(f1_score\)"),
        ({"scoring": ["f1"]}, "scoring must be one"),
        ({"scoring": "accuracy", "objective": Ridge()}, "is for classification"),
        ({"task": "cluster"}, "task must be"),
        ({"task": "regression", "objective": LogisticRegression()}, "model for classification"),
        ({"cv": 1}, "cv must be"),
        ({"cv": 100}, "cv=100 cannot split"),
        ({"cv": "five"}, "cv='five'"),
        ({"cv": iter([])}, "no folds"),
        ({"cv": [(ROWS, ROWS)]}, "both sides"),
        ({"size_penalty": -1}, "size_penalty"),
        ({"size_penalty": np.nan}, "size_penalty"),
        ({"min_features": 0}, "min_features"),
        ({"min_features": 5}, "min_features is 5, but X has 4"),
        ({"min_features": 3, "max_features": 2}, "max_features.*below min_features"),
        ({"max_features": 0.5}, "max_features must be a whole number"),
        ({"max_evals": 0}, "max_evals"),
        ({"max_time": "1m"}, "max_time"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
        ({"categorical_features": ["X1"]}, "categorical_features names 'X1'.*'x1'"),
        ({"categorical_features": [9]}, "indices below 4"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector(**options).fit(frame(X), y)


def test_a_name_has_no_parameters_to_set():
    with pytest.raises(ValueError, match=r"objective__n_trees.*Forest\(\)"):
        SubsetSelector().set_params(objective__n_trees=5)
    selector = SubsetSelector().set_params(objective=Forest(), objective__n_trees=5)
    assert selector.objective.n_trees == 5


def with_gaps(values, gap):
    return [gap, gap, *values[2:]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X": frame(X).assign(x2=with_gaps(y, np.inf))}, "2 infinite values in column 'x2'"),
        ({"X": sparse.csr_array([[0, -np.inf]] * 60)}, "60 infinite values in column 1"),
        ({"X": frame(X).set_axis(list("abca"), axis=1)}, "'a' 2 times"),
        ({"X": pl.DataFrame({"pair": X[:, :2]})}, "'pair' holds lists"),
        ({"X": pl.LazyFrame(X)}, "lazy table, so y must be the name"),
        ({"X": frame(X)[[]]}, "X is empty"),
        ({"y": pd.Series(with_gaps(y, np.nan), name="sold")}, "'sold' has 2 missing values"),
        ({"y": with_gaps(["a", "b"] * 30, np.nan)}, "2 missing values"),
        ({"y": pd.array(with_gaps(y > 0, None), "boolean")}, "2 missing values"),
        ({"y": with_gaps(y, np.inf)}, "2 infinite values"),
        ({"y": with_gaps(y, "?")}, r"mixes numbers with text, such as '\?'"),
        ({"y": y[:50]}, "each of the 60 rows"),
        ({"y": np.zeros(60)}, "one class"),
        ({"y": ROWS.astype(str)}, "60 classes in 60 rows"),
        ({"groups": ROWS[:50]}, "groups must have one value"),
        ({"groups": np.zeros(60)}, "at least two different"),
        ({"sample_weight": -ROWS}, "negative"),
        ({"sample_weight": with_gaps(y, np.nan)}, "sample_weight has 2 missing"),
    ],
)
def test_bad_data_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector().fit(**{"X": X, "y": y, **given})


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"cv": KFold()}, {"groups": ROWS % 5}, "groups on both sides.*GroupKFold"),
        ({"objective": KNeighborsClassifier()}, {"sample_weight": ROWS}, "does not accept"),
        ({"scoring": "roc_auc"}, {"y": ROWS % 3}, "roc_auc_ovr"),
        ({"task": "regression"}, {"y": ["a", "b"] * 30}, "regression needs numbers"),
    ],
)
def test_a_clash_of_settings_and_data_is_named(options, given, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector(**options).fit(**{"X": X, "y": y, **given})


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (2, r"subsets\[0\] must be a boolean mask or a list"),
        ([True, False], "length 2, but X has 4"),
        ([0, 1, 1, 0], "looks like a mask"),
        (["x0"], "X has no column names"),
    ],
)
def test_a_bad_subset_is_named(subset, message):
    with pytest.raises(ValueError, match=message):
        score_subsets(X, y, [subset])


def test_a_failed_fit_leaves_the_earlier_one_whole():
    selector = SubsetSelector(random_state=0).fit(frame(X), y)
    before = selector.transform(frame(X))
    with pytest.raises(ValueError, match="min_features is 3"):  # Found only once the fit has begun.
        selector.set_params(min_features=3).fit(X[:, :2], y)
    assert selector.feature_names_in_.tolist() == list(frame(X))
    assert (selector.transform(frame(X)) == before).all()


def test_whole_number_labels_are_never_mistaken_for_positions():
    labelled = pd.DataFrame(X, columns=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="one column's label"):
        score_subsets(labelled, y, [[1]])
    selector = SubsetSelector().fit(labelled, y)
    assert (selector.transform(labelled[[4, 3, 2, 1]]) == selector.transform(labelled)).all()
    with pytest.raises(ValueError, match="Out of order: 0, 1"):
        selector.transform(pd.DataFrame(X))
