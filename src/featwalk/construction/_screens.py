"""Estimate cheaply what each candidate would add to a model, from that model's residuals."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from operator import itemgetter

import numpy as np
from scipy.stats import chi2

from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.deadline import Deadline
from featwalk.construction._expressions import LOOKUPS, Expression
from featwalk.construction._formulas import MAX_VALUE, PAIRS
from featwalk.construction._values import Sample

CELLS_PER_BLOCK = 150_000  # Of the candidates that are screened at once. They stay in the cache.


def values_of(sample: Sample, expressions: list[Expression]) -> Floats:
    """As (expression, row)."""
    values = np.empty((len(expressions), len(sample.rows)))
    for place, expression in enumerate(expressions):
        values[place] = sample.of(expression)
    if values.size and not -MAX_VALUE <= values.min() <= values.max() <= MAX_VALUE:
        values[np.abs(values) > MAX_VALUE] = np.nan
    return values


def shortlists(
    candidates: Iterable[Expression],
    sample: Sample,
    gains_of: Callable[[list[Expression], Floats], Floats],
    length: int,
    deadline: Deadline,
) -> list[list[Expression]]:
    """The best candidates by each of several measures, best first, if their gain is positive.

    ``gains_of`` takes a block and its values, and returns (candidate, measure). Only one block is
    held at a time, so memory does not grow with the number of candidates.
    """
    top = partial(heapq.nlargest, length, key=itemgetter(0))
    stream = iter(candidates)
    best: dict[int, list[tuple[float, Expression]]] = {}
    while not deadline.passed:
        block = list(islice(stream, max(1, CELLS_PER_BLOCK // len(sample.rows))))
        if not block:
            break
        for measure, gains in enumerate(gains_of(block, values_of(sample, block)).T):
            found = [(gains[place], block[place]) for place in np.flatnonzero(gains > 0)]
            entries = best.setdefault(measure, [])
            entries += found
            if len(entries) > 2 * length:
                entries[:] = top(entries)
    return [[expression for _, expression in top(entries)] for entries in best.values()]


def standardised(values: Floats) -> Floats:
    """Each row with mean 0 and variance 1, in single precision. A missing value is the mean."""
    means = values.sum(axis=1) / values.shape[1]
    centred = values - means[:, None]
    for place in np.flatnonzero(np.isnan(means)):
        is_known = ~np.isnan(values[place])
        means[place] = values[place, is_known].sum() / max(is_known.sum(), 1)
        centred[place] = np.where(is_known, values[place] - means[place], 0)
    spreads = np.sqrt(np.einsum("ij,ij->i", centred, centred) / values.shape[1])
    # A constant may still have a spread of rounding error.
    factors = np.where(spreads > 1e-12 * np.abs(means), 1 / spreads, 0)
    scaled: Floats = np.multiply(centred, factors[:, None], out=np.empty(values.shape, np.float32))
    return scaled


class LinearScreen:
    """Forward selection by least squares: a candidate's partial correlation with the residuals.

    Classes count as numbers too. A logistic model that nearly separates its training rows leaves
    no residuals to go by, though a better feature would still help it on new rows.
    """

    # Of the variance of a candidate. One that the terms already explain could gain only by a huge
    # coefficient, which the model's penalty forbids.
    PENALTY = 0.002
    P_VALUE = 0.01
    CLEAR_P_VALUE = 0.001

    def __init__(self, terms: Floats, truth: Floats, weights: Floats) -> None:
        """``terms`` is the model's design as (term, row), and ``truth`` is (row, output)."""
        self._roots = np.sqrt(weights / weights.mean()).astype(np.float32)
        design = np.vstack([terms, np.ones(len(weights))]) * self._roots
        strengths, directions = np.linalg.eigh(design @ design.T)
        is_strong = strengths > 1e-6 * len(weights)
        basis = (directions[:, is_strong] / np.sqrt(strengths[is_strong])).T @ design
        truth = (truth - truth.mean(axis=0)) * self._roots[:, None]
        residuals = truth - basis.T @ (basis @ truth)
        variances = np.sum(residuals**2, axis=0) / max(len(weights) - len(basis), 1)
        # The floor keeps rounding errors from counting as something left to explain.
        deviations = np.sqrt(variances + 1e-9 * truth.var(axis=0).max() + 1e-300)
        self.residuals = (residuals / deviations).astype(np.float32)
        self._basis = basis.astype(np.float32)
        self._penalty = self.PENALTY * len(weights)
        self._min_gain, self._clear_gain = chi2.isf(
            [self.P_VALUE, self.CLEAR_P_VALUE], truth.shape[1]
        )

    def gains(self, _: list[Expression], values: Floats) -> Floats:
        values = standardised(values) * self._roots
        explained = values @ self._basis.T
        left = np.einsum("ij,ij->i", values, values) - np.einsum("ij,ij->i", explained, explained)
        gains = ((values @ self.residuals) ** 2).sum(axis=1) / (np.maximum(left, 0) + self._penalty)
        return np.asarray(gains[:, None] - self._min_gain / 2)

    def choose(self, values: Floats, most: int) -> dict[int, bool]:
        """Add the best candidate to the terms, again and again, while one gains significantly.

        Returns their places, each with whether its gain was clear. The test also uses robust
        standard errors, or a feature that fits one odd row would pass.
        """
        values = standardised(values) * self._roots
        values -= (values @ self._basis.T) @ self._basis
        residuals = self.residuals.copy()
        chosen: dict[int, bool] = {}
        while len(chosen) < min(most, len(values)):
            squares = values**2
            scores = (values @ residuals) ** 2
            gains = scores.sum(axis=1) / (squares.sum(axis=1) + self._penalty)
            robust = (scores / (squares @ residuals**2 + 1e-6 * self._penalty)).sum(axis=1)
            tested = np.minimum(gains, robust)
            is_clear = bool(tested.max() >= self._clear_gain)
            gains[tested < (self._clear_gain if is_clear else self._min_gain)] = 0
            best = int(gains.argmax())
            if not gains[best] > 0:
                break
            chosen[best] = is_clear
            direction = values[best] / np.linalg.norm(values[best])
            residuals -= np.outer(direction, direction @ residuals)
            values -= np.outer(values @ direction, direction)
        return chosen


