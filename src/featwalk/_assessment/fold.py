"""One outer fold: select on its training rows, and score subsets on its test rows."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from featwalk._assessment.budgets import by_relevance, subsets_within
from featwalk._assessment.caught_warnings import Caught, catching_warnings
from featwalk._assessment.familiar_metrics import familiar_scores
from featwalk._assessment.holdout import Holdout
from featwalk._assessment.measurements import (
    ALL_COLUMNS,
    BEST_SO_FAR,
    INCLUDED,
    NO_COLUMNS,
    RANKING,
    SECONDS,
    SELECTION,
    SUPPORT,
    TESTED_ROWS,
    UNFINISHED,
    Measurements,
    predictions_key,
    score_key,
    size_key,
)
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.refits import Refit, Refits, refits_in_fold
from featwalk._assessment.selection import select
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._engine.engine import Progress
from featwalk._engine.workers import Workers

Item = TypeVar("Item")

OF_THE_SELECTION = (SUPPORT, SECONDS, BEST_SO_FAR, UNFINISHED)


class FoldJob(NamedTuple):
    number: int
    refits: Refits | None  # None without the evidence.
    known: Measurements | None = None  # Holds the fold's selection, if that is made already.
    # The judge's fits are dealt out among so many jobs, of which this is one, counted from 0.
    n_shares: int = 1
    share: int = 0


class FoldOutput(NamedTuple):
    measurements: Measurements
    caught: Caught  # The warnings that were drawn on the way.


def run_fold(nested: NestedCV, job: FoldJob, progress: Progress | None = None) -> FoldOutput:
    with catching_warnings(in_a_fold=True) as caught, Workers(nested.n_threads) as workers:
        measurements = _FoldRun(nested, job, workers).measure(progress)
    return FoldOutput(measurements, caught)


def run_selection(nested: NestedCV, number: int) -> FoldOutput:
    """The first half of `run_fold`."""
    with catching_warnings(in_a_fold=True) as caught:
        measurements = select_in_fold(nested, number)
    return FoldOutput(measurements, caught)


def select_in_fold(nested: NestedCV, number: int, progress: Progress | None = None) -> Measurements:
    """Select on the fold's training rows. The measurements are among ``OF_THE_SELECTION``."""
    train = nested.data.take(nested.outer.folds[number].train)
    started = time.perf_counter()
    selection = select(nested.selector, train, left_out=nested.left_out, progress=progress)
    measurements = {
        SUPPORT: np.flatnonzero(selection.support).astype(float),
        SECONDS: np.array([time.perf_counter() - started]),
    }
    if nested.keeps_curve and selection.search:
        measurements[BEST_SO_FAR] = selection.search.history.best_so_far()
    if selection.ran_out_of_time:
        measurements[UNFINISHED] = np.ones(1)
    return measurements


