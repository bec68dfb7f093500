"""``--tolerance`` and ``--current``: the flags, and their part of the result."""

import csv
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from featwalk._cli.files.roles import Header
from featwalk._cli.inputs import Data
from featwalk._cli.outputs import is_result, read_result
from featwalk._cli.terminal import Terminal

if TYPE_CHECKING:
    from featwalk import SubsetSelector


@dataclass(frozen=True)
class Review:
    """Each is the parameter of `SubsetSelector` with the same name."""

    tolerance: Annotated[
        str | None,
        Option(
            metavar="NUMBER|SHARE",
            help="Keep the fewest columns that lose at most this much score, such as 0.005 or 2%.",
        ),
    ] = None
    current: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN|RESULT",
            help="The columns in production, or an earlier result file. They stay unless a change "
            "is clearly better; repeatable.",
        ),
    ] = None

    def result_files(self) -> dict[Path, list[str]]:
        """Those that --current names, each with the raw columns that it uses."""
        paths = [Path(text) for text in self.current or ()]
        files = [path for path in paths if path.suffix.lower() == ".json" or is_result(path)]
        results = {path: read_result(path) for path in files}
        return {path: each.get("inputs") or each["selected"] for path, each in results.items()}

    def parameters(self, data: Data, result_files: dict[Path, list[str]]) -> dict[str, Any]:
        """Those that were given. A name that the table lacks is left for the selector to report."""
        header = Header(data.reading.names)
        names: list[str] = []
        for text in self.current or ():
            if (selected := result_files.get(Path(text))) is None:
                selected = [text] if header.has(text) else _entries(text, header)
            names += [header.one(x, "--current") if header.has(x) else x for x in selected]
        given = {
            "tolerance": None if self.tolerance is None else _number_or_share(self.tolerance),
            "current": list(dict.fromkeys(names)) if self.current else None,
        }
        return {name: value for name, value in given.items() if value is not None}


def _entries(text: str, header: Header) -> list[str]:
    """Of a list with commas, with each ``*`` expanded."""
    return [
        name
        for entry in next(csv.reader([" ".join(text.splitlines())]))
        for name in (header.many([entry], "--current") if "*" in entry else [entry])
    ]


def _number_or_share(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def review_fields(selector: "SubsetSelector") -> dict[str, Any]:
    """For the result file."""
    fields = {"tolerance": selector.tolerance_, "changes": selector.changes_}
    return {name: value for name, value in fields.items() if value is not None}


def print_review(terminal: Terminal, selector: "SubsetSelector") -> None:
    if selector.tolerance_:
        terminal.say(selector.tolerance_["summary"])
    if changes := selector.changes_:
        terminal.say(changes["summary"])
        for name, reason in changes["reasons"].items():
            terminal.say(f"  {'+' if name in changes['added'] else '-'} {name}: {reason}")
