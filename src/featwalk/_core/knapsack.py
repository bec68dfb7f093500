"""Find the cheapest way to reach a number of columns, which shows that constraints can be met."""

import numpy as np

from featwalk._core.arrays import Floats, Indices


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
