"""``RankSelector``: run a ranking, and find how many of its best columns to keep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from featwalk import rankings
from featwalk._catalogue import RANKINGS, classes_in
from featwalk._data.dataset import Dataset
from featwalk._data.rules import Rules
from featwalk._data.targets.base import CLASSIFICATION
from featwalk._engine.engine import Progress, answered
from featwalk._engine.workers import Workers
from featwalk._plan.copies import with_few_copies_once
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, counted, named_or_own
from featwalk._utils.seeding import resolve_seed
from featwalk._utils.threads import one_thread
from featwalk.extend._protocols import Ranking, RankingContext, ScoringConfig
from featwalk.extend._trial import Outcome, Trial
from featwalk.objectives._advisors import Advisors
from featwalk.objectives._forest.model import STANDARD_TREES
from featwalk.rankings import Pearson
from featwalk.searches import HeldOutSize
from featwalk.selectors._base import BaseSelector
from featwalk.selectors._narrowing import RankNarrowing
from featwalk.selectors._partial_fit import adding_batch

BY_NAME: dict[str, Callable[[], Ranking]] = classes_in(rankings, RANKINGS)


def resolve_ranking(ranking: Any) -> Ranking:
    """The built-in ranking of that name, or the user's own instance."""
    resolved: Ranking = named_or_own("ranking", ranking, BY_NAME, method="rank", example="MRMR()")
    return resolved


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
        self._advisors = Advisors(data, config)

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
        if varying.sum() <= 1:
            return 1
        problem = self._advisors.problem(Rules.of_sizes(varying, 1, int(varying.sum())))
        return answered(HeldOutSize().size_for_ranks(problem, ranks_by_fold), self._score_all)

    def _score_all(self, trials: Sequence[Trial]) -> list[Outcome]:
        return self._workers.score_all(self._advisors.scorer_of(trials[0]), trials)

    def _importances(self, fold: int | None, subset: Mask, n_trees: int, replicate: int) -> Floats:
        """The forest's importance of every column; zero outside the subset."""
        importances = np.zeros(len(subset))
        if subset.any():
            effort = n_trees / STANDARD_TREES
            trial = Trial(
                subset,
                effort=effort,
                replicate=replicate,
                fold=fold,
                with_importances=True,
                model="forest",
            )
            importances[subset] = self._advisors.answer(trial).importances
        return importances


ROUNDING = 1e-9  # In columns: so that a share of 0.29 keeps 29 of 100, and not 28.


def _is_pearson(selector: "RankSelector") -> bool:
    return isinstance(selector.ranking, Pearson) or selector.ranking == "pearson"


