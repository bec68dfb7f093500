"""The evidence for each column: why it is in or out, and what could take its place."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._assessment.estimates import Estimate
from featwalk._assessment.measurements import (
    REFITTED_SELECTION,
    FoldResults,
    removal_key,
    swap_key,
)
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.refits import Refits
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._stats.likeness import Likeness

# Each of these costs one more fit in each fold.
MAX_REMOVALS = 50
MAX_SWAPS = 25
N_SIZES = 8
# Bounds the time on a wide table: kept columns, times the cells that each is compared with.
MAX_COMPARED_CELLS = 2e9

# Likeness, on the scale of |r|.
NEAR_COPY = 0.95  # It can stand in for a kept column, even if the swap was not tried.
ALIKE = 0.7  # It is redundant, and a swap is worth trying.
OVERLAPPING = 0.3  # It is redundant if it is also related to the target.
CHANCE_ERRORS = 4  # A likeness within this many standard errors of zero may be chance.

HARMLESS_SHARE = 0.25  # Of a column's removal loss. A swap that loses no more is harmless.


class LookAlike(NamedTuple):
    """A dropped column that is much like a kept one."""

    column: int
    likeness: float


@dataclass(frozen=True)
class EvidencePlan:
    """What can be learned without refits, and which refits are worth their time."""

    kept: Indices  # The most important first.
    closest: Indices  # For each dropped column, the kept one that it is most like.
    likeness: Floats  # To that one.
    look_alikes: dict[int, list[LookAlike]]  # By kept column, the closest first.
    is_related: Mask  # To the target, alone.
    min_overlap: float  # OVERLAPPING, or more where the rows are too few to tell that from chance.

    @classmethod
    def of(cls, nested: NestedCV, support: Mask) -> "EvidencePlan":
        kept = nested.by_importance(support)
        measure = Likeness(nested.data)
        is_dropped = nested.usable & ~support
        closest = np.full(len(support), -1)
        best_likeness = np.zeros(len(support))
        look_alikes = {}
        n_compared = max(MAX_REMOVALS, int(MAX_COMPARED_CELLS / (measure.n_rows * len(support))))
        for column in kept[:n_compared].tolist():
            likeness = measure.with_column(column) * is_dropped
            closest[likeness > best_likeness] = column
            best_likeness = np.maximum(best_likeness, likeness)
            alike = np.argsort(-likeness, kind="stable")[: np.sum(likeness >= ALIKE)]
            look_alikes[column] = [LookAlike(int(each), float(likeness[each])) for each in alike]
        return cls(
            kept=kept,
            closest=closest,
            likeness=best_likeness,
            look_alikes=look_alikes,
            is_related=measure.related_to_target(),
            min_overlap=max(OVERLAPPING, CHANCE_ERRORS / math.sqrt(measure.n_rows)),
        )

    def refits(self, n_usable: int) -> Refits:
        removals = self.kept[:MAX_REMOVALS].tolist()
        # Every column's closest look-alike comes before any column's second.
        swaps = [
            (column, self.look_alikes[column][turn].column)
            for turn in range(MAX_SWAPS)
            for column in removals
            if turn < len(self.look_alikes[column])
        ]
        sizes = set(np.geomspace(1, n_usable, N_SIZES).round().astype(int).tolist())
        if len(self.kept):
            sizes.add(len(self.kept))
        return Refits(removals=removals, swaps=swaps[:MAX_SWAPS], sizes=sorted(sizes))

    def findings(self, results: FoldResults, names: list[str]) -> dict[str, Any]:
        """The evidence's part of ``Assessment.columns``. The status is that of a dropped column."""
        columns = no_findings(len(names))
        for column, look_alikes in self.look_alikes.items():
            removal = results.lead(REFITTED_SELECTION, over=removal_key(column))
            columns["removal_loss"][column] = removal.mean
            columns["removal_margin"][column] = removal.margin()
            columns["stand_ins"][column] = tuple(
                names[other.column]
                for other in look_alikes
                if _can_stand_in(other, column, removal, results)
            )
        overlaps = self.is_related & (self.likeness >= self.min_overlap)
        is_alike = self.likeness >= max(ALIKE, min(self.min_overlap, NEAR_COPY))
        is_redundant = overlaps | is_alike
        columns["status"] = np.select(
            [is_redundant, self.is_related], ["redundant", "related"], "noise"
        )
        columns["redundant_with"] = np.where(is_redundant, np.array(names)[self.closest], "")
        columns["likeness"] = np.where(is_redundant, self.likeness, np.nan)
        return columns


def _can_stand_in(other: LookAlike, kept: int, removal: Estimate, results: FoldResults) -> bool:
    swap = results.lead(REFITTED_SELECTION, over=swap_key(kept, other.column))
    if math.isnan(swap.mean):
        return other.likeness >= NEAR_COPY
    return swap.mean <= max(HARMLESS_SHARE * removal.mean, swap.standard_error)


def no_findings(n_columns: int) -> dict[str, Any]:
    """The same part of ``Assessment.columns``, where nothing was measured."""
    stand_ins = np.empty(n_columns, object)
    stand_ins.fill(())
    return {
        "status": np.full(n_columns, "dropped"),
        "removal_loss": np.full(n_columns, np.nan),
        "removal_margin": np.full(n_columns, np.nan),
        "stand_ins": stand_ins,
        "redundant_with": np.full(n_columns, ""),
        "likeness": np.full(n_columns, np.nan),
    }
