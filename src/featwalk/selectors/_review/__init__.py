"""What follows the search under ``tolerance`` or ``current``, and the account that it gives.

Like a search it depends only on the outcomes of its trials, so it resumes from a checkpoint, and
the number of workers has no say in it.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._data.barriers import Barrier, barriers
from featwalk._data.constraints import Units
from featwalk._data.limits import upper_limits_of
from featwalk._data.table import Table
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, counted, listing, suggestion, warn
from featwalk._utils.formats import shown_as
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Scorer
from featwalk.extend._trial import Choice, Status, Steps
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import MIN_ROWS_FOR_METRIC, ModelObjective, ModelScorer
from featwalk.selectors._review.current import CurrentRule, current_columns
from featwalk.selectors._review.evidence import Evidence, Gap
from featwalk.selectors._review.tolerance import CONFIDENCE, MUCH_LONGER, Tolerance, ToleranceRule

__all__ = ["Requirements", "Review", "check_settings", "current_columns"]

PROGRESS = 0.98
ROUNDING = 1e-9  # A share of the range of scores. A smaller gain is none.
# Why columns were added, and why others were dropped.
_ONE_BY_ONE = ("clearly improves the score", "made room for a better one")
_AS_A_WHOLE = ("in a clearly better list", "not in a clearly better list")


def check_settings(selector: Any) -> None:
    """Refuse what is contradictory on any table."""
    if selector.tolerance is not None:
        Tolerance.of(selector.tolerance)
        if selector.size_penalty != "auto":
            raise InputError(
                "tolerance and size_penalty both decide how many columns to keep. Give only one."
            )
    for name in ("tolerance", "current"):
        if getattr(selector, name) is None:
            continue
        if not isinstance(resolve_objective(selector.objective), ModelObjective):
            raise InputError(
                f"{name} compares a model's scores on held-out rows, which objective="
                f"{selector.objective!r} does not give. Name a model, such as 'boosting'."
            )


@dataclass(frozen=True)
class Requirements:
    """A selector's ``tolerance`` and ``current``, resolved for one table."""

    tolerance: Tolerance | None
    current: Mask | None
    missing: list[str]  # The names in ``current`` that the table lacks.
    excluded: Mask  # By the user.
    left_out: Mask  # By the plan of the data.
    limits: list[str]  # The upper limits that are set, as "name=value".

    @classmethod
    def of(
        cls, selector: Any, table: Table, units: Units, left_out: Mask | None
    ) -> "Requirements | None":
        """None if the selector has neither setting."""
        if selector.tolerance is None and selector.current is None:
            return None
        check_settings(selector)
        current, missing = None, list[str]()
        if selector.current is not None:
            current, missing = current_columns(selector.current, table)
        if missing:
            hint = suggestion(missing[0], table.column_names()[~np.asarray(current)].tolist())
            warn("current_missing", f"current names {listing(missing)}, which X lacks.{hint}")
        return cls(
            tolerance=None if selector.tolerance is None else Tolerance.of(selector.tolerance),
            current=current,
            missing=missing,
            excluded=units.is_excluded,
            left_out=np.zeros(table.n_columns, bool) if left_out is None else left_out,
            limits=[
                f"{name}={value}".removesuffix(".0")
                for name, value in upper_limits_of(selector).items()
            ],
        )

    def contents(self, table: Table) -> list[Hashable | None]:
        """The table's digests, by which no current column is dropped as a copy of another."""
        contents: list[Hashable | None] = list(table.digests)
        for index in [] if self.current is None else np.flatnonzero(self.current).tolist():
            contents[index] = contents[index] and (index, contents[index])
        return contents


