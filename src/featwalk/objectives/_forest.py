"""The built-in random forest: its settings, and how it scores a subset."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError, check_count
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._core.problem import Scale
from featwalk._core.protocols import Judging
from featwalk._core.trial import Outcome, Trial
from featwalk.objectives._grower import MAX_ROWS, NO_ROWS, Grower, Growth
from featwalk.objectives._metrics import (
    brier_factor,
    make_metric,
    metric_name,
    metric_scale,
    score_predictions,
)
from featwalk.objectives._sample import Sample, sample_for
from featwalk.objectives._votes import Ballot, weighted_mean

MIN_TREES = 8  # With fewer, too many rows lack two out-of-bag votes.
HURRIED_TREES = 3  # Grown even past the deadline, so that there is a score to show.
N_PARTS, MIN_PART_ROWS = 20, 4


@dataclass(eq=False, repr=False)
class Forest(BaseEstimator):  # type: ignore[misc]
    """A compiled random forest, scored out of bag, or on folds if ``cv`` or ``groups`` is given.

    Parameters
    ----------
    n_trees : int, default=100
        Trees for a full score, in each fold if there are folds. At least 2. A search may ask
        for fewer while it explores.
    max_rows : int or None, default=30000
        On a taller table each forest learns from a sample of about this many rows, and is scored
        on no more. Rare classes get more than their share, and are weighted down. None uses all.

    Examples
    --------
    >>> from featwalk import SubsetSelector
    >>> from featwalk.objectives import Forest
    >>> SubsetSelector(Forest(n_trees=300))
    SubsetSelector(objective=Forest(n_trees=300))
    """

    n_trees: int = 100
    _: KW_ONLY
    max_rows: int | None = MAX_ROWS

    def prepare(self, data: Dataset, judging: Judging) -> "ForestScorer":
        check_count("n_trees", self.n_trees, 2)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, 100)
        grower = Grower.of(data, judging, self.max_rows)
        data = replace(data, table=data.table.without_columns())
        if judging.scoring is None:
            unit = brier_factor(len(data.classes)) * grower.spread**2
            scale = Scale(-grower.null_loss * unit, 0.0)
            return ForestScorer(grower, data, judging, self.n_trees, None, scale)
        metric = make_metric(judging.scoring, data)
        try:
            scale = metric_scale(metric, data)
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"scoring={judging.scoring!r} cannot score the forest's predictions of this "
                f"target: {error}"
            ) from error
        return ForestScorer(grower, data, judging, self.n_trees, metric, scale)


@dataclass(frozen=True)
class ForestScorer:
    grower: Grower
    data: Dataset
    judging: Judging
    n_trees: int
    metric: Any  # None for the few-tree estimate of squared loss.
    scale: Scale
    is_noisy = True
    releases_gil = True

    @property
    def metric_name(self) -> str:
        return metric_name(self.judging.scoring, self.data)

    @property
    def loss_unit(self) -> float:
        """From the kernel's squared loss to the user's."""
        return brier_factor(len(self.data.classes)) * self.grower.spread**2

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        if self.judging.folds_requested:
            return self._on_folds(trial, deadline)
        return self._out_of_bag(trial, deadline)

    def _out_of_bag(self, trial: Trial, deadline: Deadline) -> Outcome:
        sample = sample_for(self.grower, trial, Fold(np.arange(self.data.n_rows), NO_ROWS))
        n_trees, rows = self._trees_for(trial.effort), sample.fold.train
        growth = self._start(sample, trial)
        add_trees = partial(growth.add_trees, train=rows, out_of_bag=True, deadline=deadline)
        add_trees(min(n_trees, MIN_TREES), at_least=HURRIED_TREES)
        early = np.nan
        if trial.cutoff is not None:
            early = self._judge([self._ballot(sample, growth, rows)])[0]
        if trial.cutoff is None or not early < trial.cutoff:
            add_trees(n_trees - growth.n_trees)
        score, parts = self._judge([self._ballot(sample, growth, rows)], trial.with_parts)
        return Outcome(score, early, growth.n_trees < n_trees, parts)

    def _on_folds(self, trial: Trial, deadline: Deadline) -> Outcome:
        # Every tree votes on a fold's test rows, so a quick look needs half as many.
        n_trees = self._trees_for(trial.effort if trial.effort >= 1 else trial.effort / 2)
        folds, ballots, early = self.judging.folds, [], np.nan
        for fold in folds:
            sample = sample_for(self.grower, trial, fold)
            growth = self._start(sample, trial)
            growth.add_trees(n_trees, *sample.fold, deadline=deadline, at_least=2)
            ballots.append(self._ballot(sample, growth, sample.fold.test))
            if trial.cutoff is not None and len(ballots) == math.ceil(len(folds) / 3):
                early = self._judge(ballots)[0]
                if early < trial.cutoff:
                    break
            if deadline.passed:
                break
        score, parts = self._judge(ballots, trial.with_parts)
        return Outcome(score, early, len(ballots) < len(folds) or growth.n_trees < n_trees, parts)

    def _trees_for(self, effort: float) -> int:
        return max(round(effort * self.n_trees), min(self.n_trees, MIN_TREES))

    def _start(self, sample: Sample, trial: Trial) -> Growth:
        return sample.grower.start(trial, all_leaf_sizes=self.metric is None)

    def _ballot(self, sample: Sample, growth: Growth, rows: Indices) -> Ballot:
        return Ballot.of(growth.tally, rows, 2 if self.metric is None else 1).in_table(sample)

    def _judge(self, ballots: list[Ballot], with_parts: bool = False) -> tuple[float, Floats]:
        rows = np.concatenate([ballot.rows for ballot in ballots])
        if not len(rows):
            return np.nan, np.empty(0)
        if self.metric is None:
            return self._squared_loss(ballots, rows, with_parts)
        predicted = self.grower.in_user_units(np.vstack([each.predictions() for each in ballots]))
        is_uneven = any(each.boosts is not None for each in ballots)
        weights = self._weights(ballots)

        def score_at(at: Any) -> float:
            boosted = weights[at] if is_uneven else None
            return score_predictions(self.metric, self.data, predicted[at], rows[at], boosted)

        # Pooling biases AUC where folds differ in their class shares, so it is only for folds on
        # which a metric may be undefined.
        by_fold = len(ballots) > 1 and all(self._is_scorable(each.rows) for each in ballots)
        parts = np.array(
            [
                score_at(at)
                for at in (self._parts(ballots, rows) if by_fold or with_parts else [])
                if self._is_scorable(rows[at])
            ]
        )
        if by_fold:
            return float(parts.mean()), parts
        return score_at(slice(None)), parts

    def _squared_loss(
        self, ballots: list[Ballot], rows: Indices, with_parts: bool
    ) -> tuple[float, Floats]:
        """At the best leaf size."""
        losses = np.hstack([ballot.squared_losses(self.grower.target) for ballot in ballots])
        weights = self._weights(ballots)
        best = losses[weighted_mean(losses, weights).argmin()]
        scores = -best * self.loss_unit
        parts = self._parts(ballots, rows) if with_parts else []
        of_parts = np.array([weighted_mean(scores[at], weights[at]) for at in parts])
        return float(weighted_mean(scores, weights)), of_parts

    def _weights(self, ballots: list[Ballot]) -> Floats:
        return np.concatenate([ballot.weights(self.grower.target) for ballot in ballots])

    def _parts(self, ballots: list[Ballot], rows: Indices) -> list[Indices]:
        if len(ballots) > 1:
            ends = np.cumsum([len(ballot.rows) for ballot in ballots])
            return np.split(np.arange(len(rows)), ends[:-1])
        # Dealt class by class, so that every part sees a rare class if it can.
        n_parts = N_PARTS if self.metric is None else N_PARTS // 2
        hand = np.argsort(np.argsort(self.data.labels[rows], kind="stable")) % n_parts
        return [np.flatnonzero(hand == part) for part in range(n_parts)]

    def _is_scorable(self, rows: Indices) -> bool:
        y = self.data.y[rows]
        return len(y) >= MIN_PART_ROWS and bool((y != y[0]).any())
