"""Fit a selector to a lazy table: on a sample, and then on more rows of fewer columns."""

import json
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.util import find_spec
from traceback import walk_stack
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import make_dataset
from featwalk._data.folds import is_count
from featwalk._data.lazy import Sample, Sampler, as_lazy
from featwalk._data.lazy.engines import lazy_columns
from featwalk._data.lazy.sampling import sample_size
from featwalk._data.lazy.table import LazyTable
from featwalk._data.roles import Roles, Structure, names_in
from featwalk._data.table import read_table
from featwalk._engine.engine import Progress
from featwalk._engine.identity import DIGEST_LENGTH
from featwalk._engine.journal import Journal
from featwalk._plan import Plan, Stated, find_structure
from featwalk._plan.plan import log_task
from featwalk._utils.checks import (
    InputError,
    as_records,
    counted,
    issue,
    logger,
    recording_warnings,
    withholding_warnings,
)
from featwalk._utils.estimators import holds_ranker
from featwalk._utils.seeding import resolve_seed
from featwalk.extend._trial import Status
from featwalk.objectives._estimator.routing import takes_weights
from featwalk.objectives._metrics import _takes_weights
from featwalk.objectives._named_models import NamedModel
from featwalk.selectors._interface import Selector, SelectorSettings
from featwalk.selectors._narrowing import MIN_RUNNERS_UP

STRETCH_SHARE = 0.2  # Rows that are read in stretches, as a share of a first sample's.
MIN_GROWTH = 1.5  # A second sample must have so many times the rows of the first.


@dataclass(frozen=True)
class Survey:
    """A first sample of a lazy table, and a sampler that follows the table's structure."""

    sampler: Sampler
    sample: Sample
    is_whole: bool = False  # Whether the table is so small that the sample is all of it.

    @property
    def known(self) -> Structure:
        return Structure() if self.is_whole else self.sampler.known


def survey(
    selector: Selector | None,
    X: Any,
    y: Any,
    *,
    task: str = "auto",
    seed: int,
    progress: Progress | None = None,
    estimator: Any = None,
    n_rows: int | None = None,
    **by_row: Any,
) -> Survey:
    """Draw the first sample, and find the groups and the time order if neither is stated.

    A thin sample parts the neighbouring rows that show them, so they are also sought in a few
    stretches of the table. ``estimator`` is a model that must learn from the sample too.
    """
    settings = SelectorSettings() if selector is None else selector._settings()
    table = _as_lazy(X, y, by_row)
    roles = Roles.of(table.columns, y, task=task, **by_row)

    def report(stage: str, done: float) -> None:
        if progress:
            progress(Status(stage, done), 0)

    oversamples = all(map(_can_weigh, (estimator, settings.estimator, settings.model_objective)))
    oversamples &= _scores_with_weights(settings.scoring)
    # Much of scikit-learn takes no Arrow table, and a user who has such a model mostly has pandas.
    has_estimator = settings.estimator is not None or hasattr(estimator, "fit")
    has_estimator |= not hasattr(selector, "_narrowing")
    as_pandas = has_estimator and find_spec("pandas") is not None
    sampler = Sampler.of(
        table, roles, seed, oversamples=oversamples, as_pandas=as_pandas, report=report
    )
    n_columns = len(sampler.features)
    n_rows = n_rows or sample_size(n_columns, is_last=False)
    if sampler.n_rows <= n_rows:
        return Survey(sampler, sampler.draw(n_rows=n_rows), is_whole=True)
    if not is_count(settings.cv) and (
        isinstance(settings.cv, PredefinedSplit) or not hasattr(settings.cv, "split")
    ):
        raise InputError(
            "cv lists rows, but only a sample of this lazy table is read. Give a number of folds "
            "or a splitter, or name a column as groups or time."
        )
    if roles.groups is not None or roles.time is not None:
        return Survey(sampler, sampler.draw(n_rows=n_rows))

    n_in_stretches = int(STRETCH_SHARE * sample_size(n_columns, is_last=False))
    samples = sampler.draw_with_stretches(n_rows, n_in_stretches)
    known = _with_structure_of(samples.pop(), sampler.known, selector, task)
    sampler = sampler.knowing(_with_structure_of(samples[0], known, selector, task))
    if sampler.known.groups is not None:
        samples.clear()  # Its groups are not whole, and its memory is needed.
    return Survey(sampler, samples[0] if samples else sampler.draw(n_rows=n_rows))


def _as_lazy(X: Any, y: Any, by_row: dict[str, Any]) -> LazyTable:
    return as_lazy(X, needed=[name for each in (y, *by_row.values()) for name in names_in(each)])


def _with_structure_of(
    sample: Sample, known: Structure, selector: Selector | None, task: str
) -> Structure:
    """Stretches may hold one class only, and show nothing. The fit reports any other fault."""
    rows = sample.rows
    with withholding_warnings(), suppress(InputError):
        table = read_table(rows.X, selector and selector._settings().categorical_features)
        data = make_dataset(table, rows.y, task=task, sample_weight=rows.sample_weight)
        stated = Stated.of_cv(data, None) if selector is None else selector._stated(table)
        return find_structure(data, replace(stated, known=known))
    return known


def _can_weigh(model: Any) -> bool:
    """Whether weights can undo an oversampling for it. A ranker needs its queries as they are."""
    if isinstance(model, NamedModel):
        model = model.pipeline_for(np.zeros(0, bool))
    is_estimator = hasattr(model, "fit") and hasattr(model, "get_params")
    return not is_estimator or (takes_weights(model) and not holds_ranker(model))


