"""Run a search: answer its trials within the budget, and keep the record."""

import math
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
from featwalk._core.history import History, Record
from featwalk._core.problem import Problem
from featwalk._core.protocols import Filter, Scorer, Steps
from featwalk._core.trial import Choice, Outcome, Status, Trial
from featwalk._engine.cache import Cache, Key, trial_key, without_noise_settings
from featwalk._engine.workers import Workers

# Cache hits in a row cost no budget. On a wide table a few batches of them are no stall.
STALL_LIMIT, STALL_BATCHES = 5000, 100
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
        self._history = History(len(problem.candidates))
        self._failed: list[Outcome] = []
        self._status = Status("starting", 0.0)
        self._any_scored = False
        self._hits_in_a_row = self._batches_of_hits = 0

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
                    if self._history and self._deadline.passed:  # It may be busy without scoring.
                        raise _Stop("max_time")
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
        answers = {key: self._cache.get(*key) for key in keys}
        new = {key: trial for key, trial in zip(keys, trials, strict=True) if not answers[key]}
        self._hits_in_a_row = 0 if new else self._hits_in_a_row + max(len(trials), 1)
        self._batches_of_hits = 0 if new else self._batches_of_hits + 1
        if self._hits_in_a_row > STALL_LIMIT and self._batches_of_hits > STALL_BATCHES:
            raise _Stop("stalled")
        for by_advisor in (True, False):
            batch = {key: trial for key, trial in new.items() if trial.by_advisor == by_advisor}
            if batch:
                outcomes = self._score([key for key, _ in batch], list(batch.values()))
                answers.update(zip(batch, outcomes, strict=True))
        return [outcome for key in keys if (outcome := answers[key])]

    def _checked(self, trial: Trial) -> Trial:
        if trial.by_advisor:
            return trial
        if not self._problem.allows(size := int(np.count_nonzero(trial.subset))):
            raise ValueError(f"The search proposed {size} columns, which is not an allowed size.")
        return trial if self._objective.is_noisy else without_noise_settings(trial)

    def _score(self, keys: list[Key], trials: list[Trial]) -> list[Outcome]:
        by_advisor = trials[0].by_advisor
        scorer = self._advisor() if by_advisor else self._objective
        affordable = trials if by_advisor else trials[: self._evals_left()]
        outcomes = []
        scored = self._workers.score(scorer, affordable, self._deadline)
        for outcome, key, trial in zip(scored, keys, affordable, strict=False):
            if outcome is not None:
                self._record(key, trial, outcome)
                outcomes.append(outcome)
        if self._deadline.passed:
            raise _Stop("max_time")
        if len(outcomes) < len(trials):
            raise _Stop("max_evals")
        return outcomes

    def _evals_left(self) -> int | None:
        limit = self._problem.max_evals
        return None if limit is None else limit - len(self._history)

    def _record(self, key: Key, trial: Trial, outcome: Outcome) -> None:
        self._cache.put(key, outcome)
        if trial.by_advisor:
            return
        size = int(np.count_nonzero(trial.subset))
        record = key.packed, size, outcome.score, trial.effort, outcome.abandoned, trial.stage
        self._history.records.append(Record(*record))
        if not math.isnan(outcome.score):
            self._any_scored = True
        elif not outcome.abandoned:  # A fit that the deadline cut off has not failed.
            self._failed.append(outcome)
        if len(self._history) >= FAILURE_LIMIT:
            self._require_a_score()
        self._report()

    def _report(self) -> None:
        if self._progress:
            self._progress(self._status, len(self._history))

    def _require_a_score(self) -> None:
        if self._any_scored or not self._failed:
            return
        for outcome in self._failed:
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
        subset, reason = self._completed(subset, choice.reason)
        self._warn_of_failures()
        if np.isnan(score := self._history.score_of(subset)):
            warnings.warn("The run was stopped before its answer could be scored.", stacklevel=2)
        return Run(subset, score, reason, self._history)

    def _completed(self, subset: Mask, reason: str) -> tuple[Mask, str]:
        """A filter has the last word, if there is time and budget left to score it."""
        if not isinstance(self._objective, Filter) or reason not in ("finished", "stalled"):
            return subset, reason
        completed = self._objective.complete(subset, self._problem)
        try:
            self._answer([Trial(completed, "final")])
        except _Stop as stop:
            return subset, str(stop)
        return completed, reason

    def _warn_of_failures(self) -> None:
        if failed := self._failed:
            cause = repr(failed[0].failure) if failed[0].failure else "a NaN score"
            warnings.warn(
                f"{len(failed)} of {len(self._history)} subsets could not be scored and were "
                f"passed over. The first gave {cause}",
                stacklevel=2,
            )
