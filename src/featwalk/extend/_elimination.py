"""The loop of backward elimination, for any model and any schedule of sizes."""

from collections.abc import Callable, Iterable, Iterator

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
    cut : callable or None, default=None
        ``cut(size, order)`` returns the mask of the columns that stay, from those that are left in
        order of importance. Use it to keep groups whole. None keeps the first ``size``.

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

    def __init__(
        self, columns: Mask, sizes: Iterable[int], cut: Callable[[int, Indices], Mask] | None = None
    ) -> None:
        self.order: Indices = np.flatnonzero(columns)
        self._left = columns
        self._sizes = sizes
        self._cut = cut

    def __iter__(self) -> Iterator[Mask]:
        for size in self._sizes:
            if self._cut is None:
                self._left = np.zeros_like(self._left)
                self._left[self.order[:size]] = True
            else:
                self._left = self._cut(size, self.order[self._left[self.order]])
            yield self._left

    def update(self, importances: Floats, tie_break: Floats | Indices | None = None) -> None:
        """Reorder the round's columns by their importances, which are given in the table's order.

        Of two equals, the one with the lower ``tie_break`` stays, or else the earlier one.
        """
        left = np.flatnonzero(self._left)
        ties = left if tie_break is None else tie_break
        dropped = self.order[~self._left[self.order]]
        self.order = np.append(left[np.lexsort((ties, -importances))], dropped)

    @property
    def priority(self) -> Floats:
        """Minus each column's rank, from -1 down. One that took no part has minus infinity."""
        priority = np.full(len(self._left), -np.inf)
        priority[self.order] = -1.0 - np.arange(len(self.order))
        return priority
