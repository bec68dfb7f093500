"""Run all the outer folds: here, in processes or on a cluster, and resume from a journal."""

from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from featwalk._assessment.caught_warnings import Caught, warn_once
from featwalk._assessment.fold import run_fold
from featwalk._assessment.measurements import UNFINISHED, FoldResults, Measurements
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.selection import settings_of
from featwalk._core.trial import Status
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers


def run_folds(
    nested: NestedCV, n_jobs: Any, journal: Journal | None = None, progress: Progress | None = None
) -> FoldResults:
    """Measure each fold that the journal does not hold yet."""
    n_folds = len(nested.outer.folds)
    done: dict[int, Measurements] = {}
    for fold in range(n_folds):
        if journal and (entry := journal.recall(_journal_key(nested, fold))):
            done[fold] = {key: from_text(text) for key, text in entry.items()}
    waiting = [fold for fold in range(n_folds) if fold not in done]

    def report(status: Status, n_evals: int) -> None:
        if progress:
            progress(Status("assessing", (len(done) + status.done) / n_folds), n_evals)

    all_caught: Caught = []
    with Workers(n_jobs) as workers:
        # A selector that spreads its own work does so in threads, which share the data.
        needs_no_processes = settings_of(nested.selector).is_parallel or workers.n_jobs == 1
        report(Status("assessing", 0.0), 0)
        if needs_no_processes and not workers.on_cluster:
            threaded = replace(nested, n_threads=workers.n_jobs)
            results = workers.map(partial(run_fold, progress=report), threaded, waiting)
        else:
            results = workers.map(partial(run_fold, progress=None), nested, waiting, "processes")
        for place, (measurements, caught) in results:
            fold = waiting[place]
            done[fold] = measurements
            all_caught += caught
            if journal and UNFINISHED not in measurements:
                entry = {key: to_text(values) for key, values in measurements.items()}
                journal.write(_journal_key(nested, fold), entry)
    warn_once(all_caught)
    by_fold = [done[fold] for fold in range(n_folds)]
    return FoldResults(by_fold, nested.outer, nested.data.table.n_columns)


def _journal_key(nested: NestedCV, fold: int) -> str:
    """It names the refits too, since an entry that was made for others lacks measurements."""
    refits_digest = sha256(repr(nested.refits).encode()).hexdigest()[:16]
    return f"fold {fold} {refits_digest}"
