"""What both selectors owe scikit-learn: transform, and tags."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from featwalk._core.columns import check_columns


def keep_columns(selector: Any, X: Any, plain_transform: Callable[[Any], Any]) -> Any:
    check_is_fitted(selector, "support_")
    if not nw.dependencies.is_into_dataframe(X):
        return plain_transform(X)
    check_columns(selector, X)
    # Cut first: the dropped columns' dtypes should have no say in the result's.
    kept = nw.from_native(X, eager_only=True)[:, np.flatnonzero(selector.support_).tolist()]
    return kept.to_native() if _wants_frame(selector) else kept.to_numpy()


def tagged(tags: Any) -> Any:
    tags.target_tags.required = True
    tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags


def _wants_frame(selector: Any) -> bool:
    # scikit-learn has no public way to read what set_output was told.
    wanted = getattr(selector, "_sklearn_output_config", {}).get("transform")
    return bool((wanted or get_config()["transform_output"]) != "default")
