"""The stage that learns: off-policy Monte Carlo control, with one gain for each column."""

from collections import deque
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from featwalk.extend import Scored, Status, validate_parameter
from featwalk.extend.typing import Floats, Mask, Steps

from .refine import Prune
from .run import (
    CONVINCING_LEAD,
    IMPROVED,
    RANKED,
    ROUGH_EFFORT,
    TALL_EFFORT,
    Run,
    is_very_tall,
    ranks_of,
)


class Finalist(NamedTuple):
    """The greedy subset after a round, and its saving in penalised loss over the start."""

    subset: Mask
    saving: float


@dataclass(frozen=True)
class Agent:
    """An ``improve`` stage of `Guided`: a Monte Carlo agent that learns which columns help.

    From Liu et al. 2021 it takes the single agent, off-policy learning, early stopping and advice.
    Unlike theirs, an episode is a whole subset, and is scored once. The agent's subset replaces the
    one that it was given only if it is better by two standard errors.

    Parameters
    ----------
    max_rounds : int or None, default=None
        The most rounds of up to 96 episodes. It stops sooner once it makes no progress. None is
        six rounds where the agent may gain, and none elsewhere.

    See Also
    --------
    Guided : The search that runs the stages.
    ESMCRFS : The paper's own agent, which can be a stage too.
    """

    max_rounds: int | None = None

    DEFAULT_ROUNDS: ClassVar = 6
    BATCHES_PER_ROUND: ClassVar = 4
    FIRST_ROUND_BATCHES: ClassVar = 2  # A ranking that agrees with the objective is hard to beat.
    EPISODES_PER_BATCH: ClassVar = 24
    N_FULL_EPISODES: ClassVar = 8  # Of a batch. They are never abandoned, and set the cutoff.
    CUTOFF_DEVIATIONS: ClassVar = 3.0  # Below the full episodes' median early score.
    TALL_ROWS: ClassVar = 8000  # From so many, episodes are scored with less effort.
    MIN_LEAD_TO_GO_ON: ClassVar = 1.5  # Of the greedy policy over the start.
    MIN_LEAD_FOR_PATIENCE: ClassVar = 4.0  # After such a round, one without progress is forgiven.
    MIN_PROGRESS: ClassVar = 1.03  # A round must save this many times as much as any before it.
    N_FINALISTS: ClassVar = 3
    RESERVE: ClassVar = 8  # Evaluations left for the round's comparison and the final one.
    PROGRESS_LEFT: ClassVar = 0.6  # Of its part of the bar, after each round. Most runs end early.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Train, and return the agent's subset if the objective confirms it."""
        n_rounds = self.n_rounds(run, subset)
        if not n_rounds:
            return subset
        finalists = yield from self.train(run, Policy(run, subset), subset, n_rounds)
        n_wanted = 1 if run.problem.advising.proxy_stands_in else self.N_FINALISTS
        return (yield from run.confirm(subset, finalists[:n_wanted]))

    def n_rounds(self, run: Run, subset: Mask) -> int:
        """The most rounds for this run. 0 leaves the agent out."""
        if self.max_rounds is not None:
            validate_parameter("max_rounds", self.max_rounds, int)
            return self.max_rounds
        # If on a very tall table every fold chose these few columns, pruning will try each drop.
        size = int(subset.sum())
        is_unanimous = run.ranking.agrees and size in run.ranking.curve.unanimous_sizes
        is_clear_cut = is_unanimous and is_very_tall(run.problem) and size <= Prune.MAX_SIZE
        return 0 if is_clear_cut else self.DEFAULT_ROUNDS

    def train(self, run: Run, policy: "Policy", start: Mask, n_rounds: int) -> Steps[list[Mask]]:
        """Train while it gains. Return the greedy subsets that beat the start, the best first."""
        is_by_proxy = run.problem.advising.proxy_stands_in
        finalists: list[Finalist] = []
        best_so_far = start
        patience = 0
        for n_rounds_done in range(n_rounds):
            is_short = run.ranking.agrees and not n_rounds_done
            n_batches = self.FIRST_ROUND_BATCHES if is_short else self.BATCHES_PER_ROUND
            for n_batches_done in range(n_batches):
                n_episodes = run.afford_cheaply(self.EPISODES_PER_BATCH, self.RESERVE)
                if n_episodes >= self.N_FULL_EPISODES:
                    progress = self._progress(n_rounds_done + n_batches_done / n_batches)
                    yield Status("learning", progress, best_so_far)
                    rows = yield from self.play_batch(run, policy, n_episodes)
                    yield Status("learning", progress, best_so_far, episodes=rows)
            if run.afford_cheaply(2, reserve=2) < 2:
                break
            baseline, greedy = yield from run.score_cheaply(
                [start, policy.greedy()], "policy", effort=1.0, with_parts=True
            )
            lead = greedy.lead_over(baseline)
            saving = baseline.penalised_loss - greedy.penalised_loss
            has_progressed = all(saving > self.MIN_PROGRESS * each.saving for each in finalists)
            # A small lead under the proxy may not hold under the objective, so it is not scored.
            if lead > (self.MIN_LEAD_TO_GO_ON if is_by_proxy else 0):
                finalists.append(Finalist(greedy.subset, saving))
            if has_progressed and lead > CONVINCING_LEAD and not is_by_proxy:
                best_so_far = greedy.subset
            if has_progressed and lead > self.MIN_LEAD_TO_GO_ON:
                patience = int(lead > self.MIN_LEAD_FOR_PATIENCE)
            else:
                patience -= 1
            if run.ran_short or patience < 0:
                break
        return [each.subset for each in sorted(finalists, key=lambda each: -each.saving)]

    def play_batch(
        self, run: Run, policy: "Policy", n_episodes: int
    ) -> Steps[list[dict[str, float]]]:
        """Draw episodes, score them cheaply, and learn. Return their rows of ``episodes_``."""
        problem = run.problem
        effort = TALL_EFFORT if problem.data.n_rows >= self.TALL_ROWS else ROUGH_EFFORT
        subsets = [policy.explore(run.rng) for _ in range(n_episodes)]
        if problem.advising.proxy_stands_in:
            scored = yield from run.score_by_proxy(subsets, "episode", effort)
        else:
            scored = yield from self._score_with_early_stopping(run, subsets, effort)
        losses = [np.inf if each.outcome.abandoned else each.penalised_loss for each in scored]
        policy.learn(subsets, np.array(losses))
        return [
            {
                "steps": policy.n_active,
                "stopped_at": -1,
                "weight": 1.0,
                "reward": -each.penalised_loss,
                "loss": each.loss,
                "size": int(problem.columns(each.subset).sum()),
                "abandoned": each.outcome.abandoned,
            }
            for each in scored
        ]

    def _score_with_early_stopping(
        self, run: Run, subsets: list[Mask], effort: float
    ) -> Steps[list[Scored]]:
        """The first few run in full, and set the cutoff under which the rest are abandoned."""
        n_full = self.N_FULL_EPISODES
        full = yield from run.score(subsets[:n_full], "episode", effort=effort, cutoff=-np.inf)
        early = np.array([each.outcome.early_score for each in full])
        early = early[~np.isnan(early)]
        cutoff = None
        if len(early):
            cutoff = float(np.median(early) - self.CUTOFF_DEVIATIONS * robust_deviation(early))
        rest = yield from run.score(
            subsets[n_full:], "episode", effort=effort, cutoff=cutoff, same_draws=True
        )
        return full + rest

    def _progress(self, n_rounds_done: float) -> float:
        return float(RANKED + (IMPROVED - RANKED) * (1 - self.PROGRESS_LEFT**n_rounds_done))


