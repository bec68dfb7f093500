"""Run a search: answer its trials within the budget, and keep the record."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._core.deadline import Deadline
from featwalk._core.history import History, Record
from featwalk._core.problem import Problem
from featwalk._core.protocols import Advisor, Filter, Scorer, Steps
from featwalk._core.trial import Choice, ImportanceRequest, Outcome, Request, Status, Trial
from featwalk._engine.cache import Cache, Key, request_key, without_noise_settings
from featwalk._engine.replay import Replay
from featwalk._engine.workers import Workers

# Cache hits in a row cost no budget. On a wide table a few batches of them are no stall.
STALL_LIMIT, STALL_BATCHES = 5000, 100
FAILURE_LIMIT, N_PROBES = 8, 6  # Failures before any success; then a last few tries.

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
    """Serves one run. The search speaks of units, and all the rest of columns."""

    def __init__(
        self,
        problem: Problem,
        objective: Scorer,
        get_advisor: Callable[[str], Advisor],
        workers: Workers,
        deadline: Deadline,
        progress: Progress | None = None,
        replay: Replay | None = None,
    ) -> None:
        self._problem, self._rules = problem, problem.rules
        self._replay = replay
        self._objective = objective
        self._get_advisor = get_advisor
        self._workers = workers
        self._deadline = deadline
        self._progress = progress
        self._cache = Cache()
        self._history = History(len(problem.candidates))
        self._failed: list[Outcome] = []
        self._status = Status("starting", 0.0)
        self._any_scored = self._can_be_scored = False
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

    def _answer(self, requested: Sequence[Request]) -> list[Outcome]:
        trials = [self._checked(trial) for trial in requested]
        keys = [(request_key(trial), _cutoff(trial)) for trial in trials]
        answers = {key: self._cache.get(*key) for key in keys}
        new = {key: trial for key, trial in zip(keys, trials, strict=True) if not answers[key]}
        self._hits_in_a_row = 0 if new else self._hits_in_a_row + max(len(trials), 1)
        self._batches_of_hits = 0 if new else self._batches_of_hits + 1
        if self._hits_in_a_row > STALL_LIMIT and self._batches_of_hits > STALL_BATCHES:
            raise _Stop("stalled")
        for advisor in [*dict.fromkeys(filter(None, map(_advisor_name, new.values()))), None]:
            batch = {key: trial for key, trial in new.items() if _advisor_name(trial) == advisor}
            if batch:
                outcomes = self._score([key for key, _ in batch], list(batch.values()))
                answers.update(zip(batch, outcomes, strict=True))
        outcomes = [outcome for key in keys if (outcome := answers[key])]
        return (
            outcomes
            if self._rules.limits_size_only
            else list(map(self._by_unit, requested, outcomes))
        )

    def _checked(self, trial: Request) -> Request:
        if isinstance(trial, Trial) and not self._rules.allows(trial.subset):
            raise ValueError(
                f"The search proposed {np.count_nonzero(trial.subset)} columns, which is not an "
                "allowed size or breaks another constraint."
            )
        if not self._rules.limits_size_only:
            trial = replace(trial, subset=self._rules.columns(trial.subset))
        if isinstance(trial, Trial) and not self._objective.is_noisy:
            return without_noise_settings(trial)
        return trial

    def _by_unit(self, trial: Request, outcome: Outcome) -> Outcome:
        if not len(outcome.importances):
            return outcome
        by_column = np.zeros(len(trial.subset))
        by_column[self._rules.columns(trial.subset)] = outcome.importances
        return replace(outcome, importances=self._rules.pooled(by_column)[trial.subset])

    def _score(self, keys: list[Key], trials: list[Request]) -> list[Outcome]:
        """The record is in the order of asking, so it does not depend on the workers."""
        affordable = trials if _advisor_name(trials[0]) else trials[: self._evals_left()]
        finished: dict[int, Outcome] = {}
        outcomes: list[Outcome] = []

        def record(place: int) -> None:
            outcomes.append(finished.pop(place))
            self._record(keys[place], trials[place], outcomes[-1])

        try:
            for place, outcome in self._as_finished(keys, affordable):
                finished[place] = outcome
                while len(outcomes) in finished:
                    record(len(outcomes))
        finally:
            for place in sorted(finished):  # Those that overtook one that never finished.
                record(place)
        if self._deadline.passed:
            raise _Stop("max_time")
        if len(outcomes) < len(trials):
            raise _Stop("max_evals")
        return outcomes

    def _as_finished(self, keys: list[Key], trials: list[Request]) -> Iterator[tuple[int, Outcome]]:
        places = []
        for place, trial in enumerate(trials):
            if self._replay and (recalled := self._replay.recall(keys[place], trial)):
                yield place, recalled
            else:
                places.append(place)
        if not places:
            return
        advisor = _advisor_name(trials[0])
        scorer = self._get_advisor(advisor) if advisor else self._objective
        for turn, outcome in self._workers.score(
            scorer, [trials[i] for i in places], self._deadline
        ):
            if outcome is not None:
                if self._replay and not self._deadline.passed:  # Or it may have been cut short.
                    self._replay.keep(keys[places[turn]], trials[places[turn]], outcome)
                yield places[turn], outcome

    def _evals_left(self) -> int | None:
        limit = self._problem.max_evals
        return None if limit is None else limit - len(self._history)

    def _record(self, key: Key, trial: Request, outcome: Outcome) -> None:
        self._cache.put(key, outcome)
        if isinstance(trial, ImportanceRequest):
            return
        size = int(np.count_nonzero(trial.subset))
        record = key.packed, size, outcome.score, trial.effort, outcome.abandoned, trial.stage
        self._history.records.append(Record(*record))
        if not math.isnan(outcome.score):
            self._any_scored = True
        elif not outcome.abandoned:  # A fit that the deadline cut off has not failed.
            self._failed.append(outcome)
        if len(self._history) >= FAILURE_LIMIT and not (self._any_scored or self._can_be_scored):
            self._can_be_scored = len(self._history) == FAILURE_LIMIT and self._probe()
            if not self._can_be_scored:
                self._require_a_score()
        self._report()

    def _probe(self) -> bool:
        """Whether any of a few unlike subsets has a score. A search's first are often alike."""
        problem, rng = self._problem, np.random.default_rng(0)
        sizes = np.geomspace(problem.min_features, problem.max_features, N_PROBES).round()
        subsets = [problem.top(rng.random(len(problem.candidates)), int(size)) for size in sizes]
        trials = [self._checked(Trial(subset)) for subset in subsets[: self._evals_left()]]
        with Workers(1) as workers:  # The others are in the middle of a batch.
            probed = workers.score(self._objective, trials, self._deadline)
            return any(outcome and not math.isnan(outcome.score) for _, outcome in probed)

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
        subset = None if choice.subset is None else self._rules.columns(choice.subset)
        if subset is not None and np.isnan(self._history.score_of(subset)):
            with suppress(_Stop):  # Past the deadline this is a quick, partial score.
                self._answer([Trial(self._rules.units(subset), "final")])
        self._require_a_score()
        if not self._history:
            raise ValueError("The search ended without scoring or choosing any subset.")
        if subset is None or not self._history.can_be_answer(subset):
            subset = self._history.best_subset(self._problem)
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
            self._answer([Trial(self._rules.units(completed), "final")])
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


def _advisor_name(request: Request) -> str | None:
    return request.advisor if isinstance(request, ImportanceRequest) else None


def _cutoff(request: Request) -> float | None:
    return request.cutoff if isinstance(request, Trial) else None
