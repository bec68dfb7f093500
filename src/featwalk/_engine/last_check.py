"""The last check: compare a search's answer with the obvious ones, and mend it if it is worse.

The obvious answers are all the columns, a single column and a constant. Every search ends here, if
its objective fits a model. Like a search, the check depends only on the outcomes, so it resumes.
"""

import math
from collections.abc import Callable

import numpy as np

from featwalk._engine.history import History
from featwalk._engine.trades import after_trades, distinct
from featwalk._stats.association import relevances
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import counted, warn
from featwalk.extend._problem import Problem
from featwalk.extend._trial import Choice, Outcome, Scored, Status, Steps, Trial

STAGE = "check"
PROGRESS = 0.97
CLEAR_LEAD = 2.0  # In paired standard errors.
PROMISING_LEAD = 1.0  # By a rough score.
# One outlier can ruin a loss, and its standard error with it. So a rival is also clearly ahead if
# it saves this share of its own loss, and at least this share of the null model's.
LARGE_SHARE = 0.05
MIN_LARGE_SAVING = 0.02
WIDER_FACTOR = 2  # On both, for a rival of more columns: chance should not undo a selection.
UNMISTAKABLE_SIGNAL = 4.0  # A z-score, of the forest's held-out predictions with the target.
ROUGH_EFFORT = 0.16  # Of the scores that show which rivals are worth a full one.
N_SINGLES = 2  # From each ranking of the single columns.
MAX_SIZE_FOR_DROPS = 30  # In a larger answer, trying each drop would take too long.


