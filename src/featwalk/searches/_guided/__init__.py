"""The default search, one stage to a file. `search` runs them, and `settings` tunes them.

1. `eliminate` ranks the columns by backward elimination inside each fold.
2. `size` reads from the folds' held-out losses how many to keep.
3. `start` lets other advisors propose that many, and the objective choose among them.
4. `learn` trains the `agent` to improve on that start.
5. `refine` swaps columns if a limit on the size binds, and otherwise drops unused or spare ones.
"""

from featwalk.searches._guided.search import Guided

__all__ = ["Guided"]
