"""Propose features from some training rows, in rounds that each build on the one before.

A quick built-in model, the *guide*, says which columns matter and what is left to explain.
"""

import math
from dataclasses import replace
from itertools import chain, compress, zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.table import Table
from featwalk._data.targets import Numbers, Target
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.deadline import Deadline
from featwalk.construction._candidates import (
    MAX_COLUMNS_IN_OPERAND,
    N_LAGGED,
    N_PAIRED,
    N_SINGLE,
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
    spread_out,
    standardised,
    values_of,
    without_near_copies,
)
from featwalk.construction._values import Learning, Sample
from featwalk.extend._model import NO_ROWS, FitRequest, Model
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives import Boosting, Linear
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._row_sample import RowSampler

MAX_SCREENED_ROWS = 8000
MAX_SCREENED_OUTPUTS = 10  # Of a target with many classes, those that vary most.
MAX_INTERACTING = 600  # The columns among which every pair is tried for a pure interaction.
GUIDE_EFFORT = 0.25
GUIDE_LEAVES = 12  # Larger trees would fit the noise, and leave no residuals to go by.

N_ROUNDS = 2
# For each kind of model: the raw columns that its guide keeps after the first fit, and the length
# of a shortlist.
TREE_COLUMNS, TREE_SHORTLIST = 60, 40
LINEAR_COLUMNS, LINEAR_SHORTLIST = 200, 250
LONG_LIST = 1500  # Long enough to hold some candidates on the weaker columns too.
N_RESIDUAL_FOLDS = 3
COPY_CORRELATION = 0.985  # Of ranks. To a tree, features that agree more closely are the same.
LINEAR_TERMS = 120  # The most important ones, which a candidate must add something to.

