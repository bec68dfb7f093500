"""Which limit keeps each dropped column from being added to the kept ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._data.limits import above
from featwalk._data.rules import Rules
from featwalk._utils.arrays import Mask

Names = Sequence[str] | NDArray[np.str_]


class Barrier(NamedTuple):
    limit: str  # The parameter's name.
    value: float  # The figure that would be above it.
    other: int | None  # The column that it is too correlated with.
    text: str  # The same for people, as a phrase.


def barriers(rules: Rules, kept: Mask, names: Names) -> dict[int, Barrier]:
    """For each dropped column that a limit bars, the first limit that does.

    ``kept`` marks the columns of an allowed subset. The columns of a group share its barrier.
    """
    by_unit: dict[int, Barrier] = {}
    outside = (rules.widths > 0) & ~kept
    for find in (_by_drift, _by_collinearity, _by_budget):
        for unit, barrier in find(rules, kept, outside, names):
            by_unit.setdefault(int(unit), barrier)
        outside[list(by_unit)] = False
    units = rules.leader.tolist()
    return {column: by_unit[unit] for column, unit in enumerate(units) if unit in by_unit}


def _by_drift(
    rules: Rules, kept: Mask, outside: Mask, names: Names
) -> Iterator[tuple[int, Barrier]]:
    drift = rules.drift
    if drift is None:
        return
    for column in np.flatnonzero(drift.is_barred & ~kept).tolist():
        unit = rules.leader[column]
        psi = float(drift.largest[column])
        subject = "drifts" if rules.widths[unit] == 1 else f"in its group, {names[column]} drifts"
        text = f"{subject} with a PSI of {above(psi, drift.limit)}, above max_drift={drift.limit:g}"
        yield unit, Barrier("max_drift", psi, None, text)


def _by_collinearity(
    rules: Rules, kept: Mask, outside: Mask, names: Names
) -> Iterator[tuple[int, Barrier]]:
    limits = rules.collinearity
    if limits is None:
        return
    units = np.flatnonzero(outside)
    for unit, strength, other, vif in zip(
        units.tolist(), *limits.additions(kept, units), strict=True
    ):
        subject = ""
        if rules.widths[unit] > 1:
            group = rules.leader == unit
            strength, first, other = limits.largest_correlation(kept | group) or (0.0, unit, unit)
            first, other = (first, other) if group[first] else (other, first)
            vif = np.fmax(limits.vifs(kept | group), 1).max()
            subject = f"in its group, {names[first]} is "
        if limits.max_correlation is not None and limits.is_too_correlated(strength):
            text = (
                f"{subject}correlated {above(strength, limits.max_correlation)} with "
                f"{names[other]}, above max_correlation={limits.max_correlation:g}"
            )
            yield unit, Barrier("max_correlation", float(strength), int(other), text)
        elif limits.max_vif is not None and limits.is_too_inflated(vif):
            text = (
                f"would make a VIF {above(vif, limits.max_vif)}, above max_vif={limits.max_vif:g}"
            )
            yield unit, Barrier("max_vif", float(vif), None, text)


def _by_budget(
    rules: Rules, kept: Mask, outside: Mask, names: Names
) -> Iterator[tuple[int, Barrier]]:
    prices = rules.price(kept) + rules.prices_to_add(kept)
    for unit in np.flatnonzero(outside & (prices > rules.max_cost)).tolist():
        text = f"would bring the cost to {prices[unit]:g}, above max_cost={rules.max_cost:g}"
        yield unit, Barrier("max_cost", float(prices[unit]), None, text)
    counts = kept.sum() + rules.widths
    for unit in np.flatnonzero(outside & (counts > rules.max_columns)).tolist():
        text = f"would make {counts[unit]} columns, above max_features={rules.max_columns}"
        yield unit, Barrier("max_features", float(counts[unit]), None, text)
