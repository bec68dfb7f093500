"""``featwalk select``."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._assessment.caught_warnings import catching_warnings, warn_once
from featwalk._assessment.procedure import assess_dataset
from featwalk._cli.assessing import assessment_fields, print_assessment
from featwalk._cli.named_models import NamedModel
from featwalk._cli.output import check_destinations
from featwalk._cli.reading import Source, read_dataset
from featwalk._cli.settings import (
    blaming_the_model,
    command_to_repeat,
    folds_for,
    on_cluster,
    saved_settings,
    selector_parameters,
)
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError, check_count, counted
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import DEFAULT_FOLDS
from featwalk._core.protocols import ScoringConfig
from featwalk._core.trial import Trial
from featwalk._io.result_file import make_result, write_result
from featwalk._report.assessment import Assessment
from featwalk._selectors import SubsetSelector
from featwalk._selectors.selection import SearchRecord, Selection
from featwalk.objectives import Forest

UNFINISHED = {"max_time": "the time limit", "interrupted": "Ctrl-C"}


@dataclass(frozen=True)
class Job:
    """The flags that are no parameters of the search."""

    seed: int | None
    jobs: int
    checkpoint: Path | None
    scheduler: str | None
    assess: bool | None  # None: yes, where that is possible.
    folds: int | None
    out: Path | None
    report: Path | None


def run_select(terminal: Terminal, source: Source, flags: dict[str, Any], job: Job) -> None:
    check_destinations([source.file.path], out=job.out, report=job.report)
    if job.report and job.assess is False:
        raise InputError("--report shows the assessment, so it cannot go with --no-assess.")
    if job.folds is not None:
        check_count("--folds", job.folds, 2)
    with on_cluster(job.scheduler), blaming_the_model(flags["model"]):
        data, reading = read_dataset(terminal, source, flags["task"], flags["scoring"])
        selector = SubsetSelector(
            **selector_parameters(flags, source, data, reading),
            random_state=job.seed,
            n_jobs=-1 if job.scheduler else job.jobs,
            checkpoint=job.checkpoint,
        )
        selection = search(terminal, selector, data)
        kept = _kept_names(selection, data)
        settings = saved_settings(flags | {"folds": job.folds}, source)
        search_fields = _search_fields(selector, data, _record_of(selection))
        result = make_result(kept, reading.target_name, data, **search_fields)
        result |= {"settings": settings, "seed": selector.seed_}
        result |= {"left_out": reading.identifiers} if reading.identifiers else {}
        try:
            if job.out and (job.out.is_file() or not job.out.exists()):
                write_result(job.out, result)  # A crash in the assessment must not lose this.
            print_selection(terminal, selector, data, selection)
            selection.raise_if_interrupted()
            if assessment := _assessed(terminal, selector, selection, data, source, job):
                print_assessment(terminal, assessment)
                result["assessment"] = assessment_fields(assessment)
            if assessment and job.report:
                command = command_to_repeat(source, settings, selector.seed_)
                _write_report(assessment, job.report, command, reading.target_name, reading.notes)
                terminal.note(f"Wrote the report to {job.report}.")
        except KeyboardInterrupt:
            if selector.stop_reason_ != "interrupted":
                terminal.note(f"Ctrl-C ended the assessment. {_way_to_resume(selector)}")
            raise
        finally:
            write_result(job.out, result)
            terminal.for_scripts(result)


def search(terminal: Terminal, selector: SubsetSelector, data: Dataset) -> Selection:
    with terminal.progress() as progress:
        return selector._select(data, progress=progress)


def _kept_names(selection: Selection, data: Dataset) -> list[str]:
    return list(compress(data.table.names or (), selection.support))


def _record_of(selection: Selection) -> SearchRecord:
    assert selection.search is not None  # A SubsetSelector always searches.
    return selection.search


def print_selection(
    terminal: Terminal, selector: SubsetSelector, data: Dataset, selection: Selection
) -> None:
    kept = _kept_names(selection, data)
    record = _record_of(selection)
    terminal.say(f"Kept {len(kept)} of {counted(data.table.n_columns, 'column')}:")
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
    """Squared loss means little to most people, so a figure they know goes with it."""
    if selector.scoring or not metric.startswith("neg_"):
        return f"{metric} {selector.score_:.4g}"
    if not data.target.is_categorical:
        return f"R2 {1 + selector.score_ / data.y.var():.3f}, MSE {-selector.score_:.4g}"
    loss = f"Brier loss {abs(selector.score_):.4f}"
    if selector.stop_reason_ in UNFINISHED or selector.objective != "forest":
        return loss
    known = "roc_auc" if data.target.n_outputs == 2 else "accuracy"
    kept = replace(data, table=data.table.take_columns(selector.support_))
    scorer = Forest().prepare(kept, ScoringConfig.of(data, known, selector.cv, selector.seed_))
    figure = scorer.score(Trial(np.ones(kept.table.n_columns, bool)), Deadline()).score
    return f"{'AUC' if known == 'roc_auc' else known} {figure:.3f}, {loss}"


def _search_fields(selector: SubsetSelector, data: Dataset, record: SearchRecord) -> dict[str, Any]:
    fields = {
        "scores": {"metric": record.metric, "search_optimistic": selector.score_},
        "n_evals": selector.n_evals_,
        "stop_reason": selector.stop_reason_,
    }
    if selector.costs:
        front, names = selector.front_, data.table.column_names()
        fields["front"] = [
            {"cost": cost, "search_optimistic": score, "selected": names[subset.nonzero()[-1]]}
            for cost, score, subset in zip(
                front["cost"], front["score"], front["subset"], strict=True
            )
        ]
    return fields


def _assessed(
    terminal: Terminal,
    selector: SubsetSelector,
    selection: Selection,
    data: Dataset,
    source: Source,
    job: Job,
) -> Assessment | None:
    is_demanded = job.assess or job.report
    if job.assess is False:
        return None
    if selector.stop_reason_ == "max_time" and not is_demanded:
        terminal.note("Not assessed, as time is up. With --assess each fold gets the same limit.")
        return None
    n_folds = job.folds or DEFAULT_FOLDS
    terminal.note("Assessing: the selection runs again in each fold (--no-assess skips this).")
    model = selector.objective if isinstance(selector.objective, NamedModel) else None
    try:
        with terminal.progress() as progress, catching_warnings() as caught:
            assessment = assess_dataset(
                selector,
                data,
                estimator=model,
                cv=folds_for(n_folds, source),
                random_state=selector.seed_,
                scoring=selector.scoring,
                checkpoint=job.checkpoint,
                n_jobs=selector.n_jobs,
                selection=selection,
                progress=progress,
            )
    except ValueError as error:  # The selection stands, though the table is too small for folds.
        if is_demanded or not (model or isinstance(error, InputError)):
            raise
        terminal.note(f"Not assessed: {error}")
        return None
    warn_once(caught)
    return assessment


def _write_report(
    assessment: Assessment, path: Path, command: str, target: str, notes: list[str]
) -> None:
    settings = {"command": command, **assessment._details.settings}
    details = replace(assessment._details, settings=settings, notes=notes)
    replace(assessment, target=target, _details=details).to_html(path)
