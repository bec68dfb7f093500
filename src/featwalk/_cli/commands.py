"""Commands and their flags. Heavy imports wait inside the commands, so that --help is instant."""

from pathlib import Path
from typing import Annotated

import typer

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
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A CSV (also gzipped) or Parquet file.")
    ],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the result as JSON.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out; repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Its numbers are only codes; repeatable."),
    ] = None,
    task: Annotated[str, typer.Option(help="auto, classification or regression.")] = "auto",
    search: Annotated[str, typer.Option(help="guided, es-mcrfs or random.")] = "guided",
    scoring: Annotated[
        str | None, typer.Option(help="A scikit-learn scoring name.", show_default="squared loss")
    ] = None,
    cv: Annotated[
        int | None, typer.Option(help="Score on this many unshuffled folds, not out of bag.")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows with one value in one fold.")
    ] = None,
    min_features: Annotated[int, typer.Option(help="Keep at least this many columns.")] = 1,
    max_features: Annotated[int | None, typer.Option(help="Keep at most this many.")] = None,
    max_time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Then keep the best so far.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Repeat an earlier run.")] = None,
    jobs: Annotated[int, typer.Option(help="Threads; -1 uses every core.")] = -1,
    encoding: Annotated[
        str | None, typer.Option(help="The CSV file's encoding.", show_default="detected")
    ] = None,
) -> None:
    """Find a small set of columns that predicts the target."""
    from featwalk._cli.terminal import Terminal

    with Terminal() as terminal:
        from featwalk._cli.reading import Roles
        from featwalk._cli.selecting import run_select

        settings = {
            "task": task,
            "search": search,
            "scoring": scoring,
            "cv": cv,
            "min_features": min_features,
            "max_features": max_features,
            "max_time": max_time,
        }
        roles = Roles(target, groups, ignore or [], categorical or [])
        run_select(terminal, table, encoding, roles, settings, seed, jobs, out)
