"""Find how a CSV file is laid out, and split it into cells, a block of lines at a time.

The separators and line ends inside quoted cells are hidden, and Arrow splits the lines at those
that are left. Arrow's own CSV reader cannot take runs of spaces, notice a stray quote or keep a
cell's quotes for ``apply``, and on a wide table it needs several times the memory.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, compress, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.content import Text, check_cells, checked_line
from featwalk._cli.files.file import File
from featwalk._cli.files.roles import folded
from featwalk._cli.files.sheet import (
    BLOCKS_PER_CHUNK,
    MAX_TITLE_LINES,
    Block,
    Candidate,
    Cells,
    Sheet,
    find_header,
    first_row_of_data,
    gather,
    is_number,
    numbered_header,
    refuse_data_as_header,
)
from featwalk._data.table import check_shape
from featwalk._utils.checks import InputError, warn

SEPARATORS = ",;\t|"
SPACE = " "  # As a separator, it stands for any run of spaces and tabs.
# Without a header to go by, the first of these that fits is taken. Numbers may hold the last two.
SEPARATORS_BY_CERTAINTY = "\t;|, "
# The lines that are looked at. Those past the last possible header show what the data is like.
N_FIRST_LINES = MAX_TITLE_LINES + 10
# No title has this many characters, so a few such lines are enough to look at.
WIDE_LINE = 20_000
N_WIDE_LINES = 10
# A width is steady if over this share of the rows have it. A footer or a faulty row may not.
STEADY_SHARE = 0.8
# Characters in a block: enough to hide Python's overhead, and little memory.
BLOCK_CHARACTERS = 2**20
# A block costs some microseconds for each column, so a wide table's is this many for each.
BLOCK_CHARACTERS_PER_COLUMN = 2**9
MAX_BLOCK_CHARACTERS = 2**27  # An Arrow array holds under 2 GB of text.

# UTF-8 never uses these bytes. They stand in for the line ends, tabs and separators within quotes,
_STAND_INS = b"\xfb\xfc\xfd\xfe"
_CELL_END = b"\xff"  # and for the separators between cells.
_QUOTED_TEXT = r'(?:[^"]++|"")*+'
_END_OF_FILE = "\x1a"  # Ctrl-Z, with which DOS programs end a file.


def read_csv(text: Text, file: File, known_name: str) -> Sheet:
    """``known_name`` is a column's name, such as the target's, by which the header is found."""
    lines: list[str] = []
    with text.open() as stream:
        for line in islice(stream, N_FIRST_LINES):
            lines.append(checked_line(line))
            if sum(len(each) > WIDE_LINE for each in lines) == N_WIDE_LINES:
                break
    first, has_row_names = _find_first_row(lines, known_name, file)
    width = len(first.cells) + has_row_names
    check_shape(0, width)
    if not text.is_streamed:
        check_cells(width * text.n_lines)
    header_line = None if file.no_header else first.line

    def sheet_of(splitter: _Splitter) -> Sheet:
        header = numbered_header(width)
        if header_line:
            rows = splitter.first_rows(lines[header_line - 1 :]).rows
            header = [""] * has_row_names + rows[0].as_py()

        def read(places: Collection[int]) -> Cells:
            blocks = _blocks(text, splitter, first.line, width, has_header=bool(header_line))
            return gather(blocks, places, header, header_line)

        def stream(places: Collection[int]) -> Iterator[Cells]:
            blocks = _blocks(text, splitter, first.line, width, has_header=bool(header_line))
            for block in blocks:
                some = chain([block], islice(blocks, BLOCKS_PER_CHUNK - 1))
                yield gather(some, places, header, header_line)

        form = "CSV" if text.is_ascii else f"CSV in {text.encoding}"
        return Sheet(form, header, read, stream=stream, n_rows=text.n_lines, n_bytes=text.n_bytes)

    first_line = lines[first.line - 1]
    sheet = replace(
        sheet_of(_Splitter(first.separator, has_row_names)),
        separator=first.separator,
        encoding=text.encoding,
        line_end=first_line[len(first_line.rstrip("\r\n")) :] or "\n",
        verbatim=sheet_of(_Splitter(first.separator, has_row_names, keeps_quotes=True)),
    )
    if has_row_names:
        sheet = sheet.with_note("The header is one cell short, so each row starts with a name.")
    if file.no_header and first.line > 1:
        return sheet.with_note(f"Skipped what is above line {first.line}.")
    return sheet.with_header_at(first.line)


class _Splitter:
    """Splits text into rows of cells, at one separator."""

    def __init__(self, separator: str, is_from_r: bool, keeps_quotes: bool = False) -> None:
        self.separator = separator
        self._is_from_r = is_from_r
        self._keeps_quotes = keeps_quotes
        hidden = f"\n\r\t{separator}".encode()
        self._hide = bytes.maketrans(hidden, _STAND_INS)
        self._restore = bytes.maketrans(_STAND_INS + separator.encode(), hidden + _CELL_END)
        ends = "\n\r\t " if separator == SPACE else f"\n\r{separator}"
        padding = "" if separator == SPACE else " *+"
        # A quoted cell up to its first separator or line end, since other cells need no masking,
        inside = rf'(?:[^"{ends}]++|"")*+(?=[{ends}])'
        # and then either the rest of it or an empty group, which marks its quote as unclosed.
        inside += rf'(?:{_QUOTED_TEXT}"(?={padding}(?:[{ends}]|\Z))|())'
        self._quoted = re.compile(f'("(?<=[{ends}]"){inside})'.encode())  # It is found far quicker.
        self._padded = re.compile(f'((?<=[{ends}]){padding}"{inside})'.encode())
        self._empty_row = re.compile(rf'(?:[\s{separator}]++|"[\s\xfb-\xfe]*+")*+'.encode())

    def first_rows(self, lines: list[str]) -> Block:
        """A stray quote is no error here, as it may be in a title."""
        return self.split(self.masked("".join(lines))[0], line=1)[0]

    def masked(self, text: str) -> tuple[bytes, int | None]:
        """The text in UTF-8, with stand-ins for the separators and line ends within quotes.

        With it comes the place of the first quote that starts a cell but does not close one.
        """
        text = text.removesuffix(_END_OF_FILE)
        if '"' not in text:
            return text.encode(), None
        if self._is_from_r:  # write.table puts a backslash before a quote. A path may end in one.
            text = re.sub(rf'\\"(?![{self.separator}\r\n])|\\"(?= )', '""', text)
        pattern = self._padded if self.separator != SPACE and ' "' in text else self._quoted
        parts = pattern.split(f"\n{text}".encode())
        are_unclosed = parts[2::3]
        del parts[2::3]  # That leaves other text and quoted cells by turns.
        parts[1::2] = [cell.translate(self._hide) for cell in parts[1::2]]
        masked = b"".join(parts)[1:]
        if b"" not in are_unclosed:
            return masked, None
        n_before = sum(map(len, parts[: 2 * are_unclosed.index(b"") + 1])) - 1
        return masked, masked.index(b'"', n_before)

    def n_lines(self, masked: bytes) -> int:
        return len(masked.translate(self._restore).splitlines()) or 1

    def split(self, masked: bytes, line: int) -> tuple[Block, int]:
        """The rows that are not empty, and the number of the line after them."""
        rows = masked.splitlines()
        has_line_ends = _STAND_INS[0] in masked or _STAND_INS[1] in masked
        heights = list(map(self.n_lines, rows)) if has_line_ends else np.ones(len(rows), np.intp)
        lines = np.cumsum(np.r_[line, heights])
        is_filled = [not self._empty_row.fullmatch(row) for row in rows]
        rows = list(compress(rows, is_filled))
        if self.separator == SPACE:
            rows = [b" ".join(row.split()) for row in rows]
        has_quotes = b'"' in masked
        if has_quotes:
            rows = [row.translate(self._restore) for row in rows]
        cell_end = _CELL_END if has_quotes else self.separator
        split = pc.split_pattern(pa.array(rows, pa.binary()), cell_end)
        cells = split.values.view(pa.string())
        if has_quotes and not self._keeps_quotes:
            cells = _unquoted(cells)
        block = Block(pa.ListArray.from_arrays(split.offsets, cells), lines[:-1][is_filled])
        return block, int(lines[-1])


def _unquoted(cells: pa.Array) -> pa.Array:
    """A cell such as ``"Big" one`` is not quoted, and stays as it is."""
    has_quote = pc.match_substring(cells, '"')
    some = cells.filter(has_quote)
    is_quoted = pc.match_substring_regex(some, r'^ *"([^"]|"")*" *$')
    inner = pc.replace_substring(
        pc.utf8_slice_codeunits(pc.ascii_trim(some, " "), 1, -1), '""', '"'
    )
    return pc.replace_with_mask(cells, has_quote, pc.if_else(is_quoted, inner, some))


def _blocks(
    text: Text, splitter: _Splitter, line: int, width: int, has_header: bool
) -> Iterator[Block]:
    """The rows of data, from that line on."""
    size = min(max(BLOCK_CHARACTERS, BLOCK_CHARACTERS_PER_COLUMN * width), MAX_BLOCK_CHARACTERS)
    with text.open() as stream:
        for _ in range(line - 1):
            stream.readline()
        while piece := stream.read(size) + stream.readline():
            masked, unclosed = splitter.masked(piece)
            while unclosed is not None:
                may_go_on = re.fullmatch(_QUOTED_TEXT.encode(), masked[unclosed + 1 :])
                if not (more := may_go_on and stream.read(len(piece)) + stream.readline()):
                    line += splitter.n_lines(masked[: unclosed + 1]) - 1
                    raise InputError(
                        f"Line {line} has a stray or unclosed quote. Remove it, or double it and "
                        "quote the whole cell."
                    )
                piece += more
                masked, unclosed = splitter.masked(piece)
            block, end = splitter.split(masked, line)
            del piece, masked
            if end - line > len(block.lines):
                _warn_if_rows_merged(block, splitter.separator, width)
            yield Block(block.rows[1:], block.lines[1:]) if has_header else block
            has_header = False
            line = end


def _warn_if_rows_merged(block: Block, separator: str, width: int) -> None:
    """Two lone quotes, such as ditto marks, make one cell of all that lies between them."""
    has_line_end = pc.match_substring_regex(block.rows.values, r"[\r\n]")
    for row in pc.unique(pc.list_parent_indices(block.rows).filter(has_line_end)).to_pylist():
        lines = separator.join(block.rows[row].as_py()).splitlines()
        if all(line.count(separator) + 1 == width for line in lines):
            warn(
                "reading",
                f"Quotes join lines {block.lines[row]} to {block.lines[row] + len(lines) - 1} into "
                "one row, though each looks like a row of its own. If so, remove the lone quotes.",
            )
            return


def _find_first_row(lines: list[str], known_name: str, file: File) -> tuple[Candidate, bool]:
    """The header or the first row of data, and whether each row starts with a name of its own."""
    rows = {separator: _candidates(lines, separator) for separator in SEPARATORS + SPACE}
    if file.no_header or file.transpose:
        known_name = ""  # It is not in the first row.
    first = _header_with_name(rows, known_name)
    if first is None:
        candidates = _possible_headers(rows[_steadiest_separator(rows)])
        first = first_row_of_data(candidates) if file.no_header else None
        first = first or find_header(candidates, "")
    if first is None:
        raise InputError(f"The file's first {MAX_TITLE_LINES} lines are empty.")

    above = [row for row in rows[first.separator] if row.line < first.line]
    below = [row for row in rows[first.separator] if row.line > first.line]
    refuse_data_as_header(first, above, known_name)
    has_row_names = (
        not file.no_header
        and _start_with_names([row.cells for row in below], len(first.cells))
        and not _has_a_split_cell(lines[below[0].line - 1], lines[first.line - 1], first.separator)
    )
    return first, has_row_names


def _candidates(lines: list[str], separator: str) -> list[Candidate]:
    rows, numbers = _Splitter(separator, is_from_r=True).first_rows(lines)
    numbered = zip(numbers.tolist(), rows.to_pylist(), strict=True)
    return [Candidate(line, cells, separator) for line, cells in numbered]


def _start_with_names(rows: list[list[str]], header_width: int) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them."""
    if len(rows) < 2 or any(len(cells) != header_width + 1 for cells in rows):
        return False
    if not any(cells[-1].strip() for cells in rows):  # They only end in a separator.
        return False
    names = [cells[0].strip() for cells in rows]
    has_fractions = any(is_number(name) and not name.isdigit() for name in names)
    return all(names) and len(set(names)) == len(names) and not has_fractions


