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
from featwalk.construction._own_model import explained
from featwalk.construction._rounds import N_PROPOSALS, Rounds
from featwalk.construction._values import Learning, Order
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Steps, Trial
from featwalk.objectives._scorer import ModelObjective

# In standard errors, over the raw columns. Features are added only with this lead...
MIN_LEAD = 2.0
MIN_GAIN = 0.002  # ...and if they remove this share of the loss.
# A large gain needs less of a lead. Luck seldom gives such a gain, since useless features raise
# the held-out loss, but a few heavy rows often hide the lead of a real one.
LARGE_GAIN, MIN_LEAD_OF_LARGE_GAIN = 0.03, 1.0
TIED_LEAD = 0.5  # A proposal needs this lead over a shorter one.
N_FIRST_FOLDS = 2
# After those, a proposal is tested further only with this lead or this gain...
PROMISING_LEAD, PROMISING_GAIN = 0.75, 0.01
CERTAIN_LEAD = 4.0  # ...and none is, if the best has this lead.
MIN_CERTAIN_ROWS = 200  # A lead on fewer test rows may be luck, however large it is.
ENOUGH_TEST_ROWS = 10_000
N_SUBSETS = 3 + N_PROPOSALS  # That each fold scores.


@dataclass(frozen=True)
class Construction:
    """All that a worker needs to propose features from any rows, and to test them on others."""

    data: Dataset  # As the model is to see it.
    whole: Table  # As the user gave it, with any rows that the plan left out.
    places: Indices  # Of the dataset's rows in that table.
    offered: Mask
    shown: Mask  # A user's model gets the others too, since its settings may count the columns.
    ingredients: Ingredients
    objective: ModelObjective
    scoring: Any
    is_linear: bool
    takes_missing: bool
    max_new_features: int
    seed: int
    deadline: Deadline
    rivals: tuple[int, ...] = tuple(range(N_PROPOSALS))  # The proposals that are still tested.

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
        return rounds.propose(self.max_new_features, not self.takes_missing, self.deadline)

    def dataset(self, source: Learning, features: list[Expression]) -> Dataset:
        """The shown columns, followed by the features."""
        names = feature_names(features, taken=self.whole.column_names().tolist())
        new = {
            n: source.feature(each)[self.places] for n, each in zip(names, features, strict=True)
        }
        return replace(self.data, table=with_features(self.data.table, self.shown, new))

    def losses(self, fold: Fold) -> Floats | None:
        """Propose from the fold's training rows, and test the model on its other rows.

        Returns (subset, part of the test rows). The subsets are no columns, the first proposal
        alone, the raw columns, and then those with each proposal. One that is no longer a rival
        has the raw columns' losses. None means that the time ran out.
        """
        if self.deadline.passed:
            return None
        with one_thread():
            source = self.source(fold.train)
            proposals = [(), *map(tuple, self.propose(source, fold.train))]
            features = list(dict.fromkeys(chain(*proposals)))
            config = ScoringConfig(self.scoring, [fold], folds_requested=True, seed=self.seed)
            scorer = self.objective.prepare(self.dataset(source, features), config)
            raw = self.offered[self.shown].tolist()
            subsets = [(*raw, *(each in proposal for each in features)) for proposal in proposals]
            alone = (*(False for _ in raw), *subsets[1][len(raw) :])
            rivals = [subsets[1 + n if n in self.rivals else 0] for n in range(N_PROPOSALS)]
            subsets = [(False,) * len(alone), alone, subsets[0], *rivals]
            losses = {}
            for subset in dict.fromkeys(subsets):
                trial = Trial(np.array(subset), fold=0, with_parts=True)
                if (
                    self.deadline.passed
                    or (outcome := scorer.score(trial, self.deadline)).abandoned
                ):
                    return None
                if outcome.failure is not None and subset == subsets[2]:
                    raise explained(outcome.failure, self.data.table, self.offered)
                # It may fail on the first two only because it needs a raw column.
                if outcome.failure is not None and subset not in subsets[:2]:
                    raise outcome.failure
                parts = outcome.parts if len(outcome.parts) else np.array([outcome.score])
                losses[subset] = scorer.scale.loss(parts)
        for subset in subsets[:2]:  # Where it has no score, it counts as the null model.
            losses[subset] = np.nan_to_num(losses[subset], nan=1.0)
        return np.array(np.broadcast_arrays(*(losses[subset] for subset in subsets)))


