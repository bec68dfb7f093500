"""Write your own search, objective or ranking: the stable protocols, their types, and checks."""

from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import Objective, Ranking, Search
from featwalk._core.trial import Choice, Outcome, Status, Trial
from featwalk.extend._objective import check_objective
from featwalk.extend._ranking import check_ranking
from featwalk.extend._search import check_search

__all__ = [
    "Choice",
    "Objective",
    "Outcome",
    "Problem",
    "Ranking",
    "Scale",
    "Search",
    "Status",
    "Trial",
    "check_objective",
    "check_ranking",
    "check_search",
]
