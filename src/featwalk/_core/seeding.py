"""One seed for a run, and for everything random in it."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from featwalk._core.checks import InputError

LIMIT = 2**32


def resolve_seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbelow(LIMIT)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * LIMIT)
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < LIMIT:
        raise InputError(
            f"random_state (the seed) must be a whole number from 0 to {LIMIT - 1}, "
            f"not {random_state!r}."
        )
    return int(random_state)


def seed_splitter(splitter: Any, seed: int) -> None:
    """If it is a splitter that shuffles without a seed."""
    is_unseeded = hasattr(splitter, "split") and getattr(splitter, "random_state", 0) is None
    if is_unseeded and getattr(splitter, "shuffle", True):
        splitter.random_state = seed


def seeded(estimator: Any, seed: int) -> Any:
    """A copy in which no ``random_state`` is left unset."""
    model = clone(estimator)
    unset = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    for value in model.get_params().values():
        seed_splitter(value, seed)
    return model.set_params(**dict.fromkeys(unset, seed)) if unset else model
