"""`select_by_slice`: cut ordered rows into slices, and select on each (Pilarski 2010)."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import Fold
from featwalk._data.roles import with_named_columns
from featwalk._data.table import is_missing, number_categories, read_table
from featwalk._data.vectors import read_vector
from featwalk._engine.workers import Workers
from featwalk._plan.plan import Stated, identifiers_to_leave_out, make_plan
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, check_count, counted, listing
from featwalk._utils.deadline import Deadline
from featwalk._utils.seeding import resolve_seed, seeded
from featwalk.assessment._fold import catching_warnings, warn_once
from featwalk.assessment._nested_cv import evaluation_objective, select, settings_of
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._resolve import resolve_objective
from featwalk.selectors._base import BaseSelector, hold_to_dataset, log_task
from featwalk.selectors._foreign import check_selector

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SLICES = 10
MAX_SLICES = 10_000  # More would mean that the rows were cut by a column that changes all the time.
MIN_ROWS = 2  # In the average slice. In one row the target cannot vary.


@dataclass(frozen=True, repr=False)
class Slices:
    """What `select_by_slice` found: each slice's selection, and its score on the next slice.

    Attributes
    ----------
    feature_names : ndarray of str of shape (n_columns,)
        The names of the columns, without the one that ``by`` names.
    starts : ndarray of int of shape (n_slices,)
        The first row of each slice.
    stops : ndarray of int of shape (n_slices,)
        The row after its last, so that a slice is the rows ``start:stop``.
    selected : ndarray of bool of shape (n_slices, n_columns)
        The columns that each slice kept.
    skipped : ndarray of bool of shape (n_slices,)
        Slices in which the target never changes, or that the selector refused, as it may a short
        one. Nothing is selected there.
    scores : ndarray of shape (n_slices,)
        The score on the next slice of a model that learned from this slice's selected columns.
        NaN for the last slice and for a skipped one.
    all_features_scores : ndarray of shape (n_slices,)
        The same, with every column but the identifiers that a featwalk selector leaves out.
    no_features_scores : ndarray of shape (n_slices,)
        The same, with no columns.
    metric : str
        The name of the metric that the scores are in. Higher is better.
    seed : int
        Pass it to `select_by_slice` as ``random_state`` to repeat the run.
    sizes : ndarray of int of shape (n_slices,)
        How many columns each slice kept.
    frequency : ndarray of shape (n_columns,)
        The share of the slices that chose each column. Skipped slices do not count.
    """

    feature_names: NDArray[np.str_]
    starts: Indices
    stops: Indices
    selected: Mask
    skipped: Mask
    scores: Floats
    all_features_scores: Floats
    no_features_scores: Floats
    metric: str
    seed: int

    @property
    def sizes(self) -> Indices:
        """How many columns each slice kept."""
        return np.asarray(self.selected.sum(axis=1))

    @property
    def frequency(self) -> Floats:
        """For each column, the share of the slices that chose it. Skipped ones do not count."""
        return np.asarray(self.selected[~self.skipped].mean(axis=0))

    def plot(self) -> "Figure":
        """Draw which slice chose which column, how often each was chosen, and the scores.

        Returns
        -------
        figure : matplotlib.figure.Figure
            A new figure, which ``savefig`` writes to a file.
        """
        from featwalk._report.slices import draw_slices  # matplotlib loads slowly.

        return draw_slices(self)

    def __repr__(self) -> str:
        n_slices, n_features = self.selected.shape
        return f"<Slices: {counted(n_slices, 'slice')} by {counted(n_features, 'feature')}>"


def select_by_slice(
    selector: Any,
    X: Any,
    y: Any,
    *,
    n_slices: int | None = None,
    slice_size: int | None = None,
    by: Any = None,
    estimator: Any = None,
    scoring: Any = None,
    task: str = "auto",
    random_state: Any = None,
) -> Slices:
    """Run a selector on each slice of ordered rows, and score its choice on the next slice.

    Parameters
    ----------
    selector : selector
        Any scikit-learn selector. It is not changed.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table, with its rows in time order.
    y : array-like of shape (n_rows,) or str
        The target: class labels or numbers, with none missing. A string names a column of ``X``.
    n_slices : int or None, default=None
        Cut the rows into this many slices of equal size. Give at most one of ``n_slices``,
        ``slice_size`` and ``by``. With none of them there are ten slices.
    slice_size : int or None, default=None
        Cut them into slices of this many rows. A rest of under half a slice joins the last.
    by : str, array-like of shape (n_rows,) or None, default=None
        Start a new slice wherever this value changes. A string names a column of ``X``, which
        is then not offered to the selector.
    estimator : estimator or None, default=None
        The evaluation model, which is trained on a slice and tested on the next. None is the
        selector's own model if it has one, else the built-in forest.
    scoring : str, scorer or None, default=None
        The metric. None is the selector's own if it has one, else accuracy for classes and R2 for
        numbers.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" is the task of a selector that sets one. Otherwise it is inferred as in
        `SubsetSelector`, once, on all the rows.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the evaluation model, and of a selector that has none. None draws one.

    Returns
    -------
    slices : Slices
        Each slice's selection and scores, and a plot of them.

    See Also
    --------
    assess : Cross-validate one selection on all the rows, also in time order.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import RankSelector, select_by_slice
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = np.where(np.arange(400) < 200, X[:, 0], X[:, 2])
    >>> select_by_slice(RankSelector("pearson", k=1), X, y, n_slices=4).frequency
    array([0.5, 0. , 0.5])
    """
    check_selector(selector)
    X, y, *_ = with_named_columns(X, y)
    table = read_table(X, getattr(selector, "categorical_features", None))
    if isinstance(by, str):
        is_by = table.mask([by], "by")
        by = table.column(int(is_by.argmax()))
        table = table.take_columns(~is_by)
    settings = settings_of(selector)
    if estimator is None:
        estimator = settings.estimator
    if task == "auto":
        task = getattr(selector, "task", task)
    scoring = scoring or settings.scoring
    data = make_dataset(table, y, task=task, estimator=estimator, scoring=scoring)
    starts = _slice_starts(data.n_rows, n_slices=n_slices, slice_size=slice_size, by=by)
    seed = resolve_seed(random_state)
    template = seeded(selector, seed)
    hold_to_dataset(template, data)
    log_task(data, task)
    stated = None
    identifiers = np.zeros(table.n_columns, bool)
    if isinstance(template, BaseSelector):
        # They are sought in all the rows, since a short slice cannot tell them from features.
        stated = replace(template._stated(table), holds_rows_out=template._holds_rows_out())
        identifiers = identifiers_to_leave_out(data, stated)
        stated = replace(stated, excluded=stated.excluded | identifiers)
    job = _SliceJob(
        selector=template,
        stated=stated,
        identifiers=identifiers,
        data=replace(data, has_guessed_task=False),  # The slices share one task.
        starts=starts,
        stops=np.append(starts[1:], data.n_rows),
        model=evaluation_objective(selector, estimator),
        scoring=scoring or data.target.plain_metric,
        seed=seed,
    )
    return _run_slices(job)


def _slice_starts(n_rows: int, *, n_slices: Any, slice_size: Any, by: Any) -> Indices:
    """The first row of each slice, from at most one of the three ways to cut."""
    if sum(way is not None for way in (n_slices, slice_size, by)) > 1:
        raise InputError("Cut the rows one way: by a number of slices, a size or a column.")
    most_slices = n_rows // MIN_ROWS
    if by is not None:
        starts = _changes(by, n_rows)
    elif slice_size is not None:
        check_count("The slice size", slice_size, MIN_ROWS, n_rows)
        # Rounded, so that a rest of under half a slice joins the last one.
        starts = slice_size * np.arange((n_rows + slice_size // 2) // slice_size)
    else:
        if n_slices is None:
            n_slices = min(DEFAULT_SLICES, most_slices)
        check_count("The number of slices", n_slices, 1, most_slices)
        starts = np.arange(n_slices) * n_rows // n_slices
    if len(starts) > min(MAX_SLICES, most_slices):
        raise InputError(
            f"That cuts {n_rows:,} rows into {len(starts):,} slices. The limit is {MAX_SLICES:,}, "
            f"with {MIN_ROWS} rows each on average. A slice ends wherever a column's value changes."
        )
    return starts


def _changes(by: Any, n_rows: int) -> Indices:
    """The first row, and each whose value differs from the one before. NaN counts as one value."""
    values, _ = read_vector(by, "by", n_rows)
    codes = np.nan_to_num(number_categories(values, is_missing(values)), nan=-1)
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))


def _run_slices(job: "_SliceJob") -> Slices:
    starts, stops = job.starts, job.stops
    with Workers(None) as workers:  # One after another, or on a cluster if there is one.
        finished = dict(workers.map(_SliceJob.run, job, range(len(starts))))
    results = [finished[number][0] for number in range(len(starts))]
    warn_once([warning for _, caught in finished.values() for warning in caught], stacklevel=3)

    skipped = np.array([result.refusal is not None for result in results])
    if skipped.all():
        longest = results[int(np.argmax(stops - starts))]
        raise InputError(f"No slice could be used. {longest.refusal}")
    if skipped.any():
        numbers = np.flatnonzero(skipped).tolist()
        warnings.warn(
            f"Skipped slice {listing(numbers)}. {results[numbers[0]].refusal}", stacklevel=3
        )
    return Slices(
        feature_names=job.data.table.column_names(),
        starts=starts,
        stops=stops,
        selected=np.array([result.support for result in results]),
        skipped=skipped,
        scores=np.array([result.score for result in results]),
        all_features_scores=np.array([result.all_columns_score for result in results]),
        no_features_scores=np.array([result.no_columns_score for result in results]),
        metric=job.scoring if isinstance(job.scoring, str) else "score",
        seed=job.seed,
    )


class _SliceResult(NamedTuple):
    support: Mask
    score: float = np.nan
    all_columns_score: float = np.nan
    no_columns_score: float = np.nan
    refusal: str | None = None  # Why the slice was skipped.


@dataclass(frozen=True)
class _SliceJob:
    """All that a slice needs, so that it can run on a cluster."""

    selector: Any
    stated: Stated | None  # None for another library's selector, which gets the rows as they are.
    identifiers: Mask
    data: Dataset
    starts: Indices
    stops: Indices
    model: Any
    scoring: Any
    seed: int

    def run(self, number: int) -> tuple[_SliceResult, list[Warning]]:
        with catching_warnings(in_a_fold=True) as caught:
            result = self._select_and_score(number)
        return result, caught

    def _select_and_score(self, number: int) -> _SliceResult:
        rows = np.arange(self.starts[number], self.stops[number])
        try:
            if self.data.target.is_constant(rows):
                raise InputError("The target never changes there.")
            support = self._select(self.data.take(rows))
        except ValueError as error:
            refusal = f"In slice {number} ({counted(len(rows), 'row')}): {error}"
            return _SliceResult(np.zeros(self.data.table.n_columns, bool), refusal=refusal)
        if number + 1 == len(self.starts):
            return _SliceResult(support)
        return self._score_on_next(number, support)

    def _select(self, part: Dataset) -> Mask:
        if self.stated is None:
            return select(self.selector, part).support
        plan = make_plan(part, self.stated)
        return select(self.selector, plan.data, left_out=plan.left_out | self.identifiers).support

    def _score_on_next(self, number: int, support: Mask) -> _SliceResult:
        both = self.data.take(np.arange(self.starts[number], self.stops[number + 1]))
        n_earlier = self.stops[number] - self.starts[number]
        fold = Fold(np.arange(n_earlier), np.arange(n_earlier, both.n_rows))
        config = ScoringConfig(self.scoring, [fold], folds_requested=True, seed=self.seed)
        scorer = resolve_objective(self.model).prepare(both, config)
        outcome = scorer.score(Trial(support), Deadline())
        if outcome.failure:  # On a baseline, a failure only leaves NaN.
            raise outcome.failure
        return _SliceResult(
            support,
            score=outcome.score,
            all_columns_score=scorer.score(Trial(~self.identifiers), Deadline()).score,
            no_columns_score=scorer.score(Trial(np.zeros_like(support)), Deadline()).score,
        )
