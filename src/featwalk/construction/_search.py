"""``FeatureSearch``: its parameters, its fitted attributes, and the course of a fit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from featwalk._data.constraints import Units
from featwalk._data.dataset import Dataset
from featwalk._data.roles import order_names, with_named_columns
from featwalk._data.table import Origin, Table, read_table
from featwalk._data.table.reading import is_lazy
from featwalk._data.transformers import check_columns, kept_columns, recording_columns
from featwalk._engine.engine import Progress
from featwalk._plan import Plan, Stated, make_plan
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import (
    InputError,
    as_records,
    collecting_warnings,
    recording_warnings,
)
from featwalk._utils.estimators import CloneMixin
from featwalk.construction._expressions import as_text
from featwalk.construction._features import feature_names
from featwalk.construction._search_run import SearchResult, SearchRun
from featwalk.construction._sql import to_sql
from featwalk.construction._transformer import as_requested, extended_table
from featwalk.construction._values import Learning, Order
from featwalk.selectors import SubsetSelector
from featwalk.selectors._base import log_task
from featwalk.selectors._interface import Selection, Selector, SelectorSettings
from featwalk.selectors._leakage import warn_of_leaks


class FeatureSearch(Selector, CloneMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Build new features that lower a model's loss, and keep the raw columns that it still needs.

    Candidates are screened against the model's residuals. The whole search is then repeated inside
    each fold, and features are added only if the model gains on the rows that were held out.

    Parameters
    ----------
    objective : str, objective or estimator, default="boosting"
        The model that you will deploy: ``"boosting"``, ``"linear"``, or any other model that
        `featwalk.SubsetSelector` takes, such as a scikit-learn estimator or pipeline.
    max_new_features : int, default=30
        The most features to add.
    operations : list of str or None, default=None
        The kinds of feature to try, of ``"arithmetic"``, ``"functions"``, ``"categories"``,
        ``"dates"`` and ``"history"``. None tries them all.
    scoring : str, scorer or None, default=None
        The metric, as in scikit-learn. None is minus the Brier score for classes, and for numbers
        minus the MSE or your model's own loss.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in scikit-learn. None follows the rows' groups and time order, given or found.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" asks the estimator, then ``scoring``. Failing those, text, booleans, categories or
        at most 20 distinct whole numbers mean classification, unless those look like grades.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, or list of indices or names, default=False
        True offers every column, even one that only names the rows, their groups or their time.
        A list offers just those columns.
    include : mask, list of indices or names, or None, default=None
        Raw columns that are always kept.
    exclude : mask, list of indices or names, or None, default=None
        Raw columns that are neither kept nor built on.
    sources : dict from a name to a list of columns, or None, default=None
        Raw columns that are paid for together.
    costs : a number for each column, a dict from column or source to number, or None, default=None
        The price of each raw column, which is paid once however many features use it. A selection
        first decides which columns are worth buying, and features are built from those alone.
    max_cost : float or None, default=None
        The most that the raw columns behind all the outputs may cost together.
    max_time : float or None, default=None
        Seconds after which the search ends. Features that it has not yet tested are not added.
    checkpoint : path or None, default=None
        A folder in which to keep finished work. The same call then resumes where it was stopped.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and the models. None draws one, and keeps it in ``seed_``.
    verbose : int, default=0
        Above 0, print progress to standard error.

    Attributes
    ----------
    features_ : list of dict
        The new features, the most important first. Each has its ``name``, its exact ``formula``,
        its ``inputs``, and its ``gain``: the part of ``gain_`` that falls to it by its importance.
    inputs_ : dict
        The names of the raw columns that each output needs, by the output's name.
    support_ : ndarray of bool
        The raw columns that are kept as they are.
    gain_ : float
        The share of the raw columns' loss that new features removed in nested cross-validation, or
        0 if none was added. It is a little optimistic, since it decided how many to add.
    cost_ : float or None
        With ``costs`` or ``sources``, the price of the raw columns behind the outputs.
    task_ : {"classification", "regression", "survival"}
        The task, as given or inferred.
    seed_ : int
        Pass it as ``random_state`` to repeat the run.
    stop_reason_ : {"finished", "max_time"}
        Why the search ended.
    warnings_ : list of dict
        What ``fit`` found in the data and what it did about it, each as ``code`` and ``message``.
    data_summary_ : dict
        How ``fit`` used the table, as for `featwalk.SubsetSelector`.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a data frame whose names are all text.

    See Also
    --------
    CandidateFeatures : Adds the features that you ask for, and tests none.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk.construction import FeatureSearch
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(300, 4))
    >>> y = X[:, 1] / X[:, 3] + rng.normal(0, 0.1, 300)
    >>> FeatureSearch("linear", random_state=0).fit(X, y).features_[0]["name"]
    'x1/x3'
    """

    def __init__(
        self,
        objective: Any = "boosting",
        *,
        max_new_features: int = 30,
        operations: Collection[str] | None = None,
        scoring: Any = None,
        cv: Any = None,
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        keep_identifiers: Any = False,
        include: Any = None,
        exclude: Any = None,
        sources: Any = None,
        costs: Any = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        checkpoint: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.objective = objective
        self.max_new_features = max_new_features
        self.operations = operations
        self.scoring = scoring
        self.cv = cv
        self.task = task
        self.categorical_features = categorical_features
        self.keep_identifiers = keep_identifiers
        self.include = include
        self.exclude = exclude
        self.sources = sources
        self.costs = costs
        self.max_cost = max_cost
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Search for features. To train a model on the same rows, use `fit_transform`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The table. It may hold categories, text, dates and missing values, but not be sparse.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, with nothing missing. It and the next three may also name a column of ``X``.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows that share a value are never on both sides of a fold, and lags stay within them.
        time : array-like of shape (n_rows,) or None, default=None
            A date or number for each row. Each fold is then tested on later rows than it learns
            from, and lags and windows are tried. Leave the columns of the time and the groups in
            ``X``, so that ``transform`` can order new rows by them.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row, zero or more.

        Returns
        -------
        self : FeatureSearch
            The fitted search.
        """
        self._fit(X, y, groups=groups, time=time, sample_weight=sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Any:
        """Search for features, and compute them on the same rows without leakage.

        It differs from ``fit(X, y).transform(X)`` as scikit-learn's ``TargetEncoder`` does: a row's
        target means come from other folds and, with times, all its lookups from earlier rows.

        Parameters
        ----------
        X, y, groups, time, sample_weight : array-like
            As for `fit`.

        Returns
        -------
        X_new : ndarray or data frame of shape (n_rows, n_columns_out)
            As from `transform`.
        """
        source = self._fit(X, y, groups=groups, time=time, sample_weight=sample_weight)
        return self._output(source.table.source, self.support_, self._features.values(source))

    def transform(self, X: Any) -> Any:
        """Compute the outputs for new rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            A frame needs only the columns in ``inputs_``, which are found by name. An array needs
            all that ``fit`` saw, in the same order. Lags and windows see only these rows.

        Returns
        -------
        X_new : ndarray or data frame of shape (n_rows, n_columns_out)
            The kept raw columns, unchanged, and then the new features. A data frame stays one.
        """
        check_is_fitted(self, "support_")
        _check_is_dense(X)
        needed = np.isin(self._names, self._features.needed)
        if nw.dependencies.is_into_dataframe(X):
            X = kept_columns(self, X, needed)
        else:
            X = (
                check_array(X, dtype=None, ensure_all_finite=False)
                if not np.ma.is_masked(X)
                else X.astype(float).filled(np.nan)
            )
            check_columns(self, X)
            X = X[:, needed]
        new = self._features.compute(X, list(compress(self._names, needed)))
        return self._output(X, self.support_[needed], new)

    def to_sql(
        self, table: str | Sequence[str], *, keep: Sequence[str] = (), order_by: str | None = None
    ) -> str:
        """Write a query, in DuckDB's dialect, that computes what `transform` does.

        Parameters
        ----------
        table : str or list of str
            The table to read, such as ``"shop.sales"``, or the parts of its name.
        keep : list of str, default=()
            Further columns to copy, such as an ID, since a query's rows come in no fixed order.
        order_by : str or None, default=None
            The column that orders the rows for lags and windows, if ``X`` had none.

        Returns
        -------
        query : str
            One ``SELECT`` statement, in which every name and category is quoted.
        """
        check_is_fitted(self, "support_")
        return to_sql(self._features, table, keep=keep, order_by=order_by)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of the table's own columns. None takes those that ``fit`` saw, or else
            ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str
            LightGBM and XGBoost accept every new name.
        """
        check_is_fitted(self, "support_")
        if input_features is None:
            return np.array(self._features.names, object)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = dict(zip(self._names, names, strict=True))
        features = self._features.features
        clipped = [each for name, each in features.items() if name.startswith("clip(")]
        new = feature_names(features.values(), names.tolist(), clipped, renamed)
        return np.array([*names[self.support_], *new], object)

    def _output(self, X: Any, is_kept: Mask, new: dict[str, Floats]) -> Any:
        names = self._features.names
        kept = np.flatnonzero(is_kept).tolist()
        return as_requested(self, extended_table(X, kept, list(new.values()), names), names)

    def _fit(self, X: Any, y: Any, **by_row: Any) -> Learning:
        """Return what computes the features of the fitted rows."""
        with recording_warnings() as warned:
            table, plan = self._planned(X, y, **by_row)
            log_task(plan.data, self.task)
            with recording_columns(self, table):
                progress = self._selector()._verbose_progress()
                named = Order(_name_of(by_row["time"]), _name_of(by_row["groups"]))
                run = SearchRun(self, progress, None if by_row["time"] is None else named)
                result = run.on_rows(plan.data, plan.left_out, table, plan.data.given_rows)
                self._store(result, plan.data)
            self.data_summary_ = plan.summary()
            warn_of_leaks(plan.data, np.isin(self._names, self._features.needed) & ~plan.left_out)
        self.warnings_ = as_records(warned)
        return result.source

    def _planned(self, X: Any, y: Any, **by_row: Any) -> tuple[Table, Plan]:
        """The table as it was given, and the plan of its rows and columns."""
        _check_is_dense(X)
        # The columns of the time and the groups stay, since they order the rows of a lag.
        roles = order_names(by_row)
        rows = with_named_columns(X, y, task=self.task, staying=roles, **by_row)
        selector = self._selector()
        table = read_table(rows.X, self.categorical_features)
        stated = selector._stated(table)
        is_role = table.mask(roles, "time or groups") & ~stated.features
        stated = replace(stated, excluded=stated.excluded | is_role)
        plan = make_plan(selector._dataset(table, rows.y, **rows.by_row), stated)
        return table, replace(plan, left_out=plan.left_out | is_role)

    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        if left_out is None:
            left_out = np.zeros(data.table.n_columns, bool)
        # Read again, since the plan has made codes such as -999 missing, and formulas must too.
        table = data.table
        declared = table.categorical & ~table.came_from(Origin.CODES)
        with collecting_warnings():
            as_given = read_table(
                table.source, declared, earlier=dict(enumerate(declared.tolist()))
            )
        as_given = replace(as_given, names=table.names)
        run = SearchRun(self, progress, Order() if self._may_build_lags else None)
        self._store(run.on_rows(data, left_out, as_given, np.arange(data.n_rows)), data)
        return Selection(self.support_)

    # An assessment turns it off if it found the times itself, as `fit` would then build no lags.
    _may_build_lags = True

    def _store(self, result: SearchResult, data: Dataset) -> None:
        features = result.features
        self._features = features
        self._names = data.table.column_names().tolist()
        self.support_ = np.isin(self._names, features.columns)
        self.inputs_ = features.inputs
        self.features_ = [
            {
                "name": name,
                "formula": as_text(expression, with_guards=True),
                "inputs": self.inputs_[name],
                "gain": float(gain),
            }
            for (name, expression), gain in zip(
                features.features.items(), result.gains, strict=True
            )
        ]
        self.gain_ = float(result.gains.sum())
        self.cost_ = result.cost
        self.task_ = data.task
        self.seed_ = result.seed
        self.stop_reason_ = result.stop_reason

    def _selector(self) -> SubsetSelector:
        """One with the same settings. It reads them for the plan, and is copied to select."""
        own = self.get_params(deep=False)
        del own["max_new_features"], own["operations"]
        return SubsetSelector(**own)

    def _settings(self) -> SelectorSettings:
        drawn_seed = getattr(self, "seed_", None) if self.random_state is None else None
        settings = self._selector()._settings()
        return replace(settings, drawn_seed=drawn_seed, gains_from_cluster=False)

    def _stated(self, table: Table) -> Stated:
        return self._selector()._stated(table)

    def _units(self, table: Table) -> Units:
        return self._selector()._units(table)

    def _named_columns(self, table: Table) -> Mask:
        return self._selector()._named_columns(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def _name_of(column: Any) -> str | None:
    """Of a column that was given by its name, or as a series."""
    name = column if isinstance(column, str) else getattr(column, "name", None)
    return None if name is None else str(name)


def _check_is_dense(X: Any) -> None:
    if is_lazy(X):
        raise InputError(
            "FeatureSearch needs its rows in memory, and X is a lazy table. Fit it on a sample, "
            "and compute the features of the whole table in batches, or with to_sql."
        )
    if sparse.issparse(X):
        raise InputError("The new features are dense, so sparse X is refused. Pass X.toarray().")
