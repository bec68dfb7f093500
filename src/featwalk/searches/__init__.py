"""Searches propose subsets. Pass one as ``search`` to change its settings.

They are written on `featwalk.extend`, as your own would be. The stages of `Guided` are here too.
"""

from featwalk.searches._agents.marfs import MARFS
from featwalk.searches._agents.mcrfs import ESMCRFS, MCRFS
from featwalk.searches._baselines import Exhaustive, Random
from featwalk.searches._genetic import Genetic
from featwalk.searches._guided import (
    Agent,
    BestRanking,
    Eliminate,
    Guided,
    HeldOutSize,
    Prune,
    Restore,
    Swap,
)
from featwalk.searches._sequential import Backward, BestFirst, Forward

__all__ = [
    "ESMCRFS",
    "MARFS",
    "MCRFS",
    "Agent",
    "Backward",
    "BestFirst",
    "BestRanking",
    "Eliminate",
    "Exhaustive",
    "Forward",
    "Genetic",
    "Guided",
    "HeldOutSize",
    "Prune",
    "Random",
    "Restore",
    "Swap",
]
