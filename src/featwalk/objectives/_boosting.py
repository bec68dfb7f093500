"""Gradient boosting by LightGBM as an objective."""

from dataclasses import KW_ONLY, dataclass, replace

from sklearn.base import BaseEstimator

from featwalk._core.checks import check_count, check_number
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._models.base import Model
from featwalk._models.boosting.model import (
    STANDARD_LEARNING_RATE,
    STANDARD_LEAVES,
    STANDARD_TREES,
    BoostingModel,
)
from featwalk._models.per_target import BuiltInPerTarget
from featwalk._models.sampling import MAX_ROWS, check_max_rows
from featwalk.objectives._scorer import ModelObjective, ModelScorer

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
