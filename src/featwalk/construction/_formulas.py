"""Simple functions of a variable or of a pair, and which of them are worth offering."""

import heapq
import math
from collections.abc import Callable, Collection, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from featwalk._core.arrays import Floats

FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], str]] = {
    "log": (np.log, "log({})"),
    "log1p": (np.log1p, "log(1+{})"),
    "sqrt": (np.sqrt, "sqrt({})"),
    "square": (np.square, "{}^2"),
    "abs": (np.abs, "abs({})"),
}
PAIRS: dict[str, tuple[Callable[[Floats, Floats], Floats], str]] = {
    "sum": (np.add, "+"),
    "difference": (np.subtract, "-"),
    "product": (np.multiply, "*"),
    "ratio": (np.divide, "/"),
}
# These would add many candidates and little else.
NOT_NESTED = {("square", "product"), ("square", "ratio"), ("sqrt", "product"), ("sqrt", "ratio")}
SCREENED_ROWS, SCREENED_PAIRS = 2000, 5000
LARGEST = float(np.finfo(np.float32).max)  # scikit-learn's trees take no more.


class Formula(NamedTuple):
    function: str | None
    pair: str | None
    columns: tuple[int, ...]

    def name(self, names: list[str]) -> str:
        inner = (PAIRS[self.pair][1] if self.pair else "").join(names[i] for i in self.columns)
        if self.function == "square" and self.pair:
            inner = f"({inner})"
        return FUNCTIONS[self.function][1].format(inner) if self.function else inner

    def of(self, variables: Floats) -> Floats:
        """From (column, row). A value is infinite where the formula is undefined."""
        inputs = variables[list(self.columns)]
        with np.errstate(all="ignore"):
            values = PAIRS[self.pair][0](*inputs) if self.pair else inputs[0]
            values = FUNCTIONS[self.function][0](values) if self.function else values
        return np.where((np.abs(values) <= LARGEST) | np.isnan(inputs).any(axis=0), values, np.inf)


def choose_formulas(
    variables: Floats,
    targets: Floats | None,
    functions: Collection[str],
    pairs: Collection[str],
    most: int,
    rng: np.random.Generator,
) -> list[Formula]:
    """The ``most`` that gain most over their own variables; without targets, the simplest.

    ``targets`` is (row, output). A formula must be defined on every row, and must vary.
    """
    rows = rng.permutation(variables.shape[1])[:SCREENED_ROWS]
    sample, fit = variables[:, rows], _Fit(None if targets is None else targets[rows])
    alone = np.array([fit(values) for values in sample])
    by_promise = np.lexsort((rng.random(len(alone)), -alone))
    n_paired = (1 + math.isqrt(1 + 8 * SCREENED_PAIRS)) // 2
    ranked: list[tuple[tuple[float, ...], int, Formula]] = []
    for formula in _formulas(sample, sorted(by_promise[:n_paired].tolist()), functions, pairs):
        if _is_usable(values := formula.of(sample)):
            gain = fit(values) - alone[list(formula.columns)].max()
            complexity = len(formula.columns) + (formula.function is not None) / 2
            ranked.append(((-round(gain, 12), complexity, rng.random()), len(ranked), formula))
    heapq.heapify(ranked)
    chosen: list[tuple[int, Formula]] = []
    while ranked and len(chosen) < most:
        _, place, formula = heapq.heappop(ranked)
        if _is_usable(formula.of(variables)):
            chosen.append((place, formula))
    return [formula for _, formula in sorted(chosen)]


def _formulas(
    sample: Floats, paired: list[int], functions: Collection[str], pairs: Collection[str]
) -> Iterator[Formula]:
    bare = [Formula(None, None, (column,)) for column in range(len(sample))]
    for a, b in combinations(paired, 2):
        for pair in pairs:
            # The larger comes first, so that a difference can have a logarithm.
            is_flipped = pair == "difference" and not (sample[a] > sample[b]).any()
            bare.append(Formula(None, pair, (b, a) if is_flipped else (a, b)))
            if pair == "ratio":
                bare.append(Formula(None, pair, (b, a)))
    for formula in bare:
        values = formula.of(sample)
        if not _is_usable(values):
            continue
        if formula.pair:
            yield formula
        low, high = np.nanmin(values), np.nanmax(values)
        if ((values > low) & (values < high)).any():  # A function of two values is nothing new.
            for function in functions:
                is_idle = function == "abs" and not low < 0 < high
                is_mirror = formula.pair == "ratio" and formula.columns[0] > formula.columns[1]
                if not (is_idle or is_mirror) and (function, formula.pair) not in NOT_NESTED:
                    # Counts start at zero, where the plain logarithm does not exist.
                    yield formula._replace(
                        function="log1p" if function == "log" and low == 0 else function
                    )


def _is_usable(values: Floats) -> bool:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(low < high < np.inf)


class _Fit:
    """The share of the targets' variance that a straight line through a feature explains."""

    def __init__(self, targets: Any) -> None:
        self._targets = None if targets is None else targets - targets.mean(axis=0)
        self._total = 0.0 if self._targets is None else float(np.sum(self._targets**2))

    def __call__(self, values: Floats) -> float:
        if self._targets is None or not self._total or not _is_usable(values):
            return 0.0
        gaps = np.isnan(values)
        centred = np.where(gaps, 0, values - values[~gaps].mean())
        centred /= np.abs(centred).max()
        return float(np.sum((centred @ self._targets) ** 2) / (centred @ centred) / self._total)
