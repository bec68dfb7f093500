"""``featwalk compare``."""

from dataclasses import replace
from typing import Any

import numpy as np

from featwalk._assessment.conclusion import score_table
from featwalk._assessment.estimates import nogueira_stability
from featwalk._assessment.nested import Study, chosen_in, run_folds
from featwalk._cli.reading import Source, read_dataset
from featwalk._cli.settings import blaming_the_model, folds_for, named_model, on_cluster
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError, check_option
from featwalk._core.seeding import resolve_seed
from featwalk._report.words import share_text, shown_as, span_text
from featwalk._selectors import RankSelector, SubsetSelector
from featwalk.rankings._resolve import BY_NAME as RANKINGS
from featwalk.searches._resolve import BY_NAME as SEARCHES

DEFAULT_METHODS = ["guided", "rfe", "mrmr", "mutual-info", "lasso"]
FILTERS = ("cfs", "consistency")


def run_compare(
    terminal: Terminal,
    source: Source,
    methods: list[str] | None,
    flags: dict[str, Any],
    seed: int | None,
    jobs: int,
    scheduler: str | None,
) -> None:
    names = [name.strip() for each in methods or DEFAULT_METHODS for name in each.split(",")]
    for name in names:
        check_option("--method", name, [*SEARCHES, *FILTERS, *RANKINGS])
    seed, jobs = resolve_seed(seed), -1 if scheduler else jobs
    with on_cluster(scheduler), blaming_the_model(flags["model"]):
        data, reading = read_dataset(terminal, source, flags["task"], flags["scoring"])
        objective = named_model(flags["model"], data) or "forest"
        cv = folds_for(flags["folds"], source)
        study = Study.of(None, data, objective, flags["scoring"], cv, seed)
        shared = {"cv": folds_for(None, source), "random_state": seed, "n_jobs": jobs}
        rows = []
        for name in dict.fromkeys(names):
            selector = _selector(name, objective, flags, shared)
            try:
                with terminal.waiting(f"selecting by {name}"), blaming_the_model(flags["model"]):
                    row, baselines = _measure(name, replace(study, selector=selector), jobs)
                rows.append(row)
            except InputError as error:
                if len(names) == 1:
                    raise
                terminal.note(f"Skipped {name}: {error}")
            except KeyboardInterrupt:
                if rows:
                    _print(terminal, study, [*rows, *baselines])
                raise
    if not rows:
        raise InputError("None of the methods could be run on this table.")
    _print(terminal, study, [*rows, *baselines])
    terminal.note(f"Compared with seed {seed}.")
    fields = {"target": reading.target_name, "metric": study.judge.metric_name, "seed": seed}
    terminal.for_scripts({**fields, "methods": rows, "baselines": baselines})


def _selector(name: str, objective: Any, flags: dict[str, Any], shared: dict[str, Any]) -> Any:
    if name in RANKINGS:
        return RankSelector(name, k=flags["k"], **shared)
    limits = {"max_time": flags["max_time"], "max_features": flags["max_features"], **shared}
    if name in FILTERS:
        return SubsetSelector(name, search="best-first", **limits)
    return SubsetSelector(objective, search=name, scoring=flags["scoring"], **limits)


def _measure(name: str, study: Study, jobs: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    folds = run_folds(study, jobs)
    (_, main), *others = score_table(study, folds).items()
    chosen = chosen_in(folds, study.data)

    def row(method: str, rival: str, size: float, **more: float) -> dict[str, Any]:
        score = {"method": method, "score": main[rival].mean, "interval": main[rival][1:]}
        known = {metric: figures[rival].mean for metric, figures in others}
        return {**score, "figures": known, "size": size, **more}

    seconds, size = float(np.mean([each["seconds"] for each in folds])), chosen.sum(axis=1).mean()
    own = row(name, "selection", size, seconds=seconds, stability=nogueira_stability(chosen))
    return own, [row("all columns", "all", len(study.usable)), row("no columns", "none", 0)]


def _print(terminal: Terminal, study: Study, rows: list[dict[str, Any]]) -> None:
    metric, sign = shown_as(study.judge.metric_name)
    table = [["method", metric, *rows[0]["figures"], "columns", "seconds", "stability"]]
    for row in sorted(rows, key=lambda row: np.nan_to_num(-row["score"], nan=np.inf)):
        score = span_text(row["score"], row["interval"][0], row["interval"][1], sign)
        costs = [f"{row[name]:.2f}" if name in row else "" for name in ("seconds", "stability")]
        known = map(share_text, row["figures"].values())
        table.append([row["method"], score, *known, f"{round(row['size'], 1):g}", *costs])
    folds = study.outer.describe(study.data)
    terminal.say(f"On unseen rows ({folds}, with 95% intervals), best first:")
    terminal.say_table(table)
    terminal.say("Columns and seconds are means for one selection. The best score is flattered by")
    terminal.say("being picked from several, and overlapping intervals may be a tie.")
