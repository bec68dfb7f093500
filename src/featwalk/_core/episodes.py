"""The record of an agent's episodes, from which a learning curve is drawn."""

import math
from collections.abc import Sequence

import numpy as np

from featwalk._core.history import Columns

# One episode's numbers, by name.
EpisodeRow = dict[str, float]

NOT_STOPPED = -1  # In ``stopped_at``.
# The fields that every table of episodes has, even an empty one.
COMMON_FIELDS = ("episode", "steps", "reward", "loss", "n_evals")


def episode_row(
    *,
    steps: int,
    reward: float,
    loss: float,
    size: int,
    stopped_at: int | None = None,
    weight: float = 1.0,
    q_error: float | None = None,
) -> EpisodeRow:
    """A row with the fields that all our agents report. `SubsetSelector` says what each means."""
    row = {
        "steps": steps,
        "stopped_at": NOT_STOPPED if stopped_at is None else stopped_at,
        "weight": float(weight),
        "reward": float(reward),
        "loss": float(loss),
        "size": size,
    }
    return row if q_error is None else row | {"q_error": q_error}


def episode_table(rows: Sequence[EpisodeRow]) -> Columns:
    """An array for each field. It is NaN where an episode did not report that field."""
    fields = dict.fromkeys([*COMMON_FIELDS, *(field for row in rows for field in row)])
    return {field: np.array([row.get(field, math.nan) for row in rows]) for field in fields}
