"""``RankSelector``: its parameters and fitted attributes. `ranker` does the work."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError, counted
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._core.seeding import resolve_seed
from featwalk._core.task import CLASSIFICATION
from featwalk._engine.engine import Progress
from featwalk._engine.workers import Workers
from featwalk._models.threads import one_thread
from featwalk._plan.copies import with_few_copies_once
from featwalk._selectors.base import BaseSelector
from featwalk._selectors.ranker import Ranker, ranks_of
from featwalk._selectors.streaming import adding_batch
from featwalk.rankings import Pearson
from featwalk.rankings._resolve import resolve_ranking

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
        at most 20 distinct whole numbers mean classification.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in scikit-learn. None follows the rows' groups and time order, given or found.
        Without those ``k="auto"`` uses five shuffled folds.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, default=False
        True offers every column, even one that only names the rows, their groups or their time.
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
        keep_identifiers: bool = False,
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
