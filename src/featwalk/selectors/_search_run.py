"""The wiring of one search: its journal, folds, scorer, advisors, problem and engine."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from featwalk import searches
from featwalk._catalogue import NAMED_MODELS, SEARCHES, classes_in
from featwalk._data.dataset import Dataset
from featwalk._data.folds import resolved_cv, reusable_cv
from featwalk._data.rules import Rules
from featwalk._engine.cache import Replay
from featwalk._engine.engine import Engine, Progress
from featwalk._engine.history import Columns, Fits
from featwalk._engine.journal import Journal
from featwalk._engine.last_check import LastCheck
from featwalk._engine.workers import Workers
from featwalk._migrations import journal_name, search_as_journals_name_it
from featwalk._plan.copies import with_few_copies_once
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import (
    InputError,
    check_count,
    check_number,
    counted,
    logger,
    named_or_own,
)
from featwalk._utils.deadline import Deadline
from featwalk._utils.seeding import resolve_seed
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Filter, Scorer, ScoringConfig, Search
from featwalk.extend._trial import Trial
from featwalk.objectives import CFS, Consistency
from featwalk.objectives._advisors import Advisors
from featwalk.objectives._named_models import NamedModel
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelScorer
from featwalk.searches import Guided
from featwalk.selectors._interface import SearchRecord
from featwalk.selectors._review import Requirements, Review

# Joined to the seed, so that the search's random draws differ from the folds' and the model's.
SEARCH_STREAM = 1
CONFIDENCE = 0.95

BY_NAME: dict[str, Callable[[], Search]] = classes_in(searches, SEARCHES)


def resolve_search(search: Any) -> Search:
    """The built-in search of that name, or the user's own instance."""
    resolved: Search = named_or_own("search", search, BY_NAME, method="propose", example="Guided()")
    return resolved


@dataclass(frozen=True)
class SearchResult:
    """What a `SubsetSelector` takes its fitted attributes from."""

    support: Mask
    record: SearchRecord
    front: Columns
    fits: Fits
    episodes: Columns
    cv_results: Columns
    seed: int
    tolerance: dict[str, Any] | None
    changes: dict[str, Any] | None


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

    def on_rows(
        self, data: Dataset, rules: Rules, wanted: Requirements | None = None
    ) -> SearchResult:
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
            review = Review(wanted, problem, scorer) if wanted else None
            return self._run(problem, scorer, advisors, seed, journal, review)

    def problem_and_scorer(self, data: Dataset, rules: Rules, seed: int) -> tuple[Problem, Scorer]:
        """What `on_rows` would search, for a caller that proposes the subsets itself."""
        data = rows_to_score(data, self._selector.objective)
        problem, scorer, _ = self._prepare(data, rules, self._selector.cv, seed)
        return problem, scorer

    def on_sums(self, scorer: Scorer, rules: Rules) -> SearchResult:
        """Search with a scorer that was made from ``partial_fit``'s running sums."""
        seed = resolve_seed(self._selector.random_state)
        problem = Problem(None, rules, None, scorer.scale, max_evals=None, n_folds=0)
        return self._run(self._with_settings(problem, scorer), scorer, None, seed, journal=None)

    def _prepare(
        self, data: Dataset, rules: Rules, cv: Any, seed: int
    ) -> tuple[Problem, Scorer, Advisors]:
        config = ScoringConfig.of(data, self._selector.scoring, cv, seed)
        scorer = resolve_objective(self._selector.objective).prepare(data, config)
        advisors = Advisors(data, config, scorer)
        return self._with_settings(advisors.problem(rules), scorer), scorer, advisors

    def _digest(self, data: Dataset, rules: Rules, cv: Any, seed: int) -> str:
        """The name of this run's journal. A seed that was drawn is no part of it."""
        selector = copy(self._selector)
        selector.cv = resolved_cv(cv, data)
        selector.tolerance = selector.current = None  # They change no trial's outcome.
        selector.search = search_as_journals_name_it(selector.search)
        if isinstance(selector.objective, str) and selector.objective in NAMED_MODELS:
            selector.objective = NamedModel(selector.objective, data.task)  # As in checkpoint 1.
        if selector.random_state is not None:
            selector.random_state = seed
        return journal_name(selector.checkpoint, data, (selector, rules.candidates))

    def _with_settings(self, problem: Problem, scorer: Scorer) -> Problem:
        """Add the selector's budget and size penalty. A filter has its own view of size."""
        max_evals = self._selector.max_evals
        penalty = self._selector.size_penalty
        if max_evals is not None:
            check_count("max_evals", max_evals)
        problem = replace(problem, max_evals=max_evals)
        if isinstance(scorer, Filter):
            problem = replace(
                problem, size_penalty=0.0, relevances=problem.pooled(scorer.relevances)
            )
        if isinstance(penalty, str) and penalty == "auto":
            return problem
        check_number("size_penalty (if not 'auto')", penalty)
        return replace(problem, size_penalty=float(penalty))

    def _run(
        self,
        problem: Problem,
        scorer: Scorer,
        advisors: Advisors | None,
        seed: int,
        journal: Journal | None,
        review: Review | None = None,
    ) -> SearchResult:
        rng = np.random.default_rng([seed, SEARCH_STREAM])
        search = resolve_search(self._selector.search)
        steps = search.propose(problem, rng)
        # The check is the last step of our own search, and overrules any other.
        check = partial(LastCheck, warns_of_change=not (isinstance(search, Guided) or review))
        replay = Replay(journal, problem.scale) if journal else None
        scorer_of = advisors.scorer_of if advisors else partial(_without_rows, scorer)
        is_checked = self._selector._checks_answer and isinstance(scorer, ModelScorer)
        with Workers(self._selector.n_jobs) as workers:
            engine = Engine(
                problem, scorer, scorer_of, workers, self._deadline, self._progress, replay
            )
            run = engine.run(steps, check if is_checked else None, review)
        tolerance, changes = review.account(run.subset) if review else (None, None)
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
            fits=run.fits,
            episodes=run.episodes,
            cv_results=_cv_results(problem, run.curve, advisors),
            seed=seed,
            tolerance=tolerance,
            changes=changes,
        )


