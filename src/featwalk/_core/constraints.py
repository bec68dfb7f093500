"""From the user's constraints to rules, refusing those that contradict each other."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError, check_count, check_number, counted
from featwalk._core.rules import Rules
from featwalk._core.table import Table

ROUNDING = 1e-10  # So that 0.1 and 0.2 fit a max_cost of 0.3.


@dataclass(frozen=True)
class Constraints:
    """As the user gave them."""

    min_features: Any
    max_features: Any
    include: Any
    exclude: Any
    feature_groups: Any
    costs: Any
    max_cost: Any

    def resolve(
        self, table: Table, contents: Sequence[Hashable | None], left_out: Mask | None = None
    ) -> Rules:
        """``contents`` is equal for exact copies, and None for a constant column.

        ``left_out`` columns are left out too, unless their group holds others.
        """
        least, most = self._sizes(table.n_columns)
        leader, is_required, is_excluded = self._units(table)
        if left_out is not None:
            is_excluded |= ~_spread(~left_out, leader)
        widths = np.bincount(leader, minlength=table.n_columns)
        prices = np.bincount(leader, self._costs(table), table.n_columns).astype(float)
        required, free = is_required & (widths > 0), ~is_required & ~is_excluded & (widths > 0)
        budget = np.inf if self.max_cost is None else float(self.max_cost) * (1 + ROUNDING)
        width, price = int(widths[required].sum()), float(prices[required].sum())
        self._refuse_clashes(width, price, int(widths[free].sum()), budget)

        fitting = free & (widths <= most - width) & (prices <= budget - price)
        useful = fitting & _worth_trying(contents, leader, prices, is_required, fitting)
        for pool in (useful, fitting):
            units = np.flatnonzero(pool)[np.argsort(~useful[pool], kind="stable")]
            filling = _cheapest_filling(units, widths, prices, least - width, most - width)
            if filling is not None and price + prices[filling].sum() <= budget:
                break
        else:
            raise InputError(self._why_nothing_fits(least, most))
        fallback = required.copy()
        fallback[filling] = True
        has_costs = self.costs is not None
        limits_size_only = not (
            has_costs or required.any() or is_excluded.any() or widths.max() > 1
        )
        units_are = leader, required, widths, prices, has_costs
        return Rules(useful | fallback, *units_are, least, most, budget, fallback, limits_size_only)

    def forced(self, table: Table) -> tuple[Mask, Mask]:
        """The columns that are in every subset, and those that are in none."""
        return self._units(table)[1:]

    def unmentioned(self, table: Table) -> Mask:
        """The columns that are neither included, excluded nor in a group."""
        leader, is_required, is_excluded = self._units(table)
        return np.asarray((np.bincount(leader)[leader] == 1) & ~is_required & ~is_excluded)

    def _sizes(self, n_columns: int) -> tuple[int, int]:
        least, most = self.min_features, self.max_features
        check_count("min_features", least)
        if least > n_columns:
            raise InputError(f"min_features is {least}, but X has {counted(n_columns, 'column')}.")
        if most is not None:
            check_count("max_features", most)
            if most < least:
                raise InputError(f"max_features ({most}) is below min_features ({least}).")
        return int(least), int(min(most or n_columns, n_columns))

    def _units(self, table: Table) -> tuple[Indices, Mask, Mask]:
        """Each column's leader, and whether its unit is included, or excluded."""
        include, exclude = (
            table.mask([] if given is None else given, name)
            for given, name in ((self.include, "include"), (self.exclude, "exclude"))
        )
        if (both := include & exclude).any():
            raise InputError(f"Both include and exclude name {table.name(int(both.argmax()))}.")
        leader = self._group_leaders(table)
        is_required, is_excluded = _spread(include, leader), _spread(exclude, leader)
        if (torn := include & is_excluded).any():
            wanted = int(torn.argmax())
            unwanted = int((exclude & (leader == leader[wanted])).argmax())
            raise InputError(
                f"include names {table.name(wanted)} and exclude names {table.name(unwanted)}, "
                "but feature_groups puts them in one group."
            )
        leader[is_required] = is_required.argmax()
        return leader, is_required, is_excluded

    def _group_leaders(self, table: Table) -> Indices:
        leader, groups = np.arange(table.n_columns), self.feature_groups
        if groups is None:
            return leader
        if isinstance(groups, str) or not np.iterable(groups):
            raise InputError(
                f"feature_groups must be a list or a dict of lists of columns, not {groups!r}."
            )
        is_taken = np.zeros(table.n_columns, bool)
        for name, group in groups.items() if hasattr(groups, "items") else enumerate(groups):
            members = table.indices(group, f"feature_groups[{name!r}]")
            if len(twice := members[is_taken[members]]):
                raise InputError(f"feature_groups puts {table.name(twice[0])} in two groups.")
            leader[members], is_taken[members] = members[:1], True
        return leader

    def _costs(self, table: Table) -> Floats:
        given = self.costs
        if self.max_cost is not None:
            check_number("max_cost", self.max_cost)
            if given is None:
                raise InputError("max_cost needs costs. To limit the count, use max_features.")
        if given is None:
            return np.zeros(table.n_columns)
        if isinstance(given, dict) or nw.dependencies.is_pandas_series(given):
            pairs = [(table.indices([key], "costs")[0], cost) for key, cost in given.items()]
        elif np.iterable(given) and len(listed := list(given)) == table.n_columns:
            pairs = list(enumerate(listed))
        else:
            raise InputError(
                f"costs must have a number for each of the {counted(table.n_columns, 'column')}, "
                "or be a dict from column to cost."
            )
        costs = np.ones(table.n_columns)
        for index, cost in pairs:
            check_number(f"In costs, {table.name(index)}", cost)
            costs[index] = cost
        return costs

    def _refuse_clashes(self, width: int, price: float, free_width: int, budget: float) -> None:
        included = "include" + ("" if self.feature_groups is None else ", with its feature_groups,")
        if self.max_features is not None and width > self.max_features:
            raise InputError(
                f"{included} holds {counted(width, 'column')}, "
                f"but max_features is {self.max_features}."
            )
        if price > budget:
            raise InputError(f"{included} costs {price:g}, but max_cost is {self.max_cost:g}.")
        if width + free_width < self.min_features:
            raise InputError(
                f"exclude leaves {counted(width + free_width, 'column')}, "
                f"but min_features is {self.min_features}."
            )

    def _why_nothing_fits(self, least: int, most: int) -> str:
        limits = [f"min_features={least}"]
        limits += [] if self.max_features is None else [f"max_features={most}"]
        limits += [] if self.max_cost is None else [f"max_cost={self.max_cost:g}"]
        names = ("include", "exclude", "feature_groups", "costs")
        given = [name for name in names if getattr(self, name) is not None]
        return f"No subset meets {' and '.join(limits)} with these {', '.join(given)}."


