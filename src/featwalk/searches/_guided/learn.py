"""Train the agent on cheap scores, and let the objective confirm what it has found."""

from typing import NamedTuple

import numpy as np

from featwalk._engine.history import EpisodeRow, episode_row
from featwalk._utils.arrays import Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._scored import Scored, best_of
from featwalk.extend._trial import Status
from featwalk.searches._guided import settings
from featwalk.searches._guided.agent import Agent, robust_deviation
from featwalk.searches._guided.eliminate import PROGRESS_SHARE
from featwalk.searches._guided.refine import PROGRESS_BEFORE_REFINING, justifies_dropping
from featwalk.searches._guided.scoring import BudgetedScorer

# Evaluations that episodes leave for the round's comparison and the final one.
RESERVE = settings.N_FINALISTS + 5
# Of the rest of its part of the progress bar, after each round. Most runs end early.
PROGRESS_LEFT = 0.6


class Finalist(NamedTuple):
    """The greedy subset after a round, and its saving in penalised loss over the start."""

    subset: Mask
    saving: float


def train(
    problem: Problem,
    scorer: BudgetedScorer,
    agent: Agent,
    start: Mask,
    *,
    max_rounds: int,
    first_round_batches: int,
    rng: np.random.Generator,
) -> Steps[list[Mask]]:
    """Train while the agent gains. Return the greedy subsets that beat the start, best first."""
    finalists: list[Finalist] = []
    best_so_far = start
    patience = 0
    for n_rounds_done in range(max_rounds):
        n_batches = settings.BATCHES_PER_ROUND if n_rounds_done else first_round_batches
        for n_batches_done in range(n_batches):
            n_episodes = scorer.afford_cheaply(settings.EPISODES_PER_BATCH, RESERVE)
            if n_episodes >= settings.N_FULL_EPISODES:
                progress = _progress(n_rounds_done + n_batches_done / n_batches)
                yield Status("learning", progress, best_so_far)
                rows = yield from play_batch(problem, scorer, agent, n_episodes, rng)
                yield Status("learning", progress, best_so_far, episodes=rows)
        if scorer.afford_cheaply(2, reserve=2) < 2:
            break
        baseline, greedy = yield from scorer.score_cheaply(
            [start, agent.greedy()], "policy", effort=1.0, with_parts=True
        )
        lead = greedy.lead_over(baseline)
        saving = baseline.penalised_loss - greedy.penalised_loss
        has_progressed = all(saving > settings.MIN_PROGRESS * each.saving for each in finalists)
        # A small lead under the proxy may not hold under the objective, so it is not scored.
        min_lead = settings.MIN_LEAD_TO_GO_ON if problem.advising.proxy_stands_in else 0
        if lead > min_lead:
            finalists.append(Finalist(greedy.subset, saving))
        is_confirmed = lead > settings.CONVINCING_LEAD and not problem.advising.proxy_stands_in
        if has_progressed and is_confirmed:
            best_so_far = greedy.subset
        if has_progressed and lead > settings.MIN_LEAD_TO_GO_ON:
            patience = int(lead > settings.MIN_LEAD_FOR_PATIENCE)
        else:
            patience -= 1
        if scorer.ran_short or patience < 0:
            break
    return [each.subset for each in sorted(finalists, key=lambda each: -each.saving)]


def play_batch(
    problem: Problem,
    scorer: BudgetedScorer,
    agent: Agent,
    n_episodes: int,
    rng: np.random.Generator,
) -> Steps[list[EpisodeRow]]:
    """Draw a batch of episodes, score them cheaply, and let the agent learn from them."""
    is_tall = problem.data.n_rows >= settings.TALL_ROWS
    effort = settings.TALL_EPISODE_EFFORT if is_tall else settings.EPISODE_EFFORT
    subsets = [agent.explore(rng) for _ in range(n_episodes)]
    if problem.advising.proxy_stands_in:
        scored = yield from scorer.score_by_proxy(subsets, effort)
    else:
        scored = yield from _score_with_early_stopping(scorer, subsets, effort)
    losses = [np.inf if each.abandoned else each.penalised_loss for each in scored]
    agent.learn(subsets, np.array(losses))
    return [
        episode_row(
            steps=agent.n_active,
            reward=-each.penalised_loss,
            loss=each.loss,
            size=int(problem.rules.columns(each.subset).sum()),
        )
        | {"abandoned": each.abandoned}
        for each in scored
    ]


def _score_with_early_stopping(
    scorer: BudgetedScorer, subsets: list[Mask], effort: float
) -> Steps[list[Scored]]:
    """The first few run in full, and set the cutoff under which the rest are abandoned."""
    n_full = settings.N_FULL_EPISODES
    full = yield from scorer.score(subsets[:n_full], "episode", effort=effort, cutoff=-np.inf)
    early = np.array([each.early_score for each in full if not np.isnan(each.early_score)])
    cutoff = None
    if len(early):
        cutoff = float(np.median(early) - settings.CUTOFF_DEVIATIONS * robust_deviation(early))
    rest = yield from scorer.score(
        subsets[n_full:], "episode", effort=effort, cutoff=cutoff, same_draws=True
    )
    return full + rest


def confirm(
    problem: Problem, scorer: BudgetedScorer, start: Mask, finalists: list[Mask]
) -> Steps[Mask]:
    """Score afresh by the objective. The start stays unless a finalist's lead is convincing."""
    n_wanted = 1 if problem.advising.proxy_stands_in else settings.N_FINALISTS
    finalists = finalists[: scorer.afford(min(len(finalists), n_wanted), reserve=1)]
    if not finalists:
        return start
    baseline, *scored = yield from scorer.compare([start, *finalists], "final")
    winners = [each for each in scored if each.lead_over(baseline) > settings.CONVINCING_LEAD]
    if winners:
        return best_of(winners).subset

    # The agent's additions are unproven, but its drops may stand by themselves.
    trimmed = start & finalists[0]
    is_worth_scoring = scored[0].lead_over(baseline) > 0 and (trimmed != start).any()
    if not (is_worth_scoring and problem.allows(trimmed) and scorer.can_afford(1)):
        return start
    (smaller,) = yield from scorer.score([trimmed], "final", with_parts=True, same_draws=True)
    return trimmed if justifies_dropping(smaller, baseline) else start


def _progress(n_rounds_done: float) -> float:
    share_done = 1 - PROGRESS_LEFT**n_rounds_done
    return float(PROGRESS_SHARE + (PROGRESS_BEFORE_REFINING - PROGRESS_SHARE) * share_done)
