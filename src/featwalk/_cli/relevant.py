"""``featwalk relevant``: find every column that carries signal, at a false discovery rate."""

from pathlib import Path
from typing import Any

import numpy as np

from featwalk._cli.files.result_file import make_result
from featwalk._cli.files.roles import Header
from featwalk._cli.inputs import Source, plan_fields, read_plan
from featwalk._cli.outputs import deliver_result
from featwalk._cli.settings import command_to_repeat, on_cluster
from featwalk._cli.terminal import Terminal
from featwalk._plan import Plan
from featwalk._report.discoveries import Discoveries, Tested, q_value_text, render
from featwalk._stats.association import clusters_of
from featwalk._utils.files import write_atomically
from featwalk.selectors._leakage import warn_of_leaks
from featwalk.selectors._relevance import RelevanceSelector, check_fdr


def run_relevant(
    terminal: Terminal,
    source: Source,
    settings: dict[str, Any],
    run_parameters: dict[str, Any],
    *,
    scheduler: str | None,
    out: Path | None,
    report: Path | None,
) -> None:
    """Both dicts hold parameters of the selector. The result file keeps the ``settings``."""
    check_fdr("--fdr", settings["fdr"])
    with on_cluster(scheduler):
        plan, reading = read_plan(terminal, source, settings)
        data = plan.data
        names = data.table.column_names().tolist()
        adjust_for = Header(names).many(source.roles.adjust_for, "--adjust-for")
        selector = RelevanceSelector(adjust_for=adjust_for, **settings, **run_parameters)
        with terminal.progress() as progress:
            selector._select(data, left_out=plan.left_out, progress=progress)
        warn_of_leaks(data, selector.support_)
    warnings = [str(warning) for warning in terminal.warnings]
    discoveries = _discoveries(selector, plan, ", ".join(reading.target_names), warnings)
    settings = settings | {"adjust_for": adjust_for} | source.as_settings()
    result = make_result(
        [names[column] for column in np.flatnonzero(selector.support_)],
        reading.target_name,
        data,
        fdr=selector.fdr,
        columns=[each._asdict() for each in (*discoveries.found, *discoveries.others)],
        warnings=warnings,
        settings=settings,
        seed=selector.seed_,
        **plan_fields(plan),
    )
    try:
        _print(terminal, discoveries)
        terminal.note(f"Tested with seed {selector.seed_}.")
        if report:
            command = command_to_repeat(source, settings, selector.seed_, command="relevant")
            write_atomically(report, render(discoveries, command, reading.notes).encode())
            terminal.note(f"Wrote the report to {report}.")
    finally:
        deliver_result(terminal, out, result)


def _discoveries(
    selector: RelevanceSelector, plan: Plan, target: str, warnings: list[str]
) -> Discoveries:
    data = plan.data
    names = data.table.column_names().tolist()

    def tested(column: int, cluster: int | None) -> Tested:
        return Tested(
            names[column], selector.p_values_[column], selector.q_values_[column], cluster
        )

    is_tested = data.table.varying_columns() & ~(
        selector._named_columns(data.table) | plan.left_out
    )
    clearest_first = np.argsort(-selector.scores_, kind="stable")
    clusters = clusters_of(data, clearest_first[selector.support_[clearest_first]])
    others = clearest_first[(is_tested & ~selector.support_)[clearest_first]]
    return Discoveries(
        target=target,
        fdr=selector.fdr,
        n_tested=int(is_tested.sum()),
        adjusted_for=selector.adjust_for,
        found=list(map(tested, clusters.columns.tolist(), clusters.numbers.tolist())),
        others=[tested(column, None) for column in others.tolist()],
        likeness=clusters.likeness,
        warnings=warnings,
    )


def _print(terminal: Terminal, discoveries: Discoveries) -> None:
    if discoveries.found:
        rows = [(str(e.cluster), q_value_text(e.q_value), e.column) for e in discoveries.found]
        terminal.say_table([("cluster", "q-value", "column"), *rows])
        terminal.say("Columns of one cluster are alike, and may all be one signal.")
    if discoveries.others:
        nearest = discoveries.others[0]
        terminal.say(
            f"The nearest of the rest: {nearest.column} (q {q_value_text(nearest.q_value)})."
        )
    terminal.say(discoveries.headline)
