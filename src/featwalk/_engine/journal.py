"""Finished work, kept on disk so that the same call can resume.

A run's files are ``<identity>-<try>.jsonl``. Each has one writer and is only appended to, so no
lock is needed, and a crash can tear nothing but a file's last line. A line is
``[checksum, entry]``: first the format and the seed, then a key and some arrays of floats.
"""

import base64
import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError

FORMAT = 1

Entry = dict[str, Any]


class Journal(ExitStack):
    def __init__(self, folder: Any, identity: str, seed: int) -> None:
        """``seed`` is used unless an earlier try drew one."""
        super().__init__()
        if not isinstance(folder, str | PathLike):
            raise InputError(f"checkpoint must be the path of a folder, not {folder!r}.")
        self._folder, self._identity = Path(folder).expanduser(), identity
        self._entries: dict[str, Entry] = {}
        self._file: FileIO | None = None
        self._is_broken = False
        self.n_recalled = 0
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            earlier_seed = self._read()
            self.seed = seed if earlier_seed is None else earlier_seed
            if earlier_seed is None:
                self._start_file()
        except OSError as error:
            self.close()
            raise InputError(
                f"checkpoint must be a folder that can be written, but {folder} gave: "
                f"{error.strerror}."
            ) from None

    def recall(self, key: str) -> Entry | None:
        entry = self._entries.get(key)
        self.n_recalled += entry is not None
        return entry

    def write(self, key: str, entry: Entry) -> None:
        if self._is_broken:
            return
        try:
            _append(self._file or self._start_file(), {"key": key, **entry})
        except OSError as error:
            self._is_broken = True
            warnings.warn(
                f"The checkpoint in {self._folder} cannot be written ({error.strerror}). The run "
                "goes on, but if it is stopped it will resume from here.",
                stacklevel=2,
            )

    def _read(self) -> int | None:
        """Two processes that start together may draw two seeds; the first file's stands."""
        seed = None
        for path in sorted(self._folder.glob(f"{self._identity}-*.jsonl")):
            entries = _entries_in(path)
            if not (header := next(entries, None)):
                continue
            if header.get("format") != FORMAT:
                raise InputError(
                    f"{path} has format {header.get('format')}, and this featwalk reads format "
                    f"{FORMAT}. Upgrade featwalk."
                )
            seed = header["seed"] if seed is None else seed
            if header["seed"] == seed:
                self._entries.update((entry.pop("key"), entry) for entry in entries)
        return seed

    def _start_file(self) -> FileIO:
        for number in count(1):
            try:
                file = FileIO(self._folder / f"{self._identity}-{number:04}.jsonl", "x")
                break
            except FileExistsError:
                continue
        self._file = self.enter_context(file)
        _append(file, {"format": FORMAT, "seed": self.seed})
        return file


def _append(file: FileIO, entry: Entry) -> None:
    text = json.dumps(entry, separators=(",", ":")).encode()
    line = b"[%d,%s]\n" % (zlib.crc32(text), text)
    while line:  # A disk that is filling takes part of a line before it refuses.
        line = line[file.write(line) :]


def _entries_in(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            checksum, _, text = line.rstrip(b"\r\n")[1:-1].partition(b",")
            if checksum == b"%d" % zlib.crc32(text) and text:
                yield json.loads(text)
            elif file.read(1):
                raise InputError(
                    f"Line {number} of the checkpoint {path} is damaged. Delete that "
                    f"{'line' if number > 1 else 'file'}, and its work will be done again."
                )


def to_text(numbers: Any) -> str:
    """Bit for bit, NaN included."""
    return base64.b64encode(np.asarray(numbers, "<f8").tobytes()).decode()


def from_text(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f8")
