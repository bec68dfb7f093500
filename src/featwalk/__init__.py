"""Which columns should I keep, and can I trust that answer?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featwalk._selectors import SubsetSelector, score_subsets

__all__ = ["SubsetSelector", "score_subsets"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which `featwalk --help` should not wait for.
    if name in __all__:
        return getattr(import_module("featwalk._selectors"), name)
    if name in ("objectives", "searches"):
        return import_module(f"featwalk.{name}")
    raise AttributeError(f"module 'featwalk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "objectives", "searches"]
