"""Each command's flags. The work is in a module of the command's own.

Heavy imports wait inside the commands, so that --help is instant.
"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from featwalk._cli import flags
from featwalk._cli.file_flags import copies_a_table, reads_a_table
from featwalk._cli.files.file import File

app = typer.Typer(
    help="Which columns should I keep, and can I trust that answer?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command()
def demo() -> None:
    """Select among the columns of scikit-learn's breast cancer table, with noise added."""
    from featwalk._cli.terminal import Terminal

    with Terminal() as terminal:
        from featwalk._cli.demo import run_demo

        run_demo(terminal)


@app.command()
@reads_a_table
def select(
    file: File,
    target: flags.Target,
    event: flags.Event = None,
    out: flags.Out = None,
    report: flags.Report = None,
    force: flags.Force = False,
    assess: Annotated[
        bool | None,
        Option(help="Rerun the selection in folds, for a verdict.", show_default="assess"),
    ] = None,
    folds: Annotated[int | None, Option(help="The assessment's folds.", show_default="5")] = None,
    as_json: flags.Json = False,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    model: flags.Model = None,
    objective: Annotated[str, Option(help=flags.OBJECTIVES)] = "forest",
    search: Annotated[str, Option(help=flags.SEARCHES)] = "guided",
    scoring: flags.Scoring = None,
    cv: flags.Cv = None,
    groups: flags.Groups = None,
    time: flags.Time = None,
    min_features: Annotated[int, Option(help="Keep at least this many columns.")] = 1,
    max_features: flags.MaxFeatures = None,
    size_penalty: Annotated[
        float | None, Option(help="Try 0.02 for fewer columns.", show_default="auto")
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="It is in every subset; repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="It is in no subset; repeatable.")
    ] = None,
    feature_group: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="They go in or out as one; repeatable.")
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="COLUMN=NUMBER", help="Repeatable; other columns cost 1.")
    ] = None,
    max_cost: Annotated[float | None, Option(help="The most that a subset may cost.")] = None,
    max_evals: Annotated[int | None, Option(help="Score at most this many subsets.")] = None,
    max_time: flags.MaxTime = None,
    checkpoint: flags.Checkpoint = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
) -> None:
    """Find a small set of columns that predicts the target, and say how far to trust it."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.inputs import Source
        from featwalk._cli.outputs import claim_outputs
        from featwalk._cli.select import Job, run_select

        claim_outputs(terminal, file.paths, force, out=out, report=report, checkpoint=checkpoint)
        selector_flags = {
            "task": task,
            "model": model,
            "objective": objective,
            "search": search,
            "scoring": scoring,
            "cv": cv,
            "min_features": min_features,
            "max_features": max_features,
            "size_penalty": size_penalty,
            "include": include,
            "exclude": exclude,
            "feature_group": feature_group,
            "cost": cost,
            "max_cost": max_cost,
            "max_evals": max_evals,
            "max_time": max_time,
        }
        source = Source.of(
            file,
            target,
            event=event,
            ignore=ignore,
            keep=keep,
            categorical=categorical,
            groups=groups,
            time=time,
            include=include,
        )
        job = Job(
            seed=seed,
            jobs=jobs,
            checkpoint=checkpoint,
            scheduler=scheduler,
            assess=assess,
            folds=folds,
            out=out,
            report=report,
        )
        run_select(terminal, source, selector_flags, job)


@app.command()
@reads_a_table
def relevant(
    file: File,
    target: flags.Target,
    event: flags.Event = None,
    fdr: Annotated[float, Option(help="The share of the discoveries that may be false.")] = 0.1,
    adjust_for: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Ask what a column tells beyond this one; repeatable."),
    ] = None,
    out: flags.Out = None,
    report: flags.Report = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows with one value are no fresh evidence.")
    ] = None,
    checkpoint: flags.Checkpoint = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
) -> None:
    """Find every column that carries signal, at a stated false discovery rate."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.inputs import Source
        from featwalk._cli.outputs import claim_outputs
        from featwalk._cli.relevant import run_relevant

        claim_outputs(terminal, file.paths, force, out=out, report=report, checkpoint=checkpoint)
        source = Source.of(
            file,
            target,
            event=event,
            ignore=ignore,
            keep=keep,
            categorical=categorical,
            groups=groups,
            adjust_for=adjust_for,
        )
        run_relevant(
            terminal,
            source,
            {"task": task, "fdr": fdr},
            {"random_state": seed, "n_jobs": -1 if scheduler else jobs, "checkpoint": checkpoint},
            scheduler=scheduler,
            out=out,
            report=report,
        )


