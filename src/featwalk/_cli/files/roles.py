"""The columns to which flags give a role, such as the target, and how their names are found."""

import csv
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from featwalk._utils.checks import InputError, listing, suggestion


class Header:
    """A table's column names, to be looked up as people type them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_folded: dict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(names):
            self._by_folded[folded(name)].append(name)

    def has(self, wanted: str) -> bool:
        return bool(self._alike(wanted))

    def one(self, wanted: str, flag: str) -> str:
        """The name as the table spells it. Letter case matters only where names differ by it."""
        alike = self._alike(wanted)
        if wanted in alike:
            return wanted
        if len(alike) == 1:
            return alike[0]
        hint = f" It could be {listing(alike)}." if alike else suggestion(wanted, self.names)
        hint = hint or f" The columns are {listing(self.names)}."
        raise InputError(f"{flag} {wanted!r} is not a column.{hint}")

    def many(self, given: Iterable[str], flag: str) -> list[str]:
        """Each text is a name, or else a list with commas, whose entries may hold a ``*``."""
        found: list[str] = []
        for text in given:
            entries = [text] if self.has(text) else next(csv.reader([" ".join(text.splitlines())]))
            for entry in entries or [text]:
                found += self._matching(entry) or [self.one(entry, flag)]
        return list(dict.fromkeys(found))

    def refuse_repeats(self, used: Iterable[str], remedy: str) -> None:
        """A name may stand twice as long as nothing needs it."""
        counts = Counter(self.names)
        repeated = [name for name in dict.fromkeys(used) if counts[name] > 1]
        if repeated:
            raise InputError(f"The header repeats {listing(repeated)}. {remedy}")

    def _alike(self, wanted: str) -> list[str]:
        """A column without a name of its own also answers to its number."""
        by_number = self._by_folded.get(f"column {wanted}", []) if wanted.isdigit() else []
        return self._by_folded.get(folded(wanted), by_number)

    def _matching(self, entry: str) -> list[str]:
        if "*" not in entry or self.has(entry):
            return []
        pattern = "*".join(map(escape, folded(entry).split("*")))
        return [name for name in self.names if fnmatchcase(folded(name), pattern)]


def folded(name: str) -> str:
    """The same for names that differ only in case, in spaces, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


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
    weights: str | None = None

    def as_settings(self) -> dict[str, Any]:
        """For the result file."""
        settings = {"groups": self.groups, "ignore": self.ignore, "categorical": self.categorical}
        if self.event:
            settings["event"] = self.event
        if self.time:
            settings["time"] = self.time
        if self.weights:
            settings["weights"] = self.weights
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
            weights=one(self.weights, "--weights"),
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
        others = [name for name in (self.time, self.weights) if name is not None]
        return [*self.outcomes, *self.grouping, *others]

    def features(self, names: Sequence[str], set_aside: Collection[str] = ()) -> list[str]:
        """The columns to choose from. Those that are set aside need --keep or --include."""
        left_out = {*self.special, *self.ignore}
        left_out |= set(set_aside) - set(self.kept)
        features = [name for name in names if name not in left_out]
        if not features:
            raise InputError("No column is left to choose from, besides the target.")
        return features
