"""Order the columns into stages: nested subsets of rising cost, one of them the selector's."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.prices import Prices
from featwalk._data.targets.base import ALL_ROWS
from featwalk._data.targets.calibration import null_log_loss
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._model import FitRequest, Model, pooled_log_losses
from featwalk.extend._trial import Status
from featwalk.searches import BestRanking, Guided

GROWTH = 1.4  # A stage costs at least this many times as much as the one before.
MAX_STAGES_OVER_BUDGET = 4
# Most rows stop early, so the first steps are chosen by forward selection, each among a few.
N_FORWARD_STEPS = 5
N_FORWARD_CANDIDATES = 6
FORWARD_EFFORT = 0.15
FORWARD_ROWS = 250  # Test rows outside the commonest class that are enough for it.
MIN_FOLDS = 2


@dataclass(frozen=True)
class Ranking:
    """What a selector's search found."""

    included: Mask
    selected: Mask
    order: Indices  # The columns that were on offer, from the most useful down.
    # Its elimination path, as scored on rows that were held out from the ranking. It may be empty.
    path: list[Mask]
    path_scores: Floats
    has_signal: bool

    @classmethod
    def search(cls, selector: Any, data: Dataset, left_out: Mask, prices: Prices) -> Self:
        """Fit the selector, which holds the budget as its limit."""
        ranker, priority = selector, _fit_for_priority(selector, data, left_out)
        _, included, excluded = selector._units(data.table)
        dearest = prices.to_add(included)[~(excluded | left_out)].max(initial=0)
        limit = selector.max_features if selector.max_cost is None else selector.max_cost
        if limit is not None and prices.of(included) + dearest > limit:
            # It passed over what no fixed subset can afford, but some rows can.
            ranker = copy(selector)
            ranker.max_cost = ranker.max_features = None
            ranker.random_state = selector.seed_
            ranker.search = Guided(start=BestRanking(rivals=False), improve=[])
            priority = _fit_for_priority(ranker, data, left_out)
        order = np.argsort(-priority, kind="stable")
        names = data.table.column_names()
        is_offered = np.isfinite(priority) | selector.support_ | ranker.support_
        return cls(
            included=included,
            selected=selector.support_,
            order=order[is_offered[order]],
            path=[np.isin(names, columns) for columns in ranker.cv_results_["columns"]],
            path_scores=ranker.cv_results_["score"],
            has_signal=ranker.stop_reason_ != "no_signal",
        )

    @property
    def useful(self) -> Mask:
        """The columns beyond which the held-out score gets no better."""
        return self.selected | (self.path[self.path_scores.argmax()] if self.path else False)

    def room_to_gain(self, prices: Prices, budget: float) -> float:
        """The share of the held-out loss that columns beyond the budget remove, or 1 if unknown."""
        within = self.path_scores[[prices.of(subset) <= budget for subset in self.path]]
        return float(1 - self.path_scores.max() / within.max()) if within.any() else 1.0


def _fit_for_priority(selector: Any, data: Dataset, left_out: Mask) -> Floats:
    """Fit it, and return its ranking of all the columns, which only its progress reports hold."""
    priority = np.full(data.table.n_columns, -np.inf)
    show = selector._verbose_progress()

    def record(status: Status, n_evals: int) -> None:
        if status.curve is not None:
            priority[:] = status.curve["priority"]
        if show is not None:
            show(status, n_evals)

    selector._fit_dataset(data, left_out, record)
    if selector.stop_reason_ == "interrupted":
        raise KeyboardInterrupt
    return priority


def enough_folds(data: Dataset, folds: list[Fold], n_rows: int) -> list[Fold]:
    """The last few, which test so many rows outside the commonest class.

    In time order the last folds learn from the most rows.
    """
    totals = np.cumsum([data.target.n_informative_rows(fold.test) for fold in reversed(folds)])
    return folds[-max(MIN_FOLDS, int(np.searchsorted(totals, n_rows)) + 1) :]


