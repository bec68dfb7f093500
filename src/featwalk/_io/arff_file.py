"""Read Weka's ARFF format. SciPy's reader refuses its strings and its sparse rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from featwalk._core.checks import InputError
from featwalk._io.grid import Rows, Sheet, check_cells

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_VALUE = re.compile(rf"((?:{_QUOTED}|[^,])*),")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
NUMERIC = ("numeric", "real", "integer")


class Attribute(NamedTuple):
    name: str
    is_categorical: bool
    levels: dict[str, None]  # In their order; empty unless it is nominal.


def is_arff(lines: list[str]) -> bool:
    return next(_statements(lines), (0, ""))[1].lower().startswith("@relation")


def read_arff(lines: list[str]) -> Sheet:
    statements, attributes = _statements(lines), []
    for line, text in statements:
        if text.lower() == "@data":
            break
        if not text.lower().startswith("@relation"):
            attributes.append(_attribute(line, text))
    else:
        raise InputError("The ARFF file has no @data line.")
    if not attributes:
        raise InputError("The ARFF file has no @attribute line.")
    check_cells(len(lines) * len(attributes))
    declared = {each.name.strip(): each.is_categorical for each in attributes}
    return Sheet("ARFF", _rows(attributes, statements), declared=declared)


def _statements(lines: list[str]) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines, 1):
        if "%" in text and (code := _BEFORE_COMMENT.match(text)):
            text = code[0]
        if text := text.strip():
            yield line, text


def _attribute(line: int, text: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(text)):
        raise InputError(f"Line {line} should be '@attribute NAME TYPE' or '@data'.")
    name, kind = _unquoted(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        return Attribute(name, True, dict.fromkeys(map(_unquoted, _split(kind[1:-1]))))
    if (kind := kind.split()[0].lower()) not in (*NUMERIC, "string", "date"):
        raise InputError(f"Line {line}: the attribute {name!r} is {kind}, which is not supported.")
    return Attribute(name, kind == "string", {})


def _rows(attributes: list[Attribute], statements: Iterator[tuple[int, str]]) -> Rows:
    yield 1, [each.name for each in attributes]
    # What a sparse row leaves out is zero, which for a nominal attribute is its first level.
    zeros = [next(iter(each.levels), "0") for each in attributes]
    nominal = [(place, each) for place, each in enumerate(attributes) if each.levels]
    for line, text in statements:
        if re.search(r",\s*\{[^{}'\"]*\}$", text):
            raise InputError(f"Line {line} ends in a row weight, which is not supported.")
        row = _sparse(line, text, zeros) if text.startswith("{") else list(map(_cell, _split(text)))
        for place, attribute in nominal if len(row) == len(attributes) else ():
            if row[place] and row[place] not in attribute.levels:
                raise InputError(
                    f"Column {attribute.name!r}, line {line}: {row[place]!r} is not among the "
                    "values that its @attribute line lists."
                )
        yield line, row


def _sparse(line: int, text: str, zeros: list[str]) -> list[str]:
    row = zeros.copy()
    for entry in filter(None, _split(text[1:].removesuffix("}"))):
        match = re.fullmatch(r"(\d+)\s+(.+)", entry)
        if not match or int(match[1]) >= len(row) or not text.endswith("}"):
            raise InputError(f"Line {line}: {entry!r} is not an attribute's number and a value.")
        row[int(match[1])] = _cell(match[2])
    return row


def _split(text: str) -> list[str]:
    is_quoted = "'" in text or '"' in text
    return [each.strip() for each in (_VALUE.findall(text + ",") if is_quoted else text.split(","))]


def _cell(value: str) -> str:
    return "" if value == "?" else _unquoted(value)


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
