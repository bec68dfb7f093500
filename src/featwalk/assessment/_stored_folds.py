"""Check that the folds in an assessment's checkpoint still hold, by running one again."""

from featwalk._engine.journal import TOLERANCE, Journal, discrepancy, from_text, is_stale
from featwalk.assessment._fold import FoldJob, run_fold
from featwalk.assessment._measurements import SECONDS, UNFINISHED, Measurements
from featwalk.assessment._nested import NestedCV


def check_stored_folds(nested: NestedCV, journal: Journal) -> None:
    """Start the journal over if the selector, the evaluation model or the scorer has changed.

    Call it before anything is recalled. The selection is repeated too, which is quick for a
    selector with a checkpoint of its own. The evidence's refits are not.
    """
    stored = {key: entry for key, entry in journal.entries.items() if key.startswith("fold ")}
    if not stored:
        journal.entries.clear()  # To check the selection on all the rows is to make it again.
        return
    key = min(stored)
    job = FoldJob(number=int(key.split()[1]), refits=None)
    fresh = run_fold(nested, job).measurements
    earlier = {name: from_text(stored[key][name]) for name in fresh.keys() & stored[key].keys()}
    if UNFINISHED in fresh:  # The search ran out of time, so check the stored selection's scores.
        job = job._replace(known=earlier)
        fresh = run_fold(nested, job).measurements
    drift = _discrepancy(earlier, fresh)
    if drift <= TOLERANCE:
        return
    if is_stale(drift, noise=_discrepancy(fresh, run_fold(nested, job).measurements)):
        journal.start_over()


def _discrepancy(first: Measurements, second: Measurements) -> float:
    names = (first.keys() & second.keys()) - {SECONDS}
    return max(discrepancy(first[name], second[name]) for name in names)
