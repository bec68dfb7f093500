"""One order of importance, and the lists of columns that it gives for smaller and larger budgets.

The selection comes first, in the order that backward elimination gives it. The other columns follow
by their importance beside it. With costs, both go by value for money.
"""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.barriers import Barrier, barriers
from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.dataset import Dataset
from featwalk._data.limits import REVIEW_LIMITS, UPPER_LIMITS
from featwalk._data.prices import NO_SOURCE
from featwalk._data.rules import MIN_SIZE_WEIGHT, Rules
from featwalk._stats.association import relevances
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import collecting_warnings
from featwalk.assessment._nested_cv import NestedCV
from featwalk.extend._elimination import Elimination
from featwalk.selectors import SubsetSelector

ROUND_SIZES = (1, 2, 3, 5, 10, 15, 20, 30, 50, 100, 200, 500, 1000, 2000, 5000)
# The budgets go up to the greater of these: a size, and a multiple of the number kept.
MIN_TOP_SIZE = 10
TOP_SIZE_FACTOR = 2
# With costs they go further, since the rest of a source that is paid for is free.
MIN_TOP_SIZE_WITH_COSTS = 50
# So many dropped columns, those of most mutual information, are ranked by the model.
MAX_SCREENED = 100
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
        usable = self._nested.usable
        relevance = np.where(usable, relevances(self._rows), -np.inf)
        return np.argsort(-relevance, kind="stable")[: usable.sum()]

    @cached_property
    def _dropped(self) -> tuple[Indices, Floats]:
        """The dropped columns from the most promising down, and each column's importance.

        Mutual information alone would miss a weak column that only shows beside the kept ones.
        """
        order = self.by_relevance[~self._support[self.by_relevance]]
        screened, values = order[:MAX_SCREENED], np.zeros(len(self._support))
        if len(order) > 1:
            # Exact copies would hide each other's importance, so only the first is fitted.
            digests = self._nested.data.table.digests
            firsts = {digests[column]: column for column in reversed(screened.tolist())}
            fitted = self._support | self._mask([np.array(list(firsts.values()))])
            values[fitted] = self._nested.model.importances(fitted, self._fold)
            screened[:] = screened[np.argsort(-values[screened], kind="stable")]
        return order, values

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
        most = nested.selector.max_features if nested.prices else None
        most = max(n_kept, most or len(self._support))
        units = self._take(self._path.order, Budget(min(top, most)))
        first = np.concatenate([np.empty(0, np.intp), *units])
        dropped, _ = self._dropped
        order = np.append(first, dropped[~np.isin(dropped, first)])
        sizes = np.cumsum([len(unit) for unit in units], dtype=int).tolist()
        all_of_them = [len(order)] if self._limits is None and len(order) <= most else []
        if nested.prices:
            sizes = self._sizes_along_cost(order, sorted({*sizes, *all_of_them}))
        else:
            rounds = [size for size in ROUND_SIZES if size <= min(top, len(order))]
            least = min(sizes, default=0)  # A group of columns may be wider than the first rounds.
            sizes = [max((n for n in sizes if n <= each), default=least) for each in rounds]
            sizes += all_of_them or [len(first)]
        budgets = [Budget.of(nested, self._mask([order[:size]])) for size in {*sizes, n_kept} - {0}]
        return Ladder(order, sorted(budgets), dropped)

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
                order = self._by_value_for_money(
                    np.flatnonzero(left), values, self._nested.included
                )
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
            order, values = self._dropped
            if nested.prices:
                order = self._by_value_for_money(order, values, subset)
            take(order, others, are_new=True)
        return units

    def _by_value_for_money(self, columns: Indices, values: Floats, paid: Mask) -> Indices:
        """The columns in order, where each makes the rest of its source free. Ties keep theirs.

        Until a source is paid for, its price is set against the value of all its columns.
        """
        prices, usable = self._nested.prices, self._nested.usable
        assert prices is not None
        values = np.maximum(values, 0) * self._mask([columns])
        of_source = np.bincount(prices.source + 1, values)[prices.source + 1]
        least_price = MIN_SIZE_WEIGHT * prices.of(usable) / usable.sum() or 1.0
        paid, left = paid.copy(), columns[values[columns] > 0]
        order = []
        while len(left):
            is_unpaid = ~np.isin(prices.source, [NO_SOURCE, *prices.sources_of(paid)])
            ratios = np.where(is_unpaid, of_source, values) / (prices.to_add(paid) + least_price)
            best = left[np.lexsort((-values[left], -ratios[left]))[0]]
            order.append(best)
            paid[best], left = True, left[left != best]
        return np.append(order, columns[~(values[columns] > 0)]).astype(np.intp)

    def _addable(self, subset: Mask) -> Mask:
        if (rules := self._limits) is None:
            return np.ones(len(subset), bool)
        # A kept column need be no candidate here: it may be a copy that ``current`` prefers.
        units = subset & (rules.widths > 0)
        return np.isin(rules.leader, rules.movable(units, adding=True))

    @cached_property
    def _limits(self) -> Rules | None:
        """The selector's limits on correlation, variance inflation and drift, if it has any."""
        if not _has_any(self._nested.selector, REVIEW_LIMITS):
            return None
        selector = copy(self._nested.selector)
        selector.min_features, selector.max_features, selector.max_cost = 1, None, None
        selector._is_in_fold = self._fold is not None
        with collecting_warnings():  # The selector has drawn them already.
            rules: Rules = selector._rules(self._rows, self._nested.left_out)
        return rules

    @cached_property
    def _rows(self) -> Dataset:
        nested = self._nested
        if self._fold is None:
            return nested.data
        return nested.data.take(nested.outer.folds[self._fold].train)

    def _mask(self, units: list[Indices]) -> Mask:
        mask = np.zeros(len(self._support), bool)
        for unit in units:
            mask[unit] = True
        return mask


class Barriers:
    """What the selector's limits keep out, on all the rows."""

    def __init__(self, nested: NestedCV) -> None:
        self._nested = nested
        self._rules: Rules | None = None
        if _has_any(nested.selector, UPPER_LIMITS):
            with collecting_warnings():  # The selector has drawn them already.
                self._rules = nested.selector._rules(nested.data, nested.left_out)

    def beside(self, kept: Mask) -> dict[int, Barrier]:
        """The other columns that cannot be added to these."""
        nested = self._nested
        if self._rules is None:
            return {}
        found = barriers(self._rules, kept, nested.data.table.column_names())
        return {column: barrier for column, barrier in found.items() if nested.usable[column]}


def _has_any(selector: Any, limits: tuple[str, ...]) -> bool:
    is_ours = isinstance(selector, SubsetSelector)
    return is_ours and any(getattr(selector, limit) is not None for limit in limits)


def _fits(nested: NestedCV, subset: Mask, budget: Budget) -> bool:
    size, cost = Budget.of(nested, subset)
    return size <= budget.size and cost <= budget.cost * (1 + COST_TOLERANCE)


@dataclass(frozen=True)
class Ladder:
    """The final order of importance. Each budget's list is the first so many columns of it."""

    order: Indices
    budgets: list[Budget]
    dropped: Indices  # The most promising first, whatever they cost and whatever bars them.

    def names(self, all_names: Any) -> Any:
        """An array with a tuple of names for each budget, in the table's order."""
        names = np.empty(len(self.budgets), object)
        for place, budget in enumerate(self.budgets):
            names[place] = tuple(all_names[np.sort(self.order[: budget.size])].tolist())
        return names
