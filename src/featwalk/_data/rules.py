"""Which subsets are allowed.

A search chooses among *units*: a column, a group of columns, or all the included columns together.
A search's masks have an entry for each column all the same. In them a unit is marked by its first
column, its *leader*, and the engine adds the rest. A unit's *width* is its number of columns.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from featwalk._data.collinearity import Collinearity, GrowingSet
from featwalk._data.drift import Drift
from featwalk._data.prices import NO_SOURCE, Prices
from featwalk._utils.arrays import Floats, Indices, Mask

# The share of an average unit's size that a unit of no cost has. It too should earn its place.
MIN_SIZE_WEIGHT = 0.1
BATCH_SIZES = (
    32,
    256,
)  # The first and the largest, of units whose correlations are computed at once.


@dataclass(frozen=True)
class Rules:
    """The user's constraints, resolved for one table by ``Constraints.resolve``.

    Each array has an entry for every column. A ``subset`` here is a mask of leaders.
    """

    candidates: Mask  # The units to choose among. Constant columns and exact copies are none.
    leader: Indices  # The leader of each column's unit.
    required: Mask  # The one unit of the included columns, if there are any.
    widths: Indices  # Each unit's width at its leader, and zero elsewhere.
    costs: Floats  # Each unit's own cost at its leader, without its sources' fees. Zero elsewhere.
    min_columns: int
    max_columns: int
    max_cost: float
    fallback: Mask  # One allowed subset.
    limits_size_only: bool  # If so every unit is one column, and the methods take short cuts.
    prices: Prices | None = None
    collinearity: Collinearity | None = None  # If there is a max_correlation or a max_vif.
    drift: Drift | None = None  # If there is a max_drift. What it bars is no candidate.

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
            min_columns=least,
            max_columns=most,
            max_cost=np.inf,
            fallback=candidates & (np.cumsum(candidates) <= least),
            limits_size_only=True,
        )

    @property
    def has_costs(self) -> bool:
        return self.prices is not None

    @property
    def has_sources(self) -> bool:
        return self.prices is not None and len(self.prices.fees) > 0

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
        group, but the included columns count one each. A source's fee is shared out here among its
        units, whereas `size` charges all of it for any of them.
        """
        if self._mean_cost:
            weights = MIN_SIZE_WEIGHT + (1 - MIN_SIZE_WEIGHT) * self.shared_costs / self._mean_cost
        else:
            weights = np.where(self.required, self.widths, 1.0)
        return np.where(self.widths > 0, weights, 0.0)

    @cached_property
    def shared_costs(self) -> Floats:
        """Each unit's cost, with an equal share of the fee of each source that it needs.

        The included columns bear the whole fee of theirs.
        """
        if not self.has_sources:
            return self.costs
        units, sources, fees = self._needs
        is_paid = np.isin(sources, sources[self.required[units]])
        bears = np.where(is_paid, self.required[units], self.candidates[units])
        shares = bears * fees / np.maximum(np.bincount(sources, bears)[sources], 1)
        return np.asarray(self.costs + np.bincount(units, shares, len(self.costs)))

    def size(self, subset: Mask) -> float:
        """The size that is penalised."""
        if self.limits_size_only:
            return int(np.count_nonzero(subset))
        if self.has_sources:
            return self.size_of_columns(np.flatnonzero(self.columns(subset)))
        return float(self.size_weights[subset].sum())

    def size_of_columns(self, columns: Indices) -> float:
        """`size`, for all the columns of some units. It is exact, so that equal sizes tie."""
        if self.prices is None or not (self.has_sources and self._mean_cost):
            return math.fsum(self.size_weights[columns])
        by_cost = (1 - MIN_SIZE_WEIGHT) * self.prices.of(columns) / self._mean_cost
        return float(MIN_SIZE_WEIGHT * np.count_nonzero(self.widths[columns]) + by_cost)

    def price(self, subset: Mask) -> float:
        """What the units cost together. Each source is paid for once."""
        return 0.0 if self.prices is None else self.prices.of(self.columns(subset))

    def prices_to_add(self, subset: Mask) -> Floats:
        """What each unit outside the subset would add to its price."""
        if not self.has_sources:
            return self.costs
        units, sources, fees = self._needs
        is_unpaid = ~np.isin(sources, sources[subset[units]])
        return np.asarray(self.costs + np.bincount(units, is_unpaid * fees, len(self.costs)))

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
        new_widths = self.widths[subset].sum() + (1 if adding else -1) * self.widths[units]
        has_allowed_width = (self.min_columns <= new_widths) & (new_widths <= self.max_columns)
        units = np.asarray(units[has_allowed_width])
        if self._within_upper_limits(np.flatnonzero(subset).tolist()):
            return self._addable(subset, units) if adding else units  # A drop breaks none of them.
        if adding:
            return units[:0]
        members = set(np.flatnonzero(subset).tolist())
        mends = [self._within_upper_limits([*members - {unit}]) for unit in units.tolist()]
        return np.asarray(units[np.array(mends, bool)])

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset that is nearest to the ``size`` units of highest priority.

        The included columns come first whatever their priority. Ties go to the earlier unit. One
        that is too correlated with those before it gives its place to the next.
        """
        optional = np.flatnonzero(self._optional)
        by_priority = optional[np.argsort(-priority[optional], kind="stable")]
        order = np.append(np.flatnonzero(self.required), by_priority)
        size = min(max(size, self.min_units), self.max_units)
        subset = np.zeros_like(self.candidates)
        if self.limits_size_only:
            subset[order[:size]] = True
            return subset
        members = self.fill_greedily(order.tolist(), size)
        if not self._within_all_limits(members):
            members = self._improve_fallback(order, size)
        subset[members] = True
        return subset

    @cached_property
    def _optional(self) -> Mask:
        return self.candidates & ~self.required

    @cached_property
    def _mean_cost(self) -> float:
        return float(self.shared_costs[self.candidates].mean())

    @cached_property
    def _needs(self) -> tuple[Indices, Indices, Floats]:
        """Each unit with each source that it needs, and that source's fee."""
        assert self.prices is not None
        pairs = np.array([self.leader, self.prices.source])
        units, sources = np.unique(pairs[:, self.prices.source != NO_SOURCE], axis=1)
        return units, sources, self.prices.fees[sources]

    @cached_property
    def _by_unit(self) -> tuple[Indices, Indices]:
        """All the columns, unit by unit, and where each unit's end."""
        return np.argsort(self.leader, kind="stable"), np.cumsum(self.widths)

    def _columns_of(self, unit: int) -> Indices:
        columns, ends = self._by_unit
        return columns[ends[unit] - self.widths[unit] : ends[unit]]

    def _most_that_fit(self, amounts: NDArray[np.number], limit: float) -> int:
        """How many optional units fit beside the required one, if the smallest amounts go first."""
        totals = amounts[self.required].sum() + np.cumsum(np.sort(amounts[self._optional]))
        return int(np.sum(totals <= limit))

    def _within_upper_limits(self, units: list[int]) -> bool:
        if self.widths[units].sum() > self.max_columns or self.costs[units].sum() > self.max_cost:
            return False
        if self.collinearity is None and not self.has_sources:
            return True
        subset = np.zeros_like(self.candidates)
        subset[units] = True
        if self.has_sources and self.price(subset) > self.max_cost:
            return False
        return self.collinearity is None or self.collinearity.allows(self.columns(subset))

    def _addable(self, subset: Mask, units: Indices) -> Indices:
        """Those of the units that the price and the correlations leave room for."""
        units = units[self.price(subset) + self.prices_to_add(subset)[units] <= self.max_cost]
        limits = self.collinearity
        if limits is None:
            return units
        added = limits.additions(self.columns(subset), units)
        fits = ~(limits.is_too_correlated(added.correlation) | limits.is_too_inflated(added.vif))
        members = np.flatnonzero(subset).tolist()
        for place in np.flatnonzero(fits & (self.widths[units] > 1)):
            fits[place] = self._within_upper_limits([*members, units[place]])
        return np.asarray(units[fits])

    def _within_all_limits(self, units: list[int]) -> bool:
        is_wide_enough = bool(self.widths[units].sum() >= self.min_columns)
        return is_wide_enough and self._within_upper_limits(units)

    def fill_greedily(self, order: list[int], size: int) -> list[int]:
        """Take those of the first ``size`` units that fit, and more only to reach the minimum.

        A unit that correlation alone keeps out is not counted among them.
        """
        members = []
        n_counted = 0
        width = 0
        cost = 0.0
        paid: set[int] = {NO_SOURCE}
        prices = self.prices if self.has_sources else None
        growing = None if self.collinearity is None else GrowingSet(self.collinearity)
        for unit in order if growing is None else self._announced(order, growing):
            if n_counted >= size and width >= self.min_columns:
                break
            new_width = width + self.widths.item(unit)
            new_cost = cost + self.costs.item(unit)
            unpaid: set[int] = set()
            if prices is not None:
                unpaid = set(prices.source[self._columns_of(unit)].tolist()) - paid
                new_cost += sum(prices.fees.item(source) for source in unpaid)
            if new_width <= self.max_columns and new_cost <= self.max_cost:
                if growing is not None and not growing.add(self._columns_of(unit)):
                    continue
                members.append(unit)
                width = new_width
                cost = new_cost
                paid |= unpaid
            n_counted += 1
        return members

    def _announced(self, order: list[int], growing: GrowingSet) -> Iterator[int]:
        """The units in their order. Each batch of them is first made known to the set."""
        start = 0
        while start < len(order):
            batch = order[start : start + int(np.clip(start, *BATCH_SIZES))]
            growing.expect(np.concatenate([self._columns_of(unit) for unit in batch]))
            yield from batch
            start += len(batch)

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
