"""The adapter that gives any scikit-learn selector our internal interface."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, listing
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors._base import call_fit, estimator_of, select_without
from featwalk.selectors._interface import Selection, Selector, SelectorSettings


def as_selector(selector: Any) -> Selector:
    """Our selectors and their subclasses as they are; any other in an adapter."""
    return selector if isinstance(selector, Selector) else ForeignSelector(selector)


def check_selector(selector: Any) -> None:
    """Refuse what is no selector, or cannot be fitted afresh on other rows."""
    is_selector = hasattr(selector, "get_support") or hasattr(selector, "transform")
    if isinstance(selector, Pipeline) and hasattr(selector, "predict") and not is_selector:
        raise InputError(
            "selector is a pipeline that ends in a model. Pass pipeline[:-1], and "
            "estimator=pipeline[-1]."
        )
    if isinstance(selector, type) or not is_selector:
        raise InputError(f"selector must be a scikit-learn selector, not {selector!r}.")
    parameters = selector.get_params() if hasattr(selector, "get_params") else {}
    for part in (selector, *parameters.values()):
        if isinstance(part, FrozenEstimator) or getattr(part, "prefit", False):
            raise InputError(
                "The selector is frozen or prefit, so it has already seen the test rows, which is "
                "leakage. Pass one that can be fitted again in each fold."
            )


@dataclass(frozen=True)
class ForeignSelector(Selector):
    """Runs a selector, or a pipeline that ends in one, through its public methods."""

    selector: Any

    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        return Selection(select_without(data, left_out, self._fit))

    def _settings(self) -> SelectorSettings:
        objective = getattr(self.selector, "objective", None)
        return SelectorSettings(
            scoring=getattr(self.selector, "scoring", None),
            cv=getattr(self.selector, "cv", None),
            checkpoint=getattr(self.selector, "checkpoint", None),
            estimator=estimator_of(self.selector),
            model_objective=objective if isinstance(objective, ModelObjective) else None,
        )

    def _named_columns(self, table: Table) -> Mask:
        """A pipeline's first step may need a column of times, which looks like an identifier."""
        first = self.selector[0] if isinstance(self.selector, Pipeline) else None
        owner: Any = first if hasattr(first, "_named_columns") else super()
        named: Mask = owner._named_columns(table)
        return named

    def _fit(self, data: Dataset) -> Mask:
        selector = self.selector
        # RFECV takes groups among its **params, so its signature does not show them.
        takes_groups = has_fit_parameter(selector, "groups") or isinstance(selector, RFECV)
        takes_weights = has_fit_parameter(selector, "sample_weight")
        call_fit(selector, data, takes_groups=takes_groups, takes_weights=takes_weights)
        return support_of(selector, data.table)


def support_of(fitted: Any, table: Table) -> Mask:
    """The columns that a fitted selector keeps, in whichever of three ways it tells them."""
    if hasattr(fitted, "get_support"):
        return table.mask(fitted.get_support(), "The selector's get_support()")
    if hasattr(fitted, "support_"):
        return table.mask(fitted.support_, "The selector's support_")
    if not hasattr(fitted, "get_feature_names_out"):
        raise InputError(
            f"{type(fitted).__name__} does not say which columns it keeps. It needs get_support, "
            "support_ or get_feature_names_out."
        )
    # scikit-learn calls the columns x0, x1 and so on, unless their names are text.
    has_text_names = table.names and isinstance(table.names[0], str)
    names = (table if has_text_names else replace(table, names=None)).column_names()
    kept_names = np.asarray(fitted.get_feature_names_out(), str)
    new_names = kept_names[~np.isin(kept_names, names)].tolist()
    if new_names:
        raise InputError(
            f"{type(fitted).__name__} makes new columns, such as {listing(new_names, 2)}, so it is "
            "no selector. Cross-validate it in a Pipeline instead."
        )
    return np.isin(names, kept_names)
