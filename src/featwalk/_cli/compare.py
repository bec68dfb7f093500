"""``featwalk compare``: assess several methods on the same folds."""

from typing import Any

import numpy as np

from featwalk._cli.inputs import Source, read_plan
from featwalk._cli.named_methods import DEFAULT_METHODS, methods_by_name, selector_for
from featwalk._cli.plots import check_plot, write_plot
from featwalk._cli.settings import blaming_the_model, named_model, on_cluster
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, check_count, printable
from featwalk._utils.formats import share_text, shown_as
from featwalk._utils.seeding import resolve_seed
from featwalk.assessment._compare import Comparison, MethodRuns, comparison_of, lead_text
from featwalk.assessment._fold_results import ALL_COLUMNS, NO_COLUMNS, SELECTION
from featwalk.assessment._nested_cv import DEFAULT_MODEL, NestedCV
from featwalk.assessment._result import ScoreTable

PLOT_DPI = 150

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
    by_name = methods_by_name(methods or DEFAULT_METHODS)
    _check_flags(flags, source)
    seed = resolve_seed(seed)
    n_jobs = -1 if scheduler else jobs
    runs: dict[str, MethodRuns] = {}
    with on_cluster(scheduler), blaming_the_model(flags["model"]):
        plan, reading = read_plan(terminal, source, flags)
        data = plan.data
        objective = named_model(flags["model"], data) or DEFAULT_MODEL
        nested = NestedCV.of(
            selector=None,
            data=data,
            estimator=objective,
            scoring=flags["scoring"],
            cv=flags["folds"],
            seed=seed,
            left_out=plan.left_out,
        )
        shared = {"n_jobs": n_jobs}
        for name, method in by_name.items():
            selector = selector_for(method, objective, flags, shared)
            try:
                with terminal.waiting(f"selecting by {name}"), blaming_the_model(flags["model"]):
                    runs[name] = MethodRuns.of(nested, selector, flags["seeds"], n_jobs)
            except InputError as error:
                if len(by_name) == 1:
                    raise
                terminal.note(f"Skipped {name}: {error}")
            except KeyboardInterrupt:
                if runs:
                    _print_table(terminal, runs, comparison_of(runs), flags)
                raise
    if not runs:
        raise InputError("None of the methods could be run on this table.")
    comparison = comparison_of(runs)
    _print_table(terminal, runs, comparison, flags)
    terminal.note(f"Compared with seed {seed}.")
    terminal.for_scripts(
        {
            "target": reading.target_name,
            "metric": comparison.metric,
            "seed": seed,
            "methods": _method_rows(runs, comparison),
            "baselines": _baseline_rows(runs),
        }
    )
    if flags["plot"]:
        write_plot(flags["plot"], comparison.plot(), PLOT_DPI)


def _check_flags(flags: dict[str, Any], source: Source) -> None:
    check_count("--seeds", flags["seeds"])
    if flags["max_evals"] is not None:
        check_count("--max-evals", flags["max_evals"])
    if flags["plot"]:
        check_plot(flags["plot"], source.file)


def _method_rows(runs: dict[str, MethodRuns], comparison: Comparison) -> list[Row]:
    table = comparison.table
    rows = []
    for place, (name, each) in enumerate(runs.items()):
        row = _row(name, each.scores, SELECTION, size=table["size"][place])
        row |= {key: table[key][place] for key in ("seconds", "stability", "n_evals", "lead")}
        row["lead_interval"] = (table["lead_low"][place], table["lead_high"][place])
        row["seed_scores"] = comparison.seed_scores[place]
        row["best_so_far"] = comparison.curves.get(name)
        rows.append(row)
    return rows


def _baseline_rows(runs: dict[str, MethodRuns]) -> list[Row]:
    """They are the same for every method."""
    first = next(iter(runs.values()))
    return [
        _row("all columns", first.scores, ALL_COLUMNS, size=first.nested.usable.sum()),
        _row("no columns", first.scores, NO_COLUMNS, size=0),
    ]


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


def _print_table(
    terminal: Terminal, runs: dict[str, MethodRuns], comparison: Comparison, flags: dict[str, Any]
) -> None:
    """With --seeds or --max-evals, it also has the evaluations and the test against the first."""
    rows = [*_method_rows(runs, comparison), *_baseline_rows(runs)]
    shown = shown_as(comparison.metric)
    first = next(iter(runs))
    is_detailed = flags["seeds"] > 1 or flags["max_evals"] is not None
    table = [["method", shown.name, *rows[0]["figures"], "columns", "seconds", "stability"]]
    if is_detailed:
        table[0] += ["evaluations", f"against {printable(first)}"]
    scores = np.array([row["score"] for row in rows])
    for place in np.argsort(-scores, kind="stable").tolist():
        row = rows[place]
        cells = [row["method"], shown.interval_text(row["score"], *row["interval"])]
        cells += [share_text(score) for score in row["figures"].values()]
        cells.append(f"{round(row['size'], 1):g}")
        cells += [f"{row[key]:.2f}" if key in row else "" for key in ("seconds", "stability")]
        if is_detailed and place < len(runs):
            cells += [f"{row['n_evals']:.0f}", lead_text(comparison, place)]
        elif is_detailed:
            cells += ["", ""]
        table.append(cells)
    nested = runs[first].nested
    folds = nested.outer.describe(nested.data)
    seeds = f", {flags['seeds']} seeds" if flags["seeds"] > 1 else ""
    terminal.say(f"On unseen rows ({folds}{seeds}, with 95% intervals), best first:")
    terminal.say_table(table)
    terminal.say("Columns and seconds are means for one selection. The best score is flattered by")
    terminal.say("being picked from several, and overlapping intervals may be a tie.")
