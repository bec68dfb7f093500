"""Read the table that a command names, and say what was read."""

from dataclasses import dataclass
from typing import Any

from featwalk._cli.terminal import Terminal
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.task import CLASSIFICATION
from featwalk._io.opening import File
from featwalk._io.reading import Reading, Roles, read_file


@dataclass(frozen=True)
class Source:
    file: File
    roles: Roles

    def as_settings(self) -> dict[str, Any]:
        how = {name: each for name in ("sheet", "encoding") if (each := getattr(self.file, name))}
        return self.roles.as_settings() | how


def read_dataset(
    terminal: Terminal, source: Source, task: str, scoring: str | None = None
) -> tuple[Dataset, Reading]:
    """Also say what was read."""
    reading = read_file(source.file, source.roles)
    for note in reading.notes:
        terminal.note(note)
    data = make_dataset(
        reading.table,
        reading.target,
        task=CLASSIFICATION if reading.has_labels and task == "auto" else task,
        scoring=scoring,
        groups=reading.groups,
        target_name=reading.target_name,
    )
    inferred = " (inferred; --task overrides)" if task == "auto" else ""
    terminal.note(f"Task: {data.target.describe()}{inferred}.")
    return data, reading