def choose_stages(
    ranking: Ranking,
    prices: Prices,
    budget: float | None,
    data: Dataset,
    model: Model,
    folds: list[Fold],
) -> list[Mask]:
    """The subsets, in order. Without a budget, the last holds all the columns on offer."""
    folds = enough_folds(data, folds, FORWARD_ROWS)
    below = _spaced(_within_selection(ranking, prices, data, model, folds), prices, -1)
    cost = prices.of(ranking.selected)
    stages = [*(each for each in below if prices.of(each) < cost), ranking.selected]

    steps = _steps(ranking.selected, ranking.order, ranking.useful, prices)
    limit = cost if budget is None else budget
    useful_cost = prices.of(ranking.useful)
    n_over_budget = 0
    for subset in _spaced(steps, prices, cost):
        stages.append(subset)
        n_over_budget += prices.of(subset) > limit
        is_past_useful = prices.of(subset) >= useful_cost
        if n_over_budget == MAX_STAGES_OVER_BUDGET or (n_over_budget and is_past_useful):
            break
    if budget is None:
        everything = ranking.selected.copy()
        everything[ranking.order] = True
        if (whole_cost := prices.of(everything)) > cost:
            stages = [each for each in stages if prices.of(each) <= max(cost, whole_cost / GROWTH)]
            stages.append(everything)
    return stages


def _with_column(subset: Mask, column: int | None, wanted: Mask, prices: Prices) -> Mask:
    """Add the column, and those of the ``wanted`` ones that then cost nothing more."""
    subset = subset.copy()
    if column is not None:
        subset[column] = True
    return np.asarray(subset | (wanted & (prices.to_add(subset) == 0)))


def _steps(subset: Mask, order: Indices, wanted: Mask, prices: Prices) -> Iterator[Mask]:
    for column in order.tolist():
        if not subset[column]:
            subset = _with_column(subset, column, wanted, prices)
            yield subset


def _spaced(steps: Iterator[Mask], prices: Prices, last_cost: float) -> Iterator[Mask]:
    """Thin the steps out, since each stage needs a model. The last step stays.

    So does one before a costly purchase, where rows have most to save by stopping.
    """
    subset = next(steps, None)
    while subset is not None:
        following = next(steps, None)
        cost = prices.of(subset)
        next_cost = math.inf if following is None else prices.of(following)
        is_spaced = cost >= GROWTH * last_cost or next_cost >= GROWTH * cost
        if is_spaced and last_cost < cost < next_cost:
            last_cost = cost
            yield subset
        subset = following


def _within_selection(
    ranking: Ranking, prices: Prices, data: Dataset, model: Model, folds: list[Fold]
) -> Iterator[Mask]:
    """Steps from the included and free columns up to the selected ones."""

    def loss_of(subset: Mask) -> float:
        if not subset.any():
            return null_log_loss(data.target, ALL_ROWS, data.weights)
        tests = [model.fit(FitRequest(subset, fold, FORWARD_EFFORT)).test for fold in folds]
        weights = np.concatenate([test.weights for test in tests])
        return float(np.average(pooled_log_losses(tests, variant=0), weights=weights))

    selected = ranking.selected
    order = ranking.order[selected[ranking.order]]
    subset = _with_column(ranking.included, None, selected, prices)
    if subset.any():
        yield subset
    loss = loss_of(subset)
    for _ in range(N_FORWARD_STEPS):
        wider = (_with_column(subset, each, selected, prices) for each in order if not subset[each])
        candidates = list(islice(_distinct(wider), N_FORWARD_CANDIDATES))
        if len(candidates) < 2:
            break
        losses = np.array([loss_of(each) for each in candidates])
        added_costs = np.array([prices.of(each) for each in candidates]) - prices.of(subset)
        best = np.argmax((loss - losses) / added_costs)
        subset, loss = candidates[best], losses[best]
        yield subset
    yield from _steps(subset, order, selected, prices)


def _distinct(subsets: Iterator[Mask]) -> Iterator[Mask]:
    """Each column of a source leads to the same subset."""
    seen = set()
    for subset in subsets:
        if subset.tobytes() not in seen:
            seen.add(subset.tobytes())
            yield subset
