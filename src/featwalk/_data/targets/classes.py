"""The target of a classification."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from featwalk._data.targets.base import (
    ALL_ROWS,
    CALIBRATED_LOG_LOSS,
    CLASSIFICATION,
    MAX_WHOLE_NUMBER_CLASSES,
    DirectMetric,
    Rows,
    Target,
)
from featwalk._data.targets.calibration import (
    CalibratedScorer,
    calibrated_score,
)
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, listing, warn

MAX_CLASSES = 1000
RARE_CLASS_ROWS = 5  # A class with fewer rows than this cannot be in each of five folds.
RARE_SHARE = 0.125  # Of the rows. Trees are held back where the usual class has less.

# scikit-learn's scorers of these names take the label 1 as positive, and fail where there is none.
_NEED_POSITIVE_LABEL: dict[str, tuple[Any, dict[str, Any]]] = {
    "f1": (metrics.f1_score, {}),
    "precision": (metrics.precision_score, {}),
    "recall": (metrics.recall_score, {}),
    "jaccard": (metrics.jaccard_score, {}),
    "average_precision": (
        metrics.average_precision_score,
        {"response_method": ("decision_function", "predict_proba")},
    ),
}
# Scoring names for two classes, and their counterparts for more.
_MULTICLASS_COUNTERPART = {
    "f1": "f1_macro",
    "precision": "precision_macro",
    "recall": "recall_macro",
    "jaccard": "jaccard_macro",
    "roc_auc": "roc_auc_ovr",
}


@dataclass(frozen=True)
class Classes(Target):
    """A prediction is a probability for each class.

    Its row loss is the Brier score, by which the forest grows. Subsets are scored by the
    calibrated log loss.
    """

    classes: NDArray[Any]  # The distinct labels, sorted.
    codes: Indices  # Each row's place in ``classes``.

    task = CLASSIFICATION
    default_metric = "neg_brier_score"
    default_scoring = CALIBRATED_LOG_LOSS
    plain_metric = "accuracy"
    is_categorical = True

    @classmethod
    def of(cls, y: NDArray[Any], called: str) -> Self:
        """Check values of which none is missing. Messages speak of them as ``called``."""
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > min(MAX_CLASSES, max(MAX_WHOLE_NUMBER_CLASSES, len(y) / 2)):
            raise InputError(
                f"{called} has {len(classes):,} classes in {len(y):,} rows; the limit is "
                f"{MAX_CLASSES}, and two rows a class on average. If it is a quantity, "
                "use regression."
            )
        if len(classes) > 1 and classes.dtype.kind == "f" and (classes % 1).any():
            raise InputError(
                f"{called} holds fractions, which cannot be class labels. "
                "Use regression, or convert the labels to text."
            )
        _warn_of_rare_classes(classes, codes, called)
        return cls(y, classes, codes)

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows], codes=self.codes[rows])

    def with_labels(self, y: NDArray[Any]) -> Self:
        """The target of other rows, whose labels are all among these classes."""
        return replace(self, y=y, codes=np.searchsorted(self.classes, y))

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def strata(self) -> Indices:
        return self.codes

    @property
    def familiar_metrics(self) -> list[str]:
        # AUC comes first, because accuracy would hide a rare class.
        return ["AUC", "accuracy"] if self.n_outputs == 2 else ["accuracy"]

    def describe(self) -> str:
        return f"{self.task} with {self.n_outputs} classes"

    def n_informative_rows(self, rows: Rows) -> int:
        counts = np.bincount(self.codes[rows])
        return int(counts.sum() - counts.max())

    def as_column(self) -> Floats:
        return self.codes.astype(float)

    def truth(self, rows: Rows = ALL_ROWS) -> Floats:
        return np.asarray(self.codes[rows, None] == np.arange(self.n_outputs), float)

    def null_prediction(self, rows: Rows, weights: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes[rows], weights, self.n_outputs) / weights.sum())

    def row_losses(self, predictions: Floats, rows: Rows = ALL_ROWS) -> Floats:
        # Expanded, so that a tall table with many classes needs no array of the truth.
        codes = self.codes[rows]
        by_row = np.broadcast_to(predictions, (len(codes), self.n_outputs))
        of_true_class = by_row[np.arange(len(codes)), codes]
        squared_distances = 1 - 2 * of_true_class + (predictions**2).sum(axis=-1)
        return np.asarray(brier_factor(self.n_outputs) * squared_distances)

    def scorer(self, name: str) -> Any:
        """Among two classes without a 1, the later one is positive."""
        if name == CALIBRATED_LOG_LOSS:
            return CalibratedScorer(self)
        if name == self.default_metric:
            return BrierScorer(self)
        labels = self.classes.tolist()
        if len(labels) == 2 and name in _NEED_POSITIVE_LABEL:
            function, options = _NEED_POSITIVE_LABEL[name]
            positive = 1 if 1 in labels else labels[1]
            return metrics.make_scorer(function, pos_label=positive, **options)
        if len(labels) > 2 and name in _MULTICLASS_COUNTERPART:
            raise InputError(
                f"scoring={name!r} is for two classes, but the target has {len(labels)}. "
                f"Use {_MULTICLASS_COUNTERPART[name]!r}."
            )
        return super().scorer(name)

    def direct_metric(self, name: str) -> DirectMetric | None:
        """scikit-learn's checks of its input take longer than a small forest does to grow."""
        if name == CALIBRATED_LOG_LOSS:
            return partial(calibrated_score, self)
        if name == "roc_auc" and len(self.classes) == 2:
            return self._auc
        if name == self.default_metric:
            return self._neg_brier_score
        return self._accuracy if name == "accuracy" else None

    def _auc(self, predictions: Floats, rows: Indices, weights: Floats | None) -> float:
        """The chance that a positive row ranks above a negative one. A tie counts half."""
        ranks = np.unique(predictions[:, 1], return_inverse=True)[1]
        weights = np.ones(len(rows)) if weights is None else weights
        negatives, positives = (
            np.bincount(ranks, weights * (self.codes[rows] == code)) for code in (0, 1)
        )
        n_pairs = positives.sum() * negatives.sum()
        if not n_pairs or np.isnan(predictions).any():
            return np.nan
        return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / n_pairs)

    def _neg_brier_score(self, predictions: Floats, rows: Indices, weights: Floats | None) -> float:
        """Unlike scikit-learn's, it takes rows that lack one of the classes."""
        return -float(np.average(self.row_losses(predictions, rows), weights=weights))

    def _accuracy(self, predictions: Floats, rows: Indices, weights: Floats | None) -> float:
        return float(np.average(predictions.argmax(axis=1) == self.codes[rows], weights=weights))

    def fallback_metric(self, estimator: Any) -> str | None:
        is_graded = hasattr(estimator, "predict_proba") or has_class_margins(estimator, self)
        return None if is_graded else "balanced_accuracy"

    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        """A class that the estimator never saw gets a probability of zero."""
        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(X)
        elif has_class_margins(estimator, self):
            probabilities = margins_as_probabilities(estimator.decision_function(X))
        else:
            return np.asarray(np.reshape(estimator.predict(X), (-1, 1)) == self.classes, float)
        same_class = np.asarray(estimator.classes_)[:, None] == self.classes
        return np.asarray(probabilities @ same_class, float)

    def passthrough_estimator(self) -> Any:
        return PassthroughClassifier(self.classes)


