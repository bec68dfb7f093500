"""From the ``search`` parameter to a search."""

from collections.abc import Callable
from typing import Any

from featwalk import searches
from featwalk._catalogue import SEARCHES, classes_in
from featwalk._utils.checks import named_or_own
from featwalk.extend._protocols import Search

BY_NAME: dict[str, Callable[[], Search]] = classes_in(searches, SEARCHES)


def resolve_search(search: Any) -> Search:
    """The default search of that name, or the user's own instance."""
    resolved: Search = named_or_own("search", search, BY_NAME, method="propose", example="Guided()")
    return resolved
