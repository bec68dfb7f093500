"""Pick the columns that the flags ask for out of a file, whatever its format."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.categories import Column
from featwalk._cli.files.columns import ColumnReader, Wanted
from featwalk._cli.files.csv_file import CsvFile
from featwalk._cli.files.file import File
from featwalk._cli.files.header import (
    column_names,
)
from featwalk._cli.files.hints import layout_hint
from featwalk._cli.files.libsvm_file import GROUPS, read_libsvm
from featwalk._cli.files.limits import check_cells
from featwalk._cli.files.names import Header
from featwalk._cli.files.opening import LibsvmFile, as_sheet, open_table
from featwalk._cli.files.parquet_file import (
    UNNAMED_INDEX,
    ParquetFile,
    as_numbers,
    as_ranks,
    as_text,
    text_sheet,
)
from featwalk._cli.files.roles import Roles
from featwalk._cli.files.sheet import Block, Sheet
from featwalk._cli.files.target_file import with_target_file
from featwalk._data.table import check_shape
from featwalk._data.table.text import tidied
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, listing

# Numerals that Parquet holds as text are codes, if there are at most this many distinct ones.
MAX_CODES = 20

_REPEAT_REMEDY = "Give each column its own name, or leave them out with --ignore."


@dataclass(frozen=True)
class Picked:
    """What is read from any format, in the file's order of rows."""

    form: str  # The format's name, such as "Parquet".
    roles: Roles  # As the file spells them.
    features: list[str]
    columns: dict[str, Column]  # ``Roles.special``, and the features unless those are sparse.
    notes: list[str] = field(default_factory=list)
    n_skipped: int = 0  # Rows without a target that are gone already.
    sparse_features: Any = None  # (row, feature) A sparse matrix, from libsvm's format.
    # (column, row) The array that holds ``columns``, the features first. The table reuses it.
    matrix: Floats | None = None
    # The columns whose type the file declares.
    categorical: Collection[str] = ()
    numeric: Collection[str] = ()


def pick_columns(file: File, roles: Roles) -> Picked:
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


def _from_sheet(sheet: Sheet, roles: Roles, file: File) -> Picked:
    names = column_names(sheet.header)
    check_shape(0, len(names))
    header = Header(names)
    hint = layout_hint(sheet, header, roles.target, file)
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
    return Picked(
        sheet.form,
        roles,
        features,
        columns,
        notes,
        n_skipped=reader.n_skipped,
        matrix=reader.matrix,
        categorical={names[place] for place in sheet.categorical},
        numeric={names[place] for place in sheet.numeric},
    )


def _wanted(places: dict[str, int], roles: Roles, as_text: list[str], target: int | None) -> Wanted:
    def places_of(names: list[str]) -> set[int]:
        return {places[name] for name in names if name in places}

    return Wanted(
        names={place: name for name, place in places.items()},
        target=target,
        time=None if roles.time is None else places.get(roles.time),
        as_text=places_of([*roles.grouping, *roles.categorical, *as_text]),
        strict=places_of([*roles.outcomes, *roles.grouping]),
    )


def _from_parquet(parquet: ParquetFile, roles: Roles, file: File) -> Picked:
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
    declared = []
    for place, name in enumerate(parquet.names):
        if name not in used:
            continue
        if parquet.is_nested(place):
            raise InputError(f"Column {name!r} holds lists or structs. Unpack it into columns.")
        cells = parquet.column(place)
        if parquet.is_ordered(place) and name not in roles.outcomes:
            numbers = as_ranks(cells)
        elif parquet.is_category(place) and name != roles.time:
            numbers = None
            declared.append(name)
        else:
            numbers = as_numbers(cells)
        if numbers is not None:
            is_date = pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type)
            columns[name] = Column(numbers, is_date=is_date)
            continue
        texts[name] = as_text(cells)
        if pa.types.is_boolean(cells.type):
            texts[name] = pc.ascii_capitalize(texts[name])
        if name != roles.time and len(pc.unique(texts[name])) <= MAX_CODES:
            codes.append(name)
    if texts:
        places = {name: place for place, name in enumerate(texts)}
        wanted = _wanted(places, roles, as_text=codes, target=None)
        sheet = text_sheet(list(texts), list(texts.values()))
        sheet = replace(sheet, categorical={places[name] for name in declared})
        columns |= ColumnReader(sheet, wanted, file).read()

    notes = []
    if left_out := [name for name in nested if name not in roles.ignore]:
        notes.append(f"Left out {listing(left_out)}: lists or structs. Unpack them into columns.")
    return Picked("Parquet", roles, features, columns, notes, categorical=declared)


def _from_libsvm(opened: LibsvmFile, roles: Roles) -> Picked:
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
    notes = []
    has_queries = libsvm.groups is not None and len(np.unique(libsvm.groups)) > 1
    is_overruled = roles.groups or roles.time or GROUPS in (*roles.special, *roles.ignore)
    if has_queries and not is_overruled:
        roles = replace(roles, groups=GROUPS)
        notes.append(f"Rows with one {GROUPS} are a group. --ignore {GROUPS} turns that off.")
    features = roles.features(libsvm.names)
    places = {name: place for place, name in enumerate(libsvm.names)}
    for name in places.keys() & roles.special:
        columns[name] = Column(libsvm.matrix[:, places[name]].toarray().ravel())
    matrix = libsvm.matrix[:, [places[name] for name in features]]
    return Picked("libsvm", roles, features, columns, notes, sparse_features=matrix)
