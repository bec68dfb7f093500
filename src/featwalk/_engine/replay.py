"""Store outcomes in a journal, and read them back.

A search is deterministic, so a resumed one makes the same requests as before. Answering them from
the journal brings it back to where it was stopped.

The journal's digest cannot see every edit to a scorer, nor a library's upgrade. So before any of
a scorer's or an advisor's outcomes is used or added to, a few are computed again.
"""

import base64
import math
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from featwalk._engine.cache import Key
from featwalk._engine.history import unpack
from featwalk._engine.journal import Entry, Journal, discrepancy, from_text, to_text
from featwalk.extend._trial import CORRELATION, FOREST, ImportanceRequest, Outcome, Request, Trial


class SpotCheck(NamedTuple):
    """A request to score again, and the outcome that the journal has for it."""

    request: Request
    stored: Outcome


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
        self._checked_scorers: set[str | None] = set()  # Advisors, and None for the objective.
        self._checked_kinds: set[Hashable] = set()  # Of another version's entries.

    def spot_checks(self, keys: Sequence[Key], requests: Sequence[Request]) -> list[SpotCheck]:
        """What must be confirmed before these requests, all for one scorer, are answered.

        Each check is given once. If any fails, call `start_over`.
        """
        checks = []
        if requests and (advisor := _advisor_of(requests[0])) not in self._checked_scorers:
            self._checked_scorers.add(advisor)
            checks += self._extremes(advisor, n_columns=len(requests[0].subset))
        if not self._journal.unproven:
            return checks
        # Another version may have made other requests, so its entries are checked as they come up.
        met: dict[Hashable, list[SpotCheck]] = {}
        for key, request in zip(keys, requests, strict=True):
            entry = self._journal.unproven.get(_journal_key(key, request))
            if entry and _kind_of(request) not in self._checked_kinds:
                met.setdefault(_kind_of(request), []).append(SpotCheck(request, _to_outcome(entry)))
        self._checked_kinds.update(met)
        return checks + [each for some in met.values() for each in (some[0], *some[1:][-1:])]

    def start_over(self) -> None:
        self._journal.start_over()

    def _extremes(self, advisor: str | None, n_columns: int) -> list[SpotCheck]:
        """The stored requests that are likeliest to show a change, the most telling first."""
        entries = [entry for entry in self._journal.entries.values() if entry["advisor"] == advisor]
        worked = [entry for entry in entries if "failure" not in entry]
        chosen = [entry for entry in entries if "failure" in entry][:1]
        if worked:
            chosen[:0] = [
                max(worked, key=lambda entry: entry["size"]),
                max(worked, key=_score_in),
                min(worked, key=lambda entry: entry["size"]),
            ][: 1 if advisor else None]
        distinct = {id(entry): entry for entry in chosen}.values()
        return [SpotCheck(_to_request(entry, n_columns), _to_outcome(entry)) for entry in distinct]

    def recall(self, key: Key, request: Request) -> Outcome | None:
        """The outcome that an earlier try kept for this request, if there is one."""
        journal_key = _journal_key(key, request)
        entry = self._journal.recall(journal_key)
        if entry is None and (entry := self._journal.unproven.get(journal_key)):
            self._journal.n_recalled += 1
        if not entry:
            return None
        outcome = _to_outcome(entry)
        self._note_success(request, outcome)
        return outcome

    def keep(self, key: Key, request: Request, outcome: Outcome) -> None:
        """Add a new outcome to the journal."""
        journal_key = _journal_key(key, request)
        entry = _to_entry(outcome) | _request_fields(key, request)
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


def outcome_discrepancy(stored: Outcome, fresh: Outcome) -> float:
    """The largest relative difference between two outcomes of one request."""
    first, second = (
        ([each.score], [each.early_score], [each.abandoned], each.parts, each.importances)
        for each in (stored, fresh)
    )
    pairs = zip(first, second, strict=True)
    return max(discrepancy(np.asarray(a, float), np.asarray(b, float)) for a, b in pairs)


def _advisor_of(request: Request) -> str | None:
    return request.advisor if isinstance(request, ImportanceRequest) else None


def _kind_of(request: Request) -> Hashable:
    """Requests of one kind run the same code."""
    if isinstance(request, Trial):
        return request.with_parts, request.cutoff is None, request.effort == 1
    return request.advisor, request.fold is None


def _score_in(entry: Entry) -> float:
    score = float(from_text(entry["scores"])[0])
    return -math.inf if math.isnan(score) else score


def _request_fields(key: Key, request: Request) -> Entry:
    """What it takes to make the request again."""
    names = ("cutoff", "with_parts") if isinstance(request, Trial) else ("fold",)
    return {
        "subset": base64.b64encode(key.packed).decode(),
        "size": int(np.count_nonzero(request.subset)),
        "advisor": _advisor_of(request),
        "settings": {
            name: np.asarray(getattr(request, name)).item()
            for name in ("effort", "replicate", *names)
        },
    }


def _to_request(entry: Entry, n_columns: int) -> Request:
    subset = np.zeros(n_columns, bool)
    subset[unpack(base64.b64decode(entry["subset"]), n_columns)] = True
    if entry["advisor"] is None:
        return Trial(subset, **entry["settings"])
    return ImportanceRequest(subset, entry["advisor"], **entry["settings"])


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
