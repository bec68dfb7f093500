"""The three selectors and ``score_subsets``, which wire the lower layers together."""

from featwalk.selectors._rank import RankSelector
from featwalk.selectors._relevance import RelevanceSelector
from featwalk.selectors._scores import score_subsets
from featwalk.selectors._subset import SubsetSelector

__all__ = ["RankSelector", "RelevanceSelector", "SubsetSelector", "score_subsets"]
