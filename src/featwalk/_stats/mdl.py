"""Discretise columns against the classes, as Weka's evaluators do."""

from functools import partial

import numpy as np

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._stats.discrete import MAX_LEVELS, Discrete, class_variable, variables

MISSING_OPTIONS = ("spread", "separate")


def by_mdl(data: Dataset, missing: str) -> Discrete:
    columns = variables(data, partial(find_cuts, data=data), MAX_LEVELS)
    return Discrete.of(columns, class_variable(data), data.weights, missing == "spread")


def find_cuts(values: Floats, data: Dataset, as_published: bool = False) -> Floats:
    """Ascending midpoints between neighbouring values. Missing cells have no say.

    Nor have weights: a heavy row is no more evidence than a light one, but would cut noise.
    """
    from featwalk._kernels.mdl import mdl_cuts

    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known])]
    ordered, rows = values[order], np.empty(MAX_LEVELS - 1, np.int64)
    labels = data.target.as_column()[order].astype(np.int64)
    scratch = np.empty((3, data.target.n_outputs))
    n_cuts = mdl_cuts(ordered, labels, as_published, scratch, rows)
    rows = np.sort(rows[:n_cuts])
    below, above = ordered[rows - 1], ordered[rows]
    middles = below / 2 + above / 2
    return np.where(middles < above, middles, below)


def require_classes(data: Dataset, method: str, instead: str) -> None:
    if not data.target.is_categorical:
        raise InputError(
            f"{method!r} needs classes, but the target is numeric. Use {instead!r}, or cut the "
            "target into classes."
        )
