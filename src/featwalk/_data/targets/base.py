"""What every kind of target offers, and the choice between classification and regression."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer

from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, check_option, suggestion

Rows = Indices | slice
ALL_ROWS = slice(None)
# From predictions of some rows, those rows and their weights or None, to a score.
DirectMetric = Callable[[Floats, Indices, Floats | None], float]


@dataclass(frozen=True)
class Target(ABC):
    """The values to predict, and how predictions of them are measured.

    Predictions of any target have one form: an array of (row, output). Scoring, advising and
    assessing see only that form and the methods below, so they serve every kind of target.
    """

    y: NDArray[Any]  # As the user's model takes it.

    task: ClassVar[str]
    # The scoring name of minus the mean of ``row_losses``.
    default_metric: ClassVar[str]
    # The scoring name to show where one easily read score is wanted.
    plain_metric: ClassVar[str]
    # Whether the values of ``as_column`` are codes without an order.
    is_categorical: ClassVar[bool]
    # The metric that scores a subset unless the user names one. None is ``default_metric``.
    default_scoring: ClassVar[str | None] = None
    # Whether an estimator's predictions only order the rows, and must be fitted to ``truth``.
    has_unitless_predictions: ClassVar[bool] = False

    @property
    def parts(self) -> tuple["Target", ...]:
        """The single targets that this one is made of."""
        return (self,)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns of ``y``, if it has several."""
        return ()

    def split(self, predictions: Floats) -> list[Floats]:
        """Each part's predictions."""
        return [predictions]

    def join(self, by_part: Sequence[Floats]) -> Floats:
        """The inverse of `split`."""
        return by_part[0]

    def for_users(self, predictions: Floats) -> Floats:
        """The predictions in the target's own units, and as a vector if there is one output."""
        return predictions[:, 0] if self.n_outputs == 1 else predictions

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """The target of these rows. Its predictions keep the same outputs."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The length of one row's prediction."""

    @property
    def strata(self) -> Indices:
        """A number for each row. Folds and samples hold each number in its right share."""
        return np.zeros(len(self.y), np.intp)

    @property
    @abstractmethod
    def familiar_metrics(self) -> list[str]:
        """The metrics that a report shows beside the user's. The first is the one to quote."""

    def describe(self) -> str:
        """The task, in words for the user."""
        return self.task

    def for_splitter(self) -> tuple[NDArray[Any], bool]:
        """The ``y`` to hand to a scikit-learn splitter, and whether to stratify by it."""
        return self.y, self.is_categorical

    def n_informative_rows(self, rows: Rows) -> int | None:
        """Those outside the commonest class, or with an event. None if every row tells."""
        return None

    def wild_rows(self) -> Indices:
        """The few rows, if any, whose values lie so far out that they are likely mistakes."""
        return np.empty(0, np.intp)

    def is_constant(self, rows: Rows = ALL_ROWS) -> bool:
        y = self.y[rows]
        return bool((y == y[0]).all())

    @abstractmethod
    def as_column(self) -> Floats:
        """One number for each row, for statistics that relate the target to a column."""

    @abstractmethod
    def truth(self, rows: Rows = ALL_ROWS) -> Floats:
        """The perfect predictions of these rows."""

    def best_predictions(self) -> Floats:
        """Those that get the best score under any metric."""
        return self.truth()

    def null_prediction(self, rows: Rows, weights: Floats) -> Floats:
        """The best prediction that uses no columns, learned from these rows."""
        return np.asarray(np.average(self.truth(rows), axis=0, weights=weights))

    @abstractmethod
    def row_losses(self, predictions: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """Each row's squared loss. One prediction may stand for all rows."""

    def null_loss(self, weights: Floats) -> float:
        """The mean loss of the null model on all the rows."""
        losses = self.row_losses(self.null_prediction(ALL_ROWS, weights))
        return float(np.average(losses, weights=weights))

    def scorer(self, name: str) -> Any:
        """scikit-learn's scorer of that name, set up for this target."""
        return get_scorer(name)

    def direct_metric(self, name: str) -> DirectMetric | None:
        """The metric of that name as a function of plain predictions, if this target has one."""
        return None

    def check_estimator(self, final_estimator: Any) -> None:  # noqa: B027
        """Raise an InputError if this estimator is known to be unable to learn this target."""

    def fallback_metric(self, estimator: Any) -> str | None:
        """The scoring name to use if the default metric cannot score this estimator."""
        return None

    @abstractmethod
    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        """A fitted scikit-learn estimator's predictions, as (row, output)."""

    @abstractmethod
    def passthrough_estimator(self) -> Any:
        """An estimator that takes predictions in the place of X, and returns them.

        scikit-learn's scorers take an estimator, so this lets them score predictions already made.
        """


CLASSIFICATION = "classification"
REGRESSION = "regression"
SURVIVAL = "survival"
# The scoring names that are not scikit-learn's.
CONCORDANCE = "concordance_index"
CALIBRATED_LOG_LOSS = "neg_calibrated_log_loss"

# Whole numbers with more distinct values than this are more likely counts than class labels.
MAX_WHOLE_NUMBER_CLASSES = 20
# From so many distinct values on, class labels hardly ever have bell-shaped frequencies by chance.
MIN_GRADES = 11

# It matches the function names of scikit-learn's regression metrics, and of no others.
_REGRESSION_METRIC = re.compile(r"r2_|explained_variance|pinball|tweedie|_error|_deviance")


def check_task(task: Any) -> None:
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION, SURVIVAL))


