"""A subset's terms on a fold's training rows, with the sums that all subsets share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._models.linear.spectrum import Spectrum, centred_gram, term_means
from featwalk._models.linear.terms import Terms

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
