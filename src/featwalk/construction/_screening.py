"""Choose, of the many possible formulas, those that are worth offering to a selector."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats
from featwalk.construction._formulas import Formula, is_usable, possible_formulas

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
