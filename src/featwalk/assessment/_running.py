"""Run all the outer folds: here, in processes or on a cluster, and resume from a journal."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._utils.checks import Doubt
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._caught_warnings import Caught, warn_once
from featwalk.assessment._fold import FoldJob, FoldOutput, run_fold
from featwalk.assessment._measurements import ENTRY_VERSION, UNFINISHED, FoldResults, Measurements
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._refits import Refits
from featwalk.assessment._selection import settings_of
from featwalk.assessment._spread_folds import SpreadFolds
from featwalk.extend._trial import Status

DOUBTS = "doubts"  # In a journal's entry, beside the measurements.


def run_folds(nested: NestedCV, n_jobs: Any) -> FoldResults:
    """Measure every fold, without the evidence."""
    with FoldRunner(nested, n_jobs) as runner:
        runner.start(refits=None)
        return runner.results()


class FoldRunner(ExitStack):
    """Measures each fold that the journal does not hold yet.

    On a cluster with more workers than folds, the work goes on in the background between the calls.
    Elsewhere it is all done in `results`.
    """

    def __init__(
        self,
        nested: NestedCV,
        n_jobs: Any,
        journal: Journal | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self._workers = self.enter_context(Workers(n_jobs))
        if self._workers.on_cluster and settings_of(nested.selector).keeps_journal:
            # The folder is on this machine, so on a cluster only whole folds are kept.
            selector = unfitted_copy(nested.selector).set_params(checkpoint=None)
            nested = replace(nested, selector=selector)
        self._nested = nested
        self._journal = journal
        self._progress = progress
        self._folds = range(len(nested.outer.folds))
        self._done: dict[int, FoldOutput] = {}
        self._jobs: list[FoldJob] = []
        self._outputs: Iterator[tuple[int, FoldOutput]] = iter(())  # By place among the jobs.
        self._spread = None
        if self._workers.count_on_cluster() > len(self._folds) and nested.construction is None:
            self._spread = self.enter_context(SpreadFolds(nested, self._workers))

    def select_ahead(self) -> None:
        """Let spare workers start on the folds' selections, which do not depend on the refits."""
        if self._spread is not None:
            unknown = [fold for fold in self._folds if self._earlier_measurements(fold) is None]
            self._spread.select_ahead(unknown)

    def start(self, refits: Refits | None) -> None:
        """Say what the evidence asks of each fold. It is None without the evidence."""
        for fold in self._folds:
            job = FoldJob(fold, refits)
            if self._journal and (entry := self._journal.recall(_journal_key(job))):
                doubts: Caught = [Doubt(*doubt) for doubt in entry[DOUBTS]]
                self._done[fold] = FoldOutput(_measurements_in(entry), doubts)
            else:
                self._jobs.append(job._replace(known=self._earlier_measurements(fold)))
        self._report(Status("assessing", 0.0), 0)
        self._outputs = self._run_whole() if self._spread is None else self._spread.run(self._jobs)

    def results(self) -> FoldResults:
        """Wait for the folds, and pass on their warnings."""
        for place, output in self._outputs:
            job = self._jobs[place]
            self._done[job.number] = output
            if self._journal and UNFINISHED not in output.measurements:
                self._journal.write(_journal_key(job), _journal_entry(output))
            self._report(Status("assessing", 0.0), 0)
        outputs = [self._done[fold] for fold in self._folds]
        warn_once([warning for output in outputs for warning in output.caught])
        by_fold = [output.measurements for output in outputs]
        return FoldResults(by_fold, self._nested.outer, self._nested.data.table.n_columns)

    def _run_whole(self) -> Iterator[tuple[int, FoldOutput]]:
        """Each fold is one task."""
        workers = self._workers
        # A selector that spreads its own work does so in threads, which share the data.
        needs_no_processes = settings_of(self._nested.selector).is_parallel or workers.n_jobs == 1
        if needs_no_processes and not workers.on_cluster:
            threaded = replace(self._nested, n_threads=workers.n_jobs)
            return workers.map(partial(run_fold, progress=self._report), threaded, self._jobs)
        return workers.map(run_fold, self._nested, self._jobs, "processes")

    def _earlier_measurements(self, fold: int) -> Measurements | None:
        """From a run with any refits. The selection in them still holds."""
        entry = self._journal.recall_any(f"fold {fold} ") if self._journal else None
        return _measurements_in(entry) if entry else None

    def _report(self, status: Status, n_evals: int) -> None:
        if self._progress:
            done = (len(self._done) + status.done) / len(self._folds)
            self._progress(Status("assessing", done), n_evals)


def _journal_entry(output: FoldOutput) -> dict[str, Any]:
    entry = {key: to_text(values) for key, values in output.measurements.items()}
    doubts = [[str(each), each.code] for each in output.caught if isinstance(each, Doubt)]
    return {**entry, DOUBTS: doubts}


def _measurements_in(entry: dict[str, Any]) -> Measurements:
    return {key: from_text(text) for key, text in entry.items() if key != DOUBTS}


def _journal_key(job: FoldJob) -> str:
    """It names the refits too, since an entry that was made for others lacks measurements."""
    refits_digest = sha256(repr(job.refits).encode()).hexdigest()[:16]
    return f"fold {job.number} {refits_digest} version {ENTRY_VERSION}"
