"""The stage that learns: off-policy Monte Carlo control, with one gain for each column."""

from collections import deque
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from featwalk.extend import Problem, Scored, Status, Trial, validate_parameter
from featwalk.extend.typing import Floats, Indices, Mask, Steps

from .run import IMPROVED, RANKED, ROUGH_EFFORT, TALL_EFFORT, Run, ranks_of


@dataclass(frozen=True)
class Agent:
    """An ``improve`` stage of `Guided`: a Monte Carlo agent that learns which columns help.

    It adapts the subset to a model that cannot rank its own columns, such as nearest neighbours,
    for which another model has chosen the start. An episode is a whole subset, and is scored once.
    The agent's subset replaces the start only if it is better by a standard error.

    Parameters
    ----------
    max_rounds : int or None, default=None
        The most rounds. One costs 48 evaluations, and the first usually twice that. The agent stops
        sooner once it makes no progress. None is six rounds where it may gain, and else none. A
        built-in model, or one that ranks its own columns, gets it only under a limit that binds on
        unequal ``costs``, and ``"boosting"`` or your own trees never. Nor does any model with
        under ten rows for each column of the start.

    See Also
    --------
    Guided : The search that runs the stages.
    ESMCRFS : The paper's own agent, which can be a stage too.

    References
    ----------
    Liu et al. (2021), "Efficient Reinforced Feature Selection via Early Stopping Traverse
    Strategy". The single agent, off-policy learning, early stopping and advice come from there.
    """

    max_rounds: int | None = None

    DEFAULT_ROUNDS: ClassVar = 6
    EVALS_PER_ROUND: ClassVar = 48
    # A costly model plays each episode on one fold. For the same fits the regression then sees
    # several times as many subsets. With more folds than this, one is too small to be worth a row.
    MAX_SINGLE_FOLDS: ClassVar = 10
    EPISODES_PER_FOLD: ClassVar = 12  # In one batch.
    EPISODES_PER_BATCH: ClassVar = 24  # Where each is scored on all the folds.
    N_FULL_EPISODES: ClassVar = 8  # Of such a batch. They are never abandoned, and set the cutoff.
    CUTOFF_DEVIATIONS: ClassVar = 3.0  # Below the full episodes' median early score.
    TALL_ROWS: ClassVar = 8000  # From so many, episodes are scored with less effort.
    MIN_LEAD_TO_GO_ON: ClassVar = 1.5  # Of the greedy policy over the start, in standard errors.
    MIN_PROGRESS: ClassVar = 1.1  # A round must save this many times as much as any before it.
    # Less than a search needs: the greedy subset comes from a regression, and is not the luckiest
    # of the many that were scored.
    MIN_LEAD: ClassVar = 1.0
    RESERVE: ClassVar = 6  # Evaluations left for the round's comparison and the final one.
    PROGRESS_LEFT: ClassVar = 0.6  # Of its part of the bar, after each round. Most runs end early.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Train, and return the agent's subset if the objective confirms it."""
        n_rounds = self._n_rounds(run, subset)
        if not n_rounds:
            return subset
        best = yield from self._train(run, subset, n_rounds)
        if best is None:
            return subset
        return (yield from run.confirm(subset, best, self.MIN_LEAD))

    def _n_rounds(self, run: Run, subset: Mask) -> int:
        if self.max_rounds is not None:
            validate_parameter("max_rounds", self.max_rounds, int)
            return self.max_rounds
        return self.DEFAULT_ROUNDS if self._may_gain(run, subset) else 0

    def _may_gain(self, run: Run, subset: Mask) -> bool:
        problem = run.problem
        advising = problem.advising
        if not (advising.ranker == "objective" or advising.proxy):  # It fits no model.
            return True
        if run.is_short(subset):  # What it gained in cross-validation would be overfitting.
            return False
        if not (run.ranking.is_own or advising.proxy):
            return True
        # A ranking by the model itself, or by one of its kind, is beaten only where it cannot see
        # that several cheap columns replace a dear one. Another model's scores cannot show that.
        has_prices = np.ptp(problem.unit_sizes[problem.candidates]) > 0
        has_own_scores = advising.proxy_agrees or not advising.proxy_stands_in
        return bool(run.is_limited and has_prices and has_own_scores)

    def _train(self, run: Run, start: Mask, n_rounds: int) -> Steps[Mask | None]:
        """Train while it gains. Return the best of the rounds' greedy subsets, if one is ahead."""
        policy = Policy(run, start)
        batch_size = self.EPISODES_PER_FOLD if self._is_by_fold(run) else self.EPISODES_PER_BATCH
        best = None
        best_saving = 0.0
        answer = start  # If the run is stopped.
        for n_rounds_done in range(n_rounds):
            is_long = not (n_rounds_done or run.ranking.agrees)
            n_batches = (1 + is_long) * self.EVALS_PER_ROUND // batch_size
            for n_batches_done in range(n_batches):
                n_evals = run.afford_cheaply(batch_size, self.RESERVE)
                if n_evals >= self.N_FULL_EPISODES:
                    progress = self._progress(n_rounds_done + n_batches_done / n_batches)
                    yield Status("learning", progress, answer)
                    rows = yield from self._play_batch(run, policy, n_evals)
                    yield Status("learning", progress, answer, episodes=rows)
            if run.afford_cheaply(2, reserve=2) < 2:
                break
            baseline, greedy = yield from run.score_cheaply(
                [start, policy.greedy()], "policy", effort=1.0, with_parts=True
            )
            saving = baseline.penalised_loss - greedy.penalised_loss
            is_ahead = greedy.lead_over(baseline) > self.MIN_LEAD_TO_GO_ON
            goes_on = is_ahead and saving > self.MIN_PROGRESS * best_saving
            if saving > best_saving:
                best, best_saving = greedy.subset, saving
                if is_ahead and not run.problem.advising.proxy_stands_in:
                    answer = best
            if run.ran_short or not goes_on:
                break
        return best

    def _is_by_fold(self, run: Run) -> bool:
        advising = run.problem.advising
        is_costly = advising.cost == "high" and not advising.proxy_stands_in
        return is_costly and 1 < run.problem.n_folds <= self.MAX_SINGLE_FOLDS

    def _play_batch(
        self, run: Run, policy: "Policy", n_evals: int
    ) -> Steps[list[dict[str, float]]]:
        """Draw episodes, score them cheaply, and learn. Return their rows of ``episodes_``."""
        problem = run.problem
        n_groups = problem.n_folds if self._is_by_fold(run) else 1
        subsets = [each for _ in range(n_groups) for each in policy.explore(run.rng, n_evals)]
        effort = TALL_EFFORT if problem.data.n_rows >= self.TALL_ROWS else ROUGH_EFFORT
        if self._is_by_fold(run):
            outcomes = yield [
                Trial(subset, "episode", fold=place // n_evals)
                for place, subset in enumerate(subsets)
            ]
            scored = list(map(problem.scored, subsets, outcomes))
        elif problem.advising.proxy_stands_in:
            scored = yield from run.score_by_proxy(subsets, "episode", effort)
        else:
            scored = yield from self._score_with_early_stopping(run, subsets, effort)
        losses = [np.inf if each.outcome.abandoned else each.penalised_loss for each in scored]
        policy.learn(subsets, np.reshape(losses, (n_groups, n_evals)))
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


class Group(NamedTuple):
    """Episodes of one fold and the same random draws, less their means: only differences count."""

    actions: Floats  # (episode, active column): 1 for keep, and 0 for drop.
    returns: Floats


class Policy:
    """An episode decides every column, and its return is minus the subset's penalised loss.

    Q, the expected return, is the sum of a *gain* for each kept column. It is fitted by Bayesian
    ridge regression on the episodes of all recent policies, so every episode teaches about every
    column. Part of a gain is shared by the columns with the same *traits*, so that the agent can
    learn in one step that this model wants more columns, say, or none with heavy tails.

    The policy keeps a column about as often as its gain is believed to be positive. The start's
    ranking is its *advice*, and a column that ranks very low is not *active*: it is not explored.
    """

    ADVICE_SLOPE = 2.5  # The fall in a column's first logit for each unit of ln(rank).
    MAX_ADVICE_LOGIT = 2.0  # So that even the best column is sometimes left out.
    # A column that only another ranking favours has its logit there less this, and at most -1.
    RIVAL_HANDICAP = 1.5
    # The share of the advice that no evidence removes. More episodes make a gain on these rows
    # certain, but not the gain on new ones.
    LASTING_ADVICE = 0.5
    MAX_LOGIT = 4.5  # While exploring. A column whose first logit is below minus this is inactive.
    LOGITS_PER_ERROR = 2.0  # The logistic curve then follows the normal one.
    MIN_PRIOR_VARIANCE = 0.1  # Of an unimportant column's gain, against 1 for an average one's.
    SHARED_DEVIATION = 0.75  # Of the part of a gain that the traits explain, in the same units.
    SHARED_NOISE = 1.2  # In logits. While exploring, it moves columns with like traits together.
    RETURN_FLOOR_DEVIATIONS = 3.0  # Below the median. A few disasters would drown the small gains.
    N_BATCHES_KEPT = 16
    # (penalty, 1) The grid from which each fit of the gains takes the likeliest.
    RIDGE_PENALTIES = np.logspace(-1, 4, 26)[:, None]

    def __init__(self, run: Run, start: Mask) -> None:
        problem = run.problem
        priority = run.priorities[0]
        if (problem.top(priority, run.size) != start).any():  # An earlier stage has changed it.
            priority = len(start) * start - ranks_of(priority).astype(float)
        log_ranks = np.log1p([ranks_of(each) for each in [priority, *run.priorities[1:]]])
        # At first the greedy policy keeps the start.
        by_ranking = self.ADVICE_SLOPE * (np.log(start.sum() + 0.5) - log_ranks)
        by_rivals = np.minimum(by_ranking.max(axis=0) - self.RIVAL_HANDICAP, -1)
        logits = np.clip(by_ranking[0], by_rivals, self.MAX_ADVICE_LOGIT)
        self._problem = problem
        self._active = np.flatnonzero(problem.candidates & (logits > -self.MAX_LOGIT))
        self._advised_logits = logits[self._active]
        self._logits = self._advised_logits
        self._inactive_priority = -1e6 - log_ranks[0]  # Below any logit, in order of rank.
        self._traits = column_traits(problem, self._active, start, log_ranks)
        # A column that the ranking leans on can help or harm more than one that it hardly uses.
        weights = np.sqrt(np.maximum(run.ranking.importance[self._active], 1e-12))
        variances = weights / weights.mean() + self.MIN_PRIOR_VARIANCE
        self._own_deviations = np.sqrt(variances / variances.mean())
        self._batches: deque[list[Group]] = deque(maxlen=self.N_BATCHES_KEPT)

    @property
    def n_active(self) -> int:
        """The decisions in an episode."""
        return len(self._active)

    def explore(self, rng: np.random.Generator, n_episodes: int) -> list[Mask]:
        """Episodes of the behaviour policy. Each column's draws are stratified over them."""
        shape = (n_episodes, self.n_active)
        quantiles = (rng.random(shape).argsort(axis=0) + rng.random(shape)) / n_episodes
        shared = rng.normal(size=(n_episodes, len(self._traits))) @ self._traits
        logits = np.clip(self._logits, -self.MAX_LOGIT, self.MAX_LOGIT)
        noise = logit(quantiles) + self.SHARED_NOISE * shared
        return [self._subset(logits + each) for each in noise]

    def greedy(self) -> Mask:
        return self._subset(self._logits)

    def learn(self, subsets: list[Mask], penalised_losses: Floats) -> None:
        """Learn from a batch's losses, as (group, episode). An unfinished one's is infinite."""
        actions = np.array(subsets)[:, self._active].reshape(*penalised_losses.shape, -1)
        batch = []
        for kept, losses in zip(actions, penalised_losses, strict=True):
            finite = losses[np.isfinite(losses)]
            if not len(finite):
                continue
            worst = np.median(finite) + self.RETURN_FLOOR_DEVIATIONS * robust_deviation(finite)
            returns = -np.minimum(losses, worst + 1e-6)
            if np.ptp(returns) > 1e-12:
                batch.append(Group(kept - kept.mean(axis=0), returns - returns.mean()))
        if not batch:
            return
        self._batches.append(batch)
        z_scores, unknown_shares = self._posterior()
        advice_shares = self.LASTING_ADVICE + (1 - self.LASTING_ADVICE) * np.sqrt(unknown_shares)
        self._logits = advice_shares * self._advised_logits + self.LOGITS_PER_ERROR * z_scores

    def _posterior(self) -> tuple[Floats, Floats]:
        """Each column's gain in standard errors, and the share of its prior variance left."""
        actions, returns = self._weighted_episodes()
        # The coefficients have equal priors: one for each column, and then one for each trait.
        own = self._own_deviations
        shared = self.SHARED_DEVIATION * self._traits
        design = np.hstack([actions * own, actions @ shared.T])
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        as_gains = right[:, : len(own)] * own + right[:, len(own) :] @ shared  # (direction, column)
        projected = left.T @ returns
        n_free = len(returns) - sum(map(len, self._batches))  # Each group's mean was taken off.

        # The ridge penalty with the greatest marginal likelihood.
        explained = singular**2 / (singular**2 + self.RIDGE_PENALTIES)  # (penalty, direction)
        residuals = returns @ returns - (explained * projected**2).sum(axis=1)
        best = np.argmin(n_free * np.log(residuals) - np.log1p(-explained).sum(axis=1))
        penalty = self.RIDGE_PENALTIES[best, 0]

        gains = (singular * projected / (singular**2 + penalty)) @ as_gains
        prior_variances = own**2 + (shared**2).sum(axis=0)
        unknown_shares = np.maximum(1 - explained[best] @ as_gains**2 / prior_variances, 1e-9)
        variances = residuals[best] / n_free / penalty * prior_variances * unknown_shares
        return gains / np.sqrt(variances), unknown_shares

    def _weighted_episodes(self) -> tuple[Floats, Floats]:
        """The actions and returns of the batches that are kept. A noisy batch weighs less."""
        variances = np.array(
            [np.mean([each.returns.var() for each in batch]) for batch in self._batches]
        )
        weights = (variances + np.median(variances)) ** -0.5
        weighted = [
            Group(weight * each.actions, weight * each.returns)
            for weight, batch in zip(weights / weights[-1], self._batches, strict=True)
            for each in batch
        ]
        actions, returns = zip(*weighted, strict=True)
        return np.vstack(actions), np.concatenate(returns)

    def _subset(self, logits: Floats) -> Mask:
        """The allowed subset that is nearest to keeping the columns with positive logits."""
        priority = self._inactive_priority.copy()
        priority[self._active] = logits
        return self._problem.top(priority, int((logits > 0).sum()))


MAX_TRAIT_ROWS = 2000


def column_traits(problem: Problem, active: Indices, start: Mask, log_ranks: Floats) -> Floats:
    """(trait, active column), scaled so that a column's squares sum to about one.

    The traits are a constant, the place in each ranking, the kurtosis, and the squared correlations
    with the start's other columns. A distance is easily ruled by a column with heavy tails, or by
    many that say the same.
    """
    every = -(-problem.data.n_rows // MAX_TRAIT_ROWS)
    values = np.array([_standardised(problem.data.table.column(each)[::every]) for each in active])
    is_kept = start[active]
    correlations = values @ values[is_kept].T / values.shape[1]
    overlaps = np.maximum((correlations**2).sum(axis=1) - is_kept, 0)
    kurtoses = np.maximum(np.mean(values**4, axis=1), 1)
    varying = [*log_ranks[:, active], np.log(kurtoses), np.log1p(overlaps)]
    traits = np.array([np.ones(len(active)), *map(_standardised, varying)])
    return np.asarray(traits / np.sqrt(len(traits)))


def _standardised(values: Floats) -> Floats:
    """With a mean of 0 and a variance of 1. Missing values, and those of a constant, become 0."""
    is_known = np.isfinite(values)
    known = values[is_known]
    standardised = np.zeros(len(values))
    if len(known) and known.min() < known.max():
        known /= np.abs(known).max()  # Or its squares might overflow.
        standardised[is_known] = known - known.mean()
        standardised /= standardised.std()
    return standardised


def robust_deviation(values: Floats) -> float:
    """A standard deviation that ignores outliers, yet is not zero when most values tie."""
    deviations = np.abs(values - np.median(values))
    # The median absolute deviation of a normal variable is 1 / 1.48 of its standard deviation.
    return float(max(1.48 * np.median(deviations), deviations.mean() / 3))
