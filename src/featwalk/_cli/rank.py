"""``featwalk rank``: fit a `RankSelector`, and list the columns from best to worst."""

from typing import Annotated

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.flags import Run, flag_groups
from featwalk._cli.inputs import Source, Split
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import as_records, counted


@reads_a_table
@flag_groups
def rank(
    *,
    source: Source,
    split: Split,
    ranking: Annotated[
        str, Option(help=f"How to score a column: {flags.RANKINGS}")
    ] = "mutual-info",
    k: Annotated[str, Option("--k", "-k", help=flags.K)] = "auto",
    cv: flags.Cv = None,
    out: flags.Out = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    run: Run,
) -> None:
    """Score each column, and list them from best to worst."""
    with Terminal(as_json) as terminal:
        outputs.claim_outputs(terminal, source.file.paths, force, out=out)
        terminal.enter_context(run.on_cluster())
        data = source.read(terminal, split, may_be_lazy=True)
        selector = featwalk.RankSelector(
            ranking,
            k=flags.parse_k(k),
            task=data.task,
            cv=cv,
            keep_identifiers=data.keep,
            n_jobs=run.n_jobs,
            random_state=run.seed,
        )
        with terminal.progress("Ranking"):
            selector.fit(data.X, data.y, **data.split)

        settings = {"task": source.task, "ranking": ranking, "k": selector.k, "cv": cv}
        result = outputs.make_result(selector, data, settings)
        result["ranking"] = [
            {"column": data.reading.names[index], "score": selector.scores_[index]}
            for index in selector.ranking_.argsort()[: result["n_columns"]]
        ]
        if terminal.warned:
            result["warnings"] = as_records(terminal.warned)

        n_kept = len(result["selected"])
        how = " (cross-validation chose how many)" if k == "auto" else ""
        terminal.say(
            f"Kept {n_kept} of {counted(result['n_columns'], 'column')} by {ranking}{how}:"
        )
        terminal.say(f"{'rank':>5} {'score':>11}  kept  column")
        for place, row in enumerate(result["ranking"], 1):
            mark = "yes" if place <= n_kept else ""
            terminal.say(f"{place:5} {row['score']:11.4g}  {mark:4}  {row['column']}")
        outputs.print_rows_used(terminal, selector)
        terminal.note(f"Ranked with seed {selector.seed_}.")
        outputs.deliver_result(terminal, out, result)
