"""Check the files that a lazy table reads, in any engine, and read those of an Arrow dataset."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from featwalk._data.lazy.table import LazyTable, batch_rows, naming_the_cause
from featwalk._utils.checks import InputError, listing

# What Parquet readers say of a damaged page. Only then is it worth reading every file to find it.
_DAMAGE = re.compile(r"thrift|page|specification|compress|corrupt|know what type", re.IGNORECASE)
# pandas stores an index without a name only in some files, as in those that were filtered.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

FilesBySchema = list[tuple[pa.Schema, list[str]]]


@dataclass(frozen=True)
class Scan:
    """Files that a query reads as one table.

    Engines go by the first file. Without a word, some leave out a column that only the others have,
    fill one that they lack with nulls, round fractions, or skip a file of no bytes.
    """

    files: Sequence[str]
    format: Any = None  # Arrow's, if Arrow can read the files as the engine does.
    filesystem: Any = None  # Arrow's. None is the local one.
    # The columns in which the files must agree. None need to if the engine was asked to unify them.
    # One that the first file lacks is another table's.
    compared: Collection[str] = ()
    # Whether the query would also take the columns that only later files have.
    compares_all: bool = False
    rounds: bool = False  # Whether the engine silently forces a column into the first file's type.
    how_to_unify: str = ""
    # Asks the engine which files its filter leaves. That may take a pass, so only after a fault.
    unfiltered: Callable[[], Collection[str]] | None = None

    def check(self, needed: Collection[str] = ()) -> None:
        """``needed`` are names that the user gave and the table lacks. Some file may have them."""
        try:
            self._check(set(needed))
        except InputError:
            if self.unfiltered is None:
                raise
            left: Collection[str] = self.files
            with suppress(Exception):  # Then the engine fails on a file too.
                left = {self.files[0], *self.unfiltered()}
            files = [file for file in self.files if file in left]
            replace(self, files=files, unfiltered=None).check(needed)

    def trace(self, columns: Sequence[str], cause: str) -> None:
        """Raise what made the engine fail, if it is in these files. Engines seldom name one."""
        from pyarrow.dataset import dataset

        if self.format is None:
            return
        named = re.findall(r"\w+", cause)  # It may name a column that the table lacks.
        replace(self, rounds=True).check([*columns, *named])
        if _DAMAGE.search(cause):
            table = ArrowTable(dataset(self.files, format=self.format, filesystem=self.filesystem))
            for _ in table.batches([name for name in columns if name in table.columns]):
                pass
        # Polars refuses even types that could be widened, and names only the column.
        (expected, (first, *_)), *others = self._files_by_schema()
        for schema, (file, *_) in others:
            for field in schema:
                is_named = re.search(rf"(?<!\w){re.escape(field.name)}(?!\w)", cause)
                if is_named and field.type != (kind := expected.field(field.name).type):
                    raise InputError(_type_conflict(field, file, kind, first))

    def _check(self, names: set[str]) -> None:
        for file in self.files if self.filesystem is None else ():
            if not Path(file).stat().st_size:
                raise InputError(f"{file} is empty: it has no bytes. Write it again, or remove it.")
        if self.format is None or not (names or self.compared or self.compares_all):
            return
        groups = self._files_by_schema()
        in_first = set(groups[0][0].names)
        names |= in_first.intersection(self.compared)
        if self.compares_all:
            found = {name for schema, _ in groups for name in schema.names} - in_first
            names |= {name for name in found if not _UNNAMED_INDEX.fullmatch(name)}
        schemas = {
            files[0]: pa.schema([field for field in schema if field.name in names])
            for schema, files in groups
        }
        try:
            widened = check_schemas(schemas)
            for field in schemas[self.files[0]] if self.rounds else ():
                if field.type != widened.field(field.name).type and _can_lose_values(field.type):
                    self._check_conversions(field, groups)
        except InputError as error:
            remedy = self.how_to_unify and f"\nTo read the files as they are, {self.how_to_unify}."
            raise InputError(f"{error}{remedy}") from None

    def _check_conversions(self, wanted: pa.Field, groups: FilesBySchema) -> None:
        for schema, files in groups:
            if schema.field(wanted.name).type != wanted.type:
                for file in files:
                    _check_conversion(self._fragment(file), wanted)

    def _files_by_schema(self) -> FilesBySchema:
        # A text file's types are only a guess from its first lines.
        has_types = self.format.default_extname not in ("csv", "json")
        groups: FilesBySchema = []
        for file in self.files:
            with naming_the_cause(file):
                schema = self._fragment(file).physical_schema
            if not has_types:
                schema = pa.schema([field.with_type(pa.null()) for field in schema])
            if not (alike := [files for known, files in groups if known.equals(schema)]):
                groups.append((schema, [file]))
            else:
                alike[0].append(file)
        return groups

    def _fragment(self, file: str) -> Any:
        from pyarrow.fs import LocalFileSystem

        return self.format.make_fragment(file, self.filesystem or LocalFileSystem())


def _can_lose_values(kind: pa.DataType) -> bool:
    """Whether a column of a wider type may fail to fit this one."""
    kind = _plain(kind)
    return not (pa.types.is_floating(kind) or kind in (pa.string(), pa.large_string()))


def _check_conversion(fragment: Any, wanted: pa.Field) -> None:
    """Read the column, since pandas stores whole numbers as floats where one is missing."""
    stored = fragment.physical_schema.field(wanted.name).type
    about = f"column {wanted.name!r} of {fragment.path} as {wanted.type} (it is {stored})"
    with naming_the_cause(about):
        for _ in fragment.to_batches(pa.schema([wanted])):
            pass


def _type_conflict(field: pa.Field, file: Any, kind: pa.DataType, other_file: Any) -> str:
    return (
        f"Column {field.name!r} holds {field.type} in {file}, but {kind} in {other_file}. "
        "Give it one type in every file, or leave it out."
    )


class ArrowTable(LazyTable):
    """Files are read one by one, which bounds the memory, and tells which of them is at fault."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.columns = list(dataset.schema.names)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        from pyarrow.dataset import ParquetFileFormat, ParquetFragmentScanOptions

        dataset = self._dataset
        options = {"columns": list(columns), "batch_size": batch_rows(columns)}
        options |= {"batch_readahead": 0, "fragment_readahead": 0}
        if isinstance(getattr(dataset, "format", None), ParquetFileFormat):
            given = dataset.format.default_fragment_scan_options
            if given.equals(ParquetFragmentScanOptions()):  # These hold a whole row group at once.
                streaming = ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
                options["fragment_scan_options"] = streaming
        if not hasattr(dataset, "files") or is_filtered(dataset):
            with naming_the_cause():
                yield from map(as_table, dataset.to_batches(**options))
            return
        for fragment in dataset.get_fragments():
            try:
                with naming_the_cause(fragment.path):
                    # A copy, since a fragment keeps its file's metadata once it is read.
                    yield from map(as_table, copy(fragment).to_batches(dataset.schema, **options))
            except InputError:
                self._refuse_other_types(fragment, columns)
                raise

    def _refuse_other_types(self, fragment: Any, columns: Sequence[str]) -> None:
        """Arrow's own message about a failed conversion names no column."""
        wanted = self._dataset.schema
        with naming_the_cause(fragment.path):
            stored = fragment.physical_schema
        for field in stored:
            if field.name in columns and field.type != wanted.field(field.name).type:
                _check_conversion(fragment, wanted.field(field.name))


