"""The selector's ``limits_``: how the kept columns stand against the limits, and what they cost."""

from typing import Any

import numpy as np

from featwalk._data.barriers import barriers
from featwalk._data.collinearity import Collinearity
from featwalk._data.dataset import Dataset
from featwalk._data.drift import drift_by_period
from featwalk._data.limits import MAX_KEPT_COLUMNS, REVIEW_LIMITS
from featwalk._data.rules import Rules
from featwalk._data.table import Table
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import listing, warn


def limits_of(
    rules: Rules, kept: Mask, table: Table, data: Dataset | None, offered: Mask
) -> dict[str, Any] | None:
    """Plain data, or None if there is no limit and no price. Without rows it has no figures."""
    if rules.prices is None and rules.collinearity is None and rules.drift is None:
        return None
    names = table.column_names().tolist()
    found: dict[str, Any] = {"correlation": None, "vif": {}, "drift": None}
    if data is not None and (rules.collinearity or kept.sum() <= MAX_KEPT_COLUMNS):
        figures = rules.collinearity or Collinearity(data)
        if pair := figures.largest_correlation(kept):
            found["correlation"] = {"largest": pair[0], "columns": [names[i] for i in pair[1:]]}
        vifs = figures.vifs(kept)
        found["vif"] = {
            names[index]: float(vifs[index]) if np.isfinite(vifs[index]) else None
            for index in np.flatnonzero(~np.isnan(vifs))
        }
    if data is not None and data.times is not None:
        kept_names = [names[index] for index in np.flatnonzero(kept)]
        found["drift"] = dict(zip(kept_names, drift_by_period(data, kept).tolist(), strict=True))
    return found | {
        "cost": None if rules.prices is None else rules.prices.of(kept),
        "sources": [] if rules.prices is None else rules.prices.bought(kept),
        "barred": {
            names[index]: {"limit": barrier.limit, "reason": barrier.text}
            for index, barrier in barriers(rules, kept, names).items()
            if offered[index] and barrier.limit in REVIEW_LIMITS
        },
    }


def warn_of_limits(rules: Rules, kept: Mask, table: Table, offered: Mask) -> None:
    """Say what no subset could have held, and where the rows were too few to apply a limit."""
    if rules.drift is None and rules.collinearity is None:
        return
    names = table.column_names()
    if (drift := rules.drift) and drift.is_barred.any():
        warn(
            "drift_barred",
            f"max_drift={drift.limit:g} bars {listing(names[drift.is_barred].tolist())}, whose "
            "distribution changes over time.",
        )
    if drift and (unproven := kept & (drift.largest > drift.limit)).any():
        warn(
            "drift_few_rows",
            f"Kept {listing(names[unproven].tolist())} with a population stability index above "
            f"max_drift={drift.limit:g}, since with so few rows or groups in a period, sampling "
            "noise alone could explain it.",
        )
    if limits := rules.collinearity:
        groups = np.flatnonzero((rules.widths > 1) & offered & ~rules.candidates)
        if broken := [
            str(names[unit]) for unit in groups if not limits.allows(rules.leader == unit)
        ]:
            warn(
                "group_barred",
                f"The group of {listing(broken)} in feature_groups cannot be kept, since its own "
                "columns break max_correlation or max_vif. If they encode one category, leave one "
                "of them out, or give the category as a single column.",
            )
