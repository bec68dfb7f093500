"""Read libsvm's format: on each line a target, then ``number:value`` for each cell but zeros."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from featwalk._cli.files.content import Text
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

# Lines that are looked at, to tell the format.
N_FIRST_LINES = 20
GROUPS = "qid"  # The format's own name for a row's group.

_ROW = re.compile(r"[-+.,\deE]++(\s++(\d++|qid):[-+.\w]++)*+")


@dataclass(frozen=True)
class LibsvmFile:
    lines: list[str]
    names: list[str]  # Each column's number in the file. Numbers that never occur are left out.
    matrix: Any
    target: Floats
    groups: Floats | None

    def rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row's target and cells, as they are written."""
        for line in self.lines:
            if words := line.partition("#")[0].split():
                pairs = (word.partition(":") for word in words[1:])
                yield words[0], {name.lstrip("+0") or "0": value for name, _, value in pairs}


def looks_like_libsvm(text: Text) -> bool:
    with text.open() as stream:
        lines = [stream.readline().partition("#")[0].strip() for _ in range(N_FIRST_LINES)]
    rows = [line for line in lines if line]
    return any(":" in row for row in rows) and all(map(_ROW.fullmatch, rows))


def read_libsvm(text: Text) -> LibsvmFile:
    with text.open() as stream:
        lines = [line.rstrip("\r\n") for line in stream]
    try:
        matrix, target, groups = _parse(lines)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"Line {_first_bad_line(lines)} is not in libsvm's format, which has one target and "
            f"then number:value pairs in rising order ({str(error)[:100]})."
        ) from None
    if not len(target):
        raise InputError("The file has no rows.")
    if len(groups) not in (0, len(target)):
        raise InputError(f"Some rows have a {GROUPS} and some have none.")
    is_infinite = np.isinf(matrix.data)
    if is_infinite.any():
        raise InputError(
            f"Found an infinite value in column '{matrix.indices[is_infinite.argmax()]}'. "
            "Replace it with nan or with a finite number."
        )
    numbers, places = np.unique(matrix.indices, return_inverse=True)
    shape = (len(target), len(numbers))
    return LibsvmFile(
        lines=lines,
        names=list(map(str, numbers.tolist())),
        matrix=sparse.csr_matrix((matrix.data, places, matrix.indptr), shape=shape),
        target=target,
        groups=groups.astype(float) if len(groups) else None,
    )


def _parse(lines: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO("\n".join(lines).encode())
    return load_svmlight_file(content, zero_based=True, query_id=True)


def _first_bad_line(lines: list[str]) -> int:
    """scikit-learn does not say, so find it by halving."""
    start = 0
    stop = len(lines)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _parse(lines[start:middle])
            start = middle
        except (ValueError, OverflowError):
            stop = middle
    return start + 1
