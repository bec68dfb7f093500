"""The contest's peers are what they claim to be, and its ratios are right."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from contest import judges, linear_peers, models, tree_peers
from contest.comparison import Case, Selection, compare, mean_fits, size_factor
from contest.tables import BUDGETS, FREE, Split
from sklearn.feature_selection import RFE, RFECV
from sklearn.metrics import roc_auc_score

REGRESSION = "chem_yield"  # A split's task follows from its table's name.


def make_split(X, y):
    return Split(table=REGRESSION, number=0, X_train=X, X_test=X, y_train=y, y_test=y)


def numeric_split(n_columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, n_columns))).add_prefix("c")
    return make_split(X, (X.c1 + X.c4 * X.c5).to_numpy() + rng.normal(size=150))


@pytest.fixture
def small_lightgbm(monkeypatch):
    pytest.importorskip("lightgbm")
    default = models.lightgbm
    monkeypatch.setattr(models, "lightgbm", lambda *task: default(*task).set_params(n_estimators=8))
    return models.lightgbm(True, 0)


def test_one_elimination_gives_what_rfe_does_at_each_budget(small_lightgbm):
    split = numeric_split(n_columns=43)
    chosen = tree_peers.rfe(split)
    for budget in BUDGETS:
        theirs = RFE(small_lightgbm, n_features_to_select=budget, step=0.1)
        theirs.fit(split.X_train, split.y_train)
        assert sorted(chosen[budget]) == theirs.get_support(indices=True).tolist()


def test_rfecv_on_cell_numbers_gives_what_it_does_on_the_table(small_lightgbm):
    split = numeric_split(n_columns=8)
    theirs = RFECV(
        small_lightgbm, step=0.1, cv=tree_peers.folds(split), scoring="neg_mean_squared_error"
    )
    theirs.fit(split.X_train, split.y_train)
    assert tree_peers.rfecv(split)[FREE].tolist() == theirs.get_support(indices=True).tolist()


def test_the_lasso_traces_one_hot_terms_back_to_their_column():
    X = numeric_split(n_columns=20).X_train
    X["c2"] = pd.Categorical(np.resize(["a_1", "b", None], len(X)))
    y = (4 * (X.c2 == "b") + X.c0 + X.c7 + X.c11 + X.c19).to_numpy()
    assert sorted(linear_peers.lasso_at_budgets(make_split(X, y))[5]) == [0, 2, 7, 11, 19]


def test_no_columns_have_the_null_models_loss():
    split = make_split(pd.DataFrame({"c0": [0, 0, 0]}), np.array([0.0, 0.0, 3.0]))
    assert judges.measure("linear", split, [])["loss"] == pytest.approx(2)


def test_the_auc_of_several_classes_is_scikit_learns():
    X = numeric_split(n_columns=6).X_train
    y = np.digitize(X.c0 + X.c1, [-1, 0.5])
    split = Split(table="spambase", number=0, X_train=X, X_test=X, y_train=y, y_test=y)
    probabilities = judges.linear(False, 0).fit(X[["c0"]], y).predict_proba(X[["c0"]])
    expected = roc_auc_score(y, probabilities, multi_class="ovr", average="weighted")
    assert judges.measure("linear", split, [0])["auc"] == pytest.approx(expected)


def test_ratios_use_shared_cases_only_and_weigh_tables_alike():
    judge = SimpleNamespace(
        loss=lambda table, split, columns: columns[0],
        auc=lambda table, split, columns: 1 / columns[0] if table == "a" else np.nan,
    )
    ours = {
        Case("a", 0, FREE): Selection([2], size=1, fits=1),
        Case("a", 1, FREE): Selection([8], size=1, fits=1),
        Case("b", 0, FREE): Selection([1], size=1, fits=1),
        Case("c", 0, FREE): Selection([1000], size=1, fits=1),
    }
    theirs = {
        Case("a", 0, FREE): Selection([1], size=2, fits=5),
        Case("a", 1, FREE): Selection([1], size=2, fits=5),
        Case("b", 0, FREE): Selection([16], size=8, fits=5),
    }
    ratios = compare(judge, ours, theirs)
    assert (ratios.loss, ratios.columns, ratios.cpu) == pytest.approx((0.5, 0.25, 0.2))
    assert ratios.auc_gain == pytest.approx((1 / 2 + 1 / 8) / 2 - 1)
    assert (ratios.n_cases, ratios.n_tables, ratios.n_tables_won) == (3, 2, 1)


def test_the_size_factor_and_the_mean_time_weigh_tables_alike():
    sizes = {"a": [5, 10, 20], "b": [7, 7, 7], "c": [100]}
    selections = {
        Case(table, split, FREE): Selection(None, size, fits=8 if table == "c" else 1)
        for table, own in sizes.items()
        for split, size in enumerate(own)
    }
    assert size_factor(selections) == pytest.approx(2**0.5)  # Of a factor of 2 and one of 1.
    assert mean_fits(selections) == pytest.approx(2)
