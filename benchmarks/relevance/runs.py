"""One method on one planted table, timed beside a reference job."""

import warnings

import numpy as np
from common import Stopwatch
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

LEVELS = [0.05, 0.1, 0.2]


def timed_run(q_values_of, table, seed):
    """Keep the q-values up to the highest level, and the CPU time in reference jobs.

    The reference is a small scikit-learn forest, so that times from different days compare.
    """
    reference = RandomForestRegressor(20, max_features="sqrt", random_state=0)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        with Stopwatch() as reference_clock:
            reference.fit(table.X, table.y)
        with Stopwatch() as clock:
            q_values = q_values_of(table, seed)
    found = np.flatnonzero(q_values <= max(LEVELS))
    return {
        "seconds": round(clock.seconds, 3),
        "reference_seconds": round(reference_clock.seconds, 4),
        "true": sorted(round(float(q_values[i]), 5) for i in found if table.is_relevant[i]),
        "false": sorted(round(float(q_values[i]), 5) for i in found if not table.is_relevant[i]),
        "n_relevant": int(table.is_relevant.sum()),
    }
