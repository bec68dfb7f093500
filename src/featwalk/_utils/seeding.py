"""One seed for a run, and for everything random in it."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np

from featwalk._utils.checks import InputError
from featwalk._utils.estimators import unfitted_copy

N_SEEDS = 2**32  # scikit-learn takes the seeds below this.


def resolve_seed(random_state: Any) -> int:
    """Turn a ``random_state`` parameter into a whole number that repeats the run."""
    if random_state is None:
        return secrets.randbelow(N_SEEDS)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * N_SEEDS)
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < N_SEEDS:
        raise InputError(
            f"random_state (the seed) must be a whole number from 0 to {N_SEEDS - 1}, "
            f"not {random_state!r}."
        )
    return int(random_state)


def seed_splitter(splitter: Any, seed: int) -> None:
    """Give the seed, in place, to a splitter that shuffles without one. Leave anything else."""
    if not hasattr(splitter, "split") or not hasattr(splitter, "random_state"):
        return
    # ShuffleSplit and its kin always shuffle, and have no such attribute.
    if splitter.random_state is None and getattr(splitter, "shuffle", True):
        splitter.random_state = seed


def seeded(estimator: Any, seed: int) -> Any:
    """Clone the estimator, and give the seed to every ``random_state`` in it that is None."""
    model = unfitted_copy(estimator)
    seeds = {}
    for name, value in model.get_params().items():
        seed_splitter(value, seed)
        if value is None and name.split("__")[-1] == "random_state":
            seeds[name] = seed
    return model.set_params(**seeds) if seeds else model