def _has_a_split_cell(line: str, header: str, separator: str) -> bool:
    """Rows are also too long where a cell with a decimal comma or a space lacks quotes."""
    unquoted = re.sub(r'"[^"]*+"', '""', line.strip())
    if separator == SPACE:
        has_a_time = bool(re.search(r"[-/.]\d{1,4} \d\d?:\d\d", unquoted))
        # Where columns are aligned, the header is blank above the rows' names.
        first_cell_end = len(line) - len(line.lstrip()) + len(unquoted.split()[0])
        is_first_column_named = "  " in unquoted and bool(header[:first_cell_end].strip())
        return has_a_time or is_first_column_named
    return separator == "," and unquoted[:1].isdigit()  # R would have quoted a row's number.


def _header_with_name(rows: dict[str, list[Candidate]], name: str) -> Candidate | None:
    """Spaces count as the separator only if no other will do, since titles are full of them."""
    candidates = [row for separator in SEPARATORS for row in _possible_headers(rows[separator])]
    named = sorted((row for row in candidates if row.holds(name)), key=lambda row: row.line)
    if named:
        return find_header(named, name)
    if name and candidates and list(map(folded, candidates[0].cells)) == [folded(name)]:
        return candidates[0]  # A table of one column.
    width = _steady_width(rows[SPACE])
    aligned = [row for row in _possible_headers(rows[SPACE]) if 0 <= width - len(row.cells) <= 1]
    return find_header([row for row in aligned if row.holds(name)], name)


def _steadiest_separator(rows: dict[str, list[Candidate]]) -> str:
    """The one that gives the rows the same number of cells, or failing that the most cells."""
    widths = {separator: _steady_width(rows[separator]) for separator in SEPARATORS_BY_CERTAINTY}
    if widths[SPACE] > 1 and widths[","] > 1:
        cells = rows[SPACE][-1].cells
        if all(re.fullmatch(r"[^,]+(,\d+)?", cell) for cell in cells):  # Only decimal commas.
            return SPACE
    for separator, width in widths.items():
        if width > 1:
            return separator
    return max(SEPARATORS, key=lambda separator: sum(len(row.cells) for row in rows[separator]))


def _steady_width(rows: list[Candidate]) -> int:
    """The number of cells that most rows of the later half have, or 0 if there is none."""
    widths = sorted(len(row.cells) for row in rows[len(rows) // 2 :])
    if not widths:
        return 0
    median = widths[len(widths) // 2]
    return median if widths.count(median) > STEADY_SHARE * len(widths) else 0


def _possible_headers(rows: list[Candidate]) -> list[Candidate]:
    return [row for row in rows if row.line <= MAX_TITLE_LINES]
