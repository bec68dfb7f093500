"""Store outcomes in a journal, and read them back.

A search is deterministic, so a resumed one makes the same requests as before. Answering them from
the journal brings it back to where it was stopped.
"""

from hashlib import blake2b

from featwalk._core.trial import CORRELATION, FOREST, Outcome, Request, Trial
from featwalk._engine.cache import Key
from featwalk._engine.journal import Entry, Journal, from_text, to_text


class EarlierFailure(Exception):
    """What a model raised in an earlier try. The journal keeps only its ``repr``."""

    def __repr__(self) -> str:
        return str(self)


class Replay:
    """The outcomes in one run's journal.

    Failures are written only once some trial has succeeded. If every subset fails, the next try
    must call the model again: to raise its own error, or to find it mended.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._any_succeeded = False
        self._unwritten_failures: list[tuple[str, Entry]] = []

    def recall(self, key: Key, request: Request) -> Outcome | None:
        """The outcome that an earlier try kept for this request, if there is one."""
        entry = self._journal.recall(_journal_key(key, request))
        if not entry:
            return None
        outcome = _to_outcome(entry)
        self._note_success(request, outcome)
        return outcome

    def keep(self, key: Key, request: Request, outcome: Outcome) -> None:
        """Add a new outcome to the journal."""
        journal_key = _journal_key(key, request)
        entry = _to_entry(outcome)
        self._note_success(request, outcome)
        if outcome.failure and not self._any_succeeded:
            self._unwritten_failures.append((journal_key, entry))
        else:
            self._journal.write(journal_key, entry)

    def _note_success(self, request: Request, outcome: Outcome) -> None:
        """If the objective worked on this request, write the failures that were held back."""
        if outcome.failure or not isinstance(request, Trial):
            return
        self._any_succeeded = True
        for journal_key, entry in self._unwritten_failures:
            self._journal.write(journal_key, entry)
        self._unwritten_failures.clear()


def _to_entry(outcome: Outcome) -> Entry:
    scores = (outcome.score, outcome.early_score, outcome.abandoned, outcome.agreement)
    entry = {
        "scores": to_text(scores),
        "parts": to_text(outcome.parts),
        "importances": to_text(outcome.importances),
    }
    if outcome.failure:
        entry["failure"] = repr(outcome.failure)
    return entry


def _to_outcome(entry: Entry) -> Outcome:
    score, early_score, abandoned, agreement = from_text(entry["scores"]).tolist()
    return Outcome(
        score=score,
        early_score=early_score,
        abandoned=bool(abandoned),
        parts=from_text(entry["parts"]),
        importances=from_text(entry["importances"]),
        agreement=agreement,
        failure=EarlierFailure(entry["failure"]) if "failure" in entry else None,
    )


def _journal_key(key: Key, request: Request) -> str:
    """A digest of the request. Journals of format 1 fix what goes into it, and the order.

    That order is: effort, replicate, with parts, for an advisor, fold, cutoff. An effort of zero
    stands for the correlation advisor. Any other advisor goes by its name, in a shorter tuple.
    """
    effort = float(request.effort)
    replicate = int(request.replicate)
    settings: tuple[object, ...]
    if isinstance(request, Trial):
        cutoff = None if request.cutoff is None else float(request.cutoff)
        settings = (effort, replicate, request.with_parts, False, None, cutoff)
    else:
        fold = None if request.fold is None else int(request.fold)
        if request.advisor == FOREST:
            settings = (effort, replicate, False, True, fold, None)
        elif request.advisor == CORRELATION:
            settings = (0.0, replicate, False, True, fold, None)
        else:
            settings = (effort, replicate, request.advisor, fold)
    return blake2b(repr(settings).encode() + key.packed, digest_size=16).hexdigest()