class TreeScreen:
    """What a tree on the candidate alone would explain, beyond a tree on one of its columns.

    It has two measures: on the target, where a booster starts, and on what the booster leaves.
    """

    EDGES = np.array([1, 4, 8, 13, 19, 24, 28, 31]) / 32  # Quantiles, closer in the tails.
    N_ROWS_FOR_BINS = 256
    MIN_BIN_ROWS = 5
    MARGIN = 1.03  # A candidate must beat its own columns by this factor, which chance seldom does.

    def __init__(self, sample: Sample, stages: list[Floats], weights: Floats) -> None:
        """Each of the ``stages`` is residuals, as (row, output)."""
        self._sample = sample
        centred = [each - np.average(each, axis=0, weights=weights) for each in stages]
        weighted = [each * weights[:, None] for each in centred]
        scaled = [each / (np.sqrt(np.mean(each**2)) or 1.0) for each in weighted]
        self._n_stages = len(stages)
        self._summed = np.column_stack([*scaled, weights]).astype(np.float32)
        self._gains_alone: dict[Expression, Floats] = {}

    def gains(self, block: list[Expression], values: Floats) -> Floats:
        gains = self._binned_gains(values)
        for place, expression in enumerate(block):
            rivals = [self._alone(node) for node in _operands(expression)]
            if rivals:
                gains[place] -= self.MARGIN * np.maximum.reduce(rivals)
        return gains

    def _alone(self, expression: Expression) -> Floats:
        if expression not in self._gains_alone:
            gains = self._binned_gains(values_of(self._sample, [expression]))[0]
            self._gains_alone[expression] = np.maximum(gains, 0)
        return self._gains_alone[expression]

    def _binned_gains(self, values: Floats) -> Floats:
        """Chi-squared statistics less their degrees of freedom. Missing values have a bin too."""
        n_candidates, n_rows = values.shape
        values = values.astype(np.float32)
        ordered = np.sort(values[:, :: max(1, n_rows // self.N_ROWS_FOR_BINS)], axis=1)
        n_known = np.sum(~np.isnan(ordered), axis=1, keepdims=True)
        edges = np.take_along_axis(ordered, (n_known * self.EDGES).astype(np.intp), axis=1)
        edges = np.column_stack([np.nan_to_num(edges), np.full(n_candidates, np.inf, np.float32)])
        below = [np.zeros((n_candidates, self._summed.shape[1]))]
        below += [(values <= edge[:, None]).astype(np.float32) @ self._summed for edge in edges.T]
        below.append(below[0] + self._summed.sum(axis=0))
        sums = np.diff(below, axis=0)  # (bin, candidate, summed)
        sizes = sums[..., -1:]
        gains = sums[..., :-1] ** 2 / (sizes + self.MIN_BIN_ROWS) - (sizes > 0.5)
        return np.asarray(gains.sum(axis=0).reshape(n_candidates, self._n_stages, -1).sum(axis=2))


def _operands(expression: Expression) -> list[Expression]:
    """The numbers that it combines, less any constants. A tree can split on those already."""
    if expression.op in LOOKUPS:
        return [key for key in expression.args if key.op != "text"]
    operands = []
    for arg in expression.args if expression.op in PAIRS else ():
        varying = [each for each in arg.args if each.op != "constant"]
        is_rescaled = arg.op in PAIRS and len(varying) == 1
        operands.append(varying[0] if is_rescaled else arg)
    return operands


def without_near_copies(values: Floats, n_settled: int, most: int, limit: float) -> Indices:
    """The first few rows after the settled ones whose ranks follow no earlier row's closely."""
    values = values[:, :: max(1, values.shape[1] // 1000)]
    ranks = np.array([np.searchsorted(np.sort(each), each) for each in values], float)
    ranks = standardised(ranks)
    correlations = np.abs(ranks @ ranks.T) / ranks.shape[1]
    kept = list(range(n_settled))
    for place in range(n_settled, len(values)):
        if len(kept) < n_settled + most and not (correlations[place, kept] > limit).any():
            kept.append(place)
    return np.array(kept[n_settled:], np.intp) - n_settled


def spread_out(listed: list[Expression], most: int, most_uses: int) -> list[Expression]:
    """The first few, passing over any with a column that so many earlier ones have used."""
    uses: Counter[str] = Counter()
    kept: list[Expression] = []
    for each in listed:
        columns = set(each.columns())
        if len(kept) < most and all(uses[column] < most_uses for column in columns):
            kept.append(each)
            uses.update(columns)
    return kept


def interacting(values: Floats, residuals: Floats) -> list[int]:
    """The columns of the products that clearly follow the residuals, the clearest first.

    Neither column of a pure interaction looks important alone. All pairs take two matrix products.
    """
    values = np.clip(standardised(values), -3, 3)
    residuals = residuals / (np.abs(residuals).max() or 1.0)
    weighted = values * residuals.astype(np.float32)
    squares = np.triu((weighted @ values.T) ** 2 / (weighted**2 @ (values**2).T + 1e-12))
    firsts, seconds = np.nonzero(squares > chi2.isf(0.05 / len(values) ** 2, 1))
    order = np.argsort(-squares[firsts, seconds], kind="stable")
    return list(dict.fromkeys(np.column_stack([firsts, seconds])[order].ravel().tolist()))
