"""Find rows that are copies of each other, as after oversampling or a join.

A model that has learned one copy predicts the other, even from pure noise.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._plan.identifiers import is_identifier
from featwalk._utils.arrays import Floats, Indices, Mask

MIN_ROWS = 30  # With fewer, any pattern may be chance.
# Equal rows are copies only if independent columns would give fewer matches of one than this.
MAX_CHANCE_MATCHES = 0.1
# Copies share their target too: it varies among them by less than this share of its variance.
MAX_TARGET_SPREAD = 0.05
# The copies are *many* if this share of the rows of some class has one, and this many rows do.
MANY_SHARE = 0.2
MANY_ROWS = 6

# Near copies are sought in a sample of the columns, and first around a sample of the rows.
MAX_NEAR_COLUMNS = 24
N_SAMPLED_ROWS = 120
MAX_SAMPLED_CLASSES = 4  # The rarest, since those are the ones that get oversampled.
# A near copy lies within this share of the usual distance to the tenth neighbour.
NEAR_SHARE = 0.1
NTH_NEIGHBOUR = 10
# Among ordinary rows, three times the radius holds at least three times the neighbours. Around
# copies it holds hardly more.
WIDER_RADIUS = 3
MAX_WIDER_GROWTH = 1.5
MAX_NEAR_COPIES = 100  # Of one row. More are a natural cluster.


def with_copies(data: Dataset) -> Dataset:
    """The dataset with its ``copies`` set, if it has any."""
    if data.n_rows < MIN_ROWS:
        return data
    for find in (_near_copies, _exact_copies):
        copies = find(data)
        if copies is not None and _share_their_target(data, copies):
            return replace(data, copies=copies)
    return replace(data, copies=None)


def has_a_copy(copies: Indices) -> Mask:
    return np.asarray(np.bincount(copies)[copies] > 1)


def has_many_copies(data: Dataset) -> bool:
    """Whether there are so many that they were likely made, as by oversampling."""
    if data.copies is None:
        return False
    strata = data.target.strata
    n_copied = np.bincount(strata, has_a_copy(data.copies))
    return bool(np.any(n_copied >= np.maximum(MANY_ROWS, MANY_SHARE * np.bincount(strata))))


def with_few_copies_once(data: Dataset) -> Dataset:
    """If the copies are few, keep only the first of each.

    Keeping them together in folds would do as well, but cost the forest its out-of-bag scores.
    """
    if data.copies is None or has_many_copies(data):
        return data
    rows = originals(data)
    return replace(data.take(rows) if len(rows) < data.n_rows else data, copies=None)


def originals(data: Dataset) -> Indices:
    """The rows that are no copy of an earlier one."""
    if data.copies is None:
        return np.arange(data.n_rows)
    return np.sort(np.unique(data.copies, return_index=True)[1])


def _share_their_target(data: Dataset, copies: Indices) -> bool:
    _, first, cluster = np.unique(copies, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[cluster] != np.arange(data.n_rows))
    if not len(later):
        return False
    truth = data.target.truth()
    steps = np.mean((truth[later] - truth[first[cluster[later]]]) ** 2, axis=0)
    # The difference of two unrelated rows has twice the variance.
    return bool(steps.sum() < 2 * MAX_TARGET_SPREAD * truth.var(axis=0).sum())


def _exact_copies(data: Dataset) -> Indices | None:
    """Number the rows, so that equal ones share a number unless chance explains them."""
    table = data.table
    found = _equal_sparse_rows(table) if table.is_sparse else _equal_dense_rows(table)
    if found is None:
        return None
    cluster, log_chances = found
    is_chance = log_chances + np.log(table.n_rows) > np.log(MAX_CHANCE_MATCHES)
    cluster = np.where(is_chance, table.n_rows + np.arange(table.n_rows), cluster)
    return np.unique(cluster, return_inverse=True)[1]


def _equal_dense_rows(table: Table) -> tuple[Indices, Floats] | None:
    """Each row's number, and the log of the chance that independent columns would give its cells.

    Each column is read only at the rows that the earlier ones have not told apart. In most tables
    there are soon none.
    """
    tied = np.arange(table.n_rows)
    cluster = np.zeros(table.n_rows, np.intp)  # Of the tied rows.
    log_chances = np.zeros(table.n_rows)
    for index in range(table.n_columns):
        values = table.column(index)
        ordered = np.sort(values)
        n_distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
        if n_distinct > table.n_rows / 2 and is_identifier(table, index):
            continue
        # A cell's first place among the sorted ones stands for its value, even for NaN.
        first = np.searchsorted(ordered, values[tied])
        counts = np.searchsorted(ordered, values[tied], side="right") - first
        log_chances[tied] += np.log(counts / table.n_rows)
        keys = cluster * table.n_rows + first
        _, cluster, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        is_tied = sizes[cluster] > 1
        tied = tied[is_tied]
        cluster = cluster[is_tied]
        if not len(tied):
            return None
    numbers = table.n_rows + np.arange(table.n_rows)
    numbers[tied] = cluster
    return numbers, log_chances


def _equal_sparse_rows(table: Table) -> tuple[Indices, Floats]:
    """As for dense ones, but from a random sum of each row, and from which cells it stores."""
    cells = table.numbers.astype(float)
    cells.data = np.nan_to_num(cells.data, nan=np.pi)  # A number that a cell is unlikely to hold.
    sums = cells @ np.random.default_rng(0).normal(size=table.n_columns)
    densities = np.maximum(np.diff(cells.indptr), 1) / table.n_rows
    return np.unique(sums, return_inverse=True)[1], (cells != 0) @ np.log(densities)


def _near_copies(data: Dataset) -> Indices | None:
    """Number the rows, so that those which differ by a little noise share a number."""
    points = _standardised_columns(data.table)
    if points is None:
        return None
    distances = [
        np.sort(np.partition(each, min(len(each) - 1, MAX_NEAR_COPIES))[: MAX_NEAR_COPIES + 1])
        for row in _sampled_rows(data)
        for each in cdist(points[row, None], points)
    ]
    neighbours = np.array(distances)[:, 1:]
    radius = NEAR_SHARE * float(np.median(neighbours[:, NTH_NEIGHBOUR - 1]))
    is_other = neighbours > 0
    n_near = np.sum(is_other & (neighbours <= radius))
    n_wider = np.sum(is_other & (neighbours <= WIDER_RADIUS * radius))
    is_crowded = (neighbours[:, -1] <= radius).any()
    if n_near < MANY_ROWS or n_wider > MAX_WIDER_GROWTH * n_near or is_crowded:
        return None
    pairs = KDTree(points).query_pairs(radius, output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(data.n_rows, data.n_rows))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _standardised_columns(table: Table) -> Floats | None:
    """A sample of the numeric columns, scaled, as (row, column).

    None unless two of them have many distinct values, as added noise would give them: over a tenth
    of their first 1000 cells.
    """
    if table.is_sparse:
        return None
    columns = []
    for index in np.random.default_rng(0).permutation(table.n_columns)[:MAX_NEAR_COLUMNS].tolist():
        values = table.column(index)
        known = values[~np.isnan(values)]
        if table.categorical[index] or len(known) < MIN_ROWS or is_identifier(table, index):
            continue
        low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
        if high > low:
            columns.append(np.nan_to_num((values - middle) / (high - low)))
    n_fine = sum(len(np.unique(each[:1000])) > 0.1 * len(each[:1000]) for each in columns)
    return np.column_stack(columns) if n_fine >= 2 else None


def _sampled_rows(data: Dataset) -> Indices:
    """Half from all the rows, and half from the rarest classes."""
    shuffled = np.random.default_rng(0).permutation(data.n_rows)
    strata = data.target.strata[shuffled]
    present, counts = np.unique(strata, return_counts=True)
    rarest = present[np.argsort(counts, kind="stable")[:MAX_SAMPLED_CLASSES]]
    n_each = N_SAMPLED_ROWS // 2 // len(rarest)
    by_class = [shuffled[strata == stratum][:n_each] for stratum in rarest]
    return np.unique(np.concatenate([shuffled[-N_SAMPLED_ROWS // 2 :], *by_class]))
