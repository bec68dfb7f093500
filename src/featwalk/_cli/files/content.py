"""A file's bytes and its text, unpacked. One that cannot fit in memory is refused unread."""

import gzip
import io
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np

from featwalk._cli.files.file import STANDARD_INPUT
from featwalk._data.table import check_shape
from featwalk._utils import memory
from featwalk._utils.checks import InputError, logger

GZIP_START = b"\x1f\x8b"
PIECE_BYTES = 2**20
# The encoding is told from about this much of the lines that are not ASCII.
SAMPLE_BYTES = 200_000
# Unicode, and what Windows saves around the world. Given every encoding to choose from, chardet
# misreads two short Western headers in five, and with DOS's Cyrillic it takes £ and € for letters.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("koi8-r", "cp874", "cp932", "cp949", "gb18030", "big5"),
]
# A few accented letters fit several encodings, so the commonest counts this many times.
PRIOR_WEIGHTS = {"Windows-1252": 3}
# Enough to tell any format by.
N_FIRST_BYTES = 256
# Bytes of memory for a byte of the file. Text with short cells grows this much as floats.
MEMORY_PER_BYTE = 8
# Bytes of memory for a cell: a float, its copy in the table, and a sample for the model.
MEMORY_PER_CELL = 30
# Characters. A shorter line cannot hold more cells than a table may have columns.
LONG_LINE = 2**20
QUIET_SECONDS = 1  # Reading shows its progress once it has taken this long.
LARGER_TABLES = "select, rank, relevant and apply take CSV and Parquet files of any size."


@cache
def memory_limit() -> int:
    """The machine's or the container's. It is read once."""
    return memory.memory_limit()


def fits_in_memory(n_bytes: int, n_cells: int) -> bool:
    return max(n_bytes * MEMORY_PER_BYTE, n_cells * MEMORY_PER_CELL) <= memory_limit()


def check_bytes(n_bytes: int) -> None:
    limit = memory_limit() // MEMORY_PER_BYTE
    if n_bytes > limit:
        raise InputError(
            f"The file holds over {limit / 1e6:,.0f} MB once unpacked, which is the limit "
            f"for the memory at hand. Use a sample of its rows. {LARGER_TABLES}"
        )


def check_cells(n_cells: int) -> None:
    limit = memory_limit() // MEMORY_PER_CELL
    if n_cells > limit:
        raise InputError(
            f"The table has over {limit:,} cells, which is the limit for the memory at hand. "
            f"Use a sample of its rows, or libsvm's format if most cells are zero. {LARGER_TABLES}"
        )


def checked_line(line: str) -> str:
    """Refuse a line of too many cells by counting them, since to cut it would take gigabytes."""
    if len(line) > LONG_LINE:
        characters = np.frombuffer(line.encode(errors="replace"), np.uint8)
        bare = characters[~np.logical_xor.accumulate(characters == ord('"'))]
        is_space = bare == ord(" ")
        n_separators = max(np.count_nonzero(bare == separator) for separator in b",;\t|")
        check_shape(0, 1 + int(n_separators or np.count_nonzero(is_space[1:] > is_space[:-1])))
    return line


def progress_of(stage: str) -> Callable[[float], None]:
    """A function to call with the share of this stage that is done."""
    start = time.monotonic()

    def report(done: float) -> None:
        if time.monotonic() - start >= QUIET_SECONDS:
            logger.debug(stage, extra={"stage": stage, "done": min(done, 1), "n_evals": 0})

    return report


