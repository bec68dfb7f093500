"""What the filters share. A filter is an objective that fits no model."""

from collections.abc import Sequence

import numpy as np

from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError
from featwalk.extend._trial import Trial

# Three subsets that each change another column are enough to outvote every change.
N_VOTING_TRIALS = 3


def common_subset(trials: Sequence[Trial]) -> Mask:
    """Guess, by majority, the subset from which a batch's trials each differ by one column.

    A filter measures that subset once and then only each difference. A wrong guess costs time, but
    changes no score.
    """
    voters = [trial.subset for trial in trials[:N_VOTING_TRIALS]]
    votes = np.sum(voters, axis=0)
    return np.asarray(2 * votes > len(voters))


def refuse_scoring(name: str, scoring: object) -> None:
    """Raise an InputError if the user gave a metric to the filter of this name."""
    if scoring is not None:
        raise InputError(
            f"The objective {name!r} makes no predictions, so scoring={scoring!r} has no meaning "
            "for it. Leave scoring out, or use 'forest' or an estimator."
        )
