"""Set a large table's test rows apart, in the manner in which folds would split it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from featwalk._data.lazy.chances import as_floats, group_keys, uniforms
from featwalk._data.table import read_table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError

TEST_SHARE = 0.2
LATER_GROUPS_SHARE = 1 / 3  # As in folds that have both times and groups.
# The shares of ordered rows at which training blocks and test blocks take turns.
BLOCK_EDGES = (0.1, 0.15, 0.35, 0.4, 0.6, 0.65, 0.85, 0.9)
STREAM = 12


@dataclass(frozen=True)
class Holdout:
    """One side of the split. With both times and groups, some rows are on neither."""

    kind: str  # "rows", "groups", "later", "later groups" or "blocks".
    groups: str | None
    time: str | None  # Without it, the rows' positions are their order.
    seed: int
    order_edges: Floats = field(default_factory=lambda: np.empty(0))
    lot_edge: float | None = None  # A row or group is tested if its lot is at least this.
    is_test: bool = False

    @classmethod
    def of(
        cls,
        pilot: pa.Table,
        positions: Indices,
        *,
        groups: str | None,
        time: str | None,
        is_ordered: bool,
        goes_forward: bool,
        seed: int,
    ) -> Self:
        """The training side, with edges that a uniform sample of the rows gives."""
        if goes_forward:
            kind = "later" if groups is None else "later groups"
        else:
            kind = "groups" if groups is not None else "blocks" if is_ordered else "rows"
        holdout = cls(kind, groups, time, seed)
        is_late = np.ones(len(positions), bool)
        if kind not in ("rows", "groups"):
            order = holdout._order(pilot, positions)
            shares = [1 - TEST_SHARE] if goes_forward else BLOCK_EDGES
            edges = np.array([_edge(order, share, "times") for share in shares])
            holdout, is_late = replace(holdout, order_edges=edges), order >= edges[0]
        if kind not in ("later", "blocks"):
            share = LATER_GROUPS_SHARE if goes_forward else TEST_SHARE
            lots = holdout._lots(pilot, positions)[is_late]
            holdout = replace(holdout, lot_edge=_edge(lots, 1 - share, "groups"))
        return holdout

    @property
    def goes_by_position(self) -> bool:
        return self.groups is None and self.time is None

    def admits(self, keys: pa.Table, positions: Indices) -> Mask:
        """The rows that are on this side."""
        is_admitted = np.ones(len(positions), bool)
        if len(self.order_edges):
            blocks = np.searchsorted(self.order_edges, self._order(keys, positions), side="right")
            is_admitted &= blocks % 2 == self.is_test
        if self.lot_edge is not None:
            is_admitted &= (self._lots(keys, positions) >= self.lot_edge) == self.is_test
        return is_admitted

    def _order(self, keys: pa.Table, positions: Indices) -> Floats:
        """A missing time comes first."""
        if self.time is None:
            return positions.astype(float)
        if pa.types.is_integer(keys[self.time].type):
            times = as_floats(keys[self.time])
        else:
            column = read_table(keys.select([self.time]), earlier={0: False})
            if column.categorical[0]:
                raise InputError(f"time must hold dates or numbers, and {self.time!r} has text.")
            times = column.column(0)
        return np.where(np.isnan(times), -np.inf, times)

    def _lots(self, keys: pa.Table, positions: Indices) -> Floats:
        if self.groups is not None:
            positions = group_keys(keys[self.groups].combine_chunks(), positions)
        return uniforms(positions, self.seed, STREAM)


def _edge(values: Floats, share: float, called: str) -> float:
    """The value below which about that share of them lie, with some on either side of it."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        raise InputError(f"To hold test rows out, the table needs more different {called}.")
    shares_below = np.cumsum(counts)[:-1] / len(values)
    return float(distinct[1:][np.abs(shares_below - share).argmin()])
