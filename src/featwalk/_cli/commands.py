"""Commands and their flags. Heavy imports wait inside the commands, so that --help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from featwalk._cli import flags

app = typer.Typer(
    help="Which columns should I keep?",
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
def select(
    table: flags.Table,
    target: flags.Target,
    out: flags.Out = None,
    ignore: flags.Ignore = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    objective: Annotated[str, Option(help=flags.OBJECTIVES)] = "forest",
    search: Annotated[str, Option(help=flags.SEARCHES)] = "guided",
    scoring: Annotated[
        str | None, Option(help="A scikit-learn scoring name.", show_default="squared loss")
    ] = None,
    cv: flags.Cv = None,
    groups: flags.Groups = None,
    min_features: Annotated[int, Option(help="Keep at least this many columns.")] = 1,
    max_features: Annotated[int | None, Option(help="Keep at most this many.")] = None,
    max_time: Annotated[
        float | None, Option(metavar="SECONDS", help="Then keep the best so far.")
    ] = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    encoding: flags.Encoding = None,
) -> None:
    """Find a small set of columns that predicts the target."""
    from featwalk._cli.terminal import Terminal

    with Terminal() as terminal:
        from featwalk._cli.reading import Roles, Source
        from featwalk._cli.selecting import run_select

        settings = {
            "task": task,
            "objective": objective,
            "search": search,
            "scoring": scoring,
            "cv": cv,
            "min_features": min_features,
            "max_features": max_features,
            "max_time": max_time,
        }
        source = Source(table, encoding, Roles(target, groups, ignore or [], categorical or []))
        run_select(terminal, source, settings, seed, jobs, out)


@app.command()
def rank(
    table: flags.Table,
    target: flags.Target,
    ranking: Annotated[str, Option(help=flags.RANKINGS)] = "mutual-info",
    k: Annotated[str, Option("--k", "-k", help=flags.K)] = "auto",
    out: flags.Out = None,
    ignore: flags.Ignore = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    cv: flags.Cv = None,
    groups: flags.Groups = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    encoding: flags.Encoding = None,
) -> None:
    """Score every column, and list them from best to worst."""
    from featwalk._cli.terminal import Terminal

    with Terminal() as terminal:
        from featwalk._cli.ranking import parse_k, run_rank
        from featwalk._cli.reading import Roles, Source

        settings = {"task": task, "ranking": ranking, "k": parse_k(k), "cv": cv}
        source = Source(table, encoding, Roles(target, groups, ignore or [], categorical or []))
        run_rank(terminal, source, settings, seed, jobs, out)


@app.command()
def slices(
    table: flags.Table,
    target: flags.Target,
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
    objective: Annotated[str | None, Option(help=flags.OBJECTIVES, show_default="cfs")] = None,
    search: Annotated[
        str | None, Option(help=flags.SEARCHES, show_default="best-first; guided for forest")
    ] = None,
    ranking: Annotated[str | None, Option(help=f"Or rank by {flags.RANKINGS}")] = None,
    k: Annotated[str | None, Option("--k", "-k", help=flags.K, show_default="auto")] = None,
    scoring: Annotated[
        str | None, Option(help="For the next slice.", show_default="accuracy or r2")
    ] = None,
    ignore: flags.Ignore = None,
    categorical: flags.Categorical = None,
    task: flags.Task = "auto",
    cv: flags.Cv = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = -1,
    encoding: flags.Encoding = None,
) -> None:
    """Select in each slice of a log, and score each choice on the next slice."""
    from featwalk._cli.terminal import Terminal

    with Terminal() as terminal:
        from featwalk._cli.reading import Roles, Source
        from featwalk._cli.slicing import make_selector, run_slicing

        shared = {"task": task, "cv": cv, "random_state": seed, "n_jobs": jobs}
        selector = make_selector(objective, search, ranking, k, **shared)
        source = Source(table, encoding, Roles(target, None, ignore or [], categorical or [], by))
        run_slicing(terminal, source, selector, n_slices, size, scoring, plot)