class Content:
    """The bytes at a path. Those of a pipe are kept in memory, as it can be read only once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._kept: bytes | None = None
        with self._naming_the_cause():
            if path == STANDARD_INPUT:
                self._kept = _read_all(sys.stdin.buffer)
            elif not path.is_file():
                with path.open("rb") as pipe:
                    self._kept = _read_all(pipe)
        with self.open() as stream:
            self.first_bytes = stream.read(N_FIRST_BYTES)
            self.is_plain_file = self._kept is None and not isinstance(stream, gzip.GzipFile)
        if not self.first_bytes:
            raise InputError("The file is empty.")

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A binary stream of the unpacked bytes."""
        with self._naming_the_cause(), ExitStack() as stack:
            stream: Any
            if self._kept is None:
                stream = stack.enter_context(self.path.open("rb"))
            else:
                stream = io.BytesIO(self._kept)
            is_packed = stream.read(len(GZIP_START)) == GZIP_START
            stream.seek(0)
            yield gzip.GzipFile(fileobj=stream) if is_packed else stream

    def read(self) -> bytes:
        with self.open() as stream:
            return _read_all(stream)

    @contextmanager
    def _naming_the_cause(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", "") or error
            raise InputError(f"Cannot read {self.path}: {cause}.") from None


def _read_all(stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(PIECE_BYTES):
        check_bytes(content.tell() + len(piece))
        content.write(piece)
    return content.getvalue()


@dataclass(frozen=True)
class Text:
    """Content whose encoding is known."""

    content: Content
    encoding: str
    is_ascii: bool
    n_lines: int
    n_bytes: int
    is_streamed: bool  # Then it need not fit in memory.

    @classmethod
    def of(cls, content: Content, encoding: str | None, is_streamed: bool = False) -> "Text":
        """Count the lines and, unless it is given, detect the encoding."""
        size = content.path.stat().st_size if content.is_plain_file else 0
        if not is_streamed:
            check_bytes(size)
        sample = bytearray()
        n_lines = n_bytes = n_held = 0  # A stream is held a line at a time.
        report = progress_of("counting lines")
        with content.open() as stream:
            while piece := stream.read(PIECE_BYTES) + stream.readline(PIECE_BYTES):
                n_bytes += len(piece)
                ends_a_line = is_streamed and (b"\n" in piece or b"\r" in piece)
                n_held = 0 if ends_a_line else n_held + len(piece)
                check_bytes(n_held)
                if size:
                    report(n_bytes / size)
                line_end = ord("\n" if b"\n" in piece else "\r")
                n_lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == line_end))
                if len(sample) < SAMPLE_BYTES and not _is_ascii(piece):
                    lines = piece.splitlines(keepends=True)
                    sample += b"".join(line for line in lines if not _is_ascii(line))
        if not encoding:
            # For plain ASCII chardet would name cp1252, which is slower to decode.
            encoding = _detect_encoding(bytes(sample)) if sample else "utf-8"
        return cls(content, encoding, not sample, n_lines, n_bytes, is_streamed)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """A text stream whose lines keep their ends, after any byte order mark."""
        with self.content.open() as stream:
            try:
                text = io.TextIOWrapper(stream, self.encoding, newline="")
            except LookupError as error:
                raise self._wrong_encoding(error) from None
            try:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            except UnicodeError as error:
                raise self._wrong_encoding(error) from None

    def _wrong_encoding(self, error: Exception) -> InputError:
        return InputError(f"Cannot read the file as {self.encoding} ({error}). Set --encoding.")


def _detect_encoding(lines: bytes) -> str:
    """chardet sees each cell that is not ASCII, once. Numbers and repeats drown its evidence."""
    cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", lines))
    sample = b" ".join(cell for cell in cells if not _is_ascii(cell)) + b"\n"
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        prefer_superset=True,
        include_encodings=ENCODINGS,
    )
    best = max(
        guesses, key=lambda each: each["confidence"] * PRIOR_WEIGHTS.get(each["encoding"] or "", 1)
    )
    encoding = best["encoding"]
    if not encoding:
        raise InputError(
            "The file is not text, Parquet or a workbook. Save it as one, unpack it unless it is "
            "gzipped, or set --encoding."
        )
    return encoding


def _is_ascii(piece: bytes) -> bool:
    """A few zero bytes only pad some cells, but in UTF-16 they are half of all."""
    return piece.isascii() and (b"\0" not in piece or piece.count(0) < len(piece) / 4)
