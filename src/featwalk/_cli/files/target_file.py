"""Join a second table, which holds the target, to the table of features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.file import File
from featwalk._cli.files.header import column_names, is_number
from featwalk._cli.files.names import Header, folded
from featwalk._cli.files.opening import LibsvmFile, as_sheet, open_table
from featwalk._cli.files.sheet import Block, Sheet, as_mask
from featwalk._utils.checks import InputError, counted, listing


def with_target_file(sheet: Sheet, file: File, target: str) -> Sheet:
    """Add the second table's columns. They are no features unless a flag says so.

    Rows are matched by the names in the sheet's first column. A file of only the target, with a
    header or without, is matched by the order of its rows.
    """
    own_names = Header(column_names(sheet.header))
    if own_names.has(target):
        raise InputError(f"The table has a column {target!r} itself. Leave out --target-file.")
    row_names = sheet.column(0)
    columns, target = _read_columns(file, target, n_rows=len(row_names))
    key = _key(columns, target, row_names, file)
    if key is None:
        rows = pa.array(np.arange(len(row_names)))
        note = f"Took {target!r} from {file.name}, in the order of the rows."
    else:
        _check_row_names(row_names, own_names.names[0], key, file)
        rows = pc.index_in(row_names, columns[key])
        note = f"Took {target!r} from {file.name}, matching the rows by {key!r}."
    added = {name: cells.take(rows) for name, cells in columns.items() if not own_names.has(name)}

    def blocks() -> Iterator[Block]:
        start = 0
        for block in sheet.blocks():
            more = [cells.slice(start, len(block.lines)) for cells in added.values()]
            yield Block([*block.columns, *more], block.lines)
            start += len(block.lines)

    width = len(sheet.header)
    set_aside = {*sheet.set_aside, *range(width, width + len(added))}
    if key is not None:
        set_aside.add(0)
    joined = replace(sheet, header=[*sheet.header, *added], blocks=blocks, set_aside=set_aside)
    return joined.with_note(note)


def _read_columns(file: File, target: str, n_rows: int) -> tuple[dict[str, pa.Array], str]:
    """The cells of each column, and the target's name as this file spells it."""
    try:
        opened = open_table(file, target)
        assert not isinstance(opened, LibsvmFile)
        sheet = as_sheet(opened, file)
        header = Header(column_names(sheet.header))
        if len(header.names) == 1 and not header.has(target):
            cells = pa.concat_arrays([pa.array(header.names), sheet.column(0)])
            if len(cells) == n_rows:  # So its first line is no header.
                return {target: cells}, target
        target = header.one(target, "--target")
        header.refuse_repeats([target], "Give each column its own name.")
        blocks = list(sheet.blocks())
    except InputError as error:
        raise InputError(f"In --target-file {file.name}: {error}") from None
    sheet = replace(sheet, blocks=lambda: blocks)
    return {name: sheet.column(place) for place, name in enumerate(header.names)}, target


def _check_row_names(row_names: pa.Array, name: str, key: str, file: File) -> None:
    """A feature of small whole numbers would match any file whose rows are numbered."""
    are_numbers = all(map(is_number, row_names.drop_null().to_pylist()))
    has_repeats = len(pc.unique(row_names)) < len(row_names)
    if are_numbers and has_repeats and folded(name) != folded(key):
        raise InputError(
            f"The table's first column, {name!r}, repeats its numbers, so they may not name its "
            f"rows. If they do, call it {key!r}, as {file.name} does. To match the rows by their "
            "order, give a file of only the target."
        )


def _key(columns: dict[str, pa.Array], target: str, row_names: pa.Array, file: File) -> str | None:
    """The column that holds most of the rows' names, or None to go by the order of the rows."""
    n_rows = len(columns[target])
    if len(columns) == 1:
        if n_rows != len(row_names):
            raise InputError(
                f"{file.name} has {counted(n_rows, 'row')}, but the table has {len(row_names):,}. "
                "Give it a column with the rows' names."
            )
        return None
    names = pc.unique(row_names.drop_null())
    n_matches = {
        name: int(as_mask(pc.is_in(names, cells)).sum())
        for name, cells in columns.items()
        if name != target
    }
    key = max(n_matches, key=n_matches.__getitem__)
    if n_matches[key] <= min(n_rows, len(row_names)) / 2:
        raise InputError(
            f"No column of {file.name} holds the names of the table's rows, which are "
            f"{listing(row_names.to_pylist(), 3)}."
        )
    counts = pc.value_counts(columns[key].drop_null())
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise InputError(f"{file.name} has several rows for {listing(repeated.to_pylist())}.")
    return key
