"""The training loop of Algorithms 1 to 3: play an episode, score it, learn, and keep the best."""

import math
from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.history import pack
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._costs import ScoredSubset, evaluate, evaluate_one
from featwalk.searches._reinforced.agent import TraverseAgent
from featwalk.searches._reinforced.information import Information
from featwalk.searches._reinforced.rewards import Rewards
from featwalk.searches._reinforced.settings import TraverseSettings

# The null model's loss. It stands for a subset that is too small to be scored.
NULL_LOSS = 1.0
# How far above the best penalised loss an episode may start, in typical changes of one step.
# The best is partly luck, and episodes that always return to it get stuck there.
START_TOLERANCE = 2.0


class Path(NamedTuple):
    """The subset that an episode started from, and then the subset after each of its steps."""

    subsets: list[Mask]
    penalised_losses: Floats
    is_allowed: Mask  # An episode that starts from no columns passes through too small subsets.


def traverse(
    problem: Problem, settings: TraverseSettings, rng: np.random.Generator
) -> Steps[Choice]:
    """Algorithm 2. It is Algorithm 1 where there is no early stopping and no decision history."""
    # Line 2: initialise the policies and the best subset.
    information = Information(problem.data)
    agent = TraverseAgent(problem, settings, problem.rules.pooled(information.relevances), rng)
    rewards = Rewards(information, settings)
    best = yield from evaluate_one(problem, _first_subset(problem, settings, rng), "start")
    starts_empty = settings.is_printed("start")
    start = ScoredSubset(np.zeros_like(best.subset), NULL_LOSS) if starts_empty else best

    evaluated = {pack(best.subset)}
    n_steps_taken = 0
    was_cut_by_budget = False
    while n_steps_taken < settings.n_steps:
        # One evaluation is kept back for the greedy policy's subset.
        n_evals_left = (problem.max_evals or math.inf) - len(evaluated) - 1
        if n_evals_left <= 0:
            was_cut_by_budget = True
            break
        yield Status("walking", n_steps_taken / settings.n_steps)

        # Lines 4 to 14. No action depends on a reward of its own episode, so the agent plays
        # first, and the subsets are then scored as one batch that workers can share.
        episode = agent.play(
            start.subset, max_steps=settings.n_steps - n_steps_taken, max_changes=n_evals_left
        )
        if episode.n_changes == n_evals_left:
            was_cut_by_budget = True
        path = yield from _evaluate_path(problem, start, [step.subset for step in episode.steps])
        evaluated.update(pack(path.subsets[place]) for place in np.flatnonzero(path.is_allowed))

        # Line 16: update Q, from which both policies follow. Advice is line 6 of Algorithm 3.
        column_masks = [problem.rules.columns(subset) for subset in path.subsets]
        step_rewards = rewards.of(column_masks, path.penalised_losses)
        advice = None
        if settings.advice is not None and n_steps_taken < settings.advice_steps:
            advice = rewards.advice(column_masks, is_complete=episode.is_complete)
        agent.learner.learn(episode, step_rewards, advice)

        # Lines 18 and 19, for every subset of the episode and not its last alone.
        best = _best_so_far(path, best)
        if not starts_empty:
            start = _next_start(path, best, tolerance=START_TOLERANCE * rewards.typical_change)
        n_steps_taken += len(episode.steps)

    yield Status("walking", 1.0)
    greedy_subset = agent.greedy(start.subset if starts_empty else best.subset)
    greedy = yield from evaluate_one(problem, greedy_subset, "policy")
    chosen = greedy if settings.answer == "policy" or greedy.beats(best) else best
    return Choice(chosen.subset, "max_evals" if was_cut_by_budget else "finished")


def _first_subset(problem: Problem, settings: TraverseSettings, rng: np.random.Generator) -> Mask:
    """Draw the subset that is the best until an episode beats it."""
    n_candidates = int(problem.candidates.sum())
    if settings.is_printed("start"):
        size = 1  # The paper's is empty, but an empty subset is never scored.
    elif settings.start == "half":
        size = math.ceil(n_candidates / 2)
    else:
        size = n_candidates
    return problem.top(rng.random(len(problem.candidates)), size)


def _evaluate_path(problem: Problem, start: ScoredSubset, after_steps: list[Mask]) -> Steps[Path]:
    """Score the subsets that steps changed. Any other step keeps the loss of the one before."""
    subsets = [start.subset, *after_steps]
    is_allowed = np.array([problem.allows(subset) for subset in subsets])
    is_changed = [
        place > 0 and subsets[place] is not subsets[place - 1] for place in range(len(subsets))
    ]
    to_score = np.flatnonzero(is_allowed & is_changed)

    losses = np.full(len(subsets), NULL_LOSS)
    losses[0] = start.penalised_loss
    if len(to_score):
        losses[to_score] = yield from evaluate(problem, [subsets[i] for i in to_score], "walk")
    for place in range(1, len(subsets)):
        if not is_changed[place]:
            losses[place] = losses[place - 1]
    return Path(subsets, penalised_losses=losses, is_allowed=is_allowed)


def _best_so_far(path: Path, best: ScoredSubset) -> ScoredSubset:
    """The best of the path's allowed subsets, if it beats ``best``; otherwise ``best``."""
    losses = np.where(path.is_allowed, path.penalised_losses, np.inf)
    sizes = [np.count_nonzero(subset) for subset in path.subsets]
    place = np.lexsort((sizes, losses))[0]
    challenger = ScoredSubset(path.subsets[place], losses[place])
    return challenger if challenger.beats(best) else best


def _next_start(path: Path, best: ScoredSubset, tolerance: float) -> ScoredSubset:
    """The path's last subset whose penalised loss is near the best, or else the best itself."""
    losses = np.where(path.is_allowed, path.penalised_losses, np.inf)
    near = np.flatnonzero(losses <= best.penalised_loss + tolerance)
    if not len(near):
        return best
    return ScoredSubset(path.subsets[near[-1]], losses[near[-1]])