def infer_task(
    task: Any, estimator: Any, scoring: Any, y: NDArray[Any], has_category_dtype: bool
) -> str:
    """``task`` decides, then the estimator's type, then ``scoring``, then the target itself."""
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION))
    if isinstance(scoring, str) and scoring == CONCORDANCE:
        raise InputError(f"scoring={scoring!r} needs a target with an event and a time.")
    by_estimator = _task_of_estimator(estimator)
    if task != "auto" and by_estimator not in (None, task):
        raise InputError(f"task is {task!r}, but the objective is a model for {by_estimator}.")
    stated: str | None = by_estimator if task == "auto" else str(task)
    by_scoring = _task_of_scoring(scoring)
    # A numeric error makes sense for ordered classes, but no class metric does for numbers.
    if stated == REGRESSION and by_scoring == CLASSIFICATION:
        raise InputError(
            f"scoring={scoring!r} is for classification, but the task is regression. "
            "Use a regression metric, such as 'r2'."
        )
    return stated or by_scoring or _task_of_target(y, has_category_dtype)


def _task_of_scoring(scoring: Any) -> str | None:
    if isinstance(scoring, str) and scoring == CALIBRATED_LOG_LOSS:
        return CLASSIFICATION
    return None if scoring is None else _task_of_scorer(_checked_scorer(scoring))


def _task_of_target(y: NDArray[Any], has_category_dtype: bool) -> str:
    if has_category_dtype or y.dtype.kind not in "iuf":
        return CLASSIFICATION
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) > MAX_WHOLE_NUMBER_CLASSES or (distinct % 1).any():
        return REGRESSION
    return REGRESSION if len(counts) >= MIN_GRADES and _is_bell_shaped(counts) else CLASSIFICATION


def _is_bell_shaped(counts: Indices) -> bool:
    """Whether the frequencies fall away on both sides of a peak, as those of grades or scores do.

    A peak at one end proves nothing, since classes are often numbered by their size.
    """
    peak = int(counts.argmax())
    if min(peak, len(counts) - 1 - peak) < 2 or counts[peak] < 2 * max(counts[0], counts[-1]):
        return False
    distances = np.abs(np.arange(len(counts)) - peak)
    return bool(spearmanr(counts, distances, alternative="less").pvalue < 1e-4)


def _task_of_estimator(estimator: Any) -> str | None:
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return CLASSIFICATION
    return REGRESSION if is_regressor(estimator) else None


def _checked_scorer(scoring: Any) -> Any:
    """The scorer that ``scoring`` names or is."""
    if isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            hint = suggestion(scoring, metrics.get_scorer_names())
            raise InputError(f"scoring={scoring!r} is not a scikit-learn scoring name.{hint}")
        return metrics.get_scorer(scoring)
    if not callable(scoring):
        raise InputError(f"scoring must be one name, one scorer or None, not {scoring!r}.")
    is_from_sklearn = getattr(scoring, "__module__", "").startswith("sklearn.metrics._")
    if is_from_sklearn and hasattr(scoring, "__name__"):  # A function has a name, a scorer none.
        raise InputError(f"scoring is a bare metric: wrap it as make_scorer({scoring.__name__}).")
    return scoring


def _task_of_scorer(scorer: Any) -> str | None:
    """None for the user's own metric, unless it asks for probabilities."""
    # A scorer's repr is the only public view of its metric.
    match = re.match(r"make_scorer\((\w+)", repr(scorer))
    if not match:
        return None
    metric_name = match[1]
    if hasattr(metrics, metric_name):
        return REGRESSION if _REGRESSION_METRIC.search(metric_name) else CLASSIFICATION
    return CLASSIFICATION if "predict_proba" in repr(scorer) else None
