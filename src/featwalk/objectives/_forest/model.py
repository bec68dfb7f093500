"""The built-in random forest as a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from featwalk._data.dataset import Dataset
from featwalk._data.targets import Target
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._model import Fit, FitRequest, OutOfBagModel, Predictions, best_variant
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._forest.binned import BinnedData, Sample, sample_for, squared_correlations
from featwalk.objectives._forest.trees import GrowingForest
from featwalk.objectives._row_sample import MAX_ROWS, RowSampler

CERTAIN_LOSS = 1e-12  # Under this on every row, all the trees are certain and right.


@dataclass(frozen=True)
class Votes(Predictions):
    """The summed votes on some rows. A variant is a leaf size."""

    data: BinnedData  # Of the whole table.
    counts: Floats  # How many trees voted on each row.
    sums: NDArray[np.float32]  # As ``VoteSums.votes``. It may hold other rows too.
    places: Indices  # Where each row is in ``sums``.

    def values(self, variant: int = 0) -> Floats:
        sums = self.sums[self.places, variant, :-1].astype(float)
        # Probabilities must add up to one more closely than sums in float32 do.
        totals = sums.sum(axis=1) if self.data.target.n_classes else self.counts
        return self.data.in_target_units(sums / totals[:, None])

    def probabilities(self, variant: int = 0) -> tuple[Floats, Floats]:
        """With one more vote, for the classes' shares: few trees cannot rule a class out."""
        values = self.values(variant)
        own_losses = self.target.row_losses(values, self.rows)
        if not len(own_losses) or own_losses.max() < CERTAIN_LOSS:
            return values, np.zeros(len(self.rows))
        shares = self.target.null_prediction(self.rows, self.weights)
        of_trees = self.counts / (self.counts + 1)
        variances = of_trees**2 * np.maximum(own_losses - self.losses()[variant], 0)
        return shares + of_trees[:, None] * (values - shares), variances

    def variant_losses(self) -> Floats:
        """With rare classes the squared losses differ by less than their noise, so the log loss.

        It leaves out the logarithm of the number of votes, which is the same for every variant.
        """
        if self.data.rows_per_rare_class is None or not len(self.rows):
            return self.losses()
        labels = self.data.target.label[self.rows]
        shares = self.target.null_prediction(self.rows, self.weights)
        return np.asarray(-np.log(self.sums[self.places, :, labels].T + shares[labels]))

    def losses(self) -> Floats:
        """The losses that infinitely many trees would have, estimated from two or more."""
        return self._losses

    @cached_property
    def _losses(self) -> Floats:
        from featwalk._stats.kernels.forest_losses import infinite_forest_losses

        losses = np.empty((self.sums.shape[1], len(self.rows)))
        infinite_forest_losses(
            self.data.target, self.rows, self.counts, self.sums, self.places, losses
        )
        losses *= self.data.loss_unit
        return losses


STANDARD_TREES = 100
MIN_VOTES = 2  # On a row, for an estimate of its loss.
MIN_OUT_OF_BAG_TREES = 8  # With fewer, too many rows lack two out-of-bag votes.
OUT_OF_BAG_TREES_WHEN_LATE = 3  # Grown even past the deadline, so that there is a score to show.
MAX_BLOCKS = 5  # Of rows, each held out from a share of the trees.


