"""``AcquisitionClassifier``: its parameters, fitted attributes and methods."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.folds import reusable_cv
from featwalk._data.prices import Prices
from featwalk._data.roles import Rows, with_named_columns
from featwalk._data.table import Table
from featwalk._data.table.reading import is_lazy
from featwalk._data.targets import Classes
from featwalk._data.targets.base import CLASSIFICATION
from featwalk._data.transformers import check_columns, kept_columns, recording_columns
from featwalk._plan import Plan
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import (
    InputError,
    as_records,
    check_number,
    counted,
    recording_warnings,
    warn,
)
from featwalk._utils.estimators import CloneMixin
from featwalk._utils.threads import one_thread
from featwalk.acquisition._policy import Answer, Fetch, start_answers, walk_rows, walk_table
from featwalk.acquisition._training import Training
from featwalk.objectives import Boosting, Linear
from featwalk.objectives._estimator import EstimatorObjective
from featwalk.objectives._resolve import resolve_objective
from featwalk.selectors import SubsetSelector
from featwalk.selectors._leakage import warn_of_leaks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AcquisitionClassifier(CloneMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that decides for each row how many columns to fetch.

    The columns are fetched in stages, each with a model of its own, and a row stops once its
    prediction is certain enough. This is known as a cascade, or as active feature acquisition.
    Where it does not clearly beat the best fixed subset, the classifier uses that subset for every
    row, and says so in a warning.

    Parameters
    ----------
    objective : {"boosting", "linear"}, Boosting, Linear or classifier, default="boosting"
        The model of each stage: LightGBM, logistic regression, or any scikit-learn classifier or
        pipeline. Its probabilities are recalibrated, which undoes any class weights.
    budget : float or None, default=None
        The most that a row may cost on average. Without ``costs`` and ``sources`` it is a mean
        number of columns. None finds the cheapest policy that matches all columns.
    costs : a number for each column, a dict from column or source to number, or None, default=None
        The price of each. A source or a column that the dict leaves out costs 1, but a column in a
        source costs nothing more.
    sources : dict from a name to a list of columns, or None, default=None
        Columns that are paid for and fetched together, such as a blood panel's.
    include : mask, list of indices or names, or None, default=None
        Columns that are fetched for every row. Their cost counts against the budget.
    exclude : mask, list of indices or names, or None, default=None
        Columns that are never fetched.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in scikit-learn. None is five, which follow the rows' groups and time order.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, or list of indices or names, default=False
        True offers every column, even one that only names the rows, their groups or their time.
        A list offers just those columns as they are.
    n_jobs : int or None, default=None
        Workers for ``fit``; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and the search. None draws one, and keeps it in ``seed_``.

    Attributes
    ----------
    is_adaptive_ : bool
        False if every row gets the same fixed subset.
    mean_cost_ : float
        The expected cost of a row.
    summary_ : str
        What was decided and why, in words.
    stages_ : dict of arrays
        A row for each stage: the ``columns`` that it adds, the ``cost`` up to it, the ``share`` of
        the rows that stop there, and the held-out ``log_loss`` and ``accuracy`` of such rows.
    curve_ : dict of arrays
        The held-out ``log_loss``, ``auc`` and ``recall`` (means over the classes) against the mean
        ``cost``, for the ``kind`` "adaptive" and for "fixed" subsets. Each fold orders the columns
        anew, so no row had a say in the columns or the models that it scores.
    classes_ : ndarray
        The class labels.
    seed_ : int
        Pass it as ``random_state`` to repeat the fit.
    warnings_ : list of dict
        What ``fit`` found in the data and what it did about it, each as ``code`` and ``message``.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a data frame whose names are all text.

    See Also
    --------
    SubsetSelector : Chooses one subset for all the rows.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import AcquisitionClassifier
    >>> X = np.random.default_rng(0).normal(size=(1000, 4))
    >>> y = X @ [4, 1, 1, 1] > 0
    >>> model = AcquisitionClassifier("linear", budget=2, random_state=0).fit(X, y)
    >>> model.acquired([[2.5, 1, 1, 1], [0.1, 1, -1, 0]]).sum(axis=1)
    array([1, 4])
    """

    def __init__(
        self,
        objective: Any = "boosting",
        *,
        budget: float | None = None,
        costs: Any = None,
        sources: Any = None,
        include: Any = None,
        exclude: Any = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        keep_identifiers: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.objective = objective
        self.budget = budget
        self.costs = costs
        self.sources = sources
        self.include = include
        self.exclude = exclude
        self.cv = cv
        self.categorical_features = categorical_features
        self.keep_identifiers = keep_identifiers
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Order the columns, fit the stages' models, and set when a row stops.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Past rows, with all their columns. It may hold categories, text, dates and missing
            values. A missing value is taken as one that was fetched and came back empty.
        y : array-like of shape (n_rows,), or str
            The class labels. This and the next three may also name a column of ``X``, which is
            then no feature.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows that share a value are never on both sides of a fold.
        time : array-like of shape (n_rows,) or None, default=None
            A date or number for each row. Each fold is then tested on later rows than it learns
            from. With neither ``groups`` nor ``time``, both are sought in the table.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row, zero or more, in the loss and in the mean cost.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self._fit(X, y, groups=groups, time=time, sample_weight=sample_weight)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Predict each row from the cells that `acquired` marks, and from no others.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            A frame needs only the columns in ``stages_``, which are found by name. Where there are
            no names, it needs all the columns that ``fit`` saw, in the same order.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``.
        """
        X, places = self._located(X)
        return walk_table(self._stages, X, places)[0]

    def predict(self, X: Any) -> Any:
        """Give each row's likeliest class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            A frame needs only the columns in ``stages_``, which are found by name. Where there are
            no names, it needs all the columns that ``fit`` saw, in the same order.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            One of ``classes_`` for each row.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def acquired(self, X: Any) -> Mask:
        """Mark the cells that would be fetched.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            A frame needs only the columns in ``stages_``, which are found by name. Where there are
            no names, it needs all the columns that ``fit`` saw, in the same order.

        Returns
        -------
        acquired : ndarray of bool of shape (n_rows, n_columns)
            True for each cell of ``X`` that is fetched. `predict_proba` reads no other.
        """
        X, places = self._located(X)
        _, stops = walk_table(self._stages, X, places)
        every = np.arange(X.shape[1])
        return np.array([np.isin(every, places[stage.columns]) for stage in self._stages])[stops]

    def ask(self, rows: Any) -> Answer | list[Answer]:
        """Say what to fetch next for rows of which only some columns are known, or predict them.

        Parameters
        ----------
        rows : dict, list of dicts or data frame
            One row, as a dict from each known column to its value, or several rows. A column that
            is absent has not been fetched, whereas None or NaN was fetched and is missing. Other
            keys, such as an ID, are passed through. After a fit on an array, the columns are
            0, 1, 2 and so on.

        Returns
        -------
        answer : dict, or list of dicts for several rows
            ``needs`` lists the columns to fetch next. Once it is empty, ``prediction`` is the
            class; until then that is None. ``probabilities``, by class, and ``cost`` are those of
            the last complete stage. ``known`` is the row, and ``error`` is None.
        """
        check_is_fitted(self)
        answers, is_single = start_answers(rows)
        self._walk_rows(answers, None)
        return answers[0] if is_single else answers

    def acquire(self, rows: Any, fetch: Fetch) -> Answer | list[Answer]:
        """Predict rows, and call ``fetch`` for the columns that each of them needs.

        Parameters
        ----------
        rows : dict, list of dicts or data frame
            What is known at the start, as for `ask`. It may be only an ID.
        fetch : callable
            ``fetch(known, columns)`` is given a row's dict so far and a list of columns. It returns
            a dict of their values, with None for a missing one.

        Returns
        -------
        answer : dict, or list of dicts for several rows
            As from `ask`, with the fetched values in ``known``. If ``fetch`` raises, or returns a
            value that the model refuses, that row alone ends, with the exception in ``error`` and
            no ``prediction``, and a warning counts such rows. To go on, pass its ``known`` again,
            less any value that was refused. Ctrl-C stops the call, and the ``KeyboardInterrupt``
            holds a list of the answers so far as ``answers``.
        """
        check_is_fitted(self)
        if not callable(fetch):
            raise InputError(f"fetch must be a function of a row and its columns, not {fetch!r}.")
        answers, is_single = start_answers(rows)
        try:
            self._walk_rows(answers, fetch)
            _warn_of_errors(answers)
        except BaseException as stop:  # Also a warning that is set to raise.
            vars(stop)["answers"] = answers  # What was fetched has been paid for.
            stop.add_note("The answers so far are in this exception's attribute 'answers'.")
            raise
        return answers[0] if is_single else answers

    def plot(self) -> "Figure":
        """Draw the log loss against the mean cost, and the share of the rows at each stage.

        Returns
        -------
        figure : matplotlib.figure.Figure
            A new figure, which ``savefig`` writes to a file.
        """
        check_is_fitted(self)
        from featwalk.acquisition._plot import plot_trade_off  # matplotlib is slow to import.

        return plot_trade_off(self.curve_, self.stages_)

    def _fit(self, X: Any, y: Any, **by_row: Any) -> Training:
        """``by_row`` holds the groups, the time and the weights."""
        _refuse_other_tables(X)
        selector = self._selector()
        with recording_warnings() as warned:
            plan = _plan_for_classes(selector, with_named_columns(X, y, **by_row))
            data, table = plan.data, plan.data.table
            prices = Prices.read(table, {} if self.costs is None else self.costs, self.sources)
            assert prices is not None
            self._limit_to_budget(selector, table, prices, plan.left_out)
            with recording_columns(self, table):
                selector._fit_dataset(data, plan.left_out, None)
                if selector.stop_reason_ == "interrupted":
                    raise KeyboardInterrupt
                with one_thread():
                    training = Training(data, selector, plan.left_out, prices, self.budget)
            self._store(training)
            self.seed_ = selector.seed_
            if self.is_adaptive_ or selector.stop_reason_ != "no_signal":
                warn_of_leaks(data, np.isin(range(table.n_columns), self._stages[-1].columns))
            else:
                warn("no_signal", "No subset predicted clearly better than a constant.")
            if not self.is_adaptive_:
                warn("fixed_subset", self.summary_)
        self.warnings_ = as_records(warned)
        return training

    def _selector(self) -> SubsetSelector:
        """The search for the best fixed subset. It also states what the plan must respect."""
        if not isinstance(
            resolve_objective(self.objective), Boosting | Linear | EstimatorObjective
        ):
            raise InputError(
                "objective must be 'boosting', 'linear' or a scikit-learn classifier, not "
                f"{self.objective!r}."
            )
        settings = self.get_params(deep=False) | {"cv": reusable_cv(self.cv)}
        shared = settings.keys() & SubsetSelector().get_params()
        return SubsetSelector(task=CLASSIFICATION, **{name: settings[name] for name in shared})

    def _limit_to_budget(
        self, selector: SubsetSelector, table: Table, prices: Prices, left_out: Mask
    ) -> None:
        _, included, excluded = selector._units(table)
        offered = included | ~(excluded | left_out)
        if excluded.any() and not offered.any():
            raise InputError("exclude leaves no column that could be fetched. Name fewer in it.")
        if self.budget is None:
            return
        check_number("budget (if not None)", self.budget)
        if included.any():
            least, what = prices.of(included), "the columns in include cost"
        else:
            least, what = (
                min(prices.to_add(included)[offered], default=0),
                "the cheapest column costs",
            )
        if least > self.budget * (1 + COST_TOLERANCE):
            raise InputError(f"budget is {self.budget:g}, but {what} {least:g}. Raise the budget.")
        if self.costs is None and self.sources is None:
            selector.max_features = int(self.budget * (1 + COST_TOLERANCE))
        else:
            selector.max_cost = self.budget

    def _store(self, training: Training) -> None:
        self._stages = training.stages()
        result = training.result
        used, place = np.unique(result.stops, return_inverse=True)
        stages, n_stages = [self._stages[stage] for stage in used], len(used)
        shares = np.bincount(place, result.rows.weights)
        first, last, budget, *_ = training.verdict
        comparison = training.comparison
        held_out = comparison.cascade([(first, last)] * len(comparison.folds), budget)
        stops, weights = np.searchsorted(used[:-1], held_out.stops - first), held_out.rows.weights
        totals = np.bincount(stops, weights, n_stages)
        totals[totals == 0] = np.nan
        labels = self._column_labels()
        added = np.empty(n_stages, object)
        for number, stage in enumerate(stages):
            earlier = set(stages[number - 1].columns) if number else set()
            added[number] = tuple(labels[index] for index in stage.columns if index not in earlier)
        self.stages_ = {
            "columns": added,
            "cost": np.array([stage.cost for stage in stages]),
            "share": shares / shares.sum(),
            "log_loss": np.bincount(stops, weights * held_out.losses, n_stages) / totals,
            "accuracy": np.bincount(stops, weights * held_out.hits, n_stages) / totals,
        }
        self.curve_ = comparison.curve()
        self.classes_ = np.unique(training.data.y)
        self.mean_cost_ = result.cost
        self.is_adaptive_ = n_stages > 1
        if self.is_adaptive_:
            what = f"Rows stop at one of {n_stages} stages, at a mean cost of {result.cost:.4g}."
        else:
            columns = counted(len(added[0]), "column")
            what = f"Every row gets a fixed subset of {columns}, at a cost of {result.cost:g}."
        self.summary_ = f"{what} {training.verdict.reason}"

    def _column_labels(self) -> Any:
        return self._labels or range(self.n_features_in_)

    def _located(self, X: Any) -> tuple[Any, Indices]:
        """The checked table, and where it has each of the fitted columns that a stage needs."""
        check_is_fitted(self)
        _refuse_other_tables(X)
        places = np.arange(self.n_features_in_)
        if nw.dependencies.is_into_dataframe(X):
            is_needed = np.isin(places, self._stages[-1].columns)
            needed = kept_columns(self, X, is_needed)
            given, found = (nw.from_native(each, eager_only=True).columns for each in (X, needed))
            place_of = {name: place for place, name in enumerate(given)}
            places[is_needed] = [place_of[name] for name in found]
            return X, places
        if np.ma.is_masked(X):  # check_array drops the mask.
            X = np.ma.filled(X.astype(float), np.nan)
        elif isinstance(X, list | tuple):  # Or one cell would decide the type of all the others.
            X = np.array(X, object)
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        check_columns(self, array)
        return array, places

    def _walk_rows(self, answers: list[Answer], fetch: Fetch | None) -> None:
        walk_rows(self._stages, answers, self._column_labels(), self.classes_.tolist(), fetch)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def _refuse_other_tables(X: Any) -> None:
    if sparse.issparse(X):
        raise InputError("AcquisitionClassifier takes no sparse matrix. Pass X.toarray().")
    if is_lazy(X):
        raise InputError("AcquisitionClassifier takes no lazy table. Collect it into a data frame.")
    if isinstance(X, Mapping):
        raise InputError("X must be a table. To predict a row that is a dict, pass it to ask.")


def _warn_of_errors(answers: list[Answer]) -> None:
    if errors := [each["error"] for each in answers if each["error"] is not None]:
        warn(
            "fetch_failed",
            f"No prediction for {len(errors):,} of {counted(len(answers), 'row')}. Each has "
            f"its exception in 'error', and the first is {errors[0]!r}.",
        )


def _plan_for_classes(selector: SubsetSelector, rows: Rows) -> Plan:
    y = np.asarray(rows.y)
    if y.dtype.kind == "f" and (y[np.isfinite(y)] % 1).any():
        # scikit-learn's estimator checks look for the word "continuous".
        raise InputError("y is continuous, and must hold class labels. Cut it into classes.")
    plan = selector._plan_of(rows, {})
    if not isinstance(plan.data.target, Classes):
        raise InputError("y must be one column of class labels. Fit a classifier for each target.")
    return plan
