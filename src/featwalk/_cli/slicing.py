"""``featwalk slices``."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._assessment.selection import select
from featwalk._assessment.slices import Slices, run_slices, slice_starts
from featwalk._cli.output import check_destinations
from featwalk._cli.ranking import parse_k
from featwalk._cli.reading import Source, read_dataset
from featwalk._cli.terminal import Terminal
from featwalk._core.arrays import Indices, Mask
from featwalk._core.checks import InputError, check_option, counted
from featwalk._core.files import write_atomically
from featwalk._core.seeding import resolve_seed
from featwalk._selectors import RankSelector, SubsetSelector

PICTURES = (".png", ".svg", ".pdf")
MAX_DRAWN_SLICES = 100


def make_selector(
    objective: str | None, search: str | None, ranking: str | None, k: str | None, **shared: Any
) -> RankSelector | SubsetSelector:
    if (ranking or k) and (objective or search):
        raise InputError("Use --ranking and --k, or --objective and --search, but not both kinds.")
    if ranking or k:
        return RankSelector(ranking or "mutual-info", k=parse_k(k or "auto"), **shared)
    search = search or ("guided" if objective == "forest" else "best-first")
    return SubsetSelector(objective or "cfs", search=search, **shared)


def run_slicing(
    terminal: Terminal,
    source: Source,
    selector: RankSelector | SubsetSelector,
    n_slices: int | None,
    size: int | None,
    scoring: str | None,
    plot: Path | None,
) -> None:
    if plot:
        check_option("The ending of --plot", plot.suffix.lower(), PICTURES)
        check_destinations([source.file.path], plot=plot)
    selector.random_state = seed = resolve_seed(selector.random_state)
    data, reading = read_dataset(terminal, source, selector.task, scoring)
    starts = slice_starts(data.n_rows, n_slices, size, reading.by)

    def select_in(rows: Indices) -> Mask:
        return select(selector, data.take(rows), np.zeros(data.table.n_columns, bool))[0]

    with terminal.waiting(f"selecting in {counted(len(starts), 'slice')}"):
        slices = run_slices(select_in, data, starts, None, scoring, seed)
    _print_features(terminal, slices)
    _print_slices(terminal, slices)
    terminal.note(f"Selected with seed {seed}.")
    saved = ("starts", "stops", "skipped", "scores", "all_features_scores", "no_features_scores")
    terminal.for_scripts(
        {
            "selected": [slices.feature_names[each] for each in slices.selected],
            **{name: getattr(slices, name) for name in (*saved, "metric", "seed")},
        }
    )
    if plot:
        picture = io.BytesIO()
        slices.plot().savefig(picture, format=plot.suffix.lower()[1:], dpi=130)
        write_atomically(plot, picture.getvalue())


def _print_features(terminal: Terminal, slices: Slices) -> None:
    frequency, is_drawn = slices.frequency, len(slices.starts) <= MAX_DRAWN_SLICES
    legend = ", and in which slices (#)" if is_drawn else ""
    terminal.say(f"How often each column was chosen{legend}:")
    for column in np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]:
        marks = np.where(slices.skipped, " ", np.where(slices.selected[:, column], "#", "."))
        drawing = f"{''.join(marks)}  " if is_drawn else ""
        terminal.say(f"  {frequency[column]:4.0%}  {drawing}{slices.feature_names[column]}")
    if n_never := int(np.sum(frequency == 0)):
        terminal.say(f"  Never: {counted(n_never, 'other column')}.")


def _print_slices(terminal: Terminal, slices: Slices) -> None:
    terminal.say()
    terminal.say(f"Each slice's forest, scored by {slices.metric} on the next slice:")
    terminal.say(f"{'slice':>7} {'rows':>17} {'size':>5} {'kept':>10} {'all':>10} {'none':>10}")
    table = np.column_stack([slices.scores, slices.all_features_scores, slices.no_features_scores])
    for place, scores in enumerate(table):
        rows = f"{slices.starts[place] + 1}-{slices.stops[place]}"
        size = "-" if slices.skipped[place] else slices.sizes[place]
        figures = " ".join(
            f"{'-' if np.isnan(each) else format(each, '.4g'):>10}" for each in scores
        )
        terminal.say(f"{place:7} {rows:>17} {size:>5} {figures}")
