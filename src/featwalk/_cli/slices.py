"""``featwalk slices``: run `select_by_slice`, and show which columns each slice chose."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.flags import Run, column, flag_groups
from featwalk._cli.inputs import Source, Split
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, counted

if TYPE_CHECKING:
    from featwalk import Slices

MAX_DRAWN_SLICES = 100  # Each takes one character of a line on the terminal.
SCORES = ("scores", "all_features_scores", "no_features_scores")
SAVED_ATTRIBUTES = ("starts", "stops", "skipped", *SCORES, "metric", "seed")


@reads_a_table
@flag_groups
def slices(
    *,
    source: Source,
    n_slices: Annotated[
        int | None,
        Option("--slices", help="Cut the rows into this many slices.", show_default="10"),
    ] = None,
    size: Annotated[int | None, Option(metavar="ROWS", help="Or into slices of this size.")] = None,
    by: Annotated[str | None, column("Or start a new slice wherever this column changes.")] = None,
    objective: Annotated[str | None, Option(help=flags.OBJECTIVES, show_default="cfs")] = None,
    search: Annotated[
        str | None, Option(help=flags.SEARCHES, show_default="best-first; guided for forest")
    ] = None,
    ranking: Annotated[
        str | None, Option(help=f"Rank the columns instead of searching: {flags.RANKINGS}")
    ] = None,
    k: Annotated[str | None, Option("--k", "-k", help=flags.K, show_default="auto")] = None,
    cv: flags.Cv = None,
    scoring: Annotated[
        str | None, Option(help="The metric on the next slice.", show_default="accuracy or r2")
    ] = None,
    plot: flags.Plot = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    run: Run,
) -> None:
    """See how the selection changes over time.

    The rows must be in time order. They are cut into slices, and each slice's selection is scored
    on the next slice.
    """
    with Terminal(as_json) as terminal:
        outputs.claim_outputs(terminal, source.file.paths, force, plot=plot)
        selector: featwalk.RankSelector | featwalk.SubsetSelector
        if (ranking or k) and (objective or search):
            raise InputError(
                "Use --ranking and --k, or --objective and --search, but not both kinds."
            )
        if ranking or k:
            selector = featwalk.RankSelector(ranking or "mutual-info", k=flags.parse_k(k or "auto"))
        else:  # By default CFS with a best-first search, as in Pilarski 2010.
            search = search or ("guided" if objective in flags.MODELS else "best-first")
            selector = featwalk.SubsetSelector(objective or "cfs", search=search)
        terminal.enter_context(run.on_cluster())

        data = source.read(terminal, Split(), scoring=scoring, by=by)
        selector.set_params(task=data.task, cv=cv, keep_identifiers=data.keep, n_jobs=run.n_jobs)
        with terminal.progress("Selecting in each slice", has_stages=False):
            found = featwalk.select_by_slice(
                selector,
                data.X,
                data.y,
                n_slices=n_slices,
                slice_size=size,
                by=data.reading.by,
                scoring=scoring,
                random_state=run.seed,
            )
        _print_columns(terminal, found)
        _print_scores(terminal, found)
        terminal.note(f"Selected with seed {found.seed}.")
        selected = [found.feature_names[support] for support in found.selected]
        saved = {name: getattr(found, name) for name in SAVED_ATTRIBUTES}
        terminal.for_scripts({"selected": selected, **saved})
        if plot:
            outputs.write_plot(plot, found.plot())


def _print_columns(terminal: Terminal, found: "Slices") -> None:
    """A line for each column that was ever selected, with a mark for each slice."""
    frequency = found.frequency
    is_drawn = len(found.starts) <= MAX_DRAWN_SLICES
    legend = ", and in which slices (#)" if is_drawn else ""
    terminal.say(f"How often each column was selected{legend}:")
    n_selected = int((frequency > 0).sum())
    for index in (-frequency).argsort(kind="stable")[:n_selected]:
        states = zip(found.skipped, found.selected[:, index], strict=True)
        marks = "".join(
            " " if is_skipped else "#" if is_in else "." for is_skipped, is_in in states
        )
        drawing = f"{marks}  " if is_drawn else ""
        terminal.say(f"  {frequency[index]:4.0%}  {drawing}{found.feature_names[index]}")
    if n_selected < len(frequency):
        terminal.say(f"  Never: {counted(len(frequency) - n_selected, 'other column')}.")


def _print_scores(terminal: Terminal, found: "Slices") -> None:
    """A line for each slice: its rows, counted from 1, its size and its scores."""
    from featwalk._utils.formats import shown_as

    shown = shown_as(found.metric)
    table = [["slice", "rows", "columns kept", "with those", "with all", "with none"]]
    for number, size in enumerate(found.sizes):
        scores = [getattr(found, name)[number] for name in SCORES]
        table.append(
            [
                str(number),
                f"{found.starts[number] + 1}-{found.stops[number]}",
                "-" if found.skipped[number] else str(size),
                *map(shown.text, scores),
            ]
        )
    terminal.say()
    terminal.say(f"A model trained on each slice and tested on the next ({shown.name}):")
    terminal.say_table(table)
