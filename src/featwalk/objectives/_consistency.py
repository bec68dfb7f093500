"""The consistency of a subset (Liu and Setiono 1996)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._data.targets.classes import MAX_CLASSES
from featwalk._stats.discrete import Discrete, by_mdl, require_classes, require_one_target
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.deadline import Deadline
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Outcome, Trial
from featwalk.objectives._filters import common_subset, refuse_scoring

Hashes = NDArray[np.uint64]
# The low bits of a key hold the row's class, and the rest the hash of its values.
LABEL_BITS = MAX_CLASSES.bit_length()
# Decimals kept of a score, so that weights summed in another order do not break a tie.
SCORE_DECIMALS = 12


@dataclass(eq=False, repr=False)
class Consistency(BaseEstimator):  # type: ignore[misc]
    """The share of rows whose class is the commonest among rows with the same values.

    Columns are discretised by MDL, and missing is a value, as in Weka. No column ever lowers it,
    so a search keeps the smallest subset that it finds with the best score. For classes only.

    Examples
    --------
    >>> from featwalk import score_subsets
    >>> from featwalk.objectives import Consistency
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]] * 5
    >>> y = [0, 1, 1, 0] * 5
    >>> score_subsets(X, y, [[0], [0, 1]], objective=Consistency()).tolist()
    [0.5, 1.0]
    """

    def prepare(self, data: Dataset, config: ScoringConfig) -> "ConsistencyScorer":
        """Discretise the table, and return the scorer of its subsets. The selector calls this."""
        refuse_scoring("consistency", config.scoring)
        require_one_target(data, "consistency", instead="forest")
        require_classes(data, "consistency", instead="cfs")
        return ConsistencyScorer(by_mdl(data, missing="separate"))


class ConsistencyScorer:
    """Groups the rows by a Zobrist hash of their values in the subset.

    Each level of each column has a random number, and a row's hash is the XOR of its levels'. XOR
    undoes itself, so adding a column and dropping it are the same quick step.
    """

    metric_name = "consistency"
    is_noisy = False
    releases_gil = True

    def __init__(self, discrete: Discrete) -> None:
        self._discrete = discrete
        # The numbers of all the levels are one array. This is where each column's begin.
        self._first_level = np.cumsum([0, *discrete.n_levels])
        rng = np.random.default_rng(0)  # Any numbers give the same groups.
        self._level_hashes = rng.integers(2**64, size=self._first_level[-1], dtype=np.uint64)
        self._empty_hashes = np.zeros(len(discrete.weights), np.uint64)
        self.relevances: Floats = discrete.with_target().symmetrical_uncertainty
        self.scale = Scale(null=self._consistency(self._empty_hashes), perfect=1.0)

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return next(self.score_batch([trial], deadline))

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]:
        """Hash the batch's common subset once, and then only the columns where a trial differs."""
        common = common_subset(trials)
        common_hashes = self._toggled(self._empty_hashes, common)
        for trial in trials:
            hashes = self._toggled(common_hashes, trial.subset != common)
            yield Outcome(self._consistency(hashes))

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        """Leave the search's answer as it is."""
        return subset

    def _toggled(self, hashes: Hashes, columns: Mask) -> Hashes:
        """The rows' hashes with these columns put in, or taken out if they were in.

        A column's commonest level is not stored, and so counts as the number 0.
        """
        discrete = self._discrete
        toggled = hashes.copy()
        has_stored_cells = np.diff(discrete.start) > 0
        for column in np.flatnonzero(columns & has_stored_cells):
            cells = slice(discrete.start[column], discrete.start[column + 1])
            level_hashes = self._level_hashes[self._first_level[column] :]
            toggled[discrete.rows[cells]] ^= level_hashes[discrete.levels[cells]]
        return toggled

    def _consistency(self, hashes: Hashes) -> float:
        """The weight of the commonest class in each group of equal hashes, as a share of all."""
        weights = self._discrete.weights
        # A key stands for a group and a class. Sorted, the keys of one group lie together.
        keys, key_of_row = np.unique(
            hashes << LABEL_BITS | self._discrete.targets[0].levels, return_inverse=True
        )
        key_weights = np.bincount(key_of_row, weights)
        _, group_starts = np.unique(keys >> LABEL_BITS, return_index=True)
        majority_weights = np.maximum.reduceat(key_weights, group_starts)
        return round(float(majority_weights.sum() / weights.sum()), SCORE_DECIMALS)
