"""The wiring of one search: its journal, folds, scorer, advisors, problem and engine."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featwalk._catalogue import NAMED_MODELS
from featwalk._data.dataset import Dataset
from featwalk._data.folds import resolved_cv, reusable_cv
from featwalk._data.rules import Rules
from featwalk._engine.engine import Engine, Progress
from featwalk._engine.history import Columns
from featwalk._engine.identity import identify
from featwalk._engine.journal import Journal
from featwalk._engine.last_check import LastCheck
from featwalk._engine.replay import Replay
from featwalk._engine.workers import Workers
from featwalk._plan.copies import with_few_copies_once
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, check_count, check_number, counted, logger
from featwalk._utils.deadline import Deadline
from featwalk._utils.seeding import resolve_seed
from featwalk.extend._problem import Problem, resolve_size_penalty
from featwalk.extend._protocols import Advisor, Filter, Scorer, ScoringConfig
from featwalk.objectives._advisors import Advisors
from featwalk.objectives._named_models import NamedModel
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelObjective
from featwalk.searches import Guided
from featwalk.searches._resolve import resolve_search
from featwalk.selectors._interface import SearchRecord

# Joined to the seed, so that the search's random draws differ from the folds' and the model's.
SEARCH_STREAM = 1


@dataclass(frozen=True)
class SearchResult:
    """What a `SubsetSelector` takes its fitted attributes from."""

    support: Mask
    record: SearchRecord
    front: Columns
    episodes: Columns
    seed: int


class SearchRun:
    """One run of a `SubsetSelector`'s search. It reads the selector, and never changes it.

    The time limit starts when this is made.
    """

    def __init__(self, selector: Any, progress: Progress | None) -> None:
        if selector.max_time is not None:
            check_number("max_time", selector.max_time)
        self._selector = selector
        self._progress = progress
        self._deadline = Deadline(selector.max_time)

    def on_rows(self, data: Dataset, rules: Rules) -> SearchResult:
        """Search with the selector's objective, resuming from its checkpoint if it has one."""
        selector = self._selector
        cv = reusable_cv(selector.cv)
        seed = resolve_seed(selector.random_state)
        data = rows_to_score(data, self._selector.objective)
        with ExitStack() as stack:
            journal = None
            if selector.checkpoint is not None:
                digest = self._digest(data, rules, cv, seed)
                journal = stack.enter_context(Journal(selector.checkpoint, digest, seed))
                seed = journal.seed  # A resumed run goes on with the seed that it first drew.
            problem, scorer, advisors = self._prepare(data, rules, cv, seed)
            return self._run(problem, scorer, advisors.get, seed, journal)

    def problem_and_scorer(self, data: Dataset, rules: Rules, seed: int) -> tuple[Problem, Scorer]:
        """What `on_rows` would search, for a caller that proposes the subsets itself."""
        data = rows_to_score(data, self._selector.objective)
        problem, scorer, _ = self._prepare(data, rules, self._selector.cv, seed)
        return problem, scorer

    def on_sums(self, scorer: Scorer, rules: Rules) -> SearchResult:
        """Search with a scorer that was made from ``partial_fit``'s running sums."""
        seed = resolve_seed(self._selector.random_state)
        return self._run(self._problem(rules, scorer), scorer, _no_advisor, seed, journal=None)

    def _prepare(
        self, data: Dataset, rules: Rules, cv: Any, seed: int
    ) -> tuple[Problem, Scorer, Advisors]:
        config = ScoringConfig.of(data, self._selector.scoring, cv, seed)
        scorer = resolve_objective(self._selector.objective).prepare(data, config)
        advisors = Advisors(data, config, scorer)
        problem = replace(
            self._problem(rules, scorer),
            rows=data,
            n_folds=len(config.folds),
            advising=advisors.advising,
        )
        return problem, scorer, advisors

    def _digest(self, data: Dataset, rules: Rules, cv: Any, seed: int) -> str:
        """The name of this run's journal. A seed that was drawn is no part of it."""
        selector = copy(self._selector)
        selector.cv = resolved_cv(cv, data)
        if isinstance(selector.objective, str) and selector.objective in NAMED_MODELS:
            selector.objective = NamedModel(selector.objective, data.task)  # As in checkpoint 1.
        if selector.random_state is not None:
            selector.random_state = seed
        return identify(data, (selector, rules.candidates))

    def _problem(self, rules: Rules, scorer: Scorer) -> Problem:
        """The problem without its dataset, folds and advisors, which `_prepare` adds."""
        selector = self._selector
        if selector.max_evals is not None:
            check_count("max_evals", selector.max_evals)
        return Problem(
            rows=None,
            rules=rules,
            size_penalty=resolve_size_penalty(selector.size_penalty, isinstance(scorer, Filter)),
            scale=scorer.scale,
            max_evals=selector.max_evals,
            n_folds=0,
            relevances=rules.pooled(scorer.relevances) if isinstance(scorer, Filter) else None,
        )

    def _run(
        self,
        problem: Problem,
        scorer: Scorer,
        get_advisor: Callable[[str], Advisor],
        seed: int,
        journal: Journal | None,
    ) -> SearchResult:
        rng = np.random.default_rng([seed, SEARCH_STREAM])
        search = resolve_search(self._selector.search)
        steps = search.propose(problem, rng)
        # The check is the last step of our own search, and overrules any other.
        check = partial(LastCheck, warns_of_change=not isinstance(search, Guided))
        replay = Replay(journal) if journal else None
        with Workers(self._selector.n_jobs) as workers:
            engine = Engine(
                problem, scorer, get_advisor, workers, self._deadline, self._progress, replay
            )
            run = engine.run(steps, check if self._selector._checks_answer else None)
        if journal and journal.n_recalled:
            logger.info(
                "Resumed: %s came from the checkpoint.", counted(journal.n_recalled, "score")
            )
        record = SearchRecord(
            history=run.history,
            metric=getattr(scorer, "metric_name", "score"),
            score=run.score,
            stop_reason=run.stop_reason,
            n_recalled=journal.n_recalled if journal else 0,
        )
        return SearchResult(
            support=run.subset.copy(),
            record=record,
            front=run.history.front(problem.rules),
            episodes=run.episodes,
            seed=seed,
        )


def rows_to_score(data: Dataset, objective: Any) -> Dataset:
    """A filter holds no rows out, so copies cannot flatter it and it is given them all."""
    if isinstance(resolve_objective(objective), ModelObjective):
        return with_few_copies_once(data)
    return replace(data, copies=None)


def _no_advisor(name: str) -> Advisor:
    raise InputError(
        "partial_fit stores no rows, and an advisor needs them. Use search='best-first'."
    )
