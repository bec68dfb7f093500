"""The outer folds, and the parts of each whose scores give an interval."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from featwalk._data.dataset import Dataset
from featwalk._data.folds import (
    DEFAULT_FOLDS,
    Fold,
    block_folds,
    checked_folds,
    is_count,
    looks_ahead,
    make_folds,
    reusable_cv,
    shuffles,
    stratified_folds,
)
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import check_count

N_PARTS = 40  # Over all the folds. The standard error comes from the spread of their scores.
PARTS_STREAM = 4  # Joined to the seed, so that these random draws differ from all others.
MIN_ROWS_PER_INNER_FOLD = 20
MAX_SHARED_FOLDS = 10  # More, as of leave-one-out, would cost too much if nested.


@dataclass(frozen=True)
class OuterFolds:
    folds: list[Fold]
    are_shuffled: bool
    is_ordered: bool  # Whether neighbouring rows belong together, as in time.
    tests_per_row: float  # The mean over the rows that are tested; above 1 for repeated folds.
    seed: int

    @classmethod
    def of(cls, data: Dataset, cv: Any, seed: int) -> "OuterFolds":
        """A number of folds shuffles independent rows, since files often come sorted."""
        are_shuffled = False
        if is_count(cv):
            n_folds = DEFAULT_FOLDS if cv is None else cv
            check_count("cv", n_folds, 2)
            if data.groups is not None and data.times is None:
                folds = make_folds(data, max(2, min(n_folds, len(np.unique(data.groups)))), seed)
            elif data.times is not None:
                folds = make_folds(data, n_folds, seed)
            elif data.is_ordered:
                folds = checked_folds(data, block_folds(data, n_folds))
            else:
                folds, are_shuffled = stratified_folds(data, n_folds, seed), True
        else:
            folds = make_folds(data, cv, seed)
        is_ordered = not are_shuffled and (data.is_ordered or looks_ahead(folds))
        tested = np.concatenate([fold.test for fold in folds])
        return cls(
            folds=folds,
            are_shuffled=are_shuffled,
            is_ordered=is_ordered,
            tests_per_row=len(tested) / len(np.unique(tested)),
            seed=seed,
        )

    @property
    def look_ahead(self) -> bool:
        return looks_ahead(self.folds)

    @cached_property
    def training_share(self) -> float:
        """The mean share of the rows that a fold trains on."""
        used = np.concatenate([rows for fold in self.folds for rows in (fold.train, fold.test)])
        n_trained = np.mean([len(np.unique(fold.train)) for fold in self.folds])
        return float(n_trained / len(np.unique(used)))

    def parts(self, data: Dataset, fold: int) -> Indices:
        """Cut a fold's test rows into parts. Return a part's number for every row of the table.

        A group stays whole, and ordered rows stay with their neighbours, so that the parts are
        close to independent. Rows that the fold does not test get 0.
        """
        test = self.folds[fold].test
        _, block = np.unique(data.blocks[test], return_inverse=True)
        n_blocks = int(block.max()) + 1
        if not self.is_ordered:
            rng = np.random.default_rng([self.seed, PARTS_STREAM, fold])
            block = rng.permutation(n_blocks)[block]
        n_parts = min(n_blocks, math.ceil(N_PARTS / len(self.folds)))
        part = np.zeros(data.n_rows, np.intp)
        part[test] = block * n_parts // n_blocks
        return part

    def describe(self, data: Dataset) -> str:
        n_folds = len(self.folds)
        if self.look_ahead:
            return f"{n_folds} folds in time order"
        if data.groups is not None:
            return f"{n_folds} grouped folds"
        if self.is_ordered:
            return f"{n_folds} folds in row order"
        if self.are_shuffled:
            return f"{n_folds} shuffled folds"
        return f"{n_folds} folds"


def outer_cv(cv: Any, selectors_cv: Any, data: Dataset) -> Any:
    """``cv``, unless it is only a number and the selector says how to split the rows."""
    if not is_count(cv):
        return reusable_cv(cv)
    n_folds = DEFAULT_FOLDS if cv is None else cv
    check_count("cv", n_folds, 2)
    return folds_like(selectors_cv, data, n_folds) or cv


def folds_like(cv: Any, data: Dataset, n_folds: int | None = None) -> Any:
    """A ``cv`` for the other level of the nesting, or None if that has nothing to learn from it.

    Shuffled folds know nothing of the rows, and the user's groups and times reach both levels.
    """
    n_folds = n_folds or min(DEFAULT_FOLDS, max(2, data.n_rows // MIN_ROWS_PER_INNER_FOLD))
    if isinstance(cv, TimeSeriesSplit):
        return TimeSeriesSplit(n_folds, gap=cv.gap)
    if is_count(cv) or shuffles(cv) or data.groups is not None or data.times is not None:
        return None
    if type(cv) in (KFold, StratifiedKFold):
        return type(cv)(n_folds)
    folds = make_folds(data, cv, seed=0)
    if looks_ahead(folds):
        gap = min(fold.test.min() - fold.train.max() - 1 for fold in folds)
        return TimeSeriesSplit(n_folds, gap=int(min(gap, data.n_rows // (4 * (n_folds + 1)))))
    return cv if 1 < len(folds) <= MAX_SHARED_FOLDS else None
