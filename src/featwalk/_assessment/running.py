"""Run all the outer folds: here, in processes or on a cluster, and resume from a journal."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from featwalk._assessment.caught_warnings import Caught, warn_once
from featwalk._assessment.fold import FoldJob, run_fold
from featwalk._assessment.measurements import ENTRY_VERSION, UNFINISHED, FoldResults, Measurements
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.selection import settings_of
from featwalk._core.doubts import Doubt
from featwalk._core.trial import Status
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers

DOUBTS = "doubts"  # In a journal's entry, beside the measurements.
MAX_SHARES = 12  # Of one fold. Each repeats a few fits, so more would gain nothing.


def run_folds(
    nested: NestedCV, n_jobs: Any, journal: Journal | None = None, progress: Progress | None = None
) -> FoldResults:
    """Measure each fold that the journal does not hold yet."""
    n_folds = len(nested.outer.folds)
    done: dict[int, Measurements] = {}
    caught_by_fold: dict[int, Caught] = {}
    waiting = []
    for fold in range(n_folds):
        if journal and (entry := journal.recall(_journal_key(nested, fold))):
            done[fold] = _measurements_in(entry)
            caught_by_fold[fold] = [Doubt(*doubt) for doubt in entry[DOUBTS]]
        elif journal and (entry := journal.recall_any(f"fold {fold} ")):
            waiting.append(FoldJob(fold, known=_measurements_in(entry)))
        else:
            waiting.append(FoldJob(fold))

    def report(status: Status, n_evals: int) -> None:
        if progress:
            progress(Status("assessing", (len(done) + status.done) / n_folds), n_evals)

    with Workers(n_jobs) as workers:
        # A selector that spreads its own work does so in threads, which share the data.
        needs_no_processes = settings_of(nested.selector).is_parallel or workers.n_jobs == 1
        report(Status("assessing", 0.0), 0)
        n_shares = min(workers.count_on_cluster() // max(len(waiting), 1), MAX_SHARES)
        if n_shares > 1 and nested.construction is None:
            results = _run_in_shares(workers, nested, waiting, n_shares)
        elif needs_no_processes and not workers.on_cluster:
            threaded = replace(nested, n_threads=workers.n_jobs)
            results = workers.map(partial(run_fold, progress=report), threaded, waiting)
        else:
            results = workers.map(partial(run_fold, progress=None), nested, waiting, "processes")
        for place, (measurements, caught) in results:
            fold = waiting[place].number
            done[fold] = measurements
            caught_by_fold[fold] = caught
            if journal and UNFINISHED not in measurements:
                entry = {key: to_text(values) for key, values in measurements.items()}
                entry[DOUBTS] = [
                    [str(each), each.code] for each in caught if isinstance(each, Doubt)
                ]
                journal.write(_journal_key(nested, fold), entry)
    warn_once([warning for fold in range(n_folds) for warning in caught_by_fold[fold]])
    by_fold = [done[fold] for fold in range(n_folds)]
    return FoldResults(by_fold, nested.outer, nested.data.table.n_columns)


def _run_in_shares(
    workers: Workers, nested: NestedCV, jobs: list[FoldJob], n_shares: int
) -> Iterator[tuple[int, tuple[Measurements, Caught]]]:
    """For a cluster with more workers than folds: select, and then share out the judge's fits.

    Each job's place and result are yielded, as if it had been run whole.
    """
    run = partial(run_fold, progress=None)
    selected = dict(workers.map(run, nested, [job._replace(selects_only=True) for job in jobs]))
    shares = [
        FoldJob(job.number, known=selected[place][0], n_shares=n_shares, share=share)
        for place, job in enumerate(jobs)
        for share in range(n_shares)
    ]
    arrived: dict[int, tuple[Measurements, Caught]] = {}
    for index, result in workers.map(run, nested, shares):
        arrived[index] = result
        place = index // n_shares
        of_fold = range(place * n_shares, (place + 1) * n_shares)
        if all(each in arrived for each in of_fold):
            results = [selected[place], *(arrived.pop(each) for each in of_fold)]
            measurements = {key: values for each, _ in results for key, values in each.items()}
            yield place, (measurements, [warning for _, each in results for warning in each])


def _measurements_in(entry: dict[str, Any]) -> Measurements:
    return {key: from_text(text) for key, text in entry.items() if key != DOUBTS}


def _journal_key(nested: NestedCV, fold: int) -> str:
    """It names the refits too, since an entry that was made for others lacks measurements."""
    refits_digest = sha256(repr(nested.refits).encode()).hexdigest()[:16]
    return f"fold {fold} {refits_digest} version {ENTRY_VERSION}"
