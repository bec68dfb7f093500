"""Write your own search, objective or ranking: the stable protocols, their types, and checks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from featwalk.extend._problem import Problem, Scale
from featwalk.extend._protocols import Objective, Ranking, Search
from featwalk.extend._trial import Choice, Outcome, Status, Trial

if TYPE_CHECKING:
    from featwalk.extend._checks.objective import check_objective
    from featwalk.extend._checks.ranking import check_ranking
    from featwalk.extend._checks.search import check_search

__all__ = [
    "Choice",
    "Objective",
    "Outcome",
    "Problem",
    "Ranking",
    "Scale",
    "Search",
    "Status",
    "Trial",
    "check_objective",
    "check_ranking",
    "check_search",
]


def __getattr__(name: str) -> Any:
    """Import a check when it is first used. It runs a selector, which is built on this package."""
    if name in __all__:
        return getattr(import_module(f"{__name__}._checks.{name.removeprefix('check_')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
