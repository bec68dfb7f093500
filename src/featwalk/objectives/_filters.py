"""The filters, `CFS` and `Consistency`: objectives that fit no model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._data.targets.classes import MAX_CLASSES
from featwalk._stats.correlation import Design, Terms, association, fading
from featwalk._stats.discrete import (
    MISSING_OPTIONS,
    Discrete,
    by_mdl,
    require_classes,
    require_one_target,
)
from featwalk._stats.stream import Stream
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, check_flag, check_half_life, check_option
from featwalk._utils.deadline import Deadline
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Outcome, Trial

# Three subsets that each change another column are enough to outvote every change.
N_VOTING_TRIALS = 3


def common_subset(trials: Sequence[Trial]) -> Mask:
    """Guess, by majority, the subset from which a batch's trials each differ by one column.

    A filter measures that subset once and then only each difference. A wrong guess costs time, but
    changes no score.
    """
    voters = [trial.subset for trial in trials[:N_VOTING_TRIALS]]
    votes = np.sum(voters, axis=0)
    return np.asarray(2 * votes > len(voters))


def refuse_scoring(name: str, scoring: object) -> None:
    """Raise an InputError if the user gave a metric to the filter of this name."""
    if scoring is not None:
        raise InputError(
            f"The objective {name!r} makes no predictions, so scoring={scoring!r} has no meaning "
            "for it. Leave scoring out, or use 'forest' or an estimator."
        )


# Correlations are held in fixed point, with this for 1, so that their sums are exact in any order.
ONE = 2**30
# A smaller correlation counts as none, as in Weka.
MIN_CORRELATION = 1e-6
# Pairs of columns whose correlation is remembered: 200 MB of int32.
MAX_CACHED_PAIRS = 50_000_000
# Columns summed between two looks at the deadline.
COLUMNS_PER_DEADLINE_CHECK = 100


@dataclass(eq=False, repr=False)
class CFS(BaseEstimator):  # type: ignore[misc]
    """Favour columns that correlate with the target and not with each other. No model is fitted.

    The merit of k columns is ``k r_cf / sqrt(k + k (k - 1) r_ff)``, with the mean correlations of
    column and target, and of two columns. For classes a correlation is the symmetrical uncertainty
    of MDL-discretised columns, as in Weka. For a numeric target it is |Pearson's r|; unlike Weka's,
    that merit does not depend on the columns' scales.

    Parameters
    ----------
    locally_predictive : bool, default=True
        After the search, add each column that correlates with the target at least as much as with
        any kept column, the strongest first. This is Weka's default.
    missing : {"spread", "separate"}, default="spread"
        For classes: share missing cells among the values, or make them a value of their own.
    half_life : float or None, default=None
        For a numeric target: a row counts half as much once this many rows have followed it. None
        forgets nothing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import SubsetSelector
    >>> from featwalk.objectives import CFS
    >>> X, y = load_iris(return_X_y=True)
    >>> selector = SubsetSelector(CFS(locally_predictive=False), search="best-first")
    >>> selector.fit(X, y).get_support(indices=True)
    array([2, 3])
    """

    locally_predictive: bool = True
    _: KW_ONLY
    missing: str = "spread"
    half_life: float | None = None

    def prepare(self, data: Dataset, config: ScoringConfig) -> "MeritScorer":
        """Measure each column's relevance, and return the scorer. The selector calls this."""
        self._check(config.scoring)
        require_one_target(data, "cfs", instead="linear")
        if data.target.is_categorical:
            return self._prepare_for_classes(data)
        return self._prepare_for_numbers(data)

    def _prepare_for_classes(self, data: Dataset) -> "MeritScorer":
        if self.half_life is not None:
            raise InputError("CFS's half_life is for a numeric target. Set task='regression'.")
        discrete = by_mdl(data, self.missing)
        relevances = discrete.with_target().symmetrical_uncertainty
        return MeritScorer(relevances, _SharedInformation(discrete), self.locally_predictive)

    def _prepare_for_numbers(self, data: Dataset) -> "MeritScorer":
        recency = fading(self.half_life, data.n_rows)
        n_rows = recency.sum()
        design = Design.of_table(data, data.weights * recency)
        target = Design.of_target(data, design.weights)
        relevances = association(design.correlations(target), design.terms, target.terms, n_rows)
        return MeritScorer(relevances, _Correlations(design, n_rows), self.locally_predictive)

    def _prepare_stream(self, stream: Stream) -> "MeritScorer":
        """For ``partial_fit``, which keeps running sums in place of rows."""
        correlations, terms = stream.between_terms()

        def redundancies_of(column: int) -> Floats:
            places, own_terms = terms.of_column(column)
            return _linear_redundancies(correlations[:, places], terms, own_terms, stream.n_rows)

        relevances = stream.with_target(as_classes=False)
        return MeritScorer(relevances, redundancies_of, self.locally_predictive)

    def _check(self, scoring: object) -> None:
        refuse_scoring("cfs", scoring)
        check_flag("locally_predictive", self.locally_predictive)
        check_option("missing", self.missing, MISSING_OPTIONS)
        check_half_life(self.half_life)


