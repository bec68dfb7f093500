"""The three selectors and ``score_subsets``, which wire the lower layers together."""

from featwalk._selectors.rank import RankSelector
from featwalk._selectors.relevance import RelevanceSelector
from featwalk._selectors.scores import score_subsets
from featwalk._selectors.subset import SubsetSelector

__all__ = ["RankSelector", "RelevanceSelector", "SubsetSelector", "score_subsets"]
