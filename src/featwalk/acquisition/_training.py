"""From a fitted selector to a policy: the stages, the verdict on them, and the models to deploy."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold, looks_ahead
from featwalk._data.prices import Prices
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.acquisition._cascade import Calibration, Tested, stops_of, thresholds_for, uncertainty
from featwalk.acquisition._comparison import NOT_BETTER, Comparison, Estimate, Result
from featwalk.acquisition._models import StageModel, Trainer
from featwalk.acquisition._policy import Stage
from featwalk.acquisition._stages import StageFinder
from featwalk.extend._model import NO_ROWS
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._row_sample import RowSampler

ENOUGH_ROWS = 5000  # Test rows outside the commonest class. A taller table needs fewer folds.
MIN_FOLDS = 2
MAX_TEST_CELLS = 30_000  # A fold's test rows times the classes. Beyond that they are sampled.
MIN_TEST_ROWS = 500
# Joined to the selector's seed. On its own folds, its subset would be flattered most.
FOLD_STREAM = 4
# A model of far fewer rows is more or less confident than the one that is kept, and so would set a
# wrong threshold. Folds in time order are therefore cut finer, and the early ones are left out.
N_FORWARD_FOLDS = 11
MIN_TRAINING_SHARE = 0.58  # Of the largest fold's rows.
MIN_SHARE_TO_AVERAGE = 0.75  # Of all the rows, that each fold's model must have learned from.
# Rows that get the same prediction are *tied*, if they are this many and this share of all.
MIN_TIED_ROWS = 10
MIN_TIED_SHARE = 0.01
# Where few rows measure the mean cost, less is spent, so that new rows stay within this of it.
MAX_OVERSPEND = 0.05
COST_CONFIDENCE = 0.975
# An average is a little less certain than each fold's model, so it spends about this much more.
AVERAGE_SURCHARGE = 0.015


class Fitted(NamedTuple):
    """Some consecutive stages as they would be deployed, with their out-of-fold predictions."""

    models: list[StageModel]
    calibrations: list[Calibration]
    rows: Tested


class Training:
    """All that a fit learns. The classifier keeps only what holds no rows."""

    def __init__(
        self, data: Dataset, selector: Any, left_out: Mask, prices: Prices, budget: float | None
    ) -> None:
        """``selector`` is fitted, and holds the user's settings."""
        self.data, self.prices, self._n_jobs = data, prices, selector.n_jobs
        config, self._factors = _config(data, selector)
        scorer: Any = resolve_objective(selector.objective).prepare(data, config)
        self.model, self._folds = scorer.model, config.folds
        self._local = "processes" if self.model.wraps_estimator else "threads"
        self._fits: dict[bytes, tuple[StageModel, Floats]] = {}

        _, included, excluded = selector._units(data.table)
        offered = selector.support_ | (data.table.varying_columns() & ~excluded & ~left_out)
        finder = StageFinder(
            data, self.model, config, prices, included, selector.support_, offered, budget
        )
        with Workers(self._n_jobs) as workers:
            self.subsets, self.selected, held_out = finder.find(self._factors, workers, self._local)
        self.costs = np.array([prices.of(subset) for subset in self.subsets])
        self.comparison = Comparison(held_out, self.costs, budget)
        self.verdict = verdict = self.comparison.verdict(self.selected)

        fitted = self.fit_stages(verdict.first, verdict.last)
        self.thresholds, self.result = self._spend(fitted, verdict.budget)
        if verdict.first < verdict.last and not self.confirms(self.result, verdict.rival):
            fixed = verdict.fixed
            self.verdict = self.comparison.keep(fixed, NOT_BETTER)
            fitted = self.fit_stages(fixed, fixed)
            self.thresholds, self.result = self._spend(fitted, self.costs[fixed])
        self.fitted = fitted

    def fit_stages(self, first: int, last: int) -> Fitted:
        subsets = self.subsets[first : last + 1]
        if new := [subset for subset in subsets if subset.tobytes() not in self._fits]:
            self._fit_models(new)
        models, probabilities = zip(*(self._fits[each.tobytes()] for each in subsets), strict=True)
        tested, costs = self._tested_rows(), self.costs[first : last + 1]
        weights = (self.data.weights * self._factors)[tested]
        rows = Tested.of(self.data, tested, weights, costs, np.array(probabilities))
        calibrations = Calibration.of_stages(rows)
        return Fitted(list(models), calibrations, rows.calibrated(calibrations))

    def confirms(self, result: Result, fixed: int) -> bool:
        """Whether rows stop at several of the deployed stages, and do better for it there too.

        The selector's search may have found a better fixed subset than the folds did.
        """
        rows = self.fit_stages(fixed, fixed).rows
        gains = rows.brier_scores[0] - result.brier_scores
        return bool(np.ptp(result.stops) and gains @ rows.weights > 0)

    def stages(self) -> list[Stage]:
        """One at which no row stops is fetched with the next, to save a round of fetching."""
        models, calibrations, rows = self.fitted
        used = np.unique(self.result.stops)
        widest = models[used[-1]].columns
        stages = []
        for stage in range(used[-1] + 1):
            fetched = used[np.searchsorted(used, stage)]
            threshold = np.inf if stage == used[-1] else self.thresholds[stage]
            stages.append(
                Stage(
                    # All that is wanted of a source comes at once, since it is paid for only once.
                    columns=widest[self.prices.to_add(models[fetched].columns)[widest] == 0],
                    cost=float(rows.costs[fetched]),
                    model=models[stage],
                    calibration=calibrations[stage],
                    threshold=float(threshold) if stage == fetched else -np.inf,
                )
            )
        return stages

    def _tested_rows(self) -> Indices:
        return np.concatenate([fold.test for fold in self._folds])

    def _fit_models(self, subsets: list[Mask]) -> None:
        """The folds' models are kept and averaged, or else one is fitted to all the rows.

        The average is steadier, except for a linear model. In time order it would be out of date.
        """
        data, folds = self.data, self._folds
        is_averaged = not (
            isinstance(self.model, LinearModel)
            or looks_ahead(folds)
            or len({fold.train.tobytes() for fold in folds}) == 1
            or min(len(fold.train) for fold in folds) < MIN_SHARE_TO_AVERAGE * data.n_rows
        )
        to_fit = folds if is_averaged else [*folds, Fold(np.arange(data.n_rows), NO_ROWS)]
        trainer = Trainer.of(data, self.model, subsets[-1])
        tasks = [(subset, fold) for subset in subsets for fold in to_fit]
        with Workers(self._n_jobs) as workers:
            by_task = dict(workers.map(Trainer.fit, trainer, tasks, self._local))
        for number, subset in enumerate(subsets):
            fits = [by_task[number * len(to_fit) + place] for place in range(len(to_fit))]
            estimators = [estimator for estimator, _ in (fits if is_averaged else fits[-1:])]
            probabilities = np.vstack([each for _, each in fits[: len(folds)]])
            self._fits[subset.tobytes()] = trainer.stage_model(subset, estimators), probabilities

    def _spend(self, fitted: Fitted, budget: float) -> tuple[Floats, Result]:
        """The thresholds that meet the budget, and their out-of-fold result."""
        rows, uncertainties = fitted.rows, self._uncertainties(fitted)

        def spend(aim: float) -> tuple[Floats, Indices, Estimate]:
            thresholds = thresholds_for(uncertainties, rows.costs, rows.weights, aim)
            stops = stops_of(uncertainties, thresholds)
            extra = rows.costs[stops] - rows.costs[0]  # So that a fixed subset's cost is exact.
            return thresholds, stops, Estimate.of(extra, rows.weights, rows.blocks)

        surcharge = 1 + AVERAGE_SURCHARGE * (len(fitted.models[0].estimators) > 1)
        thresholds, stops, extra = spend(budget / surcharge)
        if (excess := extra.margin(COST_CONFIDENCE) - MAX_OVERSPEND * budget) > 0:
            thresholds, stops, extra = spend(budget / surcharge - excess)
        return thresholds, Result(rows, stops, float(rows.costs[0] + extra.mean))

    def _uncertainties(self, fitted: Fitted) -> Floats:
        """Those out of fold, but for tied rows those of the deployed model.

        New rows with equal cells all stop or all go on. The folds' models differ, so by them a
        threshold could let just some go on, and would miss its budget. No row can sway what so
        many share.
        """
        uncertainties, earlier = fitted.rows.uncertainties.copy(), None
        tied, tested = np.arange(uncertainties.shape[1]), self._tested_rows()
        min_rows = max(MIN_TIED_ROWS, MIN_TIED_SHARE * len(tied))
        for stage, model in enumerate(fitted.models[:-1]):
            X = _safe_indexing(self.data.table.source, model.columns, axis=1)
            own = model.predict(_safe_indexing(X, tested[tied]))
            earlier = fitted.calibrations[stage].apply(own, earlier)
            levels = uncertainty(earlier)
            _, place, counts = np.unique(levels, return_inverse=True, return_counts=True)
            if not (is_tied := counts[place] >= min_rows).any():
                break
            tied, earlier = tied[is_tied], earlier[is_tied]
            uncertainties[stage, tied] = levels[is_tied]
        return uncertainties


