"""The built-in random forest as an objective."""

from dataclasses import KW_ONLY, dataclass, replace

from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._utils.checks import check_count
from featwalk.extend._problem import Advising
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._forest.model import STANDARD_TREES, ForestModel
from featwalk.objectives._row_sample import MAX_ROWS, check_max_rows
from featwalk.objectives._scorer import ModelObjective, ModelScorer

# Prefixes of the metrics that prefer about the same subsets as the default score does. A search on
# the forest is guided by that score in their place. They see only its full-depth trees, whose
# variance a noise column lowers, so they would favour such a column.
FOLLOW_DEFAULT_SCORE = (
    "accuracy",
    "average_precision",
    "concordance_index",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "explained_variance",
    "neg_brier_score",
    "neg_log_loss",
    "neg_mean_absolute_error",
    "neg_mean_squared_error",
    "neg_median_absolute_error",
    "neg_root_mean_squared_error",
    "r2",
    "roc_auc",
)


@dataclass(eq=False, repr=False)
class Forest(ModelObjective, BaseEstimator):  # type: ignore[misc]
    """A compiled random forest, scored out of bag, or on folds if ``cv`` or ``groups`` is given.

    Parameters
    ----------
    n_trees : int, default=100
        Trees for a full score, in each fold if there are folds. At least 2. A search may ask
        for fewer while it explores.
    max_rows : int or None, default=30000
        On a taller table each forest learns from a sample of about this many rows, and is scored
        on no more. Rare classes get more than their share, and are weighted down. None uses all.

    Examples
    --------
    >>> from featwalk import SubsetSelector
    >>> from featwalk.objectives import Forest
    >>> SubsetSelector(Forest(n_trees=300))
    SubsetSelector(objective=Forest(n_trees=300))
    """

    n_trees: int = STANDARD_TREES
    _: KW_ONLY
    max_rows: int | None = MAX_ROWS

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        check_count("n_trees", self.n_trees, 2)
        check_max_rows(self.max_rows)
        model = ForestModel.of(data, config, self.n_trees, self.max_rows)
        scorer = ModelScorer.of(model, data, config)
        stands_in = scorer.metric.name.startswith(FOLLOW_DEFAULT_SCORE) and not scorer.is_by_loss
        advising = Advising(
            ranker="forest",
            ranker_agrees=scorer.is_by_loss or stands_in,
            proxy="forest",
            proxy_stands_in=stands_in,
            cost=model.cost,
        )
        return replace(scorer, advising=advising)
