"""Score batches of trials in threads or processes, and answer in order."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property, partial
from numbers import Integral
from threading import Thread
from typing import Any

from joblib import effective_n_jobs
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from featwalk._core.checks import InputError
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import Filter, Scorer
from featwalk._core.trial import Outcome, Trial

GRACE_SECONDS = 1.0

# None stands for a trial that the deadline left unstarted.
Outcomes = Iterator[Outcome | None]


class Workers(ExitStack):
    def __init__(self, n_jobs: Any) -> None:
        super().__init__()
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a count, -1 for all cores or None, not {n_jobs!r}.")
        self.n_jobs = effective_n_jobs(n_jobs)

    def score(self, scorer: Scorer, trials: Sequence[Trial], deadline: Deadline) -> Outcomes:
        """The first trial always starts, so that even a late run has a score to show."""
        if isinstance(scorer, Filter) and trials:
            scored = scorer.score_batch(trials, deadline)
            return (None if i and deadline.passed else next(scored) for i in range(len(trials)))
        score_one = partial(_score_in_time, scorer, deadline)
        if self.n_jobs == 1 or len(trials) < 2:
            outcomes: Outcomes = map(score_one, range(len(trials)), trials)
        elif scorer.releases_gil:
            outcomes = self._threads.map(score_one, range(len(trials)), trials)
        else:
            outcomes = self._processes(delayed(score_one)(*each) for each in enumerate(trials))
        if scorer.releases_gil or math.isinf(deadline.seconds_left):
            return outcomes
        return _without_hanging(outcomes, len(trials), deadline)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(self.n_jobs)
        self.callback(pool.shutdown, cancel_futures=True)
        return pool

    @cached_property
    def _processes(self) -> Any:
        # One Parallel for the whole run maps large arrays into shared memory only once.
        return self.enter_context(Parallel(self.n_jobs, return_as="generator"))


def _score_in_time(scorer: Scorer, deadline: Deadline, place: int, trial: Trial) -> Outcome | None:
    return None if place and deadline.passed else scorer.score(trial, deadline)


def _without_hanging(outcomes: Outcomes, n_trials: int, deadline: Deadline) -> Outcomes:
    """A user's model cannot see the deadline, so wait for it from a distance.

    A fit that is given up in this process runs on to its end, in a daemon thread.
    """
    config = get_config()  # It is local to each thread.

    def fetch(future: Future[Outcome | None]) -> None:
        try:
            with config_context(**config):
                future.set_result(next(outcomes))
        except BaseException as error:
            future.set_exception(error)

    for place in range(n_trials):
        future: Future[Outcome | None] = Future()
        Thread(target=fetch, args=(future,), daemon=True).start()
        if not wait([future], deadline.seconds_left + GRACE_SECONDS).done:
            yield Outcome(math.nan, abandoned=True)
            yield from [None] * (n_trials - place - 1)
            return
        yield future.result()
    next(outcomes, None)  # joblib takes no new batch until this one is exhausted.
