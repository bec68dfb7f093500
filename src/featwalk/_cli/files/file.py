"""A table's path, and what the user said about how to read it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from fnmatch import fnmatch
from functools import cached_property
from glob import has_magic, iglob
from pathlib import Path
from typing import Any

from featwalk._utils.checks import InputError, listing

STANDARD_INPUT = Path("-")
PARQUET_ENDINGS = (".parquet", ".parq", ".pq", ".pqt")
TAB_ENDINGS = (".tsv", ".tab")
CSV_ENDINGS = (".csv", *TAB_ENDINGS)
TEXT_ENDINGS = (*CSV_ENDINGS, ".txt", ".dat", ".data")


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
    lazy: bool | None = None

    @property
    def name(self) -> str:
        if self.is_pattern:
            return str(self.path.relative_to(self.folder.parent))
        return "standard input" if self.path == STANDARD_INPUT else self.path.name or "."

    @property
    def stem(self) -> str:
        """The name of the file without its endings, or of the folder."""
        if self.has_parts:
            return self.folder.resolve().name
        return "data" if self.path == STANDARD_INPUT else Path(self.name.removesuffix(".gz")).stem

    @property
    def is_pattern(self) -> bool:
        """A file may have such characters in its own name."""
        return has_magic(str(self.path)) and not os.path.exists(self.path)  # noqa: PTH110

    @property
    def has_parts(self) -> bool:
        """Whether the table is a folder or a pattern of files."""
        return self.is_pattern or os.path.isdir(self.path)  # noqa: PTH112

    @property
    def folder(self) -> Path:
        """Of a table with parts: the folder itself, or the one in which the pattern starts."""
        starts = (self.path, *self.path.parents)
        return next(each for each in starts if not has_magic(str(each)) or each.is_dir())

    @cached_property
    def contents(self) -> tuple[list[Path], list[Path]]:
        """The files of a table with parts, in the order of their names, and those passed over."""
        found = [self.path]
        if self.is_pattern:
            pattern = str(self.path.relative_to(self.folder))
            matches = iglob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
            found = [self.folder / each for each in matches]
        files = {file for path in found for file in _files_in(path)}
        shown = [each for each in files if not any(map(_is_hidden, self.name_of(each).parts))]
        # A link such as ``latest`` must not double any rows. The file's own path wins.
        home = self.folder.resolve()
        shown.sort(key=lambda each: (each.resolve() == home / self.name_of(each), each))
        shown = sorted(
            {each.resolve(): each for each in shown}.values(), key=_with_numbers_in_order
        )
        endings = {*PARQUET_ENDINGS, *CSV_ENDINGS}
        tables = [each for each in shown if ending(each) in endings or _is_packed_parquet(each)]
        if not tables:  # Hive and Athena give their files no ending.
            tables = [each for each in shown if ending(each) in ("", *TEXT_ENDINGS)]
        return tables, sorted(set(shown) - set(tables))

    @property
    def note_of_others(self) -> str:
        """Of the files that a table with parts passes over, or "" if there are none."""
        others = [str(self.name_of(each)) for each in self.contents[1]]
        return f"Passed over {listing(others)}." if others else ""

    def would_read(self, out: Path, is_folder: bool) -> bool:
        """Whether a table with parts would take in ``out``, once that is written."""
        if not self.has_parts or not out.resolve().is_relative_to(self.folder.resolve()):
            return False
        name = out.resolve().relative_to(self.folder.resolve())
        if any(map(_is_hidden, name.parts)):
            return False
        pattern = self.name_of(self.path).parts
        if "**" in pattern or (is_folder and not name.parts):
            return True
        if len(name.parts) < len(pattern) and not is_folder:
            return False
        return all(map(fnmatch, name.parts, pattern))

    def name_of(self, part: Path) -> Path:
        return part.relative_to(self.folder)

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""
        tables = self.contents[0] if self.has_parts else [self.path]
        return [*tables, self.target_file] if self.target_file else tables

    def as_settings(self) -> dict[str, Any]:
        """The flags that were given, for the result file, which names no folders."""
        settings = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value and field.name != "path":
                settings[field.name] = value.name if isinstance(value, Path) else value
        if self.lazy is False:
            settings["no_lazy"] = True
        return settings


def ending(path: Path | None) -> str:
    """Such as ".csv", for ``a.CSV.gz`` too."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ""


def _files_in(path: Path) -> Iterator[Path]:
    """A folder that cannot be listed is an error, since its rows would be lost in silence."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    if not path.is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        yield from (Path(folder, name) for name in names)


def _is_packed_parquet(path: Path) -> bool:
    return path.name.endswith((".parquet.gzip", ".parquet.snappy", ".parquet.zstd"))


def _is_hidden(name: str) -> bool:
    """As for Spark and Arrow, whose own files are called ``_SUCCESS`` or ``.part-0.crc``."""
    return name.startswith((".", "_")) and "=" not in name


def _with_numbers_in_order(path: Path) -> list[tuple[str, int, str]]:
    """``month=2`` comes before ``month=10``, since the order of the rows may be that of time."""
    runs = re.findall(r"([^0-9]*)([0-9]*)", str(path))
    return [(text, int(digits or -1), digits) for text, digits in runs]
