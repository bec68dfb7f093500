"""Discretise columns against the classes, as Weka's evaluators do."""

from functools import partial

import numpy as np

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.task import SURVIVAL
from featwalk._stats.discrete import MAX_LEVELS, Discrete, class_variable, variables

# A missing cell is spread over the known levels, or is a separate level.
MISSING_OPTIONS = ("spread", "separate")


def by_mdl(data: Dataset, missing: str) -> Discrete:
    """Cut each numeric column by Fayyad and Irani's method. The target must be classes."""
    columns = variables(data, partial(find_cuts, data=data), MAX_LEVELS)
    targets = [class_variable(data.target)]
    return Discrete.of(columns, targets, data.weights, spreads_missing=missing == "spread")


def find_cuts(values: Floats, data: Dataset, as_published: bool = False) -> Floats:
    """Return a column's cuts in ascending order, each midway between two neighbouring values.

    Missing cells are left out. Weights are ignored: a heavy row is no more evidence than a light
    one, but would cause cuts in noise. The kernel `mdl_cuts` explains ``as_published``.
    """
    from featwalk._kernels.mdl import N_SCRATCH_ROWS, mdl_cuts

    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known])]
    ordered = values[order]
    labels = data.target.as_column()[order].astype(np.int64)
    scratch = np.empty((N_SCRATCH_ROWS, data.target.n_outputs))
    first_rows_above = np.empty(MAX_LEVELS - 1, np.int64)
    n_cuts = mdl_cuts(ordered, labels, as_published, scratch, first_rows_above)

    first_rows_above = np.sort(first_rows_above[:n_cuts])
    below = ordered[first_rows_above - 1]
    above = ordered[first_rows_above]
    midpoints = below / 2 + above / 2  # Their sum might overflow.
    # Between adjacent floats the midpoint can round up, and would then cut nothing.
    return np.where(midpoints < above, midpoints, below)


def require_one_target(data: Dataset, method: str, instead: str) -> None:
    """Refuse several targets for ``method``, and suggest the method ``instead``."""
    n_targets = len(data.target.parts)
    if n_targets > 1:
        raise InputError(
            f"{method!r} takes one target, but there are {n_targets}. Use {instead!r}."
        )


def require_classes(data: Dataset, method: str, instead: str) -> None:
    """Refuse a numeric target for ``method``, and suggest the method ``instead``."""
    if data.task == SURVIVAL:
        raise InputError(f"{method!r} needs classes, but the target is a time. Use {instead!r}.")
    if not data.target.is_categorical:
        raise InputError(
            f"{method!r} needs classes, but the target is numeric. Use {instead!r}, or cut the "
            "target into classes."
        )
