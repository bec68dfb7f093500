"""Run a ranking, and find how many of its best columns to keep."""

from functools import cached_property, partial

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import Ranking, RankingContext, ScoringConfig
from featwalk._core.rules import Rules
from featwalk._core.trial import ImportanceRequest
from featwalk._engine.workers import Workers
from featwalk._models.forest.model import STANDARD_TREES
from featwalk.objectives._advice import ModelAdvisor
from featwalk.objectives._advisors import Advisors
from featwalk.searches._guided.eliminate import forest_effort, size_schedule
from featwalk.searches._guided.size import best_size

# Times the effort of a round of elimination: these scores alone decide the size.
SIZE_EFFORT_FACTOR = 2


def ranks_of(scores: Floats, varying: Mask | Indices) -> Indices:
    """1 for the best column. Ties go to the earlier one, and constant columns come last."""
    return 1 + np.argsort(np.lexsort((-scores, -varying.astype(int))))


class Ranker:
    """Runs a ranking on all the rows, or on one fold's training rows."""

    def __init__(
        self, ranking: Ranking, data: Dataset, config: ScoringConfig, workers: Workers
    ) -> None:
        self._ranking = ranking
        self._data = data
        self._config = config
        self._workers = workers

    def scores(self, n_wanted: int | None, fold: int | None = None) -> tuple[Floats, Mask]:
        """Each column's score, and whether it varies in those rows."""
        data = self._data if fold is None else self._data.take(self._config.folds[fold].train)
        varying = data.table.varying_columns()
        if fold is not None and data.target.is_constant():
            return np.zeros(len(varying)), varying
        context = self.context(varying, n_wanted, fold)
        scores = np.asarray(self._ranking.rank(data, context), float)
        if scores.shape != varying.shape or not np.isfinite(scores).all():
            raise ValueError(f"{self._ranking!r} did not give a finite score for each column.")
        return scores, varying

    def context(
        self, varying: Mask, n_wanted: int | None, fold: int | None = None
    ) -> RankingContext:
        return RankingContext(
            varying=varying,
            n_wanted=n_wanted,
            folds_requested=self._config.folds_requested,
            seed=self._config.seed,
            n_threads=self._workers.n_jobs,
            importances=partial(self._importances, fold),
        )

    def held_out_size(self) -> int:
        """The number of top columns with which the forest does best on the folds' test rows.

        Each fold ranks afresh, so that its test rows have no say in which columns are on top.
        """
        folds = range(len(self._config.folds))
        ranks_by_fold = [ranks_of(*self.scores(n_wanted=None, fold=fold)) for fold in folds]
        varying = self._data.table.varying_columns()
        max_size = max(1, int(varying.sum()))
        problem = Problem(
            rows=self._data,
            rules=Rules.of_sizes(varying, 1, max_size),
            size_penalty=None,
            scale=Scale(null=0.0, perfect=1.0),
            max_evals=None,
            n_folds=len(folds),
        )
        sizes = np.array(size_schedule(problem) if max_size > 1 else [1])
        effort = SIZE_EFFORT_FACTOR * forest_effort(problem)
        requests = [
            ImportanceRequest(ranks_by_fold[fold] <= size, effort=effort, replicate=fold, fold=fold)
            for size in sizes
            for fold in folds
        ]
        scores = [outcome.score for outcome in self._workers.score_all(self._advisor, requests)]
        losses = 1 - np.nan_to_num(scores).reshape(len(sizes), len(folds)).mean(axis=1)
        return max(1, best_size(problem, sizes, losses))

    def _importances(self, fold: int | None, subset: Mask, n_trees: int, replicate: int) -> Floats:
        """The forest's importance of every column; zero outside the subset."""
        importances = np.zeros(len(subset))
        if subset.any():
            effort = n_trees / STANDARD_TREES
            request = ImportanceRequest(subset, effort=effort, replicate=replicate, fold=fold)
            importances[subset] = self._advisor.score(request, Deadline()).importances
        return importances

    @cached_property
    def _advisor(self) -> ModelAdvisor:
        """Prepared only when it is asked for, since most rankings need no forest."""
        return Advisors(self._data, self._config).forest
