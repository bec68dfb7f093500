"""Score every subset."""

import math
from dataclasses import dataclass
from itertools import chain, combinations, islice

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.checks import InputError, check_count
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status, Trial

BATCH = 100


@dataclass(eq=False, repr=False)
class Exhaustive(BaseEstimator):  # type: ignore[misc]
    """Score every subset of an allowed size, and keep the cheapest.

    Parameters
    ----------
    max_subsets : int, default=100000
        More subsets than this, or than ``max_evals``, are refused before any is scored.
    """

    max_subsets: int = 100_000

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        check_count("max_subsets", self.max_subsets)
        required = problem.rules.required
        columns = np.flatnonzero(problem.candidates & ~required).tolist()
        n_given = int(required.sum())
        sizes = range(problem.min_features - n_given, problem.max_features - n_given + 1)
        n_subsets = count_subsets(len(columns), sizes)
        for name, limit in (("max_subsets", self.max_subsets), ("max_evals", problem.max_evals)):
            if limit and n_subsets > limit:
                raise InputError(
                    f"An exhaustive search of {len(columns):,} columns has {_spelled(n_subsets)} "
                    f"subsets to score, but {name} is {limit:,}. Lower max_features, raise "
                    f"{name}, or use 'best-first'."
                )
        waiting = chain.from_iterable(combinations(columns, size) for size in sizes)
        for n_done in range(0, n_subsets, BATCH):
            yield Status("enumerating", n_done / n_subsets)
            subsets = np.tile(required, (min(BATCH, n_subsets - n_done), 1))
            for subset, members in zip(subsets, islice(waiting, BATCH), strict=True):
                subset[list(members)] = True
            if allowed := list(filter(problem.allows, subsets)):
                yield [Trial(subset, "exhaustive") for subset in allowed]
        return Choice()


def count_subsets(n_columns: int, sizes: range) -> int:
    total, of_size = 0, math.comb(n_columns, sizes.start)
    for size in sizes:
        total += of_size
        of_size = of_size * (n_columns - size) // (size + 1)
    return total


def _spelled(count: int) -> str:
    power, fraction = divmod(math.log10(count), 1)
    return f"{count:,}" if power < 21 else f"about {10**fraction:.1f}e{power:.0f}"