def _scores_with_weights(scoring: Any) -> bool:
    """scikit-learn's scorers all accept weights, but the metric inside one may not."""
    if isinstance(scoring, str):
        scoring = get_scorer(scoring) if scoring in get_scorer_names() else None
    return not callable(scoring) or _takes_weights(getattr(scoring, "_score_func", scoring))


def stored_seed(folder: Any, X: Any, y: Any, seed: int) -> int:
    """The seed that an earlier run on this table drew, so that this one reads the same rows."""
    columns = X.columns if isinstance(X, LazyTable) else lazy_columns(X)
    description = json.dumps(["sample", list(map(str, columns)), names_in(y)])
    with Journal(folder, sha256(description.encode()).hexdigest()[:DIGEST_LENGTH], seed) as journal:
        return journal.seed


def fit_lazy_table(
    selector: Any, X: Any, y: Any, fit_params: dict[str, Any], **by_row: Any
) -> None:
    """The ``fit`` of a `BaseSelector`."""
    _refuse_model_in_pipeline()
    seed = resolve_seed(selector.random_state)
    folder = getattr(selector, "checkpoint", None)
    if folder is not None and selector.random_state is None:
        seed = stored_seed(folder, X, y, seed)
    progress = selector._verbose_progress()
    table = _as_lazy(X, y, by_row)
    n_columns = len(table.columns)
    can_narrow = selector._narrowing() and not fit_params and n_columns > MIN_RUNNERS_UP
    n_rows = sample_size(n_columns, is_last=not (can_narrow or table.reserves_test_rows))
    with recording_warnings() as warned:
        options = {"task": selector.task, "seed": seed, "progress": progress, "n_rows": n_rows}
        found = survey(selector, table, y, **options, **by_row)
        if table.reserves_test_rows and not found.is_whole:
            train = found.sampler.split()[0]
            found = Survey(train, train.draw())
    fit_lazy(selector, found, progress, fit_params)
    selector.warnings_ = as_records(warned) + selector.warnings_


def _refuse_model_in_pipeline() -> None:
    """It would fail once the selection is done. Only the stack tells a step who is fitting it."""
    for frame, _ in walk_stack(None):
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "_fit" else None
        if isinstance(caller, Pipeline) and hasattr(caller, "predict"):
            raise InputError(
                "X is a lazy table, which the model at the end of this Pipeline cannot take. Fit "
                "the selector by itself. Then collect the kept columns and the target, and fit "
                "the model on those."
            )


def fit_lazy(
    selector: Any,
    found: Survey,
    progress: Progress | None = None,
    fit_params: dict[str, Any] | None = None,
) -> None:
    """Fit a `BaseSelector` to the first sample, and then to more rows of the best columns.

    Every row comes from the survey's sampler. A selector without a seed takes the sampler's.
    """
    sampler = found.sampler
    seeded = copy(selector)
    if not isinstance(selector.random_state, int | np.integer):
        seeded.random_state = sampler.seed
    narrowing = None if fit_params or found.is_whole else seeded._narrowing()
    with recording_warnings() as warned:
        plans = [seeded._plan_of(found.sample.rows, fit_params or {}, found.known)]
        log_task(plans[0].data, selector.task)
        seeded._fit_plan(plans[0], progress)
        try:
            last = seeded
            if narrowing and (
                second := _fit_narrowed(narrowing, found, plans[0], progress, warned)
            ):
                last = second[0]
                plans.append(second[1])
            last._warn_of_result(plans[-1].data)
        except KeyboardInterrupt:
            if not hasattr(seeded, "stop_reason_"):
                raise
            seeded.stop_reason_ = "interrupted"  # It holds the best result so far.
    samples = [
        {"n_rows": each.data.n_rows, "n_columns": each.data.table.n_columns} for each in plans
    ]
    n_used = samples[-1]["n_rows"]
    seeded.warnings_ = as_records(warned)
    seeded.data_summary_ |= {
        "n_rows": n_used,
        "n_table_rows": sampler.n_rows,
        "samples": samples,
        "held_out": sampler.held_out,
    }
    # So that `assess` can draw the very test rows that this fit did not read.
    seeded._reserved = sampler.holdout and (sampler.seed, sampler.known, sampler.holdout)
    vars(selector).update(vars(seeded), random_state=selector.random_state)
    logger.info("Used %s of the table's %s.", f"{n_used:,}", counted(sampler.n_rows, "row"))


def _fit_narrowed(
    narrowing: Any, found: Survey, first: Plan, progress: Progress | None, warned: list[Any]
) -> tuple[Any, Plan] | None:
    """The narrowed selector and its plan. Its result is then the first selector's too."""
    sampler = found.sampler
    offered = narrowing.shortlist(first)
    if offered is None:
        return None
    names = np.array(sampler.features, object)
    summary = narrowing.selector.data_summary_
    columns = offered | np.array([name in (summary["groups"], summary["time"]) for name in names])
    n_rows = sample_size(int(columns.sum()), is_last=True)
    if n_rows < MIN_GROWTH * found.sample.n_rows:
        return None
    sample = sampler.draw(names[columns].tolist(), n_rows)
    if sample.n_rows <= found.sample.n_rows:
        return None
    narrow = narrowing.narrowed(first, columns, offered)
    seen = {each.code for each in warned}
    with withholding_warnings() as again:
        plan = narrow._plan_of(sample.rows, {}, sampler.known)
        narrow._fit_plan(plan, progress)
    for warning in again:
        if warning.code not in seen:
            issue(warning, stacklevel=2)
    if not narrowing.adopt(narrow, columns):
        return None
    for role in ("groups", "time"):
        summary[role] = summary[role] or narrow.data_summary_[role]
    return narrow, plan
