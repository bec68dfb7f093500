"""An assessment's checkpoint: its finished folds, as the entries of a journal.

A journal gives back only what this very version of featwalk wrote, so the entries' layout may
change freely. After an upgrade the seed is kept, and the folds are scored again.
"""

from hashlib import sha256
from typing import Any

import numpy as np

from featwalk._engine.journal import (
    TOLERANCE,
    Entry,
    Journal,
    discrepancy,
    from_text,
    is_stale,
    to_text,
)
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import FeatwalkWarning
from featwalk.assessment._budgets import Budget
from featwalk.assessment._evidence import EvidenceRequest
from featwalk.assessment._fold import FoldJob, run_fold
from featwalk.assessment._fold_results import Change, FoldResult, FoldSelection
from featwalk.assessment._nested_cv import NestedCV

FOLD_PREFIX = "outer fold "
ALL_ROWS_KEY = "all rows"


class Checkpoint:
    """Without a journal it holds nothing and keeps nothing."""

    def __init__(self, nested: NestedCV, journal: Journal | None) -> None:
        self._nested = nested
        self._journal = journal
        if journal:
            self._discard_if_stale(journal)

    def result(self, fold: int, request: EvidenceRequest | None) -> FoldResult | None:
        entry = self._journal.recall(self._key(fold, request)) if self._journal else None
        return self._read(entry) if entry else None

    def selection(self, fold: int) -> FoldSelection | None:
        """From a run with any evidence, since the selection does not depend on that."""
        entry = self._journal.recall_any(f"{FOLD_PREFIX}{fold} ") if self._journal else None
        return self._read(entry).selection if entry else None

    def write(self, job: FoldJob, result: FoldResult) -> None:
        if self._journal and job.request and not result.selection.ran_out_of_time:
            self._journal.write(self._key(job.number, job.request), _as_entry(result, job.request))

    def final_support(self) -> Mask | None:
        entry = self._journal.recall(ALL_ROWS_KEY) if self._journal else None
        return self._mask(entry["support"]) if entry else None

    def write_final_support(self, support: Mask) -> None:
        if self._journal:
            self._journal.write(ALL_ROWS_KEY, {"support": to_text(np.flatnonzero(support))})

    def _discard_if_stale(self, journal: Journal) -> None:
        """Run a stored fold again, and start over if the selector, model or scorer has changed.

        The selection is repeated too, which is quick for a selector with a checkpoint of its own.
        The evidence's refits are not.
        """
        key = min((key for key in journal.entries if key.startswith(FOLD_PREFIX)), default=None)
        if key is None:
            journal.entries.clear()  # To check the selection on all the rows is to make it again.
            return
        entry = journal.entries[key]
        stored = self._read(entry)
        size, cost = from_text(entry["budget"]).tolist()
        request = EvidenceRequest(Budget(int(size), cost), entry["is_current"])
        job = FoldJob(int(key.removeprefix(FOLD_PREFIX).split()[0]), request)
        fresh = run_fold(self._nested, job)
        if fresh.selection.ran_out_of_time:
            # Only the stored selection's scores can be checked.
            job = job._replace(selection=stored.selection)
            fresh = run_fold(self._nested, job)
        drift = _discrepancy(stored, fresh)
        if drift <= TOLERANCE:
            return
        if is_stale(drift, noise=_discrepancy(fresh, run_fold(self._nested, job))):
            journal.start_over()

    def _read(self, entry: Entry) -> FoldResult:
        """The inverse of `_as_entry`."""
        rows = from_text(entry["rows"]).astype(np.intp)
        return FoldResult(
            selection=FoldSelection(
                self._mask(entry["support"]),
                entry["seconds"],
                other_features=tuple(entry["other_features"]),
            ),
            rows=rows,
            predictions={
                subset: from_text(text).reshape(len(rows), -1)
                for subset, text in entry["predictions"].items()
            },
            scores={
                subset: {metric: from_text(text) for metric, text in by_metric.items()}
                for subset, by_metric in entry["scores"]
            },
            refit_scores={
                Change(tuple(removed), tuple(added), is_quick): from_text(text)
                for (removed, added, is_quick), text in entry["refits"]
            },
            warnings=[FeatwalkWarning(message, code) for message, code in entry["warnings"]],
        )

    def _mask(self, indices: str) -> Mask:
        return np.isin(np.arange(self._nested.data.table.n_columns), from_text(indices))

    def _key(self, fold: int, request: EvidenceRequest | None) -> str:
        """It names the request too, since a fold that was run for another lacks some scores.

        A search that ran out of time may have made other features in the same places.
        """
        names = self._nested.data.table.names if self._nested.constructed else None
        return f"{FOLD_PREFIX}{fold} {sha256(repr((request, names)).encode()).hexdigest()[:16]}"


def _as_entry(result: FoldResult, request: EvidenceRequest) -> Entry:
    """JSON's keys are text, so a dict with other keys is stored as pairs."""
    return {
        "budget": to_text(np.array(request.budget, float)),
        "is_current": request.is_current,
        "support": to_text(np.flatnonzero(result.selection.support)),
        "seconds": result.selection.seconds,
        "other_features": result.selection.other_features,
        "rows": to_text(result.rows),
        "predictions": {subset: to_text(values) for subset, values in result.predictions.items()},
        "scores": [
            (subset, {metric: to_text(values) for metric, values in by_metric.items()})
            for subset, by_metric in result.scores.items()
        ],
        "refits": [(change, to_text(values)) for change, values in result.refit_scores.items()],
        "warnings": [
            (str(each), each.code) for each in result.warnings if isinstance(each, FeatwalkWarning)
        ],
    }


def _discrepancy(first: FoldResult, second: FoldResult) -> float:
    """The largest relative difference among the numbers that both results hold."""

    def numbers(result: FoldResult) -> dict[Any, Any]:
        scores = {
            (subset, metric): values
            for subset, by_metric in result.scores.items()
            for metric, values in by_metric.items()
        }
        support = np.flatnonzero(result.selection.support)
        return {"support": support, "rows": result.rows, **result.predictions, **scores}

    one, other = numbers(first), numbers(second)
    return max(discrepancy(one[key], other[key]) for key in one.keys() & other.keys())
