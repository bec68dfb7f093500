"""Changes to a search's answer that no step of one column can make.

A source's fee may be earned only by several of its columns together, and saved only by dropping
them all. A column that a limit on correlation bars can come in only as its rivals go out. So under
those constraints, every search's answer is offered such trades before its last check.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._trial import Scored, Status, Steps

STAGE = "trade"
PROGRESS = 0.95
MAX_ROUNDS = 4
# By the cost of a fit: how many barred columns, and how many sources, are tried in a round.
N_RIVALS = {"low": 30, "medium": 15, "high": 5}
N_SOURCES = {"low": 12, "medium": 8, "high": 4}
N_FINALISTS = 3
SCREENING_EFFORT = 0.32
MIN_LEAD = 1.0  # In paired standard errors.
# With fewer rows for each kept column, the best of many exchanges is merely the luckiest.
MIN_ROWS_PER_COLUMN = 10
RESERVE = 4  # Evaluations that are left to the last check.


def after_trades(problem: Problem, subset: Mask) -> Steps[Mask]:
    """The subset, or a clearly better one."""
    rules = problem.rules
    if not (rules.has_sources or rules.collinearity):
        return subset
    importance = None
    for number in range(MAX_ROUNDS):
        has_offers = rules.has_sources or len(_barred(problem, subset))
        if not has_offers or problem.evals_left < RESERVE + N_FINALISTS + 3:
            break
        yield Status("trading", PROGRESS, subset)
        if importance is None:
            importance = yield from _importance(problem)
        trades = _Trades(problem, subset, importance)
        offers = distinct([*trades.of_sources(), *trades.of_rivals()], subset)
        finalists = yield from _screen(problem, subset, offers, replicate=2 * number)
        if not finalists:
            break
        current, *scored = yield from problem.evaluate(
            [subset, *finalists], STAGE, replicate=2 * number + 1, with_parts=True
        )
        winners = [each for each in scored if _is_better(problem, each, current)]
        if not winners:
            break
        subset = min(winners).subset
    return subset


def _is_better(problem: Problem, offer: Scored, current: Scored) -> bool:
    """A saving needs no proof, since these rows flatter the columns that they chose."""
    is_cheaper = problem.rules.price(offer.subset) < problem.rules.price(current.subset)
    return offer.lead_over(current) > (0 if is_cheaper else MIN_LEAD)


def _importance(problem: Problem) -> Steps[Floats]:
    """Of each unit among all the candidates, and never below zero."""
    for model in (problem.advising.ranker, "forest"):
        (fit,) = yield from problem.evaluate(
            [problem.candidates], STAGE, effort=SCREENING_EFFORT, with_importances=True, model=model
        )
        if len(fit.outcome.importances):
            break
    return np.maximum(fit.importances, 0)


def _barred(problem: Problem, subset: Mask) -> Indices:
    """The units that correlation keeps out, if the rows are enough to choose among them."""
    limits = problem.rules.collinearity
    if limits is None or problem.data.n_rows < MIN_ROWS_PER_COLUMN * subset.sum():
        return np.empty(0, np.intp)
    outside = np.flatnonzero(problem.candidates & ~subset)
    added = limits.additions(problem.columns(subset), outside)
    is_barred = limits.is_too_correlated(added.correlation) | limits.is_too_inflated(added.vif)
    return np.asarray(outside[is_barred])


def _screen(
    problem: Problem, subset: Mask, offers: list[Mask], replicate: int
) -> Steps[list[Mask]]:
    """By cheap scores: the best offers, and all that help at once, as far as they go together."""
    model = problem.advising.proxy if problem.advising.proxy_stands_in else "objective"
    if model == "objective":
        offers = offers[: int(np.clip(problem.evals_left - RESERVE - N_FINALISTS - 2, 0, 1e9))]
    if not offers:
        return []
    current, *scored = yield from problem.evaluate(
        [subset, *offers], STAGE, effort=SCREENING_EFFORT, replicate=replicate, model=model
    )
    helpful = [each.subset for each in sorted(scored) if each < current]
    combined = subset
    for offer in helpful:
        changed = offer != subset
        if (combined == subset)[changed].all() and problem.allows(combined ^ changed):
            combined = combined ^ changed
    return distinct([combined, *helpful], subset)[:N_FINALISTS]


class _Trades:
    """The offers for one subset. Each is allowed."""

    def __init__(self, problem: Problem, subset: Mask, importance: Floats) -> None:
        self._problem = problem
        self._rules = problem.rules
        self._subset = subset
        self._importance = importance
        self._worth = importance / np.where(problem.candidates, problem.unit_sizes, 1)
        self._members = _best_first(subset & ~problem.required, self._worth)

    def of_rivals(self) -> Iterator[Mask]:
        """A barred unit, in place of the members that bar it."""
        barred = _barred(self._problem, self._subset)
        by_worth = barred[np.argsort(-self._worth[barred], kind="stable")]
        for unit in by_worth[: N_RIVALS[self._problem.advising.cost]].tolist():
            yield from self._taking([unit, *self._members])

    def of_sources(self) -> Iterator[Mask]:
        """Sell each source that was bought, and buy more columns of the most important ones."""
        prices = self._rules.prices
        if prices is None or not self._rules.has_sources:
            return
        problem = self._problem
        outside = problem.candidates & ~self._subset
        most = N_SOURCES[problem.advising.cost]
        needed = prices.sources_of(problem.columns(problem.required))
        bought = np.setdiff1d(prices.sources_of(problem.columns(self._subset)), needed)
        for source in bought[np.argsort(-prices.fees[bought], kind="stable")[:most]]:
            units = self._units_of(prices.source == source)
            rest = [unit for unit in self._members if not units[unit]]
            yield from self._taking(rest)
            n_freed = len(self._members) - len(rest)
            others = _best_first(outside & ~units, self._worth)
            for n_more in (n_freed, len(self._members) + n_freed):
                yield from self._taking(rest, others, n_more)

        # A group's importance goes to its first column's source.
        gains = np.bincount(prices.source + 1, self._importance * outside, len(prices.fees) + 1)[1:]
        for source in np.argsort(-gains, kind="stable")[:most]:
            units = self._units_of(prices.source == source)
            new = _best_first(outside & units, self._importance)
            own = [unit for unit in self._members if units[unit]]
            rest = [unit for unit in self._members if not units[unit]]
            for n_new in self._numbers_to_buy(new):
                yield from self._taking([*own, *new[:n_new], *rest])

    def _numbers_to_buy(self, units: list[int]) -> list[int]:
        """Those that hold half of the units' importance, most of it, and all."""
        totals = np.cumsum(self._importance[units])
        if not len(totals):
            return []
        return sorted(
            {*(1 + np.searchsorted(totals, totals[-1] * np.array([0.5, 0.9]))), len(units)}
        )

    def _units_of(self, columns: Mask) -> Mask:
        return self._problem.pooled(columns.astype(float)) > 0

    def _taking(self, order: list[int], others: Iterable[int] = (), n_more: int = 0) -> list[Mask]:
        """Those of ``order`` that fit, and then ``n_more`` of the others. Nothing if too few do."""
        order = [*np.flatnonzero(self._rules.required).tolist(), *order]
        subset = np.zeros_like(self._subset)
        if n_more:
            subset[order] = True
            addable = set(self._rules.movable(subset, adding=True).tolist())
            order += [unit for unit in others if unit in addable][:n_more]
            subset[:] = False
        subset[self._rules.fill_greedily(order, len(order))] = True
        return [subset] if self._rules.allows(subset) else []


def _best_first(units: Mask, priority: Floats) -> list[int]:
    indices = np.flatnonzero(units)
    ordered: list[int] = indices[np.argsort(-priority[indices], kind="stable")].tolist()
    return ordered


def distinct(subsets: list[Mask], but: Mask) -> list[Mask]:
    by_bytes = {subset.tobytes(): subset for subset in subsets}
    by_bytes.pop(but.tobytes(), None)
    return list(by_bytes.values())
