"""Outcomes by request, so that no work is done twice."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from featwalk._engine.history import pack
from featwalk.extend._trial import Outcome, Request, Trial


class Key(NamedTuple):
    """Everything that can change a request's outcome."""

    packed: bytes  # The subset.
    settings: Hashable  # How it is to be scored.
    cutoff: float | None  # Kept apart, because an outcome can serve other cutoffs than its own.


def request_key(request: Request) -> Key:
    settings: Hashable
    if isinstance(request, Trial):
        settings = (request.effort, request.replicate, request.with_parts)
        return Key(pack(request.subset), settings, request.cutoff)
    settings = (request.effort, request.replicate, request.advisor, request.fold)
    return Key(pack(request.subset), settings, None)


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
