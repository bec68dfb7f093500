"""From the ``search`` parameter to a search."""

from collections.abc import Callable
from typing import Any

from featwalk._core.checks import InputError, check_option
from featwalk._core.protocols import Search
from featwalk.searches import (
    ESMCRFS,
    MARFS,
    MCRFS,
    Backward,
    BestFirst,
    Exhaustive,
    Forward,
    Genetic,
    Guided,
    Random,
)

BY_NAME: dict[str, Callable[[], Search]] = {
    "guided": Guided,
    "es-mcrfs": ESMCRFS,
    "mcrfs": MCRFS,
    "marfs": MARFS,
    "genetic": Genetic,
    "forward": Forward,
    "backward": Backward,
    "best-first": BestFirst,
    "exhaustive": Exhaustive,
    "random": Random,
}


def resolve_search(search: Any) -> Search:
    if isinstance(search, str):
        check_option("search", search, BY_NAME)
        return BY_NAME[search]()
    if isinstance(search, type) or not hasattr(search, "propose"):
        raise InputError(f"search must be a name or an instance such as Guided(), not {search!r}.")
    own: Search = search
    return own
