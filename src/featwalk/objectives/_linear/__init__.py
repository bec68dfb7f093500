"""Ridge or logistic regression as an objective."""

from dataclasses import KW_ONLY, dataclass, replace

from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._utils.checks import check_number
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._row_sample import MAX_ROWS, check_max_rows
from featwalk.objectives._scorer import ModelObjective, ModelScorer

MIN_ALPHA = 1e-6  # Some penalty is needed, since a category's terms always sum to 1.


@dataclass(eq=False, repr=False)
class Linear(ModelObjective, BaseEstimator):  # type: ignore[misc]
    """Ridge regression for numbers, or logistic regression for classes, cross-validated.

    Numbers are standardised, and a missing one becomes its column's mean. So does an outlier
    such as -9999, unless the target is extreme on its row too. A category is one-hot encoded, and
    is kept or dropped whole.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The penalty on the squared coefficients: ``Ridge``'s ``alpha``, or one over
        ``LogisticRegression``'s ``C``. For numbers, "auto" chooses from 0.1 to 10,000 in each fit,
        by the leave-one-out error, as ``RidgeCV`` does. For classes it is 1.
    max_rows : int or None, default=30000
        On a taller table each fit learns from a sample of about this many rows, and is scored on
        no more. Rare classes get more than their share, and are weighted down. None uses all.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import SubsetSelector
    >>> X = np.random.default_rng(0).normal(size=(500, 10))
    >>> y = X[:, 2] - X[:, 7]
    >>> SubsetSelector("linear", random_state=0).fit(X, y).get_support(indices=True)
    array([2, 7])
    """

    alpha: float | str = "auto"
    _: KW_ONLY
    max_rows: int | None = MAX_ROWS

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        """Check the settings, and return what scores subsets of this dataset."""
        check_max_rows(self.max_rows)
        penalty = None
        if not (isinstance(self.alpha, str) and self.alpha == "auto"):
            check_number("alpha (if not 'auto')", self.alpha, MIN_ALPHA)
            penalty = float(self.alpha)
        model = LinearModel.of(data, config, penalty, self.max_rows)
        scorer = ModelScorer.of(model, data, config)
        # As its own proxy it scores subsets beyond the limits, but is no cheaper.
        return replace(scorer, advising=replace(scorer.advising, proxy="linear"))
