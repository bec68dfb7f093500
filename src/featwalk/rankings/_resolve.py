"""From the ``ranking`` parameter to a ranking."""

from collections.abc import Callable
from typing import Any

from featwalk import rankings
from featwalk._core.checks import named_or_own
from featwalk._core.protocols import Ranking

BY_NAME: dict[str, Callable[[], Ranking]] = {
    "pearson": rankings.Pearson,
    "f-score": rankings.FScore,
    "mutual-info": rankings.MutualInfo,
    "info-gain": rankings.InfoGain,
    "gain-ratio": rankings.GainRatio,
    "symmetrical-uncertainty": rankings.SymmetricalUncertainty,
    "relieff": rankings.ReliefF,
    "mrmr": rankings.MRMR,
    "fcbf": rankings.FCBF,
    "lasso": rankings.Lasso,
    "forest": rankings.ForestImportance,
    "rfe": rankings.RFE,
}


def resolve_ranking(ranking: Any) -> Ranking:
    """The default ranking of that name, or the user's own instance."""
    resolved: Ranking = named_or_own("ranking", ranking, BY_NAME, method="rank", example="MRMR()")
    return resolved
