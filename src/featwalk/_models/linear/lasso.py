"""The order in which columns enter the lasso, as its penalty falls."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from featwalk._core.arrays import Floats
from featwalk._models.linear.design import Design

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
