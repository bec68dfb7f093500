"""Give a ranking of one target its form for several."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._utils.arrays import Floats
from featwalk.extend._protocols import RankingContext

Rank = TypeVar("Rank", bound=Callable[[Any, Dataset, RankingContext], Floats])


def for_each_target(combine: Callable[..., Any]) -> Callable[[Rank], Rank]:
    """Decorate ``rank``, so that it scores for each target that varies, and combines the scores."""

    def decorate(rank: Rank) -> Rank:
        @wraps(rank)
        def rank_for_each(self: Any, data: Dataset, context: RankingContext) -> Floats:
            if len(data.target.parts) == 1:
                return rank(self, data, context)
            parts = [part for part in data.target.parts if not part.is_constant()]
            scores = [rank(self, replace(data, target=part), context) for part in parts]
            return np.asarray(combine(scores, axis=0))

        return cast(Rank, rank_for_each)

    return decorate
