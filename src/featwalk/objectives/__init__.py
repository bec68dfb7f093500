"""Objectives score subsets of columns. A scikit-learn estimator serves as one too."""

from featwalk.objectives._cfs import CFS
from featwalk.objectives._consistency import Consistency
from featwalk.objectives._forest import Forest

__all__ = ["CFS", "Consistency", "Forest"]
