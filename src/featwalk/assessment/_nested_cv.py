"""The setup of a nested cross-validation: the outer folds, the selector and the model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from featwalk._data.dataset import Dataset
from featwalk._data.folds import (
    DEFAULT_FOLDS,
    Fold,
    block_folds,
    checked_folds,
    is_count,
    looks_ahead,
    make_folds,
    reusable_cv,
    shuffles,
    stratified_folds,
)
from featwalk._data.prices import Prices
from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._plan.copies import has_many_copies
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, check_count
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._construction import Constructed
from featwalk.assessment._evaluation_model import EvaluationModel
from featwalk.assessment._last_value import LastValue
from featwalk.extend._protocols import ScoringConfig
from featwalk.selectors import SubsetSelector
from featwalk.selectors._foreign import as_selector
from featwalk.selectors._interface import Selection, SelectorSettings
from featwalk.selectors._review import current_columns

DEFAULT_MODEL = "forest"  # It evaluates a selector that fits no model of its own.
N_PARTS = 40  # Over all the folds. The standard error comes from the spread of their scores.
PARTS_STREAM = 4  # Joined to the seed, so that these random draws differ from all others.
MIN_ROWS_PER_INNER_FOLD = 20
MAX_SHARED_FOLDS = 10  # More, as of leave-one-out, would cost too much if nested.
HELD_OUT_ROWS = {
    "rows": "random rows",
    "groups": "rows of other groups",
    "later": "later rows",
    "later groups": "later rows of other groups",
    "blocks": "rows in contiguous blocks",
}


@dataclass(frozen=True)
class NestedCV:
    """All that a fold needs, so that it can run in another process or on a cluster."""

    selector: Any  # As the user gave it, but seeded. Only copies of it are fitted.
    outer: "OuterFolds"
    model: EvaluationModel
    left_out: Mask  # By the plan, as identifiers are. The selector may not keep them.
    usable: Mask  # What "all columns" means: those neither left out nor excluded.
    included: Mask  # Those that are in every subset.
    leaders: Indices  # Columns with one leader are kept or dropped together.
    current: Mask  # The selector's list in production. Empty if it has none.
    prices: Prices | None
    constructed: Constructed | None = None  # If a search or the user's pipeline made the table.
    # If the rows to train on have chosen already: by a search for features, or beside a test set.
    made_selection: Selection | None = None
    last_value: LastValue | None = None  # If the rows are a series.
    n_threads: int = 1  # For the fits within one fold.
    # A comparison of searches records each one's best score so far, and skips its last check.
    is_comparison: bool = False

    @classmethod
    def of(
        cls,
        selector: Any,
        data: Dataset,
        *,
        scoring: Any,
        cv: Any,
        seed: int,
        left_out: Mask,
        estimator: Any = None,
        constructed: Constructed | None = None,
    ) -> "NestedCV":
        """Make the outer folds and prepare the evaluation model."""
        outer = OuterFolds.of(data, cv, seed)
        config = ScoringConfig(
            scoring=scoring,
            folds=outer.folds,
            folds_requested=outer.is_ordered or data.groups is not None or has_many_copies(data),
            seed=seed,
        )
        model = EvaluationModel.of(evaluation_objective(selector, estimator), data, config)
        return cls._with_model(selector, outer, model, left_out, constructed)

    @classmethod
    def _with_model(
        cls,
        selector: Any,
        outer: "OuterFolds",
        model: EvaluationModel,
        left_out: Mask,
        constructed: Constructed | None,
    ) -> "NestedCV":
        table = model.data.table
        units = constructed.units if constructed else as_selector(selector)._units(table)
        usable = ~(units.is_excluded | left_out)
        current, prices = np.zeros(table.n_columns, bool), None
        if isinstance(selector, SubsetSelector):
            prices = Prices.read(table, selector.costs, selector.sources)
            if selector.current is not None:
                current, _ = current_columns(selector.current, table)
        included, leaders = units.is_included, units.leader
        made = constructed.selection if constructed else None
        return cls(
            selector,
            outer,
            model,
            left_out,
            usable,
            included,
            leaders,
            current,
            prices,
            constructed,
            made,
        )

    @property
    def data(self) -> Dataset:
        return self.model.data

    @property
    def folds_share_columns(self) -> bool:
        """If not, each fold constructs its own, and so must run as a whole in one place."""
        return self.constructed is None or self.outer.is_test_set

    def raw(self) -> tuple[EvaluationModel, Mask]:
        """The raw columns, and the model that has them.

        If they are among the constructed ones, they have had the same scaling or imputation.
        """
        assert self.constructed is not None
        if (columns := self.constructed.raw_among_columns) is not None:
            return self.model, columns
        return self._model_on(self.constructed.construction.raw), self.constructed.usable_raw

    def for_fold(self, number: int, progress: Progress | None = None) -> "NestedCV":
        """The same, but with any constructed columns made from the fold's training set alone."""
        if self.folds_share_columns or self.constructed is None:
            return self
        own = self.constructed.construction.fit(self.data, self.outer.folds[number].train, progress)
        model = self._model_on(own.table)
        nested = self._with_model(self.selector, self.outer, model, own.left_out, own)
        return replace(nested, last_value=self.last_value)

    def model_for_evidence(self, number: int) -> EvaluationModel:
        """It has the final columns, with their lookups learned from the fold's training set."""
        if self.folds_share_columns or self.constructed is None:
            return self.model
        return self._model_on(self.constructed.relearned(self.data, self.outer.folds[number].train))

    def without_checkpoints(self) -> "NestedCV":
        """For a cluster. The folder is on this machine, so there only whole folds are kept."""

        def without(selector: Any) -> Any:
            keeps_journal = settings_of(selector).keeps_journal
            return (
                unfitted_copy(selector).set_params(checkpoint=None) if keeps_journal else selector
            )

        if constructed := self.constructed:
            construction = constructed.construction.with_searches(without)
            constructed = replace(constructed, construction=construction)
        return replace(self, selector=without(self.selector), constructed=constructed)

    def _model_on(self, table: Table) -> EvaluationModel:
        return self.model.on(replace(self.data, table=table))


