"""From a file and the flags that name its columns to the arguments of ``fit``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from featwalk._cli.files.file import File
from featwalk._cli.files.roles import Header, Roles
from featwalk._cli.flags import column
from featwalk._cli.terminal import Terminal

if TYPE_CHECKING:
    from featwalk._cli.files.reader import Reading


@dataclass(frozen=True)
class Split:
    """The columns that say how to split the rows into folds, and how much each row counts."""

    groups: Annotated[
        str | None, column("Rows that share its value, such as a patient's, stay in one fold.")
    ] = None
    time: Annotated[
        str | None, column("Order the rows by it; folds train on the past and test on the future.")
    ] = None
    weights: Annotated[str | None, column("How much each row counts, as sample_weight.")] = None


@dataclass(frozen=True)
class Source:
    """A table, its target, and the columns that need special treatment."""

    file: File
    target: Annotated[list[str], column("The column to predict. Repeat it for several targets.")]
    event: Annotated[
        str | None, column("For survival times: 1 where the event happened, 0 where censored.")
    ] = None
    task: Annotated[str, Option(help="auto, classification or regression.")] = "auto"
    ignore: Annotated[list[str] | None, column("Do not read this column; repeatable.")] = None
    keep: Annotated[
        list[str] | None, column("Offer it to the search, though it looks like an ID; repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None, column("Treat its numbers as categories; repeatable.")
    ] = None

    def read(
        self,
        terminal: Terminal,
        split: Split,
        *,
        scoring: str | None = None,
        include: Sequence[str] | None = None,
        adjust_for: Sequence[str] | None = None,
        by: str | None = None,
        may_be_lazy: bool = False,
    ) -> "Data":
        """Read the table, and say what was read. Other keywords are single commands' flags."""
        from featwalk._cli.files.reader import read_file

        roles = Roles(
            self.target[0],
            more_targets=self.target[1:],
            event=self.event,
            ignore=self.ignore or (),
            keep=self.keep or (),
            categorical=self.categorical or (),
            groups=split.groups,
            time=split.time,
            weights=split.weights,
            include=include or (),
            adjust_for=adjust_for or (),
            by=by,
        )
        with terminal.progress("Reading"):
            reading = read_file(self.file, roles, may_be_lazy)
        for note in reading.notes:
            terminal.note(note)
        return Data.of(reading, self.task, scoring, roles.as_settings() | self.file.as_settings())


@dataclass(frozen=True)
class Data:
    """A table that was read, in the terms of the public API."""

    reading: "Reading"
    y: Any
    task: str
    settings: dict[str, Any]  # The flags that read it, as the result file keeps them.

    @classmethod
    def of(
        cls, reading: "Reading", task: str, scoring: str | None, settings: dict[str, Any]
    ) -> "Data":
        """What the file declares of its target settles a task that no flag does."""
        has_labels = task == "auto" and reading.has_labels
        if reading.is_lazy:
            outcomes = reading.roles.outcomes
            task = "survival" if reading.roles.event else "classification" if has_labels else task
            return cls(reading, outcomes if len(outcomes) > 1 else outcomes[0], task, settings)
        if task == "auto" and reading.has_quantities and scoring is None:
            task = "regression"
        return cls(reading, _named_target(reading, as_labels=has_labels), task, settings)

    def with_groups_and_time(self) -> "Data":
        """With those two columns in X too, where `FeatureSearch` needs them to order new rows."""
        reading, X = self.reading, self.X
        for name in dict.fromkeys([reading.roles.groups, reading.roles.time]):
            if name is not None and name not in reading.roles.outcomes:
                X = X.append_column(name, reading.special[name])
        return replace(self, reading=replace(reading, X=X, names=X.column_names))

    @property
    def X(self) -> Any:
        return self.reading.X

    @property
    def split(self) -> dict[str, Any]:
        """The keywords ``groups``, ``time`` and ``sample_weight``: names, if X holds them."""
        reading, roles = self.reading, self.reading.roles
        names = {"groups": roles.groups, "time": roles.time, "sample_weight": roles.weights}
        values = {"groups": reading.groups, "time": reading.times, "sample_weight": reading.weights}
        in_X = self.X.columns if reading.is_lazy else reading.names
        return {role: name if name in in_X else values[role] for role, name in names.items()}

    @property
    def keep(self) -> list[str] | bool:
        """A selector's ``keep_identifiers``."""
        return list(self.reading.roles.keep) or False

    def in_memory(self, seed: int) -> tuple[Any, Any]:
        """X and y, or those of a sample if the table is lazy."""
        if not self.reading.is_lazy:
            return self.X, self.y
        from featwalk._data import lazy, roles

        named = roles.Roles.of(self.X.columns, self.y, task=self.task, **self.split)
        rows = lazy.Sampler.of(self.X, named, seed).draw().rows
        return rows.X, rows.y

    def names(self, mask: Any) -> list[str]:
        return list(compress(self.reading.names, mask))

    def columns(self, given: list[str] | None, flag: str) -> list[str]:
        """The features that a flag names, as the table spells them."""
        return Header(self.reading.names).many(given or [], flag)


def _named_target(reading: "Reading", as_labels: bool) -> Any:
    """``y`` with the names of its columns, which messages and the report then use."""
    import narwhals.stable.v2 as nw
    import pyarrow as pa

    if reading.roles.event is not None:  # A structured array has them already.
        return reading.y
    columns = [pa.array(cells) for cells in reading.y.reshape(len(reading.y), -1).T]
    if as_labels:
        columns = [each.dictionary_encode() for each in columns]
    table = pa.table(columns, names=reading.target_names)
    return table if len(columns) > 1 else nw.from_native(table)[reading.target_names[0]]
