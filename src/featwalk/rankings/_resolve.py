"""From the ``ranking`` parameter to a ranking."""

from collections.abc import Callable
from typing import Any

from featwalk import rankings
from featwalk._catalogue import RANKINGS, classes_in
from featwalk._utils.checks import named_or_own
from featwalk.extend._protocols import Ranking

BY_NAME: dict[str, Callable[[], Ranking]] = classes_in(rankings, RANKINGS)


def resolve_ranking(ranking: Any) -> Ranking:
    """The default ranking of that name, or the user's own instance."""
    resolved: Ranking = named_or_own("ranking", ranking, BY_NAME, method="rank", example="MRMR()")
    return resolved
