"""Formulas of one or two columns, such as ``log(x1+x3)``, and which of them are worth offering."""

from collections.abc import Callable, Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats


class Function(NamedTuple):
    apply: Callable[[Floats], Floats]
    name_template: str


class Operator(NamedTuple):
    apply: Callable[[Floats, Floats], Floats]
    symbol: str


FUNCTIONS = {
    "log": Function(np.log, "log({})"),
    "log1p": Function(np.log1p, "log(1+{})"),
    "sqrt": Function(np.sqrt, "sqrt({})"),
    "square": Function(np.square, "{}^2"),
    "abs": Function(np.abs, "abs({})"),
}
# Those that a user can ask for. "log1p" only stands in for "log".
FUNCTION_OPTIONS = FUNCTIONS.keys() - {"log1p"}
PAIRS = {
    "sum": Operator(np.add, "+"),
    "difference": Operator(np.subtract, "-"),
    "product": Operator(np.multiply, "*"),
    "ratio": Operator(np.divide, "/"),
}
# Functions that are not taken of these pairs. They would add many candidates and little else.
NOT_NESTED = {("square", "product"), ("square", "ratio"), ("sqrt", "product"), ("sqrt", "ratio")}
# A greater value counts as undefined, since scikit-learn's trees refuse it.
MAX_VALUE = float(np.finfo(np.float32).max)


class Formula(NamedTuple):
    """``function(a pair b)``, where either the function or the pair may be left out."""

    function: str | None  # A key of `FUNCTIONS`.
    pair: str | None  # A key of `PAIRS`.
    columns: tuple[int, ...]  # Places among the variables: two with a pair, otherwise one.

    def name(self, variable_names: list[str]) -> str:
        """The formula as text."""
        symbol = PAIRS[self.pair].symbol if self.pair else ""
        inner = symbol.join(variable_names[column] for column in self.columns)
        if self.function is None:
            return inner
        if self.function == "square" and self.pair:
            inner = f"({inner})"
        return FUNCTIONS[self.function].name_template.format(inner)

    def of(self, variables: Floats) -> Floats:
        """Its value in each row: NaN where an input is missing, infinite where it is undefined."""
        inputs = variables[list(self.columns)]
        with np.errstate(all="ignore"):
            values = PAIRS[self.pair].apply(inputs[0], inputs[1]) if self.pair else inputs[0]
            if self.function:
                values = FUNCTIONS[self.function].apply(values)
        is_defined = np.abs(values) <= MAX_VALUE
        is_missing = np.isnan(inputs).any(axis=0)
        return np.where(is_defined | is_missing, values, np.inf)


def is_usable(values: Floats) -> bool:
    """Whether a formula's values vary, and are defined wherever they are not missing."""
    lowest = np.fmin.reduce(values)  # Unlike nanmin, it does not warn if all are missing.
    highest = np.fmax.reduce(values)
    return bool(lowest < highest < np.inf)


def possible_formulas(
    variables: Floats, paired: list[int], functions: Collection[str], pairs: Collection[str]
) -> Iterator[Formula]:
    """Every formula worth a trial. Pairs are formed only among the ``paired`` variables."""
    singles = [Formula(None, None, (column,)) for column in range(len(variables))]
    for inner in [*singles, *pair_formulas(variables, paired, pairs)]:
        values = inner.of(variables)
        if not is_usable(values):
            continue
        if inner.pair:  # A variable alone is in the table already.
            yield inner
        yield from functions_of(inner, values, functions)


def pair_formulas(
    variables: Floats, paired: list[int], pairs: Collection[str]
) -> Iterator[Formula]:
    """Each way to combine each two of the ``paired`` variables."""
    for first, second in combinations(paired, 2):
        for pair in pairs:
            # The larger comes first, so that a difference can have a logarithm.
            if pair == "difference" and not (variables[first] > variables[second]).any():
                yield Formula(None, pair, (second, first))
            else:
                yield Formula(None, pair, (first, second))
            if pair == "ratio":
                yield Formula(None, pair, (second, first))


