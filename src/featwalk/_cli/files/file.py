"""A table's path, and what the user said about how to read it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class File:
    """Each field but the path is the flag of the same name."""

    path: Path
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False
    transpose: bool = False
    libsvm: bool = False
    target_file: Path | None = None
    decimal: str | None = None
    date_order: str | None = None
    first_year: int | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path.name

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""
        return [self.path, self.target_file] if self.target_file else [self.path]

    def as_settings(self) -> dict[str, Any]:
        """The flags that were given, for the result file, which names no folders."""
        settings = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value and field.name != "path":
                settings[field.name] = value.name if isinstance(value, Path) else value
        return settings
