"""``featwalk relevant``: fit a `RelevanceSelector`, and list its discoveries by cluster."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.flags import Run, column, flag_groups
from featwalk._cli.inputs import Data, Source, Split
from featwalk._cli.terminal import Terminal
from featwalk._utils.files import write_atomically

if TYPE_CHECKING:
    from featwalk import RelevanceSelector
    from featwalk._data.dataset import Dataset
    from featwalk._report.discoveries import Discoveries


@reads_a_table
@flag_groups
def relevant(
    *,
    source: Source,
    split: Split,
    fdr: Annotated[
        float, Option(help="The false discovery rate: the expected share of false positives.")
    ] = 0.1,
    adjust_for: Annotated[
        list[str] | None, column("Control for this covariate, such as age; repeatable.")
    ] = None,
    out: flags.Out = None,
    report: flags.Report = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    checkpoint: flags.Checkpoint = None,
    run: Run,
) -> None:
    """Find every column that is related to the target.

    This is all-relevant selection, with control of the false discovery rate. Unlike select, it
    keeps all of several correlated columns.
    """
    with Terminal(as_json) as terminal:
        from featwalk._data.dataset import make_dataset
        from featwalk._data.table import read_table
        from featwalk._engine.identity import provenance
        from featwalk._report.discoveries import render

        outputs.claim_outputs(
            terminal, source.file.paths, force, checkpoint, out=out, report=report
        )
        terminal.enter_context(run.on_cluster())
        data = source.read(terminal, split, adjust_for=adjust_for, may_be_lazy=True)
        selector = featwalk.RelevanceSelector(
            fdr=fdr,
            adjust_for=data.columns(adjust_for, "--adjust-for"),
            task=data.task,
            keep_identifiers=data.keep,
            checkpoint=checkpoint,
            n_jobs=run.n_jobs,
            random_state=run.seed,
        )
        with terminal.progress("Testing the columns"):
            selector.fit(data.X, data.y, **data.split)

        X, y = data.in_memory(selector.seed_)
        dataset = make_dataset(read_table(X), y, task=selector.task_)
        discoveries = _discoveries(selector, data, dataset, list(map(str, terminal.warnings)))
        result = outputs.make_result(
            selector,
            data,
            {"task": source.task, "fdr": fdr, "adjust_for": selector.adjust_for},
            fdr=fdr,
            columns=[each._asdict() for each in (*discoveries.found, *discoveries.others)],
            warnings=discoveries.warnings,
        )
        try:
            _print_discoveries(terminal, discoveries)
            outputs.print_rows_used(terminal, selector)
            terminal.note(f"Tested with seed {selector.seed_}.")
            if report:
                command = outputs.command_to_repeat("relevant", source, result, report)
                details = {"command": command, **provenance(dataset)}
                page = render(discoveries, details, outputs.notes_for_report(source, data))
                write_atomically(report, page.encode())
                terminal.note(f"Wrote the report to {report}.")
        finally:
            outputs.deliver_result(terminal, out, result)


def _discoveries(
    selector: "RelevanceSelector", data: Data, dataset: "Dataset", warnings: list[str]
) -> "Discoveries":
    from featwalk._report.discoveries import Discoveries, Tested
    from featwalk._stats.association import clusters_of

    def tested(index: int, cluster: int | None = None) -> Tested:
        name = data.reading.names[index]
        return Tested(name, selector.p_values_[index], selector.q_values_[index], cluster)

    clearest_first = (-selector.scores_).argsort(kind="stable")
    clusters = clusters_of(dataset, clearest_first[selector.support_[clearest_first]])
    others = clearest_first[(selector.tested_ & ~selector.support_)[clearest_first]]
    return Discoveries(
        target=", ".join(data.reading.target_names),
        fdr=selector.fdr,
        n_tested=int(selector.tested_.sum()),
        adjusted_for=selector.adjust_for,
        found=list(map(tested, clusters.columns.tolist(), clusters.numbers.tolist())),
        others=list(map(tested, others.tolist())),
        likeness=clusters.likeness,
        warnings=warnings,
    )


def _print_discoveries(terminal: Terminal, discoveries: "Discoveries") -> None:
    from featwalk._report.discoveries import q_value_text

    if found := discoveries.found:
        rows = [("cluster", "q-value", "column")]
        rows += [(str(each.cluster), q_value_text(each.q_value), each.column) for each in found]
        has_clusters = len({each.cluster for each in found}) < len(found)
        terminal.say_table(rows if has_clusters else [row[1:] for row in rows])
        if has_clusters:
            terminal.say("Columns in one cluster are correlated, and may carry the same signal.")
    if discoveries.others:
        nearest = discoveries.others[0]
        terminal.say(f"Closest miss: {nearest.column} (q-value {q_value_text(nearest.q_value)}).")
    terminal.say(discoveries.headline)
