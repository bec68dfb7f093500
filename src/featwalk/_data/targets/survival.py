"""The target of a survival analysis: a time for each row, at which it had its event or was lost."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from featwalk._data.targets.base import ALL_ROWS, CONCORDANCE, SURVIVAL, DirectMetric, Rows, Target
from featwalk._data.targets.numbers import PassthroughRegressor
from featwalk._data.vectors import numbers_or_text
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, counted, listing, warn
from featwalk._utils.estimators import takes_signed_times

TIED_RISK = 1e-8  # Risks this close are tied, as in scikit-survival.


def concordance_index(has_event: Mask, times: Floats, risks: Floats, weights: Floats) -> float:
    """Of the pairs whose order of events is known, the share that the risks put in that order.

    An event is known to come before any later time, and before a row censored at the same time.
    Tied risks count half, and a pair weighs the product of its rows' weights. It is NaN if no pair
    has a known order.
    """
    order = np.lexsort((~has_event, times))
    has_event = has_event[order]
    times = times[order]
    risks = risks[order]
    weights = weights[order]
    events = np.flatnonzero(has_event)
    # Each event is compared with the rows from the end of its own run of tied events on.
    last_tied = np.searchsorted(times[events], times[events], side="right") - 1
    starts = events[last_tied] + 1
    weight_from = np.append(np.cumsum(weights[::-1])[::-1], 0)
    pair_weight = (weights[events] * weight_from[starts]).sum()
    if not pair_weight > 0:
        return np.nan

    by_risk = np.argsort(risks, kind="stable")
    ranks = np.argsort(by_risk)
    n_lower = np.searchsorted(risks[by_risk], risks[events] - TIED_RISK, side="left")
    n_lower_or_tied = np.searchsorted(risks[by_risk], risks[events] + TIED_RISK, side="right")
    limits = np.concatenate([n_lower, n_lower_or_tied])
    beaten = _weight_below(ranks, weights, np.tile(starts, 2), limits)
    return float((np.tile(weights[events], 2) * beaten).sum() / 2 / pair_weight)


def _weight_below(ranks: Indices, weights: Floats, starts: Indices, limits: Indices) -> Floats:
    """For each query, the weight of the rows from its start on whose rank is under its limit.

    This is a wavelet matrix. Bit by bit from the highest, the rows are parted by that bit of their
    rank, and each query follows the rows that agree with its limit so far.
    """
    totals = np.zeros(len(starts))
    ends = np.full(len(starts), len(ranks))
    for bit in reversed(range(len(ranks).bit_length())):
        is_zero = (ranks >> bit) & 1 == 0
        zeros_before = np.append(0, np.cumsum(is_zero))
        zero_weight_before = np.append(0, np.cumsum(weights * is_zero))
        limit_is_one = (limits >> bit) & 1 == 1
        totals += limit_is_one * (zero_weight_before[ends] - zero_weight_before[starts])
        # The zeros move to the front, and the ones follow them.
        ones_from = zeros_before[-1] + np.arange(len(zeros_before)) - zeros_before
        starts = np.where(limit_is_one, ones_from[starts], zeros_before[starts])
        ends = np.where(limit_is_one, ones_from[ends], zeros_before[ends])
        order = np.argsort(~is_zero, kind="stable")
        ranks = ranks[order]
        weights = weights[order]
    return totals


RARE_EVENTS = 5  # Fewer events than this cannot be in each of five folds.
# The spellings of an event, and of a censored row, that leave no doubt which is which.
EVENT_WORDS = {"1", "true", "yes", "y", "event", "dead", "died", "deceased", "failed"}
CENSORED_WORDS = {"0", "false", "no", "n", "censored", "alive", "living"}
# Their models take a number or a class, and would fail on a structured array.
PACKAGES_WITHOUT_SURVIVAL = ("sklearn", "lightgbm", "xgboost", "catboost")


@dataclass(frozen=True)
class Survival(Target):
    """A prediction is a risk: the higher, the sooner the event. It is scored by concordance.

    Our own models learn the risk by least squares on the null model's martingale residuals. Those
    are the scores of the log-rank test, so a tree's split is such a test, and a linear fit is the
    first Newton step of Cox's model.
    """

    residuals: Floats  # Each row's event, less the cumulative hazard at its time.

    task = SURVIVAL
    default_metric = "neg_martingale_squared_error"
    default_scoring = CONCORDANCE
    plain_metric = CONCORDANCE
    is_categorical = False
    has_unitless_predictions = True

    @classmethod
    def of(cls, y: NDArray[Any], called: str) -> Self:
        """``y`` is a structured array. The event is its boolean field, or else its first."""
        fields = y.dtype.names or ()
        if len(fields) != 2:
            raise InputError(
                f"{called} must have two fields, the event and the time, as "
                f"sksurv.util.Surv makes them. It has {listing(fields) or 'none'}."
            )
        event, time = sorted(fields, key=lambda field: y.dtype[field].kind != "b")
        has_event = _read_events(y[event], f"The event {event!r}")
        times = _read_times(y[time], f"The time {time!r}")
        checked = np.empty(len(y), [(event, bool), (time, float)])
        checked[event] = has_event
        checked[time] = times
        return cls(checked, martingale_residuals(has_event, times))._checked(repr(time))

    def _checked(self, called: str) -> Self:
        if self.is_constant():
            raise InputError(
                f"In {called} no row outlasts an event, so there is no order to predict."
            )
        return self

    @property
    def has_event(self) -> Mask:
        return np.asarray(self.y[self.names[0]])

    @property
    def times(self) -> Floats:
        return np.asarray(self.y[self.names[1]])

    @property
    def names(self) -> tuple[str, ...]:
        return self.y.dtype.names or ()

    def signed_times(self) -> Floats:
        """As the Cox models of XGBoost and CatBoost take them: negative for a censored row."""
        times = np.maximum(self.times, np.finfo(np.float32).tiny)  # Zero has no sign.
        return np.where(self.has_event, times, -times)

    def of_censoring(self) -> "Survival":
        """The same times, with being censored as the event."""
        y = np.rec.fromarrays(
            [~self.has_event, self.times], dtype=[("censored", bool), ("time", float)]
        )
        return Survival(np.asarray(y), martingale_residuals(~self.has_event, self.times))

    def residuals_given(self, log_risks: Floats) -> Floats:
        """The martingale residuals of a Cox model that predicts these."""
        return martingale_residuals(self.has_event, self.times, np.exp(log_risks - log_risks.max()))

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows], residuals=self.residuals[rows])

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def strata(self) -> Indices:
        return self.has_event.astype(np.intp)

    @property
    def familiar_metrics(self) -> list[str]:
        return [CONCORDANCE]

    def describe(self) -> str:
        return f"{self.task} with {counted(int(self.has_event.sum()), 'event')}"

    def for_splitter(self) -> tuple[NDArray[Any], bool]:
        return self.strata, True

    def n_informative_rows(self, rows: Rows) -> int:
        return int(self.has_event[rows].sum())

    def is_constant(self, rows: Rows = ALL_ROWS) -> bool:
        """Whether no row is known to outlast another."""
        has_event = self.has_event[rows]
        times = self.times[rows]
        first_event = times[has_event].min(initial=np.inf)
        return not np.where(has_event, times > first_event, times >= first_event).any()

    def as_column(self) -> Floats:
        return self.residuals

    def truth(self, rows: Rows = ALL_ROWS) -> Floats:
        return self.residuals[rows, None]

    def best_predictions(self) -> Floats:
        """The residuals put every censored row too low to be in order among the events."""
        return np.asarray(0.5 * self.has_event - rankdata(self.times, "dense"))[:, None]

    def row_losses(self, predictions: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return np.asarray((predictions[..., 0] - self.residuals[rows]) ** 2)

    def scorer(self, name: str) -> Any:
        if name != CONCORDANCE:
            raise InputError(
                f"scoring={name!r} cannot score censored times. Use {CONCORDANCE!r}, or a "
                "function of the estimator, X and y."
            )
        return _concordance_of_estimator

    def direct_metric(self, name: str) -> DirectMetric | None:
        return self._concordance if name == CONCORDANCE else None

    def _concordance(self, predictions: Floats, rows: Indices, weights: Floats | None) -> float:
        weights = np.ones(len(rows)) if weights is None else weights
        return concordance_index(self.has_event[rows], self.times[rows], predictions[:, 0], weights)

    def check_estimator(self, final_estimator: Any) -> None:
        kind = type(final_estimator)
        package = kind.__module__.partition(".")[0]
        if package in PACKAGES_WITHOUT_SURVIVAL and not takes_signed_times(final_estimator):
            raise InputError(
                f"{kind.__name__} cannot learn from censored times. Use 'forest', 'boosting', "
                "'linear', a model of scikit-survival, or the Cox objective of XGBoost or CatBoost."
            )

    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        return _risks(estimator, X)[:, None]

    def passthrough_estimator(self) -> Any:
        return PassthroughRegressor()


@dataclass(frozen=True)
class SignedTimes(Survival):
    """Censored times that the user wrote for a booster's Cox model, and whose ``y`` stays so."""

    @classmethod
    def of(cls, y: NDArray[Any], called: str) -> Self:
        """``y`` holds numbers. A positive one is the time of an event."""
        y = numbers_or_text(y, called)
        if y.dtype.kind not in "iuf":
            raise InputError(f"{called} must hold signed times, or an event and a time.")
        has_event = _read_events(y > 0, called)
        signed = y.astype(float)
        return cls(signed, martingale_residuals(has_event, np.abs(signed)))._checked(called)

    @property
    def has_event(self) -> Mask:
        return np.asarray(self.y > 0)

    @property
    def times(self) -> Floats:
        return np.asarray(np.abs(self.y))


