"""``featwalk rank``: score every column, and list them from best to worst."""

from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._cli.files.result_file import make_result
from featwalk._cli.inputs import Source, plan_fields, read_plan
from featwalk._cli.outputs import deliver_result
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import as_records, counted
from featwalk.selectors import RankSelector
from featwalk.selectors._leakage import warn_of_leaks


def parse_k(text: str) -> int | float | str:
    """--k as a count, a share or a word. The selector checks it."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def run_rank(
    terminal: Terminal,
    source: Source,
    settings: dict[str, Any],
    seed: int | None,
    jobs: int,
    out: Path | None,
) -> None:
    selector = RankSelector(**settings, random_state=seed, n_jobs=jobs)
    plan, reading = read_plan(terminal, source, settings)
    data = plan.data
    with terminal.waiting("ranking"):
        selection = selector._select(data, left_out=plan.left_out)
        warn_of_leaks(data, selection.support)
    names = list(data.table.names or ())
    best_first = np.argsort(selector.ranking_)[: np.sum(~plan.left_out | selection.support)]
    kept = list(compress(names, selection.support))
    how = ", a size chosen on held-out folds" if selector.k == "auto" else ""
    terminal.say(
        f"Kept {len(kept)} of {counted(plan.n_offered, 'column')} by {selector.ranking}{how}:"
    )
    terminal.say(f"{'rank':>5} {'score':>11}  kept  column")
    for rank, column in enumerate(best_first, 1):
        mark = "yes" if selection.support[column] else ""
        terminal.say(f"{rank:5} {selector.scores_[column]:11.4g}  {mark:4}  {names[column]}")
    terminal.note(f"Ranked with seed {selector.seed_}.")
    result = make_result(
        kept,
        reading.target_name,
        data,
        ranking=[{"column": names[i], "score": selector.scores_[i]} for i in best_first],
        settings=settings | source.as_settings(),
        seed=selector.seed_,
        **plan_fields(plan),
    )
    if terminal.doubts:
        result["warnings"] = as_records(terminal.doubts)
    deliver_result(terminal, out, result)
