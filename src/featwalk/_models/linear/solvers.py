"""Fit ridge regression to a number, and logistic regression to classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from featwalk._core.arrays import Floats, Indices
from featwalk._models.linear.design import Design

RIDGE_PENALTIES = np.logspace(-1, 4, 11)
LOGISTIC_PENALTY = 1.0  # scikit-learn's default, C=1.
MAX_ITERATIONS = 300
# In standard errors of a coefficient, at full effort. Lower effort stops sooner.
GRADIENT_TOLERANCE = 0.01
RESIDUAL_TOLERANCE = 1e-3  # Of conjugate gradients, as a share of the right side.


@dataclass(frozen=True)
class Solution:
    """Coefficients of the centred terms, and what is needed to weigh their importance."""

    coefficients: Floats  # (term, output)
    intercepts: Floats
    penalty: float
    curvatures: Floats  # Of the loss, on an average row, for each output.
    dispersion: float  # The drop loss of a noise column, for each degree of freedom.


def fit_ridge(design: Design, mean: Floats, penalty: float | None) -> Solution:
    """With no ``penalty``, generalised cross-validation on the training rows chooses it."""
    spectrum = design.spectrum
    if spectrum is None:
        return _fit_large_ridge(design, mean, penalty)
    penalties = RIDGE_PENALTIES if penalty is None else np.array([penalty])
    projections = spectrum.vectors.T @ design.products
    totals = spectrum.values + penalties[:, None]  # (penalty, eigenvalue)
    explained = (totals + penalties[:, None]) / totals**2 @ (projections**2).sum(axis=1)
    residuals = np.maximum((design.weights @ design.centred_truth**2).sum() - explained, 0)
    freedoms_left = np.maximum(len(design.rows) - 1 - (spectrum.values / totals).sum(axis=1), 1e-9)
    best = int(np.argmin(residuals / freedoms_left**2))
    return Solution(
        coefficients=spectrum.vectors @ (projections / totals[best, :, None]),
        intercepts=mean,
        penalty=float(penalties[best]),
        curvatures=np.ones(len(mean)),
        dispersion=float(residuals[best] / freedoms_left[best]) / len(mean),
    )


class _RidgeTrial(NamedTuple):
    error: float  # By generalised cross-validation.
    dispersion: float
    coefficients: Floats  # The last output is the probe's.


def _fit_large_ridge(design: Design, mean: Floats, penalty: float | None) -> Solution:
    """As `fit_ridge`, for a design that is too large to factor.

    The degrees of freedom are estimated by fitting a probe of random signs (Girard 1989). The
    search starts at the penalty that is best if the columns explain half of the target.
    """
    n_rows = len(design.rows)
    roots = np.sqrt(design.weights)
    probe = np.random.default_rng(0).choice([-1.0, 1.0], n_rows)
    products = np.hstack([design.products, design.products_with((roots * probe)[:, None])])

    def attempt(penalty: float, start: Floats) -> _RidgeTrial:
        coefficients = _conjugate_gradients(design, penalty, products, start)
        fitted = design.times(coefficients)
        residuals = (design.weights @ (design.centred_truth - fitted[:, :-1]) ** 2).sum()
        freedoms_left = max(n_rows - 1 - (roots * probe) @ fitted[:, -1], 1e-9)
        dispersion = residuals / freedoms_left
        return _RidgeTrial(dispersion / freedoms_left, dispersion / len(mean), coefficients)

    penalties = RIDGE_PENALTIES if penalty is None else np.array([penalty])
    first = place = int(np.abs(np.log(penalties / len(np.unique(design.columns)))).argmin())
    best = attempt(penalties[place], np.zeros_like(products))
    for step in (1, -1):
        while 0 <= place + step < len(penalties):
            trial = attempt(penalties[place + step], best.coefficients)
            if trial.error >= best.error:
                break
            best, place = trial, place + step
        if place != first:
            break
    coefficients = best.coefficients[:, :-1]
    return Solution(coefficients, mean, penalties[place], np.ones(len(mean)), best.dispersion)


def _conjugate_gradients(design: Design, penalty: float, products: Floats, start: Floats) -> Floats:
    """Solve the ridge equations for all outputs in each pass over the rows, which SciPy cannot.

    The diagonal is the preconditioner, since a rare level's is far below a number's.
    """

    def times_hessian(values: Floats) -> Floats:
        fitted = design.weights[:, None] * design.times(values)
        return design.products_with(fitted) + penalty * values

    diagonal = design.squares[:, None] + penalty
    small_enough = RESIDUAL_TOLERANCE**2 * (products**2 / diagonal).sum(axis=0)
    solution = start.copy()
    residual = products - times_hessian(solution)
    direction = residual / diagonal
    size = (residual * direction).sum(axis=0)
    tiny = np.finfo(float).tiny
    for _ in range(MAX_ITERATIONS):
        if (size <= small_enough).all():
            break
        change = times_hessian(direction)
        step = size / ((direction * change).sum(axis=0) + tiny)
        solution += step * direction
        residual -= step * change
        last_size, size = size, (residual**2 / diagonal).sum(axis=0)
        direction = residual / diagonal + size / (last_size + tiny) * direction
    return solution


def fit_logistic(design: Design, codes: Indices, penalty: float | None, effort: float) -> Solution:
    """``codes`` number the rows' classes from 0, with none left out. Two classes have one output.

    L-BFGS works in coordinates in which the null model's Hessian is the identity, where it needs
    several times fewer steps.
    """
    penalty = LOGISTIC_PENALTY if penalty is None else penalty
    n_rows = len(codes)
    shares = np.bincount(codes, design.weights) / n_rows
    truth = np.equal.outer(codes, np.arange(len(shares))).astype(float)
    null_logits = np.log(shares)
    if len(shares) == 2:
        truth = truth[:, 1:]
        null_logits = null_logits[1:] - null_logits[0]
        shares = shares[1:]
    null_curvatures = shares * (1 - shares)
    spectrum = design.spectrum
    eigenvalues = design.squares if spectrum is None else spectrum.values
    # Of each coordinate, as (direction, output). The last direction is the intercept's.
    steps = np.vstack([eigenvalues[:, None] * null_curvatures + penalty, n_rows * null_curvatures])
    steps = 1 / np.sqrt(np.maximum(steps, 1e-12))

    # The truth enters the loss and its gradient only by these sums, so no step reads it again.
    weighted_truth = design.weights[:, None] * truth
    truth_products = design.products_with(weighted_truth)
    truth_totals = weighted_truth.sum(axis=0)
    means = design.means

    def parameters_at(point: Floats) -> tuple[Floats, Floats]:
        moves = point.reshape(steps.shape) * steps
        coefficients = moves[:-1] if spectrum is None else spectrum.vectors @ moves[:-1]
        return coefficients, null_logits + moves[-1]

    def logits_of(coefficients: Floats, intercepts: Floats) -> Floats:
        """As (output, row), since sums along a short last axis are slow."""
        logits = np.ascontiguousarray(coefficients.T @ design.matrix)
        logits += (intercepts - means @ coefficients)[:, None]
        return logits

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        coefficients, intercepts = parameters_at(point)
        log_totals, expected = _log_totals_and_probabilities(logits_of(coefficients, intercepts))
        true_logits = np.vdot(truth_products, coefficients) + truth_totals @ intercepts
        loss = design.weights @ log_totals - true_logits
        expected *= design.weights
        totals = expected.sum(axis=1)
        products = design.matrix @ expected.T - means[:, None] * totals
        gradient = products - truth_products + penalty * coefficients
        if spectrum is not None:
            gradient = spectrum.vectors.T @ gradient
        gradient = np.vstack([gradient, totals - truth_totals]) * steps
        return loss + penalty / 2 * (coefficients**2).sum(), gradient.ravel()

    options = {"maxiter": MAX_ITERATIONS, "gtol": GRADIENT_TOLERANCE / max(effort, 0.1) ** 1.5}
    start = np.zeros(steps.size)
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    coefficients, intercepts = parameters_at(best.x)
    probabilities = _log_totals_and_probabilities(logits_of(coefficients, intercepts))[1]
    curvatures = (probabilities * (1 - probabilities)) @ design.weights / n_rows
    return Solution(coefficients, intercepts, penalty, curvatures, dispersion=1.0)


def class_probabilities(logits: Floats) -> Floats:
    """From `fit_logistic`'s outputs to a probability for each class."""
    if logits.shape[1] == 1:
        return np.asarray(expit(np.hstack([-logits, logits])))
    return np.asarray(softmax(logits, axis=1))


def _log_totals_and_probabilities(logits: Floats) -> tuple[Floats, Floats]:
    """Each row's log-sum-exp, and the probabilities, which overwrite the (output, row) logits."""
    has_one_output = len(logits) == 1  # Then the other class has a logit of zero.
    largest = np.maximum(logits[0], 0) if has_one_output else logits.max(axis=0)
    logits -= largest
    odds = np.exp(logits, out=logits)
    totals = odds[0] + np.exp(-largest) if has_one_output else odds.sum(axis=0)
    odds /= totals
    return largest + np.log(totals), odds
