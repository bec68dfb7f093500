"""From a file and the roles of its columns to the X and y that ``fit`` and ``assess`` take."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from featwalk._cli.files.columns import ColumnType, infer_columns, is_categorical, is_missing
from featwalk._cli.files.content import LARGER_TABLES, check_bytes, fits_in_memory
from featwalk._cli.files.file import File
from featwalk._cli.files.folder import Folder
from featwalk._cli.files.formats import open_table, with_target_file
from featwalk._cli.files.large import LargeSheet
from featwalk._cli.files.libsvm_file import GROUPS, LibsvmFile
from featwalk._cli.files.parquet_file import is_nested
from featwalk._cli.files.roles import Header, Roles, folded
from featwalk._cli.files.sheet import (
    NO_HEADER_HINT,
    TRANSPOSE_HINT,
    Cells,
    Sheet,
    as_text,
    is_number,
    looks_like_data,
    transposed,
    with_a_value,
)
from featwalk._cli.files.totals import refuse_totals
from featwalk._data.table import check_shape, read_table
from featwalk._data.table.reading import MAX_ROWS
from featwalk._data.table.text import tidied
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, counted, listing, suggestion

MAX_CELLS_OF_WHOLE_FOLDER = 20_000_000  # About 600 MB of memory.


@dataclass(frozen=True)
class Reading:
    """What a command needs of a file."""

    # An Arrow table, whose types say which columns are categories or dates. A sparse matrix cannot
    # hold names, so libsvm's is a `Table`, which ``fit`` takes as it is. A `LargeSheet` also holds
    # the columns of the other roles, and the arrays below are then empty or None.
    X: Any
    names: list[str]  # Of X's columns.
    y: NDArray[Any]
    groups: NDArray[Any] | None
    times: NDArray[Any] | None
    weights: NDArray[Any] | None
    by: NDArray[Any] | None  # The --by column, at whose changes ``featwalk slices`` cuts.
    roles: Roles  # With every name as the table has it.
    has_labels: bool  # Whether a flag or the file says that the target is categorical.
    has_quantities: bool  # Whether the file says that it is numeric, and it has over two values.
    notes: list[str]  # For the user, on how the file was read.
    types: Mapping[str, ColumnType]  # Of the features and the roles' columns, unless X is sparse.
    special: Mapping[str, pa.Array] = field(default_factory=dict)  # The roles' columns, as typed.
    has_types: bool = False  # As for a `Sheet`.

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.X, LargeSheet)

    @property
    def target_names(self) -> list[str]:
        return self.roles.targets

    @property
    def target_name(self) -> str | list[str]:
        """As a result gives it: a list only where there are several."""
        return self.target_names if len(self.target_names) > 1 else self.target_names[0]


@dataclass(frozen=True)
class _Picked:
    """The columns that the flags ask for, from any format."""

    form: str  # The format's name, such as "Parquet".
    roles: Roles  # As the file spells them.
    features: list[str]
    columns: dict[str, pa.Array]  # ``Roles.special``, and the features unless those are sparse.
    notes: list[str]
    n_skipped: int = 0  # Rows without a target that are gone already.
    sparse_features: Any = None
    # The columns whose type the file declares.
    categorical: Collection[str] = ()
    numeric: Collection[str] = ()
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    has_types: bool = False
    large: LargeSheet | None = None  # In the place of ``columns``.

    @property
    def has_labels(self) -> bool:
        targets = self.roles.targets
        is_named = any(name in self.roles.categorical for name in targets)
        return is_named or all(name in self.categorical for name in targets)


def read_file(file: File, roles: Roles, may_be_lazy: bool = False) -> Reading:
    """Read the table that a command names. Rows without a target are dropped."""
    if file.lazy and not may_be_lazy:
        raise InputError(f"This command reads the whole table, and not --lazy. {LARGER_TABLES}")
    may_be_lazy = may_be_lazy and file.lazy is not False
    known_name = "" if file.target_file else roles.target
    opened: Sheet | LibsvmFile
    if file.has_parts:
        opened = Folder.open(file, known_name).sheet
    else:
        opened = open_table(file, known_name, may_stream=may_be_lazy)
    if isinstance(opened, LibsvmFile):
        picked = _from_libsvm(opened, roles)
    else:
        picked = _from_sheet(opened, roles, file, may_be_lazy)
    if picked.large is not None:
        return _lazily(picked, picked.large, file)
    if file.lazy:
        raise InputError(
            "--lazy is for CSV and Parquet, and cannot go with --transpose or --target-file."
        )
    return _whole(picked, file)


def read_sheet(sheet: Sheet, roles: Roles, file: File) -> Reading:
    """As `read_file`, for a table that is open already."""
    return _whole(_from_sheet(sheet, roles, file, may_be_lazy=False), file)


def _lazily(picked: _Picked, table: LargeSheet, file: File) -> Reading:
    roles = picked.roles
    dropped = _note_of_dropped_rows(table.n_rows, table.n_dropped, roles)
    n_categorical = sum(table.types[name].kind == "category" for name in picked.features)
    summary = (
        f"Opened {file.name} ({picked.form}): {counted(table.n_rows, 'row')}, "
        f"{counted(len(picked.features), 'column')} to choose from ({n_categorical} categorical). "
        "It stays on disk."
    )
    return Reading(
        X=table,
        names=picked.features,
        y=np.zeros(0),
        groups=None,
        times=None,
        weights=None,
        by=None,
        roles=roles,
        has_labels=picked.has_labels,
        has_quantities=False,
        notes=[summary, *picked.notes, *dropped],
        types=table.types,
    )


def _note_of_dropped_rows(n_rows: int, n_dropped: int, roles: Roles) -> list[str]:
    """It is an error if no row is left."""
    outcomes = " or ".join(map(repr, roles.outcomes))
    if not n_rows and not n_dropped:
        raise InputError("The file has a header but no rows.")
    if not n_rows:
        raise InputError(f"The target {outcomes} is empty in every row.")
    return [f"Dropped {counted(n_dropped, 'row')} with no {outcomes}."] if n_dropped else []


def _whole(picked: _Picked, file: File) -> Reading:
    roles = picked.roles

    has_target = ~np.any([is_missing(picked.columns[name]) for name in roles.outcomes], axis=0)
    n_rows = int(has_target.sum())
    n_dropped = picked.n_skipped + len(has_target) - n_rows
    notes = [*picked.notes, *_note_of_dropped_rows(n_rows, n_dropped, roles)]
    columns = picked.columns
    if not has_target.all():
        columns = {name: cells.filter(has_target) for name, cells in columns.items()}
    floats = {name: each.to_numpy() for name, each in columns.items() if each.type == pa.float64()}
    _refuse_infinities(floats)
    summable = {name: floats[name] for name in (roles.target, *picked.features) if name in floats}
    categories = [each for each in columns.values() if pa.types.is_dictionary(each.type)]
    refuse_totals(summable, categories, roles.target, n_rows)
    if roles.time is not None:
        _check_times(columns[roles.time], roles.time)

    if picked.sparse_features is None:
        X = pa.table({name: columns[name] for name in picked.features})
        n_categorical = sum(is_categorical(columns[name]) for name in picked.features)
        n_missing = sum(
            int(np.count_nonzero(is_missing(columns[name]))) for name in picked.features
        )
    else:
        is_named = np.isin(picked.features, roles.categorical)
        X = read_table(picked.sparse_features[has_target], is_named)
        X = replace(X, names=picked.features)
        n_categorical = int(is_named.sum())
        n_missing = int(np.isnan(X.numbers.data).sum())
    summary = (
        f"Read {file.name} ({picked.form}): {counted(n_rows, 'row')}, "
        f"{counted(len(picked.features), 'column')} to choose from "
        f"({n_categorical} categorical), {counted(n_missing, 'missing value')}."
    )
    special = {name: _as_vector(columns[name]) for name in roles.special}
    return Reading(
        X=X,
        names=picked.features,
        y=_target(special, roles),
        groups=special.get(roles.groups or ""),
        times=special.get(roles.time or ""),
        weights=special.get(roles.weights or ""),
        by=special.get(roles.by or ""),
        roles=roles,
        has_labels=picked.has_labels,
        has_quantities=roles.event is None
        and all(name in picked.numeric for name in roles.targets)
        and any(len(set(special[name].tolist())) > 2 for name in roles.targets),
        notes=[summary, *notes],
        types=picked.types,
        has_types=picked.has_types,
        special={name: columns[name] for name in roles.special},
    )


def _from_sheet(sheet: Sheet, roles: Roles, file: File, may_be_lazy: bool) -> _Picked:
    if sheet.verbatim and len(sheet.header) == 1:
        raise InputError(
            "Found one column only. Separate cells by commas, semicolons, tabs, | or spaces."
        )
    if file.transpose:
        sheet = transposed(sheet)
    if file.target_file:
        sheet = with_target_file(sheet, File(file.target_file, file.encoding), roles.target)
    names = sheet.names
    check_shape(0, len(names))
    header = Header(names)
    unnamed = [place for place, cell in enumerate(sheet.header) if not cell.strip()]
    nested = [names[at] for at, each in enumerate(sheet.schema or ()) if is_nested(each.type)]
    set_aside = {names[place] for place in sheet.set_aside}
    try:
        roles = roles.spelled_as(header)
        features = roles.features(names, [*set_aside, *nested, *(names[at] for at in unnamed)])
        header.refuse_repeats(
            [*roles.special, *features],
            "Give each column its own name, or leave them out with --ignore.",
        )
    except InputError as error:
        hint = _layout_hint(sheet, header, roles.target, file)
        raise InputError(f"{error} {hint}".strip()) from None

    all_places = {name: place for place, name in enumerate(names)}
    places = {name: all_places[name] for name in (*features, *roles.special)}
    accounted_for = {*places, *roles.ignore, *set_aside}
    unused = [place for place in unnamed if names[place] not in accounted_for]
    is_lazy = may_be_lazy and _is_large(sheet, len(places), file)
    if is_lazy:  # The first rows will do to tell whether a column without a name holds anything.
        pieces = sheet.pieces([places[roles.target], *unused]) if unused else ()
        cells = next((each for each in pieces if len(each.lines)), Cells({}, np.zeros(0, np.intp)))
        unused = [place for place in unused if place in cells.columns]
    else:
        check_bytes(sheet.n_bytes)
        cells = sheet.read([*places.values(), *unused])
    notes = list(sheet.notes)
    if lost := [names[at] for at in unused if tidied(as_text(cells.columns.pop(at))).drop_null()]:
        notes.append(
            f"Left out {listing(lost)}: no name, as with a saved row index. "
            f"--keep '{lost[0]}' keeps it."
        )
    if lost := [name for name in nested if name not in roles.ignore]:
        notes.append(f"Left out {listing(lost)}: lists or structs. Unpack them into columns.")
    picked = _Picked(
        sheet.form,
        roles,
        features,
        {},
        notes,
        categorical={names[place] for place in sheet.categorical},
        numeric={names[place] for place in sheet.numeric},
        has_types=sheet.has_types,
    )
    if is_lazy:
        return replace(picked, large=LargeSheet(sheet, places, roles, file))
    n_read = len(cells.lines)
    if sheet.schema is None:  # So that a footer has no say in the types. Parquet has none.
        cells = with_a_value(cells, places[roles.target], sheet.missing)
    n_skipped = n_read - len(cells.lines)
    columns, types = infer_columns(sheet, cells, places, roles, file)
    return replace(picked, columns=columns, types=types, n_skipped=n_skipped)


def _is_large(sheet: Sheet, n_columns: int, file: File) -> bool:
    """Whether to leave it on disk."""
    n_cells = sheet.n_rows * n_columns
    is_large_folder = bool(sheet.parts) and n_cells > MAX_CELLS_OF_WHOLE_FOLDER
    fits = sheet.n_rows <= MAX_ROWS and fits_in_memory(sheet.n_bytes, n_cells)
    return sheet.stream is not None and (file.lazy or is_large_folder or not fits)


def _layout_hint(sheet: Sheet, header: Header, target: str, file: File) -> str:
    """The flag that may help, where the header does not fit the command."""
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
    if sheet.has_types or suggestion(target, header.names):
        return ""
    with suppress(InputError):
        first_cells = sheet.first_column().drop_null().to_pylist()
        if folded(target) in map(folded, first_cells):
            return f"A row starts with {target!r}. {TRANSPOSE_HINT}"
        if any(map(is_number, sheet.header)) or sheet.header[0].strip() in first_cells:
            return NO_HEADER_HINT
        are_names = len(set(first_cells)) > len(first_cells) / 2
        if are_names and not any(map(is_number, first_cells)):
            return f"{TRANSPOSE_HINT} If the target is in another file, add --target-file."
    return ""


def _from_libsvm(libsvm: LibsvmFile, roles: Roles) -> _Picked:
    columns = {roles.target: pa.array(libsvm.target)}
    if libsvm.groups is not None:
        columns[GROUPS] = pa.array(libsvm.groups)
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
        columns[name] = pa.array(libsvm.matrix[:, places[name]].toarray().ravel())
    matrix = libsvm.matrix[:, [places[name] for name in features]]
    return _Picked("libsvm", roles, features, columns, notes, sparse_features=matrix)


def _refuse_infinities(columns: dict[str, Floats]) -> None:
    for name, numbers in columns.items():
        if n_infinite := int(np.count_nonzero(np.isinf(numbers))):
            raise InputError(
                f"Found {counted(n_infinite, 'infinite value')} in column {name!r}. "
                "Empty those cells, or replace them with a finite number."
            )


def _check_times(times: pa.Array, name: str) -> None:
    if is_categorical(times):
        raise InputError(f"--time {name!r} must hold dates or numbers. Save dates as YYYY-MM-DD.")
    if n_missing := int(is_missing(times).sum()):
        raise InputError(
            f"--time {name!r} is empty in {counted(n_missing, 'row')}. Drop or fill those."
        )


def _as_vector(column: pa.Array) -> NDArray[Any]:
    """Categories as strings, with None for a missing one, and anything else as numbers."""
    if not is_categorical(column):
        return read_table(pa.table({"": column})).column(0)
    categories = np.array([*column.dictionary.to_pylist(), None], object)
    return np.asarray(categories[column.indices.fill_null(-1).to_numpy()])


def _target(special: dict[str, NDArray[Any]], roles: Roles) -> NDArray[Any]:
    """One column, several side by side, or a structured array of the event and the time."""
    columns = [special[name] for name in roles.outcomes]
    if roles.event is not None:
        fields = [(name, special[name].dtype) for name in roles.outcomes]
        return np.asarray(np.rec.fromarrays(columns, dtype=fields))
    return np.column_stack(columns) if len(columns) > 1 else columns[0]
