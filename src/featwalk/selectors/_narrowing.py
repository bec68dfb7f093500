"""Narrow a selector to the columns that did well on a first sample, and take its result back.

The second fit sees only those columns. Its settings and its results are translated, so that the
user meets only the columns of their own table.
"""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from featwalk._data.limits import REVIEW_LIMITS
from featwalk._data.targets.classes import rows_per_rare_class
from featwalk._engine.history import Masks
from featwalk._plan import Plan
from featwalk._stats.association import partners
from featwalk._utils.arrays import Mask
from featwalk._utils.deadline import Deadline
from featwalk._utils.estimators import unfitted_copy
from featwalk.objectives import Forest
from featwalk.objectives._estimator.column_settings import BoundSettings
from featwalk.objectives._estimator.parts import Given
from featwalk.objectives._forest.model import STANDARD_TREES
from featwalk.objectives._row_sample import MAX_ROWS
from featwalk.searches import Guided

# Columns that get a second look besides those kept. There are at least as many.
MIN_RUNNERS_UP = 20
MAX_PARTNERS = 10  # Besides those: columns that seem to act together with one of them.
# These give an account of every column or evaluation, which a fit to some of them could not.
OF_ALL_COLUMNS = ("tolerance", "current", "costs", "sources", "max_evals", *REVIEW_LIMITS)
# A rare class may have no more rows to give, and with the usual number of trees a weak column's
# gain on so few is lost in the forest's own noise. On few columns, more trees are affordable.
TREES_FOR_RARE_CLASSES = 300
# Otherwise a weak column shows only if each tree learns from more rows. It gets up to so many
# cells, and so many times its usual rows, and a full score has that many times fewer trees.
FOREST_CELLS = 6_000_000
MAX_FOREST_GROWTH = 3


def _shortlist_size(n_kept: int) -> int:
    return n_kept + max(n_kept, MIN_RUNNERS_UP)


@dataclass(frozen=True)
class SubsetNarrowing:
    """Of a `SubsetSelector`. Its time limit starts when this is made, and covers both fits."""

    selector: Any
    deadline: Deadline = field(default_factory=Deadline)

    @classmethod
    def of(cls, selector: Any) -> Self | None:
        """Only the guided search ranks the columns that it drops."""
        is_guided = isinstance(selector.search, Guided) or selector.search == "guided"
        if not is_guided or any(getattr(selector, name) is not None for name in OF_ALL_COLUMNS):
            return None
        is_limited = isinstance(selector.max_time, int | float)
        return cls(selector, Deadline(selector.max_time if is_limited else None))

    def shortlist(self, first: Plan) -> Mask | None:
        """The kept columns, the last to be eliminated, and the partners of both.

        It is None if the search was cut short, and without a signal too: the rows that made the
        list would flatter it into one.
        """
        selector = self.selector
        if selector.stop_reason_ in ("interrupted", "max_time", "no_signal"):
            return None
        table = first.data.table
        path = selector.cv_results_
        is_enough = path["size"] >= _shortlist_size(int(selector.support_.sum()))
        units = selector._units(table)
        usable = ~first.left_out & ~units.is_excluded
        if not is_enough.any():
            return np.asarray(usable)
        best = np.isin(table.column_names(), path["columns"][is_enough.argmax()])
        kept = selector.support_
        found = partners(first.data, np.r_[np.flatnonzero(kept), np.flatnonzero(best & ~kept)])
        found = found[usable[found]][:MAX_PARTNERS]
        with_their_groups = np.isin(units.leader, units.leader[found]) & usable
        return np.asarray(best | kept | with_their_groups)

    def narrowed(self, first: Plan, columns: Mask, offered: Mask) -> Any:
        """A selector for a table of these columns. Those not offered tell the groups or time."""
        table = first.data.table
        narrow = _with_columns(self.selector, first, columns)
        units = self.selector._units(table)
        narrow.include = units.is_included[columns]
        narrow.exclude = ~offered[columns]
        leader = np.where(offered & ~units.is_included, units.leader, -1)[columns]
        groups = [np.flatnonzero(leader == each) for each in np.unique(leader[leader >= 0])]
        narrow.feature_groups = [
            np.isin(np.arange(len(leader)), group) for group in groups if len(group) > 1
        ]
        if narrow._estimator() is narrow.objective:
            narrow.objective = _model_for(narrow.objective, first, columns)
        elif narrow.objective == "forest":
            narrow.objective = _stronger_forest(first, int(offered.sum()))
        if narrow.max_time is not None:
            narrow.max_time = self.deadline.seconds_left
        return narrow

    def adopt(self, narrow: Any, columns: Mask) -> bool:
        """Take its result, unless it was cut short: the first is then the better one."""
        selector = self.selector
        if narrow.stop_reason_ in ("interrupted", "max_time"):
            selector.stop_reason_ = narrow.stop_reason_
            return False
        for name in ("score_", "n_evals_", "stop_reason_", "cv_results_", "episodes_", "_metric"):
            setattr(selector, name, getattr(narrow, name))
        if "stopped_at" in narrow.episodes_:
            places = np.nan_to_num(narrow.episodes_["stopped_at"], nan=-1).astype(int)
            selector.episodes_["stopped_at"] = np.append(np.flatnonzero(columns), -1)[places]
        selector.support_ = _widened(narrow.support_, columns)
        selector.front_ = narrow.front_ | {
            "subset": Masks(_widened(narrow.front_["subset"][:], columns))
        }
        selector._history = narrow._history.widened(columns)
        selector._fits = narrow._fits.widened(columns)
        selector._n_recalled += narrow._n_recalled
        return True


