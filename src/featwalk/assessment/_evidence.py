"""The evidence for each column: why it is in or out, and what could take its place."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._report.data import no_findings
from featwalk._stats.association import Likeness
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._estimates import Estimate
from featwalk.assessment._measurements import (
    FINAL_SUBSET,
    FoldResults,
    removal_key,
    swap_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._refits import Refits

# Each of these costs one more fit in each fold.
MAX_REMOVALS = 50
MAX_SWAPS = 25
MAX_TWIN_SETS = 12
MAX_TWINS = 4  # In one set.
# Bounds the time on a wide table: kept columns, times the cells that each is compared with.
MAX_COMPARED_CELLS = 2e9

# Likeness, on the scale of |r|.
NEAR_COPY = 0.95  # It can stand in for a kept column, even if the swap was not tried.
ALIKE = 0.7  # It is redundant, and a swap is worth trying.
OVERLAPPING = 0.3  # It is redundant if it is also related to the target.
CHANCE_ERRORS = 4  # A likeness within this many standard errors of zero may be chance.

HARMLESS_SHARE = 0.25  # Of a column's removal loss. A swap that loses no more is harmless.
# A kept column is harmful if its removal saves this share of the loss, and chance would show that
# for any kept column in under this share of runs.
MIN_HARMFUL_SHARE = 0.03
FALSE_HARM_RATE = 0.01
# In time order signals do die, and the stretches of rows differ so much that margins are wide.
FALSE_HARM_RATE_IN_TIME = 0.1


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
    twin_sets: list[tuple[int, ...]]  # Kept columns that are alike, and may cover for each other.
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
        twin_sets: list[tuple[int, ...]] = []
        is_unpaired = np.isin(np.arange(len(support)), kept[:MAX_REMOVALS])
        n_compared = max(MAX_REMOVALS, int(MAX_COMPARED_CELLS / (measure.n_rows * len(support))))
        for column in kept[:n_compared].tolist():
            to_all = measure.with_column(column)
            if is_unpaired[column]:
                twins = _twins_of(column, to_all * is_unpaired)
                is_unpaired[list(twins)] = False
                twin_sets += [twins] if len(twins) > 1 else []
            likeness = to_all * is_dropped
            closest[likeness > best_likeness] = column
            best_likeness = np.maximum(best_likeness, likeness)
            alike = np.argsort(-likeness, kind="stable")[: np.sum(likeness >= ALIKE)]
            look_alikes[column] = [LookAlike(int(each), float(likeness[each])) for each in alike]
        return cls(
            kept=kept,
            closest=closest,
            likeness=best_likeness,
            look_alikes=look_alikes,
            twin_sets=twin_sets[:MAX_TWIN_SETS],
            is_related=measure.related_to_target(),
            min_overlap=max(OVERLAPPING, CHANCE_ERRORS / math.sqrt(measure.n_rows)),
        )

    def refits(self, budgets: list[int]) -> Refits:
        removals = self.kept[:MAX_REMOVALS].tolist()
        # Every column's closest look-alike comes before any column's second.
        swaps = [
            (column, self.look_alikes[column][turn].column)
            for turn in range(MAX_SWAPS)
            for column in removals
            if turn < len(self.look_alikes[column])
        ]
        return Refits(
            kept=sorted(self.kept.tolist()),
            removals=[*((column,) for column in removals), *self.twin_sets],
            swaps=swaps[:MAX_SWAPS],
            budgets=budgets,
        )

    def harmful(self, results: FoldResults, perfect_score: float) -> list[int]:
        """The kept columns without which the judge clearly does better.

        In time order the last fold is also asked alone, since a signal may have died only there.
        """
        tried = self.kept[:MAX_REMOVALS].tolist()
        false_rate = FALSE_HARM_RATE_IN_TIME if results.outer.look_ahead else FALSE_HARM_RATE
        confidence = 1 - false_rate / max(len(tried), 1)
        min_saving = MIN_HARMFUL_SHARE * abs(perfect_score - results.estimate(FINAL_SUBSET).mean)

        def is_harmful(column: int) -> bool:
            savings = [results.lead(removal_key((column,)), over=FINAL_SUBSET)]
            if results.outer.look_ahead:
                savings.append(results.last_lead(removal_key((column,)), over=FINAL_SUBSET))
            return any(
                saving.mean > max(min_saving, saving.margin(confidence, widening=1))
                for saving in savings
            )

        return [column for column in tried if is_harmful(column)]

    def stand_ins(self) -> list[int]:
        """Every dropped column that might be offered in a kept one's place."""
        return [other.column for others in self.look_alikes.values() for other in others]

    def findings(self, results: FoldResults, names: list[str], leaks: set[int]) -> dict[str, Any]:
        """The evidence's part of ``Assessment.columns``. The status is that of a dropped column.

        None of the ``leaks`` is offered as a stand-in. The margins need no widening, since every
        fold refits the same subset.
        """
        columns = no_findings(len(names))
        for column, look_alikes in self.look_alikes.items():
            removal = results.lead(FINAL_SUBSET, over=removal_key((column,)))
            columns["removal_loss"][column] = removal.mean
            columns["removal_margin"][column] = removal.margin(widening=1)
            columns["stand_ins"][column] = tuple(
                names[other.column]
                for other in look_alikes
                if other.column not in leaks and _can_stand_in(other, column, removal, results)
            )
        for twins in self.twin_sets:
            removal = results.lead(FINAL_SUBSET, over=removal_key(twins))
            for column in twins:
                columns["twins"][column] = tuple(names[twin] for twin in twins if twin != column)
                columns["joint_loss"][column] = removal.mean
                columns["joint_margin"][column] = removal.margin(widening=1)
        overlaps = self.is_related & (self.likeness >= self.min_overlap)
        is_alike = self.likeness >= max(ALIKE, min(self.min_overlap, NEAR_COPY))
        is_redundant = overlaps | is_alike
        columns["status"] = np.select(
            [is_redundant, self.is_related], ["redundant", "related"], "noise"
        )
        columns["redundant_with"] = np.where(is_redundant, np.array(names)[self.closest], "")
        columns["likeness"] = np.where(is_redundant, self.likeness, np.nan)
        return columns


def _twins_of(column: int, likeness: Floats) -> tuple[int, ...]:
    """The column itself, and then those that are most like it."""
    closest = np.argsort(-likeness, kind="stable")[: min(MAX_TWINS, np.sum(likeness >= ALIKE))]
    return (column, *(twin for twin in closest.tolist() if twin != column))


def _can_stand_in(other: LookAlike, kept: int, removal: Estimate, results: FoldResults) -> bool:
    swap = results.lead(FINAL_SUBSET, over=swap_key(kept, other.column))
    if math.isnan(swap.mean):
        return other.likeness >= NEAR_COPY
    return swap.mean <= max(HARMLESS_SHARE * removal.mean, swap.standard_error)
