"""What each outer fold measures, and the estimates that the folds give together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featwalk._data.targets.base import CONCORDANCE
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError
from featwalk.assessment._intervals import (
    LEAD_WIDENING,
    RANK_CORRELATION,
    RANK_WIDENING,
    WIDENING,
    Estimate,
    Tail,
    few_rows_decide,
)
from featwalk.assessment._nested_cv import NestedCV
from featwalk.assessment._result import ScoreInterval, ScoreTable, Subset

# The subsets that every fold scores: its selection, cut or filled to the size and the cost of the
# final one, and the baselines.
SELECTION = "selection"
ALL_COLUMNS = "all"
RANKING = "ranking"  # As many columns as the selection has, by mutual information.
NO_COLUMNS = "none"
INCLUDED = "included"  # Only if the selector has columns that it must keep.
CURRENT = "current"  # Only if it has a list in production.
RAW = "raw"  # The table before any construction, if there is one.
LAST_VALUE = "last"  # No subset, but a forecast's baseline: the target repeats its last value.

USERS_METRIC = "score"  # The key of `scoring` among the metrics, and the name of a user's scorer.
WORST_SCORES = {"AUC": 0.0, "accuracy": 0.0, CONCORDANCE: 0.0, RANK_CORRELATION: -1.0}
PERFECT_SCORE_DECIMALS = 6  # The perfect score is measured, and so carries rounding errors.
NOT_MEASURED = np.empty(0)


class Change(NamedTuple):
    """A change to the final selection, whose effect each fold measures by a refit."""

    removed: tuple[int, ...] = ()
    added: tuple[int, ...] = ()
    is_quick: bool = False  # The many additions get a lower effort, and so a baseline of their own.

    @classmethod
    def adding(cls, *columns: int) -> "Change":
        return cls(added=columns, is_quick=True)


UNCHANGED = Change()


@dataclass(frozen=True)
class FoldSelection:
    """What the selector chose on one fold's training set."""

    support: Mask
    seconds: float
    ran_out_of_time: bool = False
    best_so_far: Floats | None = None  # After each evaluation of a search, in a comparison.
    other_features: tuple[str, ...] = ()  # Kept, but not among those constructed from all the rows.


@dataclass(frozen=True)
class FoldResult:
    """One fold's selection, and the scores on its test set as `jackknife` values.

    A subset that the evaluation model fails on has no scores.
    """

    selection: FoldSelection
    rows: Indices  # Those that were predicted. On a tall table they are a sample of the test set.
    predictions: dict[str, Floats]  # Of the selection, all columns and the raw ones: (row, output).
    scores: dict[Subset, dict[str, Floats]]  # Then by metric.
    refit_scores: dict[Change, Floats]  # In the user's metric.
    warnings: list[Warning] = field(default_factory=list)