@dataclass(frozen=True)
class BrierScorer:
    """scikit-learn's takes its classes from the test rows, which may lack one of ``target``'s."""

    target: Classes

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        target = self.target.with_labels(np.asarray(y))
        losses = target.row_losses(target.predictions_of(estimator, X))
        return -float(np.average(losses, weights=sample_weight))


class PassthroughClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes class probabilities in the place of X."""

    def __init__(self, classes_: NDArray[Any]) -> None:
        self.classes_ = classes_

    def predict_proba(self, probabilities: Floats) -> Floats:
        return probabilities

    def predict(self, probabilities: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])


def has_class_margins(estimator: Any, target: Target) -> bool:
    """Whether its ``decision_function`` speaks of each class, and not of each pair of classes."""
    if not hasattr(estimator, "decision_function"):
        return False
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    shapes = [value for key, value in settings.items() if key.endswith("decision_function_shape")]
    return target.n_outputs == 2 or "ovo" not in shapes


def margins_as_probabilities(margins: Any) -> Floats:
    """Uncalibrated, but in the order of the margins. Large ones are damped, or they would tie."""
    logits = np.arcsinh(np.asarray(margins, float).reshape(len(margins), -1))
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    return np.asarray(softmax(logits, axis=1))


def rows_per_rare_class(codes: NDArray[np.integer]) -> float | None:
    """The mean number of rows in a class other than the commonest, or None if those are not rare.

    Many classes of equal size are rare too.
    """
    counts = np.bincount(codes)
    n_rows = float(counts.sum() - counts.max()) / max(int(np.count_nonzero(counts)) - 1, 1)
    return n_rows if 0 < n_rows < RARE_SHARE * len(codes) else None


def brier_factor(n_classes: int) -> float:
    """From the squared distance to the Brier score, which scikit-learn halves for two classes."""
    return 0.5 if n_classes == 2 else 1.0


def _warn_of_rare_classes(classes: NDArray[Any], codes: Indices, called: str) -> None:
    rare = classes[np.bincount(codes) < RARE_CLASS_ROWS]
    if rare.dtype.kind == "f":
        rare = rare.astype(int)
    if len(rare):
        warn(
            "rare_classes",
            f"{called} has rare classes, with under {RARE_CLASS_ROWS} rows each: "
            f"{listing(rare.tolist())}. They have little influence on the selection.",
        )
