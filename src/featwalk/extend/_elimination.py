"""The loop of backward elimination, for any model and any schedule of sizes."""

from collections.abc import Iterable, Iterator

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask


class Elimination:
    """Backward elimination: fit, drop the least important columns, and repeat.

    Iterate over it for each round's subset, and call `update` with that subset's importances.

    Parameters
    ----------
    columns : ndarray of bool
        The columns to start from.
    sizes : iterable of int
        How many are left in each round, descending.

    Attributes
    ----------
    order : ndarray of int
        The columns from the best down: by the rounds that they lasted, then by importance.

    References
    ----------
    Guyon, Weston, Barnhill and Vapnik (2002). Gene selection for cancer classification using
    support vector machines. Machine Learning 46.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk.extend import Elimination
    >>> weights = np.array([0.1, 0.7, 0.4, 0.2])
    >>> path = Elimination(np.ones(4, bool), sizes=[4, 2])
    >>> for subset in path:
    ...     path.update(weights[subset])
    >>> path.order
    array([1, 2, 3, 0])
    """

    def __init__(self, columns: Mask, sizes: Iterable[int]) -> None:
        self.order: Indices = np.flatnonzero(columns)
        self._n_columns = len(columns)
        self._sizes = sizes

    def __iter__(self) -> Iterator[Mask]:
        for size in self._sizes:
            subset = np.zeros(self._n_columns, bool)
            subset[self.order[:size]] = True
            yield subset

    def update(self, importances: Floats, tie_break: Floats | Indices | None = None) -> None:
        """Reorder the round's columns by their importances, which are given in the table's order.

        Of two equals, the one with the lower ``tie_break`` stays, or else the earlier one.
        """
        left = np.sort(self.order[: len(importances)])
        ties = left if tie_break is None else tie_break
        self.order[: len(left)] = left[np.lexsort((ties, -importances))]

    @property
    def priority(self) -> Floats:
        """Minus each column's rank, from -1 down. One that took no part has minus infinity."""
        priority = np.full(self._n_columns, -np.inf)
        priority[self.order] = -1.0 - np.arange(len(self.order))
        return priority
