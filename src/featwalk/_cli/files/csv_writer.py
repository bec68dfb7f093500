"""Join cells into the lines of a CSV file.

Arrow's writer cannot copy a cell with its own quotes, nor write another encoding than UTF-8.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.csv_file import unquoted
from featwalk._cli.files.dialect import SPACE


@dataclass(frozen=True)
class CsvWriter:
    """Quotes a cell only if it needs that. A verbatim cell keeps the quotes that it had."""

    separator: str
    encoding: str = "utf-8"
    line_end: str = "\n"
    verbatim_with: str | None = None  # The separator that verbatim cells were quoted for.

    def lines(self, columns: list[pa.Array]) -> list[str]:
        joined = pc.binary_join_element_wise(*map(self._quoted, columns), self.separator)
        # A lone empty cell needs quotes, or its row would vanish.
        return [line or '""' for line in joined.to_pylist()]

    def line(self, cells: pa.Array) -> str:
        return self.separator.join(self._quoted(cells).to_pylist()) or '""'

    def content(self, lines: Iterable[str]) -> bytes:
        return "".join(line + self.line_end for line in lines).encode(self.encoding)

    def _quoted(self, cells: pa.Array) -> pa.Array:
        cells = cells.fill_null("")
        if self.verbatim_with == self.separator:
            return (
                pc.replace_substring_regex(cells, "^$", '""') if self.separator == SPACE else cells
            )
        if self.verbatim_with:
            cells = pa.array(map(unquoted, cells.to_pylist()), pa.string())
        needs_quotes = pc.match_substring_regex(cells, f'["\r\n{self.separator}]')
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(needs_quotes, quoted, cells)
