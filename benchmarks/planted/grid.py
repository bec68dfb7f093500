"""Run each objective on each cell, with no setting but the seed.

It prints a table of selections on a planted signal, and one of verdicts on pure noise. A run of a
whole grid on the held-out seeds also stores its summary, for the manual.
"""

import argparse
import json
import time
import warnings
from contextlib import suppress
from itertools import product

import numpy as np
from common import Stopwatch, code_digest, print_row, store
from publish import store_table

from featwalk import SubsetSelector, assess
from planted.models import fresh_scores
from planted.tables import CELLS, plant

OBJECTIVES = ["forest", "boosting", "linear"]
GRIDS = ["signal", "noise"]
FIRST_SEEDS = {"tuning": 0, "held-out": 1_000_000}
NOISE_THINNING = 5  # An assessment costs about six selections.

USABLE_LOSS = 0.98  # All the columns give a usable model below this share of a constant's loss.
MAX_LOSS_RATIO = 1.03
MAX_AUC_DROP = 0.01
MIN_PASSED = 0.95
MAX_FALSE_SIGNALS = 0.07


def add_flags(parser):
    add = parser.add_argument
    add("--cells", nargs="+", choices=CELLS, default=list(CELLS), metavar="CELL")
    add("--objectives", nargs="+", choices=OBJECTIVES, default=OBJECTIVES)
    add("--grids", nargs="+", choices=GRIDS, default=GRIDS)
    add("--runs", type=int, default=20, help="for a cheap cell; costly ones and noise get fewer")
    add("--equal", action="store_true", help="give every cell and grid all the runs")
    add("--seeds", choices=FIRST_SEEDS, default="held-out", help="tune only on the tuning seeds")
    add("--tag", help="the name that results are kept under; default: a digest of the code")
    add("--minutes", type=float, default=np.inf, help="start no run after so long")
    return parser


def signal_run(cell, objective, seed):
    table = plant(cell, seed)
    with Stopwatch() as clock:
        selector = SubsetSelector(objective, random_state=seed, n_jobs=1).fit(table.X, table.y)
    kept = selector.get_feature_names_out().tolist()
    return {
        "kept": kept,
        "true": table.true_columns,
        "seconds": clock.seconds,
        "selection": fresh_scores(objective, table, kept),
        "all": fresh_scores(objective, table, table.real_columns),
        "constant": fresh_scores(objective, table, []),
    }


def noise_run(cell, objective, seed):
    table = plant(cell, seed, has_signal=False)
    selector = SubsetSelector(objective, random_state=seed)
    with Stopwatch() as clock:
        assessment = assess(selector, table.X, table.y, evidence=False, random_state=seed, n_jobs=1)
    return {"verdict": assessment.verdict, "seconds": clock.seconds}


def schedule(flags):
    """The runs, in rounds, so that a stop at any time leaves the cells evenly measured."""
    for turn, grid, cell in product(range(flags.runs), flags.grids, flags.cells):
        thinning = CELLS[cell].thinning * (NOISE_THINNING if grid == "noise" else 1)
        number, wait = divmod(turn, 1 if flags.equal else thinning)
        if not wait:
            for objective in flags.objectives:
                yield grid, cell, objective, FIRST_SEEDS[flags.seeds] + number


