"""Searches propose subsets. Pass one as ``search`` to change its settings."""

from featwalk.searches._best_first import BestFirst
from featwalk.searches._exhaustive import Exhaustive
from featwalk.searches._genetic import Genetic
from featwalk.searches._guided import Guided
from featwalk.searches._marfs import MARFS
from featwalk.searches._mcrfs import ESMCRFS, MCRFS
from featwalk.searches._random import Random
from featwalk.searches._sequential import Backward, Forward

__all__ = [
    "ESMCRFS",
    "MARFS",
    "MCRFS",
    "Backward",
    "BestFirst",
    "Exhaustive",
    "Forward",
    "Genetic",
    "Guided",
    "Random",
]
