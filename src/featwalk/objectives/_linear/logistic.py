"""Fit logistic regression: by L-BFGS, and by Newton's method where that is the quicker."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax

from featwalk._utils.arrays import Floats, Indices
from featwalk.objectives._linear.solvers import MAX_ITERATIONS, Design, Solution

LOGISTIC_PENALTY = 1.0  # scikit-learn's default, C=1.
# In standard errors of a coefficient, at full effort. Lower effort stops sooner.
GRADIENT_TOLERANCE = 0.01
MIN_EFFORT = 0.3  # With less, it ranks the columns clearly worse.

# Newton's method needs under ten steps where L-BFGS may need hundreds, as for classes that are
# nearly separable. But the cost of its step grows with the square of the number of parameters.
FEW_PARAMETERS = 64  # Up to so many, it takes every step.
MAX_NEWTON_PARAMETERS = 600  # Up to so many, it takes over once L-BFGS has cost as much as it will.
PARAMETERS_PER_ITERATION = 8  # That is after one iteration for so many parameters.
MAX_NEWTON_STEPS = 50
MAX_HALVINGS = 30
LAST_STEP = 10  # Times the tolerance. So short a step of Newton's ends within it.
HESSIAN_ROWS = 1024  # Are summed at a time, so that they stay in the processor's cache.
HESSIAN_ROUNDING = 1e-5  # A share of its diagonal, which covers the error of single precision.


def fit_logistic(design: Design, codes: Indices, penalty: float | None, effort: float) -> Solution:
    """``codes`` number the rows' classes from 0, with none left out. Two have one output."""
    loss = _LogLoss(design, codes, LOGISTIC_PENALTY if penalty is None else penalty)
    tolerance = GRADIENT_TOLERANCE / max(effort, MIN_EFFORT) ** 1.5
    parameters = loss.null_parameters
    if sparse.issparse(design.matrix) or parameters.size > MAX_NEWTON_PARAMETERS:
        parameters, _ = _by_lbfgs(loss, tolerance, MAX_ITERATIONS)
    elif parameters.size <= FEW_PARAMETERS:
        parameters = _by_newton(loss, tolerance, parameters)
    else:
        n_iterations = parameters.size // PARAMETERS_PER_ITERATION
        parameters, has_converged = _by_lbfgs(loss, tolerance, n_iterations)
        if not has_converged:
            parameters = _by_newton(loss, tolerance, parameters)
    _, probabilities = loss.predict(parameters)
    curvatures = (probabilities * (1 - probabilities)) @ design.weights / len(codes)
    return Solution(parameters[:-1], parameters[-1], loss.penalty, curvatures, dispersion=1.0)


