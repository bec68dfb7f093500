"""Find the columns that a flag names."""

import csv
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape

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
