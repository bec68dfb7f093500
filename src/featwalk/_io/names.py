"""Find the columns that a flag names."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape

from featwalk._core.checks import InputError, listing, suggestion


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_folded: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_folded[_folded(name)].append(name)

    def has(self, wanted: str) -> bool:
        return _folded(wanted) in self._by_folded

    def one(self, wanted: str, flag: str) -> str:
        """In any letter case, if that leaves no doubt."""
        alike = self._by_folded.get(_folded(wanted), [])
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
        hint = f" It could be {listing(alike)}." if alike else suggestion(wanted, self.names)
        hint = hint or f" The columns are {listing(self.names)}."
        raise InputError(f"{flag} {wanted!r} is not a column.{hint}")

    def many(self, given: Iterable[str], flag: str) -> list[str]:
        """Each is a name, or else a list with commas, whose entries may hold a ``*``."""
        found: list[str] = []
        for text in given:
            entries = [text] if self.has(text) else next(csv.reader([text.replace("\n", " ")]))
            for entry in entries or [text]:
                found += self._matching(entry) or [self.one(entry, flag)]
        return list(dict.fromkeys(found))

    def _matching(self, entry: str) -> list[str]:
        if "*" not in entry or self.has(entry):
            return []
        pattern = "*".join(map(escape, _folded(entry).split("*")))
        return [name for name in self.names if fnmatchcase(_folded(name), pattern)]


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()
