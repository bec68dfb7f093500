"""Rankings score each column. Pass one as ``ranking`` to change its settings."""

from featwalk.rankings._embedded import RFE, ForestImportance
from featwalk.rankings._information import (
    FCBF,
    MRMR,
    GainRatio,
    InfoGain,
    MutualInfo,
    SymmetricalUncertainty,
)
from featwalk.rankings._linear import FScore, Lasso, Pearson
from featwalk.rankings._relieff import ReliefF

__all__ = [
    "FCBF",
    "MRMR",
    "RFE",
    "FScore",
    "ForestImportance",
    "GainRatio",
    "InfoGain",
    "Lasso",
    "MutualInfo",
    "Pearson",
    "ReliefF",
    "SymmetricalUncertainty",
]
