"""The dataset as the forest's kernel reads it: binned once, and shared by every fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats
from featwalk._core.dataset import Dataset
from featwalk._core.targets.classes import brier_factor
from featwalk._core.task import CLASSIFICATION
from featwalk._kernels.layout import BinnedColumns, EncodedTarget
from featwalk._stats.binning import bin_table

# Predictions move this share of the way to the mean, since Poisson deviance refuses a zero.
SHRINKAGE = 1e-9
# Classes are *rare* if those outside the commonest have, on average, under this share of the rows.
RARE_SHARE = 0.125


@dataclass(frozen=True)
class BinnedData:
    """Binned columns, and the target as class codes, a standardised number or vectors."""

    columns: BinnedColumns
    target: EncodedTarget
    mean: float = 0.0  # Of a numeric target.
    deviation: float = 1.0
    has_labels: bool = False  # Whether the task is to classify, by one label or by several.

    @classmethod
    def of(cls, data: Dataset) -> "BinnedData":
        columns = bin_table(data.table)
        weights = data.weights
        has_labels = data.task == CLASSIFICATION
        target = EncodedTarget(
            n_classes=0,
            label=data.target.strata.astype(np.uint32),
            value=np.empty(0),
            vectors=np.empty((0, 0)),
            rank=np.empty((0, 0)),
            weight=weights,
        )
        if data.target.is_categorical:
            return cls(columns, target._replace(n_classes=data.target.n_outputs), has_labels=True)
        truth = np.ascontiguousarray(data.target.truth())
        if truth.shape[1] > 1:  # They are scaled already.
            target = target._replace(vectors=truth, rank=_scaled_ranks(truth))
            return cls(columns, target, has_labels=has_labels)
        y = truth[:, 0]
        mean = float(np.average(y, weights=weights))
        deviation = math.sqrt(np.average((y - mean) ** 2, weights=weights))
        standardised = (y - mean) / deviation
        target = target._replace(value=standardised, rank=_scaled_ranks(standardised[:, None]))
        return cls(columns, target, mean, deviation)

    @cached_property
    def rows_per_rare_class(self) -> float:
        """The mean number of rows in a class other than the commonest."""
        counts = np.bincount(self.target.label)
        return float(counts.sum() - counts.max()) / max(self.target.n_classes - 1, 1)

    @property
    def has_rare_classes(self) -> bool:
        n_rows = len(self.target.label)
        return bool(self.target.n_classes) and 0 < self.rows_per_rare_class < RARE_SHARE * n_rows

    @property
    def loss_unit(self) -> float:
        """The factor from the kernel's squared loss to the target's own."""
        return brier_factor(self.target.n_classes) * self.deviation**2

    def in_target_units(self, predictions: Floats) -> Floats:
        if self.target.n_classes:
            return predictions
        return self.mean + self.deviation * (1 - SHRINKAGE) * predictions


def _scaled_ranks(values: Floats) -> Floats:
    return np.ascontiguousarray(rankdata(values, axis=0) / len(values))