# Shares of the most features that may be added: the sizes of the proposals.
FEW, SOME = 0.1, 1 / 3
N_PROPOSALS = 4
# A linear model's products are clipped to their training range, widened by this share of it.
CLIP_MARGIN = 0.1
TIGHT_SHARE = 0.005  # Of the training rows at each end, which a tight clip leaves out of the range.
LAW_SHARE = 0.5  # Of the raw columns' training loss. Features that leave more are clipped tightly.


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
            self._outputs = np.array([1])  # The other only mirrors it.
        self._truth = truth[:, self._outputs]

    def propose(self, most: int, fills: bool, deadline: Deadline) -> list[list[Expression]]:
        """`N_PROPOSALS` rival lists of at most so many features, the shortest first.

        ``fills`` gives a feature its mean where it would be missing.
        """
        if self._data.target.is_constant():
            return [[]] * N_PROPOSALS
        few, some = math.ceil(FEW * most), math.ceil(SOME * most)
        with np.errstate(all="ignore"):
            if self._is_linear:
                clear, all_found = self._for_linear(most, deadline)
                proposals = [clear[:few], clear[:some], clear, all_found]
            else:
                best, corrections, varied = self._for_trees(most, deadline)
                proposals = [best[:few], corrections[:some], varied, best]
            return [[*map(self._filled, each)] if fills else each for each in proposals]

    def importances(self, columns: list[str], features: list[Expression]) -> Floats:
        """Of the features, beside the raw columns of these names."""
        places = np.flatnonzero(np.isin(self._data.table.column_names(), columns))
        with np.errstate(all="ignore"):
            return self._fit(places, features).features

    def _for_trees(self, most: int, deadline: Deadline) -> tuple[list[Expression], ...]:
        """The features that a booster uses most, those that correct its errors, and varied ones.

        The first sum up the strongest columns. That can halve the loss, but it can also crowd out
        the weaker columns. The varied ones share the columns evenly, so they overfit less.
        """
        guidance = self._fit(self._offered, [])
        interacting = self._interacting(guidance)
        columns = self._top_columns(guidance, interacting, TREE_COLUMNS)
        residuals = self._truth - self._held_out_predictions(columns)
        kept: list[Expression] = []
        corrections: list[Expression] = []
        varied: list[Expression] = []
        for number in range(N_ROUNDS):
            screen = TreeScreen(self._sample, [self._truth, residuals], self._data.weights)
            candidates = self._candidates(guidance, kept, interacting, number)
            long_lists = shortlists(candidates, self._sample, screen.gains, LONG_LIST, deadline)
            if not any(long_lists) or deadline.passed:
                break
            lists = [each[: 3 * TREE_SHORTLIST] for each in long_lists]
            settled = list(dict.fromkeys([*kept, *candidates.numbers[:N_PAIRED]]))
            if number == 0:
                most_uses = max(2, math.ceil(2 * most / min(len(columns), candidates.n_paired)))
                varied = spread_out(long_lists[0], most, most_uses)
                pool = self._distinct(lists[1], settled)
                gains = self._fit(columns, pool, Numbers(residuals[:, 0])).features
                corrections = [pool[place] for place in _best_first(gains)]
            pool = [*kept, *self._distinct(_in_turn(*lists), settled)]
            guidance = self._fit(columns, pool)
            best = _best_first(guidance.features)[:most]
            kept = [pool[place] for place in best]
            guidance = guidance._replace(features=guidance.features[best])
            residuals = self._truth - guidance.predictions
            interacting = []
        return kept, corrections, varied

    def _distinct(self, listed: list[Expression], settled: list[Expression]) -> list[Expression]:
        values = values_of(self._sample, [*settled, *listed])
        places = without_near_copies(values, len(settled), TREE_SHORTLIST, COPY_CORRELATION)
        return [listed[place] for place in places]

    def _held_out_predictions(self, columns: Indices) -> Floats:
        parts = np.unique(self._data.blocks, return_inverse=True)[1] % N_RESIDUAL_FOLDS
        model = self._model(Boosting(), columns, [], self._data.target)
        predictions = np.tile(self._truth.mean(axis=0), (len(parts), 1))
        for part in np.unique(parts) if parts.any() else ():
            fold = Fold(np.flatnonzero(parts != part), np.flatnonzero(parts == part))
            fit = model.fit(FitRequest(np.ones(len(columns), bool), fold, GUIDE_EFFORT))
            predictions[fold.test] = fit.test.values()[:, self._outputs]
        return predictions

    def _for_linear(self, most: int, deadline: Deadline) -> tuple[list[Expression], ...]:
        """Forward selection: the features whose gain was clear, and all that it found."""
        guidance = self._fit(self._offered, [])
        interacting = self._interacting(guidance)
        columns = self._top_columns(guidance, interacting, LINEAR_COLUMNS)
        raw_loss = self._loss(guidance)
        is_clear: dict[Expression, bool] = {}
        for number in range(N_ROUNDS):
            screen = LinearScreen(guidance.terms, self._truth, self._data.weights)
            candidates = self._candidates(guidance, [*is_clear], interacting, number)
            lists = shortlists(candidates, self._sample, screen.gains, LINEAR_SHORTLIST, deadline)
            new = [each for each in chain(*lists) if each not in is_clear]
            listed = [each for each in new if self._is_genuine(each, screen.residuals)]
            quota = math.ceil((most - len(is_clear)) / (N_ROUNDS - number))
            chosen = screen.choose(values_of(self._sample, listed), quota)
            if not chosen:
                break
            is_clear |= {listed[place]: chosen[place] for place in chosen}
            guidance = self._fit(columns, [*is_clear])
            if len(is_clear) == most or deadline.passed:
                break
        # Features that remove most of the loss have found a law, which holds in the tails too.
        is_law = self._loss(guidance) < LAW_SHARE * raw_loss
        found = [self._clipped(each, is_tight=not is_law) for each in is_clear]
        return list(compress(found, is_clear.values())), found

    def _loss(self, guidance: Guidance) -> float:
        return float(np.sum(self._data.weights @ (self._truth - guidance.predictions) ** 2))

    def _is_genuine(self, feature: Expression, residuals: Floats) -> bool:
        """An out-of-fold target mean runs against the residuals of a model that has its keys.

        That is an artefact of the folds, so only one that runs with them counts.
        """
        if feature.op != "target_mean":
            return True
        values = standardised(values_of(self._sample, [feature]))
        return bool((values @ residuals[:, self._outputs == feature.value[0]]).sum() > 0)

    def _model(
        self, guide: Boosting | Linear, columns: Indices, features: list[Expression], target: Target
    ) -> Model:
        """The guide, prepared for some raw columns and then some features."""
        own = self._data.table
        table = Table(
            source=None,
            numbers=[*(own.numbers[i] for i in columns), *values_of(self._sample, features)],
            names=None,
            categorical=np.append(own.categorical[columns], np.zeros(len(features), bool)),
            n_rows=own.n_rows,
        )
        rows = np.arange(own.n_rows)
        config = ScoringConfig(None, [Fold(rows, rows)], folds_requested=True, seed=self._seed)
        data = replace(self._data, table=table, target=target)
        if isinstance(guide, Linear):
            return LinearModel.of(data, config)
        return guide.prepare(data, replace(config, scoring=plain_scoring(target))).model

    def _fit(
        self, columns: Indices, features: list[Expression], target: Target | None = None
    ) -> Guidance:
        """Another ``target`` than the dataset's gives only importances."""
        own = self._data.table
        rows = np.arange(own.n_rows)
        guide = Linear() if self._is_linear else Boosting(n_leaves=GUIDE_LEAVES)
        model = self._model(guide, columns, features, target or self._data.target)
        everything = np.ones(len(columns) + len(features), bool)
        request = FitRequest(everything, Fold(rows, rows), GUIDE_EFFORT, with_importances=True)
        fit = model.fit(request)
        assert fit.importances is not None
        terms = np.empty((0, own.n_rows))
        if isinstance(model, LinearModel):
            # The new features come first, or a near copy of one could be chosen again.
            is_new = np.arange(len(everything)) >= len(columns)
            widths = np.bincount(model.terms.columns)
            priorities = np.where(is_new, np.inf, fit.importances / widths)[model.terms.columns]
            n_terms = min(LINEAR_TERMS + len(features), own.n_rows // 3)
            terms = model.terms.matrix(np.argsort(-priorities, kind="stable")[:n_terms], rows)
            terms = terms.toarray() if sparse.issparse(terms) else terms
        by_column = np.full(own.n_columns, -np.inf)
        by_column[columns] = fit.importances[: len(columns)]
        predictions = fit.test.values()[:, [0] if target else self._outputs]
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
        merged = _in_turn(ranked, found)[: N_SINGLE + N_LAGGED]
        numbers = [each for each in merged if self._varies(each)]
        keys = [ingredients.categories[i] for i in self._ranked(guidance, ingredients.categories)]
        target = self._data.target
        return Candidates(
            self._sample, ingredients, target, numbers, keys, self._is_linear, number == 0
        )

    def _varies(self, expression: Expression) -> bool:
        values = self._sample.remember(expression)
        return bool(np.fmin.reduce(values) < np.fmax.reduce(values))

    def _clipped(self, feature: Expression, is_tight: bool) -> Expression:
        """One odd row can give a product an absurd value, and a linear model would follow it.

        A tight clip also winsorises training outliers. What may follow a trend is left alone.
        """
        is_steep = feature.uses(("product", "ratio", "square", *(["hinge", "abs"] * is_tight)))
        if not is_steep or feature.uses((*HISTORY, "date")):
            return feature
        values = self._sample.remember(feature)
        low, high = np.nanquantile(values, [TIGHT_SHARE, 1 - TIGHT_SHARE])
        if not (is_tight and low < high):
            low, high = np.nanmin(values), np.nanmax(values)
        low, high = low - CLIP_MARGIN * (high - low), high + CLIP_MARGIN * (high - low)
        spread = np.nanstd(values)
        return apply("clip", feature, value=(rounded(low, spread), rounded(high, spread)))

    def _filled(self, feature: Expression) -> Expression:
        values = self._sample.remember(feature)
        return apply("fill", feature, value=rounded(np.nanmean(values), np.nanstd(values)))


def plain_scoring(target: Target) -> str | None:
    """The Brier score for classes, in place of a log loss that is recalibrated first."""
    return target.default_metric if target.default_scoring == CALIBRATED_LOG_LOSS else None


def _best_first(gains: Floats) -> Indices:
    """The places of those that are positive."""
    return np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]


def _in_turn(*lists: list[Expression]) -> list[Expression]:
    """The first of each list, then the second of each, and so on, without repeats."""
    return list(dict.fromkeys(each for each in chain(*zip_longest(*lists)) if each is not None))