@app.command()
@copies_a_table
def apply(
    result: Annotated[
        Path, Argument(metavar="RESULT", help="What select, rank or relevant wrote with --out.")
    ],
    file: File,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The smaller table.", show_default="standard output"),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column too; repeatable.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace an existing file, and apply a result of no signal.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Cut a table down to the selected columns, with any target, groups and time."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.apply import run_apply

        run_apply(terminal, result, file, keep=keep or [], out=out, force=force)


@app.command()
@reads_a_table
def compare(
    file: File,
    target: flags.Target,
    event: flags.Event = None,
    method: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            metavar="NAME",
            help="A search, a ranking, cfs, consistency, or your own module:Name; repeatable.",
            show_default="guided,rfe,mrmr,mutual-info,lasso",
        ),
    ] = None,
    folds: Annotated[int, Option(help="Each method selects and is scored in each of them.")] = 5,
    seeds: Annotated[int, Option(help="Run each method with this many seeds in each fold.")] = 1,
    max_evals: Annotated[
        int | None, Option(help="For searches: score at most this many subsets in a run.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also draw the best-so-far curves, as PNG, SVG or PDF."),
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    model: flags.Model = None,
    scoring: flags.Scoring = None,
    groups: flags.Groups = None,
    time: flags.Time = None,
    k: Annotated[str, Option("--k", "-k", help=f"For rankings. {flags.K}")] = "auto",
    max_features: Annotated[
        int | None, Option(help="For searches: keep at most this many.")
    ] = None,
    max_time: flags.MaxTime = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
) -> None:
    """Run several methods on the same folds, and print each one's score, size and time."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.compare import run_compare
        from featwalk._cli.inputs import Source
        from featwalk._cli.outputs import claim_outputs
        from featwalk._cli.rank import parse_k

        claim_outputs(terminal, file.paths, force, plot=plot)
        settings = {"task": task, "model": model, "scoring": scoring, "folds": folds}
        options = {"seeds": seeds, "plot": plot, "k": parse_k(k)}
        limits = {"max_features": max_features, "max_evals": max_evals, "max_time": max_time}
        source = Source.of(
            file,
            target,
            event=event,
            ignore=ignore,
            keep=keep,
            categorical=categorical,
            groups=groups,
            time=time,
        )
        given = {**settings, **options, **limits}
        run_compare(terminal, source, method, given, seed=seed, jobs=jobs, scheduler=scheduler)


@app.command()
@reads_a_table
def rank(
    file: File,
    target: flags.Target,
    event: flags.Event = None,
    ranking: Annotated[str, Option(help=flags.RANKINGS)] = "mutual-info",
    k: Annotated[str, Option("--k", "-k", help=flags.K)] = "auto",
    out: flags.Out = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    cv: flags.Cv = None,
    groups: flags.Groups = None,
    time: flags.Time = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
) -> None:
    """Score every column, and list them from best to worst."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.inputs import Source
        from featwalk._cli.outputs import claim_outputs
        from featwalk._cli.rank import parse_k, run_rank

        claim_outputs(terminal, file.paths, force, out=out)
        settings = {"task": task, "ranking": ranking, "k": parse_k(k), "cv": cv}
        source = Source.of(
            file,
            target,
            event=event,
            ignore=ignore,
            keep=keep,
            categorical=categorical,
            groups=groups,
            time=time,
        )
        run_rank(terminal, source, settings, seed=seed, jobs=jobs, out=out)


@app.command()
@reads_a_table
def slices(
    file: File,
    target: flags.Target,
    event: flags.Event = None,
    n_slices: Annotated[
        int | None, Option("--slices", help="Cut into this many slices.", show_default="10")
    ] = None,
    size: Annotated[int | None, Option(metavar="ROWS", help="Or into slices of this size.")] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Or wherever this column changes.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw it, as PNG, SVG or PDF.")
    ] = None,
    force: flags.Force = False,
    objective: Annotated[str | None, Option(help=flags.OBJECTIVES, show_default="cfs")] = None,
    search: Annotated[
        str | None, Option(help=flags.SEARCHES, show_default="best-first; guided for forest")
    ] = None,
    ranking: Annotated[str | None, Option(help=f"Or rank by {flags.RANKINGS}")] = None,
    k: Annotated[str | None, Option("--k", "-k", help=flags.K, show_default="auto")] = None,
    scoring: Annotated[
        str | None, Option(help="For the next slice.", show_default="accuracy or r2")
    ] = None,
    as_json: flags.Json = False,
    ignore: flags.Ignore = None,
    keep: flags.Keep = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    cv: flags.Cv = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
) -> None:
    """Select in each slice of a log, and score each choice on the next slice."""
    from featwalk._cli.terminal import Terminal

    with Terminal(as_json) as terminal:
        from featwalk._cli.inputs import Source
        from featwalk._cli.outputs import claim_outputs
        from featwalk._cli.settings import on_cluster
        from featwalk._cli.slices import make_selector, run_slicing

        claim_outputs(terminal, file.paths, force, plot=plot)
        shared = {"task": task, "cv": cv, "random_state": seed, "n_jobs": jobs}
        selector = make_selector(objective, search, ranking, k, **shared)
        source = Source.of(
            file, target, event=event, ignore=ignore, keep=keep, categorical=categorical, by=by
        )
        with on_cluster(scheduler):
            run_slicing(
                terminal, source, selector, n_slices=n_slices, size=size, scoring=scoring, plot=plot
            )
