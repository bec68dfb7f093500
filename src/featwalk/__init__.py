"""Which columns should I keep, and can I trust that answer?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featwalk._assessment.assess import assess
    from featwalk._assessment.compare import compare
    from featwalk._assessment.slices import Slices, select_by_slice
    from featwalk._core.checks import InputError
    from featwalk._report.assessment import Assessment
    from featwalk._report.comparison import Comparison
    from featwalk._report.episodes import plot_episodes
    from featwalk._selectors import RankSelector, RelevanceSelector, SubsetSelector, score_subsets

__all__ = [
    "Assessment",
    "Comparison",
    "InputError",
    "RankSelector",
    "RelevanceSelector",
    "Slices",
    "SubsetSelector",
    "assess",
    "compare",
    "plot_episodes",
    "score_subsets",
    "select_by_slice",
]
# The module that defines each public name.
_DEFINED_IN = {
    "Assessment": "_report.assessment",
    "Comparison": "_report.comparison",
    "InputError": "_core.checks",
    "RankSelector": "_selectors",
    "RelevanceSelector": "_selectors",
    "Slices": "_assessment.slices",
    "SubsetSelector": "_selectors",
    "assess": "_assessment.assess",
    "compare": "_assessment.compare",
    "plot_episodes": "_report.episodes",
    "score_subsets": "_selectors",
    "select_by_slice": "_assessment.slices",
}
_PUBLIC_MODULES = ["construction", "envs", "extend", "objectives", "rankings", "searches"]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used.

    scikit-learn takes a second to import, which ``featwalk --help`` should not wait for.
    """
    if name in _DEFINED_IN:
        return getattr(import_module(f"featwalk.{_DEFINED_IN[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("featwalk")
    if name in _PUBLIC_MODULES:
        return import_module(f"featwalk.{name}")
    raise AttributeError(f"module 'featwalk' has no attribute {name!r}")


def __dir__() -> list[str]:
    # Tools get every name that is listed here, and envs needs an optional package.
    return [*__all__, *(module for module in _PUBLIC_MODULES if module != "envs")]