@dataclass(frozen=True)
class RankNarrowing:
    """Of a `RankSelector`."""

    selector: Any

    def shortlist(self, first: Plan) -> Mask:
        size = _shortlist_size(int(self.selector.support_.sum()))
        return np.asarray((self.selector.ranking_ <= size) & ~first.left_out)

    def narrowed(self, first: Plan, columns: Mask, offered: Mask) -> Any:
        narrow = _with_columns(self.selector, first, columns)
        if narrow.k != "auto":  # It may be a share of all the columns.
            narrow.k = int(self.selector.support_.sum())
        if (estimator := narrow._estimator()) is not None:
            narrow.ranking = copy(narrow.ranking)
            narrow.ranking.estimator = _model_for(estimator, first, columns)
        return narrow

    def adopt(self, narrow: Any, columns: Mask) -> bool:
        """The other columns follow in their first order, with no higher score than any of these."""
        selector = self.selector
        n_offered = len(narrow.ranking_) - len(narrow.data_summary_["left_out"])
        is_ranked = narrow.ranking_ <= n_offered
        places = np.flatnonzero(columns)[is_ranked]
        order = selector.ranking_ + len(columns)
        order[places] = narrow.ranking_[is_ranked]
        selector.ranking_ = 1 + np.argsort(np.argsort(order))
        selector.scores_ = np.minimum(selector.scores_, narrow.scores_[is_ranked].min())
        selector.scores_[places] = narrow.scores_[is_ranked]
        selector.support_ = _widened(narrow.support_, columns)
        return True


def _stronger_forest(first: Plan, n_columns: int) -> Forest:
    target = first.data.target
    if target.is_categorical and rows_per_rare_class(target.strata) is not None:
        return Forest(n_trees=TREES_FOR_RARE_CLASSES)
    growth = float(np.clip(FOREST_CELLS / (n_columns * MAX_ROWS), 1, MAX_FOREST_GROWTH))
    return Forest(round(STANDARD_TREES / growth), max_rows=round(growth * MAX_ROWS))


def _with_columns(selector: Any, first: Plan, columns: Mask) -> Any:
    """A copy with the settings that all selectors have, and the first sample's task."""
    table = first.data.table
    narrow = copy(selector)
    narrow.task = first.data.task
    for name in ("categorical_features", "keep_identifiers"):
        value = getattr(selector, name)
        if np.iterable(value) and not isinstance(value, str):
            setattr(narrow, name, table.mask(value, name)[columns])
    return narrow


def _model_for(estimator: Any, first: Plan, columns: Mask) -> Any:
    """A copy of the user's model, whose settings that refer to columns suit the narrow table."""
    model = unfitted_copy(estimator)
    data = first.data
    whole, narrow = (
        Given(table.source, data.y, table.column_names().tolist())
        for table in (data.table, data.table.take_columns(columns))
    )
    BoundSettings.of(model, whole, {}).follow(model, narrow, {})
    return model


def _widened(masks: Any, columns: Mask) -> Any:
    wide = np.zeros((*masks.shape[:-1], len(columns)), bool)
    wide[..., columns] = masks
    return wide