class Review:
    """One run's last word. ``answer`` is what to keep if the run is stopped now."""

    def __init__(self, wanted: Requirements, problem: Problem, scorer: Scorer) -> None:
        assert isinstance(scorer, ModelScorer)
        self._wanted = wanted
        self._problem = problem
        self._metric = shown_as(scorer.metric_name)
        self._evidence = Evidence(problem, scorer.config.folds)
        self._changes = CurrentRule(self._evidence)
        self._everything = self._all_units()
        self._rule = None
        if wanted.tolerance:
            self._rule = ToleranceRule(
                wanted.tolerance, self._evidence, self._everything, self._note_passing
            )
        self._current = None
        self.answer: Mask | None = None
        if wanted.current is not None:
            self._current = problem.candidates & self._units_of(wanted.current)
            self.answer = self._changes.within_limits(self._current)
        self._start = self.answer  # What the constraints leave of the current list.
        self._reasons: dict[int, str] = {}  # By unit: why it was last added or dropped.
        self._gain = Gap()
        self._is_finished = False

    def run(self, choice: Choice) -> Steps[Choice]:
        """From the search's checked answer to the final one."""
        found = choice.subset
        assert found is not None
        if self.answer is None:
            self.answer = self._everything if self._problem.allows(self._everything) else found
        yield Status("reviewing", PROGRESS, self.answer)
        if self._evidence.has_rows:
            yield from self._evidence.rank()
            if self._rule:
                yield from self._rule.start()
            if self._current is not None:
                yield from self._revise(self._current, found, choice.reason != "no_signal")
            elif self._rule:
                self.answer = yield from self._rule.fewest(found)
        self._is_finished = True
        return Choice(self.answer, choice.reason)

    def _revise(self, current: Mask, found: Mask, has_signal: bool) -> Steps[None]:
        changes = self._changes
        subset = self.answer = self._start = changes.within_limits(current)
        if self._rule:
            subset = yield from self._revise_for_tolerance(self._rule, subset, found)
        elif has_signal:
            grown = yield from changes.with_additions(subset, found)
            subset = self._adopt(grown, *_ONE_BY_ONE)
            is_changing = bool((subset != self._start).any())
            trimmed = yield from changes.without_useless(subset, is_changing=is_changing)
            subset = self._adopt(trimmed, "", "no longer helps")
            best = yield from changes.or_replaced(subset, found)
            subset = self._adopt(best, *_AS_A_WHOLE)
        assert self._wanted.current is not None
        before = self._units_of(self._wanted.current)
        if (before != subset).any():
            self._gain = self._evidence.gap(
                *(yield from self._evidence.scores_of_each([subset, before]))
            )

    def _revise_for_tolerance(self, rule: ToleranceRule, subset: Mask, found: Mask) -> Steps[Mask]:
        """The list stays while its estimate is within the tolerance, and it is not far too long.

        To demand the confidence limit again would change it whenever a sample is a little unlucky.
        """
        problem, evidence = self._problem, self._evidence
        loss = yield from rule.measure(subset, is_chosen_here=False)
        if loss.mean > rule.allowed:
            return (yield from self._mend(rule, subset, found))
        trimmed = yield from rule.trimmed(subset)
        if problem.size(subset) > MUCH_LONGER * problem.size(trimmed):
            return self._adopt(trimmed, "", "not needed for the tolerance")
        trimmed = yield from self._changes.without_useless(subset)
        if (trimmed != subset).any():
            # A drop is a choice of these rows, so it must not use up the tolerance on trust.
            gain = evidence.gap(*(yield from evidence.scores_of_each([trimmed, subset])))
            if (yield from rule.passes(trimmed)):
                return self._adopt(trimmed, "", "not needed for the tolerance")
            if gain.low(CONFIDENCE) > 0:
                yield from rule.measure(trimmed, is_chosen_here=False)
                return self._adopt(trimmed, "", "no longer helps")
        yield from rule.measure(subset, is_chosen_here=False)
        return subset

    def _mend(self, rule: ToleranceRule, subset: Mask, found: Mask) -> Steps[Mask]:
        """Bring the list within the tolerance, by additions if they do not make it far too long.

        Where the limits put the tolerance out of reach, only what is clearly better is changed.
        """
        size = self._problem.size
        grown = yield from self._changes.with_additions(subset, found, rule.passes)
        mended = grown if rule.is_shown(grown) else (yield from rule.extended(grown))
        afresh = yield from rule.fewest(found)
        if rule.is_shown(afresh) and (mended is None or size(mended) > MUCH_LONGER * size(afresh)):
            mended = afresh
        if mended is None:
            within = (each for each in (grown, afresh) if rule.loss_of(each).mean <= rule.allowed)
            mended = next(within, None)
        if mended is not None:
            return self._adopt(mended, "needed for the tolerance", "replaced by better ones")
        self._adopt(grown, *_ONE_BY_ONE)
        best = self._adopt((yield from self._changes.or_replaced(grown, afresh)), *_AS_A_WHOLE)
        yield from rule.measure(best, is_chosen_here=bool((best != subset).any()))
        return best

    def _adopt(self, subset: Mask, why_added: str, why_dropped: str) -> Mask:
        for unit in np.flatnonzero(subset != self.answer).tolist():
            self._reasons[unit] = why_added if subset[unit] else why_dropped
        self.answer = subset
        return subset

    def _note_passing(self, subset: Mask) -> None:
        if self._current is None and self._rule and self.answer is not None:
            is_smaller = self._problem.size(subset) < self._problem.size(self.answer)
            if is_smaller or not self._rule.is_shown(self.answer):
                self.answer = subset

    def _all_units(self) -> Mask:
        """The candidates, and the columns that only a limit keeps from being candidates."""
        problem = self._problem
        digests = problem.data.table.digests
        known = {None, *(digests[i] for i in np.flatnonzero(problem.columns(problem.candidates)))}
        barred = np.array([digest not in known for digest in digests])
        barred &= ~self._wanted.excluded & ~self._wanted.left_out
        return problem.candidates | self._units_of(barred)

    def _units_of(self, columns: Mask) -> Mask:
        """Those that hold any of these columns, be they candidates or not."""
        return self._problem.pooled(columns.astype(np.float64)) > 0

    # The account

    def account(self, support: Mask) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """The selector's ``tolerance_`` and ``changes_``. It warns of what the user must know."""
        if not self._is_finished:
            warn(
                "review_unfinished",
                "The run was stopped before tolerance or current was fully applied, so a longer "
                "run may keep other columns.",
            )
        current = self._wanted.current
        return (
            self._tolerance_account(self._rule, support) if self._rule else None,
            None if current is None else self._changes_account(current, support),
        )

    def _tolerance_account(self, rule: ToleranceRule, support: Mask) -> dict[str, Any]:
        subset = self._units_of(support)
        loss = rule.loss_of(subset)
        bound = loss.high(CONFIDENCE)
        status = "broken" if loss.mean > rule.allowed else "unproven"
        if rule.is_shown(subset):
            status = "met"
        kept = counted(int(support.sum()), "column")
        allowed = f" of {rule.allowed:.3g}" if math.isfinite(rule.allowed) else ""
        opening = {"met": "is met", "broken": "is not met", "unproven": "is not shown to hold"}
        summary = (
            f"In the selector's own cross-validation, the tolerance{allowed} in "
            f"{self._metric_name} {opening[status]}."
        )
        if (subset == self._everything).all():
            summary += " All the columns are kept."
        elif math.isfinite(bound):
            summary += (
                f" Against all the columns, keeping {kept} {_gives_up(loss.mean)}. At the worse "
                f"end of the 95% confidence interval it {_gives_up(bound)}."
            )
        if why := self._why(rule, status, subset):
            summary += f" {why}"
        if why or status != "met":
            code = "tolerance_too_wide" if self._is_too_wide(rule) else "tolerance_few_rows"
            warn(code if status == "met" else "tolerance_not_met", summary)
        figures = {"allowed": rule.allowed, "loss": loss.mean, "bound": bound}
        return {**figures, "status": status, "summary": summary}

    def _why(self, rule: ToleranceRule, status: str, kept: Mask) -> str:
        """Why the tolerance is not met, or why more columns are kept than may be needed."""
        if not self._is_finished:
            return ""
        if not self._evidence.has_rows:
            return f"{_NO_ROWS}, so no loss could be measured. Use more rows, or fewer folds."
        if self._is_too_wide(rule):
            return (
                "That tolerance is more than all the way from a constant to a perfect model, so "
                f"any list meets it. For a share of the score, write '{rule.allowed:g}%'."
            )
        limits = " and ".join(self._wanted.limits) or "the constraints"
        if status == "broken":
            return f"No list that was tried under {limits} meets it. Relax one, or the tolerance."
        if status == "unproven" and self._start is not None and not (kept & ~self._start).any():
            return "A current list is not extended while its estimate is within the tolerance."
        if status == "unproven":
            return f"The rows are too few to show it for a list under {limits}."
        if (rival := rule.unproven_rival(kept)) is None:
            return ""
        size, loss = rival
        return (
            f"As few as {counted(size, 'column')} may do, but the rows are too few to show it: "
            f"that {_gives_up(loss.mean)}, and may give up {loss.high(CONFIDENCE):.3g}. More rows "
            "or a wider tolerance would let fewer columns be kept."
        )

    def _is_too_wide(self, rule: ToleranceRule) -> bool:
        return not rule.tolerance.is_share and rule.allowed >= self._evidence.score_range

    def _changes_account(self, current: Mask, support: Mask) -> dict[str, Any]:
        problem = self._problem
        names = problem.data.table.column_names()
        changed = np.flatnonzero(current != support).tolist()
        assert self._start is not None
        # A limit's drop is explained by the list of that moment, which may have changed since.
        barred = barriers(problem.rules, problem.columns(self._start), names) if changed else {}
        reasons = {str(names[i]): self._reason(i, support[i], barred.get(i)) for i in changed}
        reasons |= dict.fromkeys(self._wanted.missing, "missing from the table")
        added = names[support & ~current].tolist()
        dropped = [*names[current & ~support].tolist(), *self._wanted.missing]
        gain = self._gain if changed else Gap(0.0, 0.0)
        low, high = gain.low(CONFIDENCE), gain.high(CONFIDENCE)
        sentences = [
            f"{verb} {listing(columns)}."
            for verb, columns in (("Added", added), ("Dropped", dropped))
            if columns
        ]
        if changed and math.isfinite(low):
            sentences.append(self._gain_sentence(current, gain.mean, low, high))
        if not sentences:
            why = "no change is clearly better" if self._is_finished else "the run was stopped"
            why = why if self._evidence.has_rows else _NO_ROWS.lower()
            sentences.append(f"The current list stays, since {why}.")
        is_idle = np.isin(problem.rules.leader, self._changes.idle)
        if idle := names[is_idle & support].tolist():
            sentences.append(
                f"These rows show no use for {listing(idle)}, but are too few to show that a drop "
                "is better. Check for a broken data feed, and use exclude to drop a column."
            )
        return {
            "added": added,
            "dropped": dropped,
            "reasons": reasons,
            "idle": idle,
            "gain": gain.mean,
            "low": low,
            "high": high,
            "summary": " ".join(sentences),
        }

    def _gain_sentence(self, current: Mask, gain: float, low: float, high: float) -> str:
        before = "what is left of the current list" if self._wanted.missing else "the current list"
        if (self._problem.columns(self._units_of(current)) != current).any():
            before += " with the columns that must go with it"
        if max(-low, high) <= ROUNDING * self._evidence.score_range:
            return f"Against {before}, the {self._metric_name} is the same."
        word = "better"
        if gain < 0:
            word, gain, low, high = "worse", -gain, -high, -low
        return (
            f"Against {before}, the {self._metric_name} is {word} by {gain:.3g} (95% confidence "
            f"interval {low:.3g} to {high:.3g}). That is a little optimistic, since the same rows "
            "chose the change."
        )

    def _reason(self, column: int, is_added: bool, barrier: Barrier | None) -> str:
        rules = self._problem.rules
        unit = int(rules.leader[column])
        if unit in self._reasons:
            return self._reasons[unit]
        if is_added and rules.required[unit]:
            return "required by include"
        if is_added:
            is_grouped = self._current is not None and self._current[unit]
            return f"required by {'feature_groups' if is_grouped else 'min_features'}"
        if self._wanted.excluded[column]:
            return "excluded"
        if self._wanted.left_out[column]:
            return "left out, as the warnings explain"
        if self._problem.data.table.digests[column] is None:
            return "constant"
        return barrier.text if barrier else "barred by a constraint"

    @property
    def _metric_name(self) -> str:
        """The MSE is elsewhere shown as its root, but a difference is in its own units."""
        return "MSE" if self._metric.takes_root else self._metric.name


def _gives_up(loss: float) -> str:
    return f"gains {-loss:.3g}" if loss < 0 else f"gives up {abs(loss):.3g}"


_NO_ROWS = f"No fold tests {MIN_ROWS_FOR_METRIC} rows whose targets differ"
