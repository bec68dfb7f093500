"""Hand the binned data to the forest's kernel, a few trees at a time."""

import math

import numpy as np

from featwalk._stats.kernels.layout import (
    ForestPlan,
    SplitSearch,
    VoteSums,
    Workspace,
    count_outputs,
)
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.objectives._forest.binned import BinnedData

# The forest's variants: the fewest rows of a node that may vote. 0 is full depth.
LEAF_SIZES = np.array([0.0, 6.0, 24.0, 96.0])
# Where classes are rare, the largest leaves grow until they hold this many rows of one on average,
# or this share of all the rows.
RARE_ROWS_PER_LEAF = 6
MAX_LEAF_SHARE = 1 / 16
# A split adds to the importances only if its node has this many rows of each rare class, on
# average. Splits that chase one or two such rows would drown the others in noise.
RARE_ROWS_FOR_IMPORTANCE = 8
# Rows times columns drawn at a node, between two looks at the clock: about a tenth of a second.
WORK_PER_CALL = 2_000_000
MAX_PAIRED_SIZE = 120  # In columns. A paired draw looks at them all, which beyond this is slow.


class GrowingForest:
    """One forest, to which trees can be added. Only the sums of their votes are kept."""

    def __init__(
        self, data: BinnedData, request: FitRequest, seed: int, min_node_rows: float
    ) -> None:
        self._data = data
        self._deadline = request.deadline
        self._columns = np.flatnonzero(request.subset).astype(np.uint32)
        leaf_sizes = _leaf_sizes(data) if request.with_variants else LEAF_SIZES[:1]
        self._leaf_sizes = np.maximum(leaf_sizes, min_node_rows)
        seeds = np.random.SeedSequence([seed, request.replicate])
        self._seed = seeds.generate_state(1, np.uint64)[0]
        self._workspace = Workspace.allocate(data.columns, data.target)
        self._search = SplitSearch.allocate(data.columns, data.target, len(self._columns))
        n_rows = len(data.target.weight)
        n_outputs = count_outputs(data.target)
        self._paired_share = 0.0  # See ``FitRequest.paired_size`` and ``ForestPlan.paired_share``.
        if (size := request.paired_size) and size <= MAX_PAIRED_SIZE:
            self._paired_share = n_candidates(size, data.has_labels) / size
        self._min_rare_weight = _min_rare_weight(data) if request.with_importances else 0.0
        self.n_trees = 0
        self.sums = VoteSums(
            n_votes=np.zeros(n_rows, np.int32),
            votes=np.zeros((n_rows, len(self._leaf_sizes), n_outputs + 1), np.float32),
            importance=np.zeros(len(self._columns) if request.with_importances else 0),
        )

    def add_trees(
        self,
        n_trees: int,
        train: Indices,
        test: Indices = NO_ROWS,
        *,
        importance_rows: Indices = NO_ROWS,
        out_of_bag: bool = False,
        min_trees: int = 0,
    ) -> None:
        """Grow trees on ``train``, and let them vote on ``test`` and ``importance_rows``.

        Importance is measured out of bag and on ``importance_rows``, never on the test rows. Once
        the deadline has passed, trees are grown only until the forest has ``min_trees``.
        """
        from featwalk._stats.kernels.forest import grow_trees

        columns = self._data.columns
        target = self._data.target
        plan = ForestPlan(
            subset=self._columns,
            n_candidates=n_candidates(len(self._columns), self._data.has_labels),
            paired_share=self._paired_share,
            train=train.astype(np.uint32),
            test=np.concatenate([importance_rows, test]).astype(np.uint32),
            out_of_bag=out_of_bag,
            n_importance_rows=len(importance_rows),
            # The root must be large enough to vote at every leaf size.
            leaf_sizes=np.minimum(self._leaf_sizes, len(train) / 2),
            seed=self._seed,
        )
        trees_per_call = max(1, int(WORK_PER_CALL / (len(train) * plan.n_candidates)))
        end = self.n_trees + n_trees
        while self.n_trees < end:
            if self.n_trees >= min_trees and self._deadline.passed:
                return
            last = min(end, self.n_trees + trees_per_call)
            grow_trees(
                columns,
                target,
                plan,
                self.sums,
                self._workspace,
                self._search,
                self._min_rare_weight,
                self.n_trees,
                last,
            )
            self.n_trees = last


def _leaf_sizes(data: BinnedData) -> Floats:
    if data.rows_per_rare_class is None:
        return LEAF_SIZES
    share = min(RARE_ROWS_PER_LEAF / data.rows_per_rare_class, MAX_LEAF_SHARE)
    largest = share * len(data.target.label)
    if largest <= LEAF_SIZES[-1]:
        return LEAF_SIZES
    return np.append(0.0, np.geomspace(LEAF_SIZES[1], largest, len(LEAF_SIZES) - 1))


def _min_rare_weight(data: BinnedData) -> float:
    """What each rare class must weigh in a node for its split to count, in rows of mean weight."""
    if data.rows_per_rare_class is None:
        return 0.0
    target = data.target
    is_rare = target.label != np.bincount(target.label).argmax()
    n_rows = min(RARE_ROWS_FOR_IMPORTANCE, data.rows_per_rare_class / 4)
    return float(n_rows * target.weight[is_rare].mean() / target.weight.mean())


def n_candidates(n_columns: int, has_classes: bool) -> float:
    """Columns drawn at a node: Breiman's defaults, with a cap for wide regressions.

    Rounding would make 25 or 36 columns look better than 24 or 35, and trap a search there.
    """
    root = math.sqrt(n_columns)
    if has_classes:
        return max(1.0, root)
    return max(1.0, min(max(root, n_columns / 3), 3 * root))
