"""Outcomes by trial, so that no work is done twice."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from featwalk._core.trial import Outcome, Trial


def trial_key(trial: Trial) -> Hashable:
    """Everything that can change a trial's outcome, but for its cutoff."""
    how = (trial.effort, trial.replicate, trial.with_parts, trial.by_advisor, trial.fold)
    return np.packbits(trial.subset).tobytes(), how


def without_noise_settings(trial: Trial) -> Trial:
    """For an objective that scores a subset the same every time."""
    return replace(trial, effort=1.0, replicate=0, with_parts=True)


class Cache:
    def __init__(self) -> None:
        self._outcomes: dict[Hashable, Outcome] = {}

    def get(self, trial: Trial) -> Outcome | None:
        outcome = self._outcomes.get(trial_key(trial))
        if outcome is None or not outcome.abandoned:
            return outcome
        # An abandoned outcome serves only a trial that would be abandoned too.
        return outcome if trial.cutoff is not None and outcome.early_score < trial.cutoff else None

    def put(self, trial: Trial, outcome: Outcome) -> None:
        self._outcomes[trial_key(trial)] = outcome
