"""From the ``ranking`` parameter to a ranking."""

from collections.abc import Callable
from typing import Any

from featwalk import rankings
from featwalk._core.checks import InputError, check_option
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
    if isinstance(ranking, str):
        check_option("ranking", ranking, BY_NAME)
        return BY_NAME[ranking]()
    if isinstance(ranking, type) or not hasattr(ranking, "rank"):
        raise InputError(f"ranking must be a name or an instance such as MRMR(), not {ranking!r}.")
    own: Ranking = ranking
    return own
