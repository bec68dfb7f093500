"""The metric that scores predictions: the target's default, or a scikit-learn scorer."""

import inspect
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context, metrics
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.fit_params import FitParams, metadata_requests, requested_by
from featwalk._data.targets import Target
from featwalk._data.targets.base import ALL_ROWS, REGRESSION
from featwalk._data.targets.classes import PassthroughClassifier
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, warn
from featwalk.extend._problem import Scale
from featwalk.objectives._losses import LossScorer, Tweedie, as_columns
from featwalk.objectives._null_model import NullModel, Verbatim, WithOffset


@dataclass(frozen=True)
class QueryNdcg:
    """Stands for `mean_ndcg` as a run's ``scoring``. A scikit-learn scorer is told no queries."""

    name = "ndcg"


def mean_ndcg(relevances: Floats, scores: Floats, queries: Floats, weights: Floats) -> float:
    """The mean of scikit-learn's ``ndcg_score`` over the queries, all computed at once.

    A query counts by the mean weight of its rows. One without a relevant row is left out.
    """
    _, query_of_row, sizes = np.unique(queries, return_inverse=True, return_counts=True)
    gained = _discounted_gains(relevances, scores, query_of_row)
    ideal = _discounted_gains(relevances, relevances, query_of_row)
    counts = ideal > 0
    if not counts.any():
        return np.nan
    query_weights = np.bincount(query_of_row, weights) / sizes
    return float(np.average(gained[counts] / ideal[counts], weights=query_weights[counts]))


def _discounted_gains(relevances: Floats, scores: Floats, query_of_row: Indices) -> Floats:
    """For each query. Rows with equal scores share their places, so row order gives no credit."""
    order = np.lexsort((-scores, query_of_row))
    query = query_of_row[order]
    place = np.arange(len(query)) - np.searchsorted(query, query)
    starts_tie = np.append(True, (np.diff(query) != 0) | (np.diff(scores[order]) != 0))
    tie = np.cumsum(starts_tie) - 1
    discounts = np.bincount(tie, 1 / np.log2(place + 2)) / np.bincount(tie)
    return np.asarray(np.bincount(query, relevances[order] * discounts[tie]), float)


