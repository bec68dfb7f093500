"""Set the forest's importance of each column against that of decoys: shuffled copies of them all.

It finds what neither a curve nor a product of two does, such as three columns that act together.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Numbers, Target
from featwalk._data.targets.several import SeveralNumbers
from featwalk._stats.kernels.layout import DENSE, FEW_LEVELS, BinnedColumns
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._elimination import Elimination
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._forest.model import ForestModel
from featwalk.relevance._p_values import against_null

N_RUNS = 4
DECOY_STREAM = 7  # Keeps these draws apart from the run's other uses of its seed.
N_TREES = 50
# A table of at most so many columns can afford more.
NARROW_COLUMNS = 100
N_NARROW_TREES = 100
MAX_ROWS = 5000  # For each forest. The other tests use every row.
# A smaller node is not split. Such splits add more noise than signal to an importance.
MIN_NODE_ROWS = 5
MIN_NODE_SHARE = 0.004
MIN_DECOYS = 20  # In a run. A narrow table is copied several times.
# Each round keeps this share of the columns and decoys, down to so many. Among fewer columns, an
# interaction shows.
KEPT_SHARE = 0.4
MIN_ROUND_COLUMNS = 5
MAX_ROUNDS = 20  # It only keeps the runs' random draws apart.
# Beyond the greatest decoy, a p-value falls this many times more slowly than the decoys suggest.
TAIL_CAUTION = 2
NEIGHBOURS = 5  # A block's decoys come from about this many places away.


@dataclass(frozen=True)
class DecoyForests:
    """The runs, each with decoys of its own. It can be sent to a worker."""

    model: ForestModel
    n_columns: int
    blocks: Indices  # Of the rows, numbered from 0.
    # Each block's rank by what the adjustment explains, and then by its weight. Its decoys come
    # from a block of a near rank, and so keep their relation to both.
    places: Floats
    seed: int

    @classmethod
    def of(
        cls, data: Dataset, residuals: Floats, adjusted: Floats | None, seed: int
    ) -> "DecoyForests":
        """``residuals`` is (row, output). ``adjusted`` is what any adjustment explains of a row."""
        data = replace(data, target=_as_target(residuals))
        config = ScoringConfig.of(data, scoring=None, cv=None, seed=seed)
        n_trees = N_NARROW_TREES if data.table.n_columns <= NARROW_COLUMNS else N_TREES
        model = ForestModel.of(data, config, n_trees, MAX_ROWS)
        min_node_rows = max(MIN_NODE_ROWS, MIN_NODE_SHARE * min(data.n_rows, MAX_ROWS))
        blocks = np.unique(data.blocks, return_inverse=True)[1]
        keys = [np.bincount(blocks, data.weights).astype(float)]
        if adjusted is not None:
            keys.insert(0, (np.bincount(blocks, adjusted) / np.bincount(blocks)).round(5))
        places = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
        return cls(
            # The few candidates of a classification are quicker, and the rounds make up for them.
            replace(model, data=replace(model.data, has_labels=True), min_node_rows=min_node_rows),
            n_columns=data.table.n_columns,
            blocks=blocks,
            places=rankdata(places),
            seed=seed,
        )

    def run(self, number: int) -> Floats:
        """The importances, summed over the rounds: of the columns, and then of the decoys."""
        rng = np.random.default_rng([self.seed, DECOY_STREAM, number])
        donors = [self._donor_rows(rng) for _ in range(math.ceil(MIN_DECOYS / self.n_columns))]
        columns = _with_copies(self.model.data.columns, donors)
        model = replace(self.model, data=replace(self.model.data, columns=columns))
        all_rows = Fold(np.arange(len(self.blocks)), NO_ROWS)
        totals = np.zeros(len(columns.kind))
        sizes = _round_sizes(len(totals))
        # Ties are broken at random, or the real columns, which come first, would outlast decoys.
        tie_breaks = rng.random((len(sizes) + 1, len(totals)))[1:]
        path = Elimination(np.ones(len(totals), bool), sizes)
        for round_number, subset in enumerate(path):
            replicate = number * MAX_ROUNDS + round_number
            request = FitRequest(
                subset, all_rows, replicate=replicate, with_variants=False, with_importances=True
            )
            importances = np.asarray(model.fit(request).importances)
            path.update(importances, tie_breaks[round_number, subset])
            totals[subset] += np.maximum(importances, 0)
        return totals

    def p_values(self, runs: list[Floats]) -> Floats:
        """A column's mean over the runs is set against the decoys of single runs.

        Averaging both sides would certify a column that is merely lucky on these rows: it is as
        lucky in every run, and a decoy is new in each.
        """
        importances = np.array(runs)
        observed = importances[:, : self.n_columns].mean(axis=0)
        null = importances[:, self.n_columns :].ravel()
        # Where real columns crowd them out, too few decoys have any importance to show a tail.
        min_scale = 1 / min(len(self.blocks), MAX_ROWS)
        return against_null(observed, null, min_scale, TAIL_CAUTION)

    def _donor_rows(self, rng: np.random.Generator) -> Indices:
        """For each row, the one whose cells its decoys take. A block takes those of one other."""
        order = np.argsort(self.places + rng.normal(0, NEIGHBOURS, len(self.places)))
        donors = np.empty(len(order), np.intp)
        donors[order] = np.roll(order, 1)
        sizes = np.bincount(self.blocks)
        starts = np.cumsum(sizes) - sizes
        by_block = np.argsort(self.blocks, kind="stable")
        place_in_block = np.argsort(by_block) - starts[self.blocks]
        donor = donors[self.blocks]
        return np.asarray(by_block[starts[donor] + place_in_block % sizes[donor]])


def _round_sizes(n_columns: int) -> list[int]:
    sizes = [n_columns]
    while sizes[-1] > MIN_ROUND_COLUMNS:
        sizes.append(max(MIN_ROUND_COLUMNS, round(KEPT_SHARE * sizes[-1])))
    return sizes


def _as_target(residuals: Floats) -> Target:
    parts = [Numbers(output) for output in residuals.T]
    return parts[0] if len(parts) == 1 else SeveralNumbers.of_parts(parts, [""] * len(parts))


def _with_copies(columns: BinnedColumns, donors: list[Indices]) -> BinnedColumns:
    """The columns, followed by a copy of them all for each array of donor rows."""
    n_rows = len(donors[0])
    orders = [np.arange(n_rows), *donors]
    # One is added to the bins, since a sparse array would drop a zero.
    cells = (columns.list_bins + np.int16(1), columns.list_rows, columns.list_start)
    listed = sparse.csc_array(cells, shape=(n_rows, len(columns.kind))).tocsr()
    lists = sparse.hstack([listed[rows] for rows in orders], format="csr").tocsc()
    slots_per_copy = np.select(
        [columns.kind == DENSE, columns.kind >= FEW_LEVELS],
        [len(columns.dense), len(columns.levels)],
    )
    slots = [columns.slot + copy * slots_per_copy for copy in range(len(orders))]
    return BinnedColumns(
        kind=np.tile(columns.kind, len(orders)),
        slot=np.concatenate(slots).astype(np.uint32),
        dense=np.vstack([columns.dense.take(rows, axis=1) for rows in orders]),
        common_bin=np.tile(columns.common_bin, len(orders)),
        shape=np.tile(columns.shape, len(orders)),
        n_bins=np.tile(columns.n_bins, len(orders)),
        list_start=lists.indptr.astype(np.int64),
        list_rows=lists.indices.astype(np.uint32),
        list_bins=(lists.data - 1).astype(np.uint8),
        levels=np.vstack([columns.levels.take(rows, axis=1) for rows in orders]),
        n_levels=np.tile(columns.n_levels, len(orders)),
    )
