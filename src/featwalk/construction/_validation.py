"""Decide on held-out rows which features to add, if any, and which columns to drop."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.deadline import Deadline
from featwalk._utils.threads import one_thread
from featwalk.construction._candidates import Ingredients
from featwalk.construction._expressions import Expression
from featwalk.construction._features import feature_names, with_features
from featwalk.construction._rounds import N_PROPOSALS, Rounds
from featwalk.construction._values import Learning, Order
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Steps, Trial
from featwalk.objectives._scorer import ModelObjective

# In standard errors, over the raw columns. Features are added only with this lead...
MIN_LEAD = 2.0
MIN_GAIN = 0.002  # ...and if they remove this share of the loss.
# The test ends after the first folds if the best lead is outside these limits.
N_FIRST_FOLDS = 2
HOPELESS_LEAD, CERTAIN_LEAD = 0.25, 4.0
ENOUGH_TEST_ROWS = 10_000


@dataclass(frozen=True)
class Construction:
    """All that a worker needs to propose features from any rows, and to test them on others."""

    data: Dataset  # As the model is to see it.
    whole: Table  # As the user gave it, with any rows that the plan left out.
    places: Indices  # Of the dataset's rows in that table.
    offered: Mask
    ingredients: Ingredients
    objective: ModelObjective
    scoring: Any
    is_linear: bool
    takes_missing: bool
    max_new_features: int
    seed: int
    deadline: Deadline

    def source(self, train: Indices) -> Learning:
        order = self.ingredients.order or Order()
        return Learning(self.whole, order, self.data, self.places, train, self.seed)

    def rounds(self, source: Learning, train: Indices) -> Rounds:
        offered = np.flatnonzero(self.offered)
        return Rounds(
            source,
            self.ingredients,
            self.data,
            self.places,
            train,
            offered,
            self.is_linear,
            self.seed,
        )

    def propose(self, source: Learning, train: Indices) -> list[list[Expression]]:
        """Rival lists of features."""
        rounds = self.rounds(source, train)
        proposals = rounds.propose(self.max_new_features, self.deadline)
        fills = not self.takes_missing
        return [[rounds.guarded(each, fills) for each in proposal] for proposal in proposals]

    def dataset(self, source: Learning, features: list[Expression]) -> Dataset:
        """The offered columns, followed by the features."""
        names = feature_names(features, taken=self.whole.column_names().tolist())
        new = {
            n: source.feature(each)[self.places] for n, each in zip(names, features, strict=True)
        }
        return replace(self.data, table=with_features(self.data.table, self.offered, new))

    def losses(self, fold: Fold) -> Floats | None:
        """Propose from the fold's training rows, and test the model on its other rows.

        Returns (proposal, part of the test rows), with the raw columns alone as the first proposal.
        None means that the time ran out.
        """
        if self.deadline.passed:
            return None
        with one_thread():
            source = self.source(fold.train)
            proposals = [(), *map(tuple, self.propose(source, fold.train))]
            features = list(dict.fromkeys(chain(*proposals)))
            config = ScoringConfig(self.scoring, [fold], folds_requested=True, seed=self.seed)
            scorer = self.objective.prepare(self.dataset(source, features), config)
            losses = {}
            for proposal in dict.fromkeys(proposals):
                if self.deadline.passed:
                    return None
                subset = np.array([True] * self.offered.sum() + [f in proposal for f in features])
                outcome = scorer.score(Trial(subset, fold=0, with_parts=True), self.deadline)
                if outcome.failure is not None:
                    raise outcome.failure
                if outcome.abandoned:
                    return None
                parts = outcome.parts if len(outcome.parts) else np.array([outcome.score])
                losses[proposal] = scorer.scale.loss(parts)
        return np.array([losses[proposal] for proposal in proposals])


def folds_to_test(folds: list[Fold]) -> list[Fold]:
    """The last first, since in time order it learns from the most rows. A tall table needs few."""
    folds = folds[::-1]
    n_tested = np.cumsum([len(fold.test) for fold in folds])
    return folds[: max(N_FIRST_FOLDS, int(np.searchsorted(n_tested, ENOUGH_TEST_ROWS)) + 1)]


class Verdict(NamedTuple):
    """What the folds so far say of the proposals."""

    proposal: int | None = None  # The best of those that are clearly better than the raw columns.
    gain: float = 0.0  # The share of the raw columns' loss that it removed.
    is_settled: bool = False  # Whether more folds would hardly change it.

    @classmethod
    def of(cls, by_fold: list[Floats]) -> "Verdict":
        """From the results of `Construction.losses`."""
        losses = np.hstack([np.empty((1 + N_PROPOSALS, 0)), *by_fold])
        losses = losses[:, np.isfinite(losses).all(axis=0)]
        n_parts = losses.shape[1]
        if n_parts < 2:
            return cls()
        savings = losses[0] - losses[1:]
        errors = savings.std(axis=1, ddof=1) / math.sqrt(n_parts)
        leads = savings.mean(axis=1) / np.maximum(errors, 1e-12)
        gains = savings.mean(axis=1) / (abs(losses[0].mean()) or 1.0)
        passes = (leads > MIN_LEAD) & (gains > MIN_GAIN)
        if not passes.any():
            return cls(is_settled=bool(leads.max() < HOPELESS_LEAD))
        best = int(np.where(passes, gains, 0).argmax())
        return cls(best, float(gains[best]), is_settled=bool(leads[best] > CERTAIN_LEAD))


@dataclass(frozen=True)
class LossFirst:
    """The ``size`` and ``start`` stages of `Guided`, which drop columns only where that is safe.

    The size is that with the lowest upper confidence bound on its loss, against all the columns'.
    ``gain`` is that of the new features. A little of it may be spent on dropping spare ones.
    """

    gain: float

    DOUBT: ClassVar = 1.5  # In standard errors.
    DOUBT_AFTER_GAIN: ClassVar = 0.5
    # On a short table the best size is mostly the luckiest, so the doubt is so many times greater.
    SHORT_FACTOR: ClassVar = 4
    SHORT_ROWS: ClassVar = 1000
    # Shares of the loss, for each unit of ln(size): a fixed one, and one for each unit of gain.
    PENALTY: ClassVar = 0.003
    PENALTY_PER_GAIN: ClassVar = 0.02

    def choose_size(self, run: Any) -> Steps[int]:
        yield from ()
        curve = run.ranking.curve
        excess = curve.fold_losses - curve.fold_losses[0]
        errors = excess.std(axis=1) / math.sqrt(max(excess.shape[1] - 1, 1))
        if len(errors) > 1:  # A few folds give a shaky error, so one that looks small is raised.
            errors[1:] = np.maximum(errors[1:], np.median(errors[1:]))
        doubt = self.DOUBT_AFTER_GAIN if self.gain else self.DOUBT
        problem = run.problem
        if problem.data.n_rows < self.SHORT_ROWS and run.is_short(problem.candidates):
            doubt *= self.SHORT_FACTOR
        penalty = (self.PENALTY + self.PENALTY_PER_GAIN * self.gain) * abs(curve.losses[0])
        bounds = excess.mean(axis=1) + doubt * errors + penalty * np.log(curve.sizes)
        return int(curve.sizes[bounds.argmin()])

    def choose_start(self, run: Any) -> Steps[list[Floats]]:
        yield from ()
        return [run.ranking.priority]
