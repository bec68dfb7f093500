"""Gradient boosting by LightGBM: the objective, and the model that it fits."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._data.targets import Target
from featwalk._data.targets.classes import rows_per_rare_class
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import check_count, check_number
from featwalk.extend._model import ArrayPredictions, Fit, FitRequest, Model
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._per_target import BuiltInPerTarget
from featwalk.objectives._row_sample import MAX_ROWS, RowSampler, check_max_rows, is_uneven
from featwalk.objectives._scorer import ModelObjective, ModelScorer

# A table with at most this share of cells that are not zero is held sparse, however it came.
MAX_SPARSE_DENSITY = 0.1
MAX_EXPONENT = 990  # Of two, in a scaled cell. That is just under 1e300.


@dataclass(frozen=True)
class BoosterColumns:
    """Gives any rows of any columns, and copies the table only where that makes it smaller."""

    cells: Any  # A list of columns, or a CSC matrix.
    categorical: Mask
    # A power of two for each column, which changes no split. See `_scale`.
    scales: Floats

    @classmethod
    def of(cls, table: Table) -> Self:
        if table.is_sparse:
            cells = table.numbers.astype(float)
            for index in np.flatnonzero(table.categorical).tolist():
                stored = cells.data[cells.indptr[index] : cells.indptr[index + 1]]
                stored[:] = _category_codes(stored)
            scales = [_scale(stored) for stored in np.split(cells.data, cells.indptr[1:-1])]
        else:
            cells = list(table.numbers)
            for index in np.flatnonzero(table.categorical).tolist():
                cells[index] = _category_codes(table.column(index))
            scales = [_scale(column) for column in cells]
            if sum(map(np.count_nonzero, cells)) <= MAX_SPARSE_DENSITY * table.n_rows * len(cells):
                cells = _as_sparse(cells)
        return cls(cells, table.categorical, np.where(table.categorical, 1.0, scales))

    def matrix(self, rows: Indices, columns: Indices) -> Any:
        """As (row, column), dense or sparse."""
        if sparse.issparse(self.cells):
            matrix = sparse.csc_matrix(self.cells[:, columns][rows])
            matrix.data *= np.repeat(self.scales[columns], np.diff(matrix.indptr))
            return matrix
        by_column = np.array([self.cells[index][rows] for index in columns], float)
        by_column *= self.scales[columns, None]
        return by_column.T


def _scale(values: Floats) -> float:
    """Bring the smallest magnitude near 1, as far as the largest allows.

    LightGBM takes a magnitude under 1e-35 as zero, and one over 1e300 as 1e300. Going by the
    largest would let one no-data cell of -3.4e38 turn all the others into zeros.
    """
    magnitudes = np.abs(values, dtype=float)
    magnitudes = magnitudes[magnitudes > 0]
    if not len(magnitudes):
        return 1.0
    _, smallest = math.frexp(magnitudes.min())
    _, largest = math.frexp(magnitudes.max())
    return math.ldexp(1.0, min(-smallest, MAX_EXPONENT - largest, MAX_EXPONENT))


def _category_codes(values: Floats) -> Floats:
    """Number the categories from 1, but leave 0 and missing cells as they are."""
    codes = np.unique(values[values != 0], return_inverse=True)[1] + 1.0
    numbered = np.zeros(len(values))
    numbered[values != 0] = codes
    return np.where(np.isnan(values), np.nan, numbered)


def _as_sparse(columns: list[Floats]) -> Any:
    rows = [np.flatnonzero(column) for column in columns]
    values = [column[stored] for column, stored in zip(columns, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(
        (np.concatenate(values, dtype=float), np.concatenate(rows), starts),
        shape=(len(columns[0]), len(columns)),
    )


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

# Below full effort, fewer and smaller trees take longer steps on coarser bins.
MIN_TREES = 10
MAX_QUICK_LEARNING_RATE = 0.4  # Longer steps overshoot.
LEAST_LEAF_SHARE = 0.4  # Of the usual leaves. The effort is added to it.
MIN_QUICK_LEAVES = 7
QUICK_BINS = 63
QUICK_L2 = 1.0  # Keeps a long step finite in a leaf of one class.
# Where classes are rare, a leaf has so little curvature that long steps diverge even so. There are
# then more trees, which are held back further, and have a leaf for so many rows of a rare class.
RARE_TREE_FACTOR = 1.5
MAX_RARE_LEARNING_RATE = 0.3
RARE_L2 = 10.0
RARE_ROWS_PER_LEAF = 10
# Drawn at each node, so that a column cannot hide a correlated one. A draw for each tree is
# quicker, but so few trees then rank the columns worse.
ADVISOR_COLUMN_SHARE = 0.5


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
    def proxy(self) -> str:
        return "forest"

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
        n_trees = self._n_trees(request.effort, labels)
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

    def _n_trees(self, effort: float, labels: "_Labels") -> int:
        share = effort * (RARE_TREE_FACTOR if labels.rows_per_rare_class else 1)
        return min(self.n_trees, max(MIN_TREES, round(share * self.n_trees)))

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
            "force_row_wise": True,  # Or LightGBM chooses by the clock, and sums in another order.
            "metric": "none",
            "verbose": -1,
        }
        if n_trees < self.n_trees:
            parameters |= self._quick_parameters(request, n_trees, labels)
        return parameters

    def _quick_parameters(
        self, request: FitRequest, n_trees: int, labels: "_Labels"
    ) -> dict[str, Any]:
        longest_step, l2 = MAX_QUICK_LEARNING_RATE, QUICK_L2
        n_leaves = max(MIN_QUICK_LEAVES, round((LEAST_LEAF_SHARE + request.effort) * self.n_leaves))
        if n_rare := labels.rows_per_rare_class:
            longest_step, l2 = MAX_RARE_LEARNING_RATE, RARE_L2
            n_leaves = max(MIN_QUICK_LEAVES, round(n_rare / RARE_ROWS_PER_LEAF))
        step = min(self.learning_rate * self.n_trees / n_trees, longest_step)
        parameters = {
            "learning_rate": max(self.learning_rate, step),
            "num_leaves": min(self.n_leaves, n_leaves),
            "max_bin": QUICK_BINS,
            "lambda_l2": l2,
        }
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


MAX_LEAVES = 131_072  # LightGBM's own limit.
MIN_LEARNING_RATE = 1e-6
# Several targets get a booster each. Beyond this many they share so many boosters' trees.
FULL_BOOSTERS = 2


@dataclass(eq=False, repr=False)
class Boosting(ModelObjective, BaseEstimator):  # type: ignore[misc]
    """LightGBM, cross-validated. Choose it to deploy LightGBM, XGBoost or CatBoost.

    It takes categories, missing values and sparse input as they come. The defaults are
    LightGBM's. For any other setting, pass your own booster as the objective.

    Parameters
    ----------
    n_trees : int, default=100
        Boosting rounds for a full score. While a search explores, it may ask for fewer rounds
        with longer steps.
    learning_rate : float, default=0.1
        The share of each tree's correction that is applied. At most 1.
    n_leaves : int, default=31
        The most leaves in a tree. At least 2.
    max_rows : int or None, default=30000
        On a taller table each booster learns from a sample of about this many rows, and is scored
        on no more. Rare classes get more than their share, and are weighted down. None uses all.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import SubsetSelector
    >>> X = np.random.default_rng(0).normal(size=(500, 10))
    >>> y = X[:, 2] + np.abs(X[:, 7])
    >>> SubsetSelector("boosting", random_state=0).fit(X, y).get_support(indices=True)
    array([2, 7])
    """

    n_trees: int = STANDARD_TREES
    _: KW_ONLY
    learning_rate: float = STANDARD_LEARNING_RATE
    n_leaves: int = STANDARD_LEAVES
    max_rows: int | None = MAX_ROWS

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        """Check the settings, and return what scores subsets of this dataset."""
        check_count("n_trees", self.n_trees)
        check_number("learning_rate", self.learning_rate, MIN_LEARNING_RATE, 1)
        check_count("n_leaves", self.n_leaves, 2, MAX_LEAVES)
        check_max_rows(self.max_rows)
        model = BoostingModel.of(
            data,
            config,
            n_trees=int(self.n_trees),
            learning_rate=float(self.learning_rate),
            n_leaves=int(self.n_leaves),
            max_rows=self.max_rows,
        )
        parts = data.target.parts
        if len(parts) == 1:
            return ModelScorer.of(model, data, config)
        boosters: list[Model] = [replace(model, target=part) for part in parts]
        effort_share = min(1, FULL_BOOSTERS / len(parts))
        return ModelScorer.of(BuiltInPerTarget(boosters, data.target, effort_share), data, config)
