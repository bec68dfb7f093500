"""Outcomes by trial, so that no work is done twice."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from featwalk._core.history import pack
from featwalk._core.trial import Outcome, Request, Trial


class Key(NamedTuple):
    """Everything that can change a trial's outcome, but for its cutoff."""

    packed: bytes
    how: Hashable


def request_key(request: Request) -> Key:
    how: Hashable
    if isinstance(request, Trial):
        how = (request.effort, request.replicate, request.with_parts)
    else:
        how = (request.effort, request.replicate, request.advisor, request.fold)
    return Key(pack(request.subset), how)


def without_noise_settings(trial: Trial) -> Trial:
    """For an objective that scores a subset the same every time, and always gives its parts."""
    if trial.effort == 1 and not trial.replicate and not trial.with_parts:
        return trial
    return replace(trial, effort=1.0, replicate=0, with_parts=False)


class Cache:
    def __init__(self) -> None:
        # Nested, so that a million keys need not each hold how they were scored.
        self._outcomes: dict[Hashable, dict[bytes, Outcome]] = defaultdict(dict)

    def get(self, key: Key, cutoff: float | None) -> Outcome | None:
        outcome = self._outcomes[key.how].get(key.packed)
        if outcome is None or not outcome.abandoned:
            return outcome
        # An abandoned outcome serves only a trial that would be abandoned too.
        return outcome if cutoff is not None and outcome.early_score < cutoff else None

    def put(self, key: Key, outcome: Outcome) -> None:
        self._outcomes[key.how][key.packed] = outcome
