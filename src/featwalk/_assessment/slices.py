"""Selection along a log: cut ordered rows into slices, and select on each (Pilarski 2010)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from featwalk._assessment.selection import (
    Caught,
    catching_warnings,
    check_selector,
    own_model,
    support_of,
    warn_once,
)
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError, check_count, counted, listing
from featwalk._core.dataset import Dataset, make_dataset, read_vector
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._core.protocols import ScoringConfig
from featwalk._core.seeding import resolve_seed, seeded
from featwalk._core.table import is_missing, number_categories, read_table
from featwalk._core.trial import Trial
from featwalk._engine.workers import Workers
from featwalk.objectives._resolve import resolve_objective

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SLICES, MAX_SLICES, MIN_ROWS = 10, 10_000, 2


@dataclass(frozen=True, repr=False)
class Slices:
    """What `select_by_slice` found.

    Attributes
    ----------
    feature_names : ndarray of str
    starts, stops : ndarray of int
        Each slice is the rows ``start:stop``.
    selected : ndarray of bool, (slice, feature)
    skipped : ndarray of bool
        Slices in which the target never changes, or that the selector refused, as it may a short
        one. Nothing is selected there.
    scores : ndarray
        Of a model that learned from the slice's selected columns, on the next slice. NaN for the
        last slice and for a skipped one.
    all_features_scores, no_features_scores : ndarray
        The same, with every column and with none.
    metric : str
    seed : int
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
        """How many features each slice kept."""
        return np.asarray(self.selected.sum(axis=1))

    @property
    def frequency(self) -> Floats:
        """For each feature, the share of the slices that chose it. Skipped ones do not count."""
        return np.asarray(self.selected[~self.skipped].mean(axis=0))

    def plot(self) -> "Figure":
        """Slices by features, how often each feature is chosen, and size against score."""
        from featwalk._report.slices import draw_slices

        scores = self.scores, self.all_features_scores, self.no_features_scores
        return draw_slices(
            self.feature_names.tolist(), self.selected, self.skipped, scores, self.metric
        )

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
    selector : any scikit-learn selector
    X, y
        With their rows in time order.
    n_slices, slice_size, by
        Give one, or none for ten slices. With ``slice_size``, a rest of under half a slice joins
        the last. ``by`` has a value for each row, or names a column of ``X``, which is then no
        feature; a slice is an unbroken stretch of one value.
    estimator : estimator or None, default=None
        The judge. None is the selector's own model if it has one, else the built-in forest.
    scoring : str, scorer or None, default=None
        None is the selector's own if it has one, else accuracy for classes and R2 for numbers.
    task, random_state
        As in `SubsetSelector`. The task is decided once, on all the rows.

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
    table = read_table(X, getattr(selector, "categorical_features", None))
    if isinstance(by, str):
        is_by = table.mask([by], "by")
        by, table = table.column(int(is_by.argmax())), table.take_columns(~is_by)
    judge = own_model(selector) if estimator is None else estimator
    task = getattr(selector, "task", task) if task == "auto" else task
    scoring = scoring or getattr(selector, "scoring", None)
    data = make_dataset(table, y, task=task, estimator=judge, scoring=scoring)
    starts, seed = slice_starts(data.n_rows, n_slices, slice_size, by), resolve_seed(random_state)
    model = seeded(selector, seed)
    if hasattr(model, "task"):
        model.task = data.task
    if np.iterable(named := getattr(model, "categorical_features", None)) and not isinstance(
        named, str
    ):
        model.categorical_features = table.categorical

    def select(rows: Indices) -> Mask:
        fitted = seeded(model, seed).fit(_safe_indexing(table.source, rows), data.y[rows])
        return support_of(fitted, table)

    return run_slices(select, data, starts, judge, scoring, seed)


