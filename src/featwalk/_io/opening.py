"""From a path to a file of a known format. The content decides, not the name."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from featwalk._core.checks import InputError
from featwalk._io.arff_file import is_arff, read_arff
from featwalk._io.csv_file import CsvFile, decode
from featwalk._io.grid import Sheet, check_bytes

STANDARD_INPUT = Path("-")
GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PIECE = 2**24


@dataclass(frozen=True)
class File:
    path: Path
    encoding: str | None = None
    sheet: str | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path.name

    @contextmanager
    def open(self, known: str) -> Iterator[CsvFile | Sheet | Path]:
        """A path is that of a Parquet file. ``known`` is a name in the header."""
        content = self._content()
        if self.sheet is not None and not content.startswith(WORKBOOKS):
            raise InputError(f"--sheet is for workbooks, and {self.name} is none.")
        if content == PARQUET:
            yield self.path
        elif content.startswith(PARQUET):
            with TemporaryDirectory() as folder:
                (copy := Path(folder) / "table.parquet").write_bytes(content)
                yield copy
        elif content.startswith(WORKBOOKS):
            from featwalk._io.workbook import read_workbook

            yield read_workbook(content, known, self.sheet)
        else:
            lines, encoding = decode(content, self.encoding)
            del content
            yield read_arff(lines) if is_arff(lines) else CsvFile(lines, encoding, known)

    def _content(self) -> bytes:
        """Of a Parquet file that can be read in place, only its first bytes."""
        try:
            if self.path == STANDARD_INPUT:
                content = _read(sys.stdin.buffer)
            else:
                with self.path.open("rb") as file:
                    if self.path.is_file() and file.peek(4).startswith(PARQUET):
                        return PARQUET
                    check_bytes(self.path.stat().st_size)
                    content = _read(file)
            if content.startswith(GZIP):
                content = _read(gzip.GzipFile(fileobj=io.BytesIO(content)))
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", "") or error
            raise InputError(f"Cannot read {self.path}: {cause}.") from None
        if not content:
            raise InputError("The file is empty.")
        return content


def _read(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(PIECE):
        check_bytes(content.tell() + len(piece))
        content.write(piece)
    return content.getvalue()
