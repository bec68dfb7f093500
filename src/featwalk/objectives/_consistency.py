"""The consistency of a subset (Liu and Setiono 1996)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import ScoringConfig
from featwalk._core.targets.classes import MAX_CLASSES
from featwalk._core.trial import Outcome, Trial
from featwalk._stats.discrete import Discrete
from featwalk._stats.mdl import by_mdl, require_classes
from featwalk.objectives._filters import common_ground, refuse_scoring

Hashes = NDArray[np.uint64]
LABEL_BITS = MAX_CLASSES.bit_length()


@dataclass(eq=False, repr=False)
class Consistency(BaseEstimator):  # type: ignore[misc]
    """The share of rows whose class is the commonest among rows with the same values.

    Columns are discretised by MDL, and missing is a value, as in Weka. No column ever lowers it,
    so a search keeps the smallest subset that it finds with the best score. For classes only.
    """

    def prepare(self, data: Dataset, config: ScoringConfig) -> "ConsistencyScorer":
        refuse_scoring("consistency", config.scoring)
        require_classes(data, "consistency", "cfs")
        return ConsistencyScorer(by_mdl(data, "separate"))


class ConsistencyScorer:
    """A row's values are known by the XOR of random numbers, so a column is quick to toggle."""

    metric_name = "consistency"
    is_noisy = False
    releases_gil = True

    def __init__(self, discrete: Discrete) -> None:
        self._discrete = discrete
        self._first_number = np.cumsum([0, *discrete.n_levels])
        rng = np.random.default_rng(0)
        self._numbers = rng.integers(2**64, size=self._first_number[-1], dtype=np.uint64)
        self.relevances: Floats = discrete.with_target().symmetrical_uncertainty
        self.scale = Scale(self._consistency(np.zeros(len(discrete.weights), np.uint64)), 1.0)

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return next(self.score_batch([trial], deadline))

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]:
        base = common_ground(trials)
        of_base = self._toggled(np.zeros(len(self._discrete.weights), np.uint64), base)
        for trial in trials:
            yield Outcome(self._consistency(self._toggled(of_base, trial.subset != base)))

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        return subset

    def _toggled(self, hashes: Hashes, columns: Mask) -> Hashes:
        discrete, hashes = self._discrete, hashes.copy()
        for column in np.flatnonzero(columns & (np.diff(discrete.start) > 0)):
            cells = slice(discrete.start[column], discrete.start[column + 1])
            numbers = self._numbers[self._first_number[column] :]
            hashes[discrete.rows[cells]] ^= numbers[discrete.levels[cells]]
        return hashes

    def _consistency(self, hashes: Hashes) -> float:
        keys = hashes << LABEL_BITS | self._discrete.target.levels
        cells, cell_of_row = np.unique(keys, return_inverse=True)
        weights = self._discrete.weights
        group_starts = np.unique(cells >> LABEL_BITS, return_index=True)[1]
        majorities = np.maximum.reduceat(np.bincount(cell_of_row, weights), group_starts)
        # Rounded, so that weights summed in another order do not break a tie.
        return round(float(majorities.sum() / weights.sum()), 12)
