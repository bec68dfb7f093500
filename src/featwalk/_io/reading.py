"""From a file and the roles of its columns to a table, a target and groups."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError, counted, listing, suggestion
from featwalk._core.table import Table, check_shape, read_table
from featwalk._io.categories import Column
from featwalk._io.columns import ColumnReader, Wanted
from featwalk._io.csv_file import CsvFile
from featwalk._io.file import File
from featwalk._io.header import (
    NO_HEADER_HINT,
    TRANSPOSE_HINT,
    column_names,
    is_number,
    looks_like_data,
)
from featwalk._io.libsvm_file import GROUPS, read_libsvm
from featwalk._io.limits import check_cells
from featwalk._io.names import Header, folded
from featwalk._io.opening import LibsvmFile, as_sheet, open_table
from featwalk._io.parquet_file import UNNAMED_INDEX, ParquetFile, as_numbers, as_text, text_sheet
from featwalk._io.roles import Roles
from featwalk._io.sheet import Block, Sheet
from featwalk._io.target_file import with_target_file
from featwalk._io.text_column import tidied
from featwalk._stats.identifiers import find_identifiers

# Numerals that Parquet holds as text are codes, if there are at most this many distinct ones.
MAX_CODES = 20

_REPEAT_REMEDY = "Give each column its own name, or leave them out with --ignore."


@dataclass(frozen=True)
class Reading:
    """What a command needs of a file."""

    table: Table
    target_name: str
    target: NDArray[Any]
    groups: NDArray[Any] | None  # Or the times, since rows of one time belong together too.
    by: NDArray[Any] | None
    identifiers: list[str]  # Left out.
    has_labels: bool  # Whether a flag says that the target is categorical.
    notes: list[str]


@dataclass(frozen=True)
class _Contents:
    """What is read from any format, in the file's order of rows."""

    form: str
    roles: Roles  # As the file spells them.
    features: list[str]
    columns: dict[str, Column]  # The special ones, and the features unless those are sparse.
    notes: list[str] = field(default_factory=list)
    n_skipped: int = 0  # Rows without a target that are gone already.
    sparse_features: Any = None
    matrix: Floats | None = None  # If the features' values are its first rows, it is used as it is.


def read_file(file: File, roles: Roles) -> Reading:
    contents = _read_contents(file, roles)
    roles = contents.roles
    notes = list(contents.notes)

    target = contents.columns[roles.target].values
    rows = np.flatnonzero(~np.isnan(target))
    n_dropped = contents.n_skipped + len(target) - len(rows)
    if not len(rows) and not n_dropped:
        raise InputError("The file has a header but no rows.")
    if not len(rows):
        raise InputError(f"The target {roles.target!r} is empty in every row.")
    if n_dropped:
        notes.append(f"Dropped {counted(n_dropped, 'row')} with no {roles.target!r}.")
    if roles.time is not None:
        rows = rows[_order_in_time(contents.columns[roles.time].take(rows), roles.time)]

    special = {name: contents.columns[name].take(rows).cells() for name in roles.special}
    table = _make_table(contents, rows)
    table, identifiers = _without_identifiers(table, roles)
    if identifiers:
        notes.append(
            f"Left out {listing(identifiers)}: every row has its own value, as with an identifier "
            "or a saved row index. --keep COLUMN keeps one."
        )
    return Reading(
        table=table,
        target_name=roles.target,
        target=special[roles.target],
        groups=special.get(roles.groups or roles.time or ""),
        by=special.get(roles.by or ""),
        identifiers=identifiers,
        has_labels=roles.target in roles.categorical,
        notes=[_summary(file, contents.form, table), *notes],
    )


def _read_contents(file: File, roles: Roles) -> _Contents:
    opened = open_table(file, known_name="" if file.target_file else roles.target)
    if isinstance(opened, LibsvmFile):
        return _from_libsvm(opened, roles)
    if isinstance(opened, ParquetFile) and not (file.transpose or file.target_file):
        return _from_parquet(opened, roles, file)
    if isinstance(opened, CsvFile) and opened.dialect.width == 1:
        raise InputError(
            "Found one column only. Separate cells by commas, semicolons, tabs, | or spaces."
        )
    sheet = as_sheet(opened, file)
    if file.target_file:
        sheet = with_target_file(sheet, File(file.target_file, file.encoding), roles.target)
    return _from_sheet(sheet, roles, file)


