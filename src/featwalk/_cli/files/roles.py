"""The columns that flags give a part to, such as the target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from featwalk._cli.files.names import Header
from featwalk._utils.checks import InputError


@dataclass(frozen=True)
class Roles:
    """Each field is the flag of the same name. ``more_targets`` are the repeats of --target."""

    target: str
    groups: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    by: str | None = None
    time: str | None = None
    keep: Sequence[str] = ()
    include: Sequence[str] = ()
    more_targets: Sequence[str] = ()
    event: str | None = None
    adjust_for: Sequence[str] = ()

    def as_settings(self) -> dict[str, Any]:
        """For the result file."""
        settings = {"groups": self.groups, "ignore": self.ignore, "categorical": self.categorical}
        if self.event:
            settings["event"] = self.event
        if self.time:
            settings["time"] = self.time
        if self.keep:
            settings["keep"] = self.keep
        return settings

    def spelled_as(self, header: Header) -> "Roles":
        """With every name as the table has it, and lists and patterns written out."""

        def one(wanted: str | None, flag: str) -> str | None:
            return None if wanted is None else header.one(wanted, flag)

        target, *more_targets = dict.fromkeys(header.one(each, "--target") for each in self.targets)
        roles = Roles(
            target=target,
            more_targets=more_targets,
            event=one(self.event, "--event"),
            adjust_for=header.many(self.adjust_for, "--adjust-for"),
            groups=one(self.groups, "--groups"),
            ignore=header.many(self.ignore, "--ignore"),
            categorical=header.many(self.categorical, "--categorical"),
            by=one(self.by, "--by"),
            time=one(self.time, "--time"),
            keep=header.many(self.keep, "--keep"),
            include=header.many(self.include, "--include"),
        )
        if roles.event is not None and (roles.more_targets or roles.event == roles.target):
            raise InputError("--event goes with one --target, which is another column: the time.")
        not_features = {*roles.special, *roles.ignore}
        for name in roles.kept:
            if name in not_features:
                raise InputError(f"{name!r} cannot be kept: another flag sets it aside.")
        return roles

    @property
    def targets(self) -> list[str]:
        return [self.target, *self.more_targets]

    @property
    def outcomes(self) -> list[str]:
        """The columns that make up what is predicted. A row needs them all."""
        return self.targets if self.event is None else [self.event, self.target]

    @property
    def kept(self) -> list[str]:
        """The columns that stay in the table, even if they look like identifiers."""
        return [*self.keep, *self.include, *self.adjust_for]

    @property
    def grouping(self) -> list[str]:
        """The columns that only say which rows belong together."""
        return [name for name in (self.groups, self.by) if name is not None]

    @property
    def special(self) -> list[str]:
        """The columns that are read, but are no features."""
        times = [] if self.time is None else [self.time]
        return [*self.outcomes, *self.grouping, *times]

    def features(self, names: Sequence[str], set_aside: Collection[str] = ()) -> list[str]:
        """The columns to choose from. Those that are set aside need --keep or --include."""
        left_out = {*self.special, *self.ignore}
        left_out |= set(set_aside) - set(self.kept)
        features = [name for name in names if name not in left_out]
        if not features:
            raise InputError("No column is left to choose from, besides the target.")
        return features
