"""Order the columns into stages: nested subsets of rising cost, one of them the selector's.

Each fold finds its own stages from its training rows, by backward elimination. The fits of that
elimination also predict the fold's test rows, which had no say in the columns.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.prices import Prices
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, counted, warn
from featwalk._utils.threads import one_thread
from featwalk.acquisition._cascade import Tested
from featwalk.extend._elimination import Elimination
from featwalk.extend._model import NO_ROWS, ArrayPredictions, FitRequest, Model, Predictions
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._forest.model import ForestModel

GROWTH = 1.45  # From one stage's cost to the next, for a few steps on each side of the budget.
N_STEPS_BELOW = 6
N_STEPS_ABOVE = 4
FAR_GROWTH = 2.5  # From there on, up to all the columns.
EFFORT = 0.3  # Of a built-in model in the elimination, as in a selector's.
MIN_IMPORTANCE = 1e-12

# One fold's predictions, or the error of the user's model as text, which any worker can send.
Attempt = Predictions | str
# From a subset's bytes to that, and the importances of the subset's columns.
Fitter = Callable[[bytes], tuple[Attempt, Floats]]


class Stages(NamedTuple):
    """The stages to deploy, and each fold's predictions by the stages that it found itself."""

    subsets: list[Mask]
    selected: int  # The stage that is the selector's subset.
    held_out: list[Tested]


