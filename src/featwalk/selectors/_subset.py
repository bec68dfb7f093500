"""``SubsetSelector``: its parameters and fitted attributes. `search_run` does the work."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from featwalk._data.constraints import Constraints, Units
from featwalk._data.dataset import Dataset
from featwalk._data.limits import Limits, upper_limits_of
from featwalk._data.rules import Rules
from featwalk._data.table import Table
from featwalk._data.targets.base import REGRESSION
from featwalk._engine.engine import Progress
from featwalk._engine.history import Columns
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, counted, warn
from featwalk.extend._model import Model
from featwalk.objectives import CFS
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelObjective
from featwalk.searches import Guided
from featwalk.selectors._base import (
    BaseSelector,
    estimator_of,
    with_censoring_left_out,
    with_inner_requests,
)
from featwalk.selectors._interface import SearchRecord, Selection, SelectorSettings
from featwalk.selectors._limits import limits_of, warn_of_limits
from featwalk.selectors._narrowing import SubsetNarrowing
from featwalk.selectors._partial_fit import adding_batch
from featwalk.selectors._review import Requirements, check_settings
from featwalk.selectors._search_run import SearchResult, SearchRun, holds_rows_out

# With no more rows than this, a numeric target may show few distinct values by chance.
ROWS_TO_TELL_CLASSES = 100


def _is_cfs(selector: "SubsetSelector") -> bool:
    return isinstance(selector.objective, CFS) or selector.objective == "cfs"


class SubsetSelector(BaseSelector):
    """Search for a small set of columns that predicts the target well.

    Parameters
    ----------
    objective : str, objective or estimator, default="forest"
        What scores a subset: ``"forest"``, ``"boosting"``, ``"linear"``, ``"cfs"``,
        ``"consistency"``, an object from `featwalk.objectives`, or any scikit-learn estimator or
        pipeline, which is cross-validated. ``"knn"``, ``"svm"`` and ``"random-forest"`` are
        scikit-learn's models, after imputation, scaling and one-hot encoding. Name the kind of
        model that you will deploy.
    search : str or search, default="guided"
        ``"guided"``, ``"es-mcrfs"``, ``"mcrfs"``, ``"marfs"``, ``"genetic"``, ``"forward"``,
        ``"backward"``, ``"best-first"``, ``"exhaustive"``, ``"random"``, or an object from
        `featwalk.searches`.
    scoring : str, scorer or None, default=None
        The metric, as in scikit-learn. None is minus the log loss after recalibration for classes,
        and for numbers minus the MSE or your model's own loss.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in scikit-learn. None follows the rows' groups and time order, given or found.
        Without those the forest is scored out of bag, and an estimator on five shuffled folds.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" asks the estimator, then ``scoring``. Failing those, text, booleans, categories or
        at most 20 distinct whole numbers mean classification, unless those look like grades.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns for the forest to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, or list of indices or names, default=False
        True offers every column, even one that only names the rows, their groups or their time.
        A list offers just those columns as they are, and never takes their numbers for categories.
    size_penalty : "auto" or float, default="auto"
        Searches minimise ``loss / loss of no columns + size_penalty * ln(size)``. For "cfs" and
        "consistency", "auto" is 0.
    tolerance : float, str or None, default=None
        The most score that may be lost against all the columns: a number in the metric's units, or
        a share of their score, such as ``"2%"``. The fewest columns that are shown to stay within
        it are kept, or with costs the cheapest. It takes the place of ``size_penalty``.
    current : mask, list of indices or names, or None, default=None
        The columns now in production. They are kept unless a change is clearly better, or a
        constraint demands one. A name that ``X`` lacks is dropped, with a warning.
    min_features : int, default=1
        The fewest columns to keep. No smaller subset is scored by the objective.
    max_features : int or None, default=None
        The most columns to keep. No larger subset is scored by the objective.
    include : mask, list of indices or names, or None, default=None
        Columns that are in every subset.
    exclude : mask, list of indices or names, or None, default=None
        Columns that are in no subset.
    feature_groups : list or dict of lists of columns, or None, default=None
        Each group goes in or out as one. The size limits still count its columns.
    sources : dict from a name to a list of columns, or None, default=None
        Columns that are paid for together, such as a credit bureau's. A source is paid for once,
        and any of its columns may then be used.
    costs : a number for each column, a dict from column or source to number, or None, default=None
        The price of each. A source or a column that the dict leaves out costs 1, but a column in a
        source costs nothing more. The size penalty then falls on a subset's cost.
    max_cost : float or None, default=None
        The most that the kept columns may cost together. It needs ``costs`` or ``sources``.
    max_correlation : float or None, default=None
        The largest absolute Pearson correlation of two kept numeric columns, on the rows where both
        are present. Of two that are more correlated, the search keeps the more useful.
    max_vif : float or None, default=None
        The largest variance inflation factor of a kept numeric column, among those kept. A missing
        cell counts as its column's mean.
    max_drift : float or None, default=None
        The largest population stability index of a kept column, in any period against the first.
        It needs ``time``. What sampling noise could explain bars no column.
    max_evals : int or None, default=None
        The most subsets that the objective may score. When your own estimator ranks columns, a fit
        in each fold counts as one. The work for ``tolerance`` and ``current`` comes on top.
    max_time : float or None, default=None
        Seconds after which the best subset so far is kept.
    checkpoint : path or None, default=None
        A folder in which to keep every score. The same call then resumes where it was stopped.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. Under ``joblib.parallel_config(backend="dask")`` anything but
        1 uses the cluster. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds, the models and the search. None draws one, and keeps it in ``seed_``.
    verbose : int, default=0
        Above 0, print progress to standard error.

    Attributes
    ----------
    support_ : ndarray of bool
        The kept columns.
    score_ : float
        The search's own score for them. It is optimistic, because the same rows guided the search.
    metric_ : str
        The name of the metric that ``score_`` is in.
    n_evals_ : int
        The number of subsets that the objective scored.
    task_ : {"classification", "regression", "survival"}
        The task, as given or inferred.
    seed_ : int
        Pass it as ``random_state`` to repeat the run.
    stop_reason_ : {"finished", "no_signal", "max_evals", "max_time", "stalled", "interrupted"}
        Why the search ended.
    history_ : dict of arrays
        A row for each evaluation: ``subset``, ``size``, ``score``, ``effort``, ``abandoned`` and
        ``stage``. Past 100 million cells, ``subset`` may be a sparse array.
    fits_ : dict of arrays
        A row for each fit or cheap score that guided the search and was no evaluation, such as
        those of the elimination: ``subset``, ``size``, ``model``, ``fold`` (-1 for all the rows),
        ``effort``, ``stage``, ``loss`` (0 is perfect, 1 is no columns) and ``n_evals`` so far.
    cv_results_ : dict of arrays
        A row for each size on the guided search's elimination path, and none for another search:
        ``size``, the ``columns`` that rank highest, and the ``score`` on rows that were held out
        from the ranking, with its 95% confidence interval from ``low`` to ``high``. The score is
        that of the model which ranked, under ``metric``. Where the built-in forest ranked, or the
        folds are too small for ``scoring``, that is the default metric.
    front_ : dict of arrays
        The best subset of each size tried: ``subset``, ``size``, ``score`` and ``effort``. With
        ``costs`` it has ``cost`` too, and holds the subsets that beat all the cheaper ones.
    episodes_ : dict of arrays
        A row for each of an agent's episodes, and none for another search: ``episode``, ``steps``,
        ``stopped_at`` (the column before which it stopped early, or -1), ``weight`` (the last
        importance weight), ``reward`` (its sum), the last subset's ``loss`` (0 is perfect, 1 is no
        columns) and ``size``, ``n_evals`` so far and, if a network learns, ``q_error`` (its mean
        squared error). `plot_episodes` draws them.
    tolerance_ : dict or None
        With ``tolerance``: the loss of score that is ``allowed``, in the metric's units, the kept
        columns' estimated ``loss`` and its upper confidence ``bound``, the ``status`` ("met",
        "unproven" or "broken"), and a ``summary`` in words.
    changes_ : dict or None
        With ``current``: the names that were ``added`` and ``dropped``, the ``reasons`` by name,
        the kept ones that look ``idle``, the ``gain`` in score with its 95% confidence interval
        from ``low`` to ``high``, and a ``summary`` in words. The gain is a little optimistic, since
        the same rows chose the change.
    limits_ : dict or None
        With a limit on correlation, VIF or drift, or with prices: the kept columns' largest
        ``correlation``, each one's ``vif`` and ``drift`` by period, their ``cost``, the ``sources``
        paid for, and the dropped columns that are ``barred``, each with its limit and reason.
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
    >>> import numpy as np
    >>> from featwalk import SubsetSelector
    >>> X = np.random.default_rng(0).normal(size=(500, 10))
    >>> y = X[:, 2] * X[:, 7] > 0
    >>> SubsetSelector(random_state=0).fit(X, y).get_support(indices=True)
    array([2, 7])
    """

    _checks_answer = True  # A comparison of searches turns the last check off.
    _is_in_fold = False  # Of an assessment. See `Limits`.

    # For a user's subclass or a pickle that lacks them.
    tolerance: float | str | None = None
    current: Any = None
    sources: Any = None
    max_correlation: float | None = None
    max_vif: float | None = None
    max_drift: float | None = None

    def __init__(
        self,
        objective: Any = "forest",
        *,
        search: Any = "guided",
        scoring: Any = None,
        cv: Any = None,
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        keep_identifiers: Any = False,
        size_penalty: float | str = "auto",
        tolerance: float | str | None = None,
        current: Any = None,
        min_features: int = 1,
        max_features: int | None = None,
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        sources: Any = None,
        costs: Any = None,
        max_cost: float | None = None,
        max_correlation: float | None = None,
        max_vif: float | None = None,
        max_drift: float | None = None,
        max_evals: int | None = None,
        max_time: float | None = None,
        checkpoint: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.objective = objective
        self.search = search
        self.scoring = scoring
        self.cv = cv
        self.task = task
        self.categorical_features = categorical_features
        self.keep_identifiers = keep_identifiers
        self.size_penalty = size_penalty
        self.tolerance = tolerance
        self.current = current
        self.min_features = min_features
        self.max_features = max_features
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.sources = sources
        self.costs = costs
        self.max_cost = max_cost
        self.max_correlation = max_correlation
        self.max_vif = max_vif
        self.max_drift = max_drift
        self.max_evals = max_evals
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Run the search.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or lazy table of shape (n_rows, n_columns)
            The table. It may hold categories, text, dates and missing values. Of a lazy table
            (Polars, DuckDB, Dask, PySpark or an Arrow dataset), only samples are kept.
        y : array-like of shape (n_rows,) or (n_rows, n_targets), str or list of str
            The target, with nothing missing: class labels, numbers, several columns of either, or a
            structured array of event and time. This and the next three may be names of columns of
            ``X``, which are then no features. With a lazy table they must be.
        groups : array-like of shape (n_rows,), str or None, default=None
            Rows that share a value are never on both sides of a fold.
        time : array-like of shape (n_rows,), str or None, default=None
            A date or number for each row. Each fold is then tested on later rows than it learns
            from. With neither ``groups`` nor ``time``, both are sought in the table.
        sample_weight : array-like of shape (n_rows,), str or None, default=None
            A weight for each row, zero or more. Rows of weight zero have no effect.
        **fit_params : dict
            Arguments for the ``fit`` of an estimator that is the objective, such as ``eval_set``.
            They are cut to each fold's rows and each subset's columns.

        Returns
        -------
        self : object
            The fitted selector.

        Raises
        ------
        KeyboardInterrupt
            After Ctrl-C. The selector is then fitted, with the best subset so far.
        """
        check_settings(self)
        self._fit(X, y, fit_params, groups=groups, time=time, sample_weight=sample_weight)
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt
        return self

    @available_if(_is_cfs)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Add rows to running sums, and search again. Only ``"cfs"`` has this method.

        No row is stored, so the search must be one that needs none, such as ``"best-first"``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The new rows, with the columns of the first batch.
        y : array-like of shape (n_rows,)
            Their target, which must be numeric.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row, zero or more.

        Returns
        -------
        self : object
            The selector, fitted to all the batches so far. A batch that is refused changes nothing.
        """
        cfs = CFS() if self.objective == "cfs" else self.objective
        cfs._check(self.scoring)
        check_settings(self)
        if self.checkpoint is not None:
            raise InputError("partial_fit keeps no checkpoint. Leave it out, or use fit.")
        with adding_batch(
            self, X, y, sample_weight=sample_weight, half_life=cfs.half_life, all_pairs=True
        ) as update:
            rules = self._constraints().resolve(update.table, update.stream.digests())
            if update.task != REGRESSION and update.stream.n_rows > ROWS_TO_TELL_CLASSES:
                warnings.warn(
                    "partial_fit takes the target as a number, though fit would take its few whole "
                    "values as classes. Set task='regression' to make them agree.",
                    stacklevel=2,
                )
            scorer = cfs._prepare_stream(update.stream)
            result = SearchRun(self, self._verbose_progress()).on_sums(scorer, rules)
            self._store(result, REGRESSION)
            self.limits_ = limits_of(rules, self.support_, update.table, None, rules.candidates)
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt
        return self

    def get_metadata_routing(self) -> Any:
        """What ``fit`` requests under metadata routing, with what the scorer and the model do."""
        return with_inner_requests(super().get_metadata_routing(), self.scoring, estimator_of(self))

    @property
    def history_(self) -> Columns:
        """A row for each evaluation. Built only when it is read, since it can be large."""
        return self._history.as_arrays

    @property
    def metric_(self) -> str:
        """The name of the metric that ``score_`` is in."""
        return self._metric

    @property
    def fits_(self) -> Columns:
        """A row for each fit that was no evaluation. Built only when it is read."""
        return self._fits.as_arrays()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A selector that an earlier release fitted had none of these settings."""
        unset = dict.fromkeys(("tolerance_", "changes_", "limits_") if "support_" in state else ())
        super().__setstate__(unset | state)

    def _holds_rows_out(self) -> bool:
        return holds_rows_out(self.objective)

    def _narrowing(self) -> SubsetNarrowing | None:
        return SubsetNarrowing.of(self)

    def _estimator(self) -> Any:
        return getattr(resolve_objective(self.objective), "estimator", None)

    def _fit_dataset(self, data: Dataset, left_out: Mask | None, progress: Progress | None) -> None:
        run = SearchRun(self, progress)
        left_out = with_censoring_left_out(data, left_out, self._constraints())
        n_offered = data.table.n_columns - (0 if left_out is None else int(left_out.sum()))
        if self.min_features in range(n_offered + 1, data.table.n_columns + 1):
            raise InputError(
                f"min_features is {self.min_features}, but only {counted(n_offered, 'column')} can "
                "be offered. Lower it, or name in include those that were left out."
            )
        wanted = Requirements.of(self, data.table, self._units(data.table), left_out)
        contents = wanted.contents(data.table) if wanted else data.table.digests
        rules = self._constraints().resolve(data.table, contents, left_out, data)
        self._store(run.on_rows(data, rules, wanted), data.task)
        offered = ~self._units(data.table).is_excluded & (True if left_out is None else ~left_out)
        self.limits_ = limits_of(rules, self.support_, data.table, data, offered)
        warn_of_limits(rules, self.support_, data.table, offered)

    def _rules(self, data: Dataset, left_out: Mask | None = None) -> Rules:
        """Which subsets the constraints allow on these rows."""
        return self._constraints().resolve(data.table, data.table.digests, left_out, data)

    def _warn_of_result(self, data: Dataset) -> None:
        if self.stop_reason_ == "no_signal":
            warn(
                "no_signal",
                "No subset predicted clearly better than a constant, so the kept columns are "
                "likely noise.",
            )
        elif self.stop_reason_ not in ("interrupted", "max_time"):
            super()._warn_of_result(data)

    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        """Left-out columns stay in the table, because constraints may name columns by position."""
        if self._has_users_fit():
            if left_out is not None and left_out.any():
                self.exclude = self._units(data.table).is_excluded | left_out
            self._call_users_fit(data)
        else:
            self._fit_dataset(data, left_out, progress)
        return self._selection()

    def _settings(self) -> SelectorSettings:
        settings = super()._settings()
        objective = self.objective
        if isinstance(objective, str | Model):
            objective = resolve_objective(objective)
        if isinstance(objective, ModelObjective):
            settings = replace(settings, model_objective=objective)
        fits_model = settings.model_objective is not None or settings.estimator is not None
        is_guided = isinstance(self.search, Guided) or self.search == "guided"
        # A search with a time limit would get less done among others than on a worker of its own.
        may_spread = self.n_jobs != 1 and self.max_time is None
        return replace(settings, gains_from_cluster=fits_model and is_guided and may_spread)

    def _named_columns(self, table: Table) -> Mask:
        return ~self._constraints().unmentioned(table)

    def _units(self, table: Table) -> Units:
        return self._constraints().units(table)

    def _constraints(self) -> Constraints:
        return Constraints(
            min_features=self.min_features,
            max_features=self.max_features,
            include=self.include,
            exclude=self.exclude,
            feature_groups=self.feature_groups,
            costs=self.costs,
            max_cost=self.max_cost,
            sources=self.sources,
            limits=Limits(self.max_correlation, self.max_vif, self.max_drift, self._is_in_fold),
        )

    def _store(self, result: SearchResult, task: str) -> None:
        """Set the fitted attributes. Pickles of earlier releases hold the private ones too."""
        self.support_ = result.support
        self.score_ = result.record.score
        self.n_evals_ = result.record.n_evals
        self.task_ = task
        self.seed_ = result.seed
        self.stop_reason_ = result.record.stop_reason
        self.front_ = result.front
        self.cv_results_ = result.cv_results
        self.episodes_ = result.episodes
        self.tolerance_ = result.tolerance
        self.changes_ = result.changes
        self._fits = result.fits
        self._history = result.record.history
        self._metric = result.record.metric
        self._n_recalled = result.record.n_recalled

    def _selection(self) -> Selection:
        support = np.asarray(self.get_support())
        if not hasattr(self, "_history"):  # A subclass's own fit need not search at all.
            return Selection(support)
        record = SearchRecord(
            history=self._history,
            metric=self._metric,
            score=self.score_,
            stop_reason=self.stop_reason_,
            n_recalled=self._n_recalled,
        )
        review = {
            "settings": upper_limits_of(self),
            "limits": self.limits_,
            "changes": self.changes_,
        }
        return Selection(support, record, review)