def _risks(estimator: Any, X: Any) -> Floats:
    """Some of scikit-survival's models predict a time in place of a risk, and say so."""
    predicted = np.ravel(estimator.predict(X)).astype(float)
    return predicted if getattr(estimator, "_predict_risk_score", True) else -predicted


def _concordance_of_estimator(
    estimator: Any, X: Any, y: NDArray[Any], sample_weight: Floats | None = None
) -> float:
    has_event, times = [y[field] for field in y.dtype.names or ()] or [y > 0, np.abs(y)]
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    return concordance_index(has_event, times, _risks(estimator, X), weights)


def martingale_residuals(
    has_event: Mask, times: Floats, risks: Floats | None = None, weights: Floats | None = None
) -> Floats:
    """Under Breslow's estimate of the cumulative hazard, which without risks is Nelson-Aalen's."""
    risks = np.ones(len(times)) if risks is None else risks
    weights = np.ones(len(times)) if weights is None else weights
    time_of_row = np.unique(times, return_inverse=True)[1]
    at_risk = np.cumsum(np.bincount(time_of_row, weights * risks)[::-1])[::-1]
    hazards = np.bincount(time_of_row, weights * has_event) / np.maximum(at_risk, 1e-300)
    return np.asarray(has_event - risks * np.cumsum(hazards)[time_of_row])


