"""Fit ridge regression to a number, and logistic regression to classes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax

from featwalk._utils.arrays import Floats, Indices
from featwalk.objectives._linear.terms import Terms

MIN_EIGENVALUE = 1e-10  # As a share of the largest. Smaller ones are rounding error.


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues of the centred, weighted Gram matrix that are not zero, and their vectors."""

    values: Floats
    vectors: Floats  # (term, value)

    @classmethod
    def of_gram(cls, gram: Floats) -> Self:
        values, vectors = np.linalg.eigh(gram)
        is_kept = values > MIN_EIGENVALUE * values.max(initial=0)
        return cls(values[is_kept], vectors[:, is_kept])

    @classmethod
    def of_matrix(cls, matrix: Any, weights: Floats) -> Self:
        """``matrix`` is (term, row). With more terms than rows, the rows' products are factored."""
        n_terms, n_rows = matrix.shape
        if n_terms <= n_rows:
            return cls.of_gram(centred_gram(matrix, weights))
        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        centred = (dense - term_means(dense, weights)[:, None]) * np.sqrt(weights)
        by_row = cls.of_gram(centred.T @ centred)
        return cls(by_row.values, centred @ (by_row.vectors / np.sqrt(by_row.values)))


def term_means(matrix: Any, weights: Floats) -> Floats:
    return np.asarray(matrix @ weights / weights.sum())


def centred_gram(matrix: Any, weights: Floats) -> Floats:
    means = term_means(matrix, weights)
    scaled = matrix * np.sqrt(weights)
    gram = scaled @ scaled.T
    gram = gram.toarray() if sparse.issparse(gram) else gram
    return np.asarray(gram - weights.sum() * np.outer(means, means))


MAX_SHARED_TERMS = 1000  # Up to this many, a fold's whole Gram matrix is kept: 8 MB.
MAX_FACTORED = 600  # Terms or rows, whichever are fewer. Factoring takes the cube of that.
MAX_KEPT_FOLDS = 12


@dataclass(frozen=True)
class FoldSums:
    """Weighted sums over a fold's training rows, for all the table's terms."""

    means: Floats
    squares: Floats  # Of the centred terms: the diagonal of the Gram matrix.
    products: Floats  # With the centred truth, as (term, output).
    gram: Floats | None  # None if there are too many terms.

    @classmethod
    def of(cls, terms: Terms, rows: Indices, weights: Floats, centred_truth: Floats) -> "FoldSums":
        matrix = terms.matrix(np.arange(len(terms)), rows)
        means = term_means(matrix, weights)
        return cls(
            means=means,
            squares=np.maximum(matrix**2 @ weights - weights.sum() * means**2, 0),
            products=np.asarray(matrix @ (weights[:, None] * centred_truth)),
            gram=centred_gram(matrix, weights) if len(terms) <= MAX_SHARED_TERMS else None,
        )


@dataclass
class FoldSumsCache:
    """Keeps the sums of the first folds that it meets. A sum is the same whether kept or not."""

    kept: dict[bytes, FoldSums] = field(default_factory=dict)

    def get(self, terms: Terms, rows: Indices, weights: Floats, centred_truth: Floats) -> FoldSums:
        key = rows.tobytes()
        if key in self.kept:
            return self.kept[key]
        sums = FoldSums.of(terms, rows, weights, centred_truth)
        if len(self.kept) < MAX_KEPT_FOLDS:
            self.kept[key] = sums
        return sums

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A worker gets an empty one."""
        return FoldSumsCache, ()


@dataclass(frozen=True)
class Design:
    """What one fit learns from. Each part is computed only if the fit asks for it."""

    all_terms: Terms
    terms: Indices
    rows: Indices
    weights: Floats  # With mean 1.
    centred_truth: Floats  # (row, output)
    sums: FoldSums

    @property
    def columns(self) -> Indices:
        """The column of each term."""
        return self.all_terms.columns[self.terms]

    @property
    def means(self) -> Floats:
        return self.sums.means[self.terms]

    @property
    def squares(self) -> Floats:
        return self.sums.squares[self.terms]

    @property
    def products(self) -> Floats:
        return self.sums.products[self.terms]

    @cached_property
    def matrix(self) -> Any:
        """As (term, row), and not centred."""
        return self.all_terms.matrix(self.terms, self.rows)

    @cached_property
    def gram(self) -> Floats:
        if self.sums.gram is None:
            return centred_gram(self.matrix, self.weights)
        return self.sums.gram[self.terms][:, self.terms]

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """None if the design is too large to factor."""
        if min(len(self.terms), len(self.rows)) > MAX_FACTORED:
            return None
        if len(self.terms) <= len(self.rows):
            return Spectrum.of_gram(self.gram)
        return Spectrum.of_matrix(self.matrix, self.weights)

    def times(self, coefficients: Floats) -> Floats:
        """The centred terms times (term, output) coefficients, as (row, output)."""
        return np.asarray(self.matrix.T @ coefficients - self.means @ coefficients)

    def products_with(self, by_row: Floats) -> Floats:
        """The centred terms' products with (row, output) values, as (term, output)."""
        return np.asarray(self.matrix @ by_row - np.outer(self.means, by_row.sum(axis=0)))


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
