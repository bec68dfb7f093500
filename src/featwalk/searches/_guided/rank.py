"""The first stage: rank the columns by backward elimination inside each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar

import numpy as np

from featwalk.extend import Elimination, Outcome, Problem, Status, Trial, validate_parameter
from featwalk.extend.typing import Floats, Indices, Mask, Steps

from .curve import MIN_SIGNAL_LEAD, HeldOutCurve
from .run import RANKED, ROUGH_EFFORT, RankedColumns, Run, is_very_tall, ranks_of, rough_effort

# (more columns than this, share kept in each round), from the widest down.
Shares = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Rounds:
    """The plan of an elimination by one model."""

    model: str
    folds: list[int | None]  # Each has its own path. None stands for all the rows.
    sizes: list[int]
    efforts: list[float]  # For each size.
    patience: int  # It ends after so many hopeless sizes in a row.
    protects_correlated: bool


@dataclass(frozen=True)
class Eliminate:
    """The ``rank`` stage of `Guided`: recursive feature elimination inside each fold.

    A model is fitted to the fold's training rows and its least important columns are dropped,
    again and again, until the loss on the fold's test rows is clearly worse. Those losses are the
    selector's ``cv_results_``. The columns are ranked by their mean log rank over the folds.

    Parameters
    ----------
    model : {"auto", "forest"}, default="auto"
        "auto" is the objective's own model if that has importances or coefficients, and otherwise
        the built-in forest.

    See Also
    --------
    Guided : The search that runs the stages.
    featwalk.extend.Elimination : The loop of one fold.
    """

    model: str = "auto"

    SMALL_STEPS: ClassVar[Shares] = ((2000, 0.5), (100, 0.7), (16, 0.8), (0, 0.87))  # Cheap rounds.
    LARGE_STEPS: ClassVar[Shares] = ((1000, 0.4), (100, 0.55), (0, 0.7))
    N_VERY_TALL_FOLDS: ClassVar = 3
    # A size is hopeless if its penalised loss is above the best by the lesser of these: a loss, and
    # a share of the best loss plus two standard errors. Smaller subsets would only be worse.
    HOPELESS_LOSS: ClassVar = 0.1
    HOPELESS_SHARE: ClassVar = 0.12
    OWN_EFFORT: ClassVar = 0.2  # With more, the built-in booster ranks no better.
    MIN_FOREST_EFFORT: ClassVar = 0.12
    # With this many rows or fewer, the forest ranks at full effort: its trees are noisy but cheap.
    # A regression's trees each try more columns, so it needs fewer of them.
    FULL_EFFORT_ROWS_FOR_CLASSES: ClassVar = 600
    FULL_EFFORT_ROWS_FOR_NUMBERS: ClassVar = 300
    WIDE_COLUMNS: ClassVar = 200  # Among more, a forest's trees seldom try any one column.
    WIDEST_EFFORT: ClassVar = 0.48  # Of the first trial. It has only to tell a signal from none.
    N_PROBES: ClassVar = 8  # If that fails, so many more failures show that the model is broken.

    def rank_columns(self, run: Run) -> Steps[RankedColumns]:
        """Eliminate by the objective's own model if that can be done, and else by the forest."""
        validate_parameter("model", self.model, ("auto", "forest"))
        problem = run.problem
        if self.model == "auto" and problem.advising.ranker == "objective":
            rounds = self.own_rounds(problem)
            if (yield from self._can_rank(problem, rounds)):
                ranking = yield from self._eliminate(problem, rounds, self.OWN_EFFORT)
                if ranking is not None:
                    return ranking
        objective_sees_signal = yield from self._score_widest(run)
        rounds = self.forest_rounds(problem)
        ranking = yield from self._eliminate(problem, rounds, self._forest_effort_at(problem, 1))
        assert ranking is not None  # The forest always has importances.
        return replace(ranking, has_signal=ranking.has_signal or objective_sees_signal)

    def own_rounds(self, problem: Problem) -> Rounds:
        sizes = _size_schedule(problem, self.LARGE_STEPS)
        efforts = [self.OWN_EFFORT] * len(sizes)
        return Rounds("objective", [*self._folds(problem)], sizes, efforts, 1, False)

    def forest_rounds(self, problem: Problem, has_large_steps: bool = False) -> Rounds:
        """The forest can score itself out of bag, so it has a path on all the rows too.

        On a very tall table that would be just one more sample of them.
        """
        is_tall = is_very_tall(problem)
        steps = self.LARGE_STEPS if is_tall or has_large_steps else self.SMALL_STEPS
        sizes = _size_schedule(problem, steps)
        return Rounds(
            model="forest",
            folds=[*self._folds(problem)] if is_tall else [None, *self._folds(problem)],
            sizes=sizes,
            efforts=[self._forest_effort_at(problem, size) for size in sizes],
            patience=2 if steps is self.SMALL_STEPS else 1,
            protects_correlated=sizes[0] > self.WIDE_COLUMNS,
        )

    def forest_effort(self, problem: Problem) -> float:
        """More rows need fewer trees."""
        if problem.data.target.is_categorical:
            effort = self.FULL_EFFORT_ROWS_FOR_CLASSES / problem.data.n_rows
        else:
            effort = self.FULL_EFFORT_ROWS_FOR_NUMBERS / problem.data.n_rows
        return float(np.clip(effort, self.MIN_FOREST_EFFORT, 1))

    def _forest_effort_at(self, problem: Problem, size: int) -> float:
        """The wider the subset, the more trees it takes for each column to be tried."""
        for_width = float(np.clip((size / self.WIDE_COLUMNS) ** 0.5, 0.5, 1))
        effort = max(self.MIN_FOREST_EFFORT, self.forest_effort(problem) * for_width)
        return rough_effort(problem, effort)

    def _folds(self, problem: Problem) -> list[int]:
        """The last folds, if not all are needed. In time order, those learn from the most rows."""
        folds = list(range(problem.n_folds))
        return folds[-self.N_VERY_TALL_FOLDS :] if is_very_tall(problem) else folds

    def _can_rank(self, problem: Problem, rounds: Rounds) -> Steps[bool]:
        """Whether a costly model has importances, and its rounds take at most half of the budget.

        Without a limit on the size, this fit is also the first of its elimination, and is cached.
        """
        if problem.advising.cost != "high":
            return True
        if problem.evals_left < 2 * (len(rounds.sizes) + 1):
            return False
        (fit,) = yield from problem.evaluate(
            [problem.widest()],
            "rank",
            effort=rounds.efforts[0],
            fold=rounds.folds[0],
            with_importances=True,
        )
        return bool(len(fit.outcome.importances))

    def _score_widest(self, run: Run) -> Steps[bool]:
        """Score the widest subset, so that a broken model fails before the forest's work.

        Say whether it may beat the null model. Nothing chose it, so that comparison is fair.
        """
        problem = run.problem
        if not run.can_afford(1, reserve=1):
            return True
        effort = rough_effort(problem, self.WIDEST_EFFORT)
        (widest,) = yield from run.score(
            [problem.widest()], "start", effort=effort, with_parts=True
        )
        if np.isfinite(widest.loss):
            return widest.loss + MIN_SIGNAL_LEAD * widest.error < 1
        probes = []
        for _ in range(run.afford(self.N_PROBES, reserve=1)):
            size = int(run.rng.integers(problem.min_features, problem.max_features + 1))
            probes.append(problem.top(run.rng.random(len(problem.candidates)), size))
        yield from run.score(probes, "start", effort=ROUGH_EFFORT)
        return True

    def _eliminate(
        self, problem: Problem, rounds: Rounds, last_effort: float
    ) -> Steps[RankedColumns | None]:
        """None if the model fails, or has no importances."""
        paths = Paths(problem, rounds)
        yield Status("ranking", 0.0)
        for n_done, size in enumerate(paths.sizes, 1):
            if not (yield from paths.next_round("rank")):
                return None
            if n_done == 1 and rounds.model == "objective":
                paths.skip_unused()
            curve = paths.curve()
            priority = paths.consensus()
            penalised = problem.penalised_loss(curve.losses, curve.sizes)
            yield Status(
                "ranking",
                RANKED * n_done / len(paths.sizes),
                best=problem.top(priority, curve.sizes[penalised.argmin()]),
                curve={
                    "sizes": curve.sizes,
                    "losses": curve.fold_losses,
                    "model": rounds.model,
                    "priority": priority,
                },
            )
            if size <= problem.max_features and self._is_hopeless(curve, penalised, rounds):
                break
        return RankedColumns(
            priority=priority,
            importance=paths.importances.mean(axis=0),
            first_importance=paths.first_importance,
            curve=curve,
            has_signal=curve.sees_signal(),
            has_lost_path=bool(paths.lost().any()),
            agrees=problem.advising.ranker_agrees and rounds.model == problem.advising.ranker,
            model=rounds.model,
            folds=self._folds(problem),
            effort=last_effort,
        )

    def _is_hopeless(self, curve: HeldOutCurve, penalised: Floats, rounds: Rounds) -> bool:
        """Whether the last sizes are far worse than the best."""
        if len(curve.sizes) <= 2:
            return False
        # A near-perfect model's loss can fall below zero: each fold has a null model of its own.
        margin = self.HOPELESS_SHARE * max(curve.losses.min(), 0) + 2 * curve.error
        limit = penalised.min() + min(margin, self.HOPELESS_LOSS)
        return bool(penalised[-rounds.patience :].min() > limit)