def measure(flags):
    """The finished runs, by grid, cell and objective. Ctrl-C ends the measuring early."""
    folder = flags.results / "planted" / (flags.tag or code_digest(flags.data))
    files = {job: folder / f"{'-'.join(map(str, job))}.json" for job in schedule(flags)}
    deadline = time.monotonic() + 60 * flags.minutes
    with suppress(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        for (grid, *arguments), file in files.items():
            if not file.exists() and time.monotonic() < deadline:
                store(file, (signal_run if grid == "signal" else noise_run)(*arguments))
    runs = {}
    for job, file in files.items():
        if file.exists():
            runs.setdefault(job[:3], []).append(json.loads(file.read_text()))
    return runs


def _count(n, total, is_met):
    return f"{n} of {total}" if is_met else f"**{n} of {total}**"


def _against_all_columns(runs):
    """Over the usable runs: how many passed, and the median and worst of their shortfalls."""
    usable = [run for run in runs if run["all"]["loss"] < USABLE_LOSS * run["constant"]["loss"]]
    ratios = np.array([run["selection"]["loss"] / run["all"]["loss"] for run in usable])
    drops = np.array([(run["all"]["auc"] or 0) - (run["selection"]["auc"] or 0) for run in usable])
    n_passed = np.sum((ratios <= MAX_LOSS_RATIO) & (drops <= MAX_AUC_DROP))
    return [
        _count(n_passed, len(usable), n_passed >= MIN_PASSED * len(usable)),
        f"{np.median(ratios):.3f}" if usable else "",
        f"{ratios.max():.3f}" if usable else "",
        f"{drops.max():.3f}" if any(run["all"]["auc"] for run in usable) else "",
    ]


def _signal_figures(runs):
    return [
        len(runs),
        *_against_all_columns(runs),
        f"{np.mean([np.isin(run['true'], run['kept']).mean() for run in runs]):.0%}",
        f"{np.mean([len(set(run['kept']) - set(run['true'])) for run in runs]):.1f}",
    ]


def _noise_figures(runs):
    n_signals = sum(run["verdict"] != "no_signal" for run in runs)
    return [_count(n_signals, len(runs), n_signals <= MAX_FALSE_SIGNALS * len(runs))]


SIGNAL_HEADS = [
    "runs",
    "passed, of the usable",
    "median loss ratio",
    "worst loss ratio",
    "worst AUC drop",
    "true columns kept",
    "others kept",
]
TABLES = {
    "signal": (SIGNAL_HEADS, _signal_figures),
    "noise": (["noise called a signal"], _noise_figures),
}
SUMMARY_HEADS = {
    "signal": [*(f'`"{each}"`' for each in OBJECTIVES), "worst loss ratio", "worst AUC drop"],
    "noise": ["noise called a signal"],
}


def print_tables(flags, runs):
    """A count that misses its target is bold."""
    for grid in flags.grids:
        heads, figures = TABLES[grid]
        print_row("cell", "objective", *heads, "CPU seconds a run", header=True)
        for cell, objective in product([*flags.cells, "all"], flags.objectives):
            cells = flags.cells if cell == "all" else [cell]
            own = [run for each in cells for run in runs.get((grid, each, objective), [])]
            if own:
                seconds = np.mean([run["seconds"] for run in own])
                print_row(cell, objective, *figures(own), f"{seconds:.1f}")
        print()


def store_summary(flags, runs, grid):
    """One of the manual's tables, with a row for each cell."""

    def pooled(cells, objectives):
        return [run for key in product([grid], cells, objectives) for run in runs[key]]

    def figures(cells):
        if grid == "noise":
            return _noise_figures(pooled(cells, OBJECTIVES))
        passed = [_against_all_columns(pooled(cells, [each]))[0] for each in OBJECTIVES]
        return [*passed, *_against_all_columns(pooled(cells, OBJECTIVES))[2:]]

    rows = [[cell.label, f"{cell.n_rows:,}", *figures([name])] for name, cell in CELLS.items()]
    rows.append(["all", "", *figures(CELLS)])
    store_table(flags, f"planted-{grid}", ["target", "rows", *SUMMARY_HEADS[grid]], rows)


def report(flags):
    """Flags that the caller's parser lacks take their defaults."""
    flags = add_flags(argparse.ArgumentParser()).parse_args([], namespace=flags)
    runs = measure(flags)
    print_tables(flags, runs)
    for grid in GRIDS:
        if flags.seeds == "held-out" and runs.keys() >= set(product([grid], CELLS, OBJECTIVES)):
            store_summary(flags, runs, grid)
