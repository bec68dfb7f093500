"""Rank the columns by backward elimination: drop the least important, fit again, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featwalk._data.rules import Rules
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._trial import CORRELATION, FOREST, OWN, ImportanceRequest, Outcome, Status
from featwalk.searches._guided import settings
from featwalk.searches._guided.size import HeldOutCurve, smooth

PROGRESS_SHARE = 0.5  # Of the progress bar.


@dataclass(frozen=True)
class Elimination:
    """What one advisor found, pooled over its paths. The arrays have an entry for each column."""

    advisor: str
    priority: Floats  # Minus the rank.
    importance: Floats  # A running mean over the rounds, in which the latest weighs half.
    first_importance: Floats  # In the first round, among all the columns.
    curve: HeldOutCurve
    # At each of the curve's sizes, how much lower the loss is on the rows that ranked the columns.
    # It is zero for an advisor that cannot score those rows.
    optimism: Floats

    def optimism_at(self, sizes: Indices) -> Floats:
        smoothed = smooth(self.curve.sizes, self.optimism)
        return np.asarray(np.interp(sizes, self.curve.sizes[::-1], smoothed[::-1]))


class Path:
    """One backward elimination, on one fold's training rows, or with None on all the rows."""

    def __init__(self, rules: Rules, fold: int | None) -> None:
        self.fold = fold
        self.order = np.flatnonzero(rules.candidates)  # The best first.
        self.importance = np.zeros(len(rules.candidates))
        self._rules = rules
        self._worst_ranks = np.full(len(rules.candidates), np.inf)

    def protect(self, correlations: Floats) -> None:
        """Keep the most correlated columns from ranking low."""
        steps = settings.PROTECTED_RANK_STEP * ranks_of(correlations)
        worst_ranks = settings.PROTECTED_FIRST_RANK + steps
        self._worst_ranks[self._rules.candidates] = np.where(correlations > 0, worst_ranks, np.inf)

    def subset(self, size: int) -> Mask:
        subset = np.zeros(len(self.importance), bool)
        subset[self.order[:size]] = True
        return subset

    def update(self, importances: Floats) -> None:
        """Reorder the columns of the last fit, by their importance in it and in earlier ones."""
        remaining = np.sort(self.order[: len(importances)])
        self.importance[remaining] = (self.importance[remaining] + importances) / 2
        ranks = ranks_of(self.importance[remaining] / self._rules.size_weights[remaining])
        ranks = np.minimum(ranks, self._worst_ranks[remaining])
        is_optional = ~self._rules.required[remaining]
        self.order[: len(remaining)] = remaining[np.lexsort((ranks, is_optional))]

    def priority(self) -> Floats:
        """Minus each column's rank; minus infinity for one that is no candidate."""
        priority = np.full(len(self.importance), -np.inf)
        priority[self.order] = -1.0 - np.arange(len(self.order))
        return priority


def ranks_of(values: Floats) -> Indices:
    """0 for the greatest. Ties go to the earlier one."""
    return np.argsort(np.argsort(-values, kind="stable"))


def consensus(priorities: Sequence[Floats]) -> Floats:
    """Rank by the mean log rank, which orders the columns better than any one ranking does."""
    log_ranks = np.log1p([ranks_of(priority) for priority in priorities])
    return -1 - ranks_of(-log_ranks.mean(axis=0)).astype(np.float64)


def is_very_tall(problem: Problem) -> bool:
    min_rows = max(settings.VERY_TALL_ROWS, settings.VERY_TALL_FOLD_ROWS * problem.n_folds)
    return problem.data.n_rows >= min_rows


def rough_effort(problem: Problem, usual: float) -> float:
    """The effort of a score that need only be rough. Very many rows make up for few trees."""
    return settings.TALL_EPISODE_EFFORT if is_very_tall(problem) else usual


def eliminating_folds(problem: Problem) -> list[int]:
    """The last folds, if not all are needed. In time order, those learn from the most rows."""
    folds = list(range(problem.n_folds))
    return folds[-settings.N_VERY_TALL_PATHS :] if is_very_tall(problem) else folds


def has_large_steps(problem: Problem, advisor: str) -> bool:
    """Whether its rounds are costly, and so drop more columns each."""
    return advisor == OWN or is_very_tall(problem)


def size_schedule(problem: Problem, advisor: str = FOREST) -> list[int]:
    """The size in each round. It includes the greatest allowed size."""
    is_large = has_large_steps(problem, advisor)
    shares = settings.OWN_SHARES_KEPT if is_large else settings.FOREST_SHARES_KEPT
    size = int(problem.candidates.sum())
    sizes = [size]
    while size > problem.min_features:
        share = next(share for above, share in shares if size > above)
        floor = problem.max_features if size > problem.max_features else problem.min_features
        size = max(min(size - 1, round(size * share)), floor)
        sizes.append(size)
    return sizes


def forest_effort(problem: Problem) -> float:
    """More rows need fewer trees."""
    if problem.data.target.is_categorical:
        effort = settings.FULL_EFFORT_ROWS_FOR_CLASSES / problem.data.n_rows
    else:
        effort = settings.FULL_EFFORT_ROWS_FOR_NUMBERS / problem.data.n_rows
    return float(np.clip(effort, settings.MIN_FOREST_EFFORT, 1))


def round_effort(problem: Problem, advisor: str, size: int) -> float:
    if advisor == OWN:
        return settings.OWN_EFFORT
    # The wider the subset, the more trees it takes for each column to be tried.
    for_width = float(np.clip((size / settings.WIDE_COLUMNS) ** 0.5, 0.5, 1))
    effort = max(settings.MIN_FOREST_EFFORT, forest_effort(problem) * for_width)
    return rough_effort(problem, effort)


