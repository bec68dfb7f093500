"""The outer folds, and the parts of each whose scores give an interval."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from featwalk._core.arrays import Indices
from featwalk._core.checks import check_count
from featwalk._core.dataset import Dataset
from featwalk._core.folds import DEFAULT_FOLDS, Fold, make_folds, stratified_folds
from featwalk._stats.neighbours import neighbours_are_near_copies

N_PARTS = 40  # Over all the folds.


@dataclass(frozen=True)
class OuterFolds:
    folds: list[Fold]
    are_shuffled: bool
    is_ordered: bool  # Whether neighbouring rows belong together, as in time.
    reuse: float  # How often a tested row is tested.
    seed: int

    @classmethod
    def of(cls, data: Dataset, cv: Any, seed: int) -> "OuterFolds":
        """A number of folds shuffles, since files often come sorted by their target."""
        cv = DEFAULT_FOLDS if cv is None else cv
        if is_count := isinstance(cv, Integral):
            check_count("cv", cv, 2)
        if are_shuffled := is_count and data.groups is None:
            folds = stratified_folds(data, cv, seed)
        elif is_count and data.groups is not None:
            folds = make_folds(data, max(2, min(cv, len(np.unique(data.groups)))), seed)
        else:
            folds = make_folds(data, cv, seed)
        looks_ahead = all(train.max() < test.min() for train, test in folds)
        is_ordered = not are_shuffled and (looks_ahead or neighbours_are_near_copies(data))
        tested = np.concatenate([fold.test for fold in folds])
        return cls(folds, are_shuffled, is_ordered, len(tested) / len(np.unique(tested)), seed)

    def parts(self, data: Dataset, fold: int) -> Indices:
        """For every row of the table, its part of this fold's test rows. A group stays whole."""
        test = self.folds[fold].test
        unit = np.unique(test if data.groups is None else data.groups[test], return_inverse=True)[1]
        n_units = int(unit.max()) + 1
        if not self.is_ordered:
            unit = np.random.default_rng([self.seed, 4, fold]).permutation(n_units)[unit]
        part = np.zeros(data.n_rows, np.intp)
        part[test] = unit * min(n_units, math.ceil(N_PARTS / len(self.folds))) // n_units
        return part

    def describe(self, data: Dataset) -> str:
        if all(train.max() < test.min() for train, test in self.folds):
            return f"{len(self.folds)} folds in time order"
        if self.is_ordered and data.groups is None:
            return f"{len(self.folds)} folds in row order"
        kind = "shuffled " if self.are_shuffled else "" if data.groups is None else "grouped "
        return f"{len(self.folds)} {kind}folds"