# Added where a metric takes a logarithm, as log loss and Poisson deviance do.
NEAR_ZERO = 1e-12
WEIGHTS = "sample_weight"
# Scorers that take the logarithm of a predicted number, or of one more than it.
DEVIANCES = re.compile(r"make_scorer\((mean_(poisson|gamma)_deviance|\w+tweedie.*power=[1-9])")
LOG_ERRORS = re.compile(r"make_scorer\(\w*mean_squared_log_error")
# The floors that are tried under such predictions, as shares of the target's mean.
FLOOR_SHARES = np.append(NEAR_ZERO, np.geomspace(1e-3, 1, 19))
LOW_SHARE = 0.01  # A built-in model's predictions get a floor if one is under this share.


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
    metadata: FitParams = field(default_factory=FitParams)  # By the scorer's names for it.
    null_model: NullModel | None = None  # The user's model's, if it is not the target's constant.

    @classmethod
    def of(cls, scoring: Any, data: Dataset) -> "Metric":
        target = data.target
        if scoring is None:
            scoring = target.default_scoring
        if scoring is None or (len(target.parts) > 1 and scoring == target.default_metric):
            return cls.of_losses(data)
        if isinstance(scoring, QueryNdcg):
            return cls(scoring.name, scoring, target, data.sample_weight, data.queries)
        if isinstance(scoring, LossScorer):
            return cls(scoring.name, scoring, target, data.sample_weight)
        if isinstance(scoring, str):
            return cls(scoring, target.scorer(scoring), target, data.sample_weight)
        weights = data.sample_weight
        if metadata_requests(scoring, "score").get(WEIGHTS) not in (None, True, WEIGHTS):
            weights = None  # It asked for other weights, or for none.
        if weights is not None and not _takes_weights(scoring):
            raise InputError("sample_weight was given, so the scoring function must accept it.")
        return cls("score", scoring, target, weights, metadata=_metadata_for(scoring, data))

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
        return self.is_default or self.name == self.target.default_scoring or self.takes_logarithm

    @cached_property
    def takes_logarithm(self) -> bool:
        """Whether it is a deviance or a logarithmic error, which a low prediction would break."""
        is_such = any(pattern.match(repr(self.scorer)) for pattern in (DEVIANCES, LOG_ERRORS))
        return is_such and self.target.task == REGRESSION

    def score(self, estimator: Any, X: Any, rows: Indices, weights: Floats | None = None) -> float:
        """Apply the scorer to these rows. ``weights`` take the place of their sample weights.

        An infinite score is as useless as none, so it becomes NaN.
        """
        if weights is not None and not self._heeds_weights:
            places = _repeated_places(weights)
            return self.score(estimator, _safe_indexing(X, places), rows[places])
        if weights is None and self.sample_weight is not None:
            weights = self.sample_weight[rows]
        if isinstance(estimator, WithOffset):
            estimator = estimator.on(rows)
        y = self.target.y[rows]
        if self.takes_logarithm:
            estimator, X = Verbatim(), self._floored(estimator, X, y, weights)
        if self.queries is not None:
            row_weights = np.ones(len(rows)) if weights is None else weights
            return mean_ndcg(y, estimator.predict(X), self.queries[rows], row_weights)
        try:
            score = self._call_scorer(estimator, X, rows, weights)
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
            score = self._call_scorer(PassthroughClassifier(present), probabilities, rows, weights)
        return float(score) if np.isfinite(score) else np.nan

    def _call_scorer(self, estimator: Any, X: Any, rows: Indices, weights: Floats | None) -> Any:
        options = {} if weights is None else {WEIGHTS: weights}
        if not self.metadata:
            return self.scorer(estimator, X, self.target.y[rows], **options)
        options |= self.metadata.take(rows).as_arguments()
        with config_context(enable_metadata_routing=True):  # The setting is local to a thread.
            return self.scorer(estimator, X, self.target.y[rows], **options)

    @cached_property
    def _heeds_weights(self) -> bool:
        """Whether weights are known to count. A function may take them, and then ignore them."""
        own_names = (self.target.default_scoring, self.target.default_metric)
        if self.sample_weight is not None or self.name in own_names:
            return True
        if isinstance(self.scorer, LossScorer | QueryNdcg):
            return True
        # A scorer's repr is the only public view of its metric.
        match = re.match(r"make_scorer\((\w+)", repr(self.scorer))
        function = getattr(metrics, match[1], None) if match else None
        has_own_weights = WEIGHTS in self.metadata.by_row
        return callable(function) and _takes_weights(function) and not has_own_weights

    def _floored(self, estimator: Any, X: Any, y: Floats, weights: Floats | None) -> Floats:
        """The predictions, raised to a floor if some are too low for a logarithm.

        Under a fixed floor the few lowest rows would decide the score, and would favour a model
        that is too weak to predict anything low. So the floor is the one that fits best.
        """
        predicted = as_columns(estimator.predict(X))
        means = as_columns(self.target.y).mean(axis=0)
        limits = -1.0 if LOG_ERRORS.match(repr(self.scorer)) else 0.0
        if isinstance(estimator, type(self.target.passthrough_estimator())):
            limits = LOW_SHARE * means
        is_low = (predicted.min(axis=0) <= limits) & (means > 0)
        if not is_low.any():
            return predicted
        floors = FLOOR_SHARES[:, None] * means
        counts = np.maximum(as_columns(y), 0)
        deviances = [
            np.average(Tweedie(1.0).values(counts, np.maximum(predicted, floor)), 0, weights)
            for floor in floors
        ]
        best = FLOOR_SHARES[np.argmin(deviances, axis=0)] * means
        return np.where(is_low, np.maximum(predicted, best), predicted)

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
        if self.is_default and self.null_model is not None:
            losses = target.row_losses(self.null_model.fitted)
            return Scale(null=-float(np.average(losses, weights=weights)), perfect=0.0)
        if self.is_default:
            return Scale(null=-target.null_loss(weights), perfect=0.0)
        rows = np.arange(len(weights))
        null = np.tile(target.null_prediction(ALL_ROWS, weights), (len(rows), 1))
        truth = target.best_predictions()
        perfect = truth + NEAR_ZERO * (null - truth)
        with warnings.catch_warnings(action="ignore"):
            scale = Scale(self.score_predictions(null, rows), self.score_predictions(perfect, rows))
            if (own := self.null_model) is not None:
                scale = scale._replace(
                    null=self.score(own.passthrough_estimator(), own.fitted, rows)
                )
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


def _metadata_for(scorer: Any, data: Dataset) -> FitParams:
    """What the scorer requests by scikit-learn's metadata routing."""
    by_row = {"groups": data.groups, **data.fit_params.by_row}

    def picked(given: dict[str, Any]) -> dict[str, Any]:
        requested = requested_by(scorer, "score").items()
        return {name: given[key] for name, key in requested if given.get(key) is not None}

    return FitParams(picked(by_row), picked(data.fit_params.others))


def _repeated_places(weights: Floats) -> Indices:
    """Each row as often as its weight says, which undoes an uneven sample for any scorer."""
    ends = np.round(np.cumsum(weights / weights.min())).astype(np.intp)
    return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))


def _takes_weights(scorer: Any) -> bool:
    return any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(scorer).parameters.values()
    )