def folds_to_test(folds: list[Fold]) -> list[Fold]:
    """The last first, since in time order it learns from the most rows. A tall table needs few."""
    folds = folds[::-1]
    n_tested = np.cumsum([len(fold.test) for fold in folds])
    return folds[: max(N_FIRST_FOLDS, int(np.searchsorted(n_tested, ENOUGH_TEST_ROWS)) + 1)]


class Verdict(NamedTuple):
    """What the folds so far say of the proposals."""

    proposal: int | None = None  # The best of those that pass the test against the raw columns.
    gain: float = 0.0  # The share of the raw columns' loss that it removed.
    rivals: tuple[int, ...] = ()  # The proposals that more folds could still show to be the best.

    @classmethod
    def of(cls, by_fold: list[Floats], n_test_rows: int) -> "Verdict":
        """From the results of `Construction.losses`."""
        losses = np.hstack([np.empty((N_SUBSETS, 0)), *by_fold])
        losses = losses[:, np.isfinite(losses).all(axis=0)]
        if losses.shape[1] < 2:
            return cls(rivals=tuple(range(N_PROPOSALS)))
        constant, raw, proposals = losses[0], losses[2], losses[3:]
        # On noise a feature may curb a model's overfitting, but nothing beats a constant.
        has_signal = _leads(np.vstack([losses[1], proposals]), constant).max() > MIN_LEAD
        leads = _leads(proposals, raw)
        gains = (raw - proposals).mean(axis=1) / (abs(raw.mean()) or 1.0)
        min_leads = np.where(gains > LARGE_GAIN, MIN_LEAD_OF_LARGE_GAIN, MIN_LEAD)
        passes = (leads > min_leads) & (gains > MIN_GAIN) & has_signal
        is_promising = (leads > PROMISING_LEAD) | (gains > PROMISING_GAIN)
        rivals = tuple(np.flatnonzero(is_promising).tolist())
        if not passes.any():
            return cls(rivals=rivals)
        best = proposals[np.where(passes, gains, 0).argmax()]
        shortest = int((passes & (_leads(proposals, best) > -TIED_LEAD)).argmax())
        is_certain = leads[shortest] > CERTAIN_LEAD and n_test_rows >= MIN_CERTAIN_ROWS
        return cls(shortest, float(gains[shortest]), () if is_certain else rivals)


def _leads(losses: Floats, rival: Floats) -> Floats:
    """By how many paired standard errors each row of losses is lower than the rival's."""
    savings = rival - losses
    errors = savings.std(axis=1, ddof=1) / math.sqrt(len(rival))
    return np.asarray(savings.mean(axis=1) / np.maximum(errors, 1e-12))


@dataclass(frozen=True)
class LossFirst:
    """The ``size`` and ``start`` stages of `Guided`, which drop columns only where that is safe.

    The size is that with the lowest upper confidence bound on its loss, against all the columns'.
    ``gain`` is that of the new features. A little of it may be spent on dropping spare ones.
    """

    gain: float

    DOUBT: ClassVar = 1.5  # In standard errors.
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
        doubt = self.DOUBT * max(0, 1 - self.gain)
        problem = run.problem
        if problem.data.n_rows < self.SHORT_ROWS and run.is_short(problem.candidates):
            doubt *= self.SHORT_FACTOR
        penalty = (self.PENALTY + self.PENALTY_PER_GAIN * self.gain) * abs(curve.losses[0])
        bounds = excess.mean(axis=1) + doubt * errors + penalty * np.log(curve.sizes)
        # Fewer columns that do no better than a constant only overfit less. That shows nothing.
        bounds[1:][curve.losses[1:] >= 1] = np.inf
        return int(curve.sizes[bounds.argmin()])

    def choose_start(self, run: Any) -> Steps[list[Floats]]:
        yield from ()
        return [run.ranking.priority]