def _read_events(given: NDArray[Any], called: str) -> Mask:
    distinct, place_of_row = np.unique(numbers_or_text(given, called), return_inverse=True)
    is_text = distinct.dtype.kind not in "biuf"
    words = [str(each).casefold() if is_text else f"{float(each):g}" for each in distinct]
    words = _without_codes(words)
    if not set(words) <= EVENT_WORDS | CENSORED_WORDS:
        shown = listing(distinct.tolist() if is_text else map(float, words))
        fault = "must have two values" if len(words) > 2 else "does not say which is the event"
        raise InputError(
            f"{called} {fault}: it has {shown}. Write 1 where the event happened, and 0 where the "
            "row is censored."
        )
    has_event = np.isin(words, list(EVENT_WORDS))[place_of_row]
    if not has_event.any():
        raise InputError(f"{called} has no events: every row is censored.")
    if has_event.sum() < RARE_EVENTS:
        warn(
            "rare_classes",
            f"{called} has only {counted(int(has_event.sum()), 'event')}, so the scores are noisy.",
        )
    return np.asarray(has_event)


def _without_codes(words: list[str]) -> list[str]:
    """Of ``1:deceased`` the label if all are known, or else the code if no label belies it."""
    pairs = [re.fullmatch(r"(\d)\s*[-:=.) ]\s*(\D.*)", word) for word in words]
    codes, labels = ([pair[part] for pair in pairs if pair] for part in (1, 2))
    if len(codes) < len(words):
        return words
    if set(labels) <= EVENT_WORDS | CENSORED_WORDS:
        return labels
    opposite = {"0": EVENT_WORDS, "1": CENSORED_WORDS}
    is_belied = any(label in opposite.get(c, ()) for c, label in zip(codes, labels, strict=True))
    return words if is_belied else codes


def _read_times(given: NDArray[Any], called: str) -> Floats:
    times = numbers_or_text(given, called)
    if times.dtype.kind not in "iuf":
        raise InputError(f"{called} must hold numbers, but it has {times[0].item()!r}.")
    n_negative = int((times < 0).sum())
    if n_negative:
        raise InputError(
            f"{called} has {counted(n_negative, 'negative value')}, down to {times.min():g}. A "
            "time runs from the start of the row's observation."
        )
    return times.astype(float)
