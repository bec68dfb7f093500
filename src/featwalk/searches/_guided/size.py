"""The second stage: choose how many columns to keep."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from featwalk.extend import Problem, Status, Trial
from featwalk.extend.typing import Floats, Indices, Steps

from .curve import is_worth_shortening, noise_of, smooth
from .rank import Eliminate
from .run import RANKED, Run, spaced_sizes


@dataclass(frozen=True)
class HeldOutSize:
    """The ``size`` stage of `Guided`: read the number of columns from the held-out curve.

    It takes the middle of the sizes that cannot be told from the best, or a size near that at which
    all the folds agree. If the curve is an advisor's, the objective scores a dozen sizes itself.

    See Also
    --------
    Guided : The search that runs the stages.
    """

    DOUBT: ClassVar = 1.0  # In standard errors. A size this much worse than the best weighs 1/e.
    # For the objective's own model. The more sizes are averaged, the less the answer jumps with
    # the rows. A linear model adds no noise of its own, so its standard errors are the smallest.
    OWN_DOUBT: ClassVar = 1.5
    LINEAR_DOUBT: ClassVar = 3.0
    UNANIMITY_WINDOW: ClassVar = 0.25  # In ln(size): how far to move to where all folds agree.
    N_SCANNED_SIZES: ClassVar = 12  # By an objective that must choose the size itself.
    MIN_SCANNED_SIZES: ClassVar = 4  # With fewer, the advisor's curve decides.
    MIN_LEAD_OVER_INCLUDED: ClassVar = 1.0  # Of the best size over the included columns alone.
    FIXED_RANKING_EFFORT: ClassVar = 2  # Times the forest's usual: no later stage checks that size.

    def choose_size(self, run: Run) -> Steps[int]:
        """A number of units, or 0 if the included columns are enough.

        It may be above the upper limit, which tells the later stages that the limit binds.
        """
        if (yield from self._included_suffice(run)):
            return 0
        size = self._size_on_curve(run)
        yield Status("choosing a size", RANKED, run.problem.top(run.ranking.priority, size))
        if not run.ranking.agrees:
            size = yield from self._size_by_objective(run, size)
        return size

    def size_for_ranks(self, problem: Problem, ranks_by_fold: list[Indices]) -> Steps[int]:
        """How many of the top columns are best for the forest, for ``RankSelector(k="auto")``.

        Each fold's ranks start at 1, and must come from its training rows alone.
        """
        sizes = np.array(Eliminate().forest_rounds(problem).sizes)
        effort = self.FIXED_RANKING_EFFORT * Eliminate().forest_effort(problem)
        outcomes = yield [
            Trial(
                ranks <= size,
                "size",
                effort,
                fold,
                fold=fold,
                with_importances=True,
                model="forest",
            )
            for size in sizes
            for fold, ranks in enumerate(ranks_by_fold)
        ]
        losses = np.nan_to_num(problem.loss([each.score for each in outcomes]), posinf=1.0)
        return self._middle_size(problem, sizes, losses.reshape(len(sizes), -1).mean(axis=1))

    def _size_on_curve(self, run: Run) -> int:
        problem = run.problem
        curve = run.ranking.curve
        doubt = self.DOUBT
        if run.ranking.is_own:
            doubt = self.LINEAR_DOUBT if problem.advising.proxy == "linear" else self.OWN_DOUBT
        size = self._middle_size(problem, curve.sizes, curve.losses, doubt * curve.error)
        # Allowing for the standard error suits a ranking that changes with the rows. Where every
        # fold finds the same columns, it would only add noise.
        unanimous = curve.unanimous_sizes
        if run.ranks_quickly:  # The least loss jumps along its flat curve, and so is no guide.
            shorter = int(unanimous[unanimous <= size].max(initial=0))
            is_better = is_worth_shortening(size, shorter) and curve.is_no_worse(shorter, size)
            return shorter if is_better else size
        size_ignoring_error = self._middle_size(problem, curve.sizes, curve.losses)
        distances = np.abs(np.log(unanimous / size_ignoring_error))
        if len(distances) and distances.min() < self.UNANIMITY_WINDOW:
            return int(unanimous[distances.argmin()])
        return size

    def _middle_size(
        self, problem: Problem, sizes: Indices, losses: Floats, doubt: float = 0.0
    ) -> int:
        """The middle of the sizes whose penalised loss cannot be told from the least.

        ``doubt`` is a difference in loss that may be chance. It is at least the curve's noise.
        """
        is_scored = np.isfinite(losses)
        if not is_scored.any():
            return problem.max_features
        sizes = sizes[is_scored]
        losses = losses[is_scored]
        penalised = problem.penalised_loss(smooth(sizes, losses), sizes)
        tolerance = max(noise_of(losses) / 2, doubt)
        weights = np.exp((penalised.min() - penalised) / tolerance)
        log_sizes = np.log(sizes)
        if len(sizes) > 1:  # Each size stands for those around it that were not tried.
            weights *= np.abs(np.gradient(log_sizes))
        return round(math.exp(np.average(log_sizes, weights=weights)))

    def _size_by_objective(self, run: Run, advised_size: int) -> Steps[int]:
        """Score the top of an advisor's ranking at several sizes, for an objective that differs.

        These rows made the ranking, so the advisor's own optimism at each size is added to the
        loss. The sizes take at most half of the budget that is left.
        """
        problem = run.problem
        n_sizes = run.afford(2 * self.N_SCANNED_SIZES, reserve=1) // 2
        sizes = spaced_sizes(problem.max_features, problem.min_features, n_sizes)
        subsets = [problem.top(run.ranking.priority, size) for size in sizes]
        scored = yield from run.score(subsets, "size")
        if n_sizes < self.MIN_SCANNED_SIZES:
            return advised_size
        losses = np.array([each.loss for each in scored]) + run.ranking.curve.optimism_at(sizes)
        size = self._middle_size(problem, sizes, losses)
        # The middle of the good sizes is below the limit even where the curve still falls there.
        if advised_size >= problem.max_features and size >= sizes[min(1, len(sizes) - 1)]:
            return advised_size
        return size

    def _included_suffice(self, run: Run) -> Steps[bool]:
        """Whether no more columns clearly beat the included ones alone, on the held-out rows.

        Elimination may stop long before that size, where columns that follow an included one each
        help a little to find it among the noise.
        """
        problem = run.problem
        ranking = run.ranking
        included = problem.required
        if not (included.any() and problem.allows(included) and run.can_afford_fits()):
            return False
        outcomes = yield [
            Trial(
                included,
                "size",
                ranking.effort,
                fold=fold,
                with_importances=True,
                model=ranking.model,
            )
            for fold in ranking.folds
        ]
        losses = problem.loss([outcome.score for outcome in outcomes])
        if not np.isfinite(losses).all():
            return False
        curve = ranking.curve
        gains = losses - curve.fold_losses[smooth(curve.sizes, curve.losses).argmin()]
        error = gains.std() / np.sqrt(max(len(gains) - 1, 1))
        return bool(gains.mean() <= self.MIN_LEAD_OVER_INCLUDED * error)
