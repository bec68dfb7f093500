"""Searches propose subsets. Pass one as ``search`` to change its settings."""

from featwalk import _catalogue
from featwalk.searches._agents.marfs import MARFS as MARFS
from featwalk.searches._agents.mcrfs import ESMCRFS as ESMCRFS
from featwalk.searches._agents.mcrfs import MCRFS as MCRFS
from featwalk.searches._baselines import Exhaustive as Exhaustive
from featwalk.searches._baselines import Random as Random
from featwalk.searches._genetic import Genetic as Genetic
from featwalk.searches._guided import Guided as Guided
from featwalk.searches._sequential import Backward as Backward
from featwalk.searches._sequential import BestFirst as BestFirst
from featwalk.searches._sequential import Forward as Forward

__all__ = sorted(_catalogue.SEARCHES.values())
