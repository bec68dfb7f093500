"""Give a transformer's result the form that scikit-learn's ``set_output`` asks for."""

from typing import Any

import narwhals.stable.v2 as nw
from sklearn import get_config


def requested_output(estimator: Any) -> str:
    """One of "default", "pandas" and "polars"."""
    # scikit-learn has no public way to read what set_output was told.
    own = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return str(own or get_config()["transform_output"])


def output_frame(estimator: Any, frame: Any) -> Any:
    """Convert a data frame to pandas if that is asked for, so that each column keeps its type.

    scikit-learn's own conversion turns a polars frame into objects, and fails on an Arrow table.
    It does convert rightly to polars.
    """
    if requested_output(estimator) != "pandas":
        return frame
    return nw.from_native(frame, eager_only=True).to_pandas()
