"""The default score of classes: log loss after a logistic recalibration.

A model that ranks the rows well can lose to a constant in Brier score or plain log loss, because it
is overconfident or was fitted with class weights. And where a class is rare, even the true
probabilities barely move the Brier score. So the log-probabilities first get the slope and the
intercepts that suit them best, which is Platt scaling for two classes. The log loss that is left
measures the information in the columns, whatever the model's calibration.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from featwalk._data.targets.base import Rows, Target
from featwalk._utils.arrays import Floats, Indices

if TYPE_CHECKING:
    from featwalk._data.targets.classes import Classes
    from featwalk._data.targets.several import SeveralLabels

# Each probability is raised by this share of its class's frequency, so that a zero has a logarithm.
# With much less, the zeros that a forest gives to a rare class outweigh all that it knows.
FLOOR = 0.03
# Normal priors around the model's own calibration, which matter only on few rows.
SLOPE_VARIANCE = 1.0
INTERCEPT_VARIANCE = 0.25
MIN_SPREAD = 1e-8  # A variance of the log-probabilities. Any less is taken for rounding.
MAX_LOG_VARIANCE = 1.0  # Of a log-probability. The delta method holds no further.
MIN_OVERSAMPLING = 2  # A class with so many times its weight's share of the rows is oversampled.
MIN_OVERSAMPLED_ROWS = 10  # Fewer may be light by chance.

MAX_NEWTON_STEPS = 30
TOLERANCE = 1e-5  # A share of the loss. Newton's method stops once it expects to gain less.
MAX_EXACT_CLASSES = 64  # With more, the Hessian of the intercepts is taken as diagonal.


def calibrated_losses(
    target: Target,
    predictions: Floats,
    rows: Indices,
    weights: Floats,
    part: Indices | None = None,
    variances: Floats | None = None,
) -> Floats:
    """Each row's log loss after recalibration. For several targets it is the mean over them.

    ``part`` numbers the part of each row. With it, each part is recalibrated by the others alone.
    Without it there is one fit to all the rows. What that gains by chance is then added back, and
    what the ``variances`` cost is taken off: they are the Brier score that too few trees add.
    """
    by_target = [
        _Rows.of(single, probabilities, rows, weights)
        for single, probabilities in zip(target.parts, target.split(predictions), strict=True)
        if len(rows) and not single.is_constant()
    ]
    if not by_target:
        return np.zeros(len(rows))
    if part is not None:
        return np.asarray(np.mean([each.cross_fitted_losses(part) for each in by_target], axis=0))
    noise = None
    if variances is not None and variances.any():
        noise = variances / np.mean([each.one_draw_variances() for each in by_target], axis=0)
    return np.asarray(np.mean([each.fitted_losses(noise) for each in by_target], axis=0))


def calibrated_score(
    target: Target, predictions: Floats, rows: Indices, weights: Floats | None
) -> float:
    """Minus the mean of `calibrated_losses`."""
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    losses = calibrated_losses(target, predictions, rows, weights)
    return -float(np.average(losses, weights=weights))


def null_log_loss(target: Target, rows: Rows, weights: Floats) -> float:
    """The log loss of predicting the classes' shares for every row, which is their entropy."""
    entropies = []
    for single in target.parts:
        shares = np.bincount(single.strata[rows], weights) / weights.sum()
        if not single.is_constant():
            entropies.append(-shares[shares > 0] @ np.log(shares[shares > 0]))
    return float(np.mean(entropies))


@dataclass(frozen=True)
class CalibratedScorer:
    """The score as a scikit-learn scorer, for labels among those of ``target``."""

    target: "Classes | SeveralLabels"

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        target = self.target.with_labels(np.asarray(y))
        predictions = target.predictions_of(estimator, X)
        return calibrated_score(target, predictions, np.arange(len(y)), sample_weight)


