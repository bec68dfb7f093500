"""Propose features from some training rows, in rounds that each build on the one before.

A quick built-in model, the *guide*, says which columns matter and what is left to explain.
"""

import math
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.deadline import Deadline
from featwalk.construction._candidates import (
    MAX_COLUMNS_IN_OPERAND,
    N_PAIRED,
    Candidates,
    Ingredients,
    rounded,
)
from featwalk.construction._expressions import HISTORY, Expression, apply
from featwalk.construction._screens import (
    LinearScreen,
    TreeScreen,
    interacting,
    shortlists,
    standardised,
    values_of,
    without_near_copies,
)
from featwalk.construction._values import Learning, Sample
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives import Boosting, Linear
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._row_sample import RowSampler

MAX_SCREENED_ROWS = 8000
MAX_SCREENED_OUTPUTS = 10
MAX_INTERACTING = 600  # The columns among which every pair is tried for a pure interaction.
GUIDE_EFFORT = 0.25
GUIDE_LEAVES = 12
TREE_ROUNDS = 2
TREE_COLUMNS = 60
TREE_SHORTLIST = 40
COPY_CORRELATION = 0.985
LINEAR_ROUNDS = 3
LINEAR_COLUMNS = 200
LINEAR_TERMS = 120
LINEAR_SHORTLIST = 250
SUM_TERMS = (3, 8)
CLIP_MARGIN = 0.1


class Guidance(NamedTuple):
    """What one fit of the guide tells."""

    columns: Floats  # The importance of each column of the table.
    features: Floats  # And of each new feature.
    predictions: Floats  # Of its own training rows.
    terms: Floats  # A linear guide's most important terms, as (term, row).


