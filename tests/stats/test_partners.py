"""Columns that act only together with a given one."""

import numpy as np
import pandas as pd
import pytest

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.association import partners

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def partners_of_first(X, y):
    return partners(make_dataset(read_table(X), y), np.array([0])).tolist()


@pytest.mark.parametrize("bins", [None, [2], [-1, 0, 1]], ids=["numbers", "rare", "four classes"])
def test_only_the_planted_partner_is_found_among_awkward_columns(bins):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 50))).add_prefix("x")
    y = X.x0 * X.x9 + rng.normal(size=len(X))
    X["x9"] = (1e200 * (X.x9 + 100)).mask(rng.random(len(X)) < 0.2)
    X = X.assign(x1=7.0, x2=np.nan, x3=rng.choice(list("abc"), len(X)), x4=np.exp(4 * X.x4))
    assert partners_of_first(X, y if bins is None else np.digitize(y, bins)) == [9]


def test_a_category_has_no_partners():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("ab"), 200), "x": rng.normal(size=200)})
    assert partners_of_first(X, X.x) == []
