"""Ridge or logistic regression on standardised numbers and one-hot categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.targets import Target
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._model import ArrayPredictions, Fit, FitRequest, Model
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._linear.importance import column_importances
from featwalk.objectives._linear.logistic import class_probabilities, fit_logistic
from featwalk.objectives._linear.solvers import Design, FoldSumsCache, Solution, fit_ridge
from featwalk.objectives._linear.terms import Terms
from featwalk.objectives._row_sample import MAX_ROWS, RowSample, RowSampler, is_uneven


@dataclass(frozen=True)
class LinearModel(Model):
    """Effort is how closely a logistic fit converges. Importance is the loss of dropping a column.

    All the fits of a fold share its Gram matrix, so a ridge fit never reads the training rows.
    """

    terms: Terms
    target: Target
    weights: Floats
    sampler: RowSampler
    penalty: float | None  # None leaves it to the solver.
    fold_sums: FoldSumsCache

    is_noisy = True
    releases_gil = True

    @classmethod
    def of(
        cls,
        data: Dataset,
        config: ScoringConfig,
        penalty: float | None = None,
        max_rows: int | None = MAX_ROWS,
    ) -> Self:
        return cls(
            terms=Terms.of(data.table, data.weights, data.target),
            target=data.target,
            weights=data.weights,
            sampler=RowSampler.of(data, max_rows, config.seed),
            penalty=penalty,
            fold_sums=FoldSumsCache(),
        )

    def describe(self) -> str:
        return "logistic regression" if self.target.is_categorical else "ridge regression"

    def fit(self, request: FitRequest) -> Fit:
        train, test = self.samples(request)
        train_weights = self.weights[train.rows] * train.factors
        null_prediction = self.target.null_prediction(train.rows, train_weights)
        importances = np.zeros(np.count_nonzero(request.subset))
        if request.subset.any() and not self.target.is_constant(train.rows):
            design = self.design(request.subset, train)
            solution, values = self._solve(design, null_prediction, test.rows, request.effort)
            if request.with_importances:
                importances = column_importances(design, solution)
        else:
            values = np.tile(null_prediction, (len(test.rows), 1))
        predictions = ArrayPredictions(
            target=self.target,
            rows=test.rows,
            weights=self.weights[test.rows] * test.factors,
            is_resampled=is_uneven(train, test),
            by_variant=values[None],
        )
        return Fit(
            test=predictions,
            train_rows=train.rows,
            train_weights=train_weights,
            importances=importances if request.with_importances else None,
        )

    def samples(self, request: FitRequest) -> tuple[RowSample, RowSample]:
        """Every replicate has the same rows, so that they can share the fold's sums."""
        return self.sampler.draw(request.fold, replicate=0)

    def design(self, subset: Mask, train: RowSample) -> Design:
        weights = self.weights[train.rows] * train.factors
        weights = weights / weights.mean()
        truth = self.target.truth(train.rows)
        centred_truth = truth - weights @ truth / len(weights)
        return Design(
            all_terms=self.terms,
            terms=self.terms.of_subset(subset),
            rows=train.rows,
            weights=weights,
            centred_truth=centred_truth,
            sums=self.fold_sums.get(self.terms, train.rows, weights, centred_truth),
        )

    def _solve(
        self, design: Design, null_prediction: Floats, test: Indices, effort: float
    ) -> tuple[Solution, Floats]:
        """Return the solution, and its predictions of the test rows."""
        if not self.target.is_categorical:
            solution = fit_ridge(design, null_prediction, self.penalty)
            return solution, self._outputs(design, solution, test)
        labels = self.target.as_column()[design.rows].astype(np.intp)
        is_present = np.bincount(labels, minlength=self.target.n_outputs) > 0
        codes = (np.cumsum(is_present) - 1)[labels]
        solution = fit_logistic(design, codes, self.penalty, effort)
        probabilities = np.zeros((len(test), self.target.n_outputs))
        probabilities[:, is_present] = class_probabilities(self._outputs(design, solution, test))
        return solution, probabilities

    def _outputs(self, design: Design, solution: Solution, rows: Indices) -> Floats:
        offsets = solution.intercepts - design.means @ solution.coefficients
        return np.asarray(self.terms.matrix(design.terms, rows).T @ solution.coefficients + offsets)
