"""Outcomes by trial, so that no work is done twice: in memory, and in a checkpoint's journal.

A search is deterministic, so a resumed one asks for the same trials as before. Answering them from
the journal brings it back to where it was stopped.

The journal's digest cannot see every edit to a scorer, nor a library's upgrade. So before any of a
model's outcomes is used or added to, a few are computed again.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from featwalk._engine.history import pack, unpack
from featwalk._engine.journal import Entry, Journal, discrepancy, from_text, to_text
from featwalk._migrations import former_fit_key
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Outcome, Trial


class Key(NamedTuple):
    """Everything that can change a trial's outcome."""

    packed: bytes  # The subset.
    settings: Hashable  # How it is to be scored.
    cutoff: float | None  # Kept apart, because an outcome can serve other cutoffs than its own.

    @classmethod
    def of(cls, trial: Trial) -> "Key":
        draws = (trial.effort, trial.replicate)
        settings = (*draws, trial.with_parts, trial.with_importances, trial.fold, trial.model)
        return cls(pack(trial.subset), settings, trial.cutoff)


class Cache:
    """The outcomes of one run, in memory."""

    def __init__(self) -> None:
        # By settings and then by subset, so that a million entries need not each hold settings.
        self._outcomes: dict[Hashable, dict[bytes, Outcome]] = defaultdict(dict)

    def get(self, key: Key) -> Outcome | None:
        outcome = self._outcomes[key.settings].get(key.packed)
        if outcome is None or not outcome.abandoned:
            return outcome
        # An abandoned outcome serves only a trial that would be abandoned too.
        if key.cutoff is not None and outcome.early_score < key.cutoff:
            return outcome
        return None

    def put(self, key: Key, outcome: Outcome) -> None:
        self._outcomes[key.settings][key.packed] = outcome


# The settings of a trial that a journal keeps. Their order is part of the format.
SETTINGS = ("effort", "replicate", "with_parts", "with_importances", "fold", "cutoff")


class SpotCheck(NamedTuple):
    """A trial to score again, and the outcome that the journal has for it."""

    trial: Trial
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

    def __init__(self, journal: Journal, scale: Scale) -> None:
        self._journal = journal
        self._scale = scale
        self._any_succeeded = False
        self._unwritten_failures: list[tuple[str, Entry]] = []
        self._checked_sources: set[str | None] = set()
        self._checked_kinds: set[Hashable] = set()  # Of another version's entries.

    def spot_checks(self, keys: Sequence[Key], trials: Sequence[Trial]) -> list[SpotCheck]:
        """What must be confirmed before these trials, all of one source, are answered.

        Each check is given once. If any fails, call `start_over`.
        """
        checks = []
        if trials and (source := source_of(trials[0])) not in self._checked_sources:
            self._checked_sources.add(source)
            checks += self._extremes(source, n_columns=len(trials[0].subset))
        if not self._journal.unproven:
            return checks
        # Another version may have made other trials, so its entries are checked as they come up.
        met: dict[Hashable, list[SpotCheck]] = {}
        for key, trial in zip(keys, trials, strict=True):
            stored = self._unproven(key, trial)
            if stored and _kind_of(trial) not in self._checked_kinds:
                met.setdefault(_kind_of(trial), []).append(SpotCheck(trial, stored))
        self._checked_kinds.update(met)
        return checks + [each for some in met.values() for each in (some[0], *some[1:][-1:])]

    def start_over(self) -> None:
        self._journal.start_over()

    def _extremes(self, source: str | None, n_columns: int) -> list[SpotCheck]:
        """The stored trials that are likeliest to show a change, the most telling first."""
        entries = [entry for entry in self._journal.entries.values() if entry["source"] == source]
        worked = [entry for entry in entries if "failure" not in entry]
        chosen = [entry for entry in entries if "failure" in entry][:1]
        if worked:
            chosen[:0] = [
                max(worked, key=lambda entry: entry["size"]),
                max(worked, key=_score_in),
                min(worked, key=lambda entry: entry["size"]),
            ][: 1 if source else None]
        distinct = {id(entry): entry for entry in chosen}.values()
        return [SpotCheck(_to_trial(entry, n_columns), _to_outcome(entry)) for entry in distinct]

    def recall(self, key: Key, trial: Trial) -> Outcome | None:
        """The outcome that an earlier try kept for this trial, if there is one."""
        if entry := self._journal.recall(_journal_key(key, trial)):
            outcome = _to_outcome(entry)
        elif unproven := self._unproven(key, trial):
            outcome = unproven
            self._journal.n_recalled += 1
        else:
            return None
        self._note_success(trial, outcome)
        return outcome

    def _unproven(self, key: Key, trial: Trial) -> Outcome | None:
        """What another version of featwalk kept for this trial."""
        if not (entries := self._journal.unproven):
            return None
        if entry := entries.get(_journal_key(key, trial)):
            return _to_outcome(entry)
        if entry := entries.get(former_fit_key(trial, key.packed)):
            outcome = _to_outcome(entry)
            return replace(outcome, score=self._scale.score(1 - outcome.score))
        return None

    def keep(self, key: Key, trial: Trial, outcome: Outcome) -> None:
        """Add a new outcome to the journal."""
        journal_key = _journal_key(key, trial)
        entry = _to_entry(outcome) | _trial_fields(key, trial)
        self._note_success(trial, outcome)
        if outcome.failure and not self._any_succeeded:
            self._unwritten_failures.append((journal_key, entry))
        else:
            self._journal.write(journal_key, entry)

    def _note_success(self, trial: Trial, outcome: Outcome) -> None:
        """If the objective worked on this trial, write the failures that were held back."""
        if outcome.failure or not trial.is_evaluation:
            return
        self._any_succeeded = True
        for journal_key, entry in self._unwritten_failures:
            self._journal.write(journal_key, entry)
        self._unwritten_failures.clear()


