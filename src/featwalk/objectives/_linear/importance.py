"""Rank columns for a linear model: by the loss of dropping each, or by the lasso's path."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from featwalk._utils.arrays import Floats, Indices
from featwalk.objectives._linear.solvers import MAX_FACTORED, Design, Solution, Spectrum

# The share of the columns, the least important, that are weighed again as if dropped in turn.
# It is about as many as a round of elimination drops.
DROPPED_SHARE = 0.45


def column_importances(design: Design, solution: Solution) -> Floats:
    """For each of the design's columns."""
    _, starts, widths = np.unique(design.columns, return_index=True, return_counts=True)
    spectrum = design.spectrum
    if spectrum is None or len(design.terms) > MAX_FACTORED:
        return _rough_drop_losses(design, solution, starts) / len(design.rows)
    terms_of = [slice(start, start + width) for start, width in zip(starts, widths, strict=True)]
    approximation = _QuadraticLoss(spectrum, solution)
    # Noise gains by chance for each degree of freedom, which would favour many-level categories.
    extra_freedoms = np.maximum(np.add.reduceat(approximation.freedoms, starts) - 1, 0)
    by_chance = solution.dispersion * len(solution.curvatures) * extra_freedoms

    losses = np.add.reduceat(approximation.term_drop_losses(), starts)
    for place in np.flatnonzero(widths > 1):
        losses[place] = approximation.drop_loss(terms_of[place])
    losses -= by_chance

    # Of two correlated columns, each looks useless while the other stays. So that a round does not
    # drop both, each weak column is weighed again without those that are weaker.
    weakest = np.argsort(losses, kind="stable")[: 1 + int(DROPPED_SHARE * len(losses))]
    limit = losses[weakest[-1]]
    for place in weakest:
        losses[place] = approximation.drop_loss(terms_of[place]) - by_chance[place]
        if losses[place] <= limit:
            approximation.drop(terms_of[place])
    return np.asarray(losses / len(design.rows))


def _rough_drop_losses(design: Design, solution: Solution, starts: Indices) -> Floats:
    """For a design too large to factor: the loss of dropping a column if no other refits."""
    strengths = design.squares[:, None] * solution.curvatures
    losses = (solution.coefficients**2 * (strengths + solution.penalty)).sum(axis=1)
    freedoms = (strengths / (strengths + solution.penalty)).sum(axis=1)
    n_outputs = len(solution.curvatures)
    # With more terms than rows they share the fit, and each gains less than the dispersion.
    typical = np.median(losses / np.maximum(freedoms, 1e-12)) * n_outputs / chi2.median(n_outputs)
    extra_freedoms = np.maximum(np.add.reduceat(freedoms, starts) - n_outputs, 0)
    by_chance = min(solution.dispersion, typical) * extra_freedoms
    return np.asarray(np.add.reduceat(losses, starts) - by_chance)


class _QuadraticLoss:
    """The penalised loss near its minimum, times two. It is exact for ridge regression.

    All outputs share one Hessian: the Gram matrix times their mean curvature, plus the penalty.
    """

    def __init__(self, spectrum: Spectrum, solution: Solution) -> None:
        mean_curvature = max(float(solution.curvatures.mean()), 1e-12)
        strengths = mean_curvature * spectrum.values
        hat = (spectrum.vectors * (strengths / (strengths + solution.penalty))) @ spectrum.vectors.T
        self.freedoms = hat.diagonal()  # Of each term.
        # Kept a little above zero, which rounding could reach under a tiny penalty.
        self._inverse = ((1 + 1e-12) * np.eye(len(hat)) - hat) / solution.penalty
        self._coefficients = solution.coefficients * np.sqrt(solution.curvatures / mean_curvature)

    def term_drop_losses(self) -> Floats:
        return np.asarray((self._coefficients**2).sum(axis=1) / self._inverse.diagonal())

    def drop_loss(self, terms: slice) -> float:
        """Wald's statistic."""
        coefficients = self._coefficients[terms]
        return float((coefficients * self._solve(terms, coefficients)).sum())

    def drop(self, terms: slice) -> None:
        """Hold these terms at zero, and refit the others."""
        shifts = self._solve(terms, self._inverse[terms]).T
        self._coefficients -= shifts @ self._coefficients[terms]
        self._inverse -= np.dot(shifts, self._inverse[terms])

    def _solve(self, terms: slice, right_side: Floats) -> Floats:
        block = self._inverse[terms, terms]
        if len(block) == 1:  # Most are, and dividing is several times quicker.
            return np.asarray(right_side / block)
        return np.asarray(np.linalg.solve(block, right_side))


MAX_TERMS = 300  # Those with the largest products with the target. The rest would enter late.
N_PENALTIES = 25
LAST_PENALTY = 0.01  # As a share of the first, which lets no term in.
TOLERANCE = 1e-3  # Ten times scikit-learn's, since only the order is wanted.


def lasso_importances(design: Design) -> Floats:
    """For each of the design's columns, the number of penalties at which it is in the model.

    The size of its coefficients, as a fraction, breaks ties. Classes are fitted by least squares,
    all together, so that a term enters for all of them at once.
    """
    strengths = np.linalg.norm(design.products, axis=1)
    places = np.sort(np.argsort(-strengths, kind="stable")[:MAX_TERMS])
    screened = replace(design, terms=design.terms[places])
    spectrum = screened.spectrum
    sizes = np.zeros((len(design.terms), N_PENALTIES))
    if spectrum is not None and strengths.any():
        # A problem with the same sums of squares and products, and no more rows than terms.
        roots = np.sqrt(spectrum.values)[:, None]
        X = roots * spectrum.vectors.T
        y = spectrum.vectors.T @ screened.products / roots
        if y.shape[1] == 1 or (y.shape[1] == 2 and np.allclose(y[:, 0], -y[:, 1])):
            y = y[:, 0]  # The second of two classes mirrors the first.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            path = lasso_path(
                X, y / np.linalg.norm(y), eps=LAST_PENALTY, alphas=N_PENALTIES, tol=TOLERANCE
            )
        sizes[places] = (path[1] ** 2).reshape(-1, len(places), N_PENALTIES).sum(axis=0)
    starts = np.unique(design.columns, return_index=True)[1]
    by_column = np.add.reduceat(sizes, starts)
    totals = by_column.sum(axis=1)
    return np.asarray((by_column > 0).sum(axis=1) + totals / (2 * totals.max() or 1.0))
