"""The advisor's part of the guided search: rank the columns, and judge each size honestly."""

import math
from dataclasses import dataclass

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.rules import Rules
from featwalk._core.trial import CORRELATION, ImportanceRequest, Status

HOPELESS = 0.1  # Smaller sizes are not tried once the loss is this far above the best.
CLEAR_AGREEMENT = 2.3  # A z-score.
DOUBT = 2.5  # Sizes within about this many standard errors of the best are as good.
LEAST_EFFORT = 0.12
THRIFT, GAINED = 0.025, 1.5  # A share of the loss; standard errors.
SHELTERED, SHELTER_STEP = 60, 2  # The n-th most correlated stays among the first 60 + 2n.
SURVIVORS = ((2000, 0.5), (100, 0.7), (16, 0.8), (0, 0.87))  # Of a round, above each size.
WIDE = 200
SMOOTHING, NEAR = 0.3, 0.19  # In ln(size).


@dataclass(frozen=True)
class Advice:
    """Losses are shares of the loss with no columns."""

    priority: Floats  # Minus the column's rank.
    importance: Floats
    sizes: Indices  # Descending.
    fold_losses: Floats  # (size, fold), on rows that did not choose the columns.
    own_losses: Floats  # On the rows that did.
    agreements: Floats  # At each size, pooled over the folds.
    unanimous: Indices  # The sizes at which all the paths hold the same columns, but for all.

    @property
    def held_out(self) -> Floats:
        return np.asarray(self.fold_losses.mean(axis=1))

    def best_size(self, problem: Problem) -> int:
        """Unless the user has set the price of a column, the start is thrifty.

        The ranking's tail is its least certain part, and the agent can win a column back. So to be
        e times as large, a subset must gain a share of the loss. If selecting has gained on all the
        columns, there is room to ask for a standard error more.
        """
        loss = float(np.clip(self.held_out.min(), 0, 1))
        smoothed = smooth(self.sizes, self.held_out)[0]
        has_gained = smoothed[0] - smoothed.min() > GAINED * self.error
        thrift = THRIFT * loss * (1 - loss) + has_gained * self.error
        thrift *= problem.size_penalty is None
        # Doubt is for a ranking that changes with the rows. Otherwise it would only add noise.
        plain = best_size(problem, self.sizes, self.held_out, 0, thrift)
        gaps = np.abs(np.log(self.unanimous / plain))
        if gaps.min(initial=NEAR) < NEAR:
            return int(self.unanimous[gaps.argmin()])
        return best_size(problem, self.sizes, self.held_out, self.error, thrift)

    @property
    def error(self) -> float:
        """The standard error of one size's loss against its neighbours', near the best."""
        near = np.abs(np.log(self.sizes / self.sizes[self.held_out.argmin()])) < 1.5
        gaps, n_folds = (
            self.fold_losses[near] - self.fold_losses[near].mean(axis=0),
            self.fold_losses.shape[1],
        )
        return float(np.median(gaps.std(axis=1)) / max(n_folds - 1, 1) ** 0.5)

    def optimism(self, sizes: Indices) -> Floats:
        """How much too low a loss is, if it comes from the rows that ranked the columns."""
        gap = smooth(self.sizes, self.held_out - self.own_losses)[0]
        return np.asarray(np.interp(sizes, self.sizes[::-1], gap[::-1]))

    def sees_signal(self) -> bool:
        """Whether at some size the predictions agree with held-out rows, or beat no columns.

        The second test is for folds too small or too uniform for the first, such as one subject.
        """
        if np.convolve(self.agreements, [0.5, 0.5]).max() > CLEAR_AGREEMENT:  # Two sizes running.
            return True
        n_folds = self.fold_losses.shape[1]
        # A few folds give a shaky error at any one size, so take the typical one.
        error = np.median(self.fold_losses.std(axis=1)) / max(n_folds - 1, 1) ** 0.5
        return n_folds > 2 and bool(smooth(self.sizes, self.held_out)[0].min() + 2 * error < 1)


def smooth(sizes: Indices, losses: Floats) -> tuple[Floats, float]:
    """Average each loss with those near it in size and in value, which keeps a cliff sharp.

    Also return the noise of one loss, judged by the curve's second differences.
    """
    wiggles = np.abs(np.diff(losses, 2))
    noise = float(np.clip(0.6 * np.median(wiggles), 1e-4, 0.03)) if len(wiggles) > 2 else 1e-3
    apart = (np.log(sizes[:, None] / sizes) / SMOOTHING) ** 2
    weights = np.exp(-0.5 * (apart + ((losses[:, None] - losses) / (4 * noise)) ** 2))
    return (weights * losses).sum(axis=1) / weights.sum(axis=1), noise


def best_size(
    problem: Problem, sizes: Indices, losses: Floats, error: float = 0, thrift: float = 0
) -> int:
    """The middle of the sizes that the curve cannot tell from the cheapest."""
    usable = np.isfinite(losses) & (sizes <= problem.max_features)
    if not usable.any():
        return problem.max_features
    smoothed, noise = smooth(sizes[usable], losses[usable])
    log_sizes = np.log(sizes[usable])
    costs = problem.penalised_loss(smoothed, sizes[usable]) + thrift * log_sizes
    chances = np.exp((costs.min() - costs) / max(noise / 2, DOUBT * error))
    spans = np.abs(np.gradient(log_sizes)) if len(costs) > 1 else 1
    return round(math.exp(np.average(log_sizes, weights=chances * spans)))


