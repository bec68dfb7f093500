"""``featwalk select``: search for a subset, assess it, and save the result."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._cli.assessing import assessment_fields, print_assessment
from featwalk._cli.files.reader import Reading
from featwalk._cli.files.result_file import make_result, write_result
from featwalk._cli.inputs import Source, plan_fields, read_plan
from featwalk._cli.outputs import deliver_result, is_replaceable
from featwalk._cli.settings import (
    BUILT_IN,
    blaming_the_model,
    command_to_repeat,
    on_cluster,
    saved_settings,
    selector_parameters,
)
from featwalk._cli.terminal import Terminal
from featwalk._data.dataset import Dataset
from featwalk._data.folds import DEFAULT_FOLDS
from featwalk._plan import Plan
from featwalk._plan.copies import with_few_copies_once
from featwalk._utils.checks import InputError, as_records, check_count, counted
from featwalk._utils.deadline import Deadline
from featwalk._utils.formats import shown_as
from featwalk.assessment._assess import assess_dataset
from featwalk.assessment._fold import catching_warnings, warn_once
from featwalk.assessment._result import Assessment
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._resolve import resolve_objective
from featwalk.selectors import SubsetSelector
from featwalk.selectors._interface import SearchRecord, Selection
from featwalk.selectors._leakage import warn_of_leaks

# The reasons to stop that leave a search unfinished, in the user's words.
UNFINISHED = {"max_time": "the time limit", "interrupted": "Ctrl-C"}


@dataclass(frozen=True)
class Job:
    """The flags that say how to run, whether to assess, and where to write."""

    seed: int | None
    jobs: int
    checkpoint: Path | None
    scheduler: str | None
    assess: bool | None  # None: yes, where that is possible.
    folds: int | None
    out: Path | None
    report: Path | None


def run_select(terminal: Terminal, source: Source, flags: dict[str, Any], job: Job) -> None:
    """Search, print the selection, and then assess it. Whatever ends the run, the result is saved.

    ``flags`` are those that become the selector's parameters.
    """
    _check_job(job)
    with on_cluster(job.scheduler), blaming_the_model(flags["model"]):
        plan, reading = read_plan(terminal, source, flags)
        data = plan.data
        selector = SubsetSelector(
            **selector_parameters(flags, data),
            random_state=job.seed,
            n_jobs=-1 if job.scheduler else job.jobs,
            checkpoint=job.checkpoint,
        )
        selection = search(terminal, selector, plan)
        settings = saved_settings(flags | {"folds": job.folds}, source)
        result = _result(selector, selection, data, reading, settings) | plan_fields(plan)
        try:
            _save_early(job.out, result)
            print_selection(terminal, selector, plan, selection)
            selection.raise_if_interrupted()
            assessment = _assessed(terminal, selector, selection, plan, job)
            if assessment:
                result["assessment"] = assessment_fields(assessment)
                print_assessment(terminal, assessment)
            else:
                warn_of_leaks(data, selection.support)
                if terminal.doubts:
                    result["warnings"] = as_records(terminal.doubts)
            if assessment and job.report:
                command = command_to_repeat(source, settings, selector.seed_)
                _write_report(assessment, job.report, command, reading)
                terminal.note(f"Wrote the report to {job.report}.")
        except KeyboardInterrupt:
            if selector.stop_reason_ != "interrupted":
                terminal.note(f"Ctrl-C ended the assessment. {_way_to_resume(selector)}")
            raise
        finally:
            deliver_result(terminal, job.out, result)


def _check_job(job: Job) -> None:
    if job.report and job.assess is False:
        raise InputError("--report shows the assessment, so it cannot go with --no-assess.")
    if job.folds is not None:
        check_count("--folds", job.folds, 2)


def _save_early(out: Path | None, result: dict[str, Any]) -> None:
    """Write the result now, so that a run that is killed in its assessment still leaves it.

    On a full disk the run goes on and prints its result. The last write reports the failure.
    """
    if out and is_replaceable(out):
        with suppress(InputError):
            write_result(out, result)


def search(terminal: Terminal, selector: SubsetSelector, plan: Plan) -> Selection:
    """Fit the selector under a progress bar. After Ctrl-C this returns the best so far."""
    with terminal.progress() as progress:
        return selector._select(plan.data, left_out=plan.left_out, progress=progress)


def _kept_names(selection: Selection, data: Dataset) -> list[str]:
    return list(compress(data.table.names or (), selection.support))


def _record_of(selection: Selection) -> SearchRecord:
    assert selection.search is not None  # A SubsetSelector always searches.
    return selection.search


def print_selection(
    terminal: Terminal, selector: SubsetSelector, plan: Plan, selection: Selection
) -> None:
    data = plan.data
    kept = _kept_names(selection, data)
    record = _record_of(selection)
    terminal.say(f"Kept {len(kept)} of {counted(plan.n_offered, 'column')}:")
    for name in kept:
        terminal.say(f"  {name}")
    if selector.costs:
        terminal.say(f"Cost: {math.fsum(selector.costs.get(name, 1) for name in kept):g}.")
    terminal.say(f"Search score: {_describe_score(selector, data, record.metric)}.")
    terminal.say("This is optimistic: the same rows guided the search.")
    if selector.stop_reason_ == "no_signal":
        terminal.say("No signal: no subset predicted clearly better than no columns at all.")
    terminal.note(f"Scored {counted(selector.n_evals_, 'subset')} with seed {selector.seed_}.")
    if record.n_recalled:
        terminal.note(f"Resumed: {counted(record.n_recalled, 'score')} came from the checkpoint.")
    if cause := UNFINISHED.get(selector.stop_reason_):
        terminal.say(f"Unfinished: {cause} ended the search, and this is its best so far.")
        terminal.note(_way_to_resume(selector))


def _way_to_resume(selector: SubsetSelector) -> str:
    if selector.checkpoint:
        return f"Run the same command again to resume from the checkpoint in {selector.checkpoint}."
    return (
        f"Add --seed {selector.seed_} to start over, and --checkpoint FOLDER to be able to resume."
    )


def _describe_score(selector: SubsetSelector, data: Dataset, metric: str) -> str:
    """The search's score as text. A default loss comes with a more familiar metric."""
    if selector.scoring or not metric.startswith("neg_"):
        return f"{metric} {selector.score_:.4g}"
    shown = shown_as(metric)
    loss = f"{shown.name} {shown.text(selector.score_)}"
    if len(data.target.parts) > 1:
        return f"{loss}, a mean over the targets"
    if not data.target.is_categorical:
        return f"R2 {1 + selector.score_ / data.y.var():.3f}, MSE {-selector.score_:.4g}"
    if selector.stop_reason_ in UNFINISHED or selector.objective not in BUILT_IN:
        return loss
    if data.target.n_outputs == 2:
        return f"AUC {_score_by(selector, data, 'roc_auc'):.3f}, {loss}"
    return f"accuracy {_score_by(selector, data, 'accuracy'):.3f}, {loss}"


