"""The default search. Start at `search`, whose ``Guided.propose`` runs the stages in turn.

It imports only the public names of `featwalk.extend`, so this folder also works in another package.

A *loss* is a share of the null model's. A *lead* is one subset's saving in penalised loss over
another's, in paired standard errors. *Effort* is a share of a model's usual work. Each stage holds
its own constants, which were set on the tuning tables of ``benchmarks/contest``.
"""

from .agent import Agent
from .rank import Eliminate
from .refine import Prune, Restore, Swap
from .search import Guided
from .size import HeldOutSize
from .start import BestRanking

__all__ = ["Agent", "BestRanking", "Eliminate", "Guided", "HeldOutSize", "Prune", "Restore", "Swap"]