class _LogLoss:
    """The penalised log loss. Its parameters are (term, output), with the intercepts last."""

    def __init__(self, design: Design, codes: Indices, penalty: float) -> None:
        shares = np.bincount(codes, design.weights) / len(codes)
        truth = np.equal.outer(codes, np.arange(len(shares))).astype(float)
        null_logits = np.log(shares)
        if len(shares) == 2:
            truth = truth[:, 1:]
            null_logits = null_logits[1:] - null_logits[0]
            shares = shares[1:]
        self.design = design
        self.penalty = penalty
        self.null_curvatures = shares * (1 - shares)
        self.null_parameters = np.vstack([np.zeros((len(design.terms), len(shares))), null_logits])
        self._means = design.means
        # The truth enters the loss and its gradient only by these sums, so no step reads it again.
        truth *= design.weights[:, None]
        self._truth_sums = np.vstack([design.products_with(truth), truth.sum(axis=0)])

    def predict(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Each row's log-sum-exp, and the probabilities as (output, row), whose sums are fast."""
        coefficients = parameters[:-1]
        logits = np.ascontiguousarray(coefficients.T @ self.design.matrix)
        logits += (parameters[-1] - self._means @ coefficients)[:, None]
        has_one_output = len(logits) == 1  # Then the other class has a logit of zero.
        largest = np.maximum(logits[0], 0) if has_one_output else logits.max(axis=0)
        logits -= largest
        odds = np.exp(logits, out=logits)
        totals = odds[0] + np.exp(-largest) if has_one_output else odds.sum(axis=0)
        odds /= totals
        return largest + np.log(totals), odds

    def at(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and the probabilities."""
        design, coefficients = self.design, parameters[:-1]
        log_totals, probabilities = self.predict(parameters)
        loss = design.weights @ log_totals - np.vdot(self._truth_sums, parameters)
        expected = probabilities * design.weights
        gradient = -self._truth_sums
        totals = expected.sum(axis=1)
        gradient[:-1] += design.matrix @ expected.T - self._means[:, None] * totals
        gradient[:-1] += self.penalty * coefficients
        gradient[-1] += totals
        penalty = self.penalty / 2 * np.vdot(coefficients, coefficients)
        return float(loss + penalty), gradient, probabilities


def _by_lbfgs(loss: _LogLoss, tolerance: float, n_iterations: int) -> tuple[Floats, bool]:
    """Return the parameters, and whether they have converged.

    It works in coordinates in which the null model's Hessian is the identity, where it needs
    several times fewer steps.
    """
    design = loss.design
    spectrum = design.spectrum
    eigenvalues = design.squares if spectrum is None else spectrum.values
    # Of each coordinate, as (direction, output). The last direction is the intercept's.
    curvatures = np.append(eigenvalues, len(design.rows))[:, None] * loss.null_curvatures
    curvatures[:-1] += loss.penalty
    steps = 1 / np.sqrt(np.maximum(curvatures, 1e-12))

    def parameters_at(point: Floats) -> Floats:
        moves = point.reshape(steps.shape) * steps
        if spectrum is not None:
            moves = np.concatenate([spectrum.vectors @ moves[:-1], moves[-1:]])
        return np.asarray(loss.null_parameters + moves)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        value, gradient, _ = loss.at(parameters_at(point))
        if spectrum is not None:
            gradient = np.concatenate([spectrum.vectors.T @ gradient[:-1], gradient[-1:]])
        return value, (gradient * steps).ravel()

    options = {"maxiter": n_iterations, "gtol": tolerance}
    start = np.zeros(steps.size)
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return parameters_at(best.x), bool(best.success)


def _by_newton(loss: _LogLoss, tolerance: float, parameters: Floats) -> Floats:
    """Each step is halved until it lowers the loss."""
    design = loss.design
    n_terms, n_outputs = parameters.shape
    terms: Any = np.ones((n_terms, len(design.rows)), np.float32)
    np.subtract(design.matrix, design.means[:, None], out=terms[:-1], casting="same_kind")
    terms *= np.sqrt(design.weights).astype(np.float32)
    penalties = np.tile(np.append(np.full(n_terms - 1, loss.penalty), 1e-12), n_outputs)

    def solve(hessian: Floats, gradient: Floats) -> Floats:
        step = np.linalg.solve(hessian, gradient.T.ravel())
        return np.asarray(step).reshape(n_outputs, n_terms).T

    value, gradient, probabilities = loss.at(parameters)
    for _ in range(MAX_NEWTON_STEPS):
        hessian = _hessian(terms, probabilities)
        hessian.flat[:: len(hessian) + 1] += penalties
        step = solve(hessian, gradient)
        for _ in range(MAX_HALVINGS):
            tried = loss.at(parameters - step)
            if tried[0] < value:
                break
            step /= 2
        else:
            break
        parameters = parameters - step
        value, gradient, probabilities = tried
        step = solve(hessian, gradient)  # Near the minimum the last Hessian is good enough.
        if np.vdot(gradient, step) < (LAST_STEP * tolerance) ** 2:
            return parameters - step if loss.at(parameters - step)[0] < value else parameters
    return parameters


def _hessian(terms: Floats, probabilities: Floats) -> Floats:
    """Of the log loss, ordered by output and then by term. ``terms`` has the weights' roots."""
    (n_terms, n_rows), n_outputs = terms.shape, len(probabilities)
    # Products of smaller ones would be subnormal in single precision, and very slow.
    probabilities = np.clip(probabilities, 1e-12, 1 - 1e-12)
    roots = np.sqrt(probabilities * (1 - probabilities)).astype(np.float32)
    probabilities = probabilities.astype(np.float32)
    hessian = np.zeros((n_outputs * n_terms, n_outputs * n_terms))
    of_each_output = np.zeros((n_outputs, n_terms, n_terms))
    for start in range(0, n_rows, HESSIAN_ROWS):
        rows = slice(start, start + HESSIAN_ROWS)
        scaled = roots[:, None, rows] * terms[:, rows]
        of_each_output += scaled @ scaled.transpose(0, 2, 1)
        if n_outputs > 1:
            scaled = (probabilities[:, None, rows] * terms[:, rows]).reshape(len(hessian), -1)
            hessian -= scaled @ scaled.T
    outputs = np.arange(n_outputs)
    hessian.reshape(n_outputs, n_terms, n_outputs, n_terms)[outputs, :, outputs] = of_each_output
    hessian.flat[:: len(hessian) + 1] *= 1 + HESSIAN_ROUNDING
    return hessian


def class_probabilities(logits: Floats) -> Floats:
    """From `fit_logistic`'s outputs to a probability for each class."""
    if logits.shape[1] == 1:
        return np.asarray(expit(np.hstack([-logits, logits])))
    return np.asarray(softmax(logits, axis=1))
