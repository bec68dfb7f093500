"""The Gram matrix of some terms, factored once for every penalty and every class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats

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
