"""Which columns should I keep, and can I trust that answer?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featwalk._assessment.assess import assess
    from featwalk._assessment.slices import select_by_slice
    from featwalk._selectors import RankSelector, SubsetSelector, score_subsets

__all__ = ["RankSelector", "SubsetSelector", "assess", "score_subsets", "select_by_slice"]
_HOMES = {"assess": "_assessment.assess", "select_by_slice": "_assessment.slices"}
_MODULES = ["construction", "objectives", "rankings", "searches"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which `featwalk --help` should not wait for.
    if name in __all__:
        home = _HOMES.get(name, "_selectors")
        return getattr(import_module(f"featwalk.{home}"), name)
    if name in _MODULES:
        return import_module(f"featwalk.{name}")
    raise AttributeError(f"module 'featwalk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
