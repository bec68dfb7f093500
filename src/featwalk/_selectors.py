"""The public selector and ``score_subsets``, which wire searches, objectives and the engine."""

import secrets
import sys
import warnings
from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError, check_count, check_number, listing
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.deadline import Deadline
from featwalk._core.problem import Problem, resolve_size_penalty, resolve_sizes
from featwalk._core.protocols import Judging
from featwalk._core.table import Table, read_table
from featwalk._core.trial import Status, Trial
from featwalk._engine.engine import Engine, Progress
from featwalk._engine.workers import Workers
from featwalk._stats.neighbours import neighbours_are_near_copies
from featwalk.objectives import Forest
from featwalk.objectives._advisor import prepare_advisor
from featwalk.objectives._resolve import resolve_objective
from featwalk.searches._resolve import resolve_search


class SubsetSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Search for a small set of columns that predicts the target well.

    Parameters
    ----------
    objective : str, objective or estimator, default="forest"
        What scores a subset: the built-in forest, or any scikit-learn estimator or pipeline,
        which is cross-validated.
    search : str or search, default="guided"
        ``"guided"``, ``"es-mcrfs"``, ``"random"``, or an object from `featwalk.searches`.
    scoring : str, scorer or None, default=None
        None is negative squared loss: Brier for classes (balanced accuracy if the model gives no
        probabilities), MSE for numbers.
    cv : int, splitter, list of splits or None, default=None
        As in scikit-learn. With neither ``cv`` nor ``groups`` the forest is scored out of bag,
        and an estimator on five shuffled folds.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" asks the estimator, then ``scoring``. Failing those, text, booleans, categories or
        at most 20 distinct whole numbers mean classification.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns for the forest to treat as categories, besides those of text or category dtype.
    size_penalty : "auto" or float, default="auto"
        Searches minimise ``loss / loss of no columns + size_penalty * ln(size)``.
    min_features, max_features : int, default=1 and None
        No subset outside these sizes is scored by the objective.
    max_evals : int or None, default=None
        The most subsets that the objective may score.
    max_time : float or None, default=None
        Seconds after which the best subset so far is kept.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
    verbose : int, default=0
        Above 0, print progress to standard error.

    Attributes
    ----------
    support_ : ndarray of bool
        The kept columns.
    score_ : float
        The search's own score for them. It is optimistic, because the same rows guided the search.
    n_evals_ : int
    task_ : str
    seed_ : int
        Pass it as ``random_state`` to repeat the run.
    stop_reason_ : {"finished", "no_signal", "max_evals", "max_time", "stalled", "interrupted"}
    history_ : dict of arrays
        A row for each evaluation: ``subset``, ``size``, ``score``, ``effort``, ``abandoned`` and
        ``stage``.
    front_ : dict of arrays
        The best subset of each size tried: ``subset``, ``size``, ``score`` and ``effort``.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import SubsetSelector
    >>> X = np.random.default_rng(0).normal(size=(500, 10))
    >>> y = X[:, 2] * X[:, 7] > 0
    >>> SubsetSelector(random_state=0).fit(X, y).get_support(indices=True)
    array([2, 7])
    """

    def __init__(
        self,
        objective: Any = "forest",
        *,
        search: Any = "guided",
        scoring: Any = None,
        cv: Any = None,
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        size_penalty: float | str = "auto",
        min_features: int = 1,
        max_features: int | None = None,
        max_evals: int | None = None,
        max_time: float | None = None,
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
        self.size_penalty = size_penalty
        self.min_features = min_features
        self.max_features = max_features
        self.max_evals = max_evals
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Run the search. After Ctrl-C the selector keeps the best subset so far, and raises.

        Rows that share a value of ``groups`` are never on both sides of a fold. Rows with a
        ``sample_weight`` of zero have no effect.
        """
        table = read_table(X, self.categorical_features)
        # On a stand-in first, so that a failed fit leaves an earlier one whole.
        validate_data(SubsetSelector(), table.source, skip_check_array=True)
        data = self._dataset(table, y, groups=groups, sample_weight=sample_weight)
        self._search(data, _StagePrinter() if self.verbose else None)
        validate_data(self, table.source, skip_check_array=True)
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt
        return self

    def _dataset(self, table: Table, y: Any, **extras: Any) -> Dataset:
        return _dataset(table, y, self.objective, self.scoring, self.task, **extras)

    def _search(self, data: Dataset, progress: Progress | None) -> None:
        objective, search = resolve_objective(self.objective), resolve_search(self.search)
        if self.max_evals is not None:
            check_count("max_evals", self.max_evals)
        if self.max_time is not None:
            check_number("max_time", self.max_time)
        deadline = Deadline(self.max_time)
        size_penalty = resolve_size_penalty(self.size_penalty)
        sizes = resolve_sizes(data, self.min_features, self.max_features)
        with Workers(self.n_jobs) as workers:
            judging = _judging(data, self.scoring, self.cv, self.random_state)
            scorer = objective.prepare(data, judging)
            problem = Problem(
                data,
                *sizes,
                size_penalty=size_penalty,
                scale=scorer.scale,
                max_evals=self.max_evals,
                n_folds=len(judging.folds),
                objective_is_advisor=isinstance(objective, Forest) and self.scoring is None,
            )
            make_advisor = partial(prepare_advisor, data, judging, scorer)
            engine = Engine(problem, scorer, make_advisor, workers, deadline, progress)
            run = engine.run(search.propose(problem, np.random.default_rng([judging.seed, 1])))
        self._labels = list(data.table.names or ())
        self.support_ = run.subset.copy()
        self.score_ = run.score
        self.n_evals_ = len(run.history)
        self.task_ = data.task
        self.seed_ = judging.seed
        self.stop_reason_ = run.stop_reason
        self.history_ = run.history.as_arrays()
        self.front_ = run.history.front()

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. Under ``set_output`` a data frame keeps its dtypes."""
        check_is_fitted(self, "support_")
        if not nw.dependencies.is_into_dataframe(X):
            return super().transform(X)
        frame = nw.from_native(X, eager_only=True)
        _check_order(frame.columns, self._labels)
        validate_data(self, X, reset=False, skip_check_array=True)
        # Cut first: the dropped columns' dtypes should have no say in the result's.
        kept = frame[:, np.flatnonzero(self.support_).tolist()]
        # scikit-learn has no public way to read what set_output was told.
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (wanted or get_config()["transform_output"]) == "default":
            return kept.to_numpy()
        return kept.to_native()

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def score_subsets(
    X: Any,
    y: Any,
    subsets: Iterable[Any],
    *,
    objective: Any = "forest",
    scoring: Any = None,
    cv: Any = None,
    task: str = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Floats:
    """Score each subset on the same folds or bootstrap samples; higher is better.

    A subset is a boolean mask, or a list of column indices or names. An empty one scores the
    model that knows no columns. The other parameters are those of `SubsetSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import score_subsets
    >>> X, y = load_iris(return_X_y=True)
    >>> sepals, petals = score_subsets(X, y, [[0, 1], [2, 3]], scoring="accuracy", random_state=0)
    >>> bool(petals > 0.9 > sepals)
    True
    """
    table = read_table(X)
    data = _dataset(table, y, objective, scoring, task, groups=groups, sample_weight=sample_weight)
    trials = [Trial(table.mask(each, f"subsets[{i}]")) for i, each in enumerate(subsets)]
    scorer = resolve_objective(objective).prepare(data, _judging(data, scoring, cv, random_state))
    with Workers(n_jobs) as workers:
        outcomes = [each for each in workers.score(scorer, trials, Deadline()) if each]
    for outcome in outcomes:
        if outcome.failure:
            raise outcome.failure
    return np.array([outcome.score for outcome in outcomes])


def _check_order(given: list[Any], fitted: list[Any]) -> None:
    """scikit-learn does not say which columns moved, and overlooks labels that are not text."""
    reordered = set(given) == set(fitted)
    overlooked = len(given) == len(fitted) and not isinstance(fitted[0], str)
    if given != fitted and (reordered or overlooked):
        moved = [name for name, expected in zip(given, fitted, strict=True) if name != expected]
        raise InputError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of order: {listing(moved)}. Expected: {listing(fitted)}."
        )


def _dataset(
    table: Table, y: Any, objective: Any, scoring: Any, task: str, **extras: Any
) -> Dataset:
    estimator = getattr(resolve_objective(objective), "estimator", None)
    return make_dataset(table, y, task=task, estimator=estimator, scoring=scoring, **extras)


def _judging(data: Dataset, scoring: Any, cv: Any, random_state: Any) -> Judging:
    judging = Judging.of(data, scoring, cv, _seed(random_state))
    if not judging.folds_requested and neighbours_are_near_copies(data):
        warnings.warn(
            "Neighbouring rows are near copies, as in a time series, so out-of-bag and shuffled "
            "scores will flatter useless columns. Pass cv (a number gives unshuffled blocks) or "
            "groups to keep neighbours together.",
            stacklevel=2,
        )
    return judging


def _seed(random_state: Any) -> int:
    limit = 2**32
    if random_state is None:
        return secrets.randbelow(limit)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * limit)
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < limit:
        raise InputError(
            f"random_state (the seed) must be a whole number from 0 to {limit - 1}, "
            f"not {random_state!r}."
        )
    return int(random_state)


class _StagePrinter:
    """A line for each stage, and each tenth of the run."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None

    def __call__(self, status: Status, n_evals: int) -> None:
        now = (status.stage, int(10 * status.done))
        if now != self._last:
            self._last = now
            print(f"featwalk {status.done:4.0%} {status.stage} ({n_evals} scored)", file=sys.stderr)
