"""The default search: an advisor ranks, an agent improves, and a referee doubts."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._agent import Agent, robust_spread
from featwalk.searches._costs import importances_in
from featwalk.searches._elimination import Advice, best_size, consult_advisor
from featwalk.searches._moves import flipped
from featwalk.searches._random import random_subset
from featwalk.searches._referee import Referee, Scored

EPISODES, SCOUTS, BATCHES_PER_ROUND, PATIENCE = 24, 8, 4, 2
IDLE = 0.02  # Of a subset's importance.
QUICK = 0.2  # The effort of an episode.
MAX_SCANNED_SIZES, MAX_PRUNED_SIZE, N_FINALISTS = 12, 12, 3
RANKED, LEARNED = 0.35, 0.9  # How much of the progress bar is full after these stages.


@dataclass(eq=False, repr=False)
class Guided(BaseEstimator):  # type: ignore[misc]
    """A Monte Carlo agent, started from the built-in forest's cross-fitted ranking.

    It takes from Liu et al. 2021 the single agent, off-policy learning, early stopping and
    advice. Unlike theirs, an episode is a whole subset and is scored once.

    Parameters
    ----------
    max_rounds : int, default=6
        The most rounds of 96 episodes. The agent stops sooner once it makes no progress;
        0 leaves it out.
    """

    max_rounds: int = 6

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        check_count("max_rounds", self.max_rounds, 0)
        if problem.min_features == problem.candidates.sum():
            return Choice(problem.rules.fallback)
        referee = Referee(problem)
        objective_sees_signal = yield from _open(problem, referee, rng)
        advice = yield from consult_advisor(problem, RANKED)
        if not (objective_sees_signal or advice.sees_signal()):
            return Choice(problem.top(advice.priority, problem.min_features), "no_signal")
        start = yield from _choose_start(problem, referee, advice)
        agent = Agent(problem, advice, int(start.sum()))
        finalists = yield from _learn(agent, referee, start, self.max_rounds, rng)
        winner = yield from _final(problem, referee, start, finalists)
        winner = yield from _drop_idle(problem, referee, winner)
        winner = yield from _prune(problem, referee, winner)
        return Choice(winner, "max_evals" if referee.ran_short else "finished")


def _open(problem: Problem, referee: Referee, rng: np.random.Generator) -> Steps[bool]:
    """Score the widest subset, so that a broken model fails before the advisor's work.

    Say whether it beats no columns. Nothing chose it, so that comparison is fair.
    """
    if not referee.afford(1, reserve=1):
        return True
    yield Status("starting", 0.0)
    widest = problem.top(np.zeros(len(problem.candidates)), problem.max_features)
    (scored,) = yield from referee.compare([widest], "start")
    if np.isinf(scored.loss):
        others = [random_subset(problem, rng) for _ in range(referee.afford(SCOUTS, reserve=1))]
        yield from referee.score(others, "start", effort=QUICK)
        return True
    return scored.loss + 2 * scored.error < 1


def _choose_start(problem: Problem, referee: Referee, advice: Advice) -> Steps[Mask]:
    """The top of the ranking, cut where the objective likes it best."""
    size = best_size(problem, advice.sizes, advice.held_out)
    yield Status("sizing", RANKED, problem.top(advice.priority, size))
    n_sizes = referee.afford(2 * MAX_SCANNED_SIZES, reserve=1) // 2
    spaced = np.geomspace(problem.max_features, problem.min_features, n_sizes)
    sizes = np.unique(spaced.round().astype(np.intp))[::-1]
    subsets = [problem.top(advice.priority, each) for each in sizes]
    effort = QUICK if problem.objective_is_advisor else 1.0
    scored = yield from referee.score(subsets, "size", effort=effort)
    if not problem.objective_is_advisor and n_sizes > 3:
        losses = np.array([each.loss for each in scored])
        size = best_size(problem, sizes, losses + advice.optimism(sizes))
    return problem.top(advice.priority, size)


def _learn(
    agent: Agent, referee: Referee, start: Mask, max_rounds: int, rng: np.random.Generator
) -> Steps[list[Mask]]:
    """Return the greedy subsets of the best rounds."""
    rounds: list[Scored] = []
    standing, n_idle = start, 0
    for round_ in range(max_rounds):
        for batch in range(BATCHES_PER_ROUND):
            n_episodes = referee.afford(EPISODES, reserve=N_FINALISTS + 5)
            if n_episodes >= SCOUTS:
                # Most runs end early, so the first rounds take most of the bar.
                done = 1 - 0.6 ** (round_ + batch / BATCHES_PER_ROUND)
                yield Status("learning", RANKED + (LEARNED - RANKED) * done, standing)
                yield from _play(agent, referee, n_episodes, rng)
        if referee.afford(2, reserve=2) < 2:
            break
        anchor, greedy = yield from referee.compare([start, agent.greedy()], "policy")
        is_best = all(greedy.cost < earlier.cost for earlier in rounds)
        rounds.append(greedy)
        standing = greedy.subset if is_best and greedy.beats(anchor) else standing
        n_idle = 0 if is_best and greedy.lead_over(anchor) > 1 else n_idle + 1
        if referee.ran_short or n_idle == PATIENCE:
            break
    return [each.subset for each in sorted(rounds, key=lambda each: each.cost)]


def _play(agent: Agent, referee: Referee, n_episodes: int, rng: np.random.Generator) -> Steps[None]:
    """One batch. The scouts run in full, and set the mark under which the rest are abandoned."""
    subsets = [agent.explore(rng) for _ in range(n_episodes)]
    scored = yield from referee.score(subsets[:SCOUTS], "episode", effort=QUICK, cutoff=-np.inf)
    early = np.array([each.early_score for each in scored if not np.isnan(each.early_score)])
    cutoff = float(np.median(early) - 3 * robust_spread(early)) if len(early) else None
    scored += yield from referee.score(
        subsets[SCOUTS:], "episode", afresh=False, effort=QUICK, cutoff=cutoff
    )
    agent.learn(subsets, np.array([np.inf if each.abandoned else each.cost for each in scored]))


def _final(problem: Problem, referee: Referee, start: Mask, challengers: list[Mask]) -> Steps[Mask]:
    """Rescore afresh. The advisor's subset stays unless a challenger's lead is convincing."""
    challengers = challengers[: referee.afford(min(len(challengers), N_FINALISTS), reserve=1)]
    anchor, *scored = yield from referee.compare([start, *challengers], "final")
    if winners := [each for each in scored if each.beats(anchor)]:
        return min(winners, key=lambda each: each.cost).subset
    # The agent's additions are unproven, but its drops may stand by themselves.
    trimmed = start & challengers[0] if challengers else start
    if (trimmed == start).all() or not problem.allows(trimmed) or not referee.afford(1):
        return start
    (smaller,) = yield from referee.score([trimmed], "final", afresh=False, with_parts=True)
    return trimmed if smaller.can_shed_from(anchor) else start


def _drop_idle(problem: Problem, referee: Referee, subset: Mask) -> Steps[Mask]:
    """Noise can steady a small forest and so never look harmful, but it has no importance.

    Such columns go unless they are convincingly missed.
    """
    if not problem.min_features < subset.sum() <= MAX_PRUNED_SIZE:
        return subset
    yield Status("pruning", LEARNED, subset)
    importance = yield from importances_in(subset)
    busy = problem.top(importance, int(np.sum(importance > IDLE * importance[subset].sum())))
    if (busy == subset).all() or referee.afford(2) < 2:
        return subset
    whole, smaller = yield from referee.compare([subset, busy], "prune")
    return subset if whole.beats(smaller) else busy


def _prune(problem: Problem, referee: Referee, subset: Mask) -> Steps[Mask]:
    """In a small subset one spare column matters: drop the likeliest while a rescore agrees."""
    while problem.min_features < subset.sum() <= MAX_PRUNED_SIZE:
        yield Status("pruning", LEARNED, subset)
        drops = [flipped(subset, unit) for unit in problem.rules.movable(subset, adding=False)]
        if not drops or referee.afford(len(drops) + 2) < len(drops) + 2:
            break
        screened = yield from referee.score(drops, "prune", effort=2 * QUICK)
        likeliest = min(reversed(screened), key=lambda each: each.cost).subset
        whole, smaller = yield from referee.compare([subset, likeliest], "prune")
        if not smaller.can_shed_from(whole):
            break
        subset = likeliest
    return subset
