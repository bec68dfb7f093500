"""Objectives score subsets of columns. A scikit-learn estimator serves as one too."""

from featwalk import _catalogue
from featwalk.objectives._boosting import Boosting as Boosting
from featwalk.objectives._filters import CFS as CFS
from featwalk.objectives._filters import Consistency as Consistency
from featwalk.objectives._forest import Forest as Forest
from featwalk.objectives._linear import Linear as Linear

__all__ = sorted(_catalogue.OBJECTIVES.values())
