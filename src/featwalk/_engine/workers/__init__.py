"""Run work in threads, in processes or on a cluster.

Each of the three is an ``Executor``, in a module of its own. ``Workers`` chooses among them.
"""

from featwalk._engine.workers.background import as_finished, interruptibly
from featwalk._engine.workers.dispatch import Workers

__all__ = ["Workers", "as_finished", "interruptibly"]
