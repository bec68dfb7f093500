"""A reason for each column."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._assessment.nested import Measured, Refits, Study, across
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.deadline import Deadline
from featwalk._core.trial import ImportanceRequest
from featwalk._stats.likeness import Likeness, relevances

MAX_REMOVALS, MAX_SWAPS, N_SIZES = 50, 25, 8
MAX_COMPARED_CELLS = 2e9  # Kept columns, times the cells that each is compared with.
TWIN, ALIKE, OVERLAPPING = 0.95, 0.7, 0.3  # On the scale of |r|.
LEAK = 0.9  # The share of the loss that one column removes alone.
N_SUSPECTS = 5


@dataclass(frozen=True)
class Inquiry:
    """What can be learned without refits, and which refits are worth their time."""

    kept: Indices  # The most important first.
    closest: Indices  # By column: the kept one that it is most like.
    likeness: Floats  # To that one.
    look_alikes: dict[int, list[tuple[int, float]]]  # By kept column: dropped ones, closest first.
    is_related: Mask
    least_overlap: float

    @classmethod
    def of(cls, study: Study, support: Mask) -> "Inquiry":
        kept, measure = study.by_importance(support, None), Likeness(study.data)
        closest, likeness, look_alikes = np.full(len(support), -1), np.zeros(len(support)), {}
        n_compared = max(MAX_REMOVALS, int(MAX_COMPARED_CELLS / (measure.n_rows * len(support))))
        for column in kept[:n_compared].tolist():
            alike = measure.with_column(column) * (study.usable & ~support)
            closest[alike > likeness] = column
            likeness = np.maximum(likeness, alike)
            others = np.argsort(-alike, kind="stable")[: np.sum(alike >= ALIKE)]
            look_alikes[column] = list(zip(others.tolist(), alike[others].tolist(), strict=True))
        least = max(OVERLAPPING, 4 / math.sqrt(measure.n_rows))
        return cls(kept, closest, likeness, look_alikes, measure.related_to_target(), least)

    def refits(self, n_usable: int) -> Refits:
        removals = self.kept[:MAX_REMOVALS].tolist()
        # Every column's closest look-alike comes before any column's second.
        pairs = sorted(
            (turn, place, old, new)
            for place, old in enumerate(removals)
            for turn, (new, _) in enumerate(self.look_alikes[old][:MAX_SWAPS])
        )
        sizes = {*np.geomspace(1, n_usable, N_SIZES).round().astype(int).tolist(), len(self.kept)}
        return Refits(removals, [pair[2:] for pair in pairs[:MAX_SWAPS]], sorted(sizes - {0}))

    def findings(self, study: Study, folds: list[Measured], support: Mask) -> dict[str, Any]:
        names, n_columns = study.data.table.column_names().tolist(), len(support)
        losses, margins = np.full((2, n_columns), np.nan)
        stand_ins = np.empty(n_columns, object)
        stand_ins.fill(())
        for old, look_alikes in self.look_alikes.items():
            loss = study.estimate(across(folds, "chosen", f"removed:{old}"))
            losses[old], margins[old] = loss.mean, loss.margin()
            able = []
            for new, likeness in look_alikes:
                swap = study.estimate(across(folds, "chosen", f"swapped:{old}:{new}"))
                is_harmless = swap.mean <= max(loss.mean / 4, swap.error)
                if is_harmless or (math.isnan(swap.mean) and likeness >= TWIN):
                    able.append(names[new])
            stand_ins[old] = tuple(able)
        overlaps = self.is_related & (self.likeness >= self.least_overlap)
        is_redundant = overlaps | (self.likeness >= max(ALIKE, min(self.least_overlap, TWIN)))
        return {
            "status": np.select([is_redundant, self.is_related], ["redundant", "related"], "noise"),
            "removal_loss": losses,
            "removal_margin": margins,
            "stand_ins": stand_ins,
            "redundant_with": np.where(is_redundant, np.array(names)[self.closest], ""),
            "likeness": np.where(is_redundant, self.likeness, np.nan),
        }


def no_findings(n_columns: int) -> dict[str, Any]:
    unknown, stand_ins = np.full(n_columns, np.nan), np.empty(n_columns, object)
    stand_ins.fill(())
    return {
        "status": np.full(n_columns, "dropped"),
        "removal_loss": unknown,
        "removal_margin": unknown,
        "stand_ins": stand_ins,
        "redundant_with": np.full(n_columns, ""),
        "likeness": unknown,
    }


def find_leaks(study: Study, support: Mask) -> Mask:
    """Try alone the kept columns that matter most, then the most relevant, until a few fail."""
    leaks, everything = np.zeros(len(support), bool), np.arange(len(support))
    ranked = np.argsort(-relevances(study.data), kind="stable")
    for suspects in (study.by_importance(support, None), ranked[study.usable[ranked]]):
        n_cleared = 0
        for column in suspects.tolist():
            alone = ImportanceRequest(everything == column, effort=0.2)
            leaks[column] = leaks[column] or study.advisor.score(alone, Deadline()).score >= LEAK
            n_cleared += not leaks[column]
            if n_cleared == N_SUSPECTS:
                break
    return leaks