class Batch(NamedTuple):
    """Episodes that shared their random draws, less their means, since only differences count."""

    actions: Floats  # (episode, active column): 1 for keep, and 0 for drop.
    returns: Floats


class Policy:
    """An episode decides every column, and its return is minus the subset's penalised loss.

    Q, the expected return, is the sum of a *gain* for each kept column. It is fitted by Bayesian
    ridge regression on the episodes of all recent policies, so every episode teaches about every
    column. The policy keeps a column about as often as its gain is believed to be positive. The
    advisor's rank stands in for what is unknown, and a column that ranks very low is not *active*:
    it is not explored.
    """

    ADVICE_SLOPE = 2.5  # The fall in a column's first logit for each unit of ln(rank).
    MAX_ADVICE_LOGIT = 2.0  # So that even the best column is sometimes left out.
    MAX_LOGIT = 4.5  # While exploring. A column whose first logit is below minus this is inactive.
    LOGITS_PER_ERROR = 2.0  # The logistic curve then follows the normal one.
    MIN_PRIOR_VARIANCE = 0.1  # Of an unimportant column's gain, against 1 for an average one's.
    RETURN_FLOOR_DEVIATIONS = 3.0  # Below the median. A few disasters would drown the small gains.
    N_BATCHES_KEPT = 16
    BATCH_DECAY = 0.9  # Of a batch's weight with each later one: gains drift as the policy moves.
    # (penalty, 1) The grid from which each fit of the gains takes the likeliest.
    RIDGE_PENALTIES = np.logspace(-1, 3, 25)[:, None]

    def __init__(self, run: Run, start: Mask) -> None:
        problem = run.problem
        size = int(start.sum())
        priority = run.priorities[0]
        if (problem.top(priority, run.size) != start).any():  # An earlier stage has changed it.
            priority = len(start) * start - ranks_of(priority).astype(float)
        ranks = 1 + ranks_of(priority)
        # At first the greedy policy keeps the ``size`` best columns.
        logits = -self.ADVICE_SLOPE * np.log(ranks / (size + 0.5))
        logits = np.minimum(logits, self.MAX_ADVICE_LOGIT)
        self._problem = problem
        self._active = np.flatnonzero(problem.candidates & (logits > -self.MAX_LOGIT))
        self._advised_logits = logits[self._active]
        self._logits = self._advised_logits
        self._inactive_priority = -1e6 - ranks / len(ranks)  # Below any logit, in order of rank.
        # A column that the model leans on can help or harm more than one that it hardly uses.
        importance = np.maximum(run.ranking.importance[self._active], 1e-12)
        variances = importance / importance.mean() + self.MIN_PRIOR_VARIANCE
        self._prior_deviations = np.sqrt(variances / variances.mean())
        self._batches: deque[Batch] = deque(maxlen=self.N_BATCHES_KEPT)

    @property
    def n_active(self) -> int:
        """The decisions in an episode."""
        return len(self._active)

    def explore(self, rng: np.random.Generator) -> Mask:
        """One episode of the behaviour policy."""
        logits = np.clip(self._logits, -self.MAX_LOGIT, self.MAX_LOGIT)
        return self._subset(logits + rng.logistic(size=len(self._active)))

    def greedy(self) -> Mask:
        return self._subset(self._logits)

    def learn(self, subsets: list[Mask], penalised_losses: Floats) -> None:
        """Learn from one batch. An abandoned or failed episode has an infinite loss."""
        finite = penalised_losses[np.isfinite(penalised_losses)]
        if not len(finite):
            return
        worst = np.median(finite) + self.RETURN_FLOOR_DEVIATIONS * robust_deviation(finite)
        returns = -np.minimum(penalised_losses, worst + 1e-6)
        if np.ptp(returns) < 1e-12:
            return
        actions = np.array(subsets, float)[:, self._active]
        self._batches.append(Batch(actions - actions.mean(axis=0), returns - returns.mean()))
        z_scores, unknown_shares = self._posterior()
        advice = self._advised_logits * np.sqrt(unknown_shares)
        self._logits = advice + self.LOGITS_PER_ERROR * z_scores

    def _posterior(self) -> tuple[Floats, Floats]:
        """Each column's gain in standard errors, and the share of its prior variance left."""
        design, returns = self._weighted_episodes()
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        projected = left.T @ returns
        n_free = len(returns) - len(self._batches)  # Each batch's mean was taken off.

        # The ridge penalty with the greatest marginal likelihood.
        explained = singular**2 / (singular**2 + self.RIDGE_PENALTIES)  # (penalty, direction)
        residuals = returns @ returns - (explained * projected**2).sum(axis=1)
        best = np.argmin(n_free * np.log(residuals) - np.log1p(-explained).sum(axis=1))
        penalty = self.RIDGE_PENALTIES[best, 0]
        prior_variance = residuals[best] / n_free / penalty

        gains = right.T @ (singular * projected / (singular**2 + penalty))
        unknown_shares = np.maximum(1 - explained[best] @ right**2, 1e-9)
        return gains / np.sqrt(prior_variance * unknown_shares), unknown_shares

    def _weighted_episodes(self) -> tuple[Floats, Floats]:
        """The regression's design and returns. An old or noisy batch weighs less."""
        latest_deviation = self._batches[-1].returns.std()
        design = []
        returns = []
        for age, batch in enumerate(reversed(self._batches)):
            weight = self.BATCH_DECAY ** (age / 2) / batch.returns.std()
            design.append(weight * latest_deviation * batch.actions * self._prior_deviations)
            returns.append(weight * batch.returns)
        return np.vstack(design), np.concatenate(returns)

    def _subset(self, logits: Floats) -> Mask:
        """The allowed subset that is nearest to keeping the columns with positive logits."""
        priority = self._inactive_priority.copy()
        priority[self._active] = logits
        return self._problem.top(priority, int((logits > 0).sum()))


def robust_deviation(values: Floats) -> float:
    """A standard deviation that ignores outliers, yet is not zero when most values tie."""
    deviations = np.abs(values - np.median(values))
    # The median absolute deviation of a normal variable is 1 / 1.48 of its standard deviation.
    return float(max(1.48 * np.median(deviations), deviations.mean() / 3))
