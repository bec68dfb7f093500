"""Catch a ColumnTransformer that expects columns which a subset lacks or has moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import Pipeline

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, listing
from featwalk._core.table import Table

_COLUMN_FOR_COLUMN = (OneToOneFeatureMixin, SimpleImputer, KNNImputer)
_REMEDY = (
    "Choose its columns with make_column_selector or another callable, include them, "
    "or put the transformer before the selector in a Pipeline."
)


@dataclass(frozen=True)
class FixedColumns:
    named: dict[str, int]
    n_by_position: int  # Positions keep their meaning only if this many first columns stay.

    @classmethod
    def of(cls, model: Any, table: Table) -> "FixedColumns":
        parts = [model, *model.get_params().values()]
        places = {name: index for index, name in enumerate(table.names or ())}
        keys = [key for part in parts for key in _keys(part) if isinstance(key, str)]
        reaches = [_reach(key, table.n_columns) for part in _fed_raw(model) for key in _keys(part)]
        return cls({key: places[key] for key in keys if key in places}, max(reaches, default=0))

    def check(self, subset: Mask) -> None:
        if not subset.any():
            return
        if dropped := [name for name, index in self.named.items() if not subset[index]]:
            raise InputError(
                f"The objective's ColumnTransformer names {listing(dropped)}, which a subset "
                f"has dropped. {_REMEDY}"
            )
        if not subset[: self.n_by_position].all():
            raise InputError(
                "The objective's ColumnTransformer picks columns by position, and positions "
                f"shift when a subset drops a column. {_REMEDY}"
            )


def _fed_raw(part: Any) -> Iterator[Any]:
    """The parts of a model that see the subset's columns in their own places."""
    if isinstance(part, Pipeline):
        for _, step in part.steps:
            yield from _fed_raw(step)
            if hasattr(step, "fit") and not isinstance(step, _COLUMN_FOR_COLUMN):
                break
    elif isinstance(part, ColumnTransformer):
        yield part
    elif isinstance(part, list | tuple):
        for each in part:
            yield from _fed_raw(each)
    elif isinstance(part, BaseEstimator):
        yield from _fed_raw(list(part.get_params(deep=False).values()))


def _keys(part: Any) -> list[Any]:
    if not isinstance(part, ColumnTransformer):
        return []
    specs = [spec for _, _, spec in part.transformers if not callable(spec)]
    return [key for spec in specs for key in np.atleast_1d(np.asarray(spec, object))]


def _reach(key: Any, n_columns: int) -> int:
    if isinstance(key, str) or key == slice(None):
        return 0
    counts_from_start = isinstance(key, Integral) and not isinstance(key, bool) and int(key) >= 0
    return int(key) + 1 if counts_from_start else n_columns
