"""From the user's constraints to rules, refusing those that contradict each other.

``rules.py`` explains units, leaders and widths.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.rules import Rules
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, check_count, check_number, counted


def cheapest_filling(
    units: Indices, *, widths: Indices, costs: Floats, min_width: int, max_width: int
) -> Indices | None:
    """Choose among ``units`` so that their widths sum into the range, at the lowest cost.

    Return None if no choice does. Among equal costs, earlier units win. It is the usual dynamic
    programme over total widths, but single columns, of which there may be millions, need only
    be sorted.
    """
    if min_width <= 0:
        return units[:0]
    # From a wider choice than this, some unit could be dropped.
    max_width = min(max_width, min_width + int(widths.max()) - 1)
    singles = units[widths[units] == 1]
    singles = singles[np.argsort(costs[singles], kind="stable")][:max_width]
    groups = units[widths[units] > 1]

    # The lowest cost of each total width: with singles alone, then with one group more at a time.
    lowest_cost = np.full(max_width + 1, np.inf)
    lowest_cost[: len(singles) + 1] = np.cumsum([0, *costs[singles]])
    uses_group = np.zeros((len(groups), max_width + 1), bool)
    for index, group in enumerate(groups):
        too_narrow = np.full(widths[group], np.inf)
        cost_with_group = np.append(too_narrow, lowest_cost + costs[group])[: max_width + 1]
        uses_group[index] = cost_with_group < lowest_cost
        lowest_cost = np.minimum(lowest_cost, cost_with_group)

    width = min_width + int(lowest_cost[min_width:].argmin())
    if np.isinf(lowest_cost[width]):
        return None
    # Walk back through the groups. Singles fill the width that is left.
    chosen_groups = []
    for index in reversed(range(len(groups))):
        if uses_group[index, width]:
            chosen_groups.append(groups[index])
            width -= widths[groups[index]]
    return np.array([*chosen_groups, *singles[:width]], np.intp)


COST_TOLERANCE = 1e-10  # A share of max_cost, so that 0.1 and 0.2 fit into 0.3.


class Units(NamedTuple):
    """For each column: its unit's leader, and whether that unit is included, or excluded."""

    leader: Indices
    is_included: Mask
    is_excluded: Mask


