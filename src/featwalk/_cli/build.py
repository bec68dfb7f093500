"""``featwalk build``: fit a `FeatureSearch`, assess it, and save its formulas."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.checked_run import CheckedRun, way_to_resume
from featwalk._cli.constraints import Prices
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.files.roles import Header
from featwalk._cli.flags import Run, column, flag_groups
from featwalk._cli.inputs import Data, Source, Split
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, as_records, check_option, counted
from featwalk._utils.files import write_atomically

if TYPE_CHECKING:
    from featwalk.construction import FeatureSearch


@dataclass(frozen=True)
class Method:
    """Each but ``model`` is the parameter of `FeatureSearch` with the same name."""

    model: Annotated[
        str,
        Option(
            "--model",
            "--objective",
            help=f"The kind of model that you will train: {flags.alternatives(flags.MODELS)}",
        ),
    ] = "boosting"
    max_new_features: Annotated[int, Option(help="Add at most this many features.")] = 30
    operations: Annotated[
        list[str] | None,
        Option(
            metavar="KIND",
            help="Try only these of arithmetic, functions, categories, dates and history; "
            "repeatable.",
        ),
    ] = None
    scoring: flags.Scoring = None
    cv: flags.Cv = None
    max_time: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop after so long, with what was tested.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        parameters = asdict(self)
        check_option("--model", self.model, flags.MODELS)
        kinds = [kind.strip() for text in self.operations or () for kind in text.split(",")]
        del parameters["model"]
        return parameters | {"objective": self.model, "operations": kinds or None}


@dataclass(frozen=True)
class Sql:
    """The export of the features as a query."""

    sql: Annotated[
        Path | None, Option(metavar="FILE", help="Write a query that computes the features.")
    ] = None
    sql_table: Annotated[
        str | None,
        Option(metavar="NAME", help="The table that it reads.", show_default="the file's name"),
    ] = None
    sql_keep: Annotated[
        list[str] | None, column("Have it copy this column too, such as an ID; repeatable.")
    ] = None

    def copied(self, data: Data) -> list[str]:
        """The names of --sql-keep. The query's table may have columns that this one lacks."""
        header, names = Header([*data.reading.types, *data.reading.roles.ignore]), []
        for text in self.sql_keep or ():
            try:
                names += header.many([text], "--sql-keep")
            except InputError:
                names += text.split(",")
        return names

    def write(
        self, terminal: Terminal, search: "FeatureSearch", source: Source, data: Data
    ) -> None:
        from featwalk._data.table.text import MISSING_WORDS
        from featwalk.construction._sql import to_sql

        if not self.sql:
            return
        query = to_sql(
            search._features,
            self.sql_table or [source.file.stem],
            keep=self.copied(data),
            missing_texts=[""] if data.reading.has_types else ["", *MISSING_WORDS],
        )
        heading = f"{outputs.SQL_HEADING} {featwalk.__version__}, for new rows, in DuckDB's SQL."
        write_atomically(self.sql, f"{heading}\n{query}".encode())
        terminal.note(f"Wrote the query to {self.sql}.")


@reads_a_table
@flag_groups
def build(
    *,
    source: Source,
    split: Split,
    checked: CheckedRun,
    export: Sql,
    method: Method,
    prices: Prices,
    checkpoint: flags.Checkpoint = None,
    run: Run,
) -> None:
    """Build new features that lower a model's loss, and check the gain.

    The check is nested cross-validation against the raw columns. featwalk apply computes the
    features of the result on any rows.
    """
    with Terminal(checked.as_json) as terminal:
        checked.prepare(terminal, source.file.paths, checkpoint, sql=export.sql)
        if (export.sql_table or export.sql_keep) and not export.sql:
            raise InputError("--sql-table and --sql-keep go with --sql FILE.")
        if source.file.libsvm:
            raise InputError("New features are dense, so build takes no libsvm file. Give a CSV.")
        parameters = method.parameters()
        given = {"task": source.task, "folds": checked.folds} | asdict(method) | asdict(prices)
        settings = {name: value for name, value in given.items() if value is not None}
        terminal.enter_context(run.on_cluster())

        from featwalk._cli.built import stored_fields
        from featwalk.construction import FeatureSearch

        data = source.read(terminal, split, scoring=method.scoring, include=prices.include)
        data = data.with_groups_and_time()
        search = FeatureSearch(
            **parameters,
            **prices.parameters(data),
            task=data.task,
            keep_identifiers=data.keep,
            checkpoint=checkpoint,
            n_jobs=run.n_jobs,
            random_state=run.seed,
        )
        with flags.explaining_errors_of(method.model), terminal.progress("Building"):
            search.fit(data.X, data.y, **data.split)
        search.warnings_ = as_records(terminal.warned)  # With those about the file.
        result = outputs.make_result(search, data, settings, **_search_fields(search))
        if search.features_:  # Or it is a plain selection, which an older featwalk can apply too.
            result |= stored_fields(search, data, result)

        def show() -> None:
            _print_features(terminal, search, data)
            export.write(terminal, search, source, data)

        checked.finish(terminal, "build", search, source, data, result, show)


def _search_fields(search: "FeatureSearch") -> dict[str, Any]:
    fields = {
        "features": search.features_,
        "inputs": search._features.needed,
        "gain_optimistic": search.gain_,
        "cost": search.cost_,
        "stop_reason": search.stop_reason_,
        "warnings": search.warnings_ or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _print_features(terminal: Terminal, search: "FeatureSearch", data: Data) -> None:
    kept = data.names(search.support_)
    n_offered = len(search.support_) - len(search.data_summary_["left_out"])
    terminal.say(f"Kept {len(kept)} of {counted(n_offered, 'raw column')}{':' if kept else '.'}")
    for name in kept:
        terminal.say(f"  {name}")
    if search.features_:
        terminal.say(f"Built {counted(len(search.features_), 'feature')}, the most useful first:")
        terminal.say_table(
            [(f"{each['gain']:6.1%}", str(each["name"])) for each in search.features_]
        )
        terminal.say(
            f"Together they lower the loss by {search.gain_:.1%}. This is optimistic, since it "
            "decided how many to add."
        )
        if inputs := [name for name in search._features.needed if name not in kept]:
            terminal.say(f"To compute them you also need {', '.join(inputs)}.")
    else:
        terminal.say("Built no feature.")
    if search.cost_ is not None:
        terminal.say(f"Total cost: {search.cost_:g}.")
    terminal.note(f"Built with seed {search.seed_}.")
    if search.stop_reason_ == "max_time":
        terminal.say("Unfinished: the time limit stopped the search.")
        terminal.note(way_to_resume(search))
