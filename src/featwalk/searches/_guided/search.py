"""``Guided``, which runs the stages in turn."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, InputError, Problem, Scored, Search, Status, validate_parameter
from featwalk.extend.typing import Mask, Steps

from .agent import Agent
from .rank import Eliminate
from .refine import Prune, Restore, Swap
from .run import IMPROVED, RANKED, Run
from .size import HeldOutSize
from .start import BestRanking

DEFAULT_RANK = Eliminate()
DEFAULT_SIZE = HeldOutSize()
DEFAULT_START = BestRanking()
DEFAULT_IMPROVE = (Agent(), Swap(), Prune(), Restore())


@dataclass(eq=False, repr=False)
class Guided(BaseEstimator):  # type: ignore[misc]
    """The default search: rank the columns, choose how many to keep, and improve on the top ones.

    Each step is a *stage*, which you can replace or leave out.

    Parameters
    ----------
    max_rounds : int or None, default=None
        The most rounds of the `Agent`. 0 leaves it out, and a positive number puts it in. None
        leaves ``improve`` as it is, and its default agent decides by the model.
    rank : stage, default=Eliminate()
        Ranks the columns, and measures the held-out loss at each size.
    size : stage, default=HeldOutSize()
        Chooses how many columns to keep.
    start : stage, default=BestRanking()
        Chooses the ranking whose top columns are the first subset.
    improve : list of stages or searches, default=(Agent(), Swap(), Prune(), Restore())
        Each is given the subset of the one before. A search starts from that subset, and its answer
        replaces it only if it is better by two standard errors, or merely drops spare columns.

    See Also
    --------
    Eliminate, HeldOutSize, BestRanking, Agent, Swap, Prune, Restore : The stages.

    Examples
    --------
    >>> from featwalk import SubsetSelector
    >>> from featwalk.searches import Forward, Guided, Prune
    >>> SubsetSelector(search=Guided(improve=[Forward(), Prune()]))
    SubsetSelector(search=Guided(improve=[Forward(), Prune()]))
    """

    max_rounds: int | None = None
    _: KW_ONLY
    rank: Any = DEFAULT_RANK
    size: Any = DEFAULT_SIZE
    start: Any = DEFAULT_START
    improve: Sequence[Any] = DEFAULT_IMPROVE

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        self._check_stages()
        if problem.min_features == problem.candidates.sum():
            return Choice(problem.candidates)
        run = Run(problem, rng)
        yield Status("starting", 0.0)

        run.ranking = yield from self.rank.rank_columns(run)
        fewest = problem.top(run.ranking.priority, problem.min_features)
        if not run.ranking.has_signal:
            return Choice(fewest, "no_signal")
        run.size = yield from self.size.choose_size(run)
        if run.size == 0:
            return Choice(fewest)
        run.priorities = yield from self.start.choose_start(run)
        subset = problem.top(run.priorities[0], run.size)
        for stage in self._improving_stages():
            subset = yield from stage.improve(run, subset)

        may_lack_full_score = run.ranking.is_own or problem.advising.proxy_stands_in
        if may_lack_full_score and not run.ran_short and problem.evals_left:
            yield from run.compare([subset], "final")
        return Choice(subset, "max_evals" if run.ran_short else "finished")

    def _improving_stages(self) -> list[Any]:
        """``improve``, with the agent as ``max_rounds`` wants it."""
        stages = [FromStart(each) if hasattr(each, "propose") else each for each in self.improve]
        if self.max_rounds is None:
            return stages
        if not any(isinstance(stage, Agent) for stage in stages):
            stages.insert(0, Agent())
        return [
            replace(stage, max_rounds=self.max_rounds) if isinstance(stage, Agent) else stage
            for stage in stages
        ]

    def _check_stages(self) -> None:
        if self.max_rounds is not None:
            validate_parameter("max_rounds", self.max_rounds, int)
        _check_stage("rank", self.rank, "rank_columns", example="Eliminate()")
        _check_stage("size", self.size, "choose_size", example="HeldOutSize()")
        _check_stage("start", self.start, "choose_start", example="BestRanking()")
        if not isinstance(self.improve, list | tuple):
            raise InputError(f"improve must be a list such as [Prune()], not {self.improve!r}.")
        for stage in self.improve:
            method = "propose" if hasattr(stage, "propose") else "improve"
            _check_stage("Each entry of improve", stage, method, example="Prune() or Forward()")


def _check_stage(name: str, stage: Any, method: str, example: str) -> None:
    if isinstance(stage, type) or not hasattr(stage, method):
        raise InputError(f"{name} must be a stage such as {example}, not {stage!r}.")


@dataclass(frozen=True)
class FromStart:
    """Runs any search as an ``improve`` stage."""

    search: Search

    RESERVE = 3  # Evaluations that it leaves, to set its answer against the start.

    def improve(self, run: Run, subset: Mask) -> Steps[Mask]:
        if not run.can_afford(1, self.RESERVE):
            return subset
        found = yield from self._search_from(run, subset)
        if found is None or (found == subset).all():
            return subset
        return (yield from run.confirm(subset, found))

    def _search_from(self, run: Run, start: Mask) -> Steps[Mask | None]:
        """Pass its steps on, and end it before the engine would end the whole run.

        The start stays the answer of a stopped run, since nothing of this search is confirmed yet.
        """
        max_evals = run.problem.max_evals and run.problem.max_evals - self.RESERVE
        problem = replace(run.problem, start=start, max_evals=max_evals)
        best: list[Scored] = []  # Of its full evaluations, if there are any.
        answer = None
        outcomes: Any = None
        yield Status("improving", RANKED, start)
        with closing(self.search.propose(problem, run.rng)) as steps:
            while True:
                try:
                    step = steps.send(outcomes)
                except StopIteration as end:
                    choice = end.value or Choice()
                    run.ran_short |= choice.reason == "max_evals"
                    answer = choice.subset
                    break
                if isinstance(step, Status):
                    answer = step.best
                    done = RANKED + (IMPROVED - RANKED) * step.done
                    outcomes = yield replace(step, done=done, best=start, curve=None)
                    continue
                is_free = all(trial.model != "objective" for trial in step)
                trials = step if is_free else step[: run.afford(len(step), self.RESERVE)]
                outcomes = yield trials
                best += [
                    problem.scored(trial.subset, outcome)
                    for trial, outcome in zip(trials, outcomes, strict=True)
                    if trial.is_evaluation and not outcome.abandoned
                ]
                best = sorted(best)[:1]
                if len(trials) < len(step):
                    break
        return best[0].subset if answer is None and best else answer
