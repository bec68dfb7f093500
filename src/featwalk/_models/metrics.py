"""The metric that scores predictions: the target's default, or a scikit-learn scorer."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.doubts import warn
from featwalk._core.problem import Scale
from featwalk._core.targets import Target
from featwalk._core.targets.base import ALL_ROWS
from featwalk._core.targets.classes import PassthroughClassifier
from featwalk._models.ndcg import QueryNdcg, mean_ndcg

# Added where a metric takes a logarithm, as log loss and Poisson deviance do.
NEAR_ZERO = 1e-12


class WrongDirectionError(InputError):
    """The metric is lower for better, so a search would keep the worst columns."""


@dataclass(frozen=True)
class Metric:
    """The user's ``scoring``, set up for one dataset."""

    name: str
    scorer: Any  # Called as ``(estimator, X, y)``. None stands for the target's default metric.
    target: Target
    sample_weight: Floats | None
    queries: Floats | None = None  # Only for a ranker's default metric.

    @classmethod
    def of(cls, scoring: Any, data: Dataset) -> "Metric":
        target = data.target
        if scoring is None:
            scoring = target.default_scoring
        if scoring is None or (len(target.parts) > 1 and scoring == target.default_metric):
            return cls.of_losses(data)
        if isinstance(scoring, QueryNdcg):
            return cls(scoring.name, scoring, target, data.sample_weight, data.queries)
        if isinstance(scoring, str):
            return cls(scoring, target.scorer(scoring), target, data.sample_weight)
        if data.sample_weight is not None and not _takes_weights(scoring):
            raise InputError("sample_weight was given, so the scoring function must accept it.")
        return cls("score", scoring, target, data.sample_weight)

    @classmethod
    def of_losses(cls, data: Dataset) -> "Metric":
        return cls(data.target.default_metric, None, data.target, data.sample_weight)

    @property
    def is_default(self) -> bool:
        """Whether the score is minus the mean of the target's row losses."""
        return self.scorer is None

    @property
    def uses_variants(self) -> bool:
        """Whether it scores the model's variant of least loss. Any other scores the first."""
        return self.is_default or self.name == self.target.default_scoring

    def score(self, estimator: Any, X: Any, rows: Indices, weights: Floats | None = None) -> float:
        """Apply the scorer to these rows. ``weights`` take the place of their sample weights.

        An infinite score is as useless as none, so it becomes NaN.
        """
        if weights is None and self.sample_weight is not None:
            weights = self.sample_weight[rows]
        options = {} if weights is None else {"sample_weight": weights}
        y = self.target.y[rows]
        if self.queries is not None:
            row_weights = np.ones(len(rows)) if weights is None else weights
            return mean_ndcg(y, estimator.predict(X), self.queries[rows], row_weights)
        try:
            score = self.scorer(estimator, X, y, **options)
        except ValueError:
            if not (self.target.is_categorical and hasattr(estimator, "predict_proba")):
                raise
            present = np.unique(y)
            if np.array_equal(present, estimator.classes_):
                raise
            if len(present) < 2:
                return np.nan
            # Log loss and AUC want a probability for each class in y, and for no other.
            same_class = estimator.classes_[:, None] == present
            probabilities = estimator.predict_proba(X) @ same_class + NEAR_ZERO
            probabilities /= probabilities.sum(axis=1)[:, None]
            score = self.scorer(PassthroughClassifier(present), probabilities, y, **options)
        return float(score) if np.isfinite(score) else np.nan

    def score_predictions(
        self, predictions: Floats, rows: Indices, weights: Floats | None = None
    ) -> float:
        """As `score`, for predictions that are already made."""
        direct = self.target.direct_metric(self.name)
        if direct is None:
            return self.score(self.target.passthrough_estimator(), predictions, rows, weights)
        if weights is None and self.sample_weight is not None:
            weights = self.sample_weight[rows]
        return direct(predictions, rows, weights)

    def scale(self, weights: Floats) -> Scale:
        """The scores of the null model and of the truth, on all the rows."""
        target = self.target
        if self.is_default:
            return Scale(null=-target.null_loss(weights), perfect=0.0)
        rows = np.arange(len(weights))
        null = np.tile(target.null_prediction(ALL_ROWS, weights), (len(rows), 1))
        truth = target.best_predictions()
        perfect = truth + NEAR_ZERO * (null - truth)
        with warnings.catch_warnings(action="ignore"):
            scale = Scale(self.score_predictions(null, rows), self.score_predictions(perfect, rows))
        if scale.perfect < scale.null and not np.isclose(scale.perfect, scale.null, atol=NEAR_ZERO):
            raise WrongDirectionError(
                f"scoring points in the wrong direction: it gives a perfect prediction "
                f"{scale.perfect:.3g} and a constant one {scale.null:.3g}, but higher must be "
                "better. For a loss, use make_scorer(..., greater_is_better=False) or a name such "
                "as 'neg_mean_absolute_error'; for a score, leave greater_is_better at True."
            )
        return scale if scale.perfect > scale.null else unknown_scale()


def unknown_scale() -> Scale:
    """Warn that the metric's range could not be measured, and assume one."""
    warn(
        "unknown_scale",
        "scoring cannot tell a constant prediction from a perfect one, so a difference of 1 is "
        "taken as its full range. Scale the metric or size_penalty to suit.",
    )
    return Scale(null=0.0, perfect=1.0)


def _takes_weights(scorer: Any) -> bool:
    return any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(scorer).parameters.values()
    )
