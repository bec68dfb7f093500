"""Read the table that a command names, and say what was read."""

from dataclasses import dataclass
from typing import Any

from featwalk._cli.terminal import Terminal
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.task import CLASSIFICATION
from featwalk._io.file import File
from featwalk._io.reading import Reading, read_file
from featwalk._io.roles import Roles


@dataclass(frozen=True)
class Source:
    """A table, and the parts that its columns play."""

    file: File
    roles: Roles

    @classmethod
    def of(cls, file: File, targets: list[str], **roles: Any) -> "Source":
        """From the flags. The keywords are fields of ``Roles``, with None for an absent flag."""
        given = {name: value for name, value in roles.items() if value is not None}
        return cls(file, Roles(targets[0], more_targets=targets[1:], **given))

    def as_settings(self) -> dict[str, Any]:
        return self.roles.as_settings() | self.file.as_settings()


def read_dataset(
    terminal: Terminal, source: Source, task: str, scoring: str | None = None
) -> tuple[Dataset, Reading]:
    reading = read_file(source.file, source.roles)
    for note in reading.notes:
        terminal.note(note)
    data = make_dataset(
        reading.table,
        reading.target,
        task=CLASSIFICATION if reading.has_labels and task == "auto" else task,
        scoring=scoring,
        groups=reading.groups,
        target_names=reading.target_names,
    )
    inferred = " (inferred; --task overrides)" if task == "auto" and not source.roles.event else ""
    terminal.note(f"Task: {data.target.describe()}{inferred}.")
    return data, reading
