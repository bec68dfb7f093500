"""The correlations and variance inflation factors (VIF) of numeric columns, and limits on them.

A correlation is Pearson's, on the rows where both columns are present, as in pandas. For a VIF a
missing cell counts as its column's mean. So dropping a column never raises either figure, which the
searches rely on. Both use the rows' weights.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin
from featwalk._utils.arrays import Floats, Indices, Mask

# With no more columns, every pair is computed once. In a wider table only those that are asked for.
MAX_COLUMNS_FOR_ALL_PAIRS = 1000
MAX_BLOCK_CELLS = 20_000_000  # Of the columns that are copied out of the table at a time.
BLOCK_WIDTHS = (16, 1024)  # The fewest and the most columns of such a block.
ROUNDING = 1e-9  # A figure may exceed its limit by this share.
SINGULAR = 1e-12  # A variance below this share of what it was computed from is zero.


class Correlations(NamedTuple):
    """Two matrices, which are one and the same if no cell is missing."""

    pairwise: Floats  # On the rows where both columns are present.
    filled: Floats  # With each column's mean in its missing cells.


class Additions(NamedTuple):
    """What each of some columns would bring if it alone were added to the kept ones."""

    correlation: Floats  # Its largest with a kept column, as an absolute value.
    partner: Indices  # That kept column, or -1.
    vif: Floats  # The largest of all the columns then. It is 1 unless there is a ``max_vif``.


class _Block(NamedTuple):
    """Some columns, less their medians and scaled, with zero for a missing cell."""

    values: Any  # (row, column), dense or sparse.
    weighted: Any  # Times each row's share of the weight.
    has_gaps: Mask
    present: Floats  # (row, column that has gaps)
    totals: Floats  # (3, column): the weight of its present rows, its sum, and that of its squares.


class Collinearity:
    """Measures the columns of one dataset. Categories, ordered or not, are passed over.

    Numbers that were only taken for categories are measured, as a reviewer would measure them.
    """

    def __init__(
        self, data: Dataset, max_correlation: float | None = None, max_vif: float | None = None
    ) -> None:
        table = data.table
        self.max_correlation = max_correlation
        self.max_vif = max_vif
        is_coded = [table.codebook(index) is not None for index in range(table.n_columns)]
        is_declared = table.categorical & ~table.came_from(Origin.CODES)
        self.is_numeric: Mask = ~(is_declared | is_coded)
        self._table = table
        self._shares = data.weights / data.n_rows
        self._block_width = int(np.clip(MAX_BLOCK_CELLS // data.n_rows, *BLOCK_WIDTHS))

    # The figures

    def largest_correlation(self, columns: Mask) -> tuple[float, int, int] | None:
        """Its absolute value, and its two columns. None if fewer than two are numeric."""
        indices = np.flatnonzero(columns & self.is_numeric)
        if len(indices) < 2:
            return None
        strengths = np.abs(self.between(indices, indices).pairwise)
        strengths[np.tril_indices(len(indices))] = -1
        first, second = np.unravel_index(strengths.argmax(), strengths.shape)
        return float(strengths[first, second]), int(indices[first]), int(indices[second])

    def vifs(self, columns: Mask) -> Floats:
        """For each column of the table, its VIF among these. NaN for the others and for categories.

        It is infinite for a column that the others determine.
        """
        vifs = np.full(len(columns), np.nan)
        indices = np.flatnonzero(columns & self.is_numeric)
        if len(indices):
            variances, directions = np.linalg.eigh(self._among(indices).filled)
            is_flat = variances < SINGULAR * len(indices)
            finite = directions[:, ~is_flat] ** 2 @ (1 / variances[~is_flat])
            is_determined = np.sum(directions[:, is_flat] ** 2, axis=1) > SINGULAR
            vifs[indices] = np.where(is_determined, np.inf, np.maximum(finite, 1))
        return vifs

    def additions(self, kept: Mask, columns: Indices) -> Additions:
        """The kept columns must be within the limits."""
        found = Additions(np.zeros(len(columns)), np.full(len(columns), -1), np.ones(len(columns)))
        members = np.flatnonzero(kept & self.is_numeric)
        if not len(members):
            return found
        inverse = None if self.max_vif is None else np.linalg.inv(self._among(members).filled)
        numeric = np.flatnonzero(self.is_numeric[columns])
        for start in range(0, len(numeric), BLOCK_WIDTHS[1]):
            places = numeric[start : start + BLOCK_WIDTHS[1]]
            pairwise, filled = self.between(members, columns[places])
            found.correlation[places] = np.abs(pairwise).max(axis=0)
            found.partner[places] = members[np.abs(pairwise).argmax(axis=0)]
            if inverse is not None:
                slopes = inverse @ filled
                unexplained = 1 - np.sum(filled * slopes, axis=0)
                own = 1 / np.maximum(unexplained, SINGULAR)
                largest = np.maximum(own, np.max(np.diag(inverse)[:, None] + slopes**2 * own, 0))
                found.vif[places] = np.where(unexplained > SINGULAR, largest, np.inf)
        return found

    def crowding(self, columns: Indices) -> Floats:
        """How correlated each of the columns is with the others, or with a sample of them."""
        others = columns[:: 1 + len(columns) // MAX_COLUMNS_FOR_ALL_PAIRS]
        crowding = np.zeros(len(columns))
        for start in range(0, len(columns), BLOCK_WIDTHS[1]):
            part = slice(start, start + BLOCK_WIDTHS[1])
            pairwise = self.between(others[self.is_numeric[others]], columns[part]).pairwise
            crowding[part] = np.sum(self.is_too_correlated(np.abs(pairwise)) + pairwise**2, axis=0)
        return np.asarray(crowding * self.is_numeric[columns])

    # The limits

    def is_too_correlated(self, strength: Any) -> Any:
        limit = np.inf if self.max_correlation is None else self.max_correlation
        return strength > limit + ROUNDING

    def is_too_inflated(self, vif: Any) -> Any:
        return vif > (np.inf if self.max_vif is None else self.max_vif) * (1 + ROUNDING)

    def allows(self, columns: Mask) -> bool:
        indices = np.flatnonzero(columns & self.is_numeric)
        if len(indices) < 2:
            return True
        pairwise, filled = self._among(indices)
        if self.is_too_correlated(np.abs(np.triu(pairwise, 1)).max()):
            return False
        if self.max_vif is None:
            return True
        try:
            factor = np.linalg.inv(np.linalg.cholesky(filled))
        except np.linalg.LinAlgError:  # Some column is a sum of others.
            return False
        return not self.is_too_inflated(np.sum(factor**2, axis=0).max())

    # The correlations

    def between(self, first: Indices, second: Indices) -> Correlations:
        """Of each of the first columns with each of the second. It is 0 where one is constant."""
        has_limit = self.max_correlation is not None or self.max_vif is not None
        if not has_limit or self._table.n_columns > MAX_COLUMNS_FOR_ALL_PAIRS:
            return self._compute(first, second)
        cells = np.ix_(first, second)
        return Correlations(self._all_pairs.pairwise[cells], self._all_pairs.filled[cells])

    def _among(self, columns: Indices) -> Correlations:
        correlations = self.between(columns, columns)
        np.fill_diagonal(correlations.filled, 1)  # For a constant column too.
        return correlations

    @cached_property
    def _all_pairs(self) -> Correlations:
        columns = np.arange(self._table.n_columns)
        return self._compute(columns, columns)

    def _compute(self, first: Indices, second: Indices) -> Correlations:
        found = Correlations(*np.empty((2, len(first), len(second))))
        width = self._block_width
        for top in range(0, len(first), width):
            rows = slice(top, top + width)
            block = self._block(first[rows])
            for left in range(0, len(second), width):
                columns = slice(left, left + width)
                is_same = np.array_equal(first[rows], second[columns])
                other = block if is_same else self._block(second[columns])
                found.pairwise[rows, columns], found.filled[rows, columns] = self._of(block, other)
        return found

    def _of(self, first: _Block, second: _Block) -> Correlations:
        products = first.weighted.T @ second.values
        products = products.toarray() if sparse.issparse(products) else products
        weight, x, xx = self._totals_beside(first, second)
        _, y, yy = (each.T for each in self._totals_beside(second, first))
        pairwise = _ratio(
            products - _over(x * y, weight), _spread(weight, x, xx), _spread(weight, y, yy)
        )
        if not (first.has_gaps.any() or second.has_gaps.any()):
            return Correlations(pairwise, pairwise)
        x_mean = _over(first.totals[1], first.totals[0])[:, None]
        y_mean = _over(second.totals[1], second.totals[0])
        covariances = products - x * y_mean - y * x_mean + weight * x_mean * y_mean
        filled = _ratio(covariances, _spread(*first.totals)[:, None], _spread(*second.totals))
        return Correlations(pairwise, filled)

    def _totals_beside(self, block: _Block, other: _Block) -> Floats:
        """The block's ``totals`` over the rows where each of the other's columns is present."""
        if not other.has_gaps.any():
            return block.totals[:, :, None]
        totals = np.repeat(block.totals[:, :, None], len(other.has_gaps), axis=2)
        weights = other.present * self._shares[:, None]
        totals[0][:, other.has_gaps] = weights.sum(axis=0)
        totals[0][np.ix_(block.has_gaps, other.has_gaps)] = block.present.T @ weights
        totals[1][:, other.has_gaps] = block.weighted.T @ other.present
        totals[2][:, other.has_gaps] = (block.weighted * block.values).T @ other.present
        return totals

    def _block(self, columns: Indices) -> _Block:
        n_rows = self._table.n_rows
        rows, cells, gaps = zip(*map(self._cells, columns.tolist()), strict=True)
        if self._table.is_sparse:
            starts = np.cumsum([0, *map(len, rows)])
            parts = (np.concatenate(cells), np.concatenate(rows), starts)
            values = sparse.csc_array(parts, shape=(n_rows, len(columns)))
            weighted = sparse.csc_array(values * self._shares[:, None])
        else:
            values = np.array(cells).T
            weighted = values * self._shares[:, None]
        has_gaps = np.array([len(each) > 0 for each in gaps])
        present = np.ones((n_rows, has_gaps.sum()))
        for place, missing in enumerate(each for each in gaps if len(each)):
            present[missing, place] = 0
        weights = np.full(len(columns), self._shares.sum())
        weights[has_gaps] = self._shares @ present
        totals = np.array([weights, weighted.sum(axis=0), (weighted * values).sum(axis=0)])
        return _Block(values, weighted, has_gaps, present, totals)

    def _cells(self, index: int) -> tuple[Any, Floats, Any]:
        """A column's rows and values as a `_Block` holds them, and the rows where it is missing.

        Taking off the median keeps the sums precise, and leaves a sparse column sparse.
        """
        table = self._table
        rows, values = table.stored(index) if table.is_sparse else (self._all_rows, None)
        if values is None or 2 * len(rows) > table.n_rows:
            rows, values = self._all_rows, table.column(index)
            known = values[~np.isnan(values)]
            if len(known):
                values = values / 2 - np.partition(known, len(known) // 2)[len(known) // 2] / 2
        is_missing = np.isnan(values)
        values[is_missing] = 0
        return rows, values / (np.abs(values).max(initial=0) or 1), rows[is_missing]

    @cached_property
    def _all_rows(self) -> Any:
        return np.arange(self._table.n_rows)


class GrowingSet:
    """Columns that are added one unit at a time, for as long as they stay within the limits.

    It keeps the inverse of the Cholesky factor of their correlations, so that trying one more
    column takes two products with a vector.
    """

    def __init__(self, collinearity: Collinearity) -> None:
        self._collinearity = collinearity
        self._columns = np.empty(0, np.intp)  # The members, and those that may come next.
        self._members: list[int] = []  # As places among those.
        self._vifs = np.empty(0)
        self._factor = np.empty((0, 0))

    def expect(self, columns: Indices) -> None:
        """Get ready for `add` to be given any of these columns."""
        n_members = len(self._members)
        numeric = columns[self._collinearity.is_numeric[columns]]
        self._columns = np.append(self._columns[self._members], numeric)
        self._members = list(range(n_members))
        self._places = {column: place for place, column in enumerate(self._columns.tolist())}
        self._correlations = self._collinearity.between(numeric, self._columns)
        self._n_earlier = n_members
        if self._collinearity.max_vif is not None:
            self._factor = np.pad(self._factor[:n_members, :n_members], (0, len(numeric)))

    def add(self, columns: Indices) -> bool:
        """Add all of these columns or, if that would break a limit, none. Say which."""
        limits = self._collinearity
        members = list(self._members)
        vifs = self._vifs
        for column in columns[limits.is_numeric[columns]].tolist():
            place = self._places[column]
            pairwise, filled = (each[place - self._n_earlier] for each in self._correlations)
            if limits.is_too_correlated(np.abs(pairwise[members]).max(initial=0)):
                return False
            if limits.max_vif is not None:
                n_members = len(members)
                factor = self._factor[:n_members, :n_members]
                whitened = factor @ filled[members]
                own = 1 / max(1 - whitened @ whitened, SINGULAR**2)
                slopes = whitened @ factor
                vifs = np.append(vifs + slopes**2 * own, own)
                if limits.is_too_inflated(vifs.max()):
                    return False
                self._factor[n_members, : n_members + 1] = np.append(-slopes, 1) * np.sqrt(own)
            members.append(place)
        self._members = members
        self._vifs = vifs
        return True


def _over(values: Floats, weight: Floats) -> Floats:
    return np.asarray(values / np.where(weight > 0, weight, np.inf))


def _spread(weight: Floats, total: Floats, squares: Floats) -> Floats:
    """The root of the sum of squares about the mean. Infinite if the values are all equal."""
    about_mean = squares - _over(total**2, weight)
    return np.sqrt(np.where(about_mean > SINGULAR * squares, about_mean, np.inf))


def _ratio(covariances: Floats, first_spread: Floats, second_spread: Floats) -> Floats:
    return np.asarray(np.clip(covariances / first_spread / second_spread, -1, 1))
