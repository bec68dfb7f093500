"""Weka 3.6.14's answers, in samples/weka. Its column numbers start at 0 here.

The options were ``Discretize -E`` (and without ``-E`` for the plain cuts), ``ReliefFAttributeEval
-M -1 -K 10``, ``CfsSubsetEval`` with and without ``-L`` and ``-M``, and ``BestFirst -N 5``.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets
from tables import kept, shared_table

from featwalk import RankSelector, SubsetSelector, score_subsets
from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.discrete import find_cuts
from featwalk.objectives import CFS
from featwalk.searches import BestFirst

pytestmark = pytest.mark.filterwarnings("ignore:.*rare classes")

FILES = sorted((Path(__file__).parent / "samples" / "weka").glob("*.json"))
WEKA = {file.stem: json.loads(file.read_text()) for file in FILES}
SEARCHES = {
    "cfs": (CFS(locally_predictive=False), "best-first"),
    "cfs_locally_predictive": ("cfs", "best-first"),
    "cfs_backward": (CFS(locally_predictive=False), BestFirst("backward")),
    "cfs_missing_separate": (CFS(locally_predictive=False, missing="separate"), "best-first"),
    "consistency": ("consistency", "best-first"),
}


@cache
def table(name):
    if name.startswith("diabetes"):
        X, y = datasets.load_diabetes(return_X_y=True, scaled=name == "diabetes")
    elif hasattr(datasets, f"load_{name}"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    else:
        X, y = (part.to_numpy() for part in shared_table(name))
    assert np.nansum(X) == pytest.approx(WEKA[name]["x_sum"], abs=1e-6)
    return X, y


def answers(*keys):
    cases = [(name, key) for name in WEKA for key in keys if key in WEKA[name]]
    # A lost file or a misspelt key would otherwise leave a test with nothing to compare.
    assert {key for _, key in cases} == set(keys)
    return pytest.mark.parametrize(("name", "key"), cases)


def unit_free(name):
    """Weka's numeric CFS weighs a column by its spread. Ours is Weka's on equal spreads."""
    return WEKA[name.removesuffix("_unscaled")]


@answers("mdl_cuts", "mdl_cuts_plain")
def test_cuts(name, key):
    X, y = table(name)
    data = make_dataset(read_table(X), y)
    for values, expected in zip(X.T, WEKA[name][key], strict=True):
        cuts = find_cuts(values, data, as_published=key.endswith("plain"))
        assert cuts.tolist() == pytest.approx(expected, abs=1e-12, rel=0)


@answers("info_gain", "gain_ratio", "symmetrical_uncertainty", "relieff")
def test_scores(name, key):
    scores = RankSelector(key.replace("_", "-"), k=1).fit(*table(name)).scores_
    np.testing.assert_allclose(scores, WEKA[name][key], atol=1e-12, rtol=0)


@answers(*SEARCHES)
def test_chosen_subsets(name, key):
    objective, search = SEARCHES[key]
    selector = SubsetSelector(objective, search=search).fit(*table(name))
    assert kept(selector) == unit_free(name)[key]["selected"]
    assert selector.score_ == pytest.approx(unit_free(name)[key]["merit"], abs=1e-6)


@answers("cfs", "consistency")
def test_merits_of_fixed_subsets(name, key):
    fixed = unit_free(name)["subset_merits"]
    merits = score_subsets(*table(name), [each["subset"] for each in fixed], objective=key)
    np.testing.assert_allclose(merits, [each[key] for each in fixed], atol=1e-6)
