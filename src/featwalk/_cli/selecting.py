"""``featwalk select``."""

import math
from itertools import compress
from pathlib import Path
from typing import Any

from featwalk._cli.output import check_destination, write_result
from featwalk._cli.reading import Source, read_dataset
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import counted
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import Judging
from featwalk._core.trial import Trial
from featwalk._selectors import SubsetSelector
from featwalk.objectives import Forest

FILTER_SCORES = {"cfs": "CFS merit", "consistency": "consistency"}
UNFINISHED = {"max_time": "the time limit", "interrupted": "Ctrl-C"}


def run_select(
    terminal: Terminal,
    source: Source,
    settings: dict[str, Any],
    seed: int | None,
    jobs: int,
    out: Path | None,
) -> None:
    if out:
        check_destination(out, source.path)
    selector = SubsetSelector(**settings, random_state=seed, n_jobs=jobs)
    data, reading = read_dataset(terminal, source, selector.task, selector.scoring)
    kept = search_and_print(terminal, selector, data)
    if out:
        score = None if math.isnan(selector.score_) else selector.score_
        write_result(
            out,
            kept,
            reading.target_name,
            data,
            scores={"metric": _metric(selector), "search_optimistic": score},
            n_evals=selector.n_evals_,
            stop_reason=selector.stop_reason_,
            settings={**settings, **source.roles.as_settings()},
            seed=selector.seed_,
        )
    selector._unless_interrupted()


def search_and_print(terminal: Terminal, selector: SubsetSelector, data: Dataset) -> list[str]:
    with terminal.progress() as progress:
        selector._search(data, progress)
    names = data.table.names or ()
    kept = list(compress(names, selector.support_))
    terminal.say(f"Kept {len(kept)} of {counted(len(names), 'column')}:")
    for name in kept:
        terminal.say(f"  {name}")
    terminal.say(f"Search score: {_describe_score(selector, data)}.")
    terminal.say("This is optimistic: the same rows guided the search.")
    if selector.stop_reason_ == "no_signal":
        terminal.say("No signal: no subset predicted clearly better than no columns at all.")
    if cause := UNFINISHED.get(selector.stop_reason_):
        terminal.say(f"Unfinished: {cause} ended the search, and this is its best so far.")
    terminal.note(f"Scored {counted(selector.n_evals_, 'subset')} with seed {selector.seed_}.")
    return kept


def _metric(selector: SubsetSelector) -> str:
    if selector.objective in FILTER_SCORES:
        return FILTER_SCORES[selector.objective]
    default = "neg_mean_squared_error" if selector.task_ == "regression" else "neg_brier_score"
    return str(selector.scoring or default)


def _describe_score(selector: SubsetSelector, data: Dataset) -> str:
    """Squared loss means little to most people, so a figure they know goes with it."""
    if selector.scoring or selector.objective in FILTER_SCORES:
        return f"{_metric(selector)} {selector.score_:.4g}"
    if not len(data.classes):
        return f"R2 {1 + selector.score_ / data.y.var():.3f}, MSE {-selector.score_:.4g}"
    hurry = 0 if selector.stop_reason_ in UNFINISHED else None
    known = "roc_auc" if len(data.classes) == 2 else "accuracy"
    scorer = Forest().prepare(data, Judging.of(data, known, selector.cv, selector.seed_))
    figure = scorer.score(Trial(selector.support_), Deadline(hurry)).score
    label = "AUC" if known == "roc_auc" else known
    return f"{label} {figure:.3f}, Brier loss {abs(selector.score_):.4f}"
