"""``RankSelector``."""

from functools import cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError, counted
from featwalk._core.columns import recording_columns
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.deadline import Deadline
from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import Ranking, RankingContext, ScoringConfig
from featwalk._core.rules import Rules
from featwalk._core.seeding import resolve_seed
from featwalk._core.table import Table, read_table
from featwalk._core.task import CLASSIFICATION
from featwalk._core.trial import ImportanceRequest
from featwalk._engine.workers import Workers
from featwalk._models.forest.model import STANDARD_TREES
from featwalk._selectors.contract import keep_columns, tagged
from featwalk._selectors.preparing import warn_of_time_order
from featwalk._selectors.streaming import with_batch
from featwalk.objectives._advisor import Advisors, ModelAdvisor
from featwalk.rankings import Pearson
from featwalk.rankings._resolve import resolve_ranking
from featwalk.searches._elimination import best_size, effort_for, size_schedule


def _is_pearson(selector: "RankSelector") -> bool:
    return isinstance(selector.ranking, Pearson) or selector.ranking == "pearson"


class RankSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Score each column, and keep the best ``k``.

    Parameters
    ----------
    ranking : str or ranking, default="mutual-info"
        ``"pearson"``, ``"f-score"``, ``"mutual-info"``, ``"info-gain"``, ``"gain-ratio"``,
        ``"symmetrical-uncertainty"``, ``"relieff"``, ``"mrmr"``, ``"fcbf"``, ``"lasso"``,
        ``"forest"``, ``"rfe"``, or an object from `featwalk.rankings`.
    k : int, float, "auto" or "positive", default="auto"
        A count, or a share of the columns (rounded down). "auto" ranks afresh inside each fold,
        and takes the size at which the built-in forest does best on the rows left out. "positive"
        keeps the scores above zero. At least one column is kept.
    task, cv, categorical_features, n_jobs, random_state
        As in `SubsetSelector`. Without ``cv`` or ``groups``, "auto" uses five shuffled folds.

    Attributes
    ----------
    scores_ : ndarray
        One for each column, finite, and higher for better.
    ranking_ : ndarray of int
        1 is best. Ties go to the earlier column, and constant columns come last.
    support_ : ndarray of bool
    task_ : str
    seed_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import RankSelector
    >>> RankSelector("relieff", k=2).fit(*load_iris(return_X_y=True)).ranking_
    array([3, 4, 2, 1])
    """

    def __init__(
        self,
        ranking: Any = "mutual-info",
        *,
        k: int | float | str = "auto",
        task: str = "auto",
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.ranking = ranking
        self.k = k
        self.task = task
        self.cv = cv
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """``groups`` and ``sample_weight`` are as in `SubsetSelector.fit`."""
        table = read_table(X, self.categorical_features)
        with recording_columns(self, table):
            self._rank(self._dataset(table, y, groups=groups, sample_weight=sample_weight))
        self._stream = None
        return self

    @available_if(_is_pearson)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """For ``"pearson"``: add these rows to running sums, and rank again. No row is stored."""
        if self.k == "auto":
            raise InputError("k='auto' needs held-out rows, and partial_fit stores none. Set k.")
        half_life = getattr(self.ranking, "half_life", None)
        batch = with_batch(self, X, y, sample_weight, half_life, all_pairs=False)
        with batch as (stream, task, _):
            scores, seed = (
                stream.with_target(task == CLASSIFICATION),
                resolve_seed(self.random_state),
            )
            self._keep(scores, stream.varying(), _count(self.k, len(scores)))
            self.task_, self.seed_ = task, seed
        return self

    def _dataset(self, table: Table, y: Any, **extras: Any) -> Dataset:
        estimator = getattr(self.ranking, "estimator", None)
        return make_dataset(table, y, task=self.task, estimator=estimator, **extras)

    def _rank(self, data: Dataset) -> None:
        ranking, size = resolve_ranking(self.ranking), _count(self.k, data.table.n_columns)
        config = ScoringConfig.of(data, None, self.cv, resolve_seed(self.random_state))
        with Workers(self.n_jobs) as workers, threadpool_limits(1):
            ranker = _Ranker(ranking, data, config, workers)
            size = ranker.held_out_size() if self.k == "auto" else size
            scores, varying = ranker.scores(size)
        self._keep(scores, varying, size)
        self.task_, self.seed_ = data.task, config.seed

    def _keep(self, scores: Floats, varying: Mask, size: int | None) -> None:
        self.scores_, self.ranking_ = scores, _ranks(scores, varying)
        self.support_ = self.ranking_ <= (size or max(1, int(np.sum(scores[varying] > 0))))

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. Under ``set_output`` a data frame keeps its dtypes."""
        return keep_columns(self, X, super().transform)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "support_")
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        return tagged(super().__sklearn_tags__())


