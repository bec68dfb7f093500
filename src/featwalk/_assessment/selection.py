"""Run any selector, ours or not, on some rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, listing
from featwalk._core.dataset import Dataset
from featwalk._core.table import Table
from featwalk._engine.engine import Progress
from featwalk._selectors import RankSelector, SubsetSelector

Caught = list[tuple[str, type[Warning]]]


def check_selector(selector: Any) -> None:
    is_selector = hasattr(selector, "get_support") or hasattr(selector, "transform")
    if isinstance(selector, type) or not is_selector:
        raise InputError(f"selector must be a scikit-learn selector, not {selector!r}.")
    parts = [selector, *(selector.get_params().values() if hasattr(selector, "get_params") else ())]
    if any(isinstance(each, FrozenEstimator) or getattr(each, "prefit", False) for each in parts):
        raise InputError(
            "The selector is frozen or prefit, so it has seen the rows that would judge it. "
            "Pass one that can be fitted again in each fold."
        )


def is_unfinished(fitted: Any) -> bool:
    return getattr(fitted, "stop_reason_", None) == "max_time"


def is_ours(selector: Any) -> bool:
    """A subclass is not, since it may have a fit of its own."""
    return type(selector) in (SubsetSelector, RankSelector)


def own_model(selector: Any) -> Any:
    holders = selector, getattr(selector, "ranking", None)
    models = (getattr(each, name, None) for each in holders for name in ("objective", "estimator"))
    return next((each for each in models if hasattr(each, "predict")), None)


def select(
    selector: Any, data: Dataset, left_out: Mask, progress: Progress | None = None
) -> tuple[Mask, Any]:
    """Return the kept columns, and the copy of the selector that chose them."""
    if data.target.is_constant():
        raise InputError("The target has one value only in the training rows of a fold.")
    fitted, support = clone(selector), np.zeros(len(left_out), bool)
    if type(fitted) is SubsetSelector:
        fitted._select(data, left_out=left_out, progress=progress).raise_if_interrupted()
        return fitted.support_, fitted
    data = replace(data, table=data.table.take_columns(~left_out)) if left_out.any() else data
    if type(fitted) is RankSelector:
        fitted._select(data)
    else:
        fitted.fit(data.table.source, data.y, **_extras(fitted, data))
    support[~left_out] = support_of(fitted, data.table)
    return support, fitted


def support_of(fitted: Any, table: Table) -> Mask:
    if hasattr(fitted, "get_support"):
        return table.mask(fitted.get_support(), "The selector's get_support()")
    if hasattr(fitted, "support_"):
        return table.mask(fitted.support_, "The selector's support_")
    if not hasattr(fitted, "get_feature_names_out"):
        raise InputError(
            f"{type(fitted).__name__} does not say which columns it keeps. It needs get_support, "
            "support_ or get_feature_names_out."
        )
    is_named = table.names and isinstance(table.names[0], str)
    names = table.column_names() if is_named else replace(table, names=None).column_names()
    kept = np.asarray(fitted.get_feature_names_out(), str)
    if made := kept[~np.isin(kept, names)].tolist():
        raise InputError(
            f"{type(fitted).__name__} makes new columns, such as {listing(made, 2)}, so it is no "
            "selector. Cross-validate it in a Pipeline instead."
        )
    return np.isin(names, kept)


def _extras(selector: Any, data: Dataset) -> dict[str, Any]:
    extras = {}
    for name, values in (("groups", data.groups), ("sample_weight", data.sample_weight)):
        takes_it = has_fit_parameter(selector, name)
        if values is None:
            continue
        if takes_it or (name == "groups" and isinstance(selector, RFECV)):
            extras[name] = values
        elif name == "sample_weight":
            warnings.warn(
                f"{type(selector).__name__} takes no sample_weight, so only the judge uses it.",
                stacklevel=2,
            )
    return extras


@contextmanager
def catching_warnings() -> Iterator[Caught]:
    """As plain values, which can come back from another process. The list fills at the end."""
    distinct: Caught = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*rare classes")  # A share of the rows often has.
        yield distinct
    distinct.extend({str(each.message): each.category for each in caught}.items())


def warn_once(caught: Caught) -> None:
    for message, category in dict(caught).items():
        warnings.warn(message, category, stacklevel=4)
