"""The forest as an advisor: it ranks columns for a search, whatever the objective."""

from dataclasses import dataclass

import numpy as np

from featwalk._core.arrays import Indices
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._core.problem import Scale
from featwalk._core.protocols import Judging, Scorer
from featwalk._core.trial import Outcome, Trial
from featwalk.objectives._forest import ForestScorer
from featwalk.objectives._grower import NO_ROWS, Grower
from featwalk.objectives._marginal import squared_correlations
from featwalk.objectives._sample import sample_for
from featwalk.objectives._votes import Ballot, weighted_mean

FULL_TREES = 100
MAX_BLOCKS = 5


def prepare_advisor(data: Dataset, judging: Judging, objective: Scorer | None = None) -> "Advisor":
    grower = objective.grower if isinstance(objective, ForestScorer) else Grower.of(data, judging)
    block = np.zeros(data.n_rows, np.intp)
    if judging.folds_requested:
        for number, fold in enumerate(judging.folds, 1):
            block[fold.test] = number
    return Advisor(grower, judging.folds, block)


@dataclass(frozen=True)
class Advisor:
    """Its score is the share of the no-column squared loss that a subset removes.

    Importance comes from rows that a tree did not learn from. Where the user asked for folds,
    those are whole blocks of rows, because out of bag would reward a column for naming the group.
    At no effort it grows no trees, and gives each column's squared correlation with the target.
    """

    grower: Grower
    folds: list[Fold]
    block: Indices  # The requested fold that tests each row; all zero if none were requested.
    scale = Scale(0.0, 1.0)
    is_noisy = True
    releases_gil = True

    def advise(self, trial: Trial) -> Outcome:
        return self.score(trial, Deadline())

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        everything = Fold(np.arange(len(self.block)), NO_ROWS)
        fold = everything if trial.fold is None else self.folds[trial.fold]
        sample = sample_for(self.grower, trial, fold)
        grower, (train, test) = sample.grower, sample.fold
        if not trial.effort:
            subset = np.flatnonzero(trial.subset)
            alone = squared_correlations(grower.columns, grower.target, subset, train)
            return Outcome(0.0, importances=alone)
        n_trees = round(trial.effort * FULL_TREES)
        growth = grower.start(trial)
        distinct, block = np.unique(self.block[sample.in_table(train)], return_inverse=True)
        n_blocks = min(len(distinct), MAX_BLOCKS)
        if n_blocks == 1:
            growth.add_trees(n_trees, train, test, out_of_bag=True, deadline=deadline)
        else:
            for held_out in (block % n_blocks == each for each in range(n_blocks)):
                rest, witnesses = train[~held_out], train[held_out]
                share = max(2, n_trees // n_blocks)
                growth.add_trees(share, rest, test, witnesses=witnesses, deadline=deadline)

        target, null_loss = grower.target, self.grower.null_loss
        witnessed = (growth.tally.n_votes[train] * target.weight[train]).sum() or 1.0
        importances = growth.tally.importance / (witnessed * null_loss)
        ballot = Ballot.of(growth.tally, train, min_votes=2)
        # The training rows choose the leaf size, so that a fold's score owes nothing to its own.
        losses, null_losses = ballot.squared_losses(target), grower.null_losses(train)
        leaf_size = int(weighted_mean(losses, target.weight[ballot.rows]).argmin())
        agreement = 0.0
        if len(test):
            ballot = Ballot.of(growth.tally, test, min_votes=2)
            losses, agreement = ballot.squared_losses(target), ballot.agreement(target, leaf_size)
        removed = null_losses[ballot.rows] - losses[leaf_size]
        score = weighted_mean(removed, target.weight[ballot.rows]) / null_loss
        return Outcome(float(score), importances=importances, agreement=agreement)
