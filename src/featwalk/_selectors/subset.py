"""``SubsetSelector``."""

import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, check_count, check_number
from featwalk._core.columns import recording_columns
from featwalk._core.constraints import Constraints
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import reusable_cv
from featwalk._core.history import Columns
from featwalk._core.problem import Problem, resolve_size_penalty
from featwalk._core.protocols import Advisor, Filter, Scorer, ScoringConfig
from featwalk._core.rules import Rules
from featwalk._core.seeding import resolve_seed
from featwalk._core.table import Table, read_table
from featwalk._core.task import REGRESSION
from featwalk._core.trial import Status
from featwalk._engine.engine import Engine, Progress
from featwalk._engine.identity import identify
from featwalk._engine.journal import Journal
from featwalk._engine.replay import Replay
from featwalk._engine.workers import Workers
from featwalk._selectors.contract import keep_columns, tagged
from featwalk._selectors.preparing import dataset_for, prepare_scorer
from featwalk._selectors.streaming import with_batch
from featwalk.objectives import CFS
from featwalk.objectives._advisor import Advisors
from featwalk.searches._resolve import resolve_search

ROWS_TO_TELL_CLASSES = 100


def _is_cfs(selector: "SubsetSelector") -> bool:
    return isinstance(selector.objective, CFS) or selector.objective == "cfs"


class SubsetSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Search for a small set of columns that predicts the target well.

    Parameters
    ----------
    objective : str, objective or estimator, default="forest"
        What scores a subset: ``"forest"``, ``"cfs"``, ``"consistency"``, an object from
        `featwalk.objectives`, or any scikit-learn estimator or pipeline, which is cross-validated.
    search : str or search, default="guided"
        ``"guided"``, ``"es-mcrfs"``, ``"mcrfs"``, ``"marfs"``, ``"genetic"``, ``"forward"``,
        ``"backward"``, ``"best-first"``, ``"exhaustive"``, ``"random"``, or an object from
        `featwalk.searches`.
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
        Searches minimise ``loss / loss of no columns + size_penalty * ln(size)``. For "cfs" and
        "consistency", "auto" is 0.
    min_features, max_features : int, default=1 and None
        No subset outside these sizes is scored by the objective.
    include, exclude : mask, list of indices or names, or None, default=None
        Columns that are in every subset, and in none.
    feature_groups : list or dict of lists of columns, or None, default=None
        Each group goes in or out as one. The size limits still count its columns.
    costs : a number for each column, a dict from column to number, or None, default=None
        A column that the dict leaves out costs 1. The size penalty then falls on cost.
    max_cost : float or None, default=None
    max_evals : int or None, default=None
        The most subsets that the objective may score.
    max_time : float or None, default=None
        Seconds after which the best subset so far is kept.
    checkpoint : path or None, default=None
        A folder in which to keep every score. The same call then resumes where it was stopped.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. Under ``joblib.parallel_config(backend="dask")`` anything but
        1 uses the cluster. The result does not depend on it.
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
        ``stage``. Past 100 million cells, ``subset`` may be a sparse array.
    front_ : dict of arrays
        The best subset of each size tried: ``subset``, ``size``, ``score`` and ``effort``. With
        ``costs`` it has ``cost`` too, and holds the subsets that beat all the cheaper ones.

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
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        costs: Any = None,
        max_cost: float | None = None,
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
        self.size_penalty = size_penalty
        self.min_features = min_features
        self.max_features = max_features
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.costs = costs
        self.max_cost = max_cost
        self.max_evals = max_evals
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Run the search. After Ctrl-C the selector keeps the best subset so far, and raises.

        Rows that share a value of ``groups`` are never on both sides of a fold. Rows with a
        ``sample_weight`` of zero have no effect.
        """
        table = read_table(X, self.categorical_features)
        data = self._dataset(table, y, groups=groups, sample_weight=sample_weight)
        with recording_columns(self, table):
            self._search(data, _StagePrinter() if self.verbose else None)
        self._stream = None
        return self._unless_interrupted()

    @available_if(_is_cfs)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """For ``"cfs"`` and a numeric target: add these rows to running sums, and search again.

        No row is stored, so the search must be one that needs none, such as ``"best-first"``.
        """
        cfs = CFS() if self.objective == "cfs" else self.objective
        cfs._check(self.scoring)
        if self.checkpoint is not None:
            raise InputError("partial_fit keeps no checkpoint. Leave it out, or use fit.")
        batch = with_batch(self, X, y, sample_weight, cfs.half_life, all_pairs=True)
        with batch as (stream, task, table):
            rules = self._constraints().resolve(table, stream.digests())
            if task != REGRESSION and stream.n_rows > ROWS_TO_TELL_CLASSES:
                warnings.warn(
                    "partial_fit takes the target as a number, though fit would take its few whole "
                    "values as classes. Set task='regression' to make them agree.",
                    stacklevel=2,
                )
            merit, seed = cfs._prepare_stream(stream), resolve_seed(self.random_state)
            problem = self._problem(None, rules, merit, 0)
            progress = _StagePrinter() if self.verbose else None
            self._run(problem, merit, _no_advisor, self._deadline(), seed, progress)
            self.task_ = REGRESSION
        return self._unless_interrupted()

    def _unless_interrupted(self) -> Self:
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt
        return self

    def _dataset(self, table: Table, y: Any, **extras: Any) -> Dataset:
        return dataset_for(self.objective, table, y, self.scoring, self.task, **extras)

    def _constraints(self) -> Constraints:
        return Constraints(*(getattr(self, each.name) for each in fields(Constraints)))

    def _search(
        self, data: Dataset, progress: Progress | None, left_out: Mask | None = None
    ) -> None:
        deadline = self._deadline()
        rules = self._constraints().resolve(data.table, data.table.digests, left_out)
        cv, seed = reusable_cv(self.cv), resolve_seed(self.random_state)
        with ExitStack() as stack:
            journal = None
            if self.checkpoint is not None:
                given = None if self.random_state is None else seed
                settings = copy(self).set_params(cv=cv, random_state=given), rules.candidates
                journal = Journal(self.checkpoint, identify(data, settings), seed)
                seed = stack.enter_context(journal).seed
            config = ScoringConfig.of(data, self.scoring, cv, seed)
            scorer = prepare_scorer(self.objective, data, config)
            advisors = Advisors(data, config, scorer)
            problem = self._problem(data, rules, scorer, len(config.folds))
            problem = replace(problem, objective_is_advisor=advisors.scores_as_objective)
            self._run(problem, scorer, advisors.get, deadline, seed, progress, journal)
        self.task_ = data.task

    def _deadline(self) -> Deadline:
        if self.max_time is not None:
            check_number("max_time", self.max_time)
        return Deadline(self.max_time)

    def _problem(self, data: Dataset | None, rules: Rules, scorer: Scorer, n_folds: int) -> Problem:
        if self.max_evals is not None:
            check_count("max_evals", self.max_evals)
        return Problem(
            data,
            rules,
            size_penalty=resolve_size_penalty(self.size_penalty, isinstance(scorer, Filter)),
            scale=scorer.scale,
            max_evals=self.max_evals,
            n_folds=n_folds,
            objective_is_advisor=False,
            relevances=rules.pooled(scorer.relevances) if isinstance(scorer, Filter) else None,
        )

    def _run(
        self,
        problem: Problem,
        scorer: Scorer,
        get_advisor: Callable[[str], Advisor],
        deadline: Deadline,
        seed: int,
        progress: Progress | None,
        journal: Journal | None = None,
    ) -> None:
        steps = resolve_search(self.search).propose(problem, np.random.default_rng([seed, 1]))
        with Workers(self.n_jobs) as workers:
            replay = Replay(journal) if journal else None
            engine = Engine(problem, scorer, get_advisor, workers, deadline, progress, replay)
            run = engine.run(steps)
        self._n_recalled = journal.n_recalled if journal else 0
        self.support_ = run.subset.copy()
        self.score_ = run.score
        self.n_evals_ = len(run.history)
        self.seed_ = seed
        self.stop_reason_ = run.stop_reason
        self._history, self._metric = run.history, getattr(scorer, "metric_name", "score")
        self.front_ = run.history.front(problem.rules)

    @property
    def history_(self) -> Columns:
        """Spelled out only when it is read, since that can take far more memory."""
        return self._history.as_arrays

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. Under ``set_output`` a data frame keeps its dtypes."""
        return keep_columns(self, X, super().transform)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Any:
        return tagged(super().__sklearn_tags__())


def _no_advisor(name: str) -> Advisor:
    raise InputError(
        "partial_fit stores no rows, and an advisor needs them. Use search='best-first'."
    )


class _StagePrinter:
    """A line for each stage, and each tenth of the run."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None

    def __call__(self, status: Status, n_evals: int) -> None:
        now = (status.stage, int(10 * status.done))
        if now != self._last:
            self._last = now
            print(f"featwalk {status.done:4.0%} {status.stage} ({n_evals} scored)", file=sys.stderr)
