"""Each way of searching a column finds the split that scikit-learn's tree finds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.kernels.forest import grow_trees
from featwalk._stats.kernels.layout import ForestPlan, SplitSearch, VoteSums, Workspace
from featwalk.objectives._forest.binned import BinnedData

# Each makes a column of at most 255 values from uniform numbers, so that binning loses nothing.
COLUMNS = {
    "spread": lambda u: np.round(250 * u),
    "few values": lambda u: np.round(4 * u),
    "binary": lambda u: 1.0 * (u > 0.5),
    "listed binary": lambda u: 1.0 * (u < 0.87),
    "common value": lambda u: np.round(200 * u) * (u > 0.7),
    "listed": lambda u: np.round(200 * u) * (u > 0.87),
    "missing": lambda u: np.where(u < 0.2, np.nan, np.round(200 * u)),
    "common value and missing": lambda u: np.where(u < 0.1, np.nan, np.round(200 * u) * (u > 0.8)),
}


def stump(X, y, n_classes, n_rows, seed):
    """Split the first rows' bootstrap sample once. Return its counts, and the others' votes."""
    task = "classification" if n_classes else "regression"
    data = BinnedData.of(make_dataset(read_table(X), y, task=task))
    plan = ForestPlan(
        subset=np.zeros(1, np.uint32),
        n_candidates=1.0,
        paired_share=0.0,
        train=np.arange(n_rows, dtype=np.uint32),
        test=np.arange(n_rows, 2 * n_rows, dtype=np.uint32),
        out_of_bag=False,
        n_importance_rows=0,
        leaf_sizes=np.array([n_rows - 0.5, 0]),  # The first stops the growth.
        seed=np.uint64(seed),
    )
    votes = np.zeros((2 * n_rows, 2, max(n_classes, 1) + 1), np.float32)
    sums = VoteSums(np.zeros(2 * n_rows, np.int32), votes, np.zeros(0))
    work = Workspace.allocate(data.columns, data.target)
    search = SplitSearch.allocate(data.columns, data.target, 1)
    grow_trees(data.columns, data.target, plan, sums, work, search, 0.0, 0, 1)
    return work.n_draws[:n_rows], data.in_target_units(votes[n_rows:, 1, :-1])


@pytest.mark.filterwarnings("ignore:.*rare classes")
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(
    ("n_classes", "n_rows"), [(0, 30), (0, 400), (2, 30), (2, 400), (3, 14), (5, 400), (40, 400)]
)
def test_the_root_is_split_as_well_as_by_scikit_learn(kind, n_classes, n_rows):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        u = rng.permutation(n_rows) / n_rows
        y = np.sin(5 * u + seed) + rng.normal(size=n_rows)
        y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
        truth = np.eye(n_classes)[y] if n_classes else y[:, None]
        x = COLUMNS[kind](u)[:, None]
        X = np.vstack([x, x])  # The test rows are copies of the training rows.
        X = sparse.csr_array(X) if seed % 2 else X
        counts, votes = stump(X, np.tile(y, 2), n_classes, n_rows, seed)

        drawn = counts > 0
        tree = DecisionTreeRegressor(max_depth=1).fit(x[drawn], truth[drawn], counts[drawn])
        ours, theirs = (
            counts @ ((each.reshape(truth.shape) - truth) ** 2).sum(axis=1)
            for each in (votes, tree.predict(x))
        )
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-5)