class Path:
    """One backward elimination, on all rows or on one fold's training rows."""

    def __init__(self, rules: Rules, fold: int | None) -> None:
        self.fold, self._rules = fold, rules
        self.order = np.flatnonzero(rules.candidates)  # Best first.
        self.importance = np.zeros(len(rules.candidates))
        self._rank_alone = np.full(len(rules.candidates), np.inf)

    def screen(self, correlations: Floats) -> None:
        ranks = np.argsort(np.argsort(-correlations, kind="stable"))
        self._rank_alone[self._rules.candidates] = np.where(correlations > 0, ranks, np.inf)

    def subset(self, size: int) -> Mask:
        subset = np.zeros(len(self.importance), bool)
        subset[self.order[:size]] = True
        return subset

    def learn(self, importances: Floats) -> None:
        """Average with the earlier rounds, since one small forest ranks noisily."""
        alive = np.sort(self.order[: len(importances)])
        self.importance[alive] = (self.importance[alive] + importances) / 2
        merit = self.importance[alive] / self._rules.size_weights[alive]
        ranks = np.argsort(np.argsort(-merit, kind="stable"))
        # Among very many columns the trees seldom try any one, so a strong one is sheltered.
        ranks = np.minimum(ranks, SHELTERED + SHELTER_STEP * self._rank_alone[alive])
        self.order[: len(alive)] = alive[np.lexsort((ranks, ~self._rules.required[alive]))]


def size_schedule(problem: Problem) -> list[int]:
    """Drop a smaller share as the columns get fewer, calling at the greatest allowed size."""
    sizes = [int(problem.candidates.sum())]
    while (size := sizes[-1]) > problem.min_features:
        share = next(share for above, share in SURVIVORS if size > above)
        smaller = min(size - 1, round(size * share))
        floor = problem.max_features if size > problem.max_features else problem.min_features
        sizes.append(max(smaller, floor))
    return sizes


def effort_for(problem: Problem) -> float:
    """With few rows, trees are noisy but cheap. A regression's trees each try more columns."""
    rows_at_full_effort = 600 if problem.data.target.is_categorical else 300
    return float(np.clip(rows_at_full_effort / problem.data.n_rows, LEAST_EFFORT, 1))


def effort_at(problem: Problem, size: int) -> float:
    """The wider the subset, the more trees it takes for each column to be tried."""
    return max(LEAST_EFFORT, effort_for(problem) * float(np.clip((size / WIDE) ** 0.5, 0.5, 1)))


def consult_advisor(problem: Problem, share_of_run: float) -> Steps[Advice]:
    """Eliminate on all rows and, in step, inside each fold."""
    paths = [Path(problem.rules, fold) for fold in (None, *range(problem.n_folds))]
    sizes, losses, agreements, best = size_schedule(problem), [], [], None
    if sizes[0] > WIDE:
        outcomes = yield [
            ImportanceRequest(problem.candidates, CORRELATION, fold=path.fold) for path in paths
        ]
        for path, outcome in zip(paths, outcomes, strict=True):
            path.screen(outcome.importances)
    for step, size in enumerate(sizes):
        yield Status("ranking", share_of_run * step / len(sizes), best)
        outcomes = yield [
            ImportanceRequest(
                path.subset(size),
                effort=effort_at(problem, size),
                replicate=step * len(paths) + place,
                fold=path.fold,
            )
            for place, path in enumerate(paths)
        ]
        for path, outcome in zip(paths, outcomes, strict=True):
            path.learn(outcome.importances)
        losses.append([1 - outcome.score for outcome in outcomes])
        agreements.append(sum(outcome.agreement for outcome in outcomes) / problem.n_folds**0.5)
        curve = np.array(sizes[: step + 1]), np.nan_to_num(losses, nan=1.0), np.array(agreements)
        advice = _pooled(paths, *curve)
        best = problem.top(advice.priority, advice.best_size(problem))
        costs = problem.penalised_loss(advice.held_out, advice.sizes)[
            advice.sizes <= problem.max_features
        ]
        if len(costs) > 2 and costs[-2:].min() > costs.min() + HOPELESS:
            break
    return advice


def _pooled(paths: list[Path], sizes: Indices, losses: Floats, agreements: Floats) -> Advice:
    """The paths' mean log rank orders the columns better than any one path does."""
    log_ranks = np.full((len(paths), len(paths[0].importance)), np.inf)
    for path, row in zip(paths, log_ranks, strict=True):
        row[path.order] = np.log1p(np.arange(len(path.order)))
    ranks = 1 + np.argsort(np.argsort(log_ranks.mean(axis=0), kind="stable"))
    importance = np.mean([path.importance for path in paths], axis=0)
    worst = np.maximum.accumulate(log_ranks.max(axis=0)[paths[0].order])
    unanimous = 1 + np.flatnonzero(worst <= log_ranks[0, paths[0].order])[:-1]
    curves = sizes, losses[:, 1:], losses[:, 0], agreements
    return Advice(-ranks.astype(float), importance, *curves, unanimous)