def holds_rows_out(objective: Any) -> bool:
    """Whether copied rows could leak. Any objective but our filters may use the folds."""
    return not isinstance(resolve_objective(objective), CFS | Consistency)


def rows_to_score(data: Dataset, objective: Any) -> Dataset:
    return with_few_copies_once(data) if holds_rows_out(objective) else replace(data, copies=None)


def _without_rows(objective: Scorer, trial: Trial) -> Scorer:
    if not trial.is_evaluation:
        raise InputError(
            "partial_fit stores no rows, and this search needs them. Use search='best-first'."
        )
    return objective


def _cv_results(
    problem: Problem, curve: Mapping[str, Any] | None, advisors: Advisors | None
) -> Columns:
    """The selector's ``cv_results_``, from the smallest size up."""
    if curve is None or advisors is None:
        return {key: np.empty(0) for key in ("size", "columns", "score", "low", "high", "metric")}
    measure = advisors.fit_measure(curve["model"])
    ascending = np.argsort(curve["sizes"])
    scores = measure.scale.score(np.asarray(curve["losses"])[ascending])  # (size, fold)
    means = scores.mean(axis=1)
    n_folds = scores.shape[1]
    margins = np.full(len(means), np.nan)
    if n_folds > 1:
        margins = stats.t.ppf((1 + CONFIDENCE) / 2, n_folds - 1) * stats.sem(scores, axis=1)

    ranks = np.argsort(np.argsort(-curve["priority"], kind="stable"))
    names = problem.data.table.column_names()
    columns = np.empty(len(means), object)
    for row, size in enumerate(np.asarray(curve["sizes"])[ascending]):
        columns[row] = tuple(names[problem.columns(ranks < size)].tolist())
    return {
        "size": np.array([len(each) for each in columns]),
        "columns": columns,
        "score": means,
        "low": means - margins,
        "high": means + margins,
        "metric": np.full(len(means), measure.name),
    }