@dataclass(frozen=True)
class _SharedInformation:
    """For classes: a column's symmetrical uncertainty with every column."""

    discrete: Discrete

    def __call__(self, column: int) -> Floats:
        shared = self.discrete.with_column(column).symmetrical_uncertainty
        # As in Weka, a pair that shares nothing counts as fully redundant. That keeps out a column
        # which was discretised into a single bin.
        return np.where(shared < MIN_CORRELATION, 1, shared)


@dataclass(frozen=True)
class _Correlations:
    """For a numeric target: a column's absolute correlation with every column."""

    design: Design
    n_rows: float

    def __call__(self, column: int) -> Floats:
        own = self.design.column(column)
        correlations = self.design.correlations(own)
        return _linear_redundancies(correlations, self.design.terms, own.terms, self.n_rows)


def _linear_redundancies(
    correlations: Floats, terms: Terms, own_terms: Terms, n_rows: float
) -> Floats:
    """One column's association with every column. A constant one counts as fully redundant."""
    both_vary = terms.freedom * own_terms.freedom > 0
    return np.where(both_vary, association(correlations, terms, own_terms, n_rows), 1)


class _Sums(NamedTuple):
    """A subset's sums of correlations, in fixed point."""

    relevance: int  # Of its columns with the target: ``k r_cf``.
    redundancy: int  # Of its ordered pairs, each column with itself too: ``k + k (k - 1) r_ff``.
    with_subset: NDArray[np.int64]  # For every column of the table, with the subset's columns.


class MeritScorer:
    """Scores subsets by CFS's merit.

    ``redundancies_of(column)`` gives a column's correlation with every column. It is called only
    once a subset holds that column, so a wide table never needs all its pairs.
    """

    scale = Scale(null=0.0, perfect=1.0)
    metric_name = "CFS merit"
    is_noisy = False
    releases_gil = True

    def __init__(
        self, relevances: Floats, redundancies_of: Callable[[int], Floats], locally_predictive: bool
    ) -> None:
        self.relevances = np.where(relevances < MIN_CORRELATION, 0, relevances)
        self._with_target = _to_fixed_point(self.relevances).astype(np.int64)
        self._redundancies_of = redundancies_of
        self._locally_predictive = locally_predictive
        n_cached_columns = max(1, MAX_CACHED_PAIRS // len(relevances))
        self._with_column = lru_cache(n_cached_columns)(self._measure_with_column)

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return next(self.score_batch([trial], deadline))

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]:
        """A subset one column away from the batch's common subset needs no sums of its own."""
        common = common_subset(trials)
        common_sums = self._sums(common, deadline)
        for trial in trials:
            differing = (trial.subset != common).nonzero()[0]
            sums = common_sums if len(differing) <= 1 else self._sums(trial.subset, deadline)
            if sums is None:
                yield Outcome(math.nan, abandoned=True)
                continue
            relevance = sums.relevance
            redundancy = sums.redundancy
            if len(differing) == 1:
                column = differing[0]
                sign = 1 if trial.subset[column] else -1
                relevance += sign * self._with_target.item(column)
                # Each pair counts in both orders. ONE is the column's pair with itself: added, it
                # is new; dropped, it was in ``with_subset`` and has just been taken off twice.
                redundancy += sign * 2 * sums.with_subset.item(column) + ONE
            yield Outcome(relevance / math.sqrt(redundancy * ONE) if relevance else 0.0)

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        """Add the locally predictive columns to the search's answer, as far as the rules allow."""
        if not self._locally_predictive:
            return subset
        rules = problem.rules
        kept = subset.copy()
        # Each column's greatest correlation with a kept one.
        with_kept = np.zeros(len(kept), np.int32)

        def note_kept(columns: Mask) -> None:
            for column in np.flatnonzero(columns).tolist():
                np.maximum(with_kept, self._with_column(column), out=with_kept)

        note_kept(kept)
        for column in np.argsort(-self._with_target, kind="stable").tolist():
            relevance = self._with_target[column]
            is_locally_predictive = relevance > 0 and relevance >= with_kept[column]
            leader = rules.leader[column]
            if kept[column] or not is_locally_predictive or not rules.candidates[leader]:
                continue
            unit = rules.leader == leader
            if rules.allows(rules.units(kept | unit)):
                kept |= unit
                note_kept(unit)
        return kept

    def _sums(self, subset: Mask, deadline: Deadline) -> _Sums | None:
        """Sum the subset's correlations afresh. None if the deadline passes first."""
        with_subset = np.zeros(len(subset), np.int64)
        for n_summed, column in enumerate(np.flatnonzero(subset).tolist(), start=1):
            if n_summed % COLUMNS_PER_DEADLINE_CHECK == 0 and deadline.passed:
                return None
            with_subset += self._with_column(column)
        return _Sums(
            relevance=int(self._with_target[subset].sum()),
            redundancy=int(with_subset[subset].sum()),
            with_subset=with_subset,
        )

    def _measure_with_column(self, column: int) -> NDArray[np.int32]:
        correlations = _to_fixed_point(self._redundancies_of(column))
        correlations[column] = ONE
        return correlations


