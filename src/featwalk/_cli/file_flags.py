"""The flags that say how to read a table, declared once for all the commands that read one."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from featwalk._cli.files.file import File

Command = Callable[..., None]

_TABLE = Annotated[
    Path,
    Argument(
        metavar="TABLE",
        help="A CSV, Parquet, xlsx, ARFF or libsvm file; a folder or a quoted pattern of CSV or "
        "Parquet files; or - for standard input.",
    ),
]

# Each key is a field of ``File``. These find the table's cells.
LAYOUT_FLAGS: dict[str, Any] = {
    "sheet": Annotated[str | None, Option(help="The workbook's sheet, by name or number.")],
    "encoding": Annotated[
        str | None, Option(help="The CSV file's encoding.", show_default="detected")
    ],
    "no_header": Annotated[
        bool, Option("--no-header", help="The first row is data. Name columns by their numbers.")
    ],
    "transpose": Annotated[
        bool, Option("--transpose", help="Each row is a variable, and each column a sample.")
    ],
    "libsvm": Annotated[
        bool, Option("--libsvm", help="The file is in libsvm's format. --target names its label.")
    ],
}
# These say which table to select from, and how to hold it.
SOURCE_FLAGS: dict[str, Any] = {
    "target_file": Annotated[
        Path | None,
        Option(metavar="FILE", help="A second table, with each sample's name and its target."),
    ],
    "lazy": Annotated[
        bool | None,
        Option(
            "--lazy/--no-lazy",
            help="Leave the table on disk, and read samples of it.",
            show_default="if it is large",
        ),
    ],
}
# These say what the cells mean.
MEANING_FLAGS: dict[str, Any] = {
    "decimal": Annotated[
        str | None, Option(metavar="point|comma", help="The decimal mark, where 1.234 is unclear.")
    ],
    "date_order": Annotated[
        str | None, Option(metavar="dmy|mdy|ymd", help="For unclear dates, such as 01/02/03.")
    ],
    "first_year": Annotated[
        int | None, Option(metavar="YEAR", help="The earliest that a two-digit year stands for.")
    ],
}


def reads_a_table(command: Command) -> Command:
    """Put the TABLE argument and all these flags in the place of a ``file: File`` parameter."""
    return _with_flags(command, LAYOUT_FLAGS | SOURCE_FLAGS | MEANING_FLAGS)


def copies_a_table(command: Command) -> Command:
    """As ``reads_a_table``, for a command that has no target."""
    return _with_flags(command, LAYOUT_FLAGS | MEANING_FLAGS)


def _with_flags(command: Command, flags: dict[str, Any]) -> Command:
    """Typer reads a command's flags from its signature, so the wrapper gets a longer one."""

    @wraps(command)
    def with_file(table: Path, **arguments: Any) -> None:
        file = File(table, **{name: arguments.pop(name) for name in flags})
        command(file=file, **arguments)

    parameters = [
        own.replace(name="table", annotation=_TABLE) if own.name == "file" else own
        for own in inspect.signature(command).parameters.values()
    ]
    for name, annotation in flags.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        default = getattr(File, name)
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
    with_file.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_file.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_file
