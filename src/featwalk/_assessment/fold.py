"""One outer fold: select on its training rows, and score subsets on its test rows."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from featwalk._assessment.caught_warnings import Caught, catching_warnings
from featwalk._assessment.familiar_metrics import familiar_scores
from featwalk._assessment.holdout import Holdout
from featwalk._assessment.measurements import (
    ALL_COLUMNS,
    NO_COLUMNS,
    RANKING,
    SECONDS,
    SELECTION,
    SUBSETS,
    SUPPORT,
    UNFINISHED,
    Measurements,
    score_key,
)
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.refits import Refit, Refits, refits_in_fold
from featwalk._assessment.selection import select
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._engine.engine import Progress
from featwalk._engine.workers import Workers
from featwalk._stats.likeness import relevances


def run_fold(
    nested: NestedCV, number: int, progress: Progress | None
) -> tuple[Measurements, Caught]:
    """The fold's measurements, and the warnings that it drew."""
    with catching_warnings() as caught, Workers(nested.n_threads) as workers:
        measurements = _FoldRun(nested, number, workers).measure(progress)
    return measurements, caught


class _FoldRun:
    def __init__(self, nested: NestedCV, number: int, workers: Workers) -> None:
        self._nested = nested
        self._judge = nested.judge
        self._number = number
        self._fold = nested.outer.folds[number]
        self._part = nested.outer.parts(nested.data, number)
        self._workers = workers

    def measure(self, progress: Progress | None) -> Measurements:
        nested = self._nested
        train = nested.data.take(self._fold.train)
        started = time.perf_counter()
        selection = select(nested.selector, train, left_out=nested.left_out, progress=progress)
        support = selection.support
        measurements = {
            SUPPORT: np.flatnonzero(support).astype(float),
            SECONDS: np.array([time.perf_counter() - started]),
        }
        ranked = self._by_relevance(train)
        holdouts = self._predict(support, ranked)
        for subset, holdout in holdouts.items():
            measurements |= self._scores(subset, holdout)
        if nested.refits is not None:
            variant = holdouts[SELECTION].variant
            measurements |= self._refit(nested.refits, support, ranked, variant)
        if selection.ran_out_of_time:
            measurements[UNFINISHED] = np.ones(1)
        return measurements

    def _by_relevance(self, train: Dataset) -> Indices:
        """The usable columns, from the most mutual information with the target down."""
        usable = self._nested.usable
        relevance = np.where(usable, relevances(train), -np.inf)
        return np.argsort(-relevance, kind="stable")[: usable.sum()]

    def _predict(self, support: Mask, ranked: Indices) -> dict[str, Holdout]:
        """Fit the judge to the selection and to each baseline. A baseline that fails is missing."""
        subsets = {
            SELECTION: support,
            ALL_COLUMNS: self._nested.usable,
            RANKING: np.isin(np.arange(len(support)), ranked[: support.sum()]),
            NO_COLUMNS: np.zeros(len(support), bool),
        }

        def predict(name: str) -> Holdout | None:
            try:
                return self._judge.predict(subsets[name], self._fold)
            except Exception:  # A model may well refuse the columns that the selection dropped.
                if name == SELECTION:
                    raise
                return None

        holdouts = zip(SUBSETS, self._map(predict, SUBSETS), strict=True)
        return {name: holdout for name, holdout in holdouts if holdout is not None}

    def _scores(self, subset: str, holdout: Holdout) -> Measurements:
        nested = self._nested
        by_metric = familiar_scores(
            nested.data, holdout, self._fold, self._part, may_drift=nested.outer.is_ordered
        )
        scores = {score_key(subset, metric): values for metric, values in by_metric.items()}
        try:
            scores[score_key(subset)] = self._judge.scores(holdout, self._part)
        except Exception:  # A scorer that looks inside the model cannot score the null model.
            if subset == SELECTION:
                raise
        return scores

    def _refit(self, wanted: Refits, support: Mask, ranked: Indices, variant: int) -> Measurements:
        # A smaller subset loses the least important columns, and a larger gains the most relevant.
        order = [*self._nested.by_importance(support, self._number), *ranked[~support[ranked]]]
        refits = refits_in_fold(wanted, support, order, n_rows=len(self._fold.train))

        def score(refit: Refit) -> Floats:
            return self._judge.quick_scores(
                refit.subset, self._fold, self._part, variant=variant, effort=refit.effort
            )

        keys = [refit.key for refit in refits]
        return dict(zip(keys, self._map(score, refits), strict=True))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """The results in order; computed in threads, if the judge gains from them."""
        local = "threads" if self._judge.scorer.releases_gil else None
        results = dict(self._workers.map(lambda _, item: function(item), None, items, local))
        return [results[place] for place in range(len(items))]