class RankSelector(BaseSelector):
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
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" asks the ranking's estimator, if it has one. Otherwise text, booleans, categories or
        at most 20 distinct whole numbers mean classification, unless those look like grades.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in scikit-learn. None follows the rows' groups and time order, given or found.
        Without those ``k="auto"`` uses five shuffled folds.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, or list of indices or names, default=False
        True offers every column, even one that only names the rows, their groups or their time.
        A list offers just those columns as they are, and never takes their numbers for categories.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and the ranking. None draws one, and keeps it in ``seed_``.

    Attributes
    ----------
    scores_ : ndarray
        One for each column, finite, and higher for better.
    ranking_ : ndarray of int
        1 is best. Ties go to the earlier column, and constant columns and identifiers come last.
    support_ : ndarray of bool
        The kept columns.
    task_ : {"classification", "regression", "survival"}
        The task, as given or inferred.
    seed_ : int
        Pass it as ``random_state`` to repeat the run.
    warnings_ : list of dict
        What ``fit`` found in the data and what it did about it, each as ``code`` and ``message``.
    data_summary_ : dict
        How ``fit`` used the table: its ``n_rows``, the names of the columns that were ``left_out``,
        and those of the columns in which it found the ``groups`` and the ``time``, or None. For a
        lazy table it also has ``n_table_rows``, and the size of each of the ``samples``.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a data frame whose names are all text.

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
        keep_identifiers: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.ranking = ranking
        self.k = k
        self.task = task
        self.cv = cv
        self.categorical_features = categorical_features
        self.keep_identifiers = keep_identifiers
        self.n_jobs = n_jobs
        self.random_state = random_state

    @available_if(_is_pearson)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Add rows to running sums, and rank again. Only ``"pearson"`` has this method.

        No row is stored, so ``k`` cannot be "auto".

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The new rows, with the columns of the first batch.
        y : array-like of shape (n_rows,)
            Their target: class labels or numbers.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row, zero or more.

        Returns
        -------
        self : object
            The selector, fitted to all the batches so far. A batch that is refused changes nothing.
        """
        if self.k == "auto":
            raise InputError("k='auto' needs held-out rows, and partial_fit stores none. Set k.")
        half_life = getattr(self.ranking, "half_life", None)
        with adding_batch(
            self, X, y, sample_weight=sample_weight, half_life=half_life, all_pairs=False
        ) as update:
            scores = update.stream.with_target(update.task == CLASSIFICATION)
            seed = resolve_seed(self.random_state)
            self._keep_best(scores, update.stream.varying(), _fixed_size(self.k, len(scores)))
            self.task_ = update.task
            self.seed_ = seed
        return self

    def _holds_rows_out(self) -> bool:
        return self.k == "auto"

    def _narrowing(self) -> RankNarrowing | None:
        return None if self.k == "positive" else RankNarrowing(self)

    def _estimator(self) -> Any:
        return getattr(self.ranking, "estimator", None)

    def _fit_dataset(self, data: Dataset, left_out: Mask, progress: Progress | None) -> None:
        ranking = resolve_ranking(self.ranking)
        size = _fixed_size(self.k, data.table.n_columns)
        seed = resolve_seed(self.random_state)
        data = with_few_copies_once(data) if self._holds_rows_out() else replace(data, copies=None)
        if left_out.any():
            data = replace(data, table=data.table.take_columns(~left_out))
        config = ScoringConfig.of(data, scoring=None, cv=self.cv, seed=seed)
        with Workers(self.n_jobs) as workers, one_thread():
            ranker = Ranker(ranking, data, config, workers)
            if self.k == "auto":
                size = ranker.held_out_size()
            size = size and min(size, data.table.n_columns)
            offered_scores, offered_varying = ranker.scores(n_wanted=size)
        scores = np.full(len(left_out), min(0.0, offered_scores.min()))
        scores[~left_out] = offered_scores
        # Left-out columns come after even the constant ones.
        tiers = np.full(len(left_out), -1)
        tiers[~left_out] = offered_varying
        self._keep_best(scores, tiers, size)
        self.task_ = data.task
        self.seed_ = seed

    def _keep_best(self, scores: Floats, varying: Mask | Indices, size: int | None) -> None:
        """Keep the best ``size`` columns, or without a size those that score above zero."""
        if size is None:
            size = max(1, int(np.sum(scores[varying > 0] > 0)))
        self.scores_ = scores
        self.ranking_ = ranks_of(scores, varying)
        self.support_ = self.ranking_ <= size


def _fixed_size(k: Any, n_columns: int) -> int | None:
    """The number of columns that ``k`` asks for, or None if that depends on the scores."""
    if isinstance(k, str) and k in ("auto", "positive"):
        return None
    is_number = isinstance(k, Real) and not isinstance(k, bool)
    if is_number and isinstance(k, Integral) and int(k) >= 1:
        if int(k) > n_columns:
            raise InputError(f"k is {k}, but X has {counted(n_columns, 'column')}.")
        return int(k)
    if is_number and 0 < float(k) <= 1:
        return max(1, int(float(k) * n_columns + ROUNDING))
    raise InputError(
        f"k must be a count of at least 1, a share above 0 and up to 1.0, 'auto' or "
        f"'positive', not {k!r}."
    )