@dataclass(frozen=True)
class OuterFolds:
    """The outer folds, and the parts of each test set whose scores give a standard error."""

    folds: list[Fold]
    are_shuffled: bool
    is_ordered: bool  # Whether neighbouring rows belong together, as in time.
    tests_per_row: float  # The mean over the rows that are tested; above 1 for repeated folds.
    seed: int
    # If the one fold is a large table's test set: which rows those are, and that table's length.
    held_out: str = ""
    n_table_rows: int = 0

    @classmethod
    def of(cls, data: Dataset, cv: Any, seed: int) -> "OuterFolds":
        """A number of folds shuffles independent rows, since files often come sorted."""
        are_shuffled = False
        if is_count(cv):
            n_folds = DEFAULT_FOLDS if cv is None else cv
            check_count("cv", n_folds, 2)
            if data.groups is not None and data.times is None:
                folds = make_folds(data, max(2, min(n_folds, len(np.unique(data.groups)))), seed)
            elif data.times is not None:
                folds = make_folds(data, n_folds, seed)
            elif data.is_ordered:
                folds = checked_folds(data, block_folds(data, n_folds))
            else:
                folds, are_shuffled = stratified_folds(data, n_folds, seed), True
        else:
            folds = make_folds(data, cv, seed)
        is_ordered = not are_shuffled and (data.is_ordered or looks_ahead(folds))
        tested = np.concatenate([fold.test for fold in folds])
        return cls(
            folds=folds,
            are_shuffled=are_shuffled,
            is_ordered=is_ordered,
            tests_per_row=len(tested) / len(np.unique(tested)),
            seed=seed,
        )

    def as_test_set(self, kind: str, n_table_rows: int) -> "OuterFolds":
        return replace(self, held_out=HELD_OUT_ROWS[kind], n_table_rows=n_table_rows)

    @property
    def is_test_set(self) -> bool:
        """If so the final selection never saw the tested rows, and is scored as it is."""
        return bool(self.held_out)

    @property
    def look_ahead(self) -> bool:
        return looks_ahead(self.folds)

    @cached_property
    def training_share(self) -> float:
        """The mean share of the rows that a fold trains on. A test set's score claims no more."""
        if self.is_test_set:
            return 1.0
        used = np.concatenate([rows for fold in self.folds for rows in (fold.train, fold.test)])
        n_trained = np.mean([len(np.unique(fold.train)) for fold in self.folds])
        return float(n_trained / len(np.unique(used)))

    def parts(self, data: Dataset, fold: int) -> Indices:
        """Cut a fold's test set into parts. Return a part's number for every row of the table.

        A group stays whole, and ordered rows stay with their neighbours, so that the parts are
        close to independent. Rows that the fold does not test get 0.
        """
        test = self.folds[fold].test
        _, block = np.unique(data.blocks[test], return_inverse=True)
        n_blocks = int(block.max()) + 1
        if not self.is_ordered:
            rng = np.random.default_rng([self.seed, PARTS_STREAM, fold])
            block = rng.permutation(n_blocks)[block]
        n_parts = min(n_blocks, math.ceil(N_PARTS / len(self.folds)))
        part = np.zeros(data.n_rows, np.intp)
        part[test] = block * n_parts // n_blocks
        return part

    def describe(self, data: Dataset) -> str:
        n_folds = len(self.folds)
        if self.is_test_set:
            return f"a test set of {len(self.folds[0].test):,} {self.held_out}"
        if self.look_ahead:
            return f"{n_folds} folds in time order"
        if data.groups is not None:
            return f"{n_folds} grouped folds"
        if self.is_ordered:
            return f"{n_folds} folds in row order"
        if self.are_shuffled:
            return f"{n_folds} shuffled folds"
        return f"{n_folds} folds"