class LastCheck:
    """Compares penalised losses, so the user's ``size_penalty`` has its say."""

    def __init__(
        self,
        problem: Problem,
        history: History,
        score_constant: Callable[[], Outcome],
        *,
        warns_of_change: bool,
    ) -> None:
        self._warns_of_change = warns_of_change
        self._problem = problem
        self._history = history
        self._score_constant = score_constant
        # Whether a full score costs so much more than a rough one that it must be earned.
        self._is_sparing = problem.advising.cost == "medium"

    def run(self, choice: Choice) -> Steps[Choice]:
        """Return the choice, or a better one in its place."""
        problem = self._problem
        subset = choice.subset
        assert subset is not None
        if choice.reason != "no_signal":
            subset = yield from after_trades(problem, subset)
            choice = Choice(subset, choice.reason)
        yield Status("checking", PROGRESS, subset)
        no_columns = np.zeros_like(subset)
        constant = problem.scored(no_columns, self._score_constant())
        has_signal = choice.reason != "no_signal"

        rivals = [problem.candidates] if problem.allows(problem.candidates) else []
        if has_signal:
            rivals += yield from self._single_columns()
        rivals = yield from self._promising(subset, distinct(rivals, subset))
        if not rivals and (self._plain_loss(subset) < constant.loss or not has_signal):
            return choice
        answer, *scored = yield from self._compare([subset, *rivals])
        # A search that saw no signal is overruled only by clear proof of one.
        min_lead = 0 if has_signal else CLEAR_LEAD
        winners = [
            rival
            for rival in scored
            if _is_clearly_ahead(rival, answer) and _loss_lead(rival, constant) > min_lead
        ]
        if not winners and not (has_signal and _is_clearly_ahead(constant, answer)):
            return choice

        mended = yield from self._mend(answer, winners)
        if not winners and _loss_lead(mended, constant) <= 0:
            # Noise columns steady a forest's full-depth votes, which is no reason to keep them.
            is_steadied = problem.advising.proxy_agrees and problem.advising.proxy_stands_in
            least_bad = mended if _is_clearly_ahead(mended, answer) and not is_steadied else answer
            return (yield from self._behind_constant(least_bad.subset, choice.reason))
        if self._warns_of_change:
            self._warn_of_change(answer, min(winners) if winners else constant, mended)
        return Choice(mended.subset, choice.reason if has_signal else "finished")

    def _behind_constant(self, subset: Mask, reason: str) -> Steps[Choice]:
        """Nothing beats a constant: either there is no signal, or the model overfits a weak one."""
        problem = self._problem
        outcomes = yield [
            Trial(problem.candidates, STAGE, fold=fold, with_importances=True, model="forest")
            for fold in range(problem.n_folds)
        ]
        agreement = sum(outcome.agreement for outcome in outcomes) / math.sqrt(len(outcomes))
        has_signal = agreement > UNMISTAKABLE_SIGNAL
        meaning = "The columns do carry a signal, so regularise the model, or try 'linear'."
        warn(
            "behind_constant",
            "On held-out rows the model does worse than a constant, with the selection and with "
            f"every other subset that was checked. {meaning if has_signal else 'It fits noise.'}",
        )
        return Choice(subset, reason if has_signal else "no_signal")

    def _single_columns(self) -> Steps[list[Mask]]:
        """The smallest allowed subsets around the columns that seem to predict best alone."""
        problem = self._problem
        rules = problem.rules
        size = max(problem.min_features, int(rules.required.sum()) + 1)
        scores = self._history.single_scores()
        if not np.isnan(scores[problem.candidates]).any():  # Then no advisor need be set up.
            return [problem.top(scores, size)]
        if problem.advising.ranker == "forest" or problem.advising.cost == "high":
            priorities = [
                (yield from self._priority("correlation")),
                (yield from self._priority("forest")),
            ]
        else:  # The run may have had no other use for the forest, which is slow to compile.
            information = problem.pooled(relevances(problem.data))
            priorities = [np.where(problem.candidates, information, -np.inf)]
        subsets = []
        for priority in priorities:
            for _ in range(N_SINGLES):
                subsets.append(problem.top(priority, size))
                priority[np.where(rules.required, -np.inf, priority).argmax()] = -np.inf
        return subsets

    def _promising(self, subset: Mask, rivals: list[Mask]) -> Steps[list[Mask]]:
        """The rivals that are ahead by their earlier scores, or else by a rough one."""
        known = [rival for rival in rivals if self._is_scored(rival)]
        promising = [each for each in known if self._penalised(each) < self._penalised(subset)]
        others = [rival for rival in rivals if not self._is_scored(rival)]
        if not others:
            return promising
        (answer,) = yield from self._score([subset], ROUGH_EFFORT, cutoff=-math.inf)
        # A model with no low effort is abandoned after its first folds, if it trails there.
        cutoff = None if math.isnan(answer.outcome.early_score) else answer.outcome.early_score
        scored = yield from self._score(others, ROUGH_EFFORT, cutoff)
        ahead = [each for each in scored if not each.outcome.abandoned and each < answer]
        if self._is_sparing:
            ahead = [each for each in ahead if _is_clearly_ahead(each, answer, PROMISING_LEAD)]
        return promising + [rival.subset for rival in ahead]

    def _mend(self, answer: Scored, winners: list[Scored]) -> Steps[Scored]:
        """Of the winners and the subsets around them, the smallest that is about the best."""
        problem = self._problem
        best = min([answer, *winners])
        yield Status("checking", PROGRESS, best.subset)
        priority = yield from self._priority("forest")
        size = int(answer.subset.sum())
        if best.subset.sum() > size:
            priority = np.where(answer.subset, np.inf, priority)
            subsets = [problem.top(priority, size + n) for n in _doubling(best.subset.sum() - size)]
        else:
            subsets = [problem.top(priority, n) for n in _doubling(4 * size)]
            if size <= MAX_SIZE_FOR_DROPS:
                units = np.arange(len(priority))
                droppable = problem.movable(answer.subset, adding=False)
                subsets += [answer.subset & (units != unit) for unit in droppable]
        subsets = distinct(subsets, answer.subset)
        if problem.max_evals is not None:
            subsets = subsets[: int(problem.evals_left)]
        scored = [best, *(yield from self._compare(subsets))]
        best = min(scored)
        as_good = [
            each
            for each in scored
            if best.lead_over(each) < 1 and not _is_clearly_ahead(best, each)
            if each.penalised_loss < answer.penalised_loss
        ]
        return min(as_good, key=lambda each: (each.subset.sum(), each.loss), default=best)

    def _priority(self, advisor: str) -> Steps[Floats]:
        problem = self._problem
        (fit,) = yield from problem.evaluate(
            [problem.candidates], STAGE, effort=ROUGH_EFFORT, with_importances=True, model=advisor
        )
        return fit.importances

    def _score(
        self, subsets: list[Mask], effort: float, cutoff: float | None
    ) -> Steps[list[Scored]]:
        return self._problem.evaluate(
            subsets, STAGE, effort=effort, cutoff=cutoff, with_parts=effort == 1 or self._is_sparing
        )

    def _compare(self, subsets: list[Mask]) -> Steps[list[Scored]]:
        """At full effort, with standard errors."""
        return self._score(subsets, effort=1.0, cutoff=None)

    def _is_scored(self, subset: Mask) -> bool:
        return self._history.has_scored(self._problem.columns(subset))

    def _plain_loss(self, subset: Mask) -> float:
        """By its score in the history."""
        score = self._history.score_of(self._problem.columns(subset))
        return float(self._problem.loss(score))

    def _penalised(self, subset: Mask) -> float:
        size = self._problem.size(subset)
        return float(self._problem.penalised_loss(self._plain_loss(subset), size))

    def _warn_of_change(self, answer: Scored, rival: Scored, mended: Scored) -> None:
        def size_text(scored: Scored) -> str:
            return counted(int(self._problem.columns(scored.subset).sum()), "column")

        rival_text = f"a subset of {size_text(rival)}" if rival.subset.any() else "a constant"
        if (rival.subset == self._problem.candidates).all():
            rival_text = "all the columns"
        warn(
            "selection_replaced",
            f"The search ended on {size_text(answer)}, which did clearly worse on held-out rows "
            f"than {rival_text}. A better subset, of {size_text(mended)}, was kept in its place.",
        )


def _is_clearly_ahead(rival: Scored, answer: Scored, min_lead: float = CLEAR_LEAD) -> bool:
    saving = answer.penalised_loss - rival.penalised_loss
    if rival.paired_error(answer) and rival.lead_over(answer) > min_lead:
        return True
    factor = WIDER_FACTOR if rival.subset.sum() > answer.subset.sum() else 1
    return saving > factor * max(LARGE_SHARE * rival.loss, MIN_LARGE_SAVING)


def _loss_lead(scored: Scored, constant: Scored) -> float:
    """In paired standard errors, with no size penalty. Infinite if a constant has no score."""
    return (constant.loss - scored.loss) / max(scored.paired_error(constant), 1e-12)


def _doubling(limit: int) -> Indices:
    """1, 2, 4 and so on, below the limit."""
    return 2 ** np.arange(math.ceil(math.log2(limit)))
