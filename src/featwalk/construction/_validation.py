"""The course of a search: propose features, test them by nested cross-validation, and select."""

import math
from dataclasses import dataclass, replace
from typing import Any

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
from featwalk.construction._rounds import Rounds
from featwalk.construction._values import Learning, Order
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._scorer import ModelObjective

SIZE_SHARES = (0.1, 1 / 3, 1.0)  # Of max_new_features: the numbers of features that are tested.
MIN_LEAD = 1.5  # Over the raw columns, in standard errors.
MIN_GAIN = 0.002
MIN_FOLDS = 2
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

    @property
    def sizes(self) -> list[int]:
        return sorted({0, *(math.ceil(share * self.max_new_features) for share in SIZE_SHARES)})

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

    def propose(self, source: Learning, train: Indices) -> list[Expression]:
        rounds = self.rounds(source, train)
        proposed = rounds.propose(self.max_new_features, self.deadline)
        return [rounds.guarded(each, fills=not self.takes_missing) for each in proposed]

    def dataset(self, source: Learning, features: list[Expression]) -> Dataset:
        """The offered columns, followed by the features."""
        names = feature_names(features, taken=self.whole.column_names().tolist())
        new = {
            n: source.feature(each)[self.places] for n, each in zip(names, features, strict=True)
        }
        return replace(self.data, table=with_features(self.data.table, self.offered, new))

    def losses(self, fold: Fold) -> Floats | None:
        """Propose from the fold's training rows, and test the model on its other rows.

        Returns (size, part of the test rows), or None if the time ran out.
        """
        with one_thread():
            source = self.source(fold.train)
            features = self.propose(source, fold.train)
            data = self.dataset(source, features)
            scorer = self.objective.prepare(
                data, ScoringConfig(self.scoring, [fold], True, self.seed)
            )
            sizes = [min(size, len(features)) for size in self.sizes]
            by_size = {}
            for size in sorted(set(sizes)):
                subset = np.arange(data.table.n_columns) < self.offered.sum() + size
                outcome = scorer.score(Trial(subset, fold=0, with_parts=True), self.deadline)
                if outcome.failure is not None:
                    raise outcome.failure
                if self.deadline.passed:
                    return None
                parts = outcome.parts if len(outcome.parts) else np.array([outcome.score])
                by_size[size] = scorer.scale.loss(parts)
        return np.array([by_size[size] for size in sizes])


def folds_to_test(folds: list[Fold]) -> list[Fold]:
    """On a tall table the last few are enough. In time order, those learn from the most rows."""
    n_tested = np.cumsum([len(fold.test) for fold in reversed(folds)])
    return folds[-max(MIN_FOLDS, int(np.searchsorted(n_tested, ENOUGH_TEST_ROWS)) + 1) :]


def best_size(sizes: list[int], losses: Floats) -> tuple[int, float]:
    """How many features to add, and the share of the raw columns' loss that they removed."""
    losses = losses[:, np.isfinite(losses).all(axis=0)]
    n_parts = losses.shape[1]
    if n_parts < 2:
        return 0, 0.0
    savings = losses[0] - losses
    errors = savings.std(axis=1, ddof=1) / math.sqrt(n_parts)
    gains = savings.mean(axis=1) / (abs(losses[0].mean()) or 1.0)
    passes = (savings.mean(axis=1) > MIN_LEAD * errors) & (gains > MIN_GAIN)
    if not passes.any():
        return 0, 0.0
    best = int(np.where(passes, gains, 0).argmax())
    return sizes[best], float(gains[best])


@dataclass(frozen=True)
class LossFirst:
    """The ``size`` and ``start`` stages of the selection: drop columns only where that is safe."""

    doubt: float = 1.0
    penalty: float = 0.005

    def choose_size(self, run: Any) -> Any:
        yield from ()
        curve = run.ranking.curve
        excess = curve.fold_losses - curve.fold_losses[0]
        n_folds = excess.shape[1]
        errors = excess.std(axis=1) / math.sqrt(max(n_folds - 1, 1))
        bounds = excess.mean(axis=1) + self.doubt * errors
        bounds += self.penalty * abs(curve.losses.min()) * np.log(curve.sizes)
        return int(curve.sizes[bounds.argmin()])

    def choose_start(self, run: Any) -> Any:
        yield from ()
        return [run.ranking.priority]
