"""Split the rows once, so that every subset is scored on the same folds."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit, check_cv

from featwalk._core.arrays import Indices
from featwalk._core.checks import InputError, check_count
from featwalk._core.dataset import Dataset
from featwalk._core.seeding import seed_splitter

DEFAULT_FOLDS = 5  # As in scikit-learn.
MIN_TIMES = 3  # TimeSeriesSplit makes at least two folds, and the earliest time is never tested.


class Fold(NamedTuple):
    """Indices of a dataset's rows: those to learn from, and those to score on."""

    train: Indices
    test: Indices


@dataclass(frozen=True)
class ForwardFolds:
    """A splitter that learns from the past, and tests on what follows.

    It takes the groups as the times. Rows of one time stay on one side of each fold.
    """

    n_splits: int | None = None

    def split(self, X: Any, y: Any, groups: Any) -> Iterator[Fold]:
        times, time_of_row = np.unique(groups, return_inverse=True)
        if len(times) < MIN_TIMES:
            raise InputError("Folds in time order need more different times than these rows hold.")
        n_splits = min(self.n_splits or DEFAULT_FOLDS, len(times) - 1)
        for earlier, later in TimeSeriesSplit(n_splits).split(times):
            yield Fold(
                train=np.flatnonzero(np.isin(time_of_row, earlier)),
                test=np.flatnonzero(np.isin(time_of_row, later)),
            )


def reusable_cv(cv: Any) -> Any:
    """Turn a generator of splits into a list, so that it can be read more than once."""
    return list(cv) if isinstance(cv, Iterator) else cv


def make_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    """The folds that ``cv`` and the groups ask for, or with neither five shuffled ones.

    Folds with an empty side are dropped. One that would leak a row or a group is refused.
    """
    if cv is None and data.groups is None:
        return stratified_folds(data, DEFAULT_FOLDS, seed)
    try:
        folds = _requested_folds(data, cv, seed)
    except (ValueError, TypeError, IndexError) as error:
        if isinstance(cv, ForwardFolds):  # The user gave a time column, and no cv by that name.
            raise
        raise InputError(f"cv={cv!r:.80} cannot split these rows: {error}") from error
    if not folds:
        raise InputError("cv gave no folds. A generator is spent after one fit: pass a list.")
    folds = [_with_copies_on_one_side(data, fold) for fold in folds]
    folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    if not folds:
        raise InputError("Every fold of cv lacks either training rows or test rows.")
    for fold in folds:
        _refuse_overlap(data, fold)
    return folds


def stratified_folds(data: Dataset, n_folds: int, seed: int) -> list[Fold]:
    """Shuffle the rows, sort them by stratum, and give them to the folds in turn.

    Unlike ``StratifiedKFold``, this takes classes with fewer rows than there are folds.
    """
    first_copy = _first_copies(data)
    originals = np.unique(first_copy)
    n_folds = min(n_folds, len(originals))
    shuffled = np.random.default_rng(seed).permutation(originals)
    by_stratum = shuffled[np.argsort(data.target.strata[shuffled], kind="stable")]
    fold_of_row = np.empty(data.n_rows, int)
    fold_of_row[by_stratum] = np.arange(len(originals)) % n_folds
    fold_of_row = fold_of_row[first_copy]
    return [
        Fold(train=np.flatnonzero(fold_of_row != fold), test=np.flatnonzero(fold_of_row == fold))
        for fold in range(n_folds)
    ]


def looks_ahead(folds: list[Fold]) -> bool:
    """Whether every fold tests only rows that come after its training rows."""
    return all(fold.train.max() < fold.test.min() for fold in folds)


def _first_copies(data: Dataset) -> Indices:
    """For each row, the first row that it is a copy of. That is mostly itself."""
    if data.copies is None:
        return np.arange(data.n_rows)
    _, first, cluster = np.unique(data.copies, return_index=True, return_inverse=True)
    return np.asarray(first[cluster])


def _with_copies_on_one_side(data: Dataset, fold: Fold) -> Fold:
    """Leave out each later copy that lies across the fold from the first one."""
    if data.copies is None:
        return fold
    first_copy = _first_copies(data)
    train = fold.train[~np.isin(first_copy[fold.train], fold.test)]
    return Fold(train, fold.test[~np.isin(first_copy[fold.test], first_copy[train])])


def _requested_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    if isinstance(cv, Integral):
        check_count("cv", cv, low=2)
    if data.groups is not None and (cv is None or isinstance(cv, Integral)):
        n_groups = len(np.unique(data.groups))
        if n_groups < 2:
            raise InputError("groups must hold at least two different values.")
        cv = GroupKFold(cv or min(DEFAULT_FOLDS, n_groups))
    if isinstance(cv, PredefinedSplit):  # It counts the user's rows, as a list of splits does.
        cv = cv.split()
    lists_splits = not isinstance(cv, Integral) and not hasattr(cv, "split")
    if lists_splits:
        return _listed_folds(data, list(cv), seed)
    y, is_stratified = data.target.for_splitter()
    splitter = deepcopy(check_cv(cv, y, classifier=is_stratified))
    seed_splitter(splitter, seed)
    splits = splitter.split(data.table.source, y, data.groups)
    return [Fold(np.asarray(train), np.asarray(test)) for train, test in splits]


def _listed_folds(data: Dataset, splits: list[Any], seed: int) -> list[Fold]:
    """Within an assessment's training rows, a list may have no test rows left.

    Those rows are then split afresh in the list's manner: in time order, or else as usual.
    """
    folds = [Fold(_own_rows(data, train), _own_rows(data, test)) for train, test in splits]
    is_part = data.n_rows < data.n_given_rows
    if not (folds and is_part) or any(len(fold.train) and len(fold.test) for fold in folds):
        return folds
    given = [Fold(*(np.arange(data.n_given_rows)[side] for side in split)) for split in splits]
    if looks_ahead(given):
        return list(ForwardFolds().split(None, None, data.blocks))
    return make_folds(data, None, seed)


def _own_rows(data: Dataset, given_rows: Any) -> Indices:
    """From indices or a mask of the user's rows to the dataset's, which lacks those of weight 0."""
    is_listed = np.zeros(data.n_given_rows, bool)
    if len(given_rows):  # NumPy takes an empty list for floats, which cannot index.
        is_listed[np.asarray(given_rows)] = True
    return np.flatnonzero(is_listed[data.given_rows])


def _refuse_overlap(data: Dataset, fold: Fold) -> None:
    if np.isin(fold.test, fold.train).any():
        raise InputError("cv puts a row on both sides of a fold.")
    if data.groups is not None and np.isin(data.groups[fold.test], data.groups[fold.train]).any():
        raise InputError(
            "cv puts rows of one of the groups on both sides of a fold. "
            "Use a splitter that keeps groups whole, such as GroupKFold, or a number of folds."
        )