class Paths:
    """One `Elimination` for each fold of the rounds, all in step so that workers can share them."""

    # Where correlated columns are protected, the n-th most correlated is kept within the first
    # 60 + 2n.
    PROTECTED_FIRST_RANK = 60
    PROTECTED_RANK_STEP = 2
    # Where one fold's predictions agree with its test rows by this z-score, a path is *lost* if it
    # never reaches this share of that agreement, nor of that fold's gain over the null model.
    CERTAIN_AGREEMENT = 10.0
    LOST_SHARE = 0.25

    def __init__(self, problem: Problem, rounds: Rounds) -> None:
        shape = (len(rounds.folds), len(problem.candidates))
        self.importances = np.zeros(shape)  # A running mean, in which the latest round weighs half.
        self.first_importance = np.zeros(shape[1])
        self.sizes = list(rounds.sizes)  # The paths read it as they go, so rounds can be skipped.
        self._efforts = dict(zip(rounds.sizes, rounds.efforts, strict=True))
        self._n_used = rounds.sizes[0]
        self._problem = problem
        self._rounds = rounds
        self._paths = [Elimination(problem.candidates, self.sizes) for _ in rounds.folds]
        self._subsets = zip(*self._paths, strict=True)
        self._worst_ranks = np.full(shape, np.inf)
        self._outcomes: list[list[Outcome]] = []  # (round, path)

    @property
    def priorities(self) -> list[Floats]:
        return [path.priority for path in self._paths]

    def consensus(self) -> Floats:
        """The ranking of the paths that are not lost."""
        return consensus(list(compress(self.priorities, ~self.lost())))

    def lost(self) -> Mask:
        """Which paths have dropped a signal that another has kept.

        Among many columns, only some paths keep a pair that helps only together. The others rank
        noise, and would outvote them.
        """
        agreements = np.max([[each.agreement for each in row] for row in self._outcomes], axis=0)
        gains = 1 - self._losses().min(axis=0)
        leader = agreements.argmax()
        return np.asarray(
            (agreements[leader] >= self.CERTAIN_AGREEMENT)
            & (agreements < self.LOST_SHARE * agreements[leader])
            & (gains < self.LOST_SHARE * gains[leader])
        )

    def next_round(self, stage: str) -> Steps[bool]:
        """Fit each path's columns and reorder them. Say whether every fit gave importances."""
        problem = self._problem
        rounds = self._rounds
        n_done = len(self._outcomes)
        if rounds.protects_correlated and not n_done:
            yield from self._protect_correlated(stage)
        subsets = next(self._subsets)
        outcomes = yield [
            Trial(
                subset,
                stage,
                effort=self._efforts[self.sizes[n_done]],
                replicate=n_done * len(subsets) + place,
                fold=rounds.folds[place],
                with_importances=True,
                model=rounds.model,
            )
            for place, subset in enumerate(subsets)
        ]
        if not all(len(outcome.importances) for outcome in outcomes):
            return False
        for place, (subset, outcome) in enumerate(zip(subsets, outcomes, strict=True)):
            importances = (self.importances[place, subset] + outcome.importances) / 2
            self.importances[place, subset] = importances
            ranks = ranks_of(importances / problem.unit_sizes[subset])
            protected = np.minimum(ranks, self._worst_ranks[place, subset])
            self._paths[place].update(np.where(problem.required[subset], np.inf, -protected))
        if not n_done:
            self.first_importance = self.importances.mean(axis=0)
        self._outcomes.append(outcomes)
        return True

    def skip_unused(self) -> None:
        """After the first round, skip those that would drop only columns which no fit has used.

        One stays, so that the curve shows where its flat part ends. So does the greatest allowed
        size.
        """
        self._n_used = int(np.count_nonzero(self.importances.any(axis=0)))
        idle = [size for size in self.sizes[1:] if size >= self._n_used][:-1]
        for size in set(idle) - {self._problem.max_features}:
            self.sizes.remove(size)

    def curve(self) -> HeldOutCurve:
        """Of the rounds so far."""
        losses = self._losses()
        is_in_fold = np.array([fold is not None for fold in self._rounds.folds])
        fold_losses = losses[:, is_in_fold]
        agreements = [sum(each.agreement for each in outcomes) for outcomes in self._outcomes]
        optimism = fold_losses.mean(axis=1) - losses[:, 0]
        return HeldOutCurve(
            sizes=np.array(self.sizes[: len(losses)]),
            fold_losses=fold_losses,
            agreements=np.array(agreements) / np.sqrt(is_in_fold.sum()),
            unanimous_sizes=self._unanimous_sizes(),
            optimism=np.zeros(len(losses)) if is_in_fold.all() else optimism,
        )

    def _losses(self) -> Floats:
        """For each round and path. A fit that has no score counts as the null model."""
        scores = [[outcome.score for outcome in outcomes] for outcomes in self._outcomes]
        return np.asarray(np.nan_to_num(self._problem.loss(scores), posinf=1.0))

    def _protect_correlated(self, stage: str) -> Steps[None]:
        """Keep the columns that are most correlated with the target from ranking low."""
        candidates = self._problem.candidates
        outcomes = yield [
            Trial(candidates, stage, fold=fold, with_importances=True, model="correlation")
            for fold in self._rounds.folds
        ]
        for worst_ranks, outcome in zip(self._worst_ranks, outcomes, strict=True):
            steps = self.PROTECTED_RANK_STEP * ranks_of(outcome.importances)
            ranks = self.PROTECTED_FIRST_RANK + steps
            worst_ranks[candidates] = np.where(outcome.importances > 0, ranks, np.inf)

    def _unanimous_sizes(self) -> Indices:
        """The sizes s at which every path has the same first s columns, and not by mere ties."""
        if len(self._paths) < 2:
            return np.empty(0, np.intp)
        order = self._paths[0].order
        worst_ranks = -np.min(self.priorities, axis=0)[order]
        sizes = np.arange(1, len(order) + 1)
        unanimous = sizes[np.maximum.accumulate(worst_ranks) <= sizes][:-1]
        return unanimous[unanimous <= self._n_used]


def consensus(priorities: Sequence[Floats]) -> Floats:
    """Rank by the mean log rank, which orders the columns better than any one ranking does."""
    log_ranks = np.log1p([ranks_of(priority) for priority in priorities])
    return -1 - ranks_of(-log_ranks.mean(axis=0)).astype(np.float64)


def _size_schedule(problem: Problem, shares: Shares) -> list[int]:
    """The size in each round. It includes the greatest allowed size."""
    size = int(problem.candidates.sum())
    sizes = [size]
    while size > problem.min_features:
        share = next(share for above, share in shares if size > above)
        floor = problem.max_features if size > problem.max_features else problem.min_features
        size = max(min(size - 1, round(size * share)), floor)
        sizes.append(size)
    return sizes
