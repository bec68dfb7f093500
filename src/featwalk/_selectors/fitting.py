"""Steps that our selectors share with the adapter for other people's."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count, listing
from featwalk._core.constraints import Constraints
from featwalk._core.dataset import Dataset
from featwalk._core.doubts import warn
from featwalk._core.estimators import estimators_in, is_search
from featwalk._core.fit_params import requested_by
from featwalk._core.folds import make_folds
from featwalk._core.task import SURVIVAL
from featwalk._relevance.censoring import predict_only_censoring


def select_without(data: Dataset, left_out: Mask | None, select: Callable[[Dataset], Mask]) -> Mask:
    """Show ``select`` all but the left-out columns. Return its choice among all the columns."""
    if left_out is None or not left_out.any():
        return select(data)
    support = np.zeros(len(left_out), bool)
    support[~left_out] = select(replace(data, table=data.table.take_columns(~left_out)))
    return support


def with_censoring_left_out(
    data: Dataset, left_out: Mask | None, constraints: Constraints
) -> Mask | None:
    """Add to the left-out columns those that would mislead a model of censored times.

    None is added that the user's constraints name, or that ``min_features`` needs.
    """
    if data.task != SURVIVAL:
        return left_out
    offered = ~constraints.units(data.table).is_excluded
    if left_out is not None:
        offered &= ~left_out
    found = predict_only_censoring(data, offered) & constraints.unmentioned(data.table)
    check_count("min_features", constraints.min_features)
    if not found.any() or np.sum(offered & ~found) < constraints.min_features:
        return left_out
    warn(
        "censoring",
        f"Left out {listing(data.table.column_names()[found].tolist())}, which predicts who is "
        "censored, and adds nothing on the event. Name it in include to keep it.",
    )
    return found if left_out is None else left_out | found


def with_inner_requests(request: Any, scoring: Any, estimator: Any) -> Any:
    """The selector's metadata request, which also asks for what its scorer and its model do.

    A pipeline or a search then routes that to the selector's ``fit``.
    """
    request = deepcopy(request)
    for inner in (requested_by(scoring, "score"), requested_by(estimator, "fit")):
        for key in inner.values():
            if request.fit.requests.get(key) is None:
                request.fit.add_request(param=key, alias=True)
    return request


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
    takes_time: bool = False,
    takes_fit_params: bool = False,
) -> None:
    """Call the selector's public ``fit`` on the user's own X."""
    if isinstance(getattr(selector, "cv", None), list | tuple):  # It counts all the user's rows.
        selector.cv = make_folds(data, selector.cv, seed=0)
    arguments = data.fit_params.as_arguments() if takes_fit_params else {}
    if data.groups is not None and takes_groups:
        arguments["groups"] = data.groups
    if data.times is not None and takes_time:
        arguments["time"] = data.times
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
