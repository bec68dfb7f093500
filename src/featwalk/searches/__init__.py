"""Searches propose subsets. Pass one as ``search`` to change its settings."""

from featwalk.searches._guided import Guided
from featwalk.searches._mcrfs import ESMCRFS
from featwalk.searches._random import Random

__all__ = ["ESMCRFS", "Guided", "Random"]