def outer_cv(cv: Any, selectors_cv: Any, data: Dataset) -> Any:
    """``cv``, unless it is only a number and the selector says how to split the rows."""
    if not is_count(cv):
        return reusable_cv(cv)
    n_folds = DEFAULT_FOLDS if cv is None else cv
    check_count("cv", n_folds, 2)
    return folds_like(selectors_cv, data, n_folds) or cv


def folds_like(cv: Any, data: Dataset, n_folds: int | None = None) -> Any:
    """A ``cv`` for the other level of the nesting, or None if that has nothing to learn from it.

    Shuffled folds know nothing of the rows, and the user's groups and times reach both levels.
    """
    n_folds = n_folds or min(DEFAULT_FOLDS, max(2, data.n_rows // MIN_ROWS_PER_INNER_FOLD))
    if isinstance(cv, TimeSeriesSplit):
        return TimeSeriesSplit(n_folds, gap=cv.gap)
    if is_count(cv) or shuffles(cv) or data.groups is not None or data.times is not None:
        return None
    if type(cv) in (KFold, StratifiedKFold):
        return type(cv)(n_folds)
    folds = make_folds(data, cv, seed=0)
    if looks_ahead(folds):
        gap = min(fold.test.min() - fold.train.max() - 1 for fold in folds)
        return TimeSeriesSplit(n_folds, gap=int(min(gap, data.n_rows // (4 * (n_folds + 1)))))
    return cv if 1 < len(folds) <= MAX_SHARED_FOLDS else None


def settings_of(selector: Any) -> SelectorSettings:
    return as_selector(selector)._settings()


def evaluation_objective(selector: Any, estimator: Any = None) -> Any:
    """What to evaluate with: ``estimator``, else the selector's own model, else the default."""
    settings = settings_of(selector)
    choices = (estimator, settings.estimator, settings.model_objective, DEFAULT_MODEL)
    return next(choice for choice in choices if choice is not None)


def select(
    selector: Any,
    data: Dataset,
    *,
    left_out: Mask | None = None,
    progress: Progress | None = None,
    with_last_check: bool = True,
    is_in_fold: bool = False,
) -> Selection:
    """Run a fresh copy of the selector, which itself is not changed."""
    if data.target.is_constant():
        raise InputError("The target has only one value in the training set of a fold.")
    fresh = unfitted_copy(selector)
    if not with_last_check:
        fresh._checks_answer = False
    if is_in_fold:
        fresh._is_in_fold = True
    selection = as_selector(fresh)._select(data, left_out=left_out, progress=progress)
    selection.raise_if_interrupted()
    return selection