class _Ranker:
    """Runs a ranking on all the rows, or on one fold's training rows."""

    def __init__(
        self, ranking: Ranking, data: Dataset, config: ScoringConfig, workers: Workers
    ) -> None:
        self._ranking, self._data, self._config, self._workers = ranking, data, config, workers
        self._advisor = cache(self._prepare_advisor)

    def scores(self, n_wanted: int | None, fold: int | None = None) -> tuple[Floats, Mask]:
        """Also say which columns vary."""
        data = self._data if fold is None else self._data.take(self._config.folds[fold].train)
        varying = data.table.varying_columns()

        def importances(subset: Mask, n_trees: int, replicate: int) -> Floats:
            effort = n_trees / STANDARD_TREES
            request = ImportanceRequest(subset, effort=effort, replicate=replicate, fold=fold)
            by_column = np.zeros(len(subset))
            if subset.any():
                by_column[subset] = self._advisor().score(request, Deadline()).importances
            return by_column

        if fold is not None and data.target.is_constant():
            return np.zeros(len(varying)), varying
        config, n_threads = self._config, self._workers.n_jobs
        context = RankingContext(
            varying, n_wanted, config.folds_requested, config.seed, n_threads, importances
        )
        scores = np.asarray(self._ranking.rank(data, context), float)
        if scores.shape != varying.shape or not np.isfinite(scores).all():
            raise ValueError(f"{self._ranking!r} did not give a finite score for each column.")
        return scores, varying

    def held_out_size(self) -> int:
        folds = range(len(self._config.folds))
        ranks = [_ranks(*self.scores(None, fold)) for fold in folds]
        varying, advisor = self._data.table.varying_columns(), self._advisor()
        most = max(1, int(varying.sum()))
        rules = Rules.of_sizes(varying, 1, most)
        problem = Problem(self._data, rules, None, Scale(0.0, 1.0), None, len(folds), True)
        sizes, effort = np.array(size_schedule(problem) if most > 1 else [1]), effort_for(problem)
        trials = [
            ImportanceRequest(ranks[fold] <= size, effort=2 * effort, replicate=fold, fold=fold)
            for size in sizes
            for fold in folds
        ]
        scores = [each.score for each in self._workers.score_all(advisor, trials)]
        losses = 1 - np.nan_to_num(scores).reshape(len(sizes), -1).mean(axis=1)
        return best_size(problem, sizes, losses)

    def _prepare_advisor(self) -> ModelAdvisor:
        warn_of_time_order(self._data, self._config)
        return Advisors(self._data, self._config).forest


def _ranks(scores: Floats, varying: Mask) -> Indices:
    return 1 + np.argsort(np.lexsort((-scores, ~varying)))


def _count(k: Any, n_columns: int) -> int | None:
    if isinstance(k, str) and k in ("auto", "positive"):
        return None
    is_count = isinstance(k, Integral)
    if (
        isinstance(k, bool)
        or not isinstance(k, Real)
        or not 0 < float(k) <= (np.inf if is_count else 1)
    ):
        raise InputError(
            f"k must be a count of at least 1, a share above 0 and up to 1.0, 'auto' or "
            f"'positive', not {k!r}."
        )
    if is_count and int(float(k)) > n_columns:
        raise InputError(f"k is {k}, but X has {counted(n_columns, 'column')}.")
    return int(float(k)) if is_count else max(1, int(float(k) * n_columns + 1e-9))
