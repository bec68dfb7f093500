"""LightGBM, set up to choose columns for a booster."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._core.targets import Target
from featwalk._core.targets.classes import rows_per_rare_class
from featwalk._models.base import Fit, FitRequest, Model
from featwalk._models.boosting.columns import BoosterColumns
from featwalk._models.predictions import ArrayPredictions
from featwalk._models.sampling import MAX_ROWS, RowSampler, is_uneven

# LightGBM's defaults.
STANDARD_TREES = 100
STANDARD_LEARNING_RATE = 0.1
STANDARD_LEAVES = 31
STANDARD_LEAF_ROWS = 20
STANDARD_GROUP_ROWS = 100  # On each side of a split on a category.
STANDARD_LEVEL_ROWS = 10  # A level with fewer rows is not split off.

# On fewer training rows than these, the limits above shrink with the rows, or no tree could split.
MIN_ROWS_FOR_STANDARD_LEAVES = 100
MIN_ROWS_FOR_STANDARD_CATEGORIES = 400

# Below full effort, fewer trees take longer steps on coarser bins.
MIN_TREES = 10
MAX_QUICK_LEARNING_RATE = 0.3  # Longer steps overshoot.
QUICK_BINS = 63
QUICK_L2 = 1.0  # Keeps a long step finite in a leaf of one class.
# Where classes are rare, a leaf has so little curvature that long steps diverge even so. The trees
# are then held back further, and have a leaf for so many rows of a rare class.
RARE_L2 = 10.0
RARE_ROWS_PER_LEAF = 10
MIN_RARE_LEAVES = 7
ADVISOR_COLUMN_SHARE = 0.5  # Drawn at each node, so that one of two twins cannot hide the other.


@dataclass(frozen=True)
class BoostingModel(Model):
    """Effort is a share of ``n_trees``, and importance is the total gain of a column's splits.

    At full effort it is LightGBM with its defaults, and with no randomness.
    """

    columns: BoosterColumns
    target: Target
    weights: Floats
    sampler: RowSampler
    n_trees: int
    learning_rate: float
    n_leaves: int
    seed: int

    is_noisy = True
    releases_gil = True

    @classmethod
    def of(
        cls,
        data: Dataset,
        config: ScoringConfig,
        n_trees: int = STANDARD_TREES,
        learning_rate: float = STANDARD_LEARNING_RATE,
        n_leaves: int = STANDARD_LEAVES,
        max_rows: int | None = MAX_ROWS,
    ) -> Self:
        _import_lightgbm()
        return cls(
            columns=BoosterColumns.of(data.table),
            target=data.target,
            weights=data.weights,
            sampler=RowSampler.of(data, max_rows, config.seed),
            n_trees=n_trees,
            learning_rate=learning_rate,
            n_leaves=n_leaves,
            seed=config.seed,
        )

    @property
    def is_made_of_trees(self) -> bool:
        return True

    def describe(self) -> str:
        return "LightGBM"

    def fit(self, request: FitRequest) -> Fit:
        train, test = self.sampler.draw(request.fold, request.replicate)
        train_weights = self.weights[train.rows] * train.factors
        columns = np.flatnonzero(request.subset)
        null_prediction = self.target.null_prediction(train.rows, train_weights)
        values = np.tile(null_prediction, (len(test.rows), 1))
        gains = np.zeros(len(columns))
        is_complete = True
        if len(columns) and not self.target.is_constant(train.rows):
            labels = _Labels.of(self.target, train.rows)
            booster, is_complete = self._train(request, labels, train.rows, train_weights)
            gains = booster.feature_importance("gain")
            if len(test.rows):
                matrix = self.columns.matrix(test.rows, columns)
                values = labels.as_predictions(booster.predict(matrix, num_threads=1))
        predictions = ArrayPredictions(
            target=self.target,
            rows=test.rows,
            weights=self.weights[test.rows] * test.factors,
            is_resampled=is_uneven(train, test),
            by_variant=values[None],
        )
        return Fit(
            test=predictions,
            train_rows=train.rows,
            train_weights=train_weights,
            importances=gains / (gains.sum() or 1.0) if request.with_importances else None,
            is_complete=is_complete,
        )

    def _train(
        self, request: FitRequest, labels: "_Labels", rows: Indices, weights: Floats
    ) -> tuple[Any, bool]:
        """Return the booster, and whether it got all its trees before the deadline."""
        lightgbm = _import_lightgbm()
        columns = np.flatnonzero(request.subset)
        n_trees = min(self.n_trees, max(MIN_TREES, round(request.effort * self.n_trees)))
        parameters = self._parameters(request, n_trees, labels) | labels.parameters
        dataset = lightgbm.Dataset(
            self.columns.matrix(rows, columns),
            labels.values,
            weight=weights / weights.mean(),
            categorical_feature=np.flatnonzero(self.columns.categorical[columns]).tolist(),
            params=parameters,
        )
        booster = lightgbm.Booster(parameters, dataset)
        for n_done in range(1, n_trees + 1):
            cannot_split = booster.update()
            if cannot_split:
                break
            if n_done < n_trees and request.deadline.passed:
                return booster, False
        return booster, True

    def _parameters(self, request: FitRequest, n_trees: int, labels: "_Labels") -> dict[str, Any]:
        n_train = len(request.fold.train)
        leaf_share = min(1, n_train / MIN_ROWS_FOR_STANDARD_LEAVES)
        category_share = min(1, n_train / MIN_ROWS_FOR_STANDARD_CATEGORIES)
        seeds = np.random.SeedSequence([self.seed, request.replicate])
        parameters = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "min_data_in_leaf": max(1, round(STANDARD_LEAF_ROWS * leaf_share)),
            "min_data_per_group": max(1, round(STANDARD_GROUP_ROWS * category_share)),
            "cat_smooth": STANDARD_LEVEL_ROWS * category_share,
            "seed": int(seeds.generate_state(1)[0] >> 1),
            "num_threads": 1,
            "force_col_wise": True,  # Or LightGBM chooses by the clock, and sums in another order.
            "metric": "none",
            "verbose": -1,
        }
        if n_trees < self.n_trees:
            longer_step = min(self.learning_rate * self.n_trees / n_trees, MAX_QUICK_LEARNING_RATE)
            parameters["learning_rate"] = max(self.learning_rate, longer_step)
            parameters["max_bin"] = QUICK_BINS
            parameters["lambda_l2"] = QUICK_L2
            if n_rare := labels.rows_per_rare_class:
                n_leaves = max(MIN_RARE_LEAVES, round(n_rare / RARE_ROWS_PER_LEAF))
                parameters["num_leaves"] = min(self.n_leaves, n_leaves)
                parameters["lambda_l2"] = RARE_L2
            if request.with_importances:
                parameters["feature_fraction_bynode"] = ADVISOR_COLUMN_SHARE
        return parameters


@dataclass(frozen=True)
class _Labels:
    """The training rows' target as LightGBM takes it, and the way back from its predictions."""

    values: Floats
    parameters: dict[str, Any]
    n_outputs: int
    classes: Indices | None = None  # The codes of those that the rows hold.
    mean: float = 0.0
    deviation: float = 1.0
    rows_per_rare_class: float | None = None

    @classmethod
    def of(cls, target: Target, rows: Indices) -> Self:
        y = target.as_column()[rows]
        if not target.is_categorical:
            # Standardised, because LightGBM holds them in single precision.
            mean = float(y.mean())
            deviation = float(y.std())
            parameters: dict[str, Any] = {"objective": "regression"}
            return cls((y - mean) / deviation, parameters, 1, mean=mean, deviation=deviation)
        classes, codes = np.unique(y.astype(np.intp), return_inverse=True)
        if len(classes) == 2:
            parameters = {"objective": "binary"}
        else:
            parameters = {"objective": "multiclass", "num_class": len(classes)}
        n_rare = rows_per_rare_class(codes)
        values = codes.astype(float)
        return cls(values, parameters, target.n_outputs, classes, rows_per_rare_class=n_rare)

    def as_predictions(self, predicted: Floats) -> Floats:
        if self.classes is None:
            return (self.mean + self.deviation * predicted)[:, None]
        if len(self.classes) == 2:
            predicted = np.column_stack([1 - predicted, predicted])
        probabilities = np.zeros((len(predicted), self.n_outputs))
        probabilities[:, self.classes] = predicted
        return probabilities


def _import_lightgbm() -> Any:
    """Only when it is first used, since it takes a second."""
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM could not be loaded. It needs OpenMP: `brew install libomp` on macOS, or "
            f"the package libgomp1 on Debian and Ubuntu. {error}"
        ) from error
    return lightgbm
