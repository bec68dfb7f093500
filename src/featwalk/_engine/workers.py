"""Choose where work runs, and never wait on it past the deadline."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend

from featwalk._engine.executors import (
    ProcessExecutor,
    Results,
    TaskFunction,
    ThreadExecutor,
    finishes_by,
    in_background,
    map_serially,
)
from featwalk._utils.checks import InputError
from featwalk._utils.deadline import Deadline
from featwalk.extend._protocols import Filter, Scorer
from featwalk.extend._trial import Outcome, Trial

if TYPE_CHECKING:
    from featwalk._engine.dask_executor import ClusterExecutor

# Seconds past the deadline that a running fit may take to deliver its score.
GRACE_SECONDS = 0.7

# Each trial's index and outcome, in the order of finishing. None stands for a trial that the
# deadline left unstarted.
Outcomes = Iterator[tuple[int, Outcome | None]]

# The outcome of a fit that was not waited for.
GIVEN_UP = Outcome(math.nan, abandoned=True)

# Starts a call in a thread.
ThreadStarter = Callable[[Callable[[], Any]], Future[Any]]

# Set by ``Workers.sharing_the_cluster``.
_shared_cluster: ContextVar["ClusterExecutor | None"] = ContextVar("shared_cluster", default=None)


class Workers(ExitStack):
    """The executors of one run. Each is started when first needed, and closed with the context.

    Under ``joblib.parallel_config(backend="dask")``, any ``n_jobs`` but 1 means the cluster.
    """

    def __init__(self, n_jobs: Any) -> None:
        super().__init__()
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a count, -1 for all cores or None, not {n_jobs!r}.")
        backend, _ = get_active_backend()
        self._shared_cluster = _shared_cluster.get()
        client = getattr(self._shared_cluster or backend, "client", None)
        # Work that is already on a cluster stays where it is, in one thread.
        is_nested = _is_on_dask_worker()
        self._client = None if is_nested or n_jobs == 1 else client
        self.n_jobs: int = 1 if client or is_nested else effective_n_jobs(n_jobs)  # Local ones.
        self._has_processes = False
        self._is_scorer_picklable: bool | None = None  # None until it has been tried.
        self._is_blocked = False  # Whether a batch that was given up still holds its executor.

    @property
    def on_cluster(self) -> bool:
        return self._client is not None

    def count_on_cluster(self) -> int:
        """How many tasks the cluster can run at once just now. 0 without one."""
        if self._client is None or self._client.status != "running":
            return 0
        return int(sum(self._client.nthreads().values()))

    def send_to_cluster(self, shared: Any) -> None:
        """Give the workers now what a later `map` would send them."""
        self._cluster.send(shared)

    @contextmanager
    def sharing_the_cluster(self) -> Iterator[ThreadStarter]:
        """Give a way to start threads. In those and in the block, all `Workers` share one executor.

        The end of the block closes it, which stops each thread at its next wait for the cluster.
        """
        started = []

        def start_thread(function: Callable[[], Any]) -> Future[Any]:
            started.append(in_background(function))
            return started[-1]

        token = _shared_cluster.set(self._cluster)
        try:
            yield start_thread
        finally:
            _shared_cluster.reset(token)
            self._cluster.close()
            wait(started, timeout=GRACE_SECONDS)

    def map(
        self,
        function: TaskFunction,
        shared: Any,
        items: Sequence[Any],
        local: str | None = None,
    ) -> Results:
        """Yield each item's index and ``function(shared, item)``, as they finish.

        ``local`` says where they run if there is no cluster: in "threads", in "processes", or
        with None one after another.
        """
        if self.on_cluster and items:
            return self._cluster.map(function, shared, items)
        if local == "threads":
            return self._threads.map(function, shared, items)
        if local == "processes" and self.n_jobs > 1 and len(items) > 1:
            return self._processes.map(function, shared, items)
        return map_serially(function, shared, items)

    def score(self, scorer: Scorer, trials: Sequence[Trial], deadline: Deadline) -> Outcomes:
        """Yield each trial's index and outcome, as they finish.

        No trial starts after the deadline but the first, so that even a late run has a score.
        """
        if not trials:
            return iter(())
        if isinstance(scorer, Filter):
            return _score_with_filter(scorer, trials, deadline)
        score_in_time = partial(_score_in_time, deadline)
        numbered = list(enumerate(trials))
        if self.on_cluster and not deadline.passed:
            outcomes = self._cluster.map(_score_without_deadline, scorer, trials)
        elif scorer.releases_gil:
            # Such a scorer reads the deadline itself, so it can simply be waited for.
            return self._threads.map(score_in_time, scorer, numbered)
        elif self._is_blocked:
            return iter([(0, GIVEN_UP)])
        elif self._should_use_processes(scorer, deadline):
            outcomes = self._processes.map(score_in_time, scorer, numbered)
        else:
            outcomes = map_serially(score_in_time, scorer, numbered)
        return self._until_deadline(outcomes, len(trials), deadline)

    def score_all(self, scorer: Scorer, trials: Sequence[Trial]) -> list[Outcome]:
        """Return every trial's outcome, in order. Only Ctrl-C ends the wait."""
        deadline = Deadline()
        try:
            outcomes = dict(self.score(scorer, trials, deadline))
        finally:
            deadline.end_now()  # After Ctrl-C, this stops the threads that are still scoring.
        return [outcome for _, outcome in sorted(outcomes.items()) if outcome is not None]

    def _should_use_processes(self, scorer: Scorer, deadline: Deadline) -> bool:
        """Processes serve several jobs, and also a time limit: only there can a fit be killed."""
        if math.isinf(deadline.seconds_left):
            return self.n_jobs > 1
        if self._is_scorer_picklable is None:
            if deadline.passed:  # Too late to start processes for the time limit's sake.
                return self.n_jobs > 1
            started = time.monotonic()
            self._is_scorer_picklable = self._processes.try_sending(scorer)
            deadline.extend(time.monotonic() - started)  # Starting up is not charged to max_time.
        return self._is_scorer_picklable

    def _until_deadline(self, outcomes: Outcomes, n_trials: int, deadline: Deadline) -> Outcomes:
        """Pass the outcomes on, but stop waiting for them at Ctrl-C or soon after the deadline."""
        unfinished = set(range(n_trials))
        give_up = Deadline(deadline.seconds_left + GRACE_SECONDS)
        # This stays set unless the batch is read to its end. A serial batch blocks nothing, since
        # the next one gets a new thread.
        self._is_blocked = self.on_cluster or self._has_processes
        while True:
            arrival = in_background(lambda: next(outcomes, None))
            if not finishes_by(arrival, give_up if unfinished else Deadline()):
                yield min(unfinished), GIVEN_UP
                return
            finished = arrival.result()
            if finished is None:
                self._is_blocked = False
                return
            index, outcome = finished
            unfinished.remove(index)
            yield index, outcome

    @cached_property
    def _threads(self) -> ThreadExecutor:
        executor = ThreadExecutor(self.n_jobs)
        self.callback(executor.close)
        return executor

    @cached_property
    def _processes(self) -> ProcessExecutor:
        executor = ProcessExecutor(self.n_jobs)
        self.callback(executor.close)
        self._has_processes = True
        return executor

    @cached_property
    def _cluster(self) -> "ClusterExecutor":
        from featwalk._engine.dask_executor import ClusterExecutor

        if self._shared_cluster is not None:
            return self._shared_cluster
        executor = ClusterExecutor(self._client)
        self.callback(executor.close)
        return executor


def _is_on_dask_worker() -> bool:
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return False
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


def _score_with_filter(scorer: Filter, trials: Sequence[Trial], deadline: Deadline) -> Outcomes:
    """A filter scores a whole batch in this thread, faster than workers could be handed it."""
    outcomes = scorer.score_batch(trials, deadline)
    for index in range(len(trials)):
        yield index, None if _is_too_late(index, deadline) else next(outcomes)


def _score_in_time(
    deadline: Deadline, scorer: Scorer, numbered_trial: tuple[int, Trial]
) -> Outcome | None:
    index, trial = numbered_trial
    return None if _is_too_late(index, deadline) else scorer.score(trial, deadline)


def _score_without_deadline(scorer: Scorer, trial: Trial) -> Outcome:
    """For a cluster, where another machine's clock cannot be trusted with the deadline."""
    return scorer.score(trial, Deadline())


def _is_too_late(index: int, deadline: Deadline) -> bool:
    """Whether the trial with this index in its batch should be left unstarted."""
    return index > 0 and deadline.passed