def _config(data: Dataset, selector: Any) -> tuple[ScoringConfig, Floats]:
    """With the folds to use, and factors on the rows' weights that undo a sample of test rows."""
    seed = int(np.random.SeedSequence([selector.seed_, FOLD_STREAM]).generate_state(1)[0])
    cv = N_FORWARD_FOLDS if selector.cv is None and data.times is not None else selector.cv
    config = ScoringConfig.of(data, None, cv, seed)
    least = MIN_TRAINING_SHARE * max(len(fold.train) for fold in config.folds)
    folds = [fold for fold in config.folds if len(fold.train) >= least]
    totals = np.cumsum([data.target.n_informative_rows(fold.test) for fold in reversed(folds)])
    folds = folds[-max(MIN_FOLDS, int(np.searchsorted(totals, ENOUGH_ROWS)) + 1) :]
    if len(folds) == 1:  # The comparison needs two, so the test rows are halved.
        train, test = folds[0]
        half = np.unique(data.blocks[test], return_inverse=True)[1] % 2
        folds = [Fold(train, test[half == each]) for each in np.unique(half)]

    max_rows = max(MIN_TEST_ROWS, MAX_TEST_CELLS // data.target.n_outputs)
    sampler, factors = RowSampler.of(data, max_rows, seed), np.ones(data.n_rows)
    for number, fold in enumerate(folds):
        _, sample = sampler.draw(Fold(NO_ROWS, fold.test), replicate=0)
        factors[sample.rows] = sample.factors * max(1, len(fold.test) / max_rows)
        folds[number] = Fold(fold.train, sample.rows)
    return replace(config, folds=folds), factors
