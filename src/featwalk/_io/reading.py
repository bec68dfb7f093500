"""From a file and the names of its special columns to a table, a target and groups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.checks import InputError, counted, listing
from featwalk._core.table import Table, is_missing, table_of_columns
from featwalk._io.cells import blank_rows_without, type_columns
from featwalk._io.csv_file import CsvFile
from featwalk._io.grid import Grid, Sheet
from featwalk._io.names import Header
from featwalk._io.opening import File
from featwalk._stats.identifiers import find_identifiers

FEW_CODES = 20

Stored = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Roles:
    """The columns that the flags name."""

    target: str
    groups: str | None
    ignore: Sequence[str]
    categorical: Sequence[str]
    by: str | None = None
    time: str | None = None
    keep: Sequence[str] = ()
    include: Sequence[str] = ()

    def as_settings(self) -> dict[str, Any]:
        always = {"groups": self.groups, "ignore": self.ignore, "categorical": self.categorical}
        return always | {name: each for name in ("time", "keep") if (each := getattr(self, name))}

    def spelled_as(self, header: Header) -> "Roles":
        def one(wanted: str | None, flag: str) -> str | None:
            return None if wanted is None else header.one(wanted, flag)

        roles = Roles(
            header.one(self.target, "--target"),
            one(self.groups, "--groups"),
            header.many(self.ignore, "--ignore"),
            header.many(self.categorical, "--categorical"),
            one(self.by, "--by"),
            one(self.time, "--time"),
            header.many(self.keep, "--keep"),
            header.many(self.include, "--include"),
        )
        if roles.groups is not None and roles.time is not None:
            raise InputError("Use --groups or --time, but not both.")
        for name in (*roles.keep, *roles.include):
            if name in (roles.target, roles.groups, roles.time, roles.by, *roles.ignore):
                raise InputError(f"{name!r} cannot be kept: another flag sets it aside.")
        return roles

    @property
    def labels(self) -> list[str]:
        return [name for name in (self.target, self.groups, self.by) if name is not None]

    def typed(self, grid: Grid, features: list[str], as_text: Collection[str]) -> Stored:
        """Those of the wanted columns that the grid has."""
        wanted, present = [*features, self.time], set(grid.header)
        return type_columns(
            grid,
            [name for name in wanted if name is not None and name in present],
            [name for name in self.labels if name in present],
            {*self.labels[1:], *self.categorical, *as_text},
        )

    def features(self, header: Sequence[str], unnamed: Sequence[str] = ()) -> list[str]:
        left_out = {self.target, self.groups, self.by, self.time, *self.ignore}
        left_out |= set(unnamed) - {*self.keep, *self.include}
        if not (names := [name for name in header if name not in left_out]):
            raise InputError("No column is left to choose from, besides the target.")
        return names


@dataclass(frozen=True)
class Reading:
    table: Table
    target_name: str
    target: NDArray[Any]
    groups: NDArray[Any] | None  # Or the times, since rows of one time belong together too.
    by: NDArray[Any] | None
    identifiers: list[str]  # Left out.
    has_labels: bool  # Whether the file or a flag says that the target is categorical.
    notes: list[str]


def read_file(file: File, roles: Roles) -> Reading:
    notes: list[str] = []
    with file.open(roles.target) as opened:
        if isinstance(opened, Path):
            from featwalk._io.parquet_file import read_parquet

            stored, form = read_parquet(opened), "Parquet"
            roles = roles.spelled_as(Header(list(stored)))
            names = roles.features(list(stored))
            stored |= _typed_texts(stored, roles, names)
        else:
            sheet = opened.sheet() if isinstance(opened, CsvFile) else opened
            (stored, roles, names, notes), form = _typed(sheet, roles), sheet.form
    del opened

    rows = np.flatnonzero(~is_missing(stored[roles.target]))
    if not len(rows):
        raise InputError(f"The target {roles.target!r} is empty in every row.")
    if n_dropped := len(stored[roles.target]) - len(rows):
        notes.append(f"Dropped {counted(n_dropped, 'row')} with no {roles.target!r}.")
    if roles.time is not None:
        rows = rows[_order_in_time(stored[roles.time][rows], roles.time)]
    dtypes = dict.fromkeys(roles.categorical, object)
    table = table_of_columns({n: np.asarray(stored[n][rows], dtypes.get(n)) for n in names})
    table, identifiers = _without_identifiers(table, roles)
    if identifiers:
        notes.append(
            f"Left out {listing(identifiers)}: every row has its own value, as with an identifier "
            "or a saved row index. --keep COLUMN keeps one."
        )
    n_missing = sum(int(np.isnan(column).sum()) for column in table.numbers)
    summary = (
        f"Read {file.name} ({form}): {counted(table.n_rows, 'row')}, "
        f"{counted(table.n_columns, 'column')} to choose from "
        f"({table.categorical.sum()} categorical), {counted(n_missing, 'missing cell')}."
    )
    groups, by = (stored[n][rows] if n else None for n in (roles.groups or roles.time, roles.by))
    target, has_labels = stored[roles.target][rows], roles.target in roles.categorical
    return Reading(
        table, roles.target, target, groups, by, identifiers, has_labels, [summary, *notes]
    )


def _typed(sheet: Sheet, roles: Roles) -> tuple[Stored, Roles, list[str], list[str]]:
    grid = Grid.of(sheet)
    roles = roles.spelled_as(Header(grid.header))
    names, notes = roles.features(grid.header, grid.unnamed), []
    declared = [name for name, is_categorical in grid.declared.items() if is_categorical]
    blank_rows_without(roles.target, grid)
    stored = roles.typed(grid, names, declared)
    if grid.header_line > 1:
        notes.append(f"Took line {grid.header_line} as the header, and skipped what is above.")
    unused = set(grid.unnamed) - {*stored, *roles.ignore}
    if lost := [n for i, n in enumerate(grid.header) if n in unused and any(grid.cells[:, i])]:
        notes.append(
            f"Left out {', '.join(lost[:5])}: no name, as with a saved row index. "
            f"--keep '{lost[0]}' keeps it."
        )
    return stored, roles, names, notes


def _typed_texts(stored: Stored, roles: Roles, names: list[str]) -> Stored:
    """Parquet's text gets a CSV file's checks. A few numerals that were saved as text are codes."""
    if not (texts := {name: cells for name, cells in stored.items() if cells.dtype == object}):
        return {}
    codes = {name for name, cells in texts.items() if len(set(cells)) <= FEW_CODES}
    return roles.typed(Grid.of_texts(texts), names, codes - {roles.time})


def _order_in_time(times: NDArray[Any], name: str) -> NDArray[np.intp]:
    if times.dtype == object:
        raise InputError(f"--time {name!r} must hold dates or numbers. Save dates as YYYY-MM-DD.")
    if n_missing := int(np.isnan(times).sum()):
        raise InputError(
            f"--time {name!r} is empty in {counted(n_missing, 'row')}. Drop or mend those."
        )
    return np.argsort(times, kind="stable")


def _without_identifiers(table: Table, roles: Roles) -> tuple[Table, list[str]]:
    names = table.column_names()
    found = find_identifiers(table) & ~np.isin(
        names, [*roles.keep, *roles.include, *roles.categorical]
    )
    if found.all():
        raise InputError(
            f"Every column looks like an identifier: {listing(names.tolist())}. "
            "--keep COLUMN keeps one."
        )
    return (table.take_columns(~found) if found.any() else table), names[found].tolist()
