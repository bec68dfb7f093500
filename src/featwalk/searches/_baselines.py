"""The baselines among searches: subsets drawn at random, and every subset."""

import math
from dataclasses import dataclass
from itertools import chain, combinations, islice

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, InputError, Problem, Status, Trial, validate_parameter
from featwalk.extend.typing import Mask, Steps

# Subsets scored together. Progress is reported between batches.
RANDOM_BATCH_SIZE = 20
# The draws when neither n_draws nor max_evals sets a limit.
DEFAULT_DRAWS = 200


@dataclass(eq=False, repr=False)
class Random(BaseEstimator):  # type: ignore[misc]
    """Score random subsets, and keep the one with the lowest penalised loss.

    A size is drawn, and then that many columns, both uniformly. It is the baseline that any other
    search should beat with as many evaluations.

    Parameters
    ----------
    n_draws : int or None, default=None
        The subsets to draw. None draws until the selector's ``max_evals`` is spent, or 200 times if
        there is no such limit.
    """

    n_draws: int | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        max_draws: float
        if self.n_draws is not None:
            validate_parameter("n_draws", self.n_draws, int, low=1)
            max_draws = self.n_draws
        elif problem.max_evals:
            max_draws = math.inf  # A repeated subset is free, so the engine decides when to stop.
        else:
            max_draws = DEFAULT_DRAWS
        expected_draws = self.n_draws or problem.max_evals or DEFAULT_DRAWS

        n_drawn = 0
        while n_drawn < max_draws:
            yield Status("random", min(1, n_drawn / expected_draws))
            batch_size = int(min(RANDOM_BATCH_SIZE, max_draws - n_drawn))
            yield [Trial(random_subset(problem, rng), "random") for _ in range(batch_size)]
            n_drawn += batch_size
        return Choice()


def random_subset(problem: Problem, rng: np.random.Generator) -> Mask:
    """Draw an allowed size, and then an allowed subset of about that size."""
    size = rng.integers(problem.min_features, problem.max_features + 1)
    return problem.top(rng.random(len(problem.candidates)), int(size))


# Subsets scored together. Progress is reported between batches.
EXHAUSTIVE_BATCH_SIZE = 100
# In a message, a count of more digits than this is given as a power of ten.
MAX_DIGITS = 21


@dataclass(eq=False, repr=False)
class Exhaustive(BaseEstimator):  # type: ignore[misc]
    """Score every subset of an allowed size, and keep the one with the lowest penalised loss.

    Parameters
    ----------
    max_subsets : int, default=100000
        A search of more subsets than this, or than ``max_evals``, is refused before any is scored.
        Lower the selector's ``max_features`` to have fewer.
    """

    max_subsets: int = 100_000

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        validate_parameter("max_subsets", self.max_subsets, int, low=1)
        required = problem.required
        n_required = int(required.sum())
        optional = np.flatnonzero(problem.candidates & ~required).tolist()
        # How many of the optional units a subset may have.
        sizes = range(problem.min_features - n_required, problem.max_features - n_required + 1)
        n_subsets = _count_subsets(len(optional), sizes)
        self._refuse_too_many(n_subsets, n_columns=len(optional), max_evals=problem.max_evals)

        selections = chain.from_iterable(combinations(optional, size) for size in sizes)
        for n_done in range(0, n_subsets, EXHAUSTIVE_BATCH_SIZE):
            yield Status("enumerating", n_done / n_subsets)
            trials = []
            for selection in islice(selections, EXHAUSTIVE_BATCH_SIZE):
                subset = required.copy()
                subset[list(selection)] = True
                # Groups and costs can rule out a subset that has an allowed number of units.
                if problem.allows(subset):
                    trials.append(Trial(subset, "exhaustive"))
            if trials:
                yield trials
        return Choice()

    def _refuse_too_many(self, n_subsets: int, n_columns: int, max_evals: int | None) -> None:
        limits = {"max_subsets": self.max_subsets, "max_evals": max_evals}
        for name, limit in limits.items():
            if limit and n_subsets > limit:
                raise InputError(
                    f"An exhaustive search of {n_columns:,} columns has {_format_count(n_subsets)} "
                    f"subsets to score, but {name} is {limit:,}. Lower max_features, raise "
                    f"{name}, or use 'best-first'."
                )


def _count_subsets(n_columns: int, sizes: range) -> int:
    """Sum the binomial coefficients. Each follows from the last, which is quick on a wide table."""
    total = 0
    n_of_size = math.comb(n_columns, sizes.start)
    for size in sizes:
        total += n_of_size
        n_of_size = n_of_size * (n_columns - size) // (size + 1)
    return total


def _format_count(count: int) -> str:
    """Write a count that may be too large for a float, or to be read."""
    exponent, fraction = divmod(math.log10(count), 1)
    if exponent < MAX_DIGITS:
        return f"{count:,}"
    return f"about {10**fraction:.1f}e{exponent:.0f}"
