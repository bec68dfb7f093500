"""Which columns should I keep, and can I trust that answer?"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from featwalk._migrations import FormerModules

if TYPE_CHECKING:
    from featwalk._report.episodes import plot_episodes
    from featwalk._utils.checks import InputError
    from featwalk.acquisition import AcquisitionClassifier
    from featwalk.assessment._assess import assess
    from featwalk.assessment._compare import Comparison, compare
    from featwalk.assessment._result import Assessment
    from featwalk.assessment._slices import Slices, select_by_slice
    from featwalk.selectors import RankSelector, RelevanceSelector, SubsetSelector, score_subsets

__all__ = [
    "AcquisitionClassifier",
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
    "AcquisitionClassifier": "acquisition",
    "Assessment": "assessment._result",
    "Comparison": "assessment._compare",
    "InputError": "_utils.checks",
    "RankSelector": "selectors",
    "RelevanceSelector": "selectors",
    "Slices": "assessment._slices",
    "SubsetSelector": "selectors",
    "assess": "assessment._assess",
    "compare": "assessment._compare",
    "plot_episodes": "_report.episodes",
    "score_subsets": "selectors",
    "select_by_slice": "assessment._slices",
}
_PUBLIC_MODULES = ["construction", "envs", "extend", "objectives", "rankings", "searches"]

sys.meta_path.append(FormerModules())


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
