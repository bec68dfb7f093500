"""Compute stored features on their own training rows, as ``fit_transform`` did."""

from typing import Any

import numpy as np

from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, listing
from featwalk.construction._features import FeatureSet
from featwalk.construction._search import FeatureSearch
from featwalk.construction._values import Learning


def out_of_fold(
    search: FeatureSearch, features: FeatureSet, X: Any, y: Any, **by_row: Any
) -> dict[str, Floats]:
    """The new features. ``search`` is unfitted, and has the first one's settings and seed."""
    table, plan = search._planned(X, y, **by_row)
    averaged = {node.value[0] for node in features._nodes(("group_mean",))}
    if absent := sorted(averaged - set(table.column_names())):
        raise InputError(
            f"These are the training rows, whose out-of-fold features need {listing(absent)} too. "
            "Give the table with all its columns."
        )
    data = plan.data
    rows = np.arange(data.n_rows)
    source = Learning(table, features.order, data, data.given_rows, rows, search.random_state)
    return features.values(source)
