"""``current``: keep the list that is in production, unless a change is clearly better.

These rows had no say in that list, but they choose every change. So a change must win by a margin
that allows for the number of changes that were on offer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from featwalk._data.table import Table
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, listing
from featwalk.extend._trial import Steps
from featwalk.selectors._review.evidence import Evidence, Gap, mean_score, without

# Shared among the changes on offer. Far fewer pass, since a useless change loses on average.
FALSE_CHANGE_RATE = 0.1
MIN_CLEAR_CONFIDENCE = 0.99
# In standard errors of the score. Any selection misses a few real gains that are smaller than this,
# and each new sample would find another of them.
MIN_GAIN_IN_ERRORS = 0.5
CONFIDENCE = 0.9  # That a member is needed, or is harmless to drop. All are one-sided.
# A column that happens to get no weight changes no prediction, and so shows no error at all. In
# another sample it would move the score by the loss of a few rows.
MIN_ERROR_ROWS = 2
N_TRIED = 8  # In each round: outsiders that the search chose. Half as many come from the ranking.
MAX_ROUNDS = 10  # A larger change is made by taking the search's list whole.
MAX_MEMBERS_TRIED = 30  # Those that rank lowest.
MIN_ROWS_PER_MEMBER = 50  # With fewer, any selection holds some noise, which is no change.
UNRELATED = 2.3  # A z-score, of a column's association with the target.
NEGLIGIBLE_LOSS = 0.01  # A share of the null model's loss.


def current_columns(current: Any, table: Table) -> tuple[Mask, list[str]]:
    """The columns of ``current`` that the table has, and the names that it lacks."""
    is_list = np.iterable(current) and not isinstance(current, str)
    given = list(current) if is_list else []
    if not table.names:  # The names that an earlier run gave the columns of an array.
        places = {name: place for place, name in enumerate(table.column_names().tolist())}
        given = [places.get(each, each) if isinstance(each, str) else each for each in given]
    known = set(table.names or ())
    missing = list(dict.fromkeys(str(x) for x in given if isinstance(x, str) and x not in known))
    present = [each for each in given if not isinstance(each, str) or each in known]
    if missing and not present:
        hint = "" if table.names else " X has no column names."
        raise InputError(f"current names {listing(missing)}, and none of them is a column.{hint}")
    columns = table.mask(present if is_list else current, "current")
    if not columns.any():
        raise InputError("current must name at least one column. For a first run, leave it out.")
    return columns, missing


class CurrentRule:
    """Each method takes a list of units, and returns it with the changes that are clear."""

    def __init__(self, evidence: Evidence) -> None:
        self.idle: list[int] = []  # Members that show no sign of use, dropped or not.
        self._evidence = evidence
        self._problem = evidence.problem

    def within_limits(self, subset: Mask) -> Mask:
        """Drop the lowest in rank, or add the highest, as far as the constraints demand."""
        subset = subset | self._problem.required
        return subset if self._problem.allows(subset) else self._nearest_allowed(subset)

    def with_additions(
        self, subset: Mask, found: Mask, is_enough: Callable[[Mask], Steps[bool]] | None = None
    ) -> Steps[Mask]:
        """Add one outsider at a time. Where a limit leaves no room, it takes a member's place."""
        evidence = self._evidence
        units = np.arange(len(subset))
        for _ in range(MAX_ROUNDS):
            outsiders = self._problem.candidates & ~subset
            tried = {
                *evidence.ranked(outsiders & found)[:N_TRIED].tolist(),
                *evidence.ranked(outsiders)[: N_TRIED // 2].tolist(),
            }
            rivals = [self._nearest_allowed(units == unit, subset) for unit in sorted(tried)]
            if not (rivals := [each for each in rivals if (each != subset).any()]):
                break
            rival = yield from evidence.most_promising(rivals)
            gain = yield from self._net_gain(rival, subset)
            if not (yield from self._is_clear(gain, subset, n_offered=int(outsiders.sum()))):
                break
            subset = rival
            if is_enough and (yield from is_enough(subset)):
                break
        return subset

    def or_replaced(self, subset: Mask, found: Mask) -> Steps[Mask]:
        """Take the search's list if it is clearly better, after its optimism is taken off.

        That finds what no single change shows, such as two columns that interact.
        """
        n_offered = int(self._problem.candidates.sum())
        gain = yield from self._net_gain(found, subset)
        if not (yield from self._is_clear(gain, subset, n_offered)):
            return subset
        optimism = yield from self._evidence.optimism(int(found.sum()))
        is_clear = yield from self._is_clear(gain.plus(-optimism), subset, n_offered)
        return found if is_clear else subset

    def without_useless(self, subset: Mask, *, is_changing: bool = False) -> Steps[Mask]:
        """Drop a member if that is a clear gain, or if it is idle and all others are needed.

        An *idle* member adds nothing that shows, and is unrelated to the target when taken alone.
        Beside other weak members it may just be one more, which the next sample would want back.
        But if the list ``is_changing`` anyway, it costs no further review to drop it.
        """
        evidence = self._evidence
        droppable = np.isin(np.arange(len(subset)), self._problem.movable(subset, adding=False))
        doubtful = []
        for unit in evidence.ranked(droppable)[::-1][:MAX_MEMBERS_TRIED].tolist():
            if (yield from self._net_gain(without(subset, unit), subset)).high(CONFIDENCE) > 0:
                doubtful.append(unit)
                if (yield from evidence.association(unit)) < UNRELATED:
                    self.idle.append(unit)
        n_members = int(subset.sum())
        has_rows = evidence.n_telling_rows >= MIN_ROWS_PER_MEMBER * n_members
        stand_out = has_rows and doubtful == self.idle
        for unit in doubtful:
            smaller = without(subset, unit)
            if not self._problem.allows(smaller):
                continue
            gain = yield from self._net_gain(smaller, subset)
            is_harmless = gain.low(CONFIDENCE) > -NEGLIGIBLE_LOSS * evidence.score_range
            may_go = is_harmless and unit in self.idle and (stand_out or is_changing)
            if may_go or (yield from self._is_clear(gain, subset, n_members)):
                subset = smaller
        return subset

    def _nearest_allowed(self, *subsets: Mask) -> Mask:
        """To all these units, with the first list's first. Only a minimum brings in others."""
        problem = self._problem
        wanted = np.flatnonzero(np.logical_or.reduce(subsets))
        priority = self._evidence.favouring(*subsets)
        # Each gets its turn, since a cheap one may still fit after dear ones did not.
        order = wanted[np.lexsort((-priority[wanted], ~problem.required[wanted]))].tolist()
        fitting = np.isin(np.arange(len(priority)), problem.rules.fill_greedily(order, len(order)))
        return fitting if problem.allows(fitting) else problem.top(priority, len(order))

    def _net_gain(self, rival: Mask, subset: Mask) -> Steps[Gap]:
        """The rival's lead in score, less the size penalty for its extra columns."""
        problem = self._problem
        evidence = self._evidence
        new, old = yield from evidence.scores_of_each([rival, subset])
        loss = problem.scale.loss(mean_score(old))
        after, before = (problem.penalised_loss(loss, problem.size(x)) for x in (rival, subset))
        gain = evidence.gap(new, old).plus(float(before - after) * evidence.score_range)
        rows_worth = loss * evidence.score_range / evidence.n_telling_rows
        return gain.with_error_from(MIN_ERROR_ROWS * rows_worth)

    def _is_clear(self, gain: Gap, over: Mask, n_offered: int) -> Steps[bool]:
        """Whether the gain is significant, and also large enough to be worth a change."""
        evidence = self._evidence
        error = evidence.error_of((yield from evidence.scores(over)))
        least = np.fmin(MIN_GAIN_IN_ERRORS * error, NEGLIGIBLE_LOSS * evidence.score_range)
        confidence = max(1 - FALSE_CHANGE_RATE / max(n_offered, 1), MIN_CLEAR_CONFIDENCE)
        return bool(gain.low(confidence) > 0 and gain.mean > least)