def _class_shares(target: Target, codes: Indices, weights: Floats) -> Floats:
    """Of the whole target's rows, unless the weights say that a class was oversampled in it."""
    counts = np.maximum(np.bincount(target.strata, minlength=target.n_outputs), 1)
    shares = np.asarray(counts / counts.sum())
    n_rows = np.bincount(codes, minlength=len(shares))
    weighted = np.bincount(codes, weights, len(shares)) / weights.sum()
    is_light = weighted * MIN_OVERSAMPLING < np.minimum(shares, n_rows / len(codes))
    if not (is_light & (n_rows >= MIN_OVERSAMPLED_ROWS)).any():
        return shares
    shares = np.where(n_rows > 0, weighted, np.minimum(shares, weighted[n_rows > 0].min()))
    return np.asarray(shares / shares.sum())


class _Fit(NamedTuple):
    slope: float
    slope_freedom: float  # From 0 if the prior decides the slope, to 1 if the rows do.
    probabilities: Floats  # (class, row), recalibrated.
    losses: Floats


@dataclass(frozen=True)
class _Rows:
    """Predictions of one target. Arrays are (class, row), since sums over classes are then fast.

    The recalibrated logits are ``log_shares + slope * evidence + intercepts``. The parameters are
    one vector, with the slope first.
    """

    probabilities: Floats  # The model's own.
    log_shares: Floats  # (class,) Of the whole target.
    # The logarithm of each probability over its class's share, less ``level``.
    evidence: Floats
    level: Floats  # (class,) The mean over the rows. As intercepts, it changes nothing.
    codes: Indices
    weights: Floats  # They sum to the number of independent rows that would say as much.
    is_perfect: bool

    @classmethod
    def of(cls, target: Target, probabilities: Floats, rows: Indices, weights: Floats) -> Self:
        codes = target.strata[rows]
        shares = _class_shares(target, codes, weights)
        probabilities = np.ascontiguousarray(probabilities.T)
        evidence = np.log(probabilities / shares[:, None] + FLOOR)
        evidence -= evidence.mean(axis=0)
        level = (evidence * weights).sum(axis=1) / weights.sum()
        # A row says more the rarer its class is, and oversampled rare rows have small weights.
        surprise = weights * (1 - shares[codes]) ** 2
        return cls(
            probabilities=probabilities,
            log_shares=np.log(shares),
            evidence=evidence - level[:, None],
            level=level,
            codes=codes,
            weights=weights * surprise.sum() / (surprise * weights).sum(),
            is_perfect=bool((probabilities[codes, np.arange(len(rows))] > 1 - 1e-9).all()),
        )

    def one_draw_variances(self) -> Floats:
        """The variance of one label drawn from each row's probabilities, as a Brier score."""
        pairs = self.probabilities * (1 - self.probabilities)
        return np.asarray((pairs[0] if len(pairs) == 2 else pairs.sum(axis=0)) + MIN_SPREAD)

    def fitted_losses(self, noise: Floats | None) -> Floats:
        """``noise`` is the variance of each row's probabilities, as a share of one draw's."""
        if self.is_perfect:
            return np.zeros(len(self.codes))
        fit = self._fit(self.weights)
        # Each free parameter lowers the summed log loss by a half, by chance. The intercepts are
        # left out, since the null model has them too.
        losses = fit.losses + fit.slope_freedom / (2 * self.weights.sum())
        if noise is not None:  # The delta method.
            log_variances = np.minimum(noise / (self.probabilities + MIN_SPREAD), MAX_LOG_VARIANCE)
            curvatures = fit.probabilities * (1 - fit.probabilities)
            losses -= fit.slope**2 / 2 * np.einsum("kr,kr->r", curvatures, log_variances)
        return np.asarray(losses)

    def cross_fitted_losses(self, part: Indices) -> Floats:
        if self.is_perfect:
            return np.zeros(len(self.codes))
        weights = self.weights / self._dispersion(part)
        losses = np.empty(len(part))
        for number in np.unique(part):
            is_held_out = part == number
            losses[is_held_out] = self._fit(weights * ~is_held_out).losses[is_held_out]
        return losses

    def _dispersion(self, part: Indices) -> float:
        """How many rows count as one, where parts differ in their classes as groups or times do."""
        part = np.unique(part, return_inverse=True)[1]
        counts = np.zeros((part.max() + 1, len(self.level)))
        np.add.at(counts, (part, self.codes), 1)
        counts = counts[:, counts.any(axis=0)]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(part)
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        return max(1.0, float(((counts - expected) ** 2 / expected).sum()) / max(freedom, 1))

    def _fit(self, weights: Floats) -> _Fit:
        """By Newton's method. The slope is never negative, or wrong predictions would earn."""
        unchanged = np.append(1.0, self.level)
        if np.count_nonzero(np.bincount(self.codes, weights)) < 2:  # It would learn that class.
            return _Fit(1.0, 0.0, *self._predict(unchanged))
        precision = self._prior_precision()

        def penalised(parameters: Floats) -> tuple[float, Floats, Floats]:
            probabilities, losses = self._predict(parameters)
            change = parameters - unchanged
            return (losses * weights).sum() + change @ precision @ change / 2, probabilities, losses

        # From the null model, whose curvature is large, the steps fall short and never overshoot.
        parameters = np.zeros(len(unchanged))
        total, probabilities, losses = penalised(parameters)
        for _ in range(MAX_NEWTON_STEPS):
            gradient, hessian = self._derivatives(probabilities, weights)
            gradient += precision @ (parameters - unchanged)
            covariance = np.linalg.inv(hessian + precision)
            step = -covariance @ gradient
            if parameters[0] + step[0] < 0:  # The best step among those that end on a zero slope.
                step -= covariance[0] * (parameters[0] + step[0]) / covariance[0, 0]
            while -gradient @ step > TOLERANCE * total:
                tried = penalised(parameters + step)
                if tried[0] < total:
                    parameters = parameters + step
                    total, probabilities, losses = tried
                    break
                step /= 2
            else:
                break
        slope_freedom = 1 - precision[0, 0] * covariance[0, 0]
        return _Fit(parameters[0], slope_freedom, probabilities, losses)

    def _prior_precision(self) -> Floats:
        """Timid predictions may need a steep slope, and class weights shift the whole level."""
        n_classes = len(self.level)
        spread = 2 * np.mean(self.evidence**2)
        precision = np.zeros((n_classes + 1, n_classes + 1))
        precision[0, 0] = np.clip(spread, MIN_SPREAD, 1) / SLOPE_VARIANCE
        along_level = np.outer(self.level, self.level)
        along_level /= INTERCEPT_VARIANCE + self.level @ self.level
        precision[1:, 1:] = (np.eye(n_classes) - along_level) / INTERCEPT_VARIANCE
        return precision

    def _predict(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The recalibrated probabilities, and each row's log loss."""
        logits = parameters[0] * self.evidence
        logits += (self.log_shares + parameters[1:])[:, None]
        logits -= logits.max(axis=0)
        of_true_class = logits[self.codes, np.arange(len(self.codes))]
        probabilities = np.exp(logits, out=logits)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        return probabilities, np.log(totals) - of_true_class

    def _derivatives(self, probabilities: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of the weighted sum of the log losses."""
        n_classes = len(self.level)
        surplus = self.evidence - np.einsum("kr,kr->r", probabilities, self.evidence)
        weighted = probabilities * weights
        expected_counts = weighted.sum(axis=1)
        gradient = np.append(
            -(weights * surplus[self.codes, np.arange(len(weights))]).sum(),
            expected_counts - np.bincount(self.codes, weights, n_classes),
        )
        hessian = np.diag(np.append(0.0, expected_counts))
        if n_classes <= MAX_EXACT_CLASSES:
            hessian[1:, 1:] -= weighted @ probabilities.T
        weighted *= surplus
        hessian[0, 0] = np.einsum("kr,kr->", weighted, surplus)
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        return gradient, hessian
