"""Hand the binned data to the forest's kernel, a few trees at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import Judging
from featwalk._core.trial import Trial
from featwalk._kernels.layout import Columns, Plan, Tally, Target, Workspace
from featwalk._stats.binning import bin_table

NO_ROWS: Indices = np.empty(0, np.intp)
LEAF_SIZES = np.array([0.0, 6.0, 24.0, 96.0])
MAX_ROWS = 30_000
WORK_PER_CALL = 2_000_000  # Rows times drawn columns: about a tenth of a second.


@dataclass(frozen=True)
class Grower:
    columns: Columns
    target: Target
    centre: float  # Of a numeric target, which the kernel sees standardised.
    spread: float
    seed: int
    max_rows: int | None
    favours_rare: bool  # In a sample. That takes weights, which a user's metric may refuse.

    @classmethod
    def of(cls, data: Dataset, judging: Judging, max_rows: int | None = MAX_ROWS) -> "Grower":
        weights, labels = data.weights, data.labels.astype(np.uint32)
        how = judging.seed, max_rows, not callable(judging.scoring)
        if len(data.classes):
            target = Target(len(data.classes), labels, np.empty(0), np.empty(0), weights)
            return cls(bin_table(data.table), target, 0.0, 1.0, *how)
        centre = float(np.average(data.y, weights=weights))
        spread = math.sqrt(np.average((data.y - centre) ** 2, weights=weights))
        values = (data.y - centre) / spread
        target = Target(0, labels, values, rankdata(values) / data.n_rows, weights)
        return cls(bin_table(data.table), target, centre, spread, *how)

    def null_losses(self, train: Indices) -> Floats:
        """Every row's squared loss under the training rows' mean, as the kernel sees it."""
        target, weights = self.target, self.target.weight[train]
        if not target.n_classes:
            return np.asarray((target.value - np.average(target.value[train], None, weights)) ** 2)
        shares = np.bincount(target.label[train], weights, target.n_classes) / weights.sum()
        return np.asarray(1 - 2 * shares[target.label] + np.sum(shares**2))

    @cached_property
    def null_loss(self) -> float:
        weights = self.target.weight
        return float(np.average(self.null_losses(np.arange(len(weights))), weights=weights))

    def in_user_units(self, predicted: Floats) -> Floats:
        if self.target.n_classes:
            return predicted
        # A hair towards the mean, since Poisson deviance refuses a prediction of zero.
        return self.centre + self.spread * (1 - 1e-9) * predicted

    def start(self, trial: Trial, all_leaf_sizes: bool = True) -> "Growth":
        return Growth(self, trial, LEAF_SIZES if all_leaf_sizes else LEAF_SIZES[:1])


class Growth:
    """One forest in the making."""

    def __init__(self, grower: Grower, trial: Trial, leaf_sizes: Floats) -> None:
        target = grower.target
        n_rows, n_outputs = len(target.weight), max(target.n_classes, 1)
        self._grower = grower
        self._subset = np.flatnonzero(trial.subset).astype(np.uint32)
        self._leaf_sizes = leaf_sizes
        entropy = [grower.seed, trial.replicate]
        self._seed = np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]
        self._work = Workspace.allocate(grower.columns, target, len(self._subset))
        self.n_trees = 0
        self.tally = Tally(
            n_votes=np.zeros(n_rows, np.int32),
            votes=np.zeros((n_rows, len(leaf_sizes), n_outputs + 1), np.float32),
            importance=np.zeros(len(self._subset) if trial.by_advisor else 0),
        )

    def add_trees(
        self,
        n_trees: int,
        train: Indices,
        test: Indices = NO_ROWS,
        *,
        witnesses: Indices = NO_ROWS,
        out_of_bag: bool = False,
        deadline: Deadline | None = None,
        at_least: int = 0,
    ) -> None:
        """Importance is measured on the witnesses and out of bag, never on the test rows."""
        from featwalk._kernels.forest import grow_trees

        columns, target = self._grower.columns, self._grower.target
        plan = Plan(
            subset=self._subset,
            n_candidates=n_candidates(len(self._subset), target.n_classes > 0),
            train=train.astype(np.uint32),
            test=np.concatenate([witnesses, test]).astype(np.uint32),
            out_of_bag=out_of_bag,
            n_witnesses=len(witnesses),
            # The root must be large enough to vote at every leaf size.
            leaf_sizes=np.minimum(self._leaf_sizes, len(train) / 2),
            seed=self._seed,
        )
        trees_per_call = max(1, int(WORK_PER_CALL / (len(train) * plan.n_candidates)))
        end = self.n_trees + n_trees
        while self.n_trees < end and (
            self.n_trees < at_least or not (deadline and deadline.passed)
        ):
            last = min(end, self.n_trees + trees_per_call)
            grow_trees(columns, target, plan, self.tally, self._work, self.n_trees, last)
            self.n_trees = last


def n_candidates(n_columns: int, has_classes: bool) -> float:
    """Columns drawn at a node: Breiman's defaults, with a cap for wide regressions.

    Rounding would make 25 or 36 columns look better than 24 or 35, and trap a search there.
    """
    root = math.sqrt(n_columns)
    return max(1.0, root if has_classes else min(max(root, n_columns / 3), 3 * root))
