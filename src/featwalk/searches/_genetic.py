"""Genetic feature selection (GFS), a baseline in Liu et al. 2021."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count, check_number
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._costs import costs_of
from featwalk.searches._random import random_subset

TOURNAMENT, N_ELITE, MAX_POPULATION = 3, 2, 10_000


@dataclass(eq=False, repr=False)
class Genetic(BaseEstimator):  # type: ignore[misc]
    """Breed subsets by tournaments of three, uniform crossover and mutation; the two best survive.

    Parameters
    ----------
    n_generations : int, default=30
        After the first, which is drawn as by `Random`.
    population : int, default=30
        At least 3.
    crossover : float from 0 to 1, default=0.9
        The chance that a child has two parents, not one.
    mutation : float from 0 to 1 or None, default=None
        Each column's chance to flip. None is one over the number of columns.
    """

    n_generations: int = 30
    _: KW_ONLY
    population: int = 30
    crossover: float = 0.9
    mutation: float | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        check_count("n_generations", self.n_generations, 0)
        check_count("population", self.population, N_ELITE + 1, MAX_POPULATION)
        check_number("crossover", self.crossover, 0, 1)
        if self.mutation is not None:
            check_number("mutation", self.mutation, 0, 1)
        members = [random_subset(problem, rng) for _ in range(self.population)]
        for generation in range(self.n_generations + 1):
            yield Status("breeding", generation / (self.n_generations + 1))
            costs = yield from costs_of(problem, members, "generation")
            ranked = [members[place] for place in np.argsort(costs, kind="stable")]
            children = [self._child(problem, ranked, rng) for _ in ranked[N_ELITE:]]
            members = [*ranked[:N_ELITE], *children]
        return Choice()

    def _child(self, problem: Problem, ranked: list[Mask], rng: np.random.Generator) -> Mask:
        winners = rng.integers(len(ranked), size=(2, TOURNAMENT)).min(axis=1)
        child, other = ranked[winners[0]], ranked[winners[1]]
        if rng.random() < self.crossover:
            child = np.where(rng.random(len(child)) < 0.5, child, other)
        mutation = 1 / problem.candidates.sum() if self.mutation is None else self.mutation
        child = (child ^ (rng.random(len(child)) < mutation)) & problem.candidates
        return problem.top(2 * child + rng.random(len(child)), int(child.sum()))
