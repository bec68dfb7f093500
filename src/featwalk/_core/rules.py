"""Which subsets are allowed.

A search chooses among *units*: a column, a group of columns, or all the included columns together.
In a search's masks a unit is its first column, its *leader*, and the engine adds the rest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask

MIN_SIZE_WEIGHT = 0.1  # Of an average unit. Even a column that costs nothing should earn its place.


@dataclass(frozen=True)
class Rules:
    """The arrays have an entry for each column. Widths and prices are zero but at leaders."""

    candidates: Mask  # The leaders. Constant columns and exact copies are no candidates.
    leader: Indices
    required: Mask  # The leader of the included columns, if there are any.
    widths: Indices
    costs: Floats
    has_costs: bool
    min_columns: int
    max_columns: int
    max_cost: float
    fallback: Mask  # One allowed subset.
    limits_size_only: bool  # Whether the two sizes are the only rules.

    @classmethod
    def of_sizes(cls, candidates: Mask, least: int, most: int) -> "Rules":
        n, fallback = len(candidates), candidates & (np.cumsum(candidates) <= least)
        units = np.arange(n), np.zeros(n, bool), np.ones(n, np.intp), np.zeros(n)
        return cls(candidates, *units, False, least, most, np.inf, fallback, True)

    @cached_property
    def min_units(self) -> int:
        """A bound: not every subset of so many units is allowed."""
        widest = np.sort(self.widths[self.candidates & ~self.required])[::-1]
        reach = np.cumsum([self.widths[self.required].sum(), *widest])
        return int(self.required.sum() + np.searchsorted(reach, self.min_columns))

    @cached_property
    def max_units(self) -> int:
        free = self.candidates & ~self.required
        fitting = [
            np.sum(amounts[self.required].sum() + np.cumsum(np.sort(amounts[free])) <= limit)
            for amounts, limit in ((self.widths, self.max_columns), (self.costs, self.max_cost))
        ]
        return int(self.required.sum() + min(fitting))

    @cached_property
    def size_weights(self) -> Floats:
        """What each unit adds to the size that is penalised: one, or its relative price."""
        if mean_price := self.costs[self.candidates].mean():
            size_weights = MIN_SIZE_WEIGHT + (1 - MIN_SIZE_WEIGHT) * self.costs / mean_price
        else:
            size_weights = np.where(self.required, self.widths, 1.0)
        return np.where(self.widths > 0, size_weights, 0.0)

    def size(self, subset: Mask) -> float:
        if self.limits_size_only:
            return int(np.count_nonzero(subset))
        return float(self.size_weights[subset].sum())

    def columns(self, subset: Mask) -> Mask:
        return subset if self.limits_size_only else subset[self.leader]

    def units(self, columns: Mask) -> Mask:
        return columns if self.limits_size_only else columns & self.candidates

    def pooled(self, by_column: Floats) -> Floats:
        """Each unit's sum, at its leader."""
        if self.limits_size_only:
            return by_column
        return np.bincount(self.leader, by_column, len(by_column)).astype(float)

    def allows(self, subset: Mask) -> bool:
        if self.limits_size_only:
            return self.min_columns <= int(np.count_nonzero(subset)) <= self.max_columns
        if (subset & ~self.candidates).any() or (self.required & ~subset).any():
            return False
        return self._holds(np.flatnonzero(subset).tolist())

    def movable(self, subset: Mask, adding: bool) -> Indices:
        """The units whose adding, or dropping, gives an allowed subset."""
        sign = 1 if adding else -1
        units = np.flatnonzero(self.candidates & ~subset if adding else subset & ~self.required)
        widths = self.widths[subset].sum() + sign * self.widths[units]
        prices = self.costs[subset].sum() + sign * self.costs[units]
        fits = (
            (self.min_columns <= widths) & (widths <= self.max_columns) & (prices <= self.max_cost)
        )
        return np.asarray(units[fits])

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset nearest to the ``size`` first units. Ties go to the earlier one."""
        free = np.flatnonzero(self.candidates & ~self.required)
        order = np.append(
            np.flatnonzero(self.required), free[np.argsort(-priority[free], kind="stable")]
        )
        size = min(max(size, self.min_units), self.max_units)
        subset = np.zeros_like(self.candidates)
        if self.limits_size_only:
            subset[order[:size]] = True
        else:
            members = self._greedy(order.tolist(), size)
            subset[members if self._holds(members) else self._by_swaps(order, size)] = True
        return subset

    def _fits(self, units: list[int]) -> bool:
        width, price = self.widths[units].sum(), self.costs[units].sum()
        return bool(width <= self.max_columns and price <= self.max_cost)

    def _holds(self, units: list[int]) -> bool:
        return self._fits(units) and bool(self.widths[units].sum() >= self.min_columns)

    def _greedy(self, order: list[int], size: int) -> list[int]:
        """Pass over what does not fit. Look past the first ``size`` only to reach the minimum."""
        members, width, price = [], 0, 0.0
        for place, unit in enumerate(order):
            if place >= size and width >= self.min_columns:
                break
            wider, dearer = width + self.widths.item(unit), price + self.costs.item(unit)
            if wider <= self.max_columns and dearer <= self.max_cost:
                members.append(unit)
                width, price = wider, dearer
        return members

    def _by_swaps(self, order: Indices, size: int) -> list[int]:
        """Where greed leaves no room for the minimum: improve the fallback, a unit at a time."""
        place = {unit: place for place, unit in enumerate(order.tolist())}
        members = order[self.fallback[order]].tolist()
        for unit in order[:size].tolist():
            swapped = sorted({*members, unit}, key=place.__getitem__)
            while not self._fits(swapped) and swapped[-1] != unit:
                swapped.pop()
            members = swapped if self._holds(swapped) else members
        return list(members)