def eliminate_in_folds(problem: Problem, advisor: str) -> Steps[Elimination | None]:
    """Run a path in each fold, all in step. None if the advisor fails or has no importances.

    The forest can score itself on all the rows, so it runs a path on those too. On a very tall
    table that would be just one more sample of them.
    """
    folds: list[int | None] = [None] if advisor == FOREST and not is_very_tall(problem) else []
    paths = [Path(problem.rules, fold) for fold in [*folds, *eliminating_folds(problem)]]
    if advisor == FOREST:
        yield from _protect_correlated(problem, paths)
    sizes = size_schedule(problem, advisor)
    rounds: list[list[Outcome]] = []
    elimination = None
    best = None
    for size in sizes:
        yield Status("ranking", PROGRESS_SHARE * len(rounds) / len(sizes), best)
        outcomes = yield [
            ImportanceRequest(
                path.subset(size),
                advisor,
                effort=round_effort(problem, advisor, size),
                replicate=len(rounds) * len(paths) + place,
                fold=path.fold,
            )
            for place, path in enumerate(paths)
        ]
        if not all(len(outcome.importances) for outcome in outcomes):
            return None
        for path, outcome in zip(paths, outcomes, strict=True):
            path.update(outcome.importances)
        if not rounds:
            first_importance = np.mean([path.importance for path in paths], axis=0)
        rounds.append(outcomes)
        elimination = _pool(advisor, paths, sizes[: len(rounds)], rounds, first_importance)
        best = problem.top(elimination.priority, elimination.curve.best_size(problem))
        if size <= problem.max_features and _is_hopeless(problem, elimination):
            break
    return elimination


def has_importances(problem: Problem) -> Steps[bool]:
    """Whether the objective's own model gives any, by one fit on an allowed subset.

    Without a limit on the size this is also the first fit of its elimination, and is cached.
    """
    fold = eliminating_folds(problem)[0]
    request = ImportanceRequest(problem.widest(), OWN, effort=settings.OWN_EFFORT, fold=fold)
    (outcome,) = yield [request]
    return bool(len(outcome.importances))


def eliminate_by_forest_once(problem: Problem, last_size: int) -> Steps[Floats]:
    """Run the forest's path on all the rows, down to about ``last_size``. Return its priority."""
    path = Path(problem.rules, fold=None)
    yield from _protect_correlated(problem, [path])
    # The ``OWN`` schedule is used for its larger steps.
    for replicate, size in enumerate(size_schedule(problem, OWN)):
        effort = settings.SECOND_FOREST_EFFORT * round_effort(problem, FOREST, size)
        (outcome,) = yield [ImportanceRequest(path.subset(size), FOREST, effort, replicate)]
        path.update(outcome.importances)
        if size <= last_size:
            break
    return path.priority()


def _protect_correlated(problem: Problem, paths: list[Path]) -> Steps[None]:
    if problem.candidates.sum() <= settings.WIDE_COLUMNS:
        return
    outcomes = yield [
        ImportanceRequest(problem.candidates, CORRELATION, fold=path.fold) for path in paths
    ]
    for path, outcome in zip(paths, outcomes, strict=True):
        path.protect(outcome.importances)


def _is_hopeless(problem: Problem, elimination: Elimination) -> bool:
    """Whether the last sizes are far worse than the best. The forest's small steps need two."""
    curve = elimination.curve
    n_last = 1 if has_large_steps(problem, elimination.advisor) else 2
    if len(curve.sizes) <= 2:
        return False
    penalised = problem.penalised_loss(curve.losses, curve.sizes)
    # A near-perfect model's loss can fall below zero: each fold has a null model of its own.
    margin = settings.HOPELESS_SHARE * max(curve.losses.min(), 0) + 2 * curve.error
    return bool(penalised[-n_last:].min() > penalised.min() + min(margin, settings.HOPELESS_LOSS))


def _pool(
    advisor: str,
    paths: list[Path],
    sizes: list[int],
    rounds: list[list[Outcome]],
    first_importance: Floats,
) -> Elimination:
    """Join the paths into one ranking and one curve. ``rounds`` has an outcome for each path."""
    losses = 1 - np.array([[outcome.score for outcome in outcomes] for outcomes in rounds])
    losses = np.nan_to_num(losses, nan=1.0)  # (round, path)
    is_in_fold = np.array([path.fold is not None for path in paths])
    agreements = np.array([sum(outcome.agreement for outcome in outcomes) for outcomes in rounds])
    priorities = [path.priority() for path in paths]
    curve = HeldOutCurve(
        sizes=np.array(sizes),
        fold_losses=losses[:, is_in_fold],
        agreements=agreements / np.sqrt(is_in_fold.sum()),
        errors_per_log_size=settings.OWN_ERRORS_PER_LOG_SIZE if advisor == OWN else 0.0,
        unanimous_sizes=_unanimous_sizes(paths[0].order, priorities),
    )
    return Elimination(
        advisor=advisor,
        priority=consensus(priorities),
        importance=np.mean([path.importance for path in paths], axis=0),
        first_importance=first_importance,
        curve=curve,
        optimism=np.zeros(len(sizes)) if is_in_fold.all() else curve.losses - losses[:, 0],
    )


def _unanimous_sizes(order: Indices, priorities: list[Floats]) -> Indices:
    """The sizes s at which every path ranks the first s columns of ``order`` within its first s."""
    if len(priorities) < 2:
        return np.empty(0, np.intp)
    worst_ranks = -np.min(priorities, axis=0)[order]
    sizes = np.arange(1, len(order) + 1)
    return sizes[np.maximum.accumulate(worst_ranks) <= sizes][:-1]
