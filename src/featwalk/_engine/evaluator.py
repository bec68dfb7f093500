"""Answer a search's requests within the budget, and record every evaluation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from featwalk._engine.cache import Cache, Key, request_key
from featwalk._engine.failures import Failures, probe_subsets
from featwalk._engine.history import History, Record
from featwalk._engine.journal import TOLERANCE, is_stale
from featwalk._engine.replay import Replay, SpotCheck, outcome_discrepancy
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Mask
from featwalk._utils.deadline import Deadline
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Advisor, Scorer
from featwalk.extend._trial import ImportanceRequest, Outcome, Request, Trial

# A cached answer costs no budget, so a search that only repeats itself would never end. It has
# stalled once it passes both limits with nothing new. The second is there because one batch on a
# wide table can hold thousands of requests.
MAX_REPEATED_REQUESTS = 5000
MAX_REPEATED_BATCHES = 100

# If this many evaluations at the start of a run all fail, the model itself may be broken.
MAX_INITIAL_FAILURES = 8

# Checks of a checkpoint stop at this share of the time left, so that a short try makes headway.
MAX_CHECKING_SHARE = 0.25


class SearchStopped(Exception):
    """A limit ends the search early."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason  # It becomes the selector's ``stop_reason_``.


class Evaluator:
    """Answers each request from the cache, else from the checkpoint, else from the workers.

    An *evaluation* is a trial that the cache could not answer. Evaluations are added to
    ``history`` and count against ``max_evals``. Requests to an advisor do neither.
    """

    def __init__(
        self,
        *,
        problem: Problem,
        objective: Scorer,
        get_advisor: Callable[[str], Advisor],
        workers: Workers,
        deadline: Deadline,
        replay: Replay | None,
        history: History,
        on_evaluation: Callable[[], None],
    ) -> None:
        self.failures = Failures()
        self._problem = problem
        self._rules = problem.rules
        self._objective = objective
        self._get_advisor = get_advisor
        self._workers = workers
        self._deadline = deadline
        self._replay = replay
        self._history = history
        self._on_evaluation = on_evaluation
        self._cache = Cache()
        self._n_repeated_requests = 0
        self._n_repeated_batches = 0

    def answer(self, batch: Sequence[Request]) -> list[Outcome]:
        """Return an outcome for each request, in order. Subsets and importances are by unit.

        Raises ``SearchStopped`` if time or budget runs out, or if the search has stalled.
        """
        requests = [self._prepare(request) for request in batch]
        keys = [request_key(request) for request in requests]
        outcomes: dict[Key, Outcome] = {}
        uncached: dict[Key, Request] = {}  # A repeat within the batch is scored once.
        for key, request in zip(keys, requests, strict=True):
            cached = self._cache.get(key)
            if cached is None:
                uncached[key] = request
            else:
                outcomes[key] = cached
        self._stop_if_stalled(n_requests=len(batch), n_uncached=len(uncached))
        for advisor, group in _group_by_advisor(uncached).items():
            outcomes.update(self._evaluate(group, advisor))
        if self._rules.limits_size_only:
            return [outcomes[key] for key in keys]
        return [
            self._importances_by_unit(request, outcomes[key])
            for key, request in zip(keys, batch, strict=True)
        ]

    def can_score(self, subset: Mask) -> bool:
        """Whether the objective works on these units, allowed or not. It is no evaluation."""
        if not subset.any():
            return False
        trial = Trial(self._rules.columns(subset))
        key = request_key(trial)
        outcome = self._cache.get(key)
        if outcome is None:
            scored = dict(self._workers.score(self._objective, [trial], self._deadline))
            outcome = scored.get(0)
            if outcome is None or self._deadline.passed:
                raise SearchStopped("max_time")
            self._cache.put(key, outcome)
        return not math.isnan(outcome.score)

    def _prepare(self, request: Request) -> Request:
        """Check a search's request, and put it as a scorer takes it: by column."""
        if isinstance(request, Trial):
            if not self._rules.allows(request.subset):
                raise ValueError(
                    f"The search proposed {np.count_nonzero(request.subset)} columns, which is not "
                    "an allowed size or breaks another constraint."
                )
            if not self._objective.is_noisy:
                request = _without_noise_settings(request)
        if self._rules.limits_size_only:
            return request
        return replace(request, subset=self._rules.columns(request.subset))

    def _importances_by_unit(self, request: Request, outcome: Outcome) -> Outcome:
        """Give each unit of the search's request the sum of its columns' importances."""
        if not len(outcome.importances):
            return outcome
        by_column = np.zeros(len(request.subset))
        by_column[self._rules.columns(request.subset)] = outcome.importances
        return replace(outcome, importances=self._rules.pooled(by_column)[request.subset])

    def _stop_if_stalled(self, *, n_requests: int, n_uncached: int) -> None:
        if n_uncached:
            self._n_repeated_requests = 0
            self._n_repeated_batches = 0
            return
        self._n_repeated_requests += max(n_requests, 1)  # Empty batches can be endless too.
        self._n_repeated_batches += 1
        if (
            self._n_repeated_requests > MAX_REPEATED_REQUESTS
            and self._n_repeated_batches > MAX_REPEATED_BATCHES
        ):
            raise SearchStopped("stalled")

    def _evaluate(self, group: dict[Key, Request], advisor: str | None) -> dict[Key, Outcome]:
        """Score requests that are all for one advisor, or with None all for the objective.

        Outcomes arrive in any order. They are recorded in the order of asking, so that the
        history does not depend on the workers.
        """
        keys = list(group)
        requests = list(group.values())
        affordable = requests if advisor else requests[: self._evals_left()]
        recorded: dict[Key, Outcome] = {}
        waiting: dict[int, Outcome] = {}  # By index: finished before an earlier request.

        def record(index: int) -> None:
            outcome = waiting.pop(index)
            recorded[keys[index]] = outcome
            self._record(keys[index], requests[index], outcome)

        try:
            for index, outcome in self._recall_or_score(keys, affordable, advisor):
                waiting[index] = outcome
                while len(recorded) in waiting:
                    record(len(recorded))
        finally:
            # The run was stopped, and the request that these waited for will never finish.
            for index in sorted(waiting):
                record(index)
        if self._deadline.passed:
            raise SearchStopped("max_time")
        if len(recorded) < len(requests):
            raise SearchStopped("max_evals")
        return recorded

    def _recall_or_score(
        self, keys: list[Key], requests: list[Request], advisor: str | None
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield each request's index and outcome: those in the checkpoint, then new ones."""
        self._check_replay(keys, requests, advisor)
        unscored = []
        for index, request in enumerate(requests):
            recalled = self._replay.recall(keys[index], request) if self._replay else None
            if recalled is None:
                unscored.append(index)
            else:
                yield index, recalled
        if not unscored:
            return
        scorer = self._get_advisor(advisor) if advisor else self._objective
        scored = self._workers.score(scorer, [requests[i] for i in unscored], self._deadline)
        for position, outcome in scored:
            if outcome is None:
                continue
            index = unscored[position]
            # An outcome that arrives after the deadline may have been cut short.
            if self._replay and not self._deadline.passed:
                self._replay.keep(keys[index], requests[index], outcome)
            yield index, outcome

    def _check_replay(self, keys: list[Key], requests: list[Request], advisor: str | None) -> None:
        """Score a few stored requests again, and give up the checkpoint's scores if they differ."""
        if self._replay is None:
            return
        checks = self._replay.spot_checks(keys[: len(requests)], requests)
        if not checks:
            return
        try:
            if not self._still_hold(
                checks, self._get_advisor(advisor) if advisor else self._objective
            ):
                self._replay.start_over()
        except SearchStopped:  # Unchecked, it is of no use to this try, but may be to the next.
            self._replay = None

    def _still_hold(self, checks: list[SpotCheck], scorer: Scorer | Advisor) -> bool:
        def score(request: Request) -> Outcome:
            outcome = dict(self._workers.score(scorer, [request], self._deadline)).get(0)
            if outcome is None or self._deadline.passed:
                raise SearchStopped("max_time")
            return outcome

        enough = Deadline(MAX_CHECKING_SHARE * self._deadline.seconds_left)
        drift = noise = 0.0
        for request, stored in checks:
            fresh = score(request)
            drift = max(drift, outcome_discrepancy(stored, fresh))
            if drift > TOLERANCE:
                noise = max(noise, outcome_discrepancy(fresh, score(request)))
            if enough.passed:
                break
        return not is_stale(drift, noise)

    def _evals_left(self) -> int | None:
        """None if there is no limit."""
        if self._problem.max_evals is None:
            return None
        return self._problem.max_evals - len(self._history)

    def _record(self, key: Key, request: Request, outcome: Outcome) -> None:
        self._cache.put(key, outcome)
        if isinstance(request, ImportanceRequest):
            self.failures.note_advice(request.subset, outcome)
            return
        record = Record(
            packed=key.packed,
            size=int(np.count_nonzero(request.subset)),
            score=outcome.score,
            effort=request.effort,
            abandoned=outcome.abandoned,
            stage=request.stage,
        )
        self._history.records.append(record)
        self.failures.note(request.subset, outcome)
        if len(self._history) == MAX_INITIAL_FAILURES and not self._can_score_any_subset():
            self.failures.raise_if_all_failed()
        self._on_evaluation()

    def _can_score_any_subset(self) -> bool:
        """Whether a subset has been scored, or else one of a few of other sizes can be.

        These probes are left out of the history.
        """
        if self.failures.any_succeeded:
            return True
        subsets = probe_subsets(self._problem)[: self._evals_left()]
        probes = [self._prepare(Trial(subset)) for subset in subsets]
        with Workers(1) as workers:  # The run's own workers are in the middle of a batch.
            for _, outcome in workers.score(self._objective, probes, self._deadline):
                if outcome is not None and not math.isnan(outcome.score):
                    return True
        return False


def _without_noise_settings(trial: Trial) -> Trial:
    """Reset the settings that an objective without noise ignores, so that the cache sees a repeat.

    Such an objective scores a subset the same every time, and always gives its parts.
    """
    if trial.effort == 1 and not trial.replicate and not trial.with_parts:
        return trial
    return replace(trial, effort=1.0, replicate=0, with_parts=False)


def _group_by_advisor(requests: dict[Key, Request]) -> dict[str | None, dict[Key, Request]]:
    """The requests for each advisor and, under None, those for the objective.

    The objective's come last, because they alone can use up the budget.
    """
    groups: dict[str | None, dict[Key, Request]] = {}
    trials: dict[Key, Request] = {}
    for key, request in requests.items():
        if isinstance(request, ImportanceRequest):
            groups.setdefault(request.advisor, {})[key] = request
        else:
            trials[key] = request
    if trials:
        groups[None] = trials
    return groups
