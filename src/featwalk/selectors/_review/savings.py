"""Cheaper lists to try under a tolerance, whose ranking of the columns knows nothing of prices."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from featwalk._stats.association import Likeness
from featwalk._utils.arrays import Floats, Mask
from featwalk.extend._problem import Problem

MIN_LIKENESS = 0.5  # Of a column that takes another's place, on the scale of |r|.
MAX_PURCHASES = 6  # The dearest, which are given up in turn.


class Savings:
    """A *purchase* is what one payment buys: a unit with a cost of its own, or a source's units."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._rules = problem.rules
        self._likeness_to: dict[int, Floats] = {}

    def cheaper_lists(self, subset: Mask) -> list[Mask]:
        """Each lacks one purchase, and has cheaper look-alikes for it. The cheapest come first."""
        rules = self._rules
        rests = sorted((subset & ~each for each in self._purchases(subset)), key=rules.price)
        rivals = [self._refilled(rest, subset) for rest in rests[:MAX_PURCHASES]]
        size = rules.size(subset)
        return sorted(
            (x for x in rivals if rules.allows(x) and rules.size(x) < size), key=rules.size
        )

    def _purchases(self, subset: Mask) -> Iterator[Mask]:
        rules = self._rules
        if rules.prices is None:
            return
        optional = subset & ~rules.required
        for unit in np.flatnonzero(optional & (rules.costs > 0)):
            yield np.arange(len(subset)) == unit
        for source in rules.prices.sources_of(rules.columns(optional)):
            yield optional & (rules.pooled((rules.prices.source == source).astype(float)) > 0)

    def _refilled(self, rest: Mask, subset: Mask) -> Mask:
        """Replace each lost unit by the one that is most like it, while the price stays lower."""
        rules = self._rules
        rival = rest.copy()
        for unit in np.flatnonzero(subset & ~rest).tolist():
            others = rules.movable(rival, adding=True)
            prices = rules.price(rival) + rules.prices_to_add(rival)[others]
            others = others[~subset[others] & (prices < rules.price(subset))]
            if len(others):
                likeness = self._likeness(unit)[others]
                rival[others[likeness.argmax()]] = likeness.max() >= MIN_LIKENESS
        return rival

    def _likeness(self, unit: int) -> Floats:
        """Of each unit to this one. A group is judged by its first column."""
        if unit not in self._likeness_to:
            self._likeness_to[unit] = self._measure.with_column(unit)
        return self._likeness_to[unit]

    @cached_property
    def _measure(self) -> Likeness:
        return Likeness(self._problem.data)