class Rounds:
    """One run, on a sample of the training rows."""

    def __init__(
        self,
        source: Learning,
        ingredients: Ingredients,
        data: Dataset,
        places: Indices,
        train: Indices,
        offered: Indices,
        is_linear: bool,
        seed: int,
    ) -> None:
        drawn, _ = RowSampler.of(data, MAX_SCREENED_ROWS, seed).draw(Fold(train, NO_ROWS), 0)
        self._data = replace(
            data.take(drawn.rows), sample_weight=data.weights[drawn.rows] * drawn.factors
        )
        self._sample = Sample(source, places[drawn.rows])
        self._ingredients = ingredients
        self._offered = offered
        self._is_linear = is_linear
        self._seed = seed
        truth = self._data.target.truth()
        self._outputs = np.argsort(-truth.std(axis=0), kind="stable")[:MAX_SCREENED_OUTPUTS]
        if self._data.target.is_categorical and truth.shape[1] == 2:
            self._outputs = self._outputs[:1]  # The other only mirrors it.
        self._truth = truth[:, self._outputs]

    def propose(self, most: int, deadline: Deadline) -> list[Expression]:
        """At most so many features, the most promising first."""
        if self._data.target.is_constant():
            return []
        with np.errstate(all="ignore"):
            return (self._for_linear if self._is_linear else self._for_trees)(most, deadline)

    def importances(self, features: list[Expression]) -> Floats:
        with np.errstate(all="ignore"):
            return self._fit(self._offered, features).features

    def _for_trees(self, most: int, deadline: Deadline) -> list[Expression]:
        """Screen, and then let the booster itself choose among the shortlist."""
        guidance = self._fit(self._offered, [])
        interacting = self._interacting(guidance)
        columns = self._top_columns(guidance, interacting, TREE_COLUMNS)
        kept: list[Expression] = []
        for number in range(TREE_ROUNDS):
            stages = [self._truth, self._truth - guidance.predictions]
            screen = TreeScreen(self._sample, stages, self._data.weights)
            candidates = self._candidates(guidance, kept, interacting, number)
            lists = shortlists(candidates, self._sample, screen.gains, 3 * TREE_SHORTLIST, deadline)
            sums = self._weighted_sums(guidance) if number == 0 else []
            listed = [each for each in chain(sums, *zip_longest(*lists)) if each is not None]
            if not listed or deadline.passed:
                break
            settled = list(dict.fromkeys([*kept, *candidates.numbers[:N_PAIRED]]))
            values = values_of(self._sample, [*settled, *listed])
            distinct = without_near_copies(values, len(settled), TREE_SHORTLIST, COPY_CORRELATION)
            pool = [*kept, *(listed[place] for place in distinct)]
            guidance = self._fit(columns, pool)
            best = np.argsort(-guidance.features, kind="stable")[:most]
            best = best[guidance.features[best] > 0]
            kept = [pool[place] for place in best]
            guidance = guidance._replace(features=guidance.features[best])
            interacting = []
        return kept

    def _for_linear(self, most: int, deadline: Deadline) -> list[Expression]:
        """Forward selection, with a fresh fit after each share of the features."""
        guidance = self._fit(self._offered, [])
        interacting = self._interacting(guidance)
        columns = self._top_columns(guidance, interacting, LINEAR_COLUMNS)
        kept: list[Expression] = []
        for number in range(LINEAR_ROUNDS):
            if number:
                guidance = self._fit(columns, kept)
            predictions = guidance.predictions
            residuals = self._truth - predictions
            variances = np.broadcast_to(np.mean(residuals**2, axis=0), residuals.shape)
            if self._data.target.is_categorical:
                variances = predictions * (1 - predictions)
            screen = LinearScreen(guidance.terms, residuals, variances, self._data.weights)
            candidates = self._candidates(guidance, kept, interacting, number)
            lists = shortlists(candidates, self._sample, screen.gains, LINEAR_SHORTLIST, deadline)
            listed = [each for each in chain(*lists) if each not in kept]
            quota = math.ceil((most - len(kept)) / (LINEAR_ROUNDS - number))
            chosen = screen.choose(values_of(self._sample, listed), quota)
            kept += [listed[place] for place in chosen]
            if not chosen or len(kept) == most or deadline.passed:
                break
        return kept

    def _fit(self, columns: Indices, features: list[Expression]) -> Guidance:
        own = self._data.table
        table = Table(
            source=None,
            numbers=[*(own.numbers[i] for i in columns), *values_of(self._sample, features)],
            names=None,
            categorical=np.append(own.categorical[columns], np.zeros(len(features), bool)),
            n_rows=own.n_rows,
        )
        rows = np.arange(own.n_rows)
        fold = Fold(rows, rows)
        guide = Linear() if self._is_linear else Boosting(n_leaves=GUIDE_LEAVES)
        config = ScoringConfig(self._data.target.default_metric, [fold], True, self._seed)
        model = guide.prepare(replace(self._data, table=table), config).model
        everything = np.ones(table.n_columns, bool)
        fit = model.fit(FitRequest(everything, fold, GUIDE_EFFORT, with_importances=True))
        assert fit.importances is not None
        terms = np.empty((0, own.n_rows))
        if isinstance(model, LinearModel):
            # The new features come first, or a near copy of one could be chosen again.
            is_new = np.arange(table.n_columns) >= len(columns)
            widths = np.bincount(model.terms.columns)
            priorities = np.where(is_new, np.inf, fit.importances / widths)[model.terms.columns]
            n_terms = min(LINEAR_TERMS + len(features), own.n_rows // 3)
            terms = model.terms.matrix(np.argsort(-priorities, kind="stable")[:n_terms], rows)
            terms = terms.toarray() if sparse.issparse(terms) else terms
        by_column = np.full(own.n_columns, -np.inf)
        by_column[columns] = fit.importances[: len(columns)]
        predictions = fit.test.values()[:, self._outputs]
        return Guidance(by_column, fit.importances[len(columns) :], predictions, terms)

    def _ranked(self, guidance: Guidance, among: dict[int, Expression]) -> list[int]:
        return sorted(among, key=lambda index: -guidance.columns[index])

    def _interacting(self, guidance: Guidance) -> list[int]:
        numbers = self._ingredients.numbers
        ranked = self._ranked(guidance, numbers)[:MAX_INTERACTING]
        if len(ranked) <= N_PAIRED:
            return []
        values = values_of(self._sample, [numbers[index] for index in ranked])
        found = interacting(values, (self._truth - guidance.predictions)[:, 0])
        return [ranked[place] for place in found]

    def _top_columns(self, guidance: Guidance, interacting: list[int], most: int) -> Indices:
        best = self._offered[np.argsort(-guidance.columns[self._offered], kind="stable")[:most]]
        return np.union1d(best, interacting[:most]).astype(np.intp)

    def _candidates(
        self, guidance: Guidance, kept: list[Expression], interacting: list[int], number: int
    ) -> Candidates:
        ingredients = self._ingredients
        importances = {each: guidance.columns[index] for index, each in ingredients.numbers.items()}
        for feature, importance in zip(kept, guidance.features, strict=True):
            if len(feature.columns()) <= MAX_COLUMNS_IN_OPERAND:
                importances[feature] = importance
                # A feature takes its columns' importance, but they may have more to give.
                for node in feature.nodes():
                    if node in importances:
                        importances[node] = max(importances[node], importance / 2)
        ranked = sorted(importances, key=lambda each: -importances[each])
        found = [ingredients.numbers[index] for index in interacting]
        merged = dict.fromkeys(each for each in chain(*zip_longest(ranked, found)) if each)
        numbers = [each for each in list(merged)[:150] if self._varies(each)]
        keys = [ingredients.categories[i] for i in self._ranked(guidance, ingredients.categories)]
        target = self._data.target
        return Candidates(
            self._sample, ingredients, target, numbers, keys, self._is_linear, number == 0
        )

    def _varies(self, expression: Expression) -> bool:
        values = self._sample.remember(expression)
        return bool(np.fmin.reduce(values) < np.fmax.reduce(values))

    def _weighted_sums(self, guidance: Guidance) -> list[Expression]:
        """Trees follow a slope across several columns only in many small steps."""
        if "arithmetic" not in self._ingredients.operations or not SUM_TERMS:
            return []
        numbers = self._ingredients.numbers
        columns = [numbers[index] for index in self._ranked(guidance, numbers)[:250]]
        values = values_of(self._sample, columns)
        is_usable = np.isnan(values).mean(axis=1) < 0.2
        columns = [each for each, usable in zip(columns, is_usable, strict=True) if usable]
        values = values[is_usable]
        if len(columns) < 3:
            return []
        scaled = standardised(values).astype(float)
        weights = self._data.weights
        sums = []
        for truth in self._truth.T[:3]:
            residuals = (truth - np.average(truth, weights=weights))[:, None]
            variances = np.broadcast_to(np.mean(residuals**2), residuals.shape)
            screen = LinearScreen(scaled[:0], residuals, variances, weights)
            screen._min_gain = 4
            chosen = screen.choose(values, max(SUM_TERMS))
            for size in sorted({min(each, len(chosen)) for each in SUM_TERMS} - {0, 1, 2}):
                places = chosen[:size]
                design = scaled[places]
                gram = (design * weights) @ design.T + 0.01 * len(weights) * np.eye(size)
                slopes = np.linalg.solve(gram, design @ (weights * residuals[:, 0]))
                slopes /= np.nanstd(values[places], axis=1)
                terms = [
                    apply("fill", columns[place], value=float(np.nanmedian(values[place])))
                    if np.isnan(values[place]).any()
                    else columns[place]
                    for place in places
                ]
                total = terms[0]
                for term, slope in zip(terms[1:], slopes[1:] / slopes[0], strict=True):
                    factor = rounded(abs(slope), math.inf, digits=2)
                    term = term if factor == 1 else apply("product", factor, term)
                    total = apply("sum" if slope > 0 else "difference", total, term)
                sums.append(total)
        return sums[::-1]

    def guarded(self, feature: Expression, fills: bool) -> Expression:
        """Keep it from misleading the model on a row that is unlike the training rows."""
        with np.errstate(all="ignore"):
            values = values_of(self._sample, [feature])[0]
        known = values[~np.isnan(values)]
        if not len(known):
            return feature
        spread = known.std()
        if (
            self._is_linear
            and feature.uses(("product", "ratio", "square"))
            and not feature.uses(HISTORY)
        ):
            margin = CLIP_MARGIN * np.ptp(known)
            bounds = (known.min() - margin, known.max() + margin)
            feature = apply("clip", feature, value=tuple(rounded(each, spread) for each in bounds))
        return apply("fill", feature, value=rounded(known.mean(), spread)) if fills else feature
