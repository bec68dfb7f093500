"""Read the table that a command names, and say what was read."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from featwalk._cli.files.file import File
from featwalk._cli.files.reader import Reading, read_file
from featwalk._cli.files.roles import Header, Roles
from featwalk._cli.terminal import Terminal
from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.targets.base import CLASSIFICATION, REGRESSION, SURVIVAL
from featwalk._plan import Plan, Stated, make_plan
from featwalk._plan.identifiers import find_identifiers
from featwalk._utils.arrays import Mask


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
    if task == "auto" and reading.has_labels:
        task = CLASSIFICATION
    elif task == "auto" and reading.has_quantities and scoring is None:
        task = REGRESSION
    data = make_dataset(
        reading.table,
        reading.target,
        task=task,
        scoring=scoring,
        groups=reading.groups,
        time=reading.times,
        target_names=reading.target_names,
    )
    return data, reading


def read_plan(terminal: Terminal, source: Source, flags: dict[str, Any]) -> tuple[Plan, Reading]:
    """Read the table, and look at it as ``fit`` does. The flags are named as its parameters are."""
    data, reading = read_dataset(terminal, source, flags["task"], flags.get("scoring"))
    plan = make_plan(data, stated_by(flags, data, reading))
    note_task(terminal, plan.data, flags["task"])
    return plan, reading


def stated_by(flags: dict[str, Any], data: Dataset, reading: Reading) -> Stated:
    names = data.table.column_names()
    header = Header(names.tolist())

    def named(flag: str) -> Mask:
        return np.isin(names, header.many(flags.get(flag) or [], f"--{flag.replace('_', '-')}"))

    roles = reading.roles
    features = np.isin(names, roles.kept) | named("feature_group")
    if roles.categorical:
        features |= np.isin(names, roles.categorical) & find_identifiers(data.table)
    return Stated(
        features=features & ~named("exclude"),
        excluded=named("exclude"),
        typed=np.isin(names, roles.keep),
        cv=flags.get("cv"),
    )


def note_task(terminal: Terminal, data: Dataset, task: str) -> None:
    is_inferred = task == "auto" and data.task != SURVIVAL
    how = " (inferred; --task overrides)" if is_inferred else ""
    terminal.note(f"Task: {data.target.describe()}{how}.")


def plan_fields(plan: Plan) -> dict[str, Any]:
    """What a result file says of the plan."""
    names = plan.data.table.column_names().tolist()
    found = {"groups": plan.groups_column, "time": plan.time_column}
    fields = {
        "n_columns": plan.n_offered,
        "left_out": list(compress(names, plan.left_out)),
        "found": {role: names[column] for role, column in found.items() if column is not None},
    }
    return {key: value for key, value in fields.items() if value}
