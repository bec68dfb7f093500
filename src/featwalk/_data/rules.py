"""Which subsets are allowed.

A search chooses among *units*: a column, a group of columns, or all the included columns together.
A search's masks have an entry for each column all the same. In them a unit is marked by its first
column, its *leader*, and the engine adds the rest. A unit's *width* is its number of columns.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from featwalk._utils.arrays import Floats, Indices, Mask

# The share of an average unit's size that a unit of no cost has. It too should earn its place.
MIN_SIZE_WEIGHT = 0.1


@dataclass(frozen=True)
class Rules:
    """The user's constraints, resolved for one table by ``Constraints.resolve``.

    Each array has an entry for every column. A ``subset`` here is a mask of leaders.
    """

    candidates: Mask  # The units to choose among. Constant columns and exact copies are none.
    leader: Indices  # The leader of each column's unit.
    required: Mask  # The one unit of the included columns, if there are any.
    widths: Indices  # Each unit's width at its leader, and zero elsewhere.
    costs: Floats  # Each unit's cost at its leader, and zero elsewhere.
    has_costs: bool
    min_columns: int
    max_columns: int
    max_cost: float
    fallback: Mask  # One allowed subset.
    limits_size_only: bool  # If so every unit is one column, and the methods take short cuts.

    @classmethod
    def of_sizes(cls, candidates: Mask, least: int, most: int) -> "Rules":
        """Rules that allow any ``least`` to ``most`` of the candidates."""
        n_columns = len(candidates)
        return cls(
            candidates=candidates,
            leader=np.arange(n_columns),
            required=np.zeros(n_columns, bool),
            widths=np.ones(n_columns, np.intp),
            costs=np.zeros(n_columns),
            has_costs=False,
            min_columns=least,
            max_columns=most,
            max_cost=np.inf,
            fallback=candidates & (np.cumsum(candidates) <= least),
            limits_size_only=True,
        )

    @cached_property
    def min_units(self) -> int:
        """No allowed subset has fewer units. Not every subset of so many is allowed."""
        widest_first = np.sort(self.widths[self._optional])[::-1]
        running_widths = np.cumsum([self.widths[self.required].sum(), *widest_first])
        n_optional = np.searchsorted(running_widths, self.min_columns)
        return int(self.required.sum() + n_optional)

    @cached_property
    def max_units(self) -> int:
        """No allowed subset has more units."""
        by_width = self._most_that_fit(self.widths, self.max_columns)
        by_cost = self._most_that_fit(self.costs, self.max_cost)
        return int(self.required.sum()) + min(by_width, by_cost)

    @cached_property
    def size_weights(self) -> Floats:
        """What each unit adds to the size that is penalised.

        With costs that follows its cost, and is one on average. Without them it is one, even for a
        group, but the included columns count one each.
        """
        mean_cost = self.costs[self.candidates].mean()
        if mean_cost:
            weights = MIN_SIZE_WEIGHT + (1 - MIN_SIZE_WEIGHT) * self.costs / mean_cost
        else:
            weights = np.where(self.required, self.widths, 1.0)
        return np.where(self.widths > 0, weights, 0.0)

    def size(self, subset: Mask) -> float:
        """The size that is penalised."""
        if self.limits_size_only:
            return int(np.count_nonzero(subset))
        return float(self.size_weights[subset].sum())

    def columns(self, subset: Mask) -> Mask:
        """From a mask of units to one of all their columns."""
        return subset if self.limits_size_only else subset[self.leader]

    def units(self, columns: Mask) -> Mask:
        """The inverse of ``columns``."""
        return columns if self.limits_size_only else columns & self.candidates

    def pooled(self, by_column: Floats) -> Floats:
        """Sum a value over each unit's columns, and put the sum at its leader."""
        if self.limits_size_only:
            return by_column
        return np.bincount(self.leader, weights=by_column, minlength=len(by_column)).astype(float)

    def allows(self, subset: Mask) -> bool:
        if self.limits_size_only:
            return self.min_columns <= int(np.count_nonzero(subset)) <= self.max_columns
        if (subset & ~self.candidates).any() or (self.required & ~subset).any():
            return False
        return self._within_all_limits(np.flatnonzero(subset).tolist())

    def movable(self, subset: Mask, adding: bool) -> Indices:
        """The units whose adding, or else dropping, gives an allowed subset."""
        if adding:
            units = np.flatnonzero(self.candidates & ~subset)
        else:
            units = np.flatnonzero(subset & ~self.required)
        sign = 1 if adding else -1
        new_widths = self.widths[subset].sum() + sign * self.widths[units]
        new_costs = self.costs[subset].sum() + sign * self.costs[units]
        has_allowed_width = (self.min_columns <= new_widths) & (new_widths <= self.max_columns)
        return np.asarray(units[has_allowed_width & (new_costs <= self.max_cost)])

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset that is nearest to the ``size`` units of highest priority.

        The included columns come first whatever their priority. Ties go to the earlier unit.
        """
        optional = np.flatnonzero(self._optional)
        by_priority = optional[np.argsort(-priority[optional], kind="stable")]
        order = np.append(np.flatnonzero(self.required), by_priority)
        size = min(max(size, self.min_units), self.max_units)
        subset = np.zeros_like(self.candidates)
        if self.limits_size_only:
            subset[order[:size]] = True
            return subset
        members = self._fill_greedily(order.tolist(), size)
        if not self._within_all_limits(members):
            members = self._improve_fallback(order, size)
        subset[members] = True
        return subset

    @cached_property
    def _optional(self) -> Mask:
        return self.candidates & ~self.required

    def _most_that_fit(self, amounts: NDArray[np.number], limit: float) -> int:
        """How many optional units fit beside the required one, if the smallest amounts go first."""
        totals = amounts[self.required].sum() + np.cumsum(np.sort(amounts[self._optional]))
        return int(np.sum(totals <= limit))

    def _within_upper_limits(self, units: list[int]) -> bool:
        width = self.widths[units].sum()
        cost = self.costs[units].sum()
        return bool(width <= self.max_columns and cost <= self.max_cost)

    def _within_all_limits(self, units: list[int]) -> bool:
        is_wide_enough = bool(self.widths[units].sum() >= self.min_columns)
        return is_wide_enough and self._within_upper_limits(units)

    def _fill_greedily(self, order: list[int], size: int) -> list[int]:
        """Take those of the first ``size`` units that fit, and more only to reach the minimum."""
        members = []
        width = 0
        cost = 0.0
        for rank, unit in enumerate(order):
            if rank >= size and width >= self.min_columns:
                break
            new_width = width + self.widths.item(unit)
            new_cost = cost + self.costs.item(unit)
            if new_width <= self.max_columns and new_cost <= self.max_cost:
                members.append(unit)
                width = new_width
                cost = new_cost
        return members

    def _improve_fallback(self, order: Indices, size: int) -> list[int]:
        """Start from the fallback, and swap in each of the first ``size`` units that can be.

        This is for when the greedy choice spends so much that ``min_columns`` is out of reach.
        """
        rank_of = {unit: rank for rank, unit in enumerate(order.tolist())}
        members: list[int] = order[self.fallback[order]].tolist()
        for unit in order[:size].tolist():
            swapped = sorted({*members, unit}, key=rank_of.__getitem__)
            # Make room by dropping members that rank below it.
            while not self._within_upper_limits(swapped) and swapped[-1] != unit:
                swapped.pop()
            if self._within_all_limits(swapped):
                members = swapped
        return members