def functions_of(inner: Formula, values: Floats, functions: Collection[str]) -> Iterator[Formula]:
    """Wrap a variable or a pair, which has these values, in each function that adds something."""
    if inner.pair == "ratio" and inner.columns[0] > inner.columns[1]:
        return  # log(b/a) only mirrors log(a/b).
    lowest = np.nanmin(values)
    highest = np.nanmax(values)
    if not ((values > lowest) & (values < highest)).any():
        return  # A function of two distinct values is nothing new.
    changes_sign = lowest < 0 < highest
    for function in functions:
        if (function, inner.pair) in NOT_NESTED or (function == "abs" and not changes_sign):
            continue
        if function == "log" and lowest == 0:
            # Counts start at zero, where the plain logarithm does not exist.
            yield inner._replace(function="log1p")
        else:
            yield inner._replace(function=function)


# Formulas are compared on a sample of this many rows, so that a tall table takes no longer.
MAX_SCREENED_ROWS = 2000
# Pairs are formed among this many variables, those that explain most. That is 4,950 pairs.
MAX_PAIRED_VARIABLES = 100
# Decimals kept of a gain, so that rounding error does not decide between equal formulas.
GAIN_DECIMALS = 12
# What a function adds to a formula's complexity. A variable adds 1, so log(a) is simpler than a+b.
FUNCTION_COMPLEXITY = 0.5


class _Screened(NamedTuple):
    """A formula's standing. Sorted, the best come first."""

    negated_gain: float
    complexity: float
    tie_break: float
    place: int  # Among the possible formulas.
    formula: Formula


def choose_formulas(
    variables: Floats,
    targets: Floats | None,
    *,
    functions: Collection[str],
    pairs: Collection[str],
    max_formulas: int,
    rng: np.random.Generator,
) -> list[Formula]:
    """Keep the formulas with the greatest gain or, without ``targets``, the simplest.

    A gain is the share of the targets' variance that a formula explains, less that of the best of
    its own variables. ``targets`` is (row, output). A formula must vary, and be defined on every
    row.
    """
    rows = rng.permutation(variables.shape[1])[:MAX_SCREENED_ROWS]
    sample = variables[:, rows]
    r_squared = _RSquared(None if targets is None else targets[rows])
    r_squared_alone = np.array([r_squared(values) for values in sample])
    best_first = np.lexsort((rng.random(len(sample)), -r_squared_alone))
    paired = sorted(best_first[:MAX_PAIRED_VARIABLES].tolist())

    screened: list[_Screened] = []
    for formula in possible_formulas(sample, paired, functions, pairs):
        values = formula.of(sample)
        if not is_usable(values):
            continue
        gain = r_squared(values) - r_squared_alone[list(formula.columns)].max()
        screened.append(
            _Screened(
                negated_gain=-round(gain, GAIN_DECIMALS),
                complexity=len(formula.columns) + (FUNCTION_COMPLEXITY if formula.function else 0),
                tie_break=rng.random(),
                place=len(screened),
                formula=formula,
            )
        )

    # A formula can be undefined outside the sample. Only the best are tried on all the rows.
    chosen: list[_Screened] = []
    for candidate in sorted(screened):
        if len(chosen) == max_formulas:
            break
        if is_usable(candidate.formula.of(variables)):
            chosen.append(candidate)
    chosen.sort(key=lambda candidate: candidate.place)
    return [candidate.formula for candidate in chosen]


class _RSquared:
    """The share of the targets' variance that a straight line through a feature explains.

    It is 0 for every feature if there are no targets. A missing value counts as the mean.
    """

    def __init__(self, targets: Floats | None) -> None:
        self._targets = None if targets is None else targets - targets.mean(axis=0)
        self._total_squares = 0.0 if self._targets is None else float(np.sum(self._targets**2))

    def __call__(self, values: Floats) -> float:
        if self._targets is None or not self._total_squares or not is_usable(values):
            return 0.0
        is_missing = np.isnan(values)
        centred = np.where(is_missing, 0, values - values[~is_missing].mean())
        centred /= np.abs(centred).max()  # So that no square overflows.
        explained_squares = np.sum((centred @ self._targets) ** 2) / (centred @ centred)
        return float(explained_squares / self._total_squares)
