"""Names for type annotations: arrays, a search's steps, and the objects that featwalk passes in."""

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.deadline import Deadline
from featwalk.extend._model import FitRequest
from featwalk.extend._problem import Advising
from featwalk.extend._protocols import RankingContext, Scorer, ScoringConfig
from featwalk.extend._trial import Steps

__all__ = [
    "Advising",
    "Dataset",
    "Deadline",
    "FitRequest",
    "Floats",
    "Indices",
    "Mask",
    "RankingContext",
    "Scorer",
    "ScoringConfig",
    "Steps",
    "Table",
]
