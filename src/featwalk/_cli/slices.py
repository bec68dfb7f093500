"""``featwalk slices``: select in each slice of a log, and score each choice on the next."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._cli.inputs import Source, note_task, read_dataset, stated_by
from featwalk._cli.plots import check_plot, write_plot
from featwalk._cli.rank import parse_k
from featwalk._cli.settings import BUILT_IN
from featwalk._cli.terminal import Terminal
from featwalk._plan.plan import identifiers_to_leave_out, make_plan
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, counted
from featwalk._utils.seeding import resolve_seed
from featwalk.assessment._nested_cv import evaluation_objective, select
from featwalk.assessment._slices import Slices, run_slices, slice_starts
from featwalk.selectors import RankSelector, SubsetSelector

PLOT_DPI = 130
MAX_DRAWN_SLICES = 100  # Each takes one character of a line on the terminal.
SAVED_ATTRIBUTES = (
    "starts",
    "stops",
    "skipped",
    "scores",
    "all_features_scores",
    "no_features_scores",
    "metric",
    "seed",
)


def make_selector(
    objective: str | None, search: str | None, ranking: str | None, k: str | None, **shared: Any
) -> RankSelector | SubsetSelector:
    """The selector that the flags ask for. By default it is CFS, as in Pilarski 2010."""
    if (ranking or k) and (objective or search):
        raise InputError("Use --ranking and --k, or --objective and --search, but not both kinds.")
    if ranking or k:
        return RankSelector(ranking or "mutual-info", k=parse_k(k or "auto"), **shared)
    search = search or ("guided" if objective in BUILT_IN else "best-first")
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
        check_plot(plot, source.file)
    seed = resolve_seed(selector.random_state)
    selector.random_state = seed
    data, reading = read_dataset(terminal, source, selector.task, scoring)
    note_task(terminal, data, selector.task)
    identifiers = identifiers_to_leave_out(data, stated_by({}, data, reading))
    if identifiers.any():
        data = replace(data, table=data.table.take_columns(~identifiers))
    # The slices share one task, as they share their columns.
    data = replace(data, has_guessed_task=False)
    stated = stated_by({}, data, reading)
    starts = slice_starts(data.n_rows, n_slices=n_slices, slice_size=size, by=reading.by)

    def select_in(rows: Indices) -> Mask:
        plan = make_plan(data.take(rows), stated)
        return select(selector, plan.data, left_out=plan.left_out).support

    with terminal.waiting(f"selecting in {counted(len(starts), 'slice')}"):
        model = evaluation_objective(selector)
        slices = run_slices(select_in, data, starts, model=model, scoring=scoring, seed=seed)
    _print_columns(terminal, slices)
    _print_slices(terminal, slices)
    terminal.note(f"Selected with seed {seed}.")
    result = {"selected": [slices.feature_names[support] for support in slices.selected]}
    result |= {name: getattr(slices, name) for name in SAVED_ATTRIBUTES}
    terminal.for_scripts(result)
    if plot:
        write_plot(plot, slices.plot(), PLOT_DPI)


def _print_columns(terminal: Terminal, slices: Slices) -> None:
    """A line for each column that was ever chosen, with a mark for each slice."""
    frequency = slices.frequency
    is_drawn = len(slices.starts) <= MAX_DRAWN_SLICES
    legend = ", and in which slices (#)" if is_drawn else ""
    terminal.say(f"How often each column was chosen{legend}:")
    n_chosen = int(np.count_nonzero(frequency))
    for column in np.argsort(-frequency, kind="stable")[:n_chosen]:
        marks = np.select([slices.skipped, slices.selected[:, column]], [" ", "#"], default=".")
        drawing = f"{''.join(marks)}  " if is_drawn else ""
        terminal.say(f"  {frequency[column]:4.0%}  {drawing}{slices.feature_names[column]}")
    if n_chosen < len(frequency):
        terminal.say(f"  Never: {counted(len(frequency) - n_chosen, 'other column')}.")


def _print_slices(terminal: Terminal, slices: Slices) -> None:
    """A line for each slice: its rows, counted from 1, its size and its scores."""
    terminal.say()
    terminal.say(f"Each slice's model, scored by {slices.metric} on the next slice:")
    terminal.say(f"{'slice':>7} {'rows':>17} {'size':>5} {'kept':>10} {'all':>10} {'none':>10}")
    sizes = slices.sizes
    table = np.column_stack([slices.scores, slices.all_features_scores, slices.no_features_scores])
    for number, scores in enumerate(table):
        rows = f"{slices.starts[number] + 1}-{slices.stops[number]}"
        size = "-" if slices.skipped[number] else sizes[number]
        kept, of_all, of_none = ("-" if np.isnan(score) else f"{score:.4g}" for score in scores)
        terminal.say(f"{number:7} {rows:>17} {size:>5} {kept:>10} {of_all:>10} {of_none:>10}")
