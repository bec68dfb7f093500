"""From a file and the roles of its columns to a table, a target, groups and times."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._cli.files.categories import Column
from featwalk._cli.files.file import File
from featwalk._cli.files.picking import Picked, pick_columns
from featwalk._cli.files.roles import Roles
from featwalk._cli.files.totals import refuse_totals
from featwalk._data.table import Origin, Table, read_table
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError, counted


@dataclass(frozen=True)
class Reading:
    """What a command needs of a file."""

    table: Table
    target_names: list[str]
    target: NDArray[Any]  # As ``fit`` takes it.
    groups: NDArray[Any] | None
    times: NDArray[Any] | None
    by: NDArray[Any] | None  # The --by column, at whose changes ``featwalk slices`` cuts.
    roles: Roles  # With every name as the table has it.
    has_labels: bool  # Whether a flag or the file says that the target is categorical.
    has_quantities: bool  # Whether the file says that it is numeric, and it has over two values.
    notes: list[str]  # For the user, on how the file was read.

    @property
    def target_name(self) -> str | list[str]:
        """As a result gives it: a list only where there are several."""
        return self.target_names if len(self.target_names) > 1 else self.target_names[0]


def read_file(file: File, roles: Roles) -> Reading:
    picked = pick_columns(file, roles)
    roles = picked.roles
    notes = list(picked.notes)

    is_missing = np.isnan([picked.columns[name].values for name in roles.outcomes])
    rows = np.flatnonzero(~is_missing.any(axis=0))
    n_dropped = picked.n_skipped + is_missing.shape[1] - len(rows)
    outcomes = " or ".join(map(repr, roles.outcomes))
    if not len(rows) and not n_dropped:
        raise InputError("The file has a header but no rows.")
    if not len(rows):
        raise InputError(f"The target {outcomes} is empty in every row.")
    refuse_totals(picked, rows)
    if n_dropped:
        notes.append(f"Dropped {counted(n_dropped, 'row')} with no {outcomes}.")
    if roles.time is not None:
        _check_times(picked.columns[roles.time].take(rows), roles.time)

    special = {name: picked.columns[name].take(rows).cells() for name in roles.special}
    table = _make_table(picked, rows)
    return Reading(
        table=table,
        target_names=roles.targets,
        target=_target(special, roles),
        groups=special.get(roles.groups or ""),
        times=special.get(roles.time or ""),
        by=special.get(roles.by or ""),
        roles=roles,
        has_labels=any(name in roles.categorical for name in roles.targets)
        or all(name in picked.categorical for name in roles.targets),
        has_quantities=roles.event is None
        and all(name in picked.numeric for name in roles.targets)
        and any(len(set(special[name].tolist())) > 2 for name in roles.targets),
        notes=[_summary(file, picked.form, table), *notes],
    )


def _target(special: dict[str, NDArray[Any]], roles: Roles) -> NDArray[Any]:
    """One column, several side by side, or a structured array of the event and the time."""
    columns = [special[name] for name in roles.outcomes]
    if roles.event is not None:
        fields = [(name, special[name].dtype) for name in roles.outcomes]
        return np.asarray(np.rec.fromarrays(columns, dtype=fields))
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def _check_times(times: Column, name: str) -> None:
    if times.categories is not None:
        raise InputError(f"--time {name!r} must hold dates or numbers. Save dates as YYYY-MM-DD.")
    n_missing = int(np.isnan(times.values).sum())
    if n_missing:
        raise InputError(
            f"--time {name!r} is empty in {counted(n_missing, 'row')}. Drop or mend those."
        )


def _make_table(picked: Picked, rows: Indices) -> Table:
    """The features in those rows. To save memory, this uses up those in ``picked``."""
    declared = set(picked.roles.categorical)
    categorical = np.array([name in declared for name in picked.features])
    if picked.sparse_features is not None:
        table = read_table(picked.sparse_features[rows], categorical_features=categorical)
        return replace(table, names=picked.features)

    n_rows_read = len(picked.columns[picked.roles.target].values)
    takes_all = np.array_equal(rows, np.arange(n_rows_read))
    shape = (len(picked.features), len(rows))
    matrix = np.empty(shape) if picked.matrix is None else picked.matrix[: shape[0], : shape[1]]
    origins = []
    for place, name in enumerate(picked.features):
        column = picked.columns.pop(name)
        if not takes_all:
            column = column.take(rows)
        if name in declared:
            column = column.as_categories()
        categorical[place] = column.categories is not None
        matrix[place] = column.values
        origins.append(Origin.DATE if column.is_date else Origin.PLAIN)
        if n_infinite := np.count_nonzero(np.isinf(column.values)):
            raise InputError(
                f"Found {counted(int(n_infinite), 'infinite value')} in column {name!r}. "
                "Empty those cells, or replace them with a finite number."
            )
    return Table(
        source=matrix.T,
        numbers=list(matrix),
        names=picked.features,
        categorical=categorical,
        n_rows=len(rows),
        origins=origins,
    )


def _summary(file: File, form: str, table: Table) -> str:
    cells = table.numbers.data if table.is_sparse else table.source
    n_missing = int(np.count_nonzero(np.isnan(cells)))
    return (
        f"Read {file.name} ({form}): {counted(table.n_rows, 'row')}, "
        f"{counted(table.n_columns, 'column')} to choose from "
        f"({table.categorical.sum()} categorical), {counted(n_missing, 'missing cell')}."
    )
