"""Time a selection beside a reference job, so that times from different days can be compared."""

import time
import warnings

from threadpoolctl import threadpool_limits

from contest import models

CLOCK_TICK = 0.004  # Seconds. A quicker run may read as no time at all, which has no logarithm.


def reference_seconds(split):
    """The CPU seconds of one default LightGBM fit on all columns."""
    model = models.lightgbm(split.is_regression, split.number)
    started = time.process_time()
    model.fit(split.X_train, split.y_train)
    return time.process_time() - started


def timed_run(select, split):
    """Run ``select(split)`` on one thread. It returns ``{budget: column positions}``."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        reference = reference_seconds(split)
        started = time.process_time()
        chosen = select(split)
        seconds = time.process_time() - started
    return {
        "seconds": round(seconds, 4),
        "reference_seconds": round(reference, 4),
        "columns": {str(budget): sorted(map(int, kept)) for budget, kept in chosen.items()},
    }


def in_reference_fits(run):
    """A stored run's CPU time, as a multiple of the reference job's.

    A peer that serves all the budgets in one run has that whole time at each of them.
    """
    return max(run["seconds"], CLOCK_TICK) / run["reference_seconds"]