def _to_fixed_point(correlations: Floats) -> NDArray[np.int32]:
    """Round through float32, as Weka stores them. That also hides the last digits' noise."""
    return np.rint(correlations.astype(np.float32) * ONE).astype(np.int32)


Hashes = NDArray[np.uint64]
# The low bits of a key hold the row's class, and the rest the hash of its values.
LABEL_BITS = MAX_CLASSES.bit_length()
# Decimals kept of a score, so that weights summed in another order do not break a tie.
SCORE_DECIMALS = 12


@dataclass(eq=False, repr=False)
class Consistency(BaseEstimator):  # type: ignore[misc]
    """The share of rows whose class is the commonest among rows with the same values.

    Columns are discretised by MDL, and missing is a value, as in Weka. No column ever lowers it,
    so a search keeps the smallest subset that it finds with the best score. For classes only.

    Examples
    --------
    >>> from featwalk import score_subsets
    >>> from featwalk.objectives import Consistency
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]] * 5
    >>> y = [0, 1, 1, 0] * 5
    >>> score_subsets(X, y, [[0], [0, 1]], objective=Consistency()).tolist()
    [0.5, 1.0]
    """

    def prepare(self, data: Dataset, config: ScoringConfig) -> "ConsistencyScorer":
        """Discretise the table, and return the scorer of its subsets. The selector calls this."""
        refuse_scoring("consistency", config.scoring)
        require_one_target(data, "consistency", instead="forest")
        require_classes(data, "consistency", instead="cfs")
        return ConsistencyScorer(by_mdl(data, missing="separate"))


class ConsistencyScorer:
    """Groups the rows by a Zobrist hash of their values in the subset.

    Each level of each column has a random number, and a row's hash is the XOR of its levels'. XOR
    undoes itself, so adding a column and dropping it are the same quick step.
    """

    metric_name = "consistency"
    is_noisy = False
    releases_gil = True

    def __init__(self, discrete: Discrete) -> None:
        self._discrete = discrete
        # The numbers of all the levels are one array. This is where each column's begin.
        self._first_level = np.cumsum([0, *discrete.n_levels])
        rng = np.random.default_rng(0)  # Any numbers give the same groups.
        self._level_hashes = rng.integers(2**64, size=self._first_level[-1], dtype=np.uint64)
        self._empty_hashes = np.zeros(len(discrete.weights), np.uint64)
        self.relevances: Floats = discrete.with_target().symmetrical_uncertainty
        self.scale = Scale(null=self._consistency(self._empty_hashes), perfect=1.0)

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return next(self.score_batch([trial], deadline))

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]:
        """Hash the batch's common subset once, and then only the columns where a trial differs."""
        common = common_subset(trials)
        common_hashes = self._toggled(self._empty_hashes, common)
        for trial in trials:
            hashes = self._toggled(common_hashes, trial.subset != common)
            yield Outcome(self._consistency(hashes))

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        """Leave the search's answer as it is."""
        return subset

    def _toggled(self, hashes: Hashes, columns: Mask) -> Hashes:
        """The rows' hashes with these columns put in, or taken out if they were in.

        A column's commonest level is not stored, and so counts as the number 0.
        """
        discrete = self._discrete
        toggled = hashes.copy()
        has_stored_cells = np.diff(discrete.start) > 0
        for column in np.flatnonzero(columns & has_stored_cells):
            cells = slice(discrete.start[column], discrete.start[column + 1])
            level_hashes = self._level_hashes[self._first_level[column] :]
            toggled[discrete.rows[cells]] ^= level_hashes[discrete.levels[cells]]
        return toggled

    def _consistency(self, hashes: Hashes) -> float:
        """The weight of the commonest class in each group of equal hashes, as a share of all."""
        weights = self._discrete.weights
        # A key stands for a group and a class. Sorted, the keys of one group lie together.
        keys, key_of_row = np.unique(
            hashes << LABEL_BITS | self._discrete.targets[0].levels, return_inverse=True
        )
        key_weights = np.bincount(key_of_row, weights)
        _, group_starts = np.unique(keys >> LABEL_BITS, return_index=True)
        majority_weights = np.maximum.reduceat(key_weights, group_starts)
        return round(float(majority_weights.sum() / weights.sum()), SCORE_DECIMALS)