class _FoldRun:
    def __init__(self, nested: NestedCV, job: FoldJob, workers: Workers) -> None:
        number = job.number
        self._job = job
        self._whole = nested
        self._nested = nested.for_fold(number)
        self._judge = self._nested.judge
        self._number = number
        self._fold = nested.outer.folds[number]
        self._part = nested.outer.parts(nested.data, number)
        self._workers = workers

    def measure(self, progress: Progress | None) -> Measurements:
        support, measurements = self._select(progress)
        ranked = by_relevance(self._nested, self._nested.data.take(self._fold.train))
        # Every share fits the selection, since the refits take its variant.
        baselines = dict(self._own_share(list(self._baselines(support, ranked).items())))
        holdouts = self._predict({SELECTION: support} | baselines)
        measurements[TESTED_ROWS] = holdouts[SELECTION].predictions.rows.astype(float)
        for subset, holdout in holdouts.items():
            measurements |= self._scores(subset, holdout)
        if refits := self._job.refits:
            measurements |= self._refit(refits, holdouts[SELECTION].variant)
            measurements |= self._score_budgets(refits.budgets, support, ranked, holdouts)
        return measurements

    def _select(self, progress: Progress | None) -> tuple[Mask, Measurements]:
        """The selection among the fold's own columns, and its measurements."""
        known = self._job.known
        is_constructed = self._nested is not self._whole
        if known is None or is_constructed:
            known = select_in_fold(self._nested, self._number, progress)
        measurements = {key: known[key] for key in OF_THE_SELECTION if key in known}
        support = np.isin(np.arange(len(self._nested.usable)), known[SUPPORT])
        if is_constructed:  # Such columns are matched with the whole table's by name.
            names = self._nested.data.table.column_names()[support]
            is_chosen = np.isin(self._whole.data.table.column_names(), names)
            measurements[SUPPORT] = np.flatnonzero(is_chosen).astype(float)
        return support, measurements

    def _baselines(self, support: Mask, ranked: Indices) -> dict[str, Mask]:
        subsets = {
            SELECTION: support,
            ALL_COLUMNS: self._nested.usable,
            RANKING: np.isin(np.arange(len(support)), ranked[: support.sum()]),
            NO_COLUMNS: np.zeros(len(support), bool),
        }
        if self._nested.included.any():
            subsets[INCLUDED] = self._nested.included
        return subsets

    def _predict(self, subsets: dict[str, Mask]) -> dict[str, Holdout]:
        """Fit the judge to each subset. One that fails is missing, unless it is the selection."""

        def predict(name: str) -> Holdout | None:
            try:
                return self._judge.predict(subsets[name], self._fold)
            except Exception:  # A model may well refuse the columns that the selection dropped.
                if name == SELECTION:
                    raise
                return None

        holdouts = zip(subsets, self._map(predict, list(subsets)), strict=True)
        return {name: holdout for name, holdout in holdouts if holdout is not None}

    def _scores(self, subset: str, holdout: Holdout) -> Measurements:
        by_metric = familiar_scores(self._nested.data, holdout, self._part)
        scores = {score_key(subset, metric): values for metric, values in by_metric.items()}
        if subset in (SELECTION, ALL_COLUMNS):
            scores[predictions_key(subset)] = holdout.values.ravel()
        try:
            scores[score_key(subset)] = self._judge.scores(holdout, self._part)
        except Exception:  # A scorer that looks inside the model cannot score the null model.
            if subset == SELECTION:
                raise
        return scores

    def _score_budgets(
        self, budgets: list[int], support: Mask, ranked: Indices, known: dict[str, Holdout]
    ) -> Measurements:
        """The fold's own selection is cut or filled, so that no test row has a say."""
        subsets = subsets_within(budgets, self._nested, support, ranked, self._number)
        holdouts = {}
        unknown = {}
        baselines = self._baselines(support, ranked)
        # Smallest first, so that the costly budgets miss the first shares, which have baselines.
        for budget, subset in self._own_share(list(subsets.items())[::-1]):
            same = [name for name in known if np.array_equal(baselines[name], subset)]
            if same:
                holdouts[size_key(budget)] = known[same[0]]
            else:
                unknown[size_key(budget)] = subset
        scores: Measurements = {}
        for name, holdout in (holdouts | self._predict(unknown)).items():
            scores |= self._scores(name, holdout)
        return scores

    def _refit(self, wanted: Refits, variant: int) -> Measurements:
        judge = self._whole.judge
        n_columns = len(self._whole.usable)
        refits = self._own_share(refits_in_fold(wanted, n_columns, len(self._fold.train)))

        def score(refit: Refit) -> Floats:
            return judge.quick_scores(
                refit.subset,
                self._fold,
                self._part,
                variant=variant,
                effort=refit.effort,
                paired_size=len(wanted.kept),
            )

        keys = [refit.key for refit in refits]
        return dict(zip(keys, self._map(score, refits), strict=True))

    def _own_share(self, items: list[Item]) -> list[Item]:
        return items[self._job.share :: self._job.n_shares]

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """The results in order; computed in threads, if the judge gains from them."""
        local = "threads" if self._judge.scorer.releases_gil else None
        results = dict(self._workers.map(lambda _, item: function(item), None, items, local))
        return [results[place] for place in range(len(items))]