def _spread(named: Mask, leader: Indices) -> Mask:
    """To the whole of each named column's group."""
    return np.isin(leader, leader[named])


def _worth_trying(
    contents: Sequence[Hashable | None], leader: Indices, prices: Floats, given: Mask, free: Mask
) -> Mask:
    """Groups in which something varies, and the cheapest of each set of copies."""
    varies = np.array([each is not None for each in contents])
    is_alone = np.bincount(leader, minlength=len(leader)) == 1
    worthy = _spread(varies, leader)
    seen = {contents[index] for index in np.flatnonzero(given).tolist()}
    alone = np.flatnonzero(free & is_alone)
    for index in alone[np.argsort(prices[alone], kind="stable")].tolist():
        worthy[index] &= contents[index] not in seen
        seen.add(contents[index])
    return worthy


def _cheapest_filling(
    units: Indices, widths: Indices, prices: Floats, least: int, most: int
) -> Indices | None:
    """Units that hold from ``least`` to ``most`` columns, at the lowest price: a knapsack."""
    if least <= 0:
        return units[:0]
    most = min(most, least + int(widths.max()) - 1)
    singles, groups = units[widths[units] == 1], units[widths[units] > 1]
    singles = singles[np.argsort(prices[singles], kind="stable")][:most]
    lowest = np.full(most + 1, np.inf)  # By the number of columns.
    lowest[: len(singles) + 1] = np.cumsum([0, *prices[singles]])
    is_taken = np.zeros((len(groups), most + 1), bool)
    for group, taken in zip(groups, is_taken, strict=True):
        with_group = np.append(np.full(widths[group], np.inf), lowest + prices[group])[: most + 1]
        taken[:] = with_group < lowest
        lowest = np.minimum(lowest, with_group)
    width = least + int(lowest[least:].argmin())
    if np.isinf(lowest[width]):
        return None
    filling = []
    for group, taken in zip(groups[::-1], is_taken[::-1], strict=True):
        if taken[width]:
            filling.append(group)
            width -= widths[group]
    return np.array([*filling, *singles[:width]], np.intp)
