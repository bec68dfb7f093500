"""The dataset as the forest's kernel reads it: binned once, and shared by every fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats
from featwalk._core.dataset import Dataset
from featwalk._core.targets.classes import brier_factor, rows_per_rare_class
from featwalk._core.task import CLASSIFICATION
from featwalk._kernels.layout import BinnedColumns, EncodedTarget
from featwalk._stats.binning import bin_table

# Predictions move this share of the way to the mean, since Poisson deviance refuses a zero.
SHRINKAGE = 1e-9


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
    def rows_per_rare_class(self) -> float | None:
        """None unless the target has rare classes."""
        return rows_per_rare_class(self.target.label) if self.target.n_classes else None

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
