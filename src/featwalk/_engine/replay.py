"""Outcomes in a journal. A resumed search asks the same questions, and is answered from it."""

from hashlib import blake2b

from featwalk._core.trial import CORRELATION, FOREST, Outcome, Request, Trial
from featwalk._engine.cache import Key
from featwalk._engine.journal import Entry, Journal, from_text, to_text


class EarlierFailure(Exception):
    """What a model raised in an earlier try, as text."""

    def __repr__(self) -> str:
        return str(self)


class Replay:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # If every subset fails, the next try must raise the model's own error, or find it mended.
        self._failures_held_back: list[tuple[str, Entry]] | None = []

    def recall(self, key: Key, trial: Request) -> Outcome | None:
        if not (entry := self._journal.recall(_name(key, trial))):
            return None
        score, early_score, abandoned, agreement = from_text(entry["scores"]).tolist()
        parts, importances = from_text(entry["parts"]), from_text(entry["importances"])
        failure = EarlierFailure(entry["failure"]) if "failure" in entry else None
        if not failure and isinstance(trial, Trial):
            self._release_failures()
        return Outcome(score, early_score, bool(abandoned), parts, importances, agreement, failure)

    def keep(self, key: Key, trial: Request, outcome: Outcome) -> None:
        scores = outcome.score, outcome.early_score, outcome.abandoned, outcome.agreement
        entry = {
            "scores": to_text(scores),
            "parts": to_text(outcome.parts),
            "importances": to_text(outcome.importances),
        }
        if outcome.failure:
            entry["failure"] = repr(outcome.failure)
            if self._failures_held_back is not None:
                self._failures_held_back.append((_name(key, trial), entry))
                return
        elif isinstance(trial, Trial):
            self._release_failures()
        self._journal.write(_name(key, trial), entry)

    def _release_failures(self) -> None:
        for name, entry in self._failures_held_back or ():
            self._journal.write(name, entry)
        self._failures_held_back = None


def _name(key: Key, request: Request) -> str:
    """The key of a journal's entry. Journals of format 1 fix what goes into it, and the order."""
    effort = float(request.effort)
    replicate = int(request.replicate)
    how: tuple[object, ...]
    if isinstance(request, Trial):
        cutoff = None if request.cutoff is None else float(request.cutoff)
        how = (effort, replicate, request.with_parts, False, None, cutoff)
    else:
        fold = None if request.fold is None else int(request.fold)
        if request.advisor == FOREST:
            how = (effort, replicate, False, True, fold, None)
        elif request.advisor == CORRELATION:
            how = (0.0, replicate, False, True, fold, None)
        else:
            how = (effort, replicate, request.advisor, fold)
    return blake2b(repr(how).encode() + key.packed, digest_size=16).hexdigest()
