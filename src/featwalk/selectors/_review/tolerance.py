"""``tolerance``: the fewest columns that are shown to lose no more than that against all of them.

It is a test of non-inferiority. A list passes if the upper confidence limit of its loss of score,
with the optimism of its choice added, is within the tolerance.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, check_number
from featwalk.extend._trial import Steps
from featwalk.selectors._review.evidence import Evidence, Gap, Scores, mean_score, without
from featwalk.selectors._review.savings import Savings

# One-sided, so the limit is the end of a 95% interval. That is more than nine runs in ten would
# seem to need, since several sizes are tried, and fresh rows have noise of their own.
CONFIDENCE = 0.975
# For a list that was picked by its score, which flatters it more than a ranking does.
PICKED_CONFIDENCE = 0.995
GROWTH = 1.5  # From one size to the next, until one passes.
RESOLUTION = 0.05  # The share of the size to which the first that passes is then found.
MAX_DROPS = 8  # Columns that are dropped one at a time, at the end.
N_DROPS_TRIED = 6  # For each of those: the columns that rank lowest.
MAX_SAVINGS = 8  # Columns or sources that are then traded for cheaper ones.
MUCH_LONGER = 1.3  # A list with so many times the columns of another.


@dataclass(frozen=True)
class Tolerance:
    """The user's ``tolerance``, checked."""

    amount: float
    is_share: bool

    @classmethod
    def of(cls, given: Any) -> "Tolerance":
        if not isinstance(given, str):
            check_number("tolerance (if not a share such as '2%')", given)
            return cls(float(given), is_share=False)
        with suppress(ValueError):
            if given.endswith("%") and 0 <= (percent := float(given[:-1])) < math.inf:
                return cls(percent / 100, is_share=True)
        raise InputError(
            "tolerance must be a number in the metric's units, such as 0.005, or a share of the "
            f"score, such as '2%', not {given!r}."
        )

    def in_units(self, score_of_all: float) -> float:
        return self.amount * abs(score_of_all) if self.is_share else self.amount