def is_filtered(dataset: Any) -> bool:
    """Such a dataset refuses to list its fragments, and shows its filter in no other way."""
    try:
        dataset.get_fragments()
    except ValueError:
        return True
    return False


def as_table(batch: pa.RecordBatch) -> pa.Table:
    """Arrow cannot take rows from a column of string views."""
    table = pa.Table.from_batches([batch])
    for place, kind in enumerate(batch.schema.types):
        if pa.types.is_string_view(kind):
            table = table.set_column(
                place, table.field(place).name, table[place].cast(pa.large_string())
            )
    return table


def check_schemas(schemas: Mapping[Any, pa.Schema]) -> pa.Schema:
    """The schema that all these files fit, in which text and numbers may have been widened."""
    (first, unified), *others = schemas.items()
    source_of = dict.fromkeys(unified.names, first)  # The file that gave each column its type.
    fields = {field.name: field for field in unified}
    for file, schema in others:
        for lacking, having, names in (
            (file, first, fields.keys() - set(schema.names)),
            (first, file, set(schema.names) - fields.keys()),
        ):
            if names:
                raise InputError(
                    f"{lacking} lacks the column {listing(sorted(names))}, which {having} has. "
                    "Give every file the same columns, or leave that file or column out."
                )
        for field in schema:
            known = fields[field.name]
            if field.type == known.type:
                continue
            try:
                both = [pa.schema([each.with_type(_plain(each.type))]) for each in (known, field)]
                fields[field.name] = pa.unify_schemas(both, promote_options="permissive").field(0)
            except pa.ArrowException:
                conflict = _type_conflict(field, file, known.type, source_of[field.name])
                raise InputError(conflict) from None
            if pa.types.is_null(known.type):
                source_of[field.name] = file
    return pa.schema(fields.values(), unified.metadata)


def _plain(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_string_view(kind) else kind
