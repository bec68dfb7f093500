"""A selection for boosting or a linear model waits for no compilation."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from featwalk import SubsetSelector, assess
from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.association import relevances

FOREST_KERNELS = ["binning", "forest", "forest_losses"]


def forbid(monkeypatch, kernels):
    """Make their import fail. Each kernel is imported where it is called."""
    for name in kernels:
        monkeypatch.setitem(sys.modules, f"featwalk._stats.kernels.{name}", None)


def mixed_table(has_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    X["kind"] = rng.choice(list("xyz"), 200)
    y = X.a + X.b + (X.kind == "x") + 0.5 * rng.normal(size=200)
    X.loc[::9, "b"] = np.nan
    return X, y > 0 if has_classes else y


@pytest.mark.parametrize("has_classes", [True, False])
@pytest.mark.parametrize("model", ["boosting", "linear"])
def test_a_selection_needs_no_kernel(monkeypatch, model, has_classes):
    forbid(monkeypatch, [*FOREST_KERNELS, "information"])
    selector = SubsetSelector(model, random_state=0).fit(*mixed_table(has_classes))
    assert {"a", "b"} <= set(selector.get_feature_names_out())


@pytest.mark.parametrize("model", ["boosting", "linear"])
def test_an_assessment_needs_no_forest(monkeypatch, model):
    forbid(monkeypatch, FOREST_KERNELS)
    found = assess(SubsetSelector(model), *mixed_table(True), cv=2, random_state=0)
    assert {"a", "b"} <= set(found.selected)


def test_the_forest_does_need_them(monkeypatch):
    forbid(monkeypatch, FOREST_KERNELS)
    with pytest.raises(ImportError):
        SubsetSelector().fit(*mixed_table(True))


def test_relevance_without_a_kernel_is_the_mutual_information():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 70)) * (rng.random((300, 70)) < rng.random(70))
    X[:, 40] = 7
    y = (X[:, 0] + X[:, 69] + rng.integers(2, size=300)) % 3
    bits = [mutual_info_score(column, y) / np.log(2) for column in X.T]
    data = make_dataset(read_table(X), y, task="classification")
    assert relevances(data) == pytest.approx(bits, abs=1e-12)
