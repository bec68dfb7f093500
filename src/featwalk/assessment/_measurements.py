"""What each fold measures, and the estimates that the folds give together.

A fold's measurements are named arrays of floats, so that a journal can keep them. Checkpoints
hold the names, so a change needs a new `ENTRY_VERSION`. Unless noted, an array holds the
values of a `jackknife`.
"""

from dataclasses import dataclass

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._estimates import Estimate
from featwalk.assessment._outer import OuterFolds

Measurements = dict[str, Floats]
ENTRY_VERSION = 2  # Of a fold's entry in a journal. From an older one, only its selection is used.

# The subsets that every fold scores: its selection, and three baselines.
SELECTION = "selection"
ALL_COLUMNS = "all"
RANKING = "ranking"  # As many columns as the selection has, by mutual information.
NO_COLUMNS = "none"
SUBSETS = (SELECTION, ALL_COLUMNS, RANKING, NO_COLUMNS)
INCLUDED = "included"  # A fourth baseline, if the selector has columns that it must keep.

# What they are scored by, besides the target's familiar metrics.
USERS_METRIC = "score"
RANK_CORRELATION = "rank correlation"

SUPPORT = "support"  # The indices of the fold's selection.
SECONDS = "seconds"  # One number: the time that the selection took.
UNFINISHED = "unfinished"  # Present only if the search ran out of time.
BEST_SO_FAR = "best so far"  # The search's best score after each evaluation. Only in a comparison.
TESTED_ROWS = "rows"  # The indices of the rows that the judge predicted.
FINAL_SUBSET = "final"  # The selection made on all the rows, scored as the other refits are.


def score_key(subset: str, metric: str = USERS_METRIC) -> str:
    return f"{subset}:{metric}"


def predictions_key(subset: str) -> str:
    """Of the predictions of the tested rows, as (row, output) but flattened."""
    return f"{subset}:predictions"


def removal_key(columns: tuple[int, ...]) -> str:
    return f"removed:{','.join(map(str, columns))}"


def swap_key(kept: int, stand_in: int) -> str:
    return f"swapped:{kept}:{stand_in}"


def size_key(size: int) -> str:
    return f"size:{size}"


@dataclass(frozen=True)
class FoldResults:
    """The measurements of all the folds. An estimate uses the folds that have its keys."""

    by_fold: list[Measurements]
    outer: OuterFolds
    n_columns: int

    def values(self, key: str) -> list[Floats]:
        return [fold[key] for fold in self._having(key)]

    def estimate(self, key: str) -> Estimate:
        return self._estimate(self.values(key))

    def lead(self, key: str, over: str) -> Estimate:
        """One score less another. They are paired by part, which makes the error far smaller."""
        return self._estimate([fold[key] - fold[over] for fold in self._having(key, over)])

    def predictions(self, subset: str) -> dict[int, tuple[Indices, Floats]]:
        """By the number of each fold that has them: the rows, and their predictions."""
        key = predictions_key(subset)
        return {
            number: (
                fold[TESTED_ROWS].astype(np.intp),
                fold[key].reshape(len(fold[TESTED_ROWS]), -1),
            )
            for number, fold in enumerate(self.by_fold)
            if len(fold.get(key, ()))
        }

    def last_lead(self, key: str, over: str) -> Estimate:
        """As `lead`, in the last fold alone."""
        return Estimate.of([fold[key] - fold[over] for fold in self._having(key, over)[-1:]])

    @property
    def chosen(self) -> Mask:
        """Each fold's selection, as (fold, column)."""
        columns = np.arange(self.n_columns)
        return np.array([np.isin(columns, fold[SUPPORT]) for fold in self.by_fold])

    @property
    def mean_seconds(self) -> float:
        return float(np.mean(self.values(SECONDS)))

    @property
    def ran_out_of_time(self) -> bool:
        return bool(self._having(UNFINISHED))

    def _having(self, *keys: str) -> list[Measurements]:
        return [fold for fold in self.by_fold if all(len(fold.get(key, ())) for key in keys)]

    def _estimate(self, by_fold: list[Floats]) -> Estimate:
        return Estimate.of(by_fold, self.outer.tests_per_row, may_drift=self.outer.is_ordered)
