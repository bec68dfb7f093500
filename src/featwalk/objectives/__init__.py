"""Objectives score subsets of columns. A scikit-learn estimator serves as one too."""

from featwalk.objectives._boosting import Boosting
from featwalk.objectives._cfs import CFS
from featwalk.objectives._consistency import Consistency
from featwalk.objectives._forest import Forest
from featwalk.objectives._linear import Linear

__all__ = ["CFS", "Boosting", "Consistency", "Forest", "Linear"]