@dataclass(frozen=True)
class Constraints:
    """The selector's parameters of these names, as the user gave them."""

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
        """Check the constraints against the table, and make sure that some subset meets them all.

        ``contents`` has a value for each column, which is equal for exact copies and None for a
        constant column. ``left_out`` columns are excluded too, unless their group holds others.
        """
        min_columns, max_columns = self._size_limits(table.n_columns)
        leader, is_included, is_excluded = self.units(table)
        if left_out is not None:
            is_excluded |= ~_whole_units(~left_out, leader)
        widths = np.bincount(leader, minlength=table.n_columns)
        column_costs = self._column_costs(table)
        costs = np.bincount(leader, weights=column_costs, minlength=table.n_columns).astype(float)
        max_cost = np.inf if self.max_cost is None else float(self.max_cost) * (1 + COST_TOLERANCE)

        is_leader = widths > 0
        required = is_leader & is_included
        optional = is_leader & ~is_included & ~is_excluded
        required_width = int(widths[required].sum())
        required_cost = float(costs[required].sum())
        self._refuse_clashes(
            required_width=required_width,
            required_cost=required_cost,
            optional_width=int(widths[optional].sum()),
            max_cost=max_cost,
        )

        spare_width = max_columns - required_width
        fitting = optional & (widths <= spare_width) & (costs <= max_cost - required_cost)
        useful = _useful_units(fitting, contents, leader, costs, is_included)
        # Constant columns and copies come in only if min_features cannot be met without them.
        useless = np.flatnonzero(fitting & ~useful)
        for units in (np.flatnonzero(useful), np.append(np.flatnonzero(useful), useless)):
            filling = cheapest_filling(
                units,
                widths=widths,
                costs=costs,
                min_width=min_columns - required_width,
                max_width=spare_width,
            )
            if filling is not None and required_cost + costs[filling].sum() <= max_cost:
                break
        else:
            raise InputError(self._why_nothing_fits(min_columns, max_columns))
        fallback = required.copy()
        fallback[filling] = True

        has_costs = self.costs is not None
        has_other_rules = has_costs or required.any() or is_excluded.any() or widths.max() > 1
        return Rules(
            candidates=useful | fallback,
            leader=leader,
            required=required,
            widths=widths,
            costs=costs,
            has_costs=has_costs,
            min_columns=min_columns,
            max_columns=max_columns,
            max_cost=max_cost,
            fallback=fallback,
            limits_size_only=not has_other_rules,
        )

    def unmentioned(self, table: Table) -> Mask:
        """The columns that are neither included, excluded nor in a group."""
        units = self.units(table)
        is_alone = np.bincount(units.leader)[units.leader] == 1
        return np.asarray(is_alone & ~units.is_included & ~units.is_excluded)

    def _size_limits(self, n_columns: int) -> tuple[int, int]:
        """The fewest and the most columns of a subset."""
        check_count("min_features", self.min_features)
        if self.min_features > n_columns:
            raise InputError(
                f"min_features is {self.min_features}, but X has {counted(n_columns, 'column')}."
            )
        if self.max_features is None:
            return int(self.min_features), n_columns
        check_count("max_features", self.max_features)
        if self.max_features < self.min_features:
            raise InputError(
                f"max_features ({self.max_features}) is below min_features ({self.min_features})."
            )
        return int(self.min_features), int(min(self.max_features, n_columns))

    def units(self, table: Table) -> Units:
        include = table.mask([] if self.include is None else self.include, "include")
        exclude = table.mask([] if self.exclude is None else self.exclude, "exclude")
        in_both = np.flatnonzero(include & exclude)
        if len(in_both):
            raise InputError(f"Both include and exclude name {table.name(in_both[0])}.")
        leader = self._group_leaders(table)
        is_included = _whole_units(include, leader)
        is_excluded = _whole_units(exclude, leader)
        in_excluded_group = np.flatnonzero(include & is_excluded)
        if len(in_excluded_group):
            wanted = in_excluded_group[0]
            unwanted = np.flatnonzero(exclude & (leader == leader[wanted]))[0]
            raise InputError(
                f"include names {table.name(wanted)} and exclude names {table.name(unwanted)}, "
                "but feature_groups puts them in one group."
            )
        is_excluded = _whole_units(table.built_on(is_excluded), leader) & ~is_included
        leader[is_included] = is_included.argmax()  # All the included columns become one unit.
        return Units(leader, is_included, is_excluded)

    def _group_leaders(self, table: Table) -> Indices:
        """For each column, the first column of its group, or itself if it is in none."""
        leader = np.arange(table.n_columns)
        groups = self.feature_groups
        if groups is None:
            return leader
        if isinstance(groups, str) or not np.iterable(groups):
            raise InputError(
                f"feature_groups must be a list or a dict of lists of columns, not {groups!r}."
            )
        named_groups = groups.items() if hasattr(groups, "items") else enumerate(groups)
        is_grouped = np.zeros(table.n_columns, bool)
        for name, group in named_groups:
            members = table.indices(group, f"feature_groups[{name!r}]")
            repeated = members[is_grouped[members]]
            if len(repeated):
                raise InputError(f"feature_groups puts {table.name(repeated[0])} in two groups.")
            leader[members] = members[:1]  # A slice, since a group may be empty.
            is_grouped[members] = True
        return leader

    def _column_costs(self, table: Table) -> Floats:
        """All zero if no costs were given. Otherwise a column without one costs 1."""
        if self.max_cost is not None:
            check_number("max_cost", self.max_cost)
            if self.costs is None:
                raise InputError("max_cost needs costs. To limit the count, use max_features.")
        if self.costs is None:
            return np.zeros(table.n_columns)
        costs = np.ones(table.n_columns)
        for index, cost in self._given_costs(table):
            check_number(f"In costs, {table.name(index)}", cost)
            costs[index] = cost
        return costs

    def _given_costs(self, table: Table) -> list[tuple[int, Any]]:
        """Pairs of a column's index and its unchecked cost."""
        given = self.costs
        if isinstance(given, dict) or nw.dependencies.is_pandas_series(given):
            return [(table.indices([column], "costs")[0], cost) for column, cost in given.items()]
        listed = list(given) if np.iterable(given) else []
        if len(listed) != table.n_columns:
            raise InputError(
                f"costs must have a number for each of the {counted(table.n_columns, 'column')}, "
                "or be a dict from column to cost."
            )
        return list(enumerate(listed))

    def _refuse_clashes(
        self, *, required_width: int, required_cost: float, optional_width: int, max_cost: float
    ) -> None:
        """Name the two parameters at odds, where it takes only two."""
        include = "include" if self.feature_groups is None else "include, with its feature_groups,"
        if self.max_features is not None and required_width > self.max_features:
            raise InputError(
                f"{include} holds {counted(required_width, 'column')}, "
                f"but max_features is {self.max_features}."
            )
        if required_cost > max_cost:
            raise InputError(
                f"{include} costs {required_cost:g}, but max_cost is {self.max_cost:g}."
            )
        if required_width + optional_width < self.min_features:
            raise InputError(
                f"exclude leaves {counted(required_width + optional_width, 'column')}, "
                f"but min_features is {self.min_features}."
            )

    def _why_nothing_fits(self, min_columns: int, max_columns: int) -> str:
        limits = [f"min_features={min_columns}"]
        if self.max_features is not None:
            limits.append(f"max_features={max_columns}")
        if self.max_cost is not None:
            limits.append(f"max_cost={self.max_cost:g}")
        parameters = ("include", "exclude", "feature_groups", "costs")
        given = [name for name in parameters if getattr(self, name) is not None]
        return f"No subset meets {' and '.join(limits)} with these {', '.join(given)}."


def _whole_units(columns: Mask, leader: Indices) -> Mask:
    """These columns, and all that share a unit with one of them."""
    return np.isin(leader, leader[columns])


def _useful_units(
    units: Mask,
    contents: Sequence[Hashable | None],
    leader: Indices,
    costs: Floats,
    is_included: Mask,
) -> Mask:
    """Those of ``units`` that can add information.

    A unit needs a column that varies. A single column must also be no copy of an included one, nor
    of a cheaper or earlier single one.
    """
    varies = np.array([content is not None for content in contents])
    useful = units & _whole_units(varies, leader)
    singles = np.flatnonzero(units & (np.bincount(leader, minlength=len(leader)) == 1))
    seen = {contents[index] for index in np.flatnonzero(is_included).tolist()}
    for index in singles[np.argsort(costs[singles], kind="stable")].tolist():
        if contents[index] in seen:
            useful[index] = False
        seen.add(contents[index])
    return useful
