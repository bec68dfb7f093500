"""``current``: keep the list that is in production, unless a change is clearly better.

These rows had no say in that list, but they choose every change. So a change must win by a margin
that allows for the number of changes that were on offer.
"""

from typing import Any

import numpy as np

from featwalk._data.table import Table
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, listing
from featwalk.extend._trial import Steps
from featwalk.selectors._review.evidence import Evidence, Gap, Scores, mean_score, without

FALSE_CHANGE_RATE = 0.02  # For each kind of change, shared among the changes of that kind.
N_TRIED = 8  # In each round: the best outsiders, or the members that rank lowest.
MAX_ROUNDS = 10  # Of each kind. A larger change is made by taking the search's list whole.
UNRELATED = 1.5  # A z-score, of a column's association with the target.
NEGLIGIBLE_LOSS = 0.005  # A share of the null model's loss.


def current_columns(current: Any, table: Table) -> tuple[Mask, list[str]]:
    """The columns of ``current`` that the table has, and the names that it lacks."""
    is_list = np.iterable(current) and not isinstance(current, str)
    given = list(current) if is_list else []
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
        self._evidence = evidence
        self._problem = evidence.problem

    def within_limits(self, subset: Mask) -> Mask:
        """Drop the lowest in rank, or add the highest, as far as the constraints demand."""
        problem = self._problem
        subset = subset | problem.required
        if problem.allows(subset):
            return subset
        return problem.top(self._evidence.favouring(subset), int(subset.sum()))

    def with_additions(self, subset: Mask, found: Mask) -> Steps[Mask]:
        """Add one outsider at a time. Where a limit leaves no room, it takes a member's place."""
        problem = self._problem
        evidence = self._evidence
        for _ in range(MAX_ROUNDS):
            outsiders = problem.candidates & ~subset
            tried = {
                *evidence.ranked(outsiders & found)[:N_TRIED].tolist(),
                *evidence.ranked(outsiders)[: N_TRIED // 2].tolist(),
            }
            rivals = [self._with_unit(subset, unit) for unit in sorted(tried)]
            if not (rivals := [each for each in rivals if (each != subset).any()]):
                break
            rival = yield from evidence.most_promising(rivals)
            gain = yield from self._net_gain(rival, subset)
            if not _is_clear(gain, n_offered=int(outsiders.sum())):
                break
            subset = rival
        return subset

    def or_replaced(self, subset: Mask, found: Mask) -> Steps[Mask]:
        """Take the search's list if it is clearly better, after its optimism is taken off.

        That finds what no single change shows, such as two columns that interact.
        """
        gain = yield from self._net_gain(found, subset)
        if not _is_clear(gain, n_offered=_n_differences(found, subset)):
            return subset
        optimism = yield from self._evidence.optimism(int(found.sum()))
        return found if _is_clear(gain.plus(-optimism), _n_differences(found, subset)) else subset

    def without_useless(self, subset: Mask) -> Steps[Mask]:
        """Drop a member whose loss is a clear gain, or that is harmless to lose and unrelated.

        A weak column often looks useless in one sample. But unlike a broken one, it is related to
        the target when it is taken alone.
        """
        evidence = self._evidence
        scale = self._problem.scale
        negligible = NEGLIGIBLE_LOSS * (scale.perfect - scale.null)
        n_members = int(subset.sum())
        for unit in evidence.ranked(subset)[::-1][: 2 * N_TRIED].tolist():
            smaller = without(subset, unit)
            if unit not in self._problem.movable(subset, adding=False):
                continue
            gain = yield from self._net_gain(smaller, subset)
            is_harmless = gain.mean > 0 and gain.low(0.9) > -negligible
            if _is_clear(gain, n_members) or (
                is_harmless and (yield from evidence.association(unit)) < UNRELATED
            ):
                subset = smaller
        return subset

    def _with_unit(self, subset: Mask, unit: int) -> Mask:
        alone = np.arange(len(subset)) == unit
        return self._problem.top(self._evidence.favouring(alone, subset), int(subset.sum()) + 1)

    def _net_gain(self, rival: Mask, subset: Mask) -> Steps[Gap]:
        """The rival's lead in score, less the size penalty for its extra columns."""
        new, old = yield from self._evidence.scores_of_each([rival, subset])
        return self._evidence.gap(new, old).plus(-self._extra_penalty(rival, subset, old))

    def _extra_penalty(self, rival: Mask, subset: Mask, scores: Scores) -> float:
        """In the metric's units."""
        problem = self._problem
        loss = problem.scale.loss(mean_score(scores))
        new, old = (problem.penalised_loss(loss, problem.size(each)) for each in (rival, subset))
        return float((new - old) * (problem.scale.perfect - problem.scale.null))


def _is_clear(gain: Gap, n_offered: int) -> bool:
    return gain.low(1 - FALSE_CHANGE_RATE / max(n_offered, 1)) > 0


def _n_differences(first: Mask, second: Mask) -> int:
    return int((first != second).sum())
