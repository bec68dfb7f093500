"""Steps that our selectors share with the adapter for other people's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from featwalk._core.arrays import Mask
from featwalk._core.checks import listing
from featwalk._core.dataset import Dataset
from featwalk._core.doubts import warn
from featwalk._core.estimators import estimators_in, is_search
from featwalk._core.fit_params import requested_by


def select_without(data: Dataset, left_out: Mask | None, select: Callable[[Dataset], Mask]) -> Mask:
    """Show ``select`` all but the left-out columns. Return its choice among all the columns."""
    if left_out is None or not left_out.any():
        return select(data)
    support = np.zeros(len(left_out), bool)
    support[~left_out] = select(replace(data, table=data.table.take_columns(~left_out)))
    return support


def hold_to_dataset(selector: Any, data: Dataset) -> None:
    """Set the selector to what was decided on the whole table, before it is shown a part of it.

    A few rows could suggest another task, and indices shift when a column is left out.
    """
    if hasattr(selector, "task"):
        selector.task = data.task
    named = getattr(selector, "categorical_features", None)
    if np.iterable(named) and not isinstance(named, str):
        selector.categorical_features = data.table.categorical


def check_fit_params(fit_params: dict[str, Any], *estimators: Any, scoring: Any = None) -> None:
    """Refuse parameters that the scorer does not request, if none of these is a user's model."""
    for_scorer = requested_by(scoring, "score").values()
    unexpected = [key for key in fit_params if key not in for_scorer]
    if unexpected and not any(hasattr(estimator, "fit") for estimator in estimators):
        raise TypeError(
            f"Got the unexpected keyword argument {listing(unexpected)}. Fit parameters go to "
            "your own model, and none was given."
        )


def call_fit(
    selector: Any,
    data: Dataset,
    *,
    takes_groups: bool,
    takes_weights: bool,
    takes_fit_params: bool = False,
) -> None:
    """Call the selector's public ``fit`` on the user's own X."""
    arguments = data.fit_params.as_arguments() if takes_fit_params else {}
    if data.groups is not None and takes_groups:
        arguments["groups"] = data.groups
    if data.sample_weight is not None and takes_weights:
        arguments["sample_weight"] = data.sample_weight
    elif data.sample_weight is not None:
        warn(
            "weights_unused",
            f"{type(selector).__name__} takes no sample_weight, so only the judge uses it.",
        )
    selector.fit(data.table.source, data.y, **arguments)


def estimator_of(selector: Any) -> Any:
    """The scikit-learn model that the selector or its ranking holds, or None."""
    for holder in (selector, getattr(selector, "ranking", None)):
        for name in ("objective", "estimator"):
            candidate = getattr(holder, name, None)
            # A search with refit=False has no predict, but is refitted in our copy.
            if hasattr(candidate, "predict") or any(map(is_search, estimators_in(candidate))):
                return candidate
    return None
