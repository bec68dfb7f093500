"""Change how one part of a model is fitted, wherever in the model it sits."""

from collections.abc import Callable
from functools import wraps
from typing import Any

# Called as ``wrapper(method, *args, **kwargs)``, with the bound method that it replaces.
Wrapper = Callable[..., Any]


def override(estimator: Any, wrappers: dict[str, Wrapper]) -> None:
    """Wrap these methods of our copy of the estimator, in place.

    It becomes an instance of a subclass with the same name and parameters. A search or an ensemble
    around it then clones it with the wrappers, and a scorer that looks inside finds all as usual.
    """
    base = type(estimator)
    members: dict[str, Any] = {"__module__": base.__module__}
    for name, wrapper in wrappers.items():
        if hasattr(base, name):
            members[name] = _wrapped(base, name, wrapper)
    estimator.__class__ = type(base.__name__, (base,), members)


def _wrapped(base: type, name: str, wrapper: Wrapper) -> Any:
    original = getattr(base, name)

    @wraps(original)  # Meta-estimators read the signature.
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(original.__get__(self), *args, **kwargs)

    return method
