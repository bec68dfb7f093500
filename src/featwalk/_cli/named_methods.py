"""From the names after ``featwalk compare --method`` to selectors."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from featwalk._catalogue import RANKINGS, SEARCHES
from featwalk._utils.checks import InputError, check_option
from featwalk.selectors import RankSelector, SubsetSelector

DEFAULT_METHODS = ["guided", "rfe", "mrmr", "mutual-info", "lasso"]
FILTERS = ("cfs", "consistency")


def methods_by_name(texts: list[str]) -> dict[str, Any]:
    """Each is a built-in's name, or the user's own object. A text may hold several, with commas."""
    methods = {}
    for name in (name.strip() for text in texts for name in text.split(",")):
        if ":" in name:
            methods[name] = _own_method(name)
        else:
            check_option("--method (if not module:Name)", name, [*SEARCHES, *FILTERS, *RANKINGS])
            methods[name] = name
    return methods


def selector_for(method: Any, objective: Any, flags: dict[str, Any], shared: dict[str, Any]) -> Any:
    is_ranking = method in RANKINGS if isinstance(method, str) else hasattr(method, "rank")
    if is_ranking:
        return RankSelector(method, k=flags["k"], **shared)
    limits = {name: flags[name] for name in ("max_features", "max_evals", "max_time")}
    if method in FILTERS:
        return SubsetSelector(method, search="best-first", **limits, **shared)
    return SubsetSelector(objective, search=method, scoring=flags["scoring"], **limits, **shared)


def _own_method(name: str) -> Any:
    """Import a search or a ranking: an instance, or a class that needs no arguments."""
    module, _, attribute = name.rpartition(":")
    # As `python -m` would, but last, so that no file here can take an installed package's place.
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
        method = found() if isinstance(found, type) else found
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot load --method {name}: {error}. Name a module in this folder or an installed "
            "one, and in it an instance, or a class that needs no arguments."
        ) from None
    if not hasattr(method, "propose") and not hasattr(method, "rank"):
        raise InputError(f"--method {name} has no method propose, as a search has, nor rank.")
    return method
