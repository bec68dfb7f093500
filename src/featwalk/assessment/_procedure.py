"""The steps of an assessment, on the dataset of a plan."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._engine.engine import Progress
from featwalk._engine.identity import identify
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._report.assessment import Assessment
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import Doubt
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import resolve_seed, seeded
from featwalk.assessment._budgets import ladder
from featwalk.assessment._caught_warnings import catching_warnings, distinct, warn_once
from featwalk.assessment._conclusion import conclude
from featwalk.assessment._construction import Construction
from featwalk.assessment._evidence import EvidencePlan
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._review import Review
from featwalk.assessment._running import FoldRunner
from featwalk.assessment._selection import judge_for, select, settings_of
from featwalk.assessment._stored_folds import check_stored_folds
from featwalk.selectors._interface import Selection

ALL_ROWS_KEY = "all rows"  # The journal's entry for the selection on all the rows.


def assess_dataset(
    selector: Any,
    data: Dataset,
    *,
    estimator: Any,
    cv: Any,
    scoring: Any,
    checkpoint: Any,
    n_jobs: Any,
    random_state: Any,
    left_out: Mask | None = None,
    evidence: bool = True,
    selection: Selection | None = None,
    progress: Progress | None = None,
    construction: Construction | None = None,
    earlier: Sequence[Warning] = (),
) -> Assessment:
    """Select on all the rows, run the folds, and conclude. The parameters are those of `assess`.

    ``selection`` is the selector's result on these very rows, if the caller already has it.
    ``construction`` is what made the table, and ``earlier`` the warnings drawn on the way here.
    """
    settings = settings_of(selector)
    seed = resolve_seed(random_state)
    if left_out is None:
        left_out = np.zeros(data.table.n_columns, bool)
    if settings.drawn_seed is not None:  # Assess the selection that the user already holds.
        selector = unfitted_copy(selector).set_params(random_state=settings.drawn_seed)
    if checkpoint is None:
        checkpoint = settings.checkpoint
    if n_jobs is None:
        n_jobs = settings.n_jobs
    with catching_warnings() as caught, ExitStack() as stack:
        journal = None
        if checkpoint is not None:
            given_seed = None if random_state is None else seed
            identity = ("assess", selector, estimator, left_out, cv, scoring, given_seed)
            journal = stack.enter_context(Journal(checkpoint, identify(data, identity), seed))
            seed = journal.seed  # A resumed run goes on with the seed that it first drew.
        selector = _copy_for_this_run(selector, seed, n_jobs=n_jobs, checkpoint=checkpoint)
        judge = judge_for(selector, estimator)
        nested = NestedCV.of(selector, data, judge=judge, scoring=scoring, cv=cv, seed=seed)
        nested = replace(nested.without(left_out), construction=construction)
        if journal:
            check_stored_folds(nested, journal)
        folds = stack.enter_context(FoldRunner(nested, n_jobs, journal, progress))
        folds.select_ahead()
        if selection is None:
            # A selector's own journal is the better one: its history comes back from it too.
            selection = _select_on_all_rows(nested, None if settings.keeps_journal else journal)
        plan = EvidencePlan.of(nested, selection.support) if evidence else None
        budgets = ladder(nested, selection.support) if evidence else []
        folds.start(plan.refits(budgets) if plan else None)
        review = Review.of(nested, selection.support, plan, budgets)
        results = folds.results()
    warn_once(caught)
    doubts = [each for each in distinct([*earlier, *caught]) if isinstance(each, Doubt)]
    return conclude(nested, results, selection, plan, review, doubts)


def _copy_for_this_run(selector: Any, seed: int, **run_parameters: Any) -> Any:
    """A seeded copy, with those of the assessment's parameters that it takes and left unset."""
    selector = seeded(selector, seed)
    for name in settings_of(selector).run_parameters:
        if getattr(selector, name) is None:
            setattr(selector, name, run_parameters[name])
    return selector


def _select_on_all_rows(nested: NestedCV, journal: Journal | None) -> Selection:
    if journal and (entry := journal.recall(ALL_ROWS_KEY)):
        columns = np.arange(nested.data.table.n_columns)
        return Selection(np.isin(columns, from_text(entry["support"])))
    selection = select(nested.selector, nested.data, left_out=nested.left_out)
    if journal:
        journal.write(ALL_ROWS_KEY, {"support": to_text(np.flatnonzero(selection.support))})
    return selection
