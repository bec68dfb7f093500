"""What the objectives that fit no model have in common."""

from collections.abc import Sequence

import numpy as np

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._core.trial import Trial

SAMPLED_TRIALS = 3


def common_ground(trials: Sequence[Trial]) -> Mask:
    """The subset that a batch of one-column changes started from. It affects only the speed."""
    sample = [trial.subset for trial in trials[:SAMPLED_TRIALS]]
    return np.asarray(2 * np.sum(sample, axis=0) > len(sample))


def refuse_scoring(name: str, scoring: object) -> None:
    if scoring is not None:
        raise InputError(
            f"The objective {name!r} makes no predictions, so scoring={scoring!r} has no meaning "
            "for it. Leave scoring out, or use 'forest' or an estimator."
        )