def slice_starts(n_rows: int, n_slices: Any, slice_size: Any, by: Any) -> Indices:
    if sum(each is not None for each in (n_slices, slice_size, by)) > 1:
        raise InputError("Cut the rows one way: by a number of slices, a size or a column.")
    if by is not None:
        values = read_vector(by, "by", n_rows)[0]
        codes = np.nan_to_num(number_categories(values, is_missing(values)), nan=-1)
        starts = np.flatnonzero(np.diff(codes, prepend=-2))
    elif slice_size is not None:
        check_count("The slice size", slice_size, MIN_ROWS, n_rows)
        starts = slice_size * np.arange((n_rows + slice_size // 2) // slice_size)
    else:
        n_slices = min(DEFAULT_SLICES, n_rows // MIN_ROWS) if n_slices is None else n_slices
        check_count("The number of slices", n_slices, 1, n_rows // MIN_ROWS)
        starts = np.arange(n_slices) * n_rows // n_slices
    if len(starts) > min(MAX_SLICES, n_rows // MIN_ROWS):
        raise InputError(
            f"That cuts {n_rows:,} rows into {len(starts):,} slices. The limit is {MAX_SLICES:,}, "
            f"with {MIN_ROWS} rows each on average. A slice ends wherever a column's value changes."
        )
    return starts


def run_slices(
    select: Callable[[Indices], Mask],
    data: Dataset,
    starts: Indices,
    judge: Any,
    scoring: Any,
    seed: int,
) -> Slices:
    stops = np.append(starts[1:], data.n_rows)
    scoring = scoring or data.target.plain_metric
    selected = np.zeros((len(starts), data.table.n_columns), bool)
    scores, refusals = np.full((3, len(starts)), np.nan), {}
    caught: Caught = []

    def run(place: int) -> tuple[Mask, list[float]]:
        rows = np.arange(starts[place], stops[place])
        try:
            if data.target.is_constant(rows):
                raise InputError("The target never changes there.")
            subset = select(rows)
        except ValueError as error:
            raise _Refusal(f"In slice {place} ({counted(len(rows), 'row')}): {error}") from None
        if place + 1 == len(starts):
            return subset, [np.nan] * 3
        both = data.take(np.arange(starts[place], stops[place + 1]))
        return subset, _on_later_rows(both, len(rows), subset, judge, scoring, seed)

    with Workers(None) as workers:
        for place, (result, warned) in workers.map(_attempt, run, range(len(starts))):
            caught += warned
            if isinstance(result, str):
                refusals[place] = result
            else:
                selected[place], scores[:, place] = result
    warn_once(caught)
    if len(refusals) == len(starts):
        raise InputError(f"No slice could be used. {refusals[int(np.argmax(stops - starts))]}")
    if refusals:
        warnings.warn(
            f"Skipped slice {listing(sorted(refusals))}. {refusals[min(refusals)]}", stacklevel=3
        )
    skipped = np.isin(np.arange(len(starts)), list(refusals))
    metric = scoring if isinstance(scoring, str) else "score"
    names, (kept, everything, nothing) = data.table.column_names(), scores
    return Slices(names, starts, stops, selected, skipped, kept, everything, nothing, metric, seed)


class _Refusal(Exception):
    """A slice that the selector cannot use."""


def _attempt(run: Callable[[int], Any], place: int) -> tuple[Any, Caught]:
    with catching_warnings() as caught:
        try:
            result = run(place)
        except _Refusal as refusal:
            result = str(refusal)
    return result, caught


def _on_later_rows(
    both: Dataset, n_earlier: int, subset: Mask, judge: Any, scoring: Any, seed: int
) -> list[float]:
    fold = Fold(np.arange(n_earlier), np.arange(n_earlier, both.n_rows))
    objective = resolve_objective("forest" if judge is None else judge)
    scorer = objective.prepare(both, ScoringConfig(scoring, [fold], True, seed))
    subsets = subset, np.ones_like(subset), np.zeros_like(subset)
    outcomes = [scorer.score(Trial(each), Deadline()) for each in subsets]
    if failure := outcomes[0].failure:
        raise failure
    return [each.score for each in outcomes]
