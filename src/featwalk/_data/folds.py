"""Split the rows once, so that every subset is scored on the same folds."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit, check_cv

from featwalk._data.dataset import Dataset
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, check_count
from featwalk._utils.seeding import seed_splitter

DEFAULT_FOLDS = 5  # As in scikit-learn.
MIN_TIMES = 3  # TimeSeriesSplit makes at least two folds, and the earliest time is never tested.
# Blocks of ordered rows are cut finer until this share of the test rows is of a class that their
# fold has learned. So is the share that lets folds go forward in time, unless the user asks.
MIN_KNOWN_SHARE = 0.9
BLOCKS_PER_FOLD = (1, 2, 4, 8)


class Fold(NamedTuple):
    """Indices of a dataset's rows: those to learn from, and those to score on."""

    train: Indices
    test: Indices


def reusable_cv(cv: Any) -> Any:
    """Turn a generator of splits into a list, so that it can be read more than once."""
    return list(cv) if isinstance(cv, Iterator) else cv


def shuffles(cv: Any) -> bool:
    """Whether it is a splitter that draws its rows at random, as scikit-learn's show it."""
    return hasattr(cv, "random_state") and bool(getattr(cv, "shuffle", True))


def make_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    """The folds that ``cv`` asks for. A number or None follows the times, groups and order."""
    if isinstance(cv, Integral):
        check_count("cv", cv, low=2)
    if cv is None and data.groups is None and not data.is_ordered:
        return stratified_folds(data, DEFAULT_FOLDS, seed)
    if isinstance(forward := resolved_cv(cv, data), ForwardFolds):
        folds = forward.of(data)
    elif data.is_ordered and (cv is None or (isinstance(cv, Integral) and data.groups is not None)):
        folds = block_folds(data, int(cv or DEFAULT_FOLDS))
    else:
        if data.has_found_groups and not is_count(cv):
            data = replace(data, groups=None)  # The user's own folds win.
        try:
            folds = _requested_folds(data, cv, seed)
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"cv={cv!r:.80} cannot split these rows: {error}") from error
    return checked_folds(data, folds)


def checked_folds(data: Dataset, folds: list[Fold]) -> list[Fold]:
    """Drop folds with an empty side, and refuse one that would leak a row or a group."""
    if not folds:
        raise InputError("cv gave no folds. A generator is spent after one fit: pass a list.")
    folds = [_with_copies_on_one_side(data, fold) for fold in folds]
    folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    if not folds:
        cause = "" if data.copies is None else " once duplicate rows are kept on one side"
        raise InputError(f"Every fold of cv lacks either training rows or test rows{cause}.")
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
    return _folds_of(fold_of_row[first_copy])


@dataclass(frozen=True)
class ForwardFolds:
    """Learn from the past, and test on what follows. Rows of one time stay on one side."""

    n_splits: int | None = None

    def of(self, data: Dataset) -> list[Fold]:
        """A fold is dropped if its past holds one class only, as before the first rare event."""
        times, time_of_row = np.unique(np.asarray(data.times), return_inverse=True)
        if len(times) < MIN_TIMES and data.n_rows == data.n_given_rows:
            raise InputError("Folds in time order need more different times than these rows hold.")
        if len(times) < MIN_TIMES:  # The past of an assessment's first fold may be that short.
            return block_folds(replace(data, times=None), self.n_splits or DEFAULT_FOLDS)
        splitter = TimeSeriesSplit(min(self.n_splits or DEFAULT_FOLDS, len(times) - 1))
        folds = [
            Fold(*(np.flatnonzero(np.isin(time_of_row, side)) for side in split))
            for split in splitter.split(times)
        ]
        if data.groups is not None:
            folds = [_with_new_groups(data.groups, fold, i) for i, fold in enumerate(folds)]
        can_learn = [len(fold.train) and not data.target.is_constant(fold.train) for fold in folds]
        return list(compress(folds, can_learn)) or folds


def resolved_cv(cv: Any, data: Dataset) -> Any:
    """If the rows have times, a number of folds or None stands for folds in time order."""
    return ForwardFolds(cv) if data.times is not None and is_count(cv) else cv


def is_count(cv: Any) -> bool:
    """Whether ``cv`` says at most how often to split the rows, and not how."""
    return cv is None or isinstance(cv, Integral)


def can_go_forward(data: Dataset) -> bool:
    """Whether the past holds the classes of the future. It may not if they come in long runs."""
    folds = ForwardFolds().of(data)
    return len(folds) > 2 and _known_share(data, folds, min_rows=1) >= MIN_KNOWN_SHARE