@dataclass(frozen=True)
class FoldResults:
    """The results of all the folds. An estimate uses the folds that measured it."""

    nested: NestedCV
    folds: list[FoldResult]

    @cached_property
    def baseline(self) -> str:
        """What the verdict compares the selection with: what the user has without featwalk."""
        return RAW if self.has(RAW) else ALL_COLUMNS

    def changes_nothing(self, support: Mask) -> bool:
        """Whether the selection is that baseline."""
        nested = self.nested
        if self.baseline == ALL_COLUMNS or nested.constructed is None:
            return bool(support[nested.usable].all())
        return np.array_equal(support, nested.constructed.raw_among_columns)  # type: ignore[arg-type]

    def jackknife_values(self, subset: Subset, metric: str = USERS_METRIC) -> list[Floats]:
        return [fold.scores.get(subset, {}).get(metric, NOT_MEASURED) for fold in self.folds]

    def estimate(self, by_fold: Sequence[Floats]) -> Estimate:
        outer = self.nested.outer
        return Estimate.of(by_fold, outer.tests_per_row, may_drift=outer.is_ordered)

    def paired(self, first: Sequence[Floats], second: Sequence[Floats]) -> Estimate:
        """The first score less the second. Pairing their parts makes the error far smaller."""
        pairs = zip(first, second, strict=True)
        return self.estimate([one - other for one, other in pairs if len(one) and len(other)])

    def score(self, subset: Subset, metric: str = USERS_METRIC) -> Estimate:
        return self.estimate(self.jackknife_values(subset, metric))

    def has(self, subset: Subset) -> bool:
        """Whether any fold scored it."""
        return not math.isnan(self.score(subset).mean)

    def lead(self, subset: Subset, over: Subset, metric: str = USERS_METRIC) -> Estimate:
        return self.paired(
            self.jackknife_values(subset, metric), self.jackknife_values(over, metric)
        )

    def refit_values(self, change: Change) -> list[Floats]:
        return [fold.refit_scores.get(change, NOT_MEASURED) for fold in self.folds]

    def loss_from(self, change: Change) -> Estimate:
        """How much worse the final selection scores with this change."""
        unchanged = Change(is_quick=change.is_quick)
        return self.paired(self.refit_values(unchanged), self.refit_values(change))

    def difference(self, subset: Subset, over: Subset = ALL_COLUMNS) -> ScoreInterval:
        """`lead`, with its paired 95% confidence interval. It has none where a score has none."""
        lead = self.lead(subset, over)
        if self.tail.rules_out_interval(self.nested.model.metric_name):
            return ScoreInterval(lead.mean, math.nan, math.nan)
        below, above = (lead.margin(widening=each) for each in self.widenings(over))
        return ScoreInterval(lead.mean, lead.mean - below, lead.mean + above)

    def widenings(self, over: Subset) -> tuple[float, float]:
        """The factors on the margin of a lead over this baseline: below it, and above it."""
        # A test set had no part in the selection, and the last value is not learned.
        if self.nested.outer.is_test_set or over == LAST_VALUE:
            return WIDENING, WIDENING
        # Of two selections, either may be the one that chance has favoured. And a fold's fewer
        # rows find fewer of the features that all the rows do.
        return LEAD_WIDENING, LEAD_WIDENING if over in (CURRENT, RAW) else WIDENING

    def predictions(self, subset: str) -> dict[int, tuple[Indices, Floats]]:
        """By the number of each fold that has them: the rows, and their predictions."""
        return {
            number: (fold.rows, fold.predictions[subset])
            for number, fold in enumerate(self.folds)
            if len(fold.predictions.get(subset, ()))
        }

    @cached_property
    def chosen(self) -> Mask:
        """Each fold's own selection, as (fold, column). Beside a test set there is none."""
        if self.nested.outer.is_test_set:
            return np.empty((0, self.nested.data.table.n_columns), bool)
        return np.array([fold.selection.support for fold in self.folds])

    @property
    def stability(self) -> float:
        """Over the usable columns, and any others that a fold constructed and kept."""
        if len(self.chosen) < 2:
            return math.nan
        by_fold = [fold.selection.other_features for fold in self.folds]
        others = sorted(set().union(*by_fold))
        has_others = np.array([np.isin(others, names) for names in by_fold])
        return nogueira_stability(np.hstack([self.chosen[:, self.nested.usable], has_others]))

    @cached_property
    def few_rows_decide(self) -> bool:
        """Among the rows that give the scores. A test set may hold few of a rare class."""
        data, outer = self.nested.data, self.nested.outer
        if outer.is_test_set:
            one_column = data.table.take_columns(np.arange(data.table.n_columns) == 0)
            data = replace(data, table=one_column).take(outer.folds[0].test)
        return few_rows_decide(data)

    @cached_property
    def tail(self) -> Tail:
        predictions = list(self.predictions(SELECTION).values())
        return Tail.of(self.nested.data, predictions if self._has_rank_correlation else [])

    def interval(self, subset: Subset, metric: str = USERS_METRIC) -> ScoreInterval:
        """A score with its 95% confidence interval, whose ends are NaN if the tail allows none."""
        model = self.nested.model
        name, best = metric, 1.0
        if metric == USERS_METRIC:
            name, best = model.metric_name, round(model.scale.perfect, PERFECT_SCORE_DECIMALS)
        if name == USERS_METRIC:  # The best score of a user's own scorer is unknown.
            best = math.inf
        estimate = self.score(subset, metric)
        if self.tail.rules_out_interval(name):
            return ScoreInterval(estimate.mean, np.nan, np.nan)
        if name == RANK_CORRELATION:
            estimate = estimate._replace(standard_error=RANK_WIDENING * estimate.standard_error)
        worst = WORST_SCORES.get(name, -math.inf)
        ends = estimate.interval(
            worst, best, self.nested.outer.training_share, self.tail.widening(name)
        )
        return ScoreInterval(estimate.mean, *ends)

    def score_table(self, subsets: Sequence[Subset] | None = None) -> ScoreTable:
        """The scores by the user's metric and the familiar ones; by default, of the baselines."""
        nested = self.nested
        users_metric = nested.model.metric_name
        if math.isnan(self.score(SELECTION).mean):
            raise InputError(
                f"{users_metric} is undefined on every test set, as AUC is on one without "
                "positives. Use fewer folds or another scoring."
            )
        if subsets is None:
            raw, last = ([each] * self.has(each) for each in (RAW, LAST_VALUE))
            subsets = [
                SELECTION,
                *raw,
                ALL_COLUMNS,
                RANKING,
                NO_COLUMNS,
                *last,
                *stated_lists(nested),
            ]
        familiar = nested.data.target.familiar_metrics
        if self._has_rank_correlation and self.few_rows_decide:
            familiar = [*familiar, RANK_CORRELATION]
        metrics = {users_metric: USERS_METRIC} | {
            name: name
            for name in familiar
            if users_metric not in (name, name.lower(), f"roc_{name.lower()}")
        }
        return {
            name: {subset: self.interval(subset, metric) for subset in subsets}
            for name, metric in metrics.items()
        }

    @property
    def _has_rank_correlation(self) -> bool:
        """Only a numeric target has one."""
        return any(map(len, self.jackknife_values(SELECTION, RANK_CORRELATION)))


def stated_lists(nested: NestedCV) -> dict[str, Mask]:
    """The baselines that the selector's settings name."""
    lists = {INCLUDED: nested.included, CURRENT: nested.current}
    return {name: columns for name, columns in lists.items() if columns.any()}


def nogueira_stability(chosen: Mask) -> float:
    """1 if all the folds agree, and 0 by chance. ``chosen`` is (fold, column).

    It is Definition 4 of Nogueira et al. 2018.
    """
    if len(chosen) < 2:
        return math.nan
    share = chosen.mean()
    if share in (0, 1):
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))
