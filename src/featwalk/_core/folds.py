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

DEFAULT_FOLDS = 5


class Fold(NamedTuple):
    train: Indices
    test: Indices


@dataclass(frozen=True)
class ForwardFolds:
    """Learn from the past and test on what follows. The groups are the times, and stay whole."""

    n_splits: int | None = None

    def split(self, X: Any, y: Any, groups: Any) -> Iterator[Fold]:
        times, time = np.unique(groups, return_inverse=True)
        if len(times) < 3:
            raise InputError("Folds in time order need more different times than these rows hold.")
        n_splits = min(self.n_splits or DEFAULT_FOLDS, len(times) - 1)
        for sides in TimeSeriesSplit(n_splits).split(times):
            yield Fold(*(np.flatnonzero(np.isin(time, side)) for side in sides))


def reusable_cv(cv: Any) -> Any:
    return list(cv) if isinstance(cv, Iterator) else cv


def make_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    if cv is None and data.groups is None:
        return stratified_folds(data, DEFAULT_FOLDS, seed)
    try:
        folds = _requested_folds(data, cv, seed)
    except (ValueError, TypeError, IndexError) as error:
        if isinstance(cv, ForwardFolds):  # The user gave no cv by that name.
            raise
        raise InputError(f"cv={cv!r:.80} cannot split these rows: {error}") from error
    folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    if not folds:
        raise InputError("cv gave no folds. A generator is spent after one fit: pass a list.")
    for train, test in folds:
        if np.isin(test, train).any():
            raise InputError("cv puts a row on both sides of a fold.")
        if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
            raise InputError(
                "cv puts rows of one of the groups on both sides of a fold. "
                "Use a splitter that keeps groups whole, such as GroupKFold, or a number of folds."
            )
    return folds


def stratified_folds(data: Dataset, n_folds: int, seed: int) -> list[Fold]:
    """Shuffled and stratified. Unlike StratifiedKFold, dealing takes classes of any size."""
    shuffled = np.random.default_rng(seed).permutation(data.n_rows)
    n_folds = min(n_folds, data.n_rows)
    hand = np.empty(data.n_rows, int)
    hand[shuffled[np.argsort(data.target.strata[shuffled], kind="stable")]] = (
        np.arange(data.n_rows) % n_folds
    )
    return [Fold(np.flatnonzero(hand != i), np.flatnonzero(hand == i)) for i in range(n_folds)]


def _requested_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
    if data.groups is not None and (cv is None or isinstance(cv, Integral)):
        n_groups = len(np.unique(data.groups))
        if n_groups < 2:
            raise InputError("groups must hold at least two different values.")
        cv = GroupKFold(cv or min(DEFAULT_FOLDS, n_groups))
    if isinstance(cv, PredefinedSplit):
        cv = cv.split()
    if not isinstance(cv, Integral | str) and not hasattr(cv, "split"):
        return [Fold(_renumbered(data, train), _renumbered(data, test)) for train, test in cv]
    splitter = deepcopy(check_cv(cv, data.y, classifier=data.target.is_categorical))
    seed_splitter(splitter, seed)
    splits = splitter.split(data.table.source, data.y, data.groups)
    return [Fold(np.asarray(train), np.asarray(test)) for train, test in splits]


def _renumbered(data: Dataset, rows: Any) -> Indices:
    """Listed folds count the user's rows, those of weight zero too."""
    listed = np.zeros(data.n_given_rows, bool)
    listed[np.asarray(rows, None if len(rows) else int)] = True
    return np.flatnonzero(listed[data.given_rows])
