"""From the user's constraints to rules, refusing those that contradict each other.

``rules.py`` explains units, leaders and widths.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.limits import MAX_KEPT_COLUMNS, Limits
from featwalk._data.prices import NO_SOURCE, Prices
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
N_RANDOM_ORDERS = 20  # In which units are tried, before min_features is declared out of reach.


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
    sources: Any = None
    limits: Limits = field(default_factory=Limits)

    def resolve(
        self,
        table: Table,
        contents: Sequence[Hashable | None],
        left_out: Mask | None = None,
        data: Dataset | None = None,
    ) -> Rules:
        """Check the constraints against the table, and make sure that some subset meets them all.

        ``contents`` has a value for each column, which is equal for exact copies and None for a
        constant column. ``left_out`` columns are excluded too, unless their group holds others.
        The ``limits`` need ``data``, the table's dataset.
        """
        min_columns, max_columns = self._size_limits(table.n_columns)
        leader, is_included, is_excluded = self.units(table)
        if left_out is not None:
            is_excluded |= ~_whole_units(~left_out, leader)
        widths = np.bincount(leader, minlength=table.n_columns)
        prices = self._prices(table)
        column_costs = np.zeros(table.n_columns) if prices is None else prices.own
        costs = np.bincount(leader, weights=column_costs, minlength=table.n_columns).astype(float)
        max_cost = np.inf if self.max_cost is None else float(self.max_cost) * (1 + COST_TOLERANCE)

        is_leader = widths > 0
        required = is_leader & is_included
        optional = is_leader & ~is_included & ~is_excluded
        required_width = int(widths[required].sum())
        required_cost = 0.0 if prices is None else prices.of(is_included)
        self._refuse_clashes(
            required_width=required_width,
            required_cost=required_cost,
            optional_width=int(widths[optional].sum()),
            max_cost=max_cost,
        )

        drift, collinearity = self.limits.resolve(data, ~is_excluded, is_included)
        if drift is not None:
            optional &= ~_whole_units(drift.is_barred, leader)
            is_excluded |= drift.is_barred
        if collinearity is not None and self.max_features is None:
            max_columns = min(max_columns, max(MAX_KEPT_COLUMNS, min_columns, required_width))

        is_plain = not (required.any() or is_excluded.any() or widths.max() > 1)
        rules = Rules(
            candidates=required | optional,
            leader=leader,
            required=required,
            widths=widths,
            costs=costs,
            min_columns=0,  # For now, so that a unit can be added to the included ones alone.
            max_columns=max_columns,
            max_cost=max_cost,
            fallback=required,
            limits_size_only=is_plain and prices is None and collinearity is None,
            prices=prices,
            collinearity=collinearity,
            drift=drift,
        )
        fitting = np.zeros_like(optional)
        fitting[rules.movable(required, adding=True)] = True
        useful = _useful_units(fitting, contents, rules)
        rules = replace(rules, min_columns=min_columns)
        # Constant columns and copies come in only if min_features cannot be met without them.
        useless = np.flatnonzero(fitting & ~useful)
        for units in (np.flatnonzero(useful), np.append(np.flatnonzero(useful), useless)):
            for filling in _fillings(rules, units):
                fallback = required.copy()
                fallback[filling] = True
                if rules.allows(fallback):
                    return replace(rules, candidates=useful | fallback, fallback=fallback)
        raise InputError(self._why_nothing_fits(rules))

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

    def _prices(self, table: Table) -> Prices | None:
        if self.max_cost is not None:
            check_number("max_cost", self.max_cost)
            if self.costs is None and self.sources is None:
                raise InputError(
                    "max_cost needs costs. A selector's max_features limits the count."
                )
        return Prices.read(table, self.costs, self.sources)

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

    def _why_nothing_fits(self, rules: Rules) -> str:
        limits = [f"min_features={rules.min_columns}"]
        if self.max_features is not None:
            limits.append(f"max_features={rules.max_columns}")
        if self.max_cost is not None:
            limits.append(f"max_cost={self.max_cost:g}")
        limits += self.limits.given()
        parameters = ("include", "exclude", "feature_groups", "costs", "sources")
        given = [name for name in parameters if getattr(self, name) is not None]
        is_proven = rules.collinearity is None and not rules.has_sources
        verb = "meets" if is_proven else "was found that meets"
        these = f" with these {', '.join(given)}" if given else ""
        return f"No subset {verb} {' and '.join(limits)}{these}."


def _fillings(rules: Rules, units: Indices) -> Iterator[Indices]:
    """Choices among ``units`` that may bring the included columns up to the minimum.

    The first settles it, unless there are sources or limits on correlation. The problem is then
    NP-hard, and the units are taken greedily in several orders.
    """
    required_width = int(rules.widths[rules.required].sum())
    costs = rules.prices_to_add(rules.required)
    cheapest = cheapest_filling(
        units,
        widths=rules.widths,
        costs=costs,
        min_width=rules.min_columns - required_width,
        max_width=rules.max_columns - required_width,
    )
    if cheapest is None:
        return
    yield cheapest
    if rules.collinearity is None and not rules.has_sources:
        return
    for keys in _orders(rules, units):
        order = np.append(np.flatnonzero(rules.required), units[np.argsort(keys, kind="stable")])
        yield np.array(rules.fill_greedily(order.tolist(), 0), np.intp)


def _orders(rules: Rules, units: Indices) -> Iterator[Floats]:
    """Keys by which to sort the units, the likeliest to succeed first."""
    yield rules.shared_costs[units] / rules.widths[units]
    if rules.prices is not None and rules.has_sources:
        # A source's fee is spread only over as many columns as are wanted.
        source = rules.prices.source[units]
        n_offered = np.bincount(source + 1, rules.widths[units])[source + 1]
        fees = rules.prices_to_add(rules.required)[units] - rules.costs[units]
        yield rules.costs[units] + fees / np.minimum(n_offered, rules.min_columns)
    if rules.collinearity is not None:
        yield rules.collinearity.crowding(units)
    rng = np.random.default_rng(0)
    for _ in range(N_RANDOM_ORDERS):
        yield rng.random(len(units))


def _whole_units(columns: Mask, leader: Indices) -> Mask:
    """These columns, and all that share a unit with one of them."""
    return np.isin(leader, leader[columns])


def _useful_units(units: Mask, contents: Sequence[Hashable | None], rules: Rules) -> Mask:
    """Those of ``units`` that can add information.

    A unit needs a column that varies. A single column must also be no copy of an included one, nor
    of a cheaper or earlier single one, unless that one needs a source which this does not.
    """
    varies = np.array([content is not None for content in contents])
    useful = units & _whole_units(varies, rules.leader)
    singles = np.flatnonzero(units & (rules.widths == 1))
    source = np.full(len(units), NO_SOURCE) if rules.prices is None else rules.prices.source
    included = np.flatnonzero(rules.required[rules.leader])
    seen = {(contents[index], NO_SOURCE) for index in included.tolist()}
    for index in singles[np.argsort(rules.costs[singles], kind="stable")].tolist():
        key = (contents[index], source.item(index))
        if key in seen or (contents[index], NO_SOURCE) in seen:
            useful[index] = False
        seen.add(key)
    return useful
