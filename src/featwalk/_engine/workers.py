"""Run work in threads, in processes or on a cluster, and never wait on it past the deadline."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import takewhile
from numbers import Integral
from pickle import PicklingError
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from featwalk._core.checks import InputError
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import Advisor, Filter, Scorer
from featwalk._core.trial import Outcome

if TYPE_CHECKING:
    from featwalk._engine.cluster import Cluster

GRACE_SECONDS = 0.7
WAKE_SECONDS = 0.2  # On Windows only a wait that ends lets Ctrl-C in.

Result = TypeVar("Result")
# In the order of finishing, each with its trial's place. None: the deadline left it unstarted.
Outcomes = Iterator[tuple[int, Outcome | None]]


class Workers(ExitStack):
    def __init__(self, n_jobs: Any) -> None:
        super().__init__()
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a count, -1 for all cores or None, not {n_jobs!r}.")
        client = getattr(get_active_backend()[0], "client", None)
        is_nested = "distributed" in sys.modules and _is_on_a_worker()
        self._client = None if is_nested or n_jobs == 1 else client
        self.n_jobs = 1 if client or is_nested else effective_n_jobs(n_jobs)
        self._is_stuck = False  # Whether a fit was given up, and still holds its worker.
        self._takes_process: bool | None = None
        self._is_closing = False

    @property
    def on_cluster(self) -> bool:
        return self._client is not None

    def score(
        self, scorer: Scorer | Advisor, trials: Sequence[Any], deadline: Deadline
    ) -> Outcomes:
        """The first trial always starts, so that even a late run has a score to show."""
        if not trials:
            return iter(())
        if isinstance(scorer, Filter):
            scored = scorer.score_batch(trials, deadline)
            places = range(len(trials))
            return ((i, None if i and deadline.passed else next(scored)) for i in places)
        tasks = [partial(_score_in_time, scorer, deadline, *each) for each in enumerate(trials)]
        if self.on_cluster and not deadline.passed:
            outcomes: Outcomes = self._cluster.map(_score, scorer, trials)
        elif scorer.releases_gil:
            return self._in_threads(tasks)
        elif self._is_stuck:
            return iter([(0, Outcome(math.nan, abandoned=True))])
        elif self._needs_process(scorer, deadline):
            outcomes = self._in_processes(tasks)
        else:
            outcomes = (task() for task in tasks)
        return self._from_a_distance(outcomes, len(trials), deadline)

    def score_all(self, scorer: Scorer | Advisor, trials: Sequence[Any]) -> list[Outcome]:
        """In order, and with no deadline but Ctrl-C."""
        deadline = Deadline()
        try:
            outcomes = dict(self.score(scorer, trials, deadline))
        finally:
            deadline.end_now()
        return [outcome for _, outcome in sorted(outcomes.items()) if outcome]

    def map(
        self,
        function: Callable[[Any, Any], Any],
        shared: Any,
        items: Sequence[Any],
        local: str | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Each item's place and ``function(shared, item)``, as they finish.

        ``local`` is how to spread them without a cluster: "threads", "processes" or not at all.
        """
        if self.on_cluster and items:
            return self._cluster.map(function, shared, items)
        tasks = [partial(_placed, function, shared, *each) for each in enumerate(items)]
        if local == "threads":
            return self._in_threads(tasks)
        if local == "processes" and self.n_jobs > 1 and len(tasks) > 1:
            return self._in_processes(tasks)
        return (task() for task in tasks)

    def _in_threads(self, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        if self.n_jobs == 1 or len(tasks) == 1:
            return (task() for task in tasks)
        return (each.result() for each in as_completed(map(self._threads.submit, tasks)))

    def _in_processes(self, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        pool = self._processes
        batches = [tasks] if self.n_jobs > 1 else [[task] for task in tasks]
        # A batch begun while the pool closes would call off the killing of a hung fit.
        wanted = takewhile(lambda _: not self._is_closing, batches)
        return (result for batch in wanted for result in pool(delayed(task)() for task in batch))

    def _needs_process(self, scorer: Scorer | Advisor, deadline: Deadline) -> bool:
        """Only in another process can a fit be ended. Starting one is not charged to max_time."""
        if math.isinf(deadline.seconds_left) or (deadline.passed and self._takes_process is None):
            return self.n_jobs > 1
        if self._takes_process is None:
            started = time.monotonic()
            try:
                list(self._processes(delayed(id)(scorer) for _ in range(max(self.n_jobs, 2))))
                self._takes_process = True
            except PicklingError:
                self._takes_process = False
            deadline.extend(time.monotonic() - started)
        return self._takes_process

    def _from_a_distance(self, outcomes: Outcomes, n_trials: int, deadline: Deadline) -> Outcomes:
        """A user's model sees neither the deadline nor Ctrl-C, so another thread waits for it."""
        waiting = set(range(n_trials))
        self._is_stuck = bool(self.on_cluster or "_processes" in vars(self))
        give_up = Deadline(deadline.seconds_left + GRACE_SECONDS)
        while True:
            future = _in_background(lambda: next(outcomes, None))
            while not wait([future], WAKE_SECONDS).done:
                if give_up.passed and waiting:
                    yield min(waiting), Outcome(math.nan, abandoned=True)
                    return
            if not (finished := future.result()):
                self._is_stuck = False
                return
            waiting.remove(finished[0])
            yield finished

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(self.n_jobs)
        self.callback(pool.shutdown, cancel_futures=True)
        return pool

    @cached_property
    def _processes(self) -> Any:
        # One Parallel for the whole run maps large arrays into shared memory only once. Asked for
        # one job, it would start no process.
        pool = Parallel(max(self.n_jobs, 2), return_as="generator_unordered", batch_size=1)
        self.enter_context(pool)
        self.callback(setattr, self, "_is_closing", True)
        return pool

    @cached_property
    def _cluster(self) -> "Cluster":
        from featwalk._engine.cluster import Cluster

        return self.enter_context(Cluster(self._client))


def interruptibly(function: Callable[[], Result]) -> Result:
    """Call it so that Ctrl-C need not wait for it."""
    future = _in_background(function)
    while not wait([future], WAKE_SECONDS).done:
        pass
    return future.result()


def _in_background(function: Callable[[], Result]) -> Future[Result]:
    """In a daemon thread, which unlike a pool's does not hold up the program's exit."""
    future: Future[Result] = Future()
    config = get_config()  # It is local to each thread.

    def run() -> None:
        try:
            with config_context(**config):
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _is_on_a_worker() -> bool:
    """Work that is already on a cluster stays where it is, in one thread."""
    with suppress(ValueError):
        return bool(sys.modules["distributed"].get_worker())
    return False


def _score(scorer: Scorer | Advisor, trial: Any) -> Outcome:
    """Another machine's clock cannot be trusted with the deadline."""
    return scorer.score(trial, Deadline())


def _score_in_time(scorer: Scorer | Advisor, deadline: Deadline, place: int, trial: Any) -> Any:
    return place, None if place and deadline.passed else scorer.score(trial, deadline)


def _placed(function: Callable[[Any, Any], Any], shared: Any, place: int, item: Any) -> Any:
    return place, function(shared, item)