@dataclass(frozen=True)
class ForestModel(OutOfBagModel):
    """Effort is a share of ``n_trees``, and a variant is a leaf size.

    Importance comes from rows that a tree did not learn from. Where the user asked for folds,
    those are whole blocks of rows, because out of bag would reward a column for naming the group.
    """

    data: BinnedData
    target: Target
    null_loss: float
    sampler: RowSampler
    # (row,) The requested fold that tests the row, counted from 1; else 0. The rows of one number
    # are a *block*. These are not ``Dataset.blocks``.
    blocks: Indices
    n_trees: int
    min_trees: int  # At any effort.
    seed: int
    min_node_rows: float = 0.0  # A node of no more rows is not split.

    is_noisy = True
    releases_gil = True
    cost = "low"

    @classmethod
    def of(
        cls,
        data: Dataset,
        config: ScoringConfig,
        n_trees: int = STANDARD_TREES,
        max_rows: int | None = MAX_ROWS,
    ) -> Self:
        blocks = np.zeros(data.n_rows, np.intp)
        if config.folds_requested:
            for number, fold in enumerate(config.folds, 1):
                blocks[fold.test] = number
        return cls(
            data=BinnedData.of(data),
            target=data.target,
            null_loss=data.target.null_loss(data.weights),
            sampler=RowSampler.of(data, max_rows, config.seed),
            blocks=blocks,
            n_trees=n_trees,
            min_trees=min(n_trees, MIN_OUT_OF_BAG_TREES),
            seed=config.seed,
        )

    def describe(self) -> str:
        return "the built-in forest"

    def with_standard_effort(self) -> Self:
        return replace(self, n_trees=STANDARD_TREES, min_trees=MIN_VOTES)

    def fit(self, request: FitRequest) -> Fit:
        sample = sample_for(self.data, self.sampler, request)
        forest = GrowingForest(sample.data, request, self.seed, self.min_node_rows)
        train, test = sample.fold
        n_trees = self._n_trees(request)
        votes_on_train = request.choose_variant or request.with_importances
        blocks = self._blocks(sample) if request.with_importances else None
        if blocks is None:
            forest.add_trees(n_trees, train, test, out_of_bag=votes_on_train, min_trees=MIN_VOTES)
            is_complete = forest.n_trees == n_trees
        else:
            trees_per_block = max(MIN_VOTES, n_trees // (blocks.max() + 1))
            for block in np.unique(blocks):
                is_held_out = blocks == block
                forest.add_trees(
                    trees_per_block, train[~is_held_out], test, importance_rows=train[is_held_out]
                )
            is_complete = not request.deadline.passed
        out_of_bag = self._votes(forest, sample, train, request) if votes_on_train else None
        return Fit(
            test=self._votes(forest, sample, test, request),
            train_rows=sample.in_table(train),
            train_weights=sample.data.target.weight[train],
            variant=best_variant([out_of_bag]) if out_of_bag else 0,
            importances=self._importances(forest, sample) if request.with_importances else None,
            out_of_bag=out_of_bag,
            is_complete=is_complete,
        )

    def fit_out_of_bag(self, request: FitRequest, with_preview: bool) -> Iterator[Fit]:
        sample = sample_for(self.data, self.sampler, request)
        forest = GrowingForest(sample.data, request, self.seed, self.min_node_rows)
        rows = sample.fold.train
        n_trees = self._n_trees(request)

        def fit_so_far() -> Fit:
            votes = self._votes(forest, sample, rows, request)
            weights = sample.data.target.weight[rows]
            return Fit(votes, sample.in_table(rows), weights, is_complete=forest.n_trees == n_trees)

        n_first = min(n_trees, MIN_OUT_OF_BAG_TREES)
        forest.add_trees(n_first, rows, out_of_bag=True, min_trees=OUT_OF_BAG_TREES_WHEN_LATE)
        if with_preview:
            yield fit_so_far()
        forest.add_trees(n_trees - forest.n_trees, rows, out_of_bag=True)
        yield fit_so_far()

    def squared_correlations(self, request: FitRequest) -> Floats:
        """Of each of the subset's binned columns with the target. No tree is grown."""
        sample = sample_for(self.data, self.sampler, request)
        columns = np.flatnonzero(request.subset)
        data = sample.data
        return squared_correlations(data.columns, data.target, columns, sample.fold.train)

    def _n_trees(self, request: FitRequest) -> int:
        return max(round(request.effort * self.n_trees), self.min_trees)

    def _blocks(self, sample: Sample) -> Indices | None:
        """The block of each training row, numbered from 0. None if all are in one."""
        requested = self.blocks[sample.in_table(sample.fold.train)]
        distinct, blocks = np.unique(requested, return_inverse=True)
        return blocks % MAX_BLOCKS if len(distinct) > 1 else None

    def _votes(
        self, forest: GrowingForest, sample: Sample, rows: Indices, request: FitRequest
    ) -> Votes:
        """The votes on those of the sample's ``rows`` that have enough."""
        # Variants are compared by their losses. One vote is enough for a prediction.
        min_votes = MIN_VOTES if request.with_variants else 1
        rows = rows[forest.sums.n_votes[rows] >= min_votes]
        sums = forest.sums.votes
        places = rows
        # With many classes a copy takes long, so it is made only where it frees much memory.
        if len(rows) < len(sums) / 2:
            sums = sums.take(rows, axis=0)
            places = np.arange(len(rows))
        return Votes(
            target=self.target,
            rows=sample.in_table(rows),
            weights=sample.data.target.weight[rows],
            is_resampled=sample.is_uneven,
            data=self.data,
            counts=forest.sums.n_votes[rows].astype(float),
            sums=sums,
            places=places,
        )

    def _importances(self, forest: GrowingForest, sample: Sample) -> Floats:
        """The loss that each column's splits remove from one vote, as a share of the null loss."""
        train = sample.fold.train
        vote_weight = (forest.sums.n_votes[train] * sample.data.target.weight[train]).sum() or 1.0
        null_loss = self.null_loss / self.data.loss_unit
        return np.asarray(forest.sums.importance / (vote_weight * null_loss))
