"""The stages that swap, drop or restore a few columns."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.stats import rankdata

from featwalk.extend import Problem, Scored, Status
from featwalk.extend.typing import Floats, Indices, Mask, Steps

from .curve import is_worth_shortening
from .rank import Eliminate
from .run import (
    CONVINCING_LEAD,
    IMPROVED,
    ROUGH_EFFORT,
    SCREENING_EFFORT,
    Run,
    justifies_dropping,
    ranks_of,
    rough_effort,
)


@dataclass(frozen=True)
class Swap:
    """An ``improve`` stage of `Guided`: make the most of ``max_features`` or ``max_cost``.

    A ranking cannot see that two of its best columns are highly correlated. So where a limit binds,
    this adds the columns that help most, and drops those that are missed least. The objective's
    proxy makes the moves, since it may score subsets beyond the limit, and the objective may refuse
    the result. Without a binding limit or a proxy it does nothing.

    See Also
    --------
    Guided : The search that runs the stages.
    Prune : The stage that acts where no limit binds.
    """

    MAX_SIZE: ClassVar = 30  # The first round takes a cheap score for each column.
    N_CANDIDATES: ClassVar = 15  # The columns outside the subset that any ranking puts highest.
    N_ADDED: ClassVar = 2  # In a round.
    # Once the columns have an order, a step tries only so many of the likeliest to be added, or to
    # be dropped. A column's worth changes little when a few others come and go.
    N_TRIED: ClassVar = 5
    MAX_ROUNDS: ClassVar = 4
    MAX_FAILED_ROUNDS: ClassVar = 2
    MAX_EFFORT: ClassVar = 0.5
    MIN_LEAD: ClassVar = -1.0  # The proxy has favoured the swaps, so the objective only vetoes.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Return the subset after its swaps."""
        problem = run.problem
        can_swap = problem.advising.proxy is not None and subset.sum() <= self.MAX_SIZE
        if not (run.is_limited and can_swap) or run.is_short(subset) or not run.can_afford(2):
            return subset
        best_ranks = np.min([ranks_of(priority) for priority in run.priorities], axis=0)
        outside = np.flatnonzero(problem.candidates & ~subset)
        pool = subset.copy()
        pool[outside[np.argsort(best_ranks[outside], kind="stable")[: self.N_CANDIDATES]]] = True
        effort = float(np.clip(Eliminate().forest_effort(problem), ROUGH_EFFORT, self.MAX_EFFORT))
        worth = np.full(len(subset), np.nan)  # The loss that each unit saves, as last measured.

        current = subset
        n_failed = 0
        for _ in range(self.MAX_ROUNDS):
            yield Status("swapping", IMPROVED, subset)
            proposed = yield from self._add_and_drop(run, current, pool, worth, effort)
            if (proposed == current).all() or not problem.allows(proposed):
                break
            before, after = yield from run.score_by_proxy([current, proposed], "swap", 2 * effort)
            if after.lead_over(before) > 0:
                current = proposed
            else:
                n_failed += 1
            if n_failed == self.MAX_FAILED_ROUNDS:
                break
        if (current == subset).all():
            return subset
        before, after = yield from run.compare([subset, current], "swap")
        return current if after.lead_over(before) > self.MIN_LEAD else subset

    def _add_and_drop(
        self, run: Run, subset: Mask, pool: Mask, worth: Floats, effort: float
    ) -> Steps[Mask]:
        """Add the most helpful of the pool, and then drop units until the subset is allowed."""
        by_help = yield from self._try(run, subset, np.flatnonzero(pool & ~subset), worth, effort)
        proposed = subset.copy()
        proposed[by_help[: self.N_ADDED]] = True
        while not run.problem.allows(proposed):
            units = np.flatnonzero(proposed & ~run.problem.required)
            if len(units) < 2:
                break
            least_missed, *_ = yield from self._try(run, proposed, units, worth, effort)
            proposed[least_missed] = False
        return proposed

    def _try(
        self, run: Run, subset: Mask, units: Indices, worth: Floats, effort: float
    ) -> Steps[Indices]:
        """Add or drop each of the likeliest units. Return them best first, and update ``worth``.

        A linear model's importance is the loss of dropping a column, so one fit gives their order.
        """
        problem = run.problem
        sign = np.where(subset[units], 1, -1)
        expected = worth[units]
        if problem.advising.proxy == "linear" and len(units) > self.N_TRIED:
            together = subset | np.isin(np.arange(len(subset)), units)
            importance = yield from _importance(problem, together, "swap", "linear", effort)
            expected = importance[units] / problem.unit_sizes[units]
        is_tried = np.isnan(expected)
        is_tried[np.argsort(sign * expected, kind="stable")[: self.N_TRIED]] = True
        tried = units[is_tried]
        unchanged, *scored = yield from run.score_by_proxy(
            [subset, *_each_flipped(subset, tried)], "swap", effort
        )
        changes = np.array([each.penalised_loss - unchanged.penalised_loss for each in scored])
        worth[tried] = sign[is_tried] * changes
        return tried[np.argsort([each.penalised_loss for each in scored], kind="stable")]


