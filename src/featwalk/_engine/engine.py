"""Run a search: answer its trials within the budget, and keep the record."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._core.deadline import Deadline
from featwalk._core.history import History
from featwalk._core.problem import Problem
from featwalk._core.protocols import Scorer, Steps
from featwalk._core.trial import Choice, Outcome, Status, Trial
from featwalk._engine.cache import Cache, trial_key, without_noise_settings
from featwalk._engine.workers import Workers

STALL_LIMIT = 5000  # Cache hits in a row, which cost no budget.
FAILURE_LIMIT = 8  # Failures before any success.

Progress = Callable[[Status, int], None]  # Also told the number of evaluations so far.


@dataclass(frozen=True)
class Run:
    subset: Mask
    score: float
    stop_reason: str
    history: History


class _Stop(Exception):
    """Carries the reason."""


class Engine:
    """Serves one run. All outcomes pass through ``_record``, which is where a journal belongs."""

    def __init__(
        self,
        problem: Problem,
        objective: Scorer,
        make_advisor: Callable[[], Scorer],
        workers: Workers,
        deadline: Deadline,
        progress: Progress | None = None,
    ) -> None:
        self._problem = problem
        self._objective = objective
        self._advisor = cache(make_advisor)
        self._workers = workers
        self._deadline = deadline
        self._progress = progress
        self._cache = Cache()
        self._history = History()
        self._status = Status("starting", 0.0)
        self._any_scored = False
        self._hits_in_a_row = 0

    def run(self, search: Steps[Choice]) -> Run:
        try:
            # One thread, so that linear algebra sums alike on any number of cores.
            with threadpool_limits(1):
                return self._conclude(self._serve(search))
        except KeyboardInterrupt:
            if not self._any_scored:
                raise
            self._deadline.end_now()
            return self._conclude(Choice(self._status.best, "interrupted"))
        finally:
            self._deadline.end_now()  # Calls back the threads that are still scoring.

    def _serve(self, search: Steps[Choice]) -> Choice:
        try:
            request = next(search)
            while True:
                if isinstance(request, Status):
                    self._status = request
                    self._report()
                    request = search.send([])
                else:
                    request = search.send(self._answer(request))
        except StopIteration as end:
            choice: Choice = end.value or Choice()
            return choice
        except _Stop as stop:
            return Choice(self._status.best, str(stop))

    def _answer(self, requested: Sequence[Trial]) -> list[Outcome]:
        trials = [self._checked(trial) for trial in requested]
        keys = [(trial_key(trial), trial.cutoff) for trial in trials]
        answers = {key: self._cache.get(trial) for key, trial in zip(keys, trials, strict=True)}
        new = {key: trial for key, trial in zip(keys, trials, strict=True) if not answers[key]}
        self._hits_in_a_row = 0 if new else self._hits_in_a_row + max(len(trials), 1)
        if self._hits_in_a_row > STALL_LIMIT:
            raise _Stop("stalled")
        for by_advisor in (True, False):
            batch = {key: trial for key, trial in new.items() if trial.by_advisor == by_advisor}
            if batch:
                answers.update(zip(batch, self._score(list(batch.values())), strict=True))
        return [outcome for key in keys if (outcome := answers[key])]

    def _checked(self, trial: Trial) -> Trial:
        if trial.by_advisor:
            return trial
        if not self._problem.allows(size := int(trial.subset.sum())):
            raise ValueError(f"The search proposed {size} columns, which is not an allowed size.")
        return trial if self._objective.is_noisy else without_noise_settings(trial)

    def _score(self, trials: list[Trial]) -> list[Outcome]:
        by_advisor = trials[0].by_advisor
        scorer = self._advisor() if by_advisor else self._objective
        affordable = trials if by_advisor else trials[: self._evals_left()]
        outcomes = []
        scored = self._workers.score(scorer, affordable, self._deadline)
        for outcome, trial in zip(scored, affordable, strict=True):
            if outcome is not None:
                self._record(trial, outcome)
                outcomes.append(outcome)
        if self._deadline.passed:
            raise _Stop("max_time")
        if len(outcomes) < len(trials):
            raise _Stop("max_evals")
        return outcomes

    def _evals_left(self) -> int | None:
        limit = self._problem.max_evals
        return None if limit is None else limit - len(self._history)

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        self._cache.put(trial, outcome)
        if trial.by_advisor:
            return
        self._history.records.append((trial, outcome))
        self._any_scored |= not np.isnan(outcome.score)
        if len(self._history) >= FAILURE_LIMIT:
            self._require_a_score()
        self._report()

    def _report(self) -> None:
        if self._progress:
            self._progress(self._status, len(self._history))

    def _failed(self) -> list[Outcome]:
        """A fit that the deadline cut off has not failed."""
        outcomes = (outcome for _, outcome in self._history.records)
        return [each for each in outcomes if np.isnan(each.score) and not each.abandoned]

    def _require_a_score(self) -> None:
        if self._any_scored or not (failed := self._failed()):
            return
        for outcome in failed:
            if outcome.failure:
                raise outcome.failure
        raise InputError(
            "No subset could be scored: every score was NaN. The metric may be undefined on some "
            "fold, as AUC is on one without positives. Use fewer folds (cv) or another scoring."
        )

    def _conclude(self, choice: Choice) -> Run:
        subset = choice.subset
        if subset is not None and np.isnan(self._history.score_of(subset)):
            with suppress(_Stop):  # Past the deadline this is a quick, partial score.
                self._answer([Trial(subset, "final")])
        self._require_a_score()
        if not self._history:
            raise ValueError("The search ended without scoring or choosing any subset.")
        if subset is None or not self._history.vouches_for(subset):
            subset = self._history.cheapest(self._problem)
        self._warn_of_failures()
        if np.isnan(score := self._history.score_of(subset)):
            warnings.warn("The run was stopped before its answer could be scored.", stacklevel=2)
        return Run(subset, score, choice.reason, self._history)

    def _warn_of_failures(self) -> None:
        if failed := self._failed():
            cause = repr(failed[0].failure) if failed[0].failure else "a NaN score"
            warnings.warn(
                f"{len(failed)} of {len(self._history)} subsets could not be scored and were "
                f"passed over. The first gave {cause}",
                stacklevel=2,
            )