class ToleranceRule:
    """Call `start` first. ``on_pass`` is told of each list that may serve if the run is stopped."""

    def __init__(
        self,
        tolerance: Tolerance,
        evidence: Evidence,
        everything: Mask,
        on_pass: Callable[[Mask], None],
    ) -> None:
        self.allowed = math.nan if tolerance.is_share else tolerance.amount
        self.tolerance = tolerance
        self._evidence = evidence
        self._problem = evidence.problem
        self._everything = everything
        self._on_pass = on_pass
        self._baseline: Scores = []
        self._losses = {everything.tobytes(): Gap(0.0, 0.0)}
        # The lists whose estimate is within the tolerance, though their bound is not.
        self._plausible: list[tuple[Mask, Gap]] = []
        self._fewest = everything

    def start(self) -> Steps[None]:
        self._baseline = yield from self._evidence.scores(self._everything)
        self.allowed = self.tolerance.in_units(mean_score(self._baseline))

    def loss_of(self, subset: Mask) -> Gap:
        """As it was last measured."""
        return self._losses.get(subset.tobytes(), Gap())

    def is_shown(self, subset: Mask) -> bool:
        """Whether it was measured, and is within the tolerance."""
        is_everything = (subset == self._everything).all()
        return bool(is_everything or self.loss_of(subset).high(CONFIDENCE) <= self.allowed)

    def unproven_rival(self, kept: Mask) -> tuple[int, Gap] | None:
        """The columns and the loss of a much shorter list that only a lack of rows rules out.

        The rows are not to blame if one nearly as short did pass, and ``current`` overruled it.
        """
        problem = self._problem

        def width(subset: Mask) -> int:
            return int(problem.columns(subset).sum())

        rivals = [
            (width(subset), loss)
            for subset, loss in self._plausible
            if MUCH_LONGER * width(subset) < min(width(kept), width(self._fewest))
            and problem.size(subset) < problem.size(kept)
        ]
        return min(rivals, key=lambda rival: rival[0], default=None)

    def fewest(self, found: Mask) -> Steps[Mask]:
        """The smallest or cheapest list that passes, or else the best that the limits allow.

        ``found`` is the search's answer, whose columns are tried too.
        """
        problem = self._problem
        evidence = self._evidence
        ranked = yield from self._first_passing(evidence.priority, self._passes_nested)
        most = problem.max_features if ranked is None else int(ranked.sum())
        searched = yield from self._first_passing(
            evidence.favouring(found), self._passes_as_picked, most
        )
        passing = [each for each in (ranked, searched) if each is not None]
        if passing:
            shortest = yield from self._pruned(min(passing, key=problem.size))
            self._fewest = yield from self._cheapened(shortest)
            return self._fewest
        widest = problem.top(evidence.priority, problem.max_features)
        if problem.allows(self._everything):
            return self._everything
        for subset in (found, widest):
            yield from self.measure(subset, is_chosen_here=True)
        return widest if self.loss_of(widest).mean < self.loss_of(found).mean else found

    def trimmed(self, subset: Mask) -> Steps[Mask]:
        """The smallest part of the list that passes, or else the list."""
        priority = self._evidence.favouring(subset)
        part = yield from self._first_passing(priority, self._passes_as_picked, int(subset.sum()))
        return subset if part is None else (yield from self._pruned(part))

    def extended(self, subset: Mask) -> Steps[Mask | None]:
        """The list with the fewest of the best other columns that make it pass, if any do."""
        priority = self._evidence.favouring(subset)
        return (yield from self._first_passing(priority, self.passes, least=int(subset.sum()) + 1))

    def passes(self, subset: Mask, size: int = 0) -> Steps[bool]:
        """For a list of which these rows chose a part."""
        yield from self.measure(subset, is_chosen_here=True)
        return self.is_shown(subset)

    def measure(self, subset: Mask, *, is_chosen_here: bool) -> Steps[Gap]:
        """What the list loses against all the columns."""
        loss = self._against_all((yield from self._evidence.scores(subset)))
        if is_chosen_here:
            loss = loss.plus((yield from self._evidence.optimism(int(subset.sum()))))
        return self._note(subset, loss)

    def _first_passing(
        self,
        priority: Floats,
        passes: Callable[[Mask, int], Steps[bool]],
        most: int | None = None,
        least: int | None = None,
    ) -> Steps[Mask | None]:
        """Go up from the cheap small sizes, and then bisect the last step.

        Bisecting them all could miss the middle sizes, at which a model may beat all the columns.
        """
        problem = self._problem
        most = most or problem.max_features
        failed = (least or problem.min_features) - 1
        passed = None
        while failed < most and (passed is None or most - failed > max(1, RESOLUTION * most)):
            if passed is None:
                size = min(max(failed + 1, round(GROWTH * failed)), most)
            else:
                size = (failed + most) // 2
            subset = problem.top(priority, size)
            if (yield from passes(subset, size)):
                passed, most = subset, size
                self._on_pass(subset)
            else:
                failed = size
        return passed

    def _passes_nested(self, subset: Mask, size: int) -> Steps[bool]:
        """For the top of the ranking: each fold's own top must pass, and so must the list."""
        if (subset == self._everything).all():
            return True
        loss = self._against_all((yield from self._evidence.nested_scores(size)))
        if loss.high(CONFIDENCE) <= self.allowed:
            own = self._against_all((yield from self._evidence.scores(subset)))
            loss = self._note(subset, loss if own.high(CONFIDENCE) < loss.high(CONFIDENCE) else own)
        if loss.mean <= self.allowed < loss.high(CONFIDENCE):
            self._plausible.append((subset, loss))
        return loss.high(CONFIDENCE) <= self.allowed

    def _passes_as_picked(self, subset: Mask, size: int = 0) -> Steps[bool]:
        loss = self._against_all((yield from self._evidence.scores(subset)))
        if not loss.high(PICKED_CONFIDENCE) <= self.allowed:
            return False
        loss = loss.plus((yield from self._evidence.optimism(int(subset.sum()))))
        if not loss.high(PICKED_CONFIDENCE) <= self.allowed:
            return False
        self._note(subset, loss)
        return True

    def _pruned(self, subset: Mask) -> Steps[Mask]:
        """Drop what the ranking overrated, such as one of two correlated columns."""
        evidence = self._evidence
        for _ in range(MAX_DROPS):
            droppable = np.zeros_like(subset)
            droppable[self._problem.movable(subset, adding=False)] = True
            has_room = self.loss_of(subset).high(PICKED_CONFIDENCE) <= self.allowed
            if not (has_room and droppable.any()):
                break
            lowest = evidence.ranked(droppable)[-N_DROPS_TRIED:]
            smaller = yield from evidence.most_promising([without(subset, each) for each in lowest])
            if not (yield from self._passes_as_picked(smaller)):
                break
            subset = smaller
            self._on_pass(subset)
        return subset

    def _cheapened(self, subset: Mask) -> Steps[Mask]:
        """Under costs, spend what is left of the tolerance on a lower price."""
        savings = Savings(self._problem)
        for _ in range(MAX_SAVINGS):
            for rival in savings.cheaper_lists(subset):
                if (yield from self._passes_as_picked(rival)):
                    self._on_pass(rival)
                    subset = yield from self._pruned(rival)
                    break
            else:
                break
        return subset

    def _against_all(self, scores: Scores) -> Gap:
        """Two lists may tie on every tested row, so the error is at least one rare row's worth."""
        evidence = self._evidence
        loss = evidence.gap(self._baseline, scores)
        if not self._problem.data.target.is_categorical:
            return loss
        return loss.with_error_from(evidence.score_range / evidence.n_telling_rows)

    def _note(self, subset: Mask, loss: Gap) -> Gap:
        if not (subset == self._everything).all():
            self._losses[subset.tobytes()] = loss
        return self.loss_of(subset)
