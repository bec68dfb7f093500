"""Genetic feature selection (GFS), a baseline in Liu et al. 2021."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, Problem, Status, validate_parameter
from featwalk.extend.typing import Mask, Steps
from featwalk.searches._baselines import random_subset
from featwalk.searches._moves import evaluate_losses

# A parent is the best of this many members, drawn at random.
TOURNAMENT_SIZE = 3
# The best members pass to the next generation unchanged, so that the best is never lost.
N_ELITE = 2
# The most members. A generation is held in memory and scored as one batch.
MAX_POPULATION = 10_000


@dataclass(eq=False, repr=False)
class Genetic(BaseEstimator):  # type: ignore[misc]
    """Breed subsets by tournaments of three, uniform crossover and mutation; the two best survive.

    Parameters
    ----------
    n_generations : int, default=30
        The generations that are bred after the first, which is drawn as by `Random`. As a stage of
        `Guided`, the first is the start and mutations of it.
    population : int, default=30
        The subsets in a generation, from 3 to 10,000.
    crossover : float from 0 to 1, default=0.9
        The chance that a child has two parents, not one.
    mutation : float from 0 to 1 or None, default=None
        Each column's chance to flip in a child. None is one over the number of columns.
    """

    n_generations: int = 30
    _: KW_ONLY
    population: int = 30
    crossover: float = 0.9
    mutation: float | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        validate_parameter("n_generations", self.n_generations, int)
        validate_parameter("population", self.population, int, low=N_ELITE + 1, high=MAX_POPULATION)
        validate_parameter("crossover", self.crossover, float, low=0, high=1)
        if self.mutation is not None:
            validate_parameter("mutation", self.mutation, float, low=0, high=1)

        if problem.start is None:
            members = [random_subset(problem, rng) for _ in range(self.population)]
        else:
            members = [problem.start]
            members += [self._breed(problem, members, rng) for _ in range(self.population - 1)]
        n_children = self.population - N_ELITE
        for generation in range(self.n_generations + 1):
            yield Status("breeding", generation / (self.n_generations + 1))
            _, penalised_losses = yield from evaluate_losses(problem, members, "generation")
            best_first = [members[place] for place in np.argsort(penalised_losses, kind="stable")]
            children = [self._breed(problem, best_first, rng) for _ in range(n_children)]
            members = best_first[:N_ELITE] + children
        return Choice()

    def _breed(self, problem: Problem, best_first: list[Mask], rng: np.random.Generator) -> Mask:
        """Make one child of a generation that is sorted from best to worst."""
        n_columns = len(problem.candidates)
        entrants = rng.integers(len(best_first), size=(2, TOURNAMENT_SIZE))
        first_winner, second_winner = entrants.min(axis=1)

        child = best_first[first_winner]
        if rng.random() < self.crossover:
            is_from_first = rng.random(n_columns) < 0.5
            child = np.where(is_from_first, child, best_first[second_winner])

        mutation = 1 / problem.candidates.sum() if self.mutation is None else self.mutation
        is_mutated = rng.random(n_columns) < mutation
        child = (child ^ is_mutated) & problem.candidates

        # The child may break a limit. Take the nearest allowed subset: its own units come first,
        # and chance decides which are dropped or added.
        priority = 2 * child + rng.random(n_columns)
        return problem.top(priority, int(child.sum()))
