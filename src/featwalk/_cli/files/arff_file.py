"""Read Weka's ARFF format. SciPy's reader refuses its strings and its sparse rows."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile

import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.content import Text, check_cells, checked_line
from featwalk._cli.files.sheet import Cells, Sheet, SheetColumn, as_text, blocks_of, gather
from featwalk._data.table.text import as_mask
from featwalk._utils.checks import InputError

NUMERIC = ("numeric", "real", "integer")
# Java's date patterns, as ``strptime`` has them. Other lengths mean the same as a single letter.
DATE_FIELDS = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S"},
    **{"S": "%f", "Z": "%z", "X": "%z", "z": "%Z"},
}
# Characters in a date format. strptime takes many seconds to compile a huge one.
MAX_DATE_FORMAT_LENGTH = 200

# A quoted value, a brace or a comma, a comment, or a bare word. A quote may fail to close.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[{},]|%.*|[^\s{},%]++""")
_SPECIAL = re.compile(r"""['"{}%?]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # "numeric", "nominal", "string" or "date".
    levels: list[str] = field(default_factory=list)
    date_format: str | None = None


def is_arff(text: Text) -> bool:
    with text.open() as stream:
        _, first = next(_statements(stream), (0, ""))
    return first.lower().startswith("@relation")


def read_arff(text: Text) -> Sheet:
    attributes = []
    with text.open() as stream:
        for line, statement in _statements(stream):
            tokens = _tokens(statement)
            if tokens[0].lower() == "@data":
                break
            if not tokens[0].lower().startswith("@relation"):
                attributes.append(_attribute(line, tokens))
        else:
            raise InputError("The ARFF file has no @data line.")
    if not attributes:
        raise InputError("The ARFF file has no @attribute line.")
    check_cells((text.n_lines - line) * len(attributes))
    kinds = dict(enumerate(attribute.kind for attribute in attributes))
    numeric = {place for place, kind in kinds.items() if kind == "numeric"}
    return Sheet(
        form="ARFF",
        header=[attribute.name for attribute in attributes],
        read=partial(_read_cells, text, attributes, line),
        has_types=True,
        categorical={place for place, kind in kinds.items() if kind in ("nominal", "string")},
        numeric={place for place, kind in kinds.items() if kind in ("numeric", "date")},
        decimal_points=numeric,
        date_formats={
            place: attribute.date_format
            for place, attribute in enumerate(attributes)
            if attribute.date_format
        },
    )


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that is neither empty nor a comment, with its number."""
    for line, text in enumerate(lines, 1):
        statement = checked_line(text).strip()
        if statement and not statement.startswith("%"):
            yield line, statement


def _tokens(statement: str) -> list[str]:
    return [token for token in _TOKEN.findall(statement) if not token.startswith("%")]


def _attribute(line: int, tokens: list[str]) -> Attribute:
    if len(tokens) < 3 or tokens[0].lower() != "@attribute":
        raise InputError(f"Line {line} should be '@attribute NAME TYPE' or '@data'.")
    name = _unquoted(tokens[1], line)
    kind = tokens[2].lower()
    if kind == "{" and tokens[-1] == "}":
        listed = tokens[3:-1]
        levels = [_unquoted(token, line) for token in listed if token != ","]
        levels += [_unquoted(value, line) for value in _between_commas(listed)]
        return Attribute(name, "nominal", levels=[level.strip() for level in levels])
    if kind == "date" and tokens[3:]:
        pattern = _unquoted(" ".join(tokens[3:]), line)
        return Attribute(name, "date", date_format=_date_format(pattern, line))
    if kind not in (*NUMERIC, "string", "date"):
        raise InputError(f"Line {line}: the attribute {name!r} is {kind}, which is not supported.")
    return Attribute(name, "numeric" if kind in NUMERIC else kind)


def _date_format(pattern: str, line: int) -> str:
    """From Java's ``SimpleDateFormat`` to ``strptime``."""
    if len(pattern) > MAX_DATE_FORMAT_LENGTH:
        raise InputError(f"Line {line}: the date format has over {MAX_DATE_FORMAT_LENGTH} letters.")

    def translated(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith("'"):
            return (part[1:-1] or "'").replace("%", "%%")
        if part == "%":
            return "%%"
        if part[0] not in DATE_FIELDS:
            raise InputError(f"Line {line}: {part!r} in a date format is not supported.")
        return DATE_FIELDS.get(part[:4], DATE_FIELDS[part[0]])

    return re.sub(r"'[^']*+'|%|([A-Za-z])\1*+", translated, pattern)


def _read_cells(
    text: Text, attributes: list[Attribute], data_line: int, places: Collection[int]
) -> Cells:
    with text.open() as stream:
        statements = dropwhile(lambda each: each[0] <= data_line, _statements(stream))
        blocks = blocks_of(_rows(statements, attributes), len(attributes))
        cells = gather(blocks, places, [each.name for each in attributes], header_line=None)
    for place in places:
        if levels := attributes[place].levels:
            texts = pc.utf8_trim_whitespace(as_text(cells.columns[place]))
            is_listed = as_mask(pc.is_in(texts, pa.array(["", *levels])))
            if not is_listed.all():
                column = SheetColumn(
                    attributes[place].name, texts, cells.lines, "line {}".format, [""]
                )
                raise InputError(
                    f"{column.at(~is_listed)} is not among the values that @attribute lists."
                )
    return cells


def _rows(
    statements: Iterable[tuple[int, str]], attributes: list[Attribute]
) -> Iterator[tuple[int, list[str]]]:
    width = len(attributes)
    # What a sparse row leaves out is zero, which for a nominal attribute is its first level.
    zeros = [attribute.levels[0] if attribute.levels else "0" for attribute in attributes]
    for line, statement in statements:
        if statement.count(",") == width - 1 and not _SPECIAL.search(statement):
            yield line, list(map(str.strip, statement.split(",")))
            continue
        tokens = _tokens(statement)
        if "{" in tokens[1:]:
            raise InputError(f"Line {line} ends in a row weight, which is not supported.")
        if tokens[0] == "{":
            yield line, _sparse_row(line, tokens, zeros)
            continue
        # Weka takes spaces and tabs for commas. Other programs leave spaces in values unquoted.
        values = [token for token in tokens if token != ","]
        if "," in tokens and (len(values) != width or len(_between_commas(tokens)) == width):
            values = _between_commas(tokens)
        yield line, [_cell(value, line) for value in values]


def _between_commas(tokens: list[str]) -> list[str]:
    values: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            values.append([])
        else:
            values[-1].append(token)
    return [" ".join(words) for words in values]


def _sparse_row(line: int, tokens: list[str], zeros: list[str]) -> list[str]:
    entries = [token for token in tokens[1:-1] if token != ","]
    if tokens[-1] != "}" or len(entries) % 2:
        raise InputError(f"Line {line} should hold pairs of an attribute's number and a value.")
    row = zeros.copy()
    for number, value in zip(entries[::2], entries[1::2], strict=True):
        if not re.fullmatch(r"[0-9]{1,9}", number) or int(number) >= len(row):
            raise InputError(f"Line {line}: {number!r} is not an attribute's number.")
        row[int(number)] = _cell(value, line)
    return row


def _cell(value: str, line: int) -> str:
    return "" if value == "?" else _unquoted(value, line)


def _unquoted(value: str, line: int) -> str:
    if not value.startswith(("'", '"')):
        return value
    if len(value) < 2 or value[-1] != value[0]:
        raise InputError(f"Line {line} has a stray or unclosed quote.")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
