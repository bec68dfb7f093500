"""What a linear fit learns from, and ridge regression. `logistic` fits classes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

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
# Generalised cross-validation takes all rows as equally influential, and so picks too small a
# penalty where rare levels or long tails make a few of them much more so. Leaving each row out does
# not, but it reads the rows again. With more rows for each term than this, the penalty matters
# too little to pay for that.
MAX_ROWS_PER_TERM_TO_LEAVE_OUT = 20
MAX_ITERATIONS = 300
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
    """With no ``penalty``, the leave-one-out error on the training rows chooses it."""
    spectrum = design.spectrum
    if spectrum is None:
        return _fit_large_ridge(design, mean, penalty)
    penalties = RIDGE_PENALTIES if penalty is None else np.array([penalty])
    projections = spectrum.vectors.T @ design.products
    totals = spectrum.values + penalties[:, None]  # (penalty, eigenvalue)
    explained = (totals + penalties[:, None]) / totals**2 @ (projections**2).sum(axis=1)
    residuals = np.maximum((design.weights @ design.centred_truth**2).sum() - explained, 0)
    freedoms_left = _freedoms_left(design, (spectrum.values / totals).sum(axis=1))
    if penalty is None and len(design.rows) <= MAX_ROWS_PER_TERM_TO_LEAVE_OUT * len(design.terms):
        errors = _leave_one_out_errors(design, spectrum, projections, totals)
    else:
        errors = residuals / freedoms_left**2  # Generalised cross-validation approximates them.
    best = int(np.argmin(errors))
    return Solution(
        coefficients=spectrum.vectors @ (projections / totals[best, :, None]),
        intercepts=mean,
        penalty=float(penalties[best]),
        curvatures=np.ones(len(mean)),
        dispersion=float(residuals[best] / freedoms_left[best]) / len(mean),
    )


def _leave_one_out_errors(
    design: Design, spectrum: Spectrum, projections: Floats, totals: Floats
) -> Floats:
    """For each penalty, the squared error of predicting each row from the others.

    No refit is needed: a row's error is its residual over one minus its leverage.
    """
    components = design.times(spectrum.vectors)  # (row, eigenvalue)
    residuals = design.centred_truth - components @ (projections / totals[:, :, None])
    leverages = design.weights * (1 / totals @ components.T**2 + 1 / len(design.rows))
    errors = (residuals**2).sum(axis=2) / np.maximum(1 - leverages, 1e-9) ** 2  # (penalty, row)
    return np.asarray(errors @ design.weights)


def _freedoms_left(design: Design, used: Any) -> Any:
    return np.maximum(len(design.rows) - 1 - used, 1e-9)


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
        freedoms_left = _freedoms_left(design, (roots * probe) @ fitted[:, -1])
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
