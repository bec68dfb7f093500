"""The public selectors, which wire searches, objectives, rankings and the engine."""

from featwalk._selectors.rank import RankSelector
from featwalk._selectors.scores import score_subsets
from featwalk._selectors.subset import SubsetSelector

__all__ = ["RankSelector", "SubsetSelector", "score_subsets"]