def _from_sheet(sheet: Sheet, roles: Roles, file: File) -> _Contents:
    names = column_names(sheet.header)
    check_shape(0, len(names))
    header = Header(names)
    hint = _layout_hint(sheet, header, roles.target, file)
    unnamed = [place for place, cell in enumerate(sheet.header) if not cell.strip()]
    try:
        roles = roles.spelled_as(header)
        features = roles.features(names, [names[place] for place in (*unnamed, *sheet.set_aside)])
        header.refuse_repeats([*roles.special, *features], _REPEAT_REMEDY)
    except InputError as error:
        raise InputError(f"{error} {hint}".strip()) from None

    accounted_for = {*features, *roles.special, *roles.ignore}
    accounted_for.update(names[place] for place in sheet.set_aside)
    unused = [place for place in unnamed if names[place] not in accounted_for]
    filled: set[int] = set()

    def blocks() -> Iterator[Block]:
        for block in sheet.blocks():
            for place in set(unused) - filled:
                if tidied(block.columns[place]).null_count < len(block.lines):
                    filled.add(place)
            yield block

    all_places = {name: place for place, name in enumerate(names)}
    places = {name: all_places[name] for name in (*features, *roles.special)}
    wanted = _wanted(places, roles, as_text=[], target=places[roles.target])
    reader = ColumnReader(replace(sheet, blocks=blocks), wanted, file)
    columns = reader.read()
    notes = list(sheet.notes)
    if filled:
        lost = [names[place] for place in sorted(filled)]
        notes.append(
            f"Left out {listing(lost)}: no name, as with a saved row index. "
            f"--keep '{lost[0]}' keeps it."
        )
    return _Contents(
        sheet.form,
        roles,
        features,
        columns,
        notes,
        n_skipped=reader.n_skipped,
        matrix=reader.matrix,
    )


def _wanted(places: dict[str, int], roles: Roles, as_text: list[str], target: int | None) -> Wanted:
    def places_of(names: list[str]) -> set[int]:
        return {places[name] for name in names if name in places}

    return Wanted(
        names={place: name for name, place in places.items()},
        target=target,
        time=None if roles.time is None else places.get(roles.time),
        as_text=places_of([*roles.grouping, *roles.categorical, *as_text]),
        strict=places_of([roles.target, *roles.grouping]),
    )


def _layout_hint(sheet: Sheet, header: Header, target: str, file: File) -> str:
    """The flag that may help, in case the header turns out not to fit the flags."""
    if file.no_header:
        return ""
    if header.has(target):
        is_first = folded(sheet.header[0]) == folded(target)
        is_a_row = is_first and not file.transpose and looks_like_data(sheet.header[1:])
        return TRANSPOSE_HINT if is_a_row else ""
    if file.transpose:
        return "If the target is in another file, name that with --target-file."
    if sheet.form.startswith("CSV in") and not (file.encoding or target.isascii()):
        return f"The file was read as {sheet.form}; --encoding sets another."
    if suggestion(target, header.names):
        return ""
    with suppress(InputError):
        first_cells = sheet.column(0).drop_null().to_pylist()
        if folded(target) in map(folded, first_cells):
            return f"A row starts with {target!r}. {TRANSPOSE_HINT}"
        if any(map(is_number, sheet.header)) or sheet.header[0].strip() in first_cells:
            return NO_HEADER_HINT
        are_names = len(set(first_cells)) > len(first_cells) / 2
        if are_names and not any(map(is_number, first_cells)):
            return f"{TRANSPOSE_HINT} If the target is in another file, add --target-file."
    return ""


def _from_parquet(parquet: ParquetFile, roles: Roles, file: File) -> _Contents:
    """Its text gets the checks that a CSV file's does."""
    header = Header(parquet.names)
    roles = roles.spelled_as(header)
    index = [name for name in parquet.names if name.startswith(UNNAMED_INDEX)]
    nested = [name for place, name in enumerate(parquet.names) if parquet.is_nested(place)]
    features = roles.features(parquet.names, set_aside=[*index, *nested])
    used = {*roles.special, *features}
    header.refuse_repeats([*roles.special, *features], _REPEAT_REMEDY)
    check_cells(parquet.n_rows * len(used))

    columns = {}
    texts = {}
    codes = []
    for place, name in enumerate(parquet.names):
        if name not in used:
            continue
        if parquet.is_nested(place):
            raise InputError(f"Column {name!r} holds lists or structs. Unpack it into columns.")
        cells = parquet.column(place)
        numbers = as_numbers(cells)
        if numbers is not None:
            columns[name] = Column(numbers)
            continue
        texts[name] = as_text(cells)
        if pa.types.is_boolean(cells.type):
            texts[name] = pc.ascii_capitalize(texts[name])
        if name != roles.time and len(pc.unique(texts[name])) <= MAX_CODES:
            codes.append(name)
    if texts:
        places = {name: place for place, name in enumerate(texts)}
        wanted = _wanted(places, roles, as_text=codes, target=None)
        columns |= ColumnReader(text_sheet(list(texts), list(texts.values())), wanted, file).read()

    notes = []
    if left_out := [name for name in nested if name not in roles.ignore]:
        notes.append(f"Left out {listing(left_out)}: lists or structs. Unpack them into columns.")
    return _Contents("Parquet", roles, features, columns, notes)


