"""Drive a search to its end, and settle its answer."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from featwalk._engine.cache import Replay
from featwalk._engine.evaluator import Evaluator, SearchStopped
from featwalk._engine.failures import Diagnosis, diagnose
from featwalk._engine.history import Columns, Fits, History, episode_table
from featwalk._engine.last_check import LastCheck
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Mask
from featwalk._utils.deadline import Deadline
from featwalk._utils.threads import one_thread
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Filter, Scorer
from featwalk.extend._trial import Choice, Outcome, Result, Status, Steps, Trial

# Called with the search's latest status, and the number of evaluations so far.
Progress = Callable[[Status, int], None]
REVIEW_TIME_SHARE = 0.5  # Of ``max_time``. The search is stopped so as to leave that much.


class Review(Protocol):
    """Has the last word on the answer, after the last check."""

    answer: Mask | None  # What to keep if the run is stopped. None leaves that to the search.

    def run(self, choice: Choice) -> Steps[Choice]: ...


@dataclass(frozen=True)
class Run:
    """The result of one search."""

    subset: Mask  # Of columns, not of units.
    score: float  # NaN if the run was stopped before its answer could be scored.
    stop_reason: str
    history: History
    fits: Fits
    episodes: Columns
    curve: Mapping[str, Any] | None  # As a `Status` gave it.


def answered(steps: Steps[Result], answer: Callable[[Sequence[Trial]], list[Outcome]]) -> Result:
    """Run a part of a search outside an `Engine`: with no cache, no record and no limits."""
    try:
        step = next(steps)
        while True:
            step = steps.send([] if isinstance(step, Status) else answer(step))
    except StopIteration as end:
        result: Result = end.value
        return result


class Engine:
    """Runs one search, and cannot be reused. ``objective`` is the prepared one, a `Scorer`.

    The search's subsets are masks of units (see ``Rules``). Those of the objective, the history
    and the result are masks of columns.
    """

    def __init__(
        self,
        problem: Problem,
        objective: Scorer,
        scorer_of: Callable[[Trial], Scorer],
        workers: Workers,
        deadline: Deadline,
        progress: Progress | None = None,
        replay: Replay | None = None,
    ) -> None:
        self._problem = problem
        self._objective = objective
        self._deadline = deadline
        self._progress = progress
        self._status = Status("starting", 0.0)
        self._episodes: list[dict[str, float]] = []
        self._curve: Mapping[str, Any] | None = None
        self._evaluator = Evaluator(
            problem=problem,
            objective=objective,
            scorer_of=scorer_of,
            workers=workers,
            deadline=deadline,
            replay=replay,
            on_evaluation=self._report,
        )
        self._history = self._evaluator.history

    def run(
        self,
        search: Steps[Choice],
        check: Callable[..., LastCheck] | None = None,
        review: Review | None = None,
    ) -> Run:
        """Answer the search's trials until it ends, or a limit or Ctrl-C stops it.

        After Ctrl-C the best subset so far is returned. If there is none, the interrupt is raised.
        """
        try:
            # One thread, so that linear algebra sums alike on any number of cores.
            with one_thread():
                spared = REVIEW_TIME_SHARE * self._deadline.seconds_left if review else 0.0
                choice = self._drive(search, spared)
                choice = self._checked(choice, check) if check else choice
                return self._conclude(self._reviewed(choice, review) if review else choice)
        except KeyboardInterrupt:
            if self._status.best is None and not self._evaluator.failures.any_succeeded:
                raise
            self._deadline.end_now()
            best = self._status.best if review is None or review.answer is None else review.answer
            return self._conclude(Choice(best, "interrupted"))
        finally:
            # Threads that are still scoring read the deadline, and stop.
            self._deadline.end_now()

    def _drive(self, search: Steps[Choice], spared_seconds: float = 0.0) -> Choice:
        """Return the search's own choice or, if a limit stops it, the best that it reported."""
        try:
            step = next(search)
            while True:
                if isinstance(step, Status):
                    self._note_status(step)
                    outcomes = []
                elif self._deadline.seconds_left < spared_seconds:
                    raise SearchStopped("max_time")
                else:
                    outcomes = self._evaluator.answer(step)
                step = search.send(outcomes)
        except StopIteration as end:
            choice: Choice = end.value or Choice()
            return choice
        except SearchStopped as stop:
            if self._status.best is None and not self._history:  # It has no evaluation yet.
                return Choice(self._problem.widest(), stop.reason)
            return Choice(self._status.best, stop.reason)

    def _checked(self, choice: Choice, make_check: Callable[..., LastCheck]) -> Choice:
        """Give the answer its last check, as far as the budget and the time allow."""
        problem = self._problem
        if self._deadline.passed:
            return choice
        answer = Choice(problem.rules.units(self._chosen_columns(choice)), choice.reason)
        if self._deadline.passed or problem.evals_left < 1:
            return answer
        check = make_check(problem, self._history, self._score_constant)
        checked = self._drive(check.run(answer))
        return answer if checked.reason == "max_evals" else checked

    def _reviewed(self, choice: Choice, review: Review) -> Choice:
        """The review is no part of the search, so only the time limit can stop it."""
        self._evaluator.lift_budget()
        found = self._problem.rules.units(self._chosen_columns(choice))
        reason = self._drive(review.run(Choice(found, choice.reason))).reason
        return Choice(review.answer, reason)

    def _score_constant(self) -> Outcome:
        """On the same folds as any subset. It fits no model, and so is no evaluation."""
        no_columns = np.zeros(len(self._problem.candidates), bool)
        with warnings.catch_warnings(action="ignore"):  # A metric may be undefined for a constant.
            return self._objective.score(Trial(no_columns, with_parts=True), Deadline())

    def _note_status(self, status: Status) -> None:
        self._status = status
        self._curve = status.curve or self._curve
        for row in status.episodes:
            position = {"episode": len(self._episodes), "n_evals": len(self._history)}
            self._episodes.append({**row, **position})
        self._report()
        # A search can be busy for long without scoring, as an agent is while it trains.
        if self._history and self._deadline.passed:
            raise SearchStopped("max_time")

    def _report(self) -> None:
        if self._progress:
            self._progress(self._status, len(self._history))

    def _conclude(self, choice: Choice) -> Run:
        """Turn the search's choice into the result, and warn of what went wrong on the way."""
        subset = self._chosen_columns(choice)
        reason = choice.reason
        if isinstance(self._objective, Filter) and reason in ("finished", "stalled"):
            # A filter has the last word, if there is time and budget left to score it.
            completed = self._objective.complete(subset, self._problem)
            try:
                self._score_answer(completed)
                subset = completed
            except SearchStopped as stop:
                reason = stop.reason
        self._report_failures(subset, is_interrupted=reason == "interrupted")
        score = self._history.score_of(subset)
        if math.isnan(score):
            warnings.warn("The run was stopped before its answer could be scored.", stacklevel=2)
        return Run(
            subset=subset,
            score=score,
            stop_reason=reason,
            history=self._history,
            fits=self._evaluator.fits,
            episodes=episode_table(self._episodes),
            curve=self._curve,
        )

    def _report_failures(self, chosen: Mask, is_interrupted: bool) -> None:
        """Raise if the model's failures decided the selection, and otherwise warn of any."""
        failures = self._evaluator.failures
        if failures.first_columns is None:
            return
        rules = self._problem.rules
        diagnosis = Diagnosis()
        if not self._deadline.passed:
            with suppress(SearchStopped):
                diagnosis = diagnose(
                    self._evaluator.can_score,
                    rules,
                    working=rules.units(chosen),
                    failing=rules.units(failures.first_columns),
                )
        if not is_interrupted:
            failures.raise_if_they_decided(self._problem, diagnosis, len(self._history))
        failures.warn(diagnosis, len(self._history))

    def _chosen_columns(self, choice: Choice) -> Mask:
        """The search's choice, or the best subset scored if it made none that can be scored."""
        subset = None
        if choice.subset is not None:
            subset = self._problem.rules.columns(choice.subset)
            if math.isnan(self._history.score_of(subset)):
                with suppress(SearchStopped):  # Past the deadline this is a quick, partial score.
                    self._score_answer(subset)
        self._evaluator.failures.raise_if_all_failed()
        if not self._history:
            raise ValueError("The search ended without scoring or choosing any subset.")
        if subset is not None and self._history.can_be_answer(subset):
            return subset
        return self._history.best_subset(self._problem)

    def _score_answer(self, columns: Mask) -> None:
        units = self._problem.rules.units(columns)
        self._evaluator.answer([Trial(units, stage="final")])
