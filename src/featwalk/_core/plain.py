"""Turn results into data that ``json.dumps`` takes."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """JSON has neither NaN nor NumPy's types. NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
