"""The outer folds, and the parts of each whose scores give an interval."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from featwalk._core.arrays import Indices
from featwalk._core.checks import check_count
from featwalk._core.dataset import Dataset
from featwalk._core.folds import DEFAULT_FOLDS, Fold, looks_ahead, make_folds, stratified_folds
from featwalk._stats.neighbours import neighbours_are_near_copies

N_PARTS = 40  # Over all the folds. The standard error comes from the spread of their scores.
PARTS_STREAM = 4  # Joined to the seed, so that these random draws differ from all others.


@dataclass(frozen=True)
class OuterFolds:
    folds: list[Fold]
    are_shuffled: bool
    is_ordered: bool  # Whether neighbouring rows belong together, as in time.
    tests_per_row: float  # The mean over the rows that are tested; above 1 for repeated folds.
    seed: int

    @classmethod
    def of(cls, data: Dataset, cv: Any, seed: int) -> "OuterFolds":
        """A number of folds shuffles the rows, since files often come sorted by their target."""
        if cv is None:
            cv = DEFAULT_FOLDS
        are_shuffled = False
        if isinstance(cv, Integral):
            check_count("cv", cv, 2)
            if data.groups is None:
                are_shuffled = True
            else:
                cv = max(2, min(int(cv), len(np.unique(data.groups))))
        folds = stratified_folds(data, cv, seed) if are_shuffled else make_folds(data, cv, seed)
        is_ordered = not are_shuffled and (looks_ahead(folds) or neighbours_are_near_copies(data))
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