def block_folds(data: Dataset, n_folds: int) -> list[Fold]:
    """Give blocks of neighbouring rows to the folds in turn, as few as the classes allow."""
    for n_blocks in BLOCKS_PER_FOLD:
        fold_of_row = data.stretches(n_folds * n_blocks) % n_folds
        fold_of_row = fold_of_row[_first_copies(data)]
        if data.groups is not None:
            fold_of_row = fold_of_row[_first_of_each(data.groups)]
        folds = _folds_of(fold_of_row)
        third_of_class = np.bincount(data.target.strata) / 3
        if _known_share(data, folds, third_of_class) >= MIN_KNOWN_SHARE:
            break
    return folds


def looks_ahead(folds: list[Fold]) -> bool:
    """Whether every fold tests only rows that come after its training rows."""
    return all(fold.train.max() < fold.test.min() for fold in folds)


def _folds_of(fold_of_row: Indices) -> list[Fold]:
    return [
        Fold(train=np.flatnonzero(fold_of_row != fold), test=np.flatnonzero(fold_of_row == fold))
        for fold in np.unique(fold_of_row)
    ]


def _known_share(data: Dataset, folds: list[Fold], min_rows: Any) -> float:
    """The share of the test rows of whose stratum their fold trains on at least ``min_rows``."""
    strata = data.target.strata
    are_known = [
        np.bincount(strata[train], minlength=strata.max() + 1) >= min_rows for train, _ in folds
    ]
    by_fold = [is_known[strata[fold.test]] for is_known, fold in zip(are_known, folds, strict=True)]
    return float(np.concatenate(by_fold).mean())


def _with_new_groups(groups: Floats, fold: Fold, number: int) -> Fold:
    """Cut a fold in time order, so that no group is on both sides of it.

    If most groups last through both sides, a third of them is tested, and the others train.
    """
    is_tested = np.isin(groups, groups[fold.test])
    if is_tested[fold.train].mean() > 0.5:
        tested = np.unique(groups[fold.test])
        is_tested = np.isin(groups, tested[number % min(3, len(tested)) :: 3])
    return Fold(fold.train[~is_tested[fold.train]], fold.test[is_tested[fold.test]])


def _first_copies(data: Dataset) -> Indices:
    """For each row, the first row that it is a copy of. That is mostly itself."""
    return np.arange(data.n_rows) if data.copies is None else _first_of_each(data.copies)


def _first_of_each(numbers: Floats | Indices) -> Indices:
    """For each row, the first row that has the same number."""
    _, first, cluster = np.unique(numbers, return_index=True, return_inverse=True)
    return np.asarray(first[cluster])


def _with_copies_on_one_side(data: Dataset, fold: Fold) -> Fold:
    """Leave out each later copy that lies across the fold from the first one."""
    if data.copies is None:
        return fold
    first_copy = _first_copies(data)
    train = fold.train[~np.isin(first_copy[fold.train], fold.test)]
    return Fold(train, fold.test[~np.isin(first_copy[fold.test], first_copy[train])])


def _requested_folds(data: Dataset, cv: Any, seed: int) -> list[Fold]:
    if data.groups is not None and is_count(cv):
        n_groups = len(np.unique(data.groups))
        if n_groups < 2:
            raise InputError("groups must hold at least two different values.")
        is_capped = cv is None or data.has_found_groups
        cv = GroupKFold(min(cv or DEFAULT_FOLDS, n_groups) if is_capped else cv)
    if isinstance(cv, PredefinedSplit):  # It counts the user's rows, as a list of splits does.
        cv = cv.split()
    lists_splits = not isinstance(cv, Integral) and not hasattr(cv, "split")
    if lists_splits:
        return _listed_folds(data, list(cv), seed)
    y, is_stratified = data.target.for_splitter()
    splitter = deepcopy(check_cv(cv, y, classifier=is_stratified))
    seed_splitter(splitter, seed)
    if isinstance(cv, Integral) and data.copies is not None:
        first_copy = _first_copies(data)
        originals = np.unique(first_copy)
        fold_of_row = np.empty(data.n_rows, int)
        for number, (_, test) in enumerate(splitter.split(originals, y[originals])):
            fold_of_row[originals[test]] = number
        return _folds_of(fold_of_row[first_copy])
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
        return ForwardFolds().of(replace(data, times=np.arange(data.n_rows, dtype=float)))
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
