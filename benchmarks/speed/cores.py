"""The speed-up from a second core, by the wall clock. Run it on an otherwise idle machine."""

import time

from common import Stopwatch, load_table
from publish import store_table

from featwalk import SubsetSelector, assess

OBJECTIVES = ("forest", "boosting", "linear")
TABLES = {
    "selection": ("spambase", "credit_default", "forest_cover"),
    "`assess`": ("bank_marketing", "spambase"),
}


def seconds(work, objective, X, y, n_jobs):
    selector = SubsetSelector(objective, n_jobs=n_jobs, random_state=0)
    with Stopwatch(time.perf_counter) as clock:
        if work == "selection":
            selector.fit(X, y)
        else:
            assess(selector, X, y, random_state=0)
    return clock.seconds


def report(flags):
    for objective in OBJECTIVES:  # So that importing and compiling are not timed.
        seconds(
            "`assess`", objective, [[row, row % 7] for row in range(60)], [0] * 30 + [1] * 30, 2
        )
    rows = []
    for work, tables in TABLES.items():
        for name in flags.tables or tables:
            X, y = load_table(flags.data, name)
            for objective in OBJECTIVES:
                one, two = (seconds(work, objective, X, y, n_jobs) for n_jobs in (1, 2))
                rows.append([work, name, f'`"{objective}"`', f"{one:.1f}", f"{one / two:.2f}"])
    header = ["work", "data set", "objective", "seconds on one core", "speed-up on two"]
    store_table(flags, "two-cores", header, rows, is_complete=not flags.tables)
