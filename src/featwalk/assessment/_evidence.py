"""The evidence on the final selection.

It says why each column is in or out, and which columns need a second look. *Likeness* is the
association of two columns, on the scale of |r|.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.folds import Fold
from featwalk._stats.association import Likeness
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._budgets import Barriers, Budget, Ladder, Shortlister
from featwalk.assessment._fold_results import UNCHANGED, Change, FoldResults
from featwalk.assessment._intervals import LEAD_WIDENING, Estimate
from featwalk.assessment._nested_cv import NestedCV
from featwalk.assessment._result import no_findings
from featwalk.selectors._leakage import DOMINANT, LEAK, by_relevance, find_leaks

# Each of these costs one more fit in each fold.
MAX_REMOVALS = 50
MAX_SWAPS = 25
MAX_TWIN_SETS = 12
MAX_TWINS = 4  # In one set.
# So many dropped columns are added back: the most on few rows, and the fewest for a user's model.
ADDITIONS_RANGE = (30, 100)
ADDITIONS_TIMES_ROWS = 1_500_000
# Bounds the time on a wide table: kept columns, times the cells that each is compared with.
MAX_COMPARED_CELLS = 2e9

# Thresholds of likeness.
NEAR_COPY = 0.95  # It can stand in for a kept column, even if the swap was not tried.
ALIKE = 0.7  # It is redundant, and a swap is worth trying.
OVERLAPPING = 0.3  # It is redundant if it is also related to the target.
CHANCE_ERRORS = 4  # A likeness within this many standard errors of zero may be chance.

HARMLESS_SHARE = 0.25  # Of a column's removal loss. A swap that loses no more is harmless.
# A column is needed on its own if its removal loses this share of the joint loss with its twins.
NEEDED_SHARE = 0.1
# A kept column is harmful if its removal saves this share of the loss, and chance would show that
# for any kept column in under this share of runs.
MIN_HARMFUL_SHARE = 0.03
FALSE_HARM_RATE = 0.01
# In time order signals do die, and the stretches of rows differ so much that margins are wide.
FALSE_HARM_RATE_IN_TIME = 0.1

# Effort is counted here in percent of a standard fit. For the forest, one percent is one tree.
# A fold's refits share a total, which is larger on few rows, where fits are noisy but cheap.
TOTAL_EFFORT_TIMES_ROWS = 3_000_000
TOTAL_EFFORT_RANGE = (600, 2500)
ADDITIONS_EFFORT_SHARE = 0.5  # Of that total, on top of it.
REFIT_EFFORT_RANGE = (12, 100)
MIN_EFFORT_FOR_ANY_METRIC = 25

# A column drifts if its distribution function moves by this much, which is about one standard
# deviation...
MIN_DISTANCE = 0.4
# ...and by this many times sqrt(1/n + 1/m), which chance gives once in 10,000 times.
MIN_CHANCE_DISTANCES = 2.2


class EvidenceRequest(NamedTuple):
    """What the final selection asks of each fold. Without the evidence, that is only its budget."""

    budget: Budget
    is_current: bool  # Whether it is the list in production, which these rows did not choose.
    kept: tuple[int, ...] = ()
    changes: tuple[Change, ...] = ()
    budgets: tuple[Budget, ...] = ()

    @classmethod
    def of(cls, nested: NestedCV, support: Mask) -> "EvidenceRequest":
        is_current = bool(support.any()) and np.array_equal(support, nested.current)
        return cls(Budget.of(nested, support), is_current)


def refit_effort(changes: list[Change], n_rows: int, needs_many_trees: bool) -> float:
    """Refits that are compared get the same effort, so that their random draws can be paired."""
    total = np.clip(TOTAL_EFFORT_TIMES_ROWS / n_rows, *TOTAL_EFFORT_RANGE)
    if changes[0].is_quick:
        total *= ADDITIONS_EFFORT_SHARE
    least, most = REFIT_EFFORT_RANGE
    least = MIN_EFFORT_FOR_ANY_METRIC if needs_many_trees else least
    return int(np.clip(total / len(changes), least, most)) / 100


class LookAlike(NamedTuple):
    """A dropped column that is strongly associated with a kept one."""

    column: int
    likeness: float


@dataclass(frozen=True)
class EvidencePlan:
    """What can be learned without refits, and which refits are worth their time."""

    kept: Indices  # The most important first.
    closest: Indices  # For each dropped column, the kept one that it is most like.
    likeness: Floats  # To that one.
    look_alikes: dict[int, list[LookAlike]]  # By kept column, the closest first.
    twin_sets: list[tuple[int, ...]]  # Correlated kept columns, which may cover for each other.
    is_related: Mask  # To the target, alone.
    min_overlap: float  # OVERLAPPING, or more where the rows are too few to tell that from chance.
    additions: list[int]  # The dropped columns that are added back, the most promising first.
    ladder: Ladder

    @classmethod
    def of(cls, nested: NestedCV, support: Mask, barriers: Barriers) -> "EvidencePlan":
        fold = 0 if nested.outer.is_test_set else None  # A test set has no say in the order.
        ladder = Shortlister(nested, support, fold, int(support.sum())).ladder()
        kept = ladder.order[: support.sum()]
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
            if len(alike):  # One that a limit would still bar cannot take this column's place.
                others = support & (np.arange(len(support)) != column)
                alike = alike[~np.isin(alike, list(barriers.beside(others)))]
            look_alikes[column] = [LookAlike(int(each), float(likeness[each])) for each in alike]
        return cls(
            kept=kept,
            closest=closest,
            likeness=best_likeness,
            look_alikes=look_alikes,
            twin_sets=twin_sets[:MAX_TWIN_SETS],
            is_related=measure.related_to_target(),
            min_overlap=max(OVERLAPPING, CHANCE_ERRORS / math.sqrt(measure.n_rows)),
            additions=_additions(nested, ladder.dropped),
            ladder=ladder,
        )

    @property
    def removals(self) -> list[int]:
        """The kept columns that are refitted without, the most important first."""
        return list(self.kept[:MAX_REMOVALS].tolist())

    def extend(self, request: EvidenceRequest) -> EvidenceRequest:
        """Add the refits and the budgets."""
        removals = self.removals
        # Every column's closest look-alike comes before any column's second.
        swaps = [
            Change(removed=(column,), added=(self.look_alikes[column][turn].column,))
            for turn in range(MAX_SWAPS)
            for column in removals
            if turn < len(self.look_alikes[column])
        ]
        removed = [*((column,) for column in removals), *self.twin_sets]
        changes = [UNCHANGED, *map(Change, removed), *swaps[:MAX_SWAPS]]
        if self.additions:
            changes += [Change.adding(), *map(Change.adding, self.additions)]
        return request._replace(
            kept=tuple(sorted(self.kept.tolist())),
            changes=tuple(changes),
            budgets=tuple(self.ladder.budgets),
        )

    def harmful(self, results: FoldResults) -> list[int]:
        """The kept columns without which the evaluation model clearly does better.

        In time order the last fold is also asked alone, since a signal may have died only there.
        """
        tried = self.removals
        is_in_time = results.nested.outer.look_ahead
        false_rate = FALSE_HARM_RATE_IN_TIME if is_in_time else FALSE_HARM_RATE
        confidence = 1 - false_rate / max(len(tried), 1)
        # The folds share most of their training rows, and so a column's chance patterns too.
        widening = 1 if is_in_time else LEAD_WIDENING
        unchanged = results.refit_values(UNCHANGED)
        loss = abs(results.nested.model.scale.perfect - results.estimate(unchanged).mean)

        def is_harmful(column: int) -> bool:
            without = results.refit_values(Change(removed=(column,)))
            savings = [results.paired(without, unchanged)]
            if is_in_time:
                savings.append(Estimate.of([without[-1] - unchanged[-1]]))
            return any(
                saving.mean > max(MIN_HARMFUL_SHARE * loss, saving.margin(confidence, widening))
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
        columns["rank"][self.ladder.order] = 1 + np.arange(len(self.ladder.order))
        for column in self.additions:
            addition = results.loss_from(Change.adding(column))
            columns["addition_gain"][column] = 0.0 - addition.mean
            columns["addition_margin"][column] = addition.margin(widening=1)
        for column, look_alikes in self.look_alikes.items():
            removal = results.loss_from(Change(removed=(column,)))
            columns["removal_loss"][column] = removal.mean
            columns["removal_margin"][column] = removal.margin(widening=1)
            columns["stand_ins"][column] = tuple(
                names[other.column]
                for other in look_alikes
                if other.column not in leaks and _can_stand_in(other, column, removal, results)
            )
        for twins in self.twin_sets:
            for column in twins:
                columns["twins"][column] = tuple(names[twin] for twin in twins if twin != column)
            removal = results.loss_from(Change(removed=twins))
            # If one of them is needed on its own, their joint loss says nothing for the others.
            needed = np.maximum(columns["removal_margin"], NEEDED_SHARE * removal.mean)
            if not (columns["removal_loss"] > needed)[list(twins)].any():
                columns["joint_loss"][list(twins)] = removal.mean
                columns["joint_margin"][list(twins)] = removal.margin(widening=1)
        overlaps = self.is_related & (self.likeness >= self.min_overlap)
        is_alike = self.likeness >= max(ALIKE, min(self.min_overlap, NEAR_COPY))
        is_redundant = overlaps | is_alike
        columns["status"] = np.select(
            [is_redundant, self.is_related], ["redundant", "related"], "noise"
        )
        columns["redundant_with"] = np.where(is_redundant, np.array(names)[self.closest], "")
        columns["likeness"] = np.where(is_redundant, self.likeness, np.nan)
        return columns


def _additions(nested: NestedCV, dropped: Indices) -> list[int]:
    """As many of the dropped columns that vary as there is time for."""
    fewest, most = ADDITIONS_RANGE
    affordable = ADDITIONS_TIMES_ROWS // nested.data.n_rows if nested.model.is_noisy else 0
    digests = nested.data.table.digests
    varying = [column for column in dropped.tolist() if digests[column] is not None]
    return varying[: min(max(affordable, fewest), most)]


def _twins_of(column: int, likeness: Floats) -> tuple[int, ...]:
    """The column itself, and then those that are most like it."""
    closest = np.argsort(-likeness, kind="stable")[: min(MAX_TWINS, np.sum(likeness >= ALIKE))]
    return (column, *(twin for twin in closest.tolist() if twin != column))


def _can_stand_in(other: LookAlike, kept: int, removal: Estimate, results: FoldResults) -> bool:
    swap = results.loss_from(Change(removed=(kept,), added=(other.column,)))
    if math.isnan(swap.mean):
        return other.likeness >= NEAR_COPY
    return swap.mean <= max(HARMLESS_SHARE * removal.mean, swap.standard_error)


def suspect_columns(
    nested: NestedCV, support: Mask, plan: EvidencePlan | None
) -> dict[str, list[int]]:
    """The columns that may leak the target or that drift, by flag. No fold's result is needed."""
    # The kept columns are tried from the most important, and the others from the most relevant.
    kept = nested.model.by_importance(support).tolist()
    ranked = by_relevance(nested.data)
    usable = ranked[nested.usable[ranked]].tolist()
    stand_ins = plan.stand_ins() if plan else []
    offered = [column for column in usable if column in stand_ins]
    leaks = find_leaks(nested.data, nested.model.config, [kept, usable, offered])
    table = nested.data.table
    folds = nested.outer.folds if nested.outer.look_ahead else []
    return {
        LEAK: [column for column, flag in leaks.items() if flag == LEAK],
        DOMINANT: [column for column, flag in leaks.items() if flag == DOMINANT],
        "drifting": [
            column
            for column in np.flatnonzero(support).tolist()
            if any(
                _has_drifted(table.column(column), bool(table.categorical[column]), fold)
                for fold in folds
            )
        ],
    }


def _has_drifted(values: Floats, is_categorical: bool, fold: Fold) -> bool:
    """By the Kolmogorov-Smirnov distance, or total variation for categories. NaN is a value."""
    distinct, level = np.unique(values, return_inverse=True)
    before = np.bincount(level[fold.train], minlength=len(distinct)) / len(fold.train)
    after = np.bincount(level[fold.test], minlength=len(distinct)) / len(fold.test)
    chance_distance = math.sqrt(1 / len(fold.train) + 1 / len(fold.test))
    if is_categorical:
        by_chance = 0.4 * chance_distance * np.sqrt((before + after) / 2).sum()
        distance = np.abs(before - after).sum() / 2 - by_chance
    else:
        distance = np.abs(np.cumsum(before - after)).max()
    return bool(distance > max(MIN_DISTANCE, MIN_CHANCE_DISTANCES * chance_distance))
