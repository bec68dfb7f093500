"""``featwalk compare``: assess several methods on the same folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from featwalk._assessment.conclusion import score_table
from featwalk._assessment.estimates import nogueira_stability
from featwalk._assessment.measurements import ALL_COLUMNS, NO_COLUMNS, SELECTION
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.running import run_folds
from featwalk._assessment.selection import DEFAULT_JUDGE
from featwalk._cli.reading import Source, read_dataset
from featwalk._cli.settings import blaming_the_model, folds_for, named_model, on_cluster
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError, check_option
from featwalk._core.seeding import resolve_seed
from featwalk._report.data import ScoreTable
from featwalk._report.words import share_text, shown_as
from featwalk._selectors import RankSelector, SubsetSelector
from featwalk.rankings._resolve import BY_NAME as RANKINGS
from featwalk.searches._resolve import BY_NAME as SEARCHES

DEFAULT_METHODS = ["guided", "rfe", "mrmr", "mutual-info", "lasso"]
FILTERS = ("cfs", "consistency")

# A method or a baseline, as --json prints it. Its "figures" are the familiar metrics' scores.
Row = dict[str, Any]


def run_compare(
    terminal: Terminal,
    source: Source,
    methods: list[str] | None,
    flags: dict[str, Any],
    seed: int | None,
    jobs: int,
    scheduler: str | None,
) -> None:
    """Each method is a search, a filter or a ranking. One model judges them all."""
    names = _method_names(methods or DEFAULT_METHODS)
    seed = resolve_seed(seed)
    n_jobs = -1 if scheduler else jobs
    rows: list[Row] = []
    baselines: list[Row] = []
    with on_cluster(scheduler), blaming_the_model(flags["model"]):
        data, reading = read_dataset(terminal, source, flags["task"], flags["scoring"])
        objective = named_model(flags["model"], data) or DEFAULT_JUDGE
        nested = NestedCV.of(
            selector=None,
            data=data,
            judge=objective,
            scoring=flags["scoring"],
            cv=folds_for(flags["folds"], source),
            seed=seed,
        )
        shared = {"cv": folds_for(None, source), "random_state": seed, "n_jobs": n_jobs}
        for name in dict.fromkeys(names):
            selector = _selector(name, objective, flags, shared)
            try:
                with terminal.waiting(f"selecting by {name}"), blaming_the_model(flags["model"]):
                    row, baselines = _measure(name, replace(nested, selector=selector), n_jobs)
                rows.append(row)
            except InputError as error:
                if len(names) == 1:
                    raise
                terminal.note(f"Skipped {name}: {error}")
            except KeyboardInterrupt:
                if rows:
                    _print_table(terminal, nested, [*rows, *baselines])
                raise
    if not rows:
        raise InputError("None of the methods could be run on this table.")
    _print_table(terminal, nested, [*rows, *baselines])
    terminal.note(f"Compared with seed {seed}.")
    terminal.for_scripts(
        {
            "target": reading.target_name,
            "metric": nested.judge.metric_name,
            "seed": seed,
            "methods": rows,
            "baselines": baselines,
        }
    )


def _method_names(methods: list[str]) -> list[str]:
    """From --method, which may be repeated, and may hold several names with commas between."""
    names = [name.strip() for text in methods for name in text.split(",")]
    for name in names:
        check_option("--method", name, [*SEARCHES, *FILTERS, *RANKINGS])
    return names


def _selector(name: str, objective: Any, flags: dict[str, Any], shared: dict[str, Any]) -> Any:
    if name in RANKINGS:
        return RankSelector(name, k=flags["k"], **shared)
    limits = {"max_time": flags["max_time"], "max_features": flags["max_features"], **shared}
    if name in FILTERS:
        return SubsetSelector(name, search="best-first", **limits)
    return SubsetSelector(objective, search=name, scoring=flags["scoring"], **limits)


def _measure(name: str, nested: NestedCV, n_jobs: int) -> tuple[Row, list[Row]]:
    """The method's row, and the baselines' rows, which are the same for every method."""
    results = run_folds(nested, n_jobs)
    table = score_table(nested, results)
    row = _row(name, table, SELECTION, size=results.chosen.sum(axis=1).mean())
    row["seconds"] = results.mean_seconds
    row["stability"] = nogueira_stability(results.chosen)
    baselines = [
        _row("all columns", table, ALL_COLUMNS, size=nested.data.table.n_columns),
        _row("no columns", table, NO_COLUMNS, size=0),
    ]
    return row, baselines


def _row(name: str, table: ScoreTable, subset: str, size: float) -> Row:
    users_metric, *familiar_metrics = table
    score = table[users_metric][subset]
    return {
        "method": name,
        "score": score.mean,
        "interval": (score.low, score.high),
        "figures": {metric: table[metric][subset].mean for metric in familiar_metrics},
        "size": size,
    }


def _print_table(terminal: Terminal, nested: NestedCV, rows: list[Row]) -> None:
    shown = shown_as(nested.judge.metric_name)
    table = [["method", shown.name, *rows[0]["figures"], "columns", "seconds", "stability"]]
    best_first = sorted(rows, key=lambda row: np.nan_to_num(-row["score"], nan=np.inf))
    for row in best_first:
        low, high = row["interval"]
        cells = [row["method"], shown.interval_text(row["score"], low, high)]
        cells += [share_text(score) for score in row["figures"].values()]
        cells.append(f"{round(row['size'], 1):g}")
        cells += [f"{row[key]:.2f}" if key in row else "" for key in ("seconds", "stability")]
        table.append(cells)
    folds = nested.outer.describe(nested.data)
    terminal.say(f"On unseen rows ({folds}, with 95% intervals), best first:")
    terminal.say_table(table)
    terminal.say("Columns and seconds are means for one selection. The best score is flattered by")
    terminal.say("being picked from several, and overlapping intervals may be a tie.")
