"""From the ``search`` parameter to a search."""

from collections.abc import Callable
from typing import Any

from featwalk._core.checks import named_or_own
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
    """The default search of that name, or the user's own instance."""
    resolved: Search = named_or_own("search", search, BY_NAME, method="propose", example="Guided()")
    return resolved
