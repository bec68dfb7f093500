"""Put columns that are alike side by side."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._stats.likeness import Likeness

MIN_LIKENESS = 0.5  # On average between a cluster's columns, on the scale of |r|.
MAX_COLUMNS = 500  # Every pair of them is measured. Each later one is a cluster of its own.


class Clusters(NamedTuple):
    """Columns in the order of their clusters, each of which stands where its first column did."""

    columns: Indices
    numbers: Indices  # Of each column's cluster, from 1.
    likeness: Floats  # Between the first of the columns, up to `MAX_COLUMNS`.


def clusters_of(data: Dataset, columns: Indices) -> Clusters:
    """Cluster by average linkage. ``columns`` come in the order of their importance."""
    measured = columns[:MAX_COLUMNS]
    likeness = np.eye(len(measured))
    labels = -np.arange(len(columns))
    if len(measured) > 1:
        table = data.table.take_columns(np.isin(np.arange(data.table.n_columns), measured))
        measure = Likeness(replace(data, table=table))
        places = np.argsort(np.argsort(measured))  # The smaller table keeps the larger's order.
        likeness = np.array([measure.with_column(place)[places] for place in places]).clip(0, 1)
        tree = linkage(squareform(1 - likeness, checks=False), "average")
        labels[: len(measured)] = fcluster(tree, 1 - MIN_LIKENESS, "distance")
        np.fill_diagonal(likeness, 1)
    _, firsts, cluster = np.unique(labels, return_index=True, return_inverse=True)
    numbers = 1 + np.argsort(np.argsort(firsts))[cluster]
    order = np.argsort(numbers, kind="stable")
    measured_order = order[: len(measured)]
    return Clusters(
        columns[order], numbers[order], likeness[np.ix_(measured_order, measured_order)]
    )
