"""Outcomes in a journal. A resumed search asks the same questions, and is answered from it."""

from hashlib import blake2b

from featwalk._core.trial import Outcome, Trial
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

    def recall(self, key: Key, trial: Trial) -> Outcome | None:
        if not (entry := self._journal.recall(_name(key, trial))):
            return None
        score, early_score, abandoned, agreement = from_text(entry["scores"]).tolist()
        parts, importances = from_text(entry["parts"]), from_text(entry["importances"])
        failure = EarlierFailure(entry["failure"]) if "failure" in entry else None
        if not failure and not trial.by_advisor:
            self._release_failures()
        return Outcome(score, early_score, bool(abandoned), parts, importances, agreement, failure)

    def keep(self, key: Key, trial: Trial, outcome: Outcome) -> None:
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
        elif not trial.by_advisor:
            self._release_failures()
        self._journal.write(_name(key, trial), entry)

    def _release_failures(self) -> None:
        for name, entry in self._failures_held_back or ():
            self._journal.write(name, entry)
        self._failures_held_back = None


def _name(key: Key, trial: Trial) -> str:
    cutoff = None if trial.cutoff is None else float(trial.cutoff)
    fold = None if trial.fold is None else int(trial.fold)
    how = float(trial.effort), int(trial.replicate), trial.with_parts, trial.by_advisor
    return blake2b(repr((*how, fold, cutoff)).encode() + key.packed, digest_size=16).hexdigest()
