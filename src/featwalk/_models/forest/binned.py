"""The dataset as the forest's kernel reads it: binned once, and shared by every fit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats
from featwalk._core.dataset import Dataset
from featwalk._core.targets.classes import brier_factor
from featwalk._kernels.layout import BinnedColumns, EncodedTarget
from featwalk._stats.binning import bin_table

# Predictions move this share of the way to the mean, since Poisson deviance refuses a zero.
SHRINKAGE = 1e-9


@dataclass(frozen=True)
class BinnedData:
    """Binned columns, and the target as class codes or as a standardised number."""

    columns: BinnedColumns
    target: EncodedTarget
    mean: float = 0.0  # Of a numeric target.
    deviation: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> "BinnedData":
        columns = bin_table(data.table)
        weights = data.weights
        strata = data.target.strata.astype(np.uint32)
        if data.target.is_categorical:
            unused = np.empty(0)
            target = EncodedTarget(data.target.n_outputs, strata, unused, unused, weights)
            return cls(columns, target)
        y = data.target.as_column()
        mean = float(np.average(y, weights=weights))
        deviation = math.sqrt(np.average((y - mean) ** 2, weights=weights))
        standardised = (y - mean) / deviation
        ranks = rankdata(standardised) / data.n_rows
        return cls(columns, EncodedTarget(0, strata, standardised, ranks, weights), mean, deviation)

    @property
    def loss_unit(self) -> float:
        """The factor from the kernel's squared loss to the target's own."""
        return brier_factor(self.target.n_classes) * self.deviation**2

    def in_target_units(self, predictions: Floats) -> Floats:
        if self.target.n_classes:
            return predictions
        return self.mean + self.deviation * (1 - SHRINKAGE) * predictions
