"""One order of importance, and the lists of columns that it gives for smaller and larger budgets.

The selection comes first, in the order that backward elimination gives it. The other columns follow
by their mutual information with the target. With costs, both go by value for money.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.dataset import Dataset
from featwalk._data.rules import MIN_SIZE_WEIGHT, Rules
from featwalk._stats.association import relevances
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._nested_cv import NestedCV
from featwalk.extend._elimination import Elimination

ROUND_SIZES = (1, 2, 3, 5, 10, 15, 20, 30, 50, 100, 200, 500, 1000, 2000, 5000)
# The budgets go up to the greater of these: a size, and a multiple of the number kept.
MIN_TOP_SIZE = 10
TOP_SIZE_FACTOR = 2
# With costs they go further, since the rest of a source that is paid for is free.
MIN_TOP_SIZE_WITH_COSTS = 50
MAX_COST_BUDGETS = 10  # Besides the selection's and that of all the columns.


class Budget(NamedTuple):
    """The most that a list of columns may hold, and cost."""

    size: int
    cost: float = math.inf

    @classmethod
    def of(cls, nested: NestedCV, subset: Mask) -> "Budget":
        return cls(int(subset.sum()), nested.prices.of(subset) if nested.prices else math.inf)


class Shortlister:
    """Cuts or fills a selection to a budget, from a fold's training set or from all the rows."""

    def __init__(self, nested: NestedCV, support: Mask, fold: int | None, n_final: int) -> None:
        self._nested = nested
        self._support = support
        self._fold = fold
        # The final size is a round of its own, whichever other budgets are asked for.
        n_kept = int(support.sum())
        sizes = {size for size in (*ROUND_SIZES, n_final, n_kept) if 0 < size <= n_kept}
        self._sizes = sorted(sizes, reverse=True)
        self._path = Elimination(support, list(self._sizes))
        self._rounds = iter(self._path)
        self._importances = np.zeros(len(support))  # Within the whole selection.

    @cached_property
    def by_relevance(self) -> Indices:
        """The usable columns, from the most mutual information with the target down."""
        return np.argsort(-self._relevances, kind="stable")[: self._nested.usable.sum()]

    def within(self, budget: Budget) -> Mask:
        """The selection, less its least important columns or plus the most promising others."""
        nested, support = self._nested, self._support
        if _fits(nested, nested.usable, budget) and self._limits is None:
            return nested.usable
        if not _fits(nested, support, budget):
            self._eliminate(down_to=min(budget.size, int(support.sum()) - 1))
        subset = self._mask(self._take(self._path.order, budget))
        if not nested.prices or _fits(nested, support, budget):
            return subset
        # By value for money alone, a few cheap columns may crowd out the one that matters.
        by_importance = np.argsort(-self._importances, kind="stable")
        other = self._mask(self._take(by_importance[support[by_importance]], budget))
        return max(subset, other, key=lambda each: self._importances[each].sum())

    def ladder(self) -> "Ladder":
        """The order of all the usable columns, and the budgets that are worth a row."""
        nested = self._nested
        self._eliminate(down_to=1)
        n_kept = int(self._support.sum())
        top = max(
            MIN_TOP_SIZE_WITH_COSTS if nested.prices else MIN_TOP_SIZE, TOP_SIZE_FACTOR * n_kept
        )
        # Along cost, the limit on the size holds. Otherwise it is what a budget stands in for.
        most = getattr(nested.selector, "max_features", None) if nested.prices else None
        most = max(n_kept, most or len(self._support))
        units = self._take(self._path.order, Budget(min(top, most)))
        first = np.concatenate([np.empty(0, np.intp), *units])
        order = np.append(first, self.by_relevance[~np.isin(self.by_relevance, first)])
        sizes = np.cumsum([len(unit) for unit in units], dtype=int).tolist()
        all_of_them = [len(order)] if self._limits is None and len(order) <= most else []
        if nested.prices:
            sizes = self._sizes_along_cost(order, sorted({*sizes, *all_of_them}))
        else:
            rounds = [size for size in ROUND_SIZES if size <= min(top, len(order))]
            sizes = [max((size for size in sizes if size <= each), default=0) for each in rounds]
            sizes += all_of_them or [len(first)]
        budgets = [Budget.of(nested, self._mask([order[:size]])) for size in {*sizes, n_kept} - {0}]
        return Ladder(order, sorted(budgets), self.by_relevance)

    def _sizes_along_cost(self, order: Indices, sizes: list[int]) -> list[int]:
        """For each cost the longest list, or the selection. A long ladder is thinned out."""
        by_cost = {Budget.of(self._nested, self._mask([order[:size]])).cost: size for size in sizes}
        by_cost.pop(Budget.of(self._nested, self._support).cost, None)
        sizes = list(by_cost.values())
        if len(sizes) <= MAX_COST_BUDGETS:
            return sizes
        places = np.geomspace(1, len(sizes), MAX_COST_BUDGETS + 1).round().astype(int)
        return [sizes[place - 1] for place in places]

    def _eliminate(self, down_to: int) -> None:
        """Rank afresh after each cut, since a column matters more once a correlated one is gone."""
        while self._sizes and self._sizes[0] > down_to:
            self._sizes.pop(0)
            left = next(self._rounds)
            values = np.zeros(len(left))
            values[left] = self._nested.model.importances(left, self._fold)
            if left.sum() == self._support.sum():
                self._importances = values
            if self._nested.prices:
                order = self._by_value_for_money(left, values, self._nested.included, len(left))
                values[order] = -np.arange(len(order))
            self._path.update(values[left])

    def _take(self, kept: Indices, budget: Budget) -> list[Indices]:
        """The included columns, those of ``kept`` that fit, and then others. Groups stay whole."""
        nested, leaders = self._nested, self._nested.leaders
        widths = np.bincount(leaders, minlength=len(leaders))[leaders]
        subset = np.zeros(len(leaders), bool)
        units: list[Indices] = []

        def take(order: Indices, is_open: Mask, are_new: bool) -> None:
            while len(order):
                is_open = is_open & ~subset & (widths <= budget.size - subset.sum())
                if nested.prices:
                    room = budget.cost * (1 + COST_TOLERANCE) - nested.prices.of(subset)
                    is_open &= nested.prices.to_add(subset) <= room
                if are_new and is_open.any():
                    is_open &= self._addable(subset)
                order = order[is_open[order]]
                if len(order):
                    unit, order = (leaders == leaders[order[0]]) & is_open, order[1:]
                    if _fits(nested, subset | unit, budget):
                        subset[unit] = True
                        units.append(np.flatnonzero(unit))

        if nested.included.any():
            subset[nested.included] = True
            units.append(np.flatnonzero(nested.included))
        take(kept, self._support, are_new=False)
        if subset.sum() < budget.size:
            others = nested.usable & ~self._support
            order = self.by_relevance[others[self.by_relevance]]
            if nested.prices:
                order = self._by_value_for_money(others, self._relevances, subset, budget.size)
            take(order, others, are_new=True)
        return units

    def _by_value_for_money(self, columns: Mask, values: Floats, paid: Mask, n: int) -> Indices:
        """The columns in order. Each of the first ``n`` makes the rest of its source free.

        Until a source is paid for, its price is set against the value of all its columns.
        """
        prices = self._nested.prices
        values = np.where(columns, np.maximum(values, 0), 0)
        left, paid = columns.copy(), paid.copy()
        usable = self._nested.usable
        least_price = MIN_SIZE_WEIGHT * prices.of(usable) / usable.sum() or 1.0
        order: list[int] = []
        while True:
            ratios = _purchase_values(prices, values, paid) / (prices.to_add(paid) + least_price)
            rest = np.flatnonzero(left)
            rest = rest[np.lexsort((-values[rest], -ratios[rest]))]
            if len(order) == n or len(rest) <= 1:
                return np.append(order, rest).astype(np.intp)
            order.append(rest[0])
            left[rest[0]], paid[rest[0]] = False, True

    def _addable(self, subset: Mask) -> Mask:
        if (rules := self._limits) is None:
            return np.ones(len(subset), bool)
        return np.isin(rules.leader, rules.movable(rules.units(subset), adding=True))

    @cached_property
    def _limits(self) -> Rules | None:
        """The selector's limits on correlation, variance inflation and drift, if it has any."""
        return None

    @cached_property
    def _rows(self) -> Dataset:
        nested = self._nested
        if self._fold is None:
            return nested.data
        return nested.data.take(nested.outer.folds[self._fold].train)

    @cached_property
    def _relevances(self) -> Floats:
        return np.where(self._nested.usable, relevances(self._rows), -np.inf)

    def _mask(self, units: list[Indices]) -> Mask:
        mask = np.zeros(len(self._support), bool)
        for unit in units:
            mask[unit] = True
        return mask


def _purchase_values(prices: Any, values: Floats, paid: Mask) -> Floats:
    return values


def _fits(nested: NestedCV, subset: Mask, budget: Budget) -> bool:
    size, cost = Budget.of(nested, subset)
    return size <= budget.size and cost <= budget.cost * (1 + COST_TOLERANCE)


@dataclass(frozen=True)
class Ladder:
    """The final order of importance. Each budget's list is the first so many columns of it."""

    order: Indices
    budgets: list[Budget]
    by_relevance: Indices

    def names(self, all_names: Any) -> Any:
        """An array with a tuple of names for each budget, in the table's order."""
        names = np.empty(len(self.budgets), object)
        for place, budget in enumerate(self.budgets):
            names[place] = tuple(all_names[np.sort(self.order[: budget.size])].tolist())
        return names