def _score_by(selector: SubsetSelector, data: Dataset, metric: str) -> float:
    """Score the kept columns once more, by another metric."""
    data = with_few_copies_once(data)
    kept = replace(data, table=data.table.take_columns(selector.support_))
    config = ScoringConfig.of(data, metric, selector.cv, selector.seed_)
    scorer = resolve_objective(selector.objective).prepare(kept, config)
    all_kept = Trial(np.ones(kept.table.n_columns, bool))
    return scorer.score(all_kept, Deadline()).score


def _result(
    selector: SubsetSelector,
    selection: Selection,
    data: Dataset,
    reading: Reading,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The result file's fields, but for the assessment."""
    result = make_result(
        _kept_names(selection, data),
        reading.target_name,
        data,
        scores={"metric": _record_of(selection).metric, "search_optimistic": selector.score_},
        n_evals=selector.n_evals_,
        stop_reason=selector.stop_reason_,
    )
    if selector.costs:
        result["front"] = _cost_front(selector, data)
    result["settings"] = settings
    result["seed"] = selector.seed_
    return result


def _cost_front(selector: SubsetSelector, data: Dataset) -> list[dict[str, Any]]:
    """The best subset that was found at each cost."""
    front = selector.front_
    names = data.table.column_names()
    return [
        {"cost": cost, "search_optimistic": score, "selected": names[subset.nonzero()[-1]]}
        for cost, score, subset in zip(front["cost"], front["score"], front["subset"], strict=True)
    ]


def _assessed(
    terminal: Terminal,
    selector: SubsetSelector,
    selection: Selection,
    plan: Plan,
    job: Job,
) -> Assessment | None:
    """Assess the selection. None if that is not wanted, or is impossible and not demanded."""
    is_demanded = job.assess or job.report
    if job.assess is False:
        return None
    if selector.stop_reason_ == "max_time" and not is_demanded:
        terminal.note("Not assessed, as time is up. With --assess each fold gets the same limit.")
        return None
    terminal.note("Assessing: the selection runs again in each fold (--no-assess skips this).")
    model = selector.objective if selector.objective in ("knn", "svm", "random-forest") else None
    try:
        with terminal.progress() as progress, catching_warnings() as caught:
            assessment = assess_dataset(
                selector,
                plan.data,
                estimator=None,
                cv=job.folds or DEFAULT_FOLDS,
                left_out=plan.left_out,
                random_state=selector.seed_,
                scoring=selector.scoring,
                checkpoint=job.checkpoint,
                n_jobs=selector.n_jobs,
                selection=selection,
                progress=progress,
                earlier=terminal.warnings,
            )
    except ValueError as error:  # The selection stands, though the table is too small for folds.
        if is_demanded or not (model or isinstance(error, InputError)):
            raise
        terminal.note(f"Not assessed: {error}")
        return None
    warn_once(caught)
    return assessment


def _write_report(assessment: Assessment, path: Path, command: str, reading: Reading) -> None:
    """The page also shows the command that repeats the run, and how the table was read."""
    named = replace(assessment, target=", ".join(reading.target_names))
    named.to_html(path, command=command, notes=reading.notes)
