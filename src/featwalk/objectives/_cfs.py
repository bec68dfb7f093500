"""Correlation-based feature selection (Hall 2000)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError, check_flag, check_half_life, check_option
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import ScoringConfig
from featwalk._core.trial import Outcome, Trial
from featwalk._stats.correlation import Design, Terms, association, fading
from featwalk._stats.discrete import Discrete
from featwalk._stats.mdl import MISSING_OPTIONS, by_mdl
from featwalk._stats.stream import Stream
from featwalk.objectives._filters import common_ground, refuse_scoring

# Correlations are whole numbers of this unit, so their sums are exact in any order.
ONE = 2**30
NEGLIGIBLE = 1e-6
CACHED_PAIRS = 50_000_000


@dataclass(eq=False, repr=False)
class CFS(BaseEstimator):  # type: ignore[misc]
    """Favour columns that correlate with the target and not with each other. No model is fitted.

    The merit of k columns is ``k r_cf / sqrt(k + k (k - 1) r_ff)``, with the mean correlations of
    column and target, and of two columns. For classes a correlation is the symmetrical uncertainty
    of MDL-discretised columns, as in Weka. For a numeric target it is |Pearson's r|; unlike Weka's,
    that merit does not depend on the columns' units.

    Parameters
    ----------
    locally_predictive : bool, default=True
        After the search, add each column that correlates with the target at least as much as with
        any kept column, the strongest first. This is Weka's default.
    missing : {"spread", "separate"}, default="spread"
        For classes: share missing cells among the values, or make them a value of their own.
    half_life : float or None, default=None
        For a numeric target: a row counts half as much once this many rows have followed it.
    """

    locally_predictive: bool = True
    _: KW_ONLY
    missing: str = "spread"
    half_life: float | None = None

    def prepare(self, data: Dataset, config: ScoringConfig) -> "Merit":
        self._check(config.scoring)
        if data.target.is_categorical:
            if self.half_life is not None:
                raise InputError("CFS's half_life is for a numeric target. Set task='regression'.")
            discrete = by_mdl(data, self.missing)
            relevances = discrete.with_target().symmetrical_uncertainty
            return Merit(relevances, _Uncertainties(discrete), self.locally_predictive)
        faded = fading(self.half_life, data.n_rows)
        design, n_rows = Design.of_table(data, data.weights * faded), faded.sum()
        target = Design.of_target(data, design.weights)
        relevances = association(design.correlations(target), design.terms, target.terms, n_rows)
        return Merit(relevances, _Correlations(design, n_rows), self.locally_predictive)

    def _prepare_stream(self, stream: Stream) -> "Merit":
        correlations, terms = stream.between_terms()

        def with_column(index: int) -> Floats:
            places, own = terms.of_column(index)
            return _redundancies(correlations[:, places], terms, own, stream.n_rows)

        return Merit(stream.with_target(as_classes=False), with_column, self.locally_predictive)

    def _check(self, scoring: object) -> None:
        refuse_scoring("cfs", scoring)
        check_flag("locally_predictive", self.locally_predictive)
        check_option("missing", self.missing, MISSING_OPTIONS)
        check_half_life(self.half_life)


@dataclass(frozen=True)
class _Uncertainties:
    discrete: Discrete

    def __call__(self, index: int) -> Floats:
        """As in Weka, a pair that shares nothing counts as fully redundant: so does a lone bin."""
        shared = self.discrete.with_column(index).symmetrical_uncertainty
        return np.where(shared < NEGLIGIBLE, 1, shared)


@dataclass(frozen=True)
class _Correlations:
    design: Design
    n_rows: float

    def __call__(self, index: int) -> Floats:
        own, terms = self.design.column(index), self.design.terms
        return _redundancies(self.design.correlations(own), terms, own.terms, self.n_rows)


def _redundancies(correlations: Floats, terms: Terms, own: Terms, n_rows: float) -> Floats:
    """A constant column counts as fully redundant."""
    return np.where(
        terms.freedom * own.freedom > 0, association(correlations, terms, own, n_rows), 1
    )


class Merit:
    """A column's correlations with the others are measured only once a subset holds it."""

    scale = Scale(0.0, 1.0)
    metric_name = "CFS merit"
    is_noisy = False
    releases_gil = True

    def __init__(
        self, relevances: Floats, with_column: Callable[[int], Floats], locally_predictive: bool
    ) -> None:
        self.relevances = np.where(relevances < NEGLIGIBLE, 0, relevances)
        self._with_target = _in_units(self.relevances).astype(np.int64)
        self._with_column = with_column
        self._locally_predictive = locally_predictive
        self._row = lru_cache(max(1, CACHED_PAIRS // len(relevances)))(self._measure_row)

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return next(self.score_batch([trial], deadline))

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]:
        """A subset that is one column away from the batch's common ground takes constant time."""
        base = common_ground(trials)
        totals = self._totals(base, deadline)
        for trial in trials:
            differing = (trial.subset != base).nonzero()[0]
            own = totals if len(differing) <= 1 else self._totals(trial.subset, deadline)
            if own is None:
                yield Outcome(math.nan, abandoned=True)
                continue
            relevance, redundancy, shared = own
            if len(differing) == 1:
                column = differing[0]
                sign = 1 if trial.subset[column] else -1
                relevance += sign * self._with_target.item(column)
                redundancy += sign * 2 * shared.item(column) + ONE
            yield Outcome(relevance / math.sqrt(redundancy * ONE) if relevance else 0.0)

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        if not self._locally_predictive:
            return subset
        subset, rules = subset.copy(), problem.rules
        closest = np.zeros(len(subset), np.int32)
        for column in np.flatnonzero(subset).tolist():
            np.maximum(closest, self._row(column), out=closest)
        for column in np.argsort(-self._with_target, kind="stable").tolist():
            stands_out = max(closest[column], 1) <= self._with_target[column] and not subset[column]
            if not stands_out or not rules.candidates[rules.leader[column]]:
                continue
            unit = rules.leader == rules.leader[column]
            if rules.allows(rules.units(subset | unit)):
                subset |= unit
                for member in np.flatnonzero(unit).tolist():
                    np.maximum(closest, self._row(member), out=closest)
        return subset

    def _totals(
        self, subset: Mask, deadline: Deadline
    ) -> tuple[int, int, NDArray[np.int64]] | None:
        """Sums of correlations: with the target, within the subset, and of each column with it."""
        shared = np.zeros(len(subset), np.int64)
        for place, column in enumerate(np.flatnonzero(subset).tolist(), 1):
            if place % 100 == 0 and deadline.passed:
                return None
            shared += self._row(column)
        return int(self._with_target[subset].sum()), int(shared[subset].sum()), shared

    def _measure_row(self, column: int) -> NDArray[np.int32]:
        row = _in_units(self._with_column(column))
        row[column] = ONE
        return row


def _in_units(correlations: Floats) -> NDArray[np.int32]:
    """Through float32, as Weka stores them, which also hides the last digits' noise."""
    return np.rint(correlations.astype(np.float32) * ONE).astype(np.int32)
