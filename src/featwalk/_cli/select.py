"""``featwalk select``: fit a `SubsetSelector`, assess it, and save the result."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.checked_run import CheckedRun, way_to_resume
from featwalk._cli.constraints import Constraints, print_limits
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.flags import Limits, Run, flag_groups
from featwalk._cli.inputs import Data, Source, Split
from featwalk._cli.review import Review, print_review, review_fields
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import as_records, collecting_warnings, counted

if TYPE_CHECKING:
    from featwalk import SubsetSelector

# The reasons to stop that leave a search unfinished, in the user's words.
UNFINISHED = {"max_time": "the time limit", "interrupted": "Ctrl-C"}
# Every result file has these settings. It has the others only if they were given.
ALWAYS_SAVED = ("scoring", "cv", "max_features", "max_time")


@dataclass(frozen=True)
class Method:
    """Each is the parameter of `SubsetSelector` with the same name."""

    search: Annotated[str, Option(help=flags.SEARCHES)] = "guided"
    scoring: flags.Scoring = None
    cv: flags.Cv = None
    size_penalty: Annotated[
        float | None,
        Option(help="A higher penalty keeps fewer columns; try 0.02.", show_default="auto"),
    ] = None
    min_features: Annotated[int, Option(help="Keep at least this many columns.")] = 1


@reads_a_table
@flag_groups
def select(
    *,
    source: Source,
    split: Split,
    checked: CheckedRun,
    model: flags.Model = None,
    objective: Annotated[str, Option(help=flags.OBJECTIVES)] = "forest",
    method: Method,
    review: Review,
    limits: Limits,
    constraints: Constraints,
    checkpoint: flags.Checkpoint = None,
    run: Run,
) -> None:
    """Select the columns that a model needs, and check the choice.

    The check is nested cross-validation: the selection is repeated in each fold, and scored on rows
    that it never saw. A table that is too large to read whole has a test set instead.
    """
    with Terminal(checked.as_json) as terminal:
        earlier = review.result_files()
        paths = [*source.file.paths, *earlier]
        checked.prepare(terminal, paths, checkpoint)
        given = {
            "task": source.task,
            "model": model,
            "objective": objective,
            "folds": checked.folds,
        }
        given |= asdict(method) | asdict(limits) | asdict(constraints)
        settings = {
            k: value for k, value in given.items() if value is not None or k in ALWAYS_SAVED
        }
        objective = flags.objective_of(model, objective)
        terminal.enter_context(run.on_cluster())

        data = source.read(
            terminal, split, scoring=method.scoring, include=constraints.include, may_be_lazy=True
        )
        if data.reading.is_lazy:
            data.X.reserves_test_rows = checked.assess is not False
        requirements = review.parameters(data, earlier)
        settings |= requirements
        selector = featwalk.SubsetSelector(
            objective,
            **{name: value for name, value in asdict(method).items() if value is not None},
            **requirements,
            **asdict(limits),
            **constraints.parameters(data),
            task=data.task,
            keep_identifiers=data.keep,
            checkpoint=checkpoint,
            n_jobs=run.n_jobs,
            random_state=run.seed,
        )
        interruption = _fit(terminal, selector, data)
        result = outputs.make_result(selector, data, settings, **_search_fields(selector, data))

        def show() -> None:
            _print_selection(terminal, selector, data, with_familiar_score=checked.assess is False)
            if interruption:
                raise interruption

        checked.finish(terminal, "select", selector, source, data, result, show)


def _fit(terminal: Terminal, selector: "SubsetSelector", data: Data) -> KeyboardInterrupt | None:
    """A Ctrl-C that leaves a selection is returned, to be raised once that is printed and saved."""
    try:
        with flags.explaining_errors_of(selector.objective), terminal.progress("Selecting"):
            selector.fit(data.X, data.y, **data.split)
    except KeyboardInterrupt as interruption:
        if not hasattr(selector, "data_summary_"):
            raise
        return interruption
    finally:
        selector.warnings_ = as_records(terminal.warned)  # With those about the file.
    return None


def _search_fields(selector: "SubsetSelector", data: Data) -> dict[str, Any]:
    fields = {
        "scores": {"metric": selector.metric_, "search_optimistic": selector.score_},
        "n_evals": selector.n_evals_,
        "stop_reason": selector.stop_reason_,
        **review_fields(selector),
    }
    if selector.limits_:
        fields["limits"] = selector.limits_
    if "cost" in selector.front_:
        front = zip(*(selector.front_[key] for key in ("cost", "score", "subset")), strict=True)
        names = data.reading.names
        fields["front"] = [
            {
                "cost": cost,
                "search_optimistic": score,
                "selected": [names[index] for index in subset.nonzero()[-1]],  # It may be sparse.
            }
            for cost, score, subset in front
        ]
    if selector.warnings_:
        fields["warnings"] = selector.warnings_
    return fields


def _print_selection(
    terminal: Terminal, selector: "SubsetSelector", data: Data, with_familiar_score: bool
) -> None:
    from featwalk._utils.formats import shown_as

    kept = data.names(selector.support_)
    n_offered = len(selector.support_) - len(selector.data_summary_["left_out"])
    terminal.say(f"Kept {len(kept)} of {counted(n_offered, 'column')}:")
    for name in kept:
        terminal.say(f"  {name}")
    outputs.print_rows_used(terminal, selector)
    print_limits(terminal, selector)
    print_review(terminal, selector)
    shown = shown_as(selector.metric_)
    familiar = _familiar_score(selector, data) if with_familiar_score else ""
    terminal.say(
        f"Search score: {familiar}{shown.name} {shown.text(selector.score_)}. This is optimistic, "
        "since the same rows chose the columns."
    )
    if selector.stop_reason_ == "no_signal":
        terminal.say("No signal: no subset predicted clearly better than a constant.")
    terminal.note(f"Scored {counted(selector.n_evals_, 'subset')}, with seed {selector.seed_}.")
    if cause := UNFINISHED.get(selector.stop_reason_):
        terminal.say(f"Unfinished: {cause} stopped the search. This is its best subset so far.")
        terminal.note(way_to_resume(selector))


def _familiar_score(selector: "SubsetSelector", data: Data) -> str:
    """Such as "AUC 0.912, ", to stand beside a default loss where no assessment gives one."""
    y = data.reading.y
    has_default_loss = not selector.scoring and selector.objective in flags.MODELS
    is_plain = y.ndim == 1 and selector.task_ != "survival" and not data.reading.is_lazy
    if not has_default_loss or not is_plain or selector.stop_reason_ in UNFINISHED:
        return ""
    name, metric = "R2", "r2"
    if selector.task_ == "classification":
        name, metric = ("AUC", "roc_auc") if len(set(y.tolist())) == 2 else ("accuracy", "accuracy")
    with collecting_warnings() as warned:
        (score,) = featwalk.score_subsets(
            data.X,
            data.y,
            [selector.support_],
            objective=selector.objective,
            scoring=metric,
            cv=selector.cv,
            task=selector.task_,
            random_state=selector.seed_,
            **data.split,
        )
    # Without --keep and --include it may have split the rows otherwise than the search did.
    is_alike = {each.code for each in warned} <= {each["code"] for each in selector.warnings_}
    return f"{name} {score:.3f}, " if is_alike else ""