@dataclass(frozen=True)
class Prune:
    """An ``improve`` stage of `Guided`: drop the columns that do not help.

    First go those that the model never uses, and those that trees cannot tell from noise. With
    twelve or fewer left, one goes at a time while a fresh score is no worse. Where
    ``max_features`` or ``max_cost`` binds, it does nothing.

    See Also
    --------
    Guided : The search that runs the stages.
    Swap : The stage that acts where a limit binds.
    Restore : The stage that puts borderline columns back.
    """

    MAX_SIZE: ClassVar = 12  # In a larger subset one spare column does not matter, or show.
    IDLE_SHARE: ClassVar = 0.02  # A column with at most this share of the importance is *idle*.
    # So is a booster's column with under twice the importance of noise, and under this share of
    # what the subset has beyond that.
    IDLE_EXCESS_SHARE: ClassVar = 0.03
    # Of a subset over its columns that stand out from the noise. These rows chose the others, and
    # so flatter them.
    MIN_LEAD_OF_FAINT_COLUMNS: ClassVar = 1.5
    MAX_UNRESOLVED_LOSS: ClassVar = 0.02  # A larger loss is never taken for zero.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Return the subset less its spare columns."""
        if run.is_limited:
            return subset
        if run.ranking.is_own:
            subset = yield from self._drop_unused(run, subset)
        # Only trees that advise this objective are asked. They would call a linear model's weak
        # columns idle.
        if "forest" in (run.ranking.model, run.problem.advising.proxy):
            if not run.is_self_reliant:
                subset = yield from self._drop_noise(run, subset)
            subset = yield from self._drop_idle(run, subset)
        return (yield from self._drop_singly(run, subset))

    def _drop_unused(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Drop the columns that the objective's model, fitted to all the rows, never uses.

        It would be the same model without them, so no score is needed.
        """
        are_all_used = run.is_self_reliant and run.ranking.first_importance[subset].all()
        if are_all_used or not run.can_afford_fits():
            return subset
        (fit,) = yield from run.problem.evaluate([subset], "prune", with_importances=True)
        n_used = int(np.count_nonzero(fit.outcome.importances))
        if not n_used:
            return subset
        return run.problem.top(np.where(subset, np.abs(fit.importances), -1.0), n_used)

    def _drop_noise(self, run: Run, subset: Mask) -> Steps[Mask]:
        """For classes, try the columns that stand out, and then those that all folds chose.

        The calibrated log loss charges little for a noise column, so its curve is flat past the
        right size, and the size that is read from it is often too large.
        """
        problem = run.problem
        is_wide = problem.candidates.sum() > Eliminate.WIDE_COLUMNS
        if problem.data.task != "classification" or is_wide or subset.sum() <= problem.min_features:
            return subset
        yield Status("pruning", IMPROVED, subset)
        importance = yield from _importance(problem, problem.candidates, "prune", "forest")
        # A useless column's importance is as likely to be below zero as above it.
        noise_level = -importance[problem.candidates].min()
        stands_out = subset & ((importance > noise_level) | problem.required)
        if _is_shorter(problem, stands_out, subset) and run.can_afford(2):
            whole, smaller = yield from _compare_sizes(run, subset, stands_out)
            if whole.lead_over(smaller) < self.MIN_LEAD_OF_FAINT_COLUMNS:
                subset = stands_out

        curve = run.ranking.curve
        size = curve.unanimous_sizes.max(initial=0)
        if not is_worth_shortening(subset.sum(), size):
            return subset
        unanimous = subset & problem.top(run.ranking.priority, size)
        if not (_is_shorter(problem, unanimous, subset) and run.can_afford(2)):
            return subset
        # These rows flatter the columns that they chose, so the held-out curve is asked first.
        if run.ranking.agrees and curve.is_no_worse(size, subset.sum(), problem):
            return unanimous
        whole, smaller = yield from _compare_sizes(run, subset, unanimous)
        return unanimous if smaller.lead_over(whole) > 0 else subset

    def _drop_idle(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Drop the columns to which the trees give no importance, unless they are clearly missed.

        A noise column can steady a small forest, and so never look harmful to `_drop_singly`. The
        larger the subset, the likelier a column of little importance is to be weak and not idle.
        So above ``MAX_SIZE`` the lead that keeps them falls, and at twice that size it is zero.
        """
        problem = run.problem
        min_lead = CONVINCING_LEAD * min(1, 2 - subset.sum() / self.MAX_SIZE)
        if subset.sum() <= problem.min_features or min_lead <= 0:
            return subset
        yield Status("pruning", IMPROVED, subset)
        if run.is_self_reliant:
            used = self._above_noise(run, subset)
        else:
            importance = yield from _importance(problem, subset, "prune", "forest")
            n_used = int(np.sum(importance > self.IDLE_SHARE * importance[subset].sum()))
            used = problem.top(importance, n_used)
        if (used == subset).all() or not run.can_afford(2):
            return subset
        whole, smaller = yield from _compare_sizes(run, subset, used)
        return subset if whole.lead_over(smaller) > min_lead else used

    def _above_noise(self, run: Run, subset: Mask) -> Mask:
        """A booster gains something even from noise, and the dropped columns show how much."""
        problem = run.problem
        importance = run.ranking.first_importance
        dropped = problem.candidates & ~subset
        if not dropped.any():
            return subset
        noise_level = np.median(importance[dropped])
        excess = np.maximum(importance - noise_level, 0)
        needed = min(noise_level, self.IDLE_EXCESS_SHARE * excess[subset].sum())
        is_used = subset & ((excess >= needed) | problem.required)
        return problem.top(np.where(subset, excess, -np.inf), int(is_used.sum()))

    def _drop_singly(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Drop the column that seems to be missed least, for as long as the objective agrees."""
        problem = run.problem
        while problem.min_features < subset.sum() <= self.MAX_SIZE:
            yield Status("pruning", IMPROVED, subset)
            likeliest = yield from self._without_least_missed(run, subset)
            if likeliest is None:
                break
            whole, smaller = yield from _compare_sizes(run, subset, likeliest)
            # A column that its importance has picked owes nothing to these scores' luck.
            is_fairly_ahead = run.is_self_reliant and smaller < whole
            if not (is_fairly_ahead or justifies_dropping(smaller, whole)):
                break
            subset = likeliest
        return subset

    def _without_least_missed(self, run: Run, subset: Mask) -> Steps[Mask | None]:
        """None if no unit may go, or the budget is spent."""
        problem = run.problem
        units = problem.movable(subset, adding=False)
        effort = rough_effort(problem, SCREENING_EFFORT)
        if run.is_self_reliant:
            if not (len(units) and run.can_afford(2)):
                return None
            importance = yield from _importance(problem, subset, "prune", "objective", effort)
            merits = importance[units] / problem.unit_sizes[units]
            return _each_flipped(subset, units[::-1])[int(merits[::-1].argmin())]
        if not len(units) or run.afford_cheaply(len(units), reserve=2) < len(units):
            return None
        screened = yield from run.score_cheaply(_each_flipped(subset, units), "prune", effort)
        return min(reversed(screened)).subset  # Of two equal columns, the later one goes.


@dataclass(frozen=True)
class Restore:
    """An ``improve`` stage of `Guided`: on thin evidence, put borderline columns back.

    With few rows, or few of the minority class, cross-validation cannot tell a weak column from
    noise, and losing one costs more than keeping a noise column does. So where the held-out curve
    is imprecise, up to four dropped columns return if their importance stands out from that of the
    other dropped ones. Leave this stage out if you want the shortest list.

    See Also
    --------
    Guided : The search that runs the stages.
    Prune : The stage that drops columns.
    """

    # A borderline column has this share of the subset's importance, and this share of the mean of
    # its columns. The second keeps noise from joining one or two strong columns.
    MIN_SHARE_OF_TOTAL: ClassVar = 0.025
    MIN_SHARE_OF_MEAN: ClassVar = 0.12
    MAX_RESTORED: ClassVar = 4
    # Beside a nearly perfect model a few rows make up the loss, and no harm is ever significant.
    MAX_LOSS_RATIO: ClassVar = 1.1
    # Trees share importance between near copies, which would therefore look borderline.
    MAX_CORRELATION: ClassVar = 0.9
    CORRELATED_ROWS: ClassVar = 5000  # So many are enough to measure that.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        """Return the subset with its borderline columns, unless it clearly scores worse so."""
        if run.is_limited or not (run.ranking.agrees and run.is_thin):
            return subset
        borderline = self._borderline(run, subset)
        restored = self._with_some(run, subset, borderline) if borderline else subset
        if (restored == subset).all() or not run.can_afford(2):
            return subset
        yield Status("restoring", IMPROVED, subset)
        whole, smaller = yield from _compare_sizes(run, restored, subset, "restore")
        is_much_worse = whole.loss > self.MAX_LOSS_RATIO * smaller.loss
        return subset if is_much_worse or smaller.lead_over(whole) > CONVINCING_LEAD else restored

    def _with_some(self, run: Run, subset: Mask, borderline: list[int]) -> Mask:
        """Add the first few units that are allowed, and are no near copies of kept columns."""
        problem = run.problem
        kept = np.flatnonzero(problem.columns(subset)).tolist()
        ranks = [self._scaled_ranks(problem, column) for column in kept]
        restored = subset
        for unit in borderline:
            wider = restored | (np.arange(len(subset)) == unit)
            if not (problem.allows(wider) and _may_repay_its_penalty(run, wider, restored)):
                continue
            own_ranks = self._scaled_ranks(problem, unit)
            if max(abs(own_ranks @ each) for each in ranks) < self.MAX_CORRELATION:
                restored = wider
                ranks.append(own_ranks)
            if restored.sum() == min(subset.sum() + self.MAX_RESTORED, problem.max_features):
                break
        return restored

    def _borderline(self, run: Run, subset: Mask) -> list[int]:
        """The dropped units that stand out, the most important first.

        The first round's importance is used, since later rounds flatter the columns that survive.
        """
        problem = run.problem
        dropped = np.flatnonzero(problem.candidates & ~subset)
        if not len(dropped):
            return []
        importance = run.ranking.first_importance
        # A booster gives some importance even to noise.
        excess = np.maximum(importance - np.median(importance[dropped]), 0)
        needed = max(
            self.MIN_SHARE_OF_TOTAL * excess[subset].sum(),
            self.MIN_SHARE_OF_MEAN * excess[subset].mean(),
        )
        merits = excess[dropped] / problem.unit_sizes[dropped]
        return [int(dropped[i]) for i in np.argsort(-merits, kind="stable") if merits[i] > needed]

    def _scaled_ranks(self, problem: Problem, column: int) -> Floats:
        """The column's ranks, scaled so that a dot product is Spearman's correlation."""
        step = max(problem.data.n_rows // self.CORRELATED_ROWS, 1)
        ranks = rankdata(np.nan_to_num(problem.data.table.column(column)[::step], nan=-np.inf))
        ranks = ranks - ranks.mean()
        return np.asarray(ranks / (np.linalg.norm(ranks) or 1))


def _may_repay_its_penalty(run: Run, wider: Mask, subset: Mask) -> bool:
    """Whether a gain that could hide in the curve's error would be worth the larger size."""
    problem = run.problem
    curve = run.ranking.curve
    loss = curve.losses.min()
    at_best = problem.penalised_loss(loss - curve.error, problem.size(wider))
    return bool(at_best < problem.penalised_loss(loss, problem.size(subset)))


def _compare_sizes(
    run: Run, whole: Mask, smaller: Mask, stage: str = "prune"
) -> Steps[list[Scored]]:
    """At full effort. A proxy that stands in and agrees is asked, since it favours no noise."""
    advising = run.problem.advising
    if advising.proxy_stands_in and advising.proxy_agrees:
        scored = yield from run.score_by_proxy([whole, smaller], stage, effort=1.0)
    else:
        scored = yield from run.compare([whole, smaller], stage)
    if not (run.ranking.agrees and run.problem.data.task == "classification"):
        return scored
    # Where the classes are separable, the allowance for a forest's few trees overshoots, and noise
    # columns take the held-out curve below zero. Losses so near to zero cannot be told apart.
    least = min(-run.ranking.curve.losses.min(), Prune.MAX_UNRESOLVED_LOSS)
    if least <= 0:
        return scored
    return [
        replace(each, penalised_loss=each.penalised_loss + max(least - each.loss, 0))
        for each in scored
    ]


def _importance(
    problem: Problem, subset: Mask, stage: str, model: str, effort: float = 1.0
) -> Steps[Floats]:
    """From one fit to all the rows."""
    (fit,) = yield from problem.evaluate(
        [subset], stage, effort=effort, with_importances=True, model=model
    )
    return fit.importances


def _each_flipped(subset: Mask, units: Indices) -> list[Mask]:
    """The subset with each of the units added, or dropped if it was in."""
    return [subset ^ (np.arange(len(subset)) == unit) for unit in units]


def _is_shorter(problem: Problem, part: Mask, whole: Mask) -> bool:
    """By more than the one column that is tried later in any case."""
    return bool(part.sum() < whole.sum() - 1) and problem.allows(part)
