"""Outcomes by trial, so that no work is done twice."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from featwalk._engine.history import pack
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