def outcome_discrepancy(stored: Outcome, fresh: Outcome) -> float:
    """The largest relative difference between two outcomes of one trial."""
    first, second = (
        ([each.score], [each.early_score], [each.abandoned], each.parts, each.importances)
        for each in (stored, fresh)
    )
    pairs = zip(first, second, strict=True)
    return max(discrepancy(np.asarray(a, float), np.asarray(b, float)) for a, b in pairs)


def source_of(trial: Trial) -> str | None:
    """None for an evaluation, and otherwise the trial's model. Each is checked by itself."""
    return None if trial.is_evaluation else trial.model


def _kind_of(trial: Trial) -> Hashable:
    """Trials of one kind run the same code. A model of one column has no column to choose."""
    is_single = np.count_nonzero(trial.subset) == 1
    if trial.is_evaluation:
        return trial.with_parts, trial.cutoff is None, trial.effort == 1, is_single
    return trial.model, trial.with_importances, trial.fold is None, is_single


def _score_in(entry: Entry) -> float:
    score = float(from_text(entry["scores"])[0])
    return -math.inf if math.isnan(score) else score


def _trial_fields(key: Key, trial: Trial) -> Entry:
    """What it takes to make the trial again."""
    return {
        "subset": base64.b64encode(key.packed).decode(),
        "size": int(np.count_nonzero(trial.subset)),
        "source": source_of(trial),
        "settings": dict(zip(SETTINGS, _settings(trial), strict=True)),
    }


def _settings(trial: Trial) -> tuple[object, ...]:
    """The `SETTINGS` as plain Python values, so that equal ones are written alike."""
    return (
        float(trial.effort),
        int(trial.replicate),
        bool(trial.with_parts),
        bool(trial.with_importances),
        None if trial.fold is None else int(trial.fold),
        None if trial.cutoff is None else float(trial.cutoff),
    )


def _to_trial(entry: Entry, n_columns: int) -> Trial:
    subset = np.zeros(n_columns, bool)
    subset[unpack(base64.b64decode(entry["subset"]), n_columns)] = True
    return Trial(subset, model=entry["source"] or "objective", **entry["settings"])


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


def _journal_key(key: Key, trial: Trial) -> str:
    """A digest of the trial. Journals of format 1 fix what goes into that of an evaluation."""
    settings = _settings(trial) if trial.is_evaluation else (*_settings(trial), trial.model)
    return blake2b(repr(settings).encode() + key.packed, digest_size=16).hexdigest()
