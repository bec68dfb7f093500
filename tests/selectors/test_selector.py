import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import frame, kept, planted

from featwalk import RelevanceSelector, SubsetSelector, score_subsets
from featwalk.objectives import Forest
from featwalk.searches import Guided

NO_BOOTSTRAP_PASSES = {
    f"check_sample_weight_equivalence_on_{form}_data": "a repeated row is drawn differently"
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [SubsetSelector(), RelevanceSelector()], expected_failed_checks=lambda _: NO_BOOTSTRAP_PASSES
)
@pytest.mark.filterwarnings("ignore:.*(rare classes|rows are too few|No features were)")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("objective", ["forest", LogisticRegression()])
def test_rows_of_weight_zero_have_no_effect(objective):
    X, y = planted()
    weights = np.random.default_rng(0).integers(3, size=300)
    used = weights > 0
    X[~used], y[~used] = 1e6, 5
    selector = SubsetSelector(objective, max_evals=40, random_state=0)
    with_them = clone(selector).fit(X, y, sample_weight=weights)
    without = selector.fit(X[used], y[used], sample_weight=weights[used])
    np.testing.assert_equal(with_them.history_, without.history_)


@pytest.fixture(scope="module")
def fitted_on_an_array():
    return SubsetSelector(random_state=0).fit(*planted())


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csr_array,
        sparse.coo_matrix,
        frame,
        pl.DataFrame,
    ],
)
def test_every_container_gives_the_same_result(convert, fitted_on_an_array):
    X, y = planted()
    selector = SubsetSelector(random_state=0).fit(convert(X), y)
    assert (kept(selector), selector.score_) == ([0, 1], fitted_on_an_array.score_)
    cut = selector.transform(convert(X))
    assert (X[:, :2] == (cut.toarray() if sparse.issparse(cut) else cut)).all()


def mixed_frame():
    X, y = planted(n_columns=5, n_relevant=4)
    columns = {
        "noise": X[:, 4],
        "level": pd.Categorical(np.where(X[:, 0] > 0, "high", "low")),
        "count": pd.array([None, *(X[1:, 1] * 10).round()], "Int64"),
        "flag": X[:, 2] > 0,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((X[:, 3] * 50).round(), "D"),
    }
    return pd.DataFrame(columns, index=np.arange(300)[::-1]), y


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_keeps_names_dtypes_and_index(library):
    X, y = mixed_frame()
    X = X if library == "pandas" else pl.from_pandas(X)
    selector = SubsetSelector(max_features=4, random_state=0).set_output(transform=library)
    assert clone(selector).fit_transform(X, y).equals(X[["level", "count", "flag", "day"]])


def test_a_mixed_frame_becomes_an_array_by_default():
    X, y = mixed_frame()
    cut = SubsetSelector(max_features=4, random_state=0).fit_transform(X, y)
    assert cut[5].tolist() == X.iloc[5, 1:].tolist()


@pytest.mark.parametrize("library", [pd, pl])
def test_transform_finds_the_kept_columns_by_name_and_needs_no_others(library):
    cells, y = planted(n_columns=3)
    X = library.DataFrame(frame(cells))
    selector = SubsetSelector(random_state=0).fit(X, y)
    for columns in (["x1", "x0"], ["x2", "x1", "x0"]):
        np.testing.assert_array_equal(selector.transform(X[columns]), cells[:, :2])
    with pytest.raises(ValueError, match="lacks the column 'x1'"):
        selector.transform(X[["x0", "x2"]])


@pytest.mark.parametrize("objective", ["forest", LogisticRegression()])
@pytest.mark.parametrize("labels", [["a", "b", "rare"], [-1, -5, 0]])
def test_any_labels_work_and_a_rare_class_is_named(objective, labels):
    X, y = planted()
    y[0] = 2
    selector = SubsetSelector(objective, max_evals=40, random_state=0)
    with pytest.warns(UserWarning, match=f"rare classes.*{labels[2]}"):
        assert {0, 1} <= set(kept(selector.fit(X, np.array(labels)[y])))


def test_a_drawn_seed_repeats_the_run():
    first, other = (SubsetSelector().fit(*planted()) for _ in range(2))
    again = SubsetSelector(random_state=first.seed_).fit(*planted())
    assert first.seed_ != other.seed_
    np.testing.assert_equal(first.history_, again.history_)


def test_works_in_a_grid_search_and_pickles():
    X, y = planted()
    selector = SubsetSelector(Forest(), search=Guided(), random_state=0)
    pipeline = make_pipeline(selector, LogisticRegression())
    grid = {
        "subsetselector__max_features": [1, 2],
        "subsetselector__search__max_rounds": [0],
        "subsetselector__objective__n_trees": [20],
    }
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    copy = pickle.loads(pickle.dumps(best))
    assert kept(copy[0]) == [0, 1]
    assert (copy.predict(X) == best.predict(X)).all()


def test_a_subset_may_be_a_mask_indices_or_names():
    X, y = planted(n_columns=3)
    subsets = [[True, False, True], np.array([2, 0]), ["x0", "x2"], [0, -1], ["x2"]]
    *same, other = score_subsets(frame(X), y, subsets, n_jobs=2)
    assert len(set(same)) == 1
    assert other < same[0]


def test_importing_loads_nothing_heavy():
    def loaded(statement):
        code = f"{statement}; import sys; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not loaded("from featwalk import SubsetSelector") & {
        "numba",
        "typer",
        "pyarrow.csv",
        "matplotlib",
    }
    assert not loaded("import featwalk._cli") & {"numpy", "sklearn"}
