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
    return with_narrow_integers(nw.from_native(frame, eager_only=True)).to_pandas()


def with_narrow_integers(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """NumPy and pandas lack integers of 128 bits. They get 64, or are floats if they need more."""
    if not frame.implementation.is_polars():
        return frame
    for name, dtype in frame.schema.items():
        if dtype in (nw.Int128, nw.UInt128):
            fits = (frame[name].cast(nw.Float64).abs() < 2.0**63).all()
            frame = frame.with_columns(frame[name].cast(nw.Int64 if fits else nw.Float64))
    return frame
