"""From a file and the flags that name its columns to the arguments of ``fit``."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    """The columns that say how to split the rows into folds."""

    groups: Annotated[
        str | None, column("Rows that share its value, such as a patient's, stay in one fold.")
    ] = None
    time: Annotated[
        str | None, column("Order the rows by it; folds train on the past and test on the future.")
    ] = None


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
    ) -> "Data":
        """Read the table, and say what was read. The keywords are flags of single commands."""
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
            include=include or (),
            adjust_for=adjust_for or (),
            by=by,
        )
        reading = read_file(self.file, roles)
        for note in reading.notes:
            terminal.note(note)
        is_numeric = self.task == "auto" and reading.has_quantities and scoring is None
        return Data(
            reading,
            y=_named_target(reading, as_labels=self.task == "auto" and reading.has_labels),
            task="regression" if is_numeric else self.task,
            settings=roles.as_settings() | self.file.as_settings(),
        )


@dataclass(frozen=True)
class Data:
    """A table that was read, in the terms of the public API."""

    reading: "Reading"
    y: Any
    task: str
    settings: dict[str, Any]  # The flags that read it, as the result file keeps them.

    @property
    def X(self) -> Any:
        return self.reading.X

    @property
    def split(self) -> dict[str, Any]:
        """The keywords ``groups`` and ``time``."""
        return {"groups": self.reading.groups, "time": self.reading.times}

    @property
    def keep(self) -> list[str] | bool:
        """A selector's ``keep_identifiers``."""
        return list(self.reading.roles.keep) or False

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
