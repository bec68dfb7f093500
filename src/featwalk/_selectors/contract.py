"""What both selectors owe scikit-learn: transform, and tags."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from featwalk._core.columns import check_columns, wants_frame


def keep_columns(selector: Any, X: Any, plain_transform: Callable[[Any], Any]) -> Any:
    check_is_fitted(selector, "support_")
    if not nw.dependencies.is_into_dataframe(X):
        return plain_transform(X)
    check_columns(selector, X)
    # Cut first: the dropped columns' dtypes should have no say in the result's.
    kept = nw.from_native(X, eager_only=True)[:, np.flatnonzero(selector.support_).tolist()]
    return kept.to_native() if wants_frame(selector) else kept.to_numpy()


def tagged(tags: Any) -> Any:
    tags.target_tags.required = True
    tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags
