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
from featwalk.searches._elimination import WIDE, Advice, best_size, consult_advisor
from featwalk.searches._moves import flipped
from featwalk.searches._random import random_subset
from featwalk.searches._referee import Referee

EPISODES, SCOUTS, BATCHES_PER_ROUND = 24, 8, 4
AUDITION = 2  # Batches, for an agent that has only the advisor's own score to learn from.
HOPEFUL, PROMISING, PROVEN = 0.3, 1.5, 4.0  # Leads, in standard errors. A proven agent may idle.
PROGRESS = 1.03  # A round must save this many times as much as the best before it.
IDLE = 0.02  # Of a subset's importance.
QUICK, QUICKEST = 0.16, 0.1  # The effort of an episode, which needs fewer trees on many rows.
MANY_ROWS = 8000
MAX_SCANNED_SIZES, MAX_PRUNED_SIZE, N_FINALISTS, N_TRIED_NEXT = 12, 12, 3, 4
RANKED, LEARNED = 0.35, 0.9  # How much of the progress bar is full after these stages.


@dataclass(eq=False, repr=False)
class Guided(BaseEstimator):  # type: ignore[misc]
    """A Monte Carlo agent, started from the built-in forest's cross-fitted ranking.

    It takes from Liu et al. 2021 the single agent, off-policy learning, early stopping and
    advice. Unlike theirs, an episode is a whole subset and is scored once.

    Parameters
    ----------
    max_rounds : int, default=6
        The most rounds of up to 96 episodes. The agent stops sooner once it makes no progress;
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
        finalists = yield from _learn(problem, agent, referee, start, self.max_rounds, rng)
        winner = yield from _final(problem, referee, start, finalists)
        winner = yield from _grow(problem, referee, advice, winner)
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
    (scored,) = yield from referee.score([widest], "start", effort=3 * QUICK, with_parts=True)
    if np.isinf(scored.loss):
        others = [random_subset(problem, rng) for _ in range(referee.afford(SCOUTS, reserve=1))]
        yield from referee.score(others, "start", effort=QUICK)
        return True
    return scored.loss + 2 * scored.error < 1


def _choose_start(problem: Problem, referee: Referee, advice: Advice) -> Steps[Mask]:
    """The top of the ranking, cut where the objective likes it best."""
    size = advice.best_size(problem)
    yield Status("sizing", RANKED, problem.top(advice.priority, size))
    n_sizes = referee.afford(2 * MAX_SCANNED_SIZES, reserve=1) // 2
    # Where the advisor's curve decides, this scan only fills the front near the answer.
    most = min(problem.max_features, 8 * size if problem.objective_is_advisor else np.inf)
    spaced = np.geomspace(most, problem.min_features, n_sizes)
    sizes = np.unique(spaced.round().astype(np.intp))[::-1]
    subsets = [problem.top(advice.priority, each) for each in sizes]
    effort = QUICK if problem.objective_is_advisor else 1.0
    scored = yield from referee.score(subsets, "size", effort=effort)
    if not problem.objective_is_advisor and n_sizes > 3:
        losses = np.array([each.loss for each in scored])
        size = best_size(problem, sizes, losses + advice.optimism(sizes))
    return problem.top(advice.priority, size)


def _learn(
    problem: Problem,
    agent: Agent,
    referee: Referee,
    start: Mask,
    max_rounds: int,
    rng: np.random.Generator,
) -> Steps[list[Mask]]:
    """Return the greedy subsets of the best rounds.

    The agent goes on only while it beats the start. On most tables the forest's ranking is already
    right about the forest, so there its first round is short.
    """
    rounds: list[tuple[float, Mask]] = []
    standing, patience = start, 0
    for round_ in range(max_rounds):
        n_batches = AUDITION if problem.objective_is_advisor and not round_ else BATCHES_PER_ROUND
        for batch in range(n_batches):
            n_episodes = referee.afford(EPISODES, reserve=N_FINALISTS + 5)
            if n_episodes >= SCOUTS:
                # Most runs end early, so the first rounds take most of the bar.
                done = 1 - 0.6 ** (round_ + batch / n_batches)
                yield Status("learning", RANKED + (LEARNED - RANKED) * done, standing)
                yield from _play(problem, agent, referee, n_episodes, rng)
        if referee.afford(2, reserve=2) < 2:
            break
        anchor, greedy = yield from referee.compare([start, agent.greedy()], "policy")
        saving, lead = anchor.cost - greedy.cost, greedy.lead_over(anchor)
        is_best = all(saving > PROGRESS * earlier for earlier, _ in rounds)
        rounds += [(saving, greedy.subset)] if lead > 0 else []
        standing = greedy.subset if is_best and greedy.beats(anchor) else standing
        if is_best and lead > PROMISING:
            patience = int(lead > PROVEN)
        else:
            patience -= 1
        if referee.ran_short or patience < 0:
            break
    return [subset for _, subset in sorted(rounds, key=lambda each: -each[0])]


def _play(
    problem: Problem, agent: Agent, referee: Referee, n_episodes: int, rng: np.random.Generator
) -> Steps[None]:
    """One batch. The scouts run in full, and set the mark under which the rest are abandoned."""
    effort = QUICK if problem.data.n_rows < MANY_ROWS else QUICKEST
    subsets = [agent.explore(rng) for _ in range(n_episodes)]
    scored = yield from referee.score(subsets[:SCOUTS], "episode", effort=effort, cutoff=-np.inf)
    early = np.array([each.early_score for each in scored if not np.isnan(each.early_score)])
    cutoff = float(np.median(early) - 3 * robust_spread(early)) if len(early) else None
    scored += yield from referee.score(
        subsets[SCOUTS:], "episode", afresh=False, effort=effort, cutoff=cutoff
    )
    agent.learn(subsets, np.array([np.inf if each.abandoned else each.cost for each in scored]))


def _final(problem: Problem, referee: Referee, start: Mask, challengers: list[Mask]) -> Steps[Mask]:
    """Rescore afresh. The advisor's subset stays unless a challenger's lead is convincing."""
    challengers = challengers[: referee.afford(min(len(challengers), N_FINALISTS), reserve=1)]
    if not challengers:
        return start
    anchor, *scored = yield from referee.compare([start, *challengers], "final")
    if winners := [each for each in scored if each.beats(anchor)]:
        return min(winners, key=lambda each: each.cost).subset
    # The agent's additions are unproven, but its drops may stand by themselves.
    trimmed = start & challengers[0]
    if (trimmed == start).all() or not problem.allows(trimmed) or not referee.afford(1):
        return start
    (smaller,) = yield from referee.score([trimmed], "final", afresh=False, with_parts=True)
    return trimmed if smaller.can_shed_from(anchor) else start


def _grow(problem: Problem, referee: Referee, advice: Advice, subset: Mask) -> Steps[Mask]:
    """Among many columns, lucky noise ranks beside a weak real one, and blurs the best size.

    Next to the columns that are already kept, only the real one helps.
    """
    while problem.candidates.sum() > WIDE and subset.sum() <= MAX_PRUNED_SIZE:
        others = problem.rules.movable(subset, adding=True)
        nearest = others[np.argsort(-advice.priority[others])[:N_TRIED_NEXT]]
        if not len(nearest) or referee.afford(len(nearest) + 3) < len(nearest) + 3:
            break
        yield Status("growing", LEARNED, subset)
        tries = [flipped(subset, unit) for unit in nearest]
        whole, *screened = yield from referee.score([subset, *tries], "grow")
        likeliest = min(screened, key=lambda each: each.cost)
        if likeliest.cost >= whole.cost:
            break
        whole, larger = yield from referee.compare([subset, likeliest.subset], "grow")
        if larger.lead_over(whole) < HOPEFUL:
            break
        subset = larger.subset
    return subset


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
