"""Print an entry's results on each half of the tables, and store their summary for the manual."""

import numpy as np
from common import print_row
from publish import store_table
from scipy.stats import gmean

from contest.comparison import ALL_COLUMNS, auc_gain, compare
from contest.tables import FREE
from contest.targets import TARGETS


def print_report(entry, judge, ours, baselines):
    """``ours`` is ``{case: selection}``, and ``baselines`` has one of those for each name."""
    for budget in dict.fromkeys(case.budget for case in ours):
        at_budget = {case: each for case, each in ours.items() if case.budget == budget}
        size = "its own size" if budget == FREE else f"{budget} columns"
        print(f"\n### {entry} at {size}, judged by {judge.name}\n")
        _print_tables(judge, at_budget, baselines)
        _print_ratios(judge, at_budget, baselines)

    free = {case: each for case, each in ours.items() if case.budget == FREE}
    budgeted = {case: each for case, each in ours.items() if case.budget != FREE}
    if len({case.budget for case in budgeted}) > 1:
        print(f"\n### {entry} at these budgets together, judged by {judge.name}")
        _print_ratios(judge, budgeted, baselines)
    _print_targets(entry, judge, free, budgeted, baselines)


def store_summary(flags, name, judge, by_half):
    """Store the ratios against each baseline. ``by_half`` holds pairs ``(ours, baselines)``."""
    rows = []
    for half, (ours, baselines) in by_half.items():
        for baseline, theirs in baselines.items():
            if ratios := compare(judge, ours, theirs):
                quality = f"{ratios.loss:.3f}", _cell(ratios.auc_gain, "+.3f")
                cost = f"{ratios.columns:.2f}", _cell(ratios.cpu, ".2f")
                rows.append([half, baseline, ratios.n_tables, *quality, *cost])
    figures = ["loss ratio", "AUC difference", "column ratio", "CPU time ratio"]
    store_table(flags, name, ["half", "against", "data sets", *figures], rows)


def _print_tables(judge, ours, baselines):
    """A row for each table, with each method's loss as a share of all columns'.

    The AUC is the entry's less that of all columns.
    """
    peers = {
        name: theirs
        for name, theirs in baselines.items()
        if name != ALL_COLUMNS and ours.keys() & theirs.keys()
    }
    headings = ("table", "splits", "loss", "AUC", "columns", "of", "CPU, in fits")
    print_row(*headings, *peers, header=True)
    for table in dict.fromkeys(case.table for case in ours):
        cases = [case for case in ours if case.table == table]
        print_row(
            table,
            len(cases),
            f"{_relative_loss(judge, ours, cases):.3f}",
            _cell(np.mean([auc_gain(judge, case, ours[case].columns) for case in cases]), "+.3f"),
            f"{_mean_size(ours, cases):.0f}",
            baselines[ALL_COLUMNS][cases[0]].size,
            f"{gmean([ours[case].fits for case in cases]):.1f}",
            *(_peer_cell(judge, theirs, cases) for theirs in peers.values()),
        )


def _cell(value, form):
    return "" if np.isnan(value) else format(value, form)


def _relative_loss(judge, selections, cases):
    return gmean(
        [judge.relative_loss(case.table, case.split, selections[case].columns) for case in cases]
    )


def _mean_size(selections, cases):
    return np.mean([selections[case].size for case in cases])


def _peer_cell(judge, theirs, cases):
    shared = [case for case in cases if case in theirs]
    if not shared:
        return ""
    cell = f"{_relative_loss(judge, theirs, shared):.3f}"
    if shared[0].budget == FREE:
        cell += f" with {_mean_size(theirs, shared):.0f}"
    if len(shared) < len(cases):
        cell += f" ({len(shared)} of {len(cases)} splits)"
    return cell


def _print_ratios(judge, ours, baselines):
    print()
    headings = ("tables", "cases", "loss", "its error", "AUC", "columns", "CPU", "tables won")
    print_row("against", *headings, header=True)
    for name, theirs in baselines.items():
        ratios = compare(judge, ours, theirs)
        if ratios is None:
            continue
        print_row(
            name,
            ratios.n_tables,
            ratios.n_cases,
            f"{ratios.loss:.3f}",
            _cell(ratios.loss_error, ".3f"),
            _cell(ratios.auc_gain, "+.3f"),
            f"{ratios.columns:.2f}",
            _cell(ratios.cpu, ".2f"),
            ratios.n_tables_won,
        )


def _print_targets(entry, judge, free, budgeted, baselines):
    print(f"\n### The targets of {entry}, judged by {judge.name}\n")
    print_row("against", "size", "ratio", "cases", "measured", "target", "result", header=True)
    for target in TARGETS[entry]:
        ours = budgeted if target.at_budgets else free
        if target.judge != judge.name or not ours:
            continue
        sizes = ", ".join(dict.fromkeys(str(case.budget) for case in ours))
        limit = f"{'under' if target.is_strict else 'at most'} {target.limit}"
        ratios = compare(judge, ours, baselines.get(target.baseline, {}))
        if ratios is None:
            print_row(target.baseline, sizes, target.ratio, 0, "", limit, "not measured")
            continue
        value = getattr(ratios, target.ratio)
        print_row(
            target.baseline,
            sizes,
            target.ratio,
            f"{ratios.n_cases} of {len(ours)}",
            f"{value:.3f}",
            limit,
            "met" if target.is_met(value) else "MISSED",
        )
