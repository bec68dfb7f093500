"""Look at the rows before a selection, and warn of those that would mislead it."""

from dataclasses import replace

import numpy as np

from featwalk._core.checks import listing
from featwalk._core.dataset import Dataset
from featwalk._core.doubts import warn
from featwalk._stats.copies import has_a_copy, has_many_copies, with_copies
from featwalk._stats.neighbours import neighbours_are_near_copies
from featwalk._stats.ranks import effective_rows

# Weights leave too few rows if the effective number is under both of these.
MIN_EFFECTIVE_ROWS = 50
MIN_EFFECTIVE_SHARE = 0.25


def screened(data: Dataset) -> Dataset:
    """Warn, and return the dataset with its ``copies`` set if they are many.

    A few are let be, since keeping them together would cost the forest its out-of-bag scores.
    """
    data = with_copies(data)
    warn_of_rows(data)
    return data if has_many_copies(data) else replace(data, copies=None)


def screened_for_tests(data: Dataset) -> Dataset:
    """As `screened`, for tests that count each row as evidence, and have no folds."""
    data = with_copies(data)
    if not has_many_copies(data):
        data = replace(data, copies=None)
    elif not _groups_hold_copies(data):
        counted_once = data.groups is None
        what = "Each counts with its copies as one." if counted_once else "Give them one group."
        warn("copies", f"{_about_copies(data)} {what}")
    if data.groups is None and neighbours_are_near_copies(data):
        warn(
            "time_order",
            "Neighbouring rows are near copies, as in a time series, so they are no fresh evidence "
            "and many discoveries may be false. Give long stretches of time as groups.",
        )
    return data


def _about_copies(data: Dataset) -> str:
    n_copied = 0 if data.copies is None else has_a_copy(data.copies).sum()
    return (
        f"{n_copied:,} of {data.n_rows:,} rows are copies or near copies of each other, as after a "
        "join or oversampling."
    )


def warn_of_rows(data: Dataset) -> None:
    """Warn of many copies, wild values in the target, and extreme weights."""
    if data.copies is not None and has_many_copies(data) and not _groups_hold_copies(data):
        warn(
            "copies",
            f"{_about_copies(data)} They were kept on one side of each fold. Oversample inside "
            "the model, if at all.",
        )
    wild = data.target.wild_rows()
    if len(wild):
        warn(
            "wild_value",
            f"The target is {listing(data.y[wild].tolist())} in row "
            f"{listing(data.given_rows[wild].tolist())} (counting from 0), far beyond all the "
            "others, and decides the squared error. Check it for a typo, or select on the "
            "target's logarithm.",
        )
    n_effective = effective_rows(data.weights)
    if n_effective < min(MIN_EFFECTIVE_ROWS, MIN_EFFECTIVE_SHARE * data.n_rows):
        warn(
            "extreme_weights",
            f"The weights leave an effective number of {n_effective:.0f} of the {data.n_rows:,} "
            f"rows, so scores rest on very few. Row {data.given_rows[data.weights.argmax()]} "
            "(counting from 0) is the heaviest. Cap the weights.",
        )


def _groups_hold_copies(data: Dataset) -> bool:
    """Whether the user's groups already keep each row together with its copies."""
    if data.groups is None or data.copies is None:
        return False
    pairs = np.unique(np.column_stack([data.copies, data.groups]), axis=0)
    return len(pairs) == len(np.unique(data.copies))
