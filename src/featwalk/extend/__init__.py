"""Write your own search, objective, model or ranking: the protocols, their types, and checks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from featwalk._utils.checks import InputError
from featwalk.extend._elimination import Elimination
from featwalk.extend._model import Fit, Model
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._protocols import Objective, Ranking, Search, validate_parameter
from featwalk.extend._trial import Choice, Outcome, Scored, Status, Trial

if TYPE_CHECKING:
    from featwalk.extend._checks.model import check_model
    from featwalk.extend._checks.objective import check_objective
    from featwalk.extend._checks.ranking import check_ranking
    from featwalk.extend._checks.search import check_search

__all__ = [
    "Choice",
    "Elimination",
    "Fit",
    "InputError",
    "Model",
    "Objective",
    "Outcome",
    "Problem",
    "Ranking",
    "Scale",
    "Scored",
    "Search",
    "Status",
    "Trial",
    "check_model",
    "check_objective",
    "check_ranking",
    "check_search",
    "validate_parameter",
]


def __getattr__(name: str) -> Any:
    """Import a check when it is first used. It runs a selector, which is built on this package."""
    if name in __all__:
        return getattr(import_module(f"{__name__}._checks.{name.removeprefix('check_')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