@dataclass(frozen=True)
class StageFinder:
    """``selected`` is the selector's subset, and ``offered`` holds it and ``included``."""

    data: Dataset
    model: Model
    config: ScoringConfig
    prices: Prices
    included: Mask
    selected: Mask
    offered: Mask
    budget: float | None

    def find(self, factors: Floats, workers: Workers, local: str) -> Stages:
        """``factors`` are for the weights of the rows that are tested."""
        by_fold = dict(workers.map(StageFinder._in_fold, self, self.config.folds, local))
        found = [by_fold[number] for number in sorted(by_fold)]
        ranks = np.mean([np.log(-priority) for priority, _, _ in found], axis=0)
        fit = self._fitter(Fold(np.arange(self.data.n_rows), NO_ROWS))
        path = self._eliminate(self.selected, fit)
        order = np.lexsort((ranks, -path.priority))[: self.offered.sum()]
        subsets = self._nested(order, self.selected)

        costs = np.array([self.prices.of(each) if each.any() else -1 for each in subsets])
        kept = np.flatnonzero(np.diff(costs, prepend=-1) > 0)  # Several caps may buy the same.
        kept = self._working(kept, subsets, [attempts for _, _, attempts in found], fit)
        selected = int(np.searchsorted(costs[kept], self.prices.of(self.selected)))
        held_out = []
        for _, own_costs, attempts in found:
            tests = [attempts[stage] for stage in kept]
            rows, weights = tests[0].rows, tests[0].weights * factors[tests[0].rows]
            probabilities = np.array([test.values() for test in tests])
            held_out.append(Tested.of(self.data, rows, weights, own_costs[kept], probabilities))
        return Stages([subsets[stage] for stage in kept], selected, held_out)

    def _working(
        self, stages: Indices, subsets: list[Mask], by_fold: list[list[Attempt]], fit: Fitter
    ) -> Indices:
        """Pass over the early stages on which the model fails, as PCA does on too few columns."""
        errors = {
            stage: attempts[stage]
            for stage in stages.tolist()
            for attempts in by_fold
            if isinstance(attempts[stage], str)
        }
        if not errors:
            return stages
        for stage in stages.tolist():
            cost = self.prices.of(subsets[stage])
            if cost < self.prices.of(self.selected):
                # The stage to deploy may hold fewer columns than any fold's.
                if isinstance(attempt := fit(subsets[stage].tobytes())[0], str):
                    errors[stage] = attempt
            elif stage in errors:
                raise InputError(
                    f"The model failed on the stage that costs {cost:g}, with {errors[stage]}. "
                    "Pass the columns that it needs as include, and any that it refuses as exclude."
                )
        warn(
            "failures",
            f"The model failed on {counted(len(errors), 'early stage')}, where no row will stop. "
            f"The first gave {errors[min(errors)]}",
        )
        return np.setdiff1d(stages, list(errors))

    @cached_property
    def _caps(self) -> list[float]:
        """The most that each stage may cost."""
        least, chosen, most = map(self.prices.of, (self.included, self.selected, self.offered))
        middle = self.budget or chosen or most / GROWTH**N_STEPS_BELOW
        caps = [middle * GROWTH**step for step in range(-N_STEPS_BELOW, N_STEPS_ABOVE + 1)]
        while caps[-1] * FAR_GROWTH < most / GROWTH:
            caps.append(caps[-1] * FAR_GROWTH)
        return sorted({least, chosen, most, *(cap for cap in caps if least < cap < most)})

    def _in_fold(self, fold: Fold) -> tuple[Floats, Floats, list[Attempt]]:
        """The priority of each column, and the cost and the predictions of each stage."""
        fit = self._fitter(fold)
        path = self._eliminate(self.offered, fit)
        subsets = self._nested(path.order, self._filled(path.order, self.prices.of(self.selected)))
        costs = np.array([self.prices.of(subset) for subset in subsets])
        return path.priority, costs, [fit(subset.tobytes())[0] for subset in subsets]

    def _fitter(self, fold: Fold) -> Fitter:
        @cache
        def fit(key: bytes) -> tuple[Attempt, Floats]:
            request = FitRequest(np.frombuffer(key, bool), fold, EFFORT, with_importances=True)
            with one_thread():
                attempt, importances = self._attempt(request)
                if importances is None:
                    importances = self._forest.fit(request).importances
            return attempt, np.maximum(np.asarray(importances), MIN_IMPORTANCE)

        return fit

    def _attempt(self, request: FitRequest) -> tuple[Attempt, Floats | None]:
        try:
            fitted = self.model.fit(request)
            test = ArrayPredictions.of(fitted.test) if len(request.fold.test) else fitted.test
        except Exception as error:
            if not self.model.wraps_estimator:
                raise
            return repr(error), None
        return test, fitted.importances

    @cached_property
    def _forest(self) -> ForestModel:
        """It ranks for a model that has no importances."""
        return ForestModel.of(self.data, self.config)

    def _eliminate(self, start: Mask, fit: Fitter) -> Elimination:
        """Drop the columns that cost most for their importance, from each cap to the next."""
        path = Elimination(
            start,
            reversed(range(len(self._caps))),
            lambda stage, order: self._first_of(order, self._caps[stage]),
        )
        own = np.where(self.included, 0, self.prices.own)
        fees = self.prices.to_add(self.included) - own
        for subset in path:
            importances = fit(subset.tobytes())[1]
            source = self.prices.source[subset] + 1  # Its columns earn its fee together.
            dearness = own[subset] / importances
            dearness += fees[subset] / np.bincount(source, importances)[source]
            path.update(-dearness, tie_break=-importances)
        return path

    def _first_of(self, order: Indices, cap: float) -> Mask:
        """As many of the first columns as the cap pays for, and the others that are then free."""

        def first(count: int) -> Mask:
            subset = self.included.copy()
            subset[order[:count]] = True
            return subset

        counts = range(1, len(order) + 1)
        limit = cap * (1 + COST_TOLERANCE)
        subset = first(bisect(counts, limit, key=lambda count: self.prices.of(first(count))))
        subset[order] |= self.prices.to_add(subset)[order] == 0
        return subset

    def _filled(self, order: Indices, cap: float) -> Mask:
        """A fold's own fixed subset. Unlike a stage, it passes over what it cannot afford."""
        subset = self._first_of(order, cap)
        while True:
            spare = cap * (1 + COST_TOLERANCE) - self.prices.of(subset)
            affordable = order[~subset[order] & (self.prices.to_add(subset)[order] <= spare)]
            if not len(affordable):
                return subset
            subset[affordable[0]] = True

    def _nested(self, order: Indices, fixed: Mask) -> list[Mask]:
        """A subset for each cap. They pass through ``fixed``, at the selected subset's cost."""
        inside = order[fixed[order]]
        order = np.append(inside, order[~fixed[order]])
        cost = self.prices.of(self.selected)
        return [self._first_of(order if cap > cost else inside, cap) for cap in self._caps]
