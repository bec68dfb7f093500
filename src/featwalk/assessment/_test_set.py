"""Read a lazy table for an assessment. A large one has a test set to spare, and needs no folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featwalk._data.folds import is_count
from featwalk._data.lazy import Sample, Sampler, as_lazy, draw_together
from featwalk._data.lazy.sampling import Piece
from featwalk._data.roles import Roles, Rows, Structure, names_in
from featwalk._engine.engine import Progress
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError
from featwalk._utils.seeding import resolve_seed
from featwalk.assessment._arguments import Arguments, steps_of
from featwalk.assessment._nested_cv import evaluation_objective
from featwalk.construction import CandidateFeatures
from featwalk.extend._trial import Status
from featwalk.objectives._metrics import _takes_weights
from featwalk.selectors._base import BaseSelector
from featwalk.selectors._foreign import as_selector
from featwalk.selectors._lazy import Survey, _can_weigh, fit_lazy, stored_seed, survey


@dataclass(frozen=True)
class Split:
    """How a sample of a large table is parted into a training set and a test set."""

    is_test: Mask
    kind: str  # As `Holdout.kind`.
    known: Structure


def read_lazy(
    arguments: Arguments, X: Any, y: Any, **by_row: Any
) -> tuple[Arguments, Rows, Split | None]:
    """The whole of a small table, or samples from both sides of a large one's split.

    One of our selectors may read more training rows of fewer columns, so it is fitted here.
    """
    progress, fitted = arguments.progress(), arguments.fitted
    seed = resolve_seed(arguments.random_state)
    if arguments.random_state is not None:
        arguments = replace(arguments, random_state=seed)  # A generator gives another each time.
    elif arguments.checkpoint is not None:
        seed = stored_seed(arguments.checkpoint, X, y, seed)
    model = evaluation_objective(arguments.selector, arguments.estimator)
    if reserved := getattr(fitted, "_reserved", None):
        sides = _reserved_sides(reserved, X, y, arguments.task, progress, by_row)
    else:
        options = {"task": arguments.task, "progress": progress, "estimator": model}
        found = survey(as_selector(arguments.reader), X, y, seed=seed, **options, **by_row)
        if found.is_whole:
            frame = found.sample.piece.frame.to_native()
            return arguments, arguments.rows(frame, y, **by_row), None
        if fitted is not None:
            raise InputError(
                "refit=False cannot take this selector with a large lazy table: its fit may have "
                "read any row, so no test set is left. Leave refit out."
            )
        sides = found.sampler.split()
        del found  # Its sample is of both sides, and its memory is needed.
    _refuse_what_needs_all_rows(arguments)
    scoring = arguments.scoring
    if not _can_weigh(model) or (callable(scoring) and not _takes_weights(scoring)):
        sides = replace(sides[0], oversamples=False), replace(sides[1], oversamples=False)
    train, test = draw_together(sides)
    selector = arguments.selector
    if fitted is None and isinstance(selector, BaseSelector) and not selector._has_users_fit():
        fitted = arguments.for_this_run(selector, seed)
        fitted.task = arguments.task
        fit_lazy(fitted, Survey(sides[0], train), progress, arguments.fit_params)
        if getattr(fitted, "stop_reason_", None) == "interrupted":
            raise KeyboardInterrupt
    n_train, joined = train.n_rows, train.joined(test).piece
    del train, test
    order = np.argsort(joined.positions)  # The plan looks for signs of time in the rows' order.
    joined = Piece(joined.frame[order], joined.positions[order], joined.factors[order])
    sample = Sample(joined, sides[0].roles)
    features = arguments.rows(sample.piece.frame.to_native(), y, **by_row).X
    split = Split(order >= n_train, str(sides[0].held_out), sides[0].known)
    return (
        replace(arguments, random_state=seed, fitted=fitted),
        sample.rows._replace(X=features),
        split,
    )


def _reserved_sides(
    reserved: Any, X: Any, y: Any, task: str, progress: Progress | None, by_row: dict[str, Any]
) -> tuple[Sampler, Sampler]:
    """The split of a fit that left its test rows unread."""
    seed, known, holdout = reserved

    def report(stage: str, done: float) -> None:
        if progress:
            progress(Status(stage, done), 0)

    table = as_lazy(X, needed=[name for each in (y, *by_row.values()) for name in names_in(each)])
    sampler = Sampler.of(
        table, Roles.of(table.columns, y, task=task, **by_row), seed, report=report
    )
    is_same_table = sampler.n_rows == known.n_rows
    train, test = sampler.knowing(known).split()
    if not (is_same_table and repr(train.holdout) == repr(holdout)):
        raise InputError("refit=False, but the selector was fitted on other rows, groups or times.")
    return train, test


def _refuse_what_needs_all_rows(arguments: Arguments) -> None:
    if not is_count(arguments.cv):
        raise InputError(
            "A large lazy table is assessed on a test set, and not on the folds of cv. Leave cv "
            "out, and name a column as groups or time to say how the rows are split."
        )
    for step in steps_of(arguments.selector):
        if isinstance(step, CandidateFeatures) and step._checked_history().n_needed:
            raise InputError(
                "Lags and windows need consecutive rows, and only a sample of this lazy table is "
                "read. Compute them in the table's own engine, or pass a part of it in memory."
            )
