"""``featwalk apply``."""

import csv
import gzip
import io
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from featwalk._cli.output import check_destinations
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError, counted, listing, suggestion
from featwalk._core.files import atomic_path, write_atomically
from featwalk._io.csv_file import CsvFile, unquoted
from featwalk._io.grid import Rows, Sheet, check_width, header_names
from featwalk._io.names import Header
from featwalk._io.opening import File
from featwalk._io.result_file import read_result

PARQUET_ENDINGS, UNWRITABLE = (".parquet", ".pq"), (".xlsx", ".xls", ".ods", ".arff", ".json")


def run_apply(
    terminal: Terminal, result_path: Path, file: File, keep: Sequence[str], out: Path | None
) -> None:
    if terminal.is_for_scripts and not out:
        raise InputError("--json needs --out, since the table would go to standard output too.")
    check_destinations([file.path, result_path], out=out)
    result, ending = read_result(result_path), _ending(out)
    if ending in UNWRITABLE:
        raise InputError(f"apply does not write {ending} files. End --out in .csv or .tsv.")
    if out and ending in PARQUET_ENDINGS and out.suffix.lower() == ".gz":
        raise InputError("Parquet is compressed already. End --out in .parquet.")
    with file.open(result["selected"][0]) as opened:
        if isinstance(opened, Path):
            names, n_rows = _from_parquet(opened, result, keep, out)
        elif ending in PARQUET_ENDINGS:
            raise InputError("Only Parquet becomes Parquet: other cells have no types. Write .csv.")
        else:
            names, n_rows = _from_text(opened, result, keep, out)
    terminal.note(f"Wrote {counted(n_rows, 'row')} and {counted(len(names), 'column')}.")
    terminal.for_scripts({"columns": names, "n_rows": n_rows, "out": str(out)})


def _ending(out: Path | None) -> str:
    return Path(out.name.lower().removesuffix(".gz")).suffix if out else ""


def _wanted(names: list[str], result: dict[str, Any], keep: Sequence[str]) -> dict[int, str]:
    """By place: the selected columns, the target if it is there, and any that were asked for."""
    header, selected = Header(names), result["selected"]
    if absent := [name for name in selected if not header.has(name)]:
        hint = suggestion(absent[0], set(names) - set(selected))
        raise InputError(f"The table lacks {listing(absent)}, which the result selects.{hint}")
    target = [each] if isinstance(each := result.get("target"), str) and header.has(each) else []
    found = [header.one(name, "The result's") for name in (*selected, *target)]
    if len(set(found)) < len({*selected, *target}):
        raise InputError("The result has names that differ only by case, and the table lacks one.")
    wanted = {*found, *header.many(keep, "--keep")}
    return {place: name for place, name in enumerate(names) if name in wanted}


def _from_text(
    opened: CsvFile | Sheet, result: dict[str, Any], keep: Sequence[str], out: Path | None
) -> tuple[list[str], int]:
    is_csv, separator = isinstance(opened, CsvFile), _separator(out, opened.separator)
    rows = opened.verbatim_rows() if isinstance(opened, CsvFile) else opened.rows
    header = next(rows)[1]
    wanted = _wanted(header_names(list(map(unquoted, header)) if is_csv else header), result, keep)
    cut = _cut(header, rows, list(wanted))
    if not isinstance(opened, CsvFile):
        return list(wanted.values()), _write(_as_lines(cut, separator), out)
    if separator == opened.separator:  # A lone empty cell needs quotes, or its row would vanish.
        lines: Iterable[str] = (separator.join(cells) or '""' for cells in cut)
    else:
        lines = _as_lines((list(map(unquoted, cells)) for cells in cut), separator)
    return list(wanted.values()), _write(lines, out, opened.encoding, opened.line_end)


def _from_parquet(
    path: Path, result: dict[str, Any], keep: Sequence[str], out: Path | None
) -> tuple[list[str], int]:
    from featwalk._io.parquet_file import cut_down, opened_parquet

    with opened_parquet(path) as (relation, names):
        wanted = _wanted(names, result, keep)
        if out and _ending(out) in PARQUET_ENDINGS:
            with atomic_path(out) as draft:
                cut_down(relation, wanted, as_text=False).write_parquet(str(draft))
        else:
            rows = [list(wanted.values()), *cut_down(relation, wanted, as_text=True).fetchall()]
            _write(_as_lines(rows, _separator(out, ",")), out)
        return list(wanted.values()), len(relation)


def _separator(out: Path | None, own: str) -> str:
    """A semicolon stays, since it may go with decimal commas."""
    if _ending(out) == ".tsv":
        return "\t"
    return "," if _ending(out) == ".csv" and own == "\t" else own


def _cut(header: list[str], rows: Rows, places: list[int]) -> Iterable[list[str]]:
    yield [header[place] for place in places]
    for line, row in rows:
        check_width(row, len(header), line)
        yield [row[place] for place in places]


def _as_lines(rows: Iterable[Sequence[Any]], separator: str) -> Iterable[str]:
    for row in rows:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        yield line.getvalue().removesuffix("\r\n")


def _write(lines: Iterable[str], out: Path | None, encoding: str = "utf-8", end: str = "\n") -> int:
    """Return the number of rows under the header."""
    lines = list(lines)
    content = (end.join(lines) + end).encode(encoding)
    if out:
        write_atomically(
            out, gzip.compress(content, mtime=0) if out.suffix.lower() == ".gz" else content
        )
    else:
        sys.stdout.buffer.write(content)
    return len(lines) - 1
