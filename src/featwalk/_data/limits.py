"""The reviewers' limits as the user gave them: on correlation, variance inflation and drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._data.collinearity import Collinearity
from featwalk._data.dataset import Dataset
from featwalk._data.drift import Drift
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, check_number

REVIEW_LIMITS = ("max_correlation", "max_vif", "max_drift")
UPPER_LIMITS = ("max_features", "max_cost", *REVIEW_LIMITS)  # All that may bar a column.
# Checking a subset takes time with the square of its size, or the cube. So under a limit on
# correlation it has at most this many columns, unless max_features says otherwise.
MAX_KEPT_COLUMNS = 1000


def upper_limits_of(selector: Any) -> dict[str, Any]:
    """The upper limits that a `SubsetSelector` was given, by name."""
    values = {name: getattr(selector, name, None) for name in UPPER_LIMITS}
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Limits:
    """The selector's parameters of these names."""

    max_correlation: Any = None
    max_vif: Any = None
    max_drift: Any = None
    # In a fold, chance may put the included columns over a limit that they meet on all the rows.
    # The limit then yields to them.
    is_in_fold: bool = False

    def given(self) -> list[str]:
        """Such as "max_vif=5"."""
        values = {name: getattr(self, name) for name in REVIEW_LIMITS}
        return [f"{name}={value}" for name, value in values.items() if value is not None]

    def resolve(
        self, data: Dataset | None, offered: Mask, included: Mask
    ) -> tuple[Drift | None, Collinearity | None]:
        """Check the limits against the rows and the included columns."""
        if not self.given():
            return None, None
        if data is None:
            raise InputError(f"partial_fit stores no rows, and {self.given()[0]} needs them.")
        collinearity = self._collinearity(data, included)
        return self._drift(data, offered, included), collinearity

    def _drift(self, data: Dataset, offered: Mask, included: Mask) -> Drift | None:
        if self.max_drift is None:
            return None
        check_number("max_drift", self.max_drift)
        if data.times is None:
            raise InputError("max_drift needs time (--time): a date or a number for each row.")
        drift = Drift.of(data, offered & ~(included & self.is_in_fold), float(self.max_drift))
        if (clashing := drift.is_barred & included).any():
            index = int(clashing.argmax())
            raise InputError(
                f"include holds {data.table.name(index)}, whose population stability index is "
                f"{above(drift.largest[index], drift.limit)}, but max_drift is {drift.limit:g}."
            )
        return drift

    def _collinearity(self, data: Dataset, included: Mask) -> Collinearity | None:
        max_correlation, max_vif = self.max_correlation, self.max_vif
        if max_correlation is None and max_vif is None:
            return None
        figures = Collinearity(data)
        name = data.table.name
        if max_correlation is not None:
            check_number("max_correlation", max_correlation, high=1)
            strength, first, second = figures.largest_correlation(included) or (0.0, 0, 0)
            if self.is_in_fold:
                max_correlation = max(max_correlation, strength)
            if Collinearity(data, max_correlation).is_too_correlated(strength):
                raise InputError(
                    f"include holds {name(first)} and {name(second)}, whose correlation is "
                    f"{above(strength, max_correlation)}, but max_correlation is "
                    f"{max_correlation:g}."
                )
        if max_vif is not None:
            check_number("max_vif", max_vif, low=1)
            vifs = np.fmax(figures.vifs(included), 1)
            if self.is_in_fold and np.isfinite(vifs).all():
                max_vif = max(max_vif, vifs.max())
            if Collinearity(data, None, max_vif).is_too_inflated(vifs.max()):
                raise InputError(
                    f"include holds {name(int(vifs.argmax()))}, whose variance inflation factor "
                    f"among the included columns is {above(vifs.max(), max_vif)}, but max_vif is "
                    f"{max_vif:g}."
                )
        return Collinearity(data, max_correlation, max_vif)


def above(value: float, limit: float) -> str:
    """A figure that is above a limit, with enough decimals to show it."""
    if np.isinf(value):
        return "infinite"
    decimals = next((n for n in range(2, 9) if round(value, n) > limit), 9)
    return f"{value:,.{decimals}f}"
