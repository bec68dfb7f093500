"""Rankings score each column. Pass one as ``ranking`` to change its settings."""

from featwalk import _catalogue
from featwalk.rankings._embedded import RFE as RFE
from featwalk.rankings._embedded import ForestImportance as ForestImportance
from featwalk.rankings._information import FCBF as FCBF
from featwalk.rankings._information import MRMR as MRMR
from featwalk.rankings._information import GainRatio as GainRatio
from featwalk.rankings._information import InfoGain as InfoGain
from featwalk.rankings._information import MutualInfo as MutualInfo
from featwalk.rankings._information import SymmetricalUncertainty as SymmetricalUncertainty
from featwalk.rankings._linear import FScore as FScore
from featwalk.rankings._linear import Lasso as Lasso
from featwalk.rankings._linear import Pearson as Pearson
from featwalk.rankings._relieff import ReliefF as ReliefF

__all__ = sorted(_catalogue.RANKINGS.values())
