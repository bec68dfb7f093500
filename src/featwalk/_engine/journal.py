"""Finished work, kept on disk so that the same call can resume.

A *try* is one call of a run. Each try that has something to add writes its own file,
``<identity>-<try>.jsonl``, and only appends to it. So no lock is needed, and a crash can tear
nothing but a file's last line.

A line is ``[checksum, entry]``. A file's first entry holds the format, the seed, a digest of the
featwalk that wrote it, and its *generation*. Each of the others holds a key and some arrays of
floats. A try that finds the entries stale starts a new generation, and only the latest counts.
"""

import base64
import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from hashlib import sha256
from io import FileIO
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

FORMAT = 1  # Raise it if a file of the old format could be misread.
# A stored number still holds if it is within this share of a fresh one, as on another processor.
TOLERANCE = 1e-9
# If a model never repeats a score exactly, a stored one may be off by this many times its noise.
MAX_NOISE_FACTOR = 10

Entry = dict[str, Any]


class Journal(ExitStack):
    """The entries of a run's earlier tries, and the file of this one. Use it as a context.

    ``identity`` is the run's digest. The attribute ``seed`` is the seed to run with: that of an
    earlier try if there was one, and otherwise the one given.

    Any result may change with featwalk's code. So what another version wrote is kept apart, as
    ``unproven``, for a caller that can check it.
    """

    def __init__(self, folder: Any, identity: str, seed: int) -> None:
        super().__init__()
        if not isinstance(folder, str | PathLike):
            raise InputError(f"checkpoint must be the path of a folder, not {folder!r}.")
        self._folder = Path(folder).expanduser()
        self._identity = identity
        self.entries: dict[str, Entry] = {}
        self.unproven: dict[str, Entry] = {}
        self._generation = 0
        self._file: FileIO | None = None
        self._has_write_failed = False
        self.n_recalled = 0
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            earlier_seed = self._read_earlier_tries()
            self.seed = seed if earlier_seed is None else earlier_seed
            if earlier_seed is None:
                self._start_file()  # At once, to keep the seed and to find a folder unwritable.
        except OSError as error:
            self.close()
            raise InputError(
                f"checkpoint must be a folder that can be written, but {folder} gave: "
                f"{error.strerror}."
            ) from None

    def recall(self, key: str) -> Entry | None:
        """The entry that an earlier try of this version wrote under this key, if any."""
        entry = self.entries.get(key)
        if entry is not None:
            self.n_recalled += 1
        return entry

    def recall_any(self, prefix: str) -> Entry | None:
        """An entry whose key starts so, if there is any."""
        return self.recall(next((key for key in self.entries if key.startswith(prefix)), prefix))

    def start_over(self) -> None:
        """Give up the entries, in this try and in later ones, and keep the seed."""
        warnings.warn(
            f"The scores in the checkpoint {self._folder} no longer hold, since the scorer, the "
            "model or a library has changed. They are computed again, with the same seed.",
            stacklevel=2,
        )
        self.entries.clear()
        self.unproven.clear()
        self._generation += 1
        self._file = None

    def write(self, key: str, entry: Entry) -> None:
        """Append an entry. If the disk refuses, warn once and go on without a journal."""
        if self._has_write_failed:
            return
        try:
            _append(self._file or self._start_file(), {"key": key, **entry})
        except OSError as error:
            self._has_write_failed = True
            warnings.warn(
                f"The checkpoint in {self._folder} cannot be written ({error.strerror}). The run "
                "goes on, but if it is stopped it will resume from here.",
                stacklevel=2,
            )

    def _read_earlier_tries(self) -> int | None:
        """Load their entries, and return their seed.

        Two processes that start together may draw two seeds. The first file's seed stands, and
        files with another are ignored.
        """
        seed = None
        for path in journal_files(self._folder, self._identity):
            entries = _entries_in(path)
            header = next(entries, None)
            if not header:
                continue
            if header.get("format") != FORMAT:
                raise InputError(
                    f"{path} has format {header.get('format')}, and this featwalk reads format "
                    f"{FORMAT}. Upgrade featwalk."
                )
            if seed is None:
                seed = header["seed"]
            generation = header.get("generation", 0)
            if header["seed"] != seed or generation < self._generation:
                continue
            if generation > self._generation:
                self._generation, self.entries, self.unproven = generation, {}, {}
            by_key = self.entries if header.get("code") == _code_digest() else self.unproven
            for entry in entries:
                key = entry.pop("key")
                by_key[key] = entry
        return seed

    def _start_file(self) -> FileIO:
        """Create the first numbered file that no other try has, and write its header."""
        for number in count(1):
            try:
                file = FileIO(self._folder / f"{self._identity}-{number:04}.jsonl", "x")
                break
            except FileExistsError:
                continue
        self._file = self.enter_context(file)
        origin = {"code": _code_digest(), "generation": self._generation}
        _append(file, {"format": FORMAT, "seed": self.seed, **origin})
        return file


def journal_files(folder: Any, identity: str) -> list[Path]:
    """The files of a run's tries, in order."""
    return sorted(Path(folder).expanduser().glob(f"{identity}-*.jsonl"))


def discrepancy(stored: Floats, fresh: Floats) -> float:
    """The largest difference, as a share of the largest number. Infinite if they do not pair up."""
    is_finite = np.isfinite(fresh)
    if stored.shape != fresh.shape or not np.isfinite(stored[is_finite]).all():
        return np.inf
    if not np.array_equal(stored[~is_finite], fresh[~is_finite], equal_nan=True):
        return np.inf
    stored, fresh = stored[is_finite], fresh[is_finite]
    largest = np.abs([stored, fresh]).max(initial=0)
    return float(np.abs(stored - fresh).max() / largest) if largest else 0.0


def is_stale(drift: float, noise: float) -> bool:
    """From the `discrepancy` of stored numbers and fresh ones, and that of two fresh sets."""
    return bool(np.isinf(drift) or drift > max(TOLERANCE, MAX_NOISE_FACTOR * noise))


@cache
def _code_digest() -> str:
    """Of featwalk's source, since an install from git may change without a new version number."""
    digest = sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _append(file: FileIO, entry: Entry) -> None:
    text = json.dumps(entry, separators=(",", ":")).encode()
    line = b"[%d,%s]\n" % (zlib.crc32(text), text)
    while line:  # A disk that is filling takes part of a line before it refuses.
        line = line[file.write(line) :]


def _entries_in(path: Path) -> Iterator[Entry]:
    """Yield a file's entries. A bad last line was torn by a crash, and is passed over."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            inside_brackets = line.rstrip(b"\r\n")[1:-1]
            checksum, _, text = inside_brackets.partition(b",")
            if checksum == b"%d" % zlib.crc32(text) and text:
                yield json.loads(text)
            elif file.read(1):  # More follows, so this is not the last line.
                raise InputError(
                    f"Line {number} of the checkpoint {path} is damaged. Delete that "
                    f"{'line' if number > 1 else 'file'}, and its work will be done again."
                )


def to_text(numbers: Any) -> str:
    """Encode floats for an entry, bit for bit and NaN included."""
    return base64.b64encode(np.asarray(numbers, "<f8").tobytes()).decode()


def from_text(text: str) -> Floats:
    """The inverse of ``to_text``."""
    return np.frombuffer(base64.b64decode(text), "<f8")
