"""Assess a pipeline that makes new columns before it selects, by the names of those columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.table import read_table
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import seeded


@dataclass(frozen=True)
class Construction:
    """A pipeline's steps before its selector. They may see the target, so each fold fits them."""

    steps: Pipeline
    given: Dataset

    def dataset(self, train: Indices) -> Dataset:
        """All the rows, as transformed by steps that learned from ``train`` alone."""
        source = self.given.table.source
        fitted = unfitted_copy(self.steps).fit(_safe_indexing(source, train), self.given.y[train])
        table = read_table(fitted.transform(source))
        names = [str(name) for name in fitted.get_feature_names_out()]
        return replace(self.given, table=replace(table, names=names))


def find_construction(
    selector: Any, data: Dataset, left_out: Mask | None
) -> tuple[Construction, Dataset] | None:
    """With the dataset that it makes from all the rows. None if the selector makes no columns."""
    if not (isinstance(selector, Pipeline) and len(selector) > 1):
        return None
    names_its_output = all(hasattr(step, "get_feature_names_out") for _, step in selector.steps)
    if not (names_its_output and hasattr(selector[-1], "get_support")):
        return None
    if left_out is not None and left_out.any():
        data = replace(data, table=data.table.take_columns(~left_out))
    construction = Construction(seeded(selector[:-1], 0), data)
    constructed = construction.dataset(np.arange(data.n_rows))
    has_text_names = data.table.names and isinstance(data.table.names[0], str)
    given_names = (data.table if has_text_names else replace(data.table, names=None)).column_names()
    if np.isin(constructed.table.column_names(), given_names).all():
        return None
    return construction, constructed