def _from_libsvm(opened: LibsvmFile, roles: Roles) -> _Contents:
    libsvm = read_libsvm(opened.text)
    columns = {roles.target: Column(libsvm.target)}
    if libsvm.groups is not None:
        columns[GROUPS] = Column(libsvm.groups)
    if roles.target in (*libsvm.names, GROUPS):
        raise InputError(
            f"With --libsvm the target is the first number of each line, and {roles.target!r} is "
            "another column. Give --target a new name, such as 'label'."
        )
    roles = roles.spelled_as(Header([*columns, *libsvm.names]))
    features = roles.features(libsvm.names)
    places = {name: place for place, name in enumerate(libsvm.names)}
    for name in places.keys() & roles.special:
        columns[name] = Column(libsvm.matrix[:, places[name]].toarray().ravel())
    matrix = libsvm.matrix[:, [places[name] for name in features]]
    return _Contents("libsvm", roles, features, columns, sparse_features=matrix)


def _order_in_time(times: Column, name: str) -> Indices:
    if times.categories is not None:
        raise InputError(f"--time {name!r} must hold dates or numbers. Save dates as YYYY-MM-DD.")
    n_missing = int(np.isnan(times.values).sum())
    if n_missing:
        raise InputError(
            f"--time {name!r} is empty in {counted(n_missing, 'row')}. Drop or mend those."
        )
    return np.argsort(times.values, kind="stable")


def _make_table(contents: _Contents, rows: Indices) -> Table:
    """The features in those rows. To save memory, this uses up those in ``contents``."""
    declared = set(contents.roles.categorical)
    categorical = np.array([name in declared for name in contents.features])
    if contents.sparse_features is not None:
        table = read_table(contents.sparse_features[rows], categorical_features=categorical)
        return replace(table, names=contents.features)

    n_rows_read = len(contents.columns[contents.roles.target].values)
    takes_all = np.array_equal(rows, np.arange(n_rows_read))
    shape = (len(contents.features), len(rows))
    matrix = np.empty(shape) if contents.matrix is None else contents.matrix[: shape[0], : shape[1]]
    for place, name in enumerate(contents.features):
        column = contents.columns.pop(name)
        if not takes_all:
            column = column.take(rows)
        if name in declared:
            column = column.as_categories()
        categorical[place] = column.categories is not None
        matrix[place] = column.values
        if n_infinite := np.count_nonzero(np.isinf(column.values)):
            raise InputError(
                f"Found {counted(int(n_infinite), 'infinite value')} in column {name!r}. "
                "Empty those cells, or replace them with a finite number."
            )
    return Table(
        source=matrix.T,
        numbers=list(matrix),
        names=contents.features,
        categorical=categorical,
        n_rows=len(rows),
    )


def _without_identifiers(table: Table, roles: Roles) -> tuple[Table, list[str]]:
    names = table.column_names()
    is_wanted = np.isin(names, [*roles.keep, *roles.include, *roles.categorical])
    found = find_identifiers(table) & ~is_wanted
    if found.all():
        raise InputError(
            f"Every column looks like an identifier: {listing(names.tolist())}. "
            "--keep COLUMN keeps one."
        )
    if found.any():
        table = table.take_columns(~found)
    return table, names[found].tolist()


def _summary(file: File, form: str, table: Table) -> str:
    cells = table.numbers.data if table.is_sparse else table.source
    n_missing = int(np.count_nonzero(np.isnan(cells)))
    return (
        f"Read {file.name} ({form}): {counted(table.n_rows, 'row')}, "
        f"{counted(table.n_columns, 'column')} to choose from "
        f"({table.categorical.sum()} categorical), {counted(n_missing, 'missing cell')}."
    )
