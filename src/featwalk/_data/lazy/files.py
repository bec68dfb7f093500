"""Arrow datasets as lazy tables, and the search for the file that is at fault in any engine's."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from glob import glob
from pathlib import Path
from typing import Any

import pyarrow as pa

from featwalk._data.lazy.table import LazyTable, batch_rows, naming_the_cause
from featwalk._utils.checks import InputError, listing

# What Parquet readers say of a damaged page. Only then is it worth reading every file to find it.
_DAMAGE = re.compile(r"thrift|page|specification|compress|corrupt|know what type", re.IGNORECASE)


def trace_fault(sources: Iterable[str], columns: Sequence[str], cause: str) -> str:
    """What is wrong with one of these local Parquet files, folders or patterns, if anything.

    Other engines seldom name the file that they failed on, so Arrow looks at them once they have.
    """
    from pyarrow.dataset import dataset

    found = [Path(path) for each in sources for path in sorted(glob(each, recursive=True))]  # noqa: PTH207
    files = [
        file for path in found for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
    ]
    paths = [str(file) for file in files if file.is_file() and file.name[0] not in "._"]
    if not paths:
        return ""
    try:
        with naming_the_cause(paths[0]):
            table = ArrowTable(dataset(paths, format="parquet"), columns)
        if _DAMAGE.search(cause):
            for _ in table.batches([name for name in columns if name in table.columns]):
                pass
    except InputError as error:
        return str(error)
    return _other_type(table.schemas, cause)


def _other_type(schemas: Mapping[str, pa.Schema], cause: str) -> str:
    """Polars refuses even types that could be widened, and names only the column."""
    (first, expected), *others = schemas.items()
    for file, schema in others:
        for field in schema:
            kind = expected.field(field.name).type
            if field.type != kind and re.search(rf"(?<!\w){re.escape(field.name)}(?!\w)", cause):
                return _type_conflict(field, file, kind, first)
    return ""


def _type_conflict(field: pa.Field, file: Any, kind: pa.DataType, other_file: Any) -> str:
    return (
        f"Column {field.name!r} holds {field.type} in {file}, but {kind} in {other_file}. "
        "Give it one type in every file, or leave it out."
    )


class ArrowTable(LazyTable):
    """Files are read one by one, which bounds the memory, and tells which of them is at fault."""

    def __init__(self, dataset: Any, needed: Collection[str]) -> None:
        self._dataset = dataset
        self.columns = list(dataset.schema.names)
        self.schemas: dict[str, pa.Schema] = {}  # Each distinct one, by the first file that has it.
        if hasattr(dataset, "files"):
            self._check_files({*self.columns, *needed})

    def _check_files(self, used: Collection[str]) -> None:
        """Arrow itself goes by the first file, and fills a column that another lacks with nulls."""
        dataset, schemas = self._dataset, self.schemas
        for path in dataset.files:
            with naming_the_cause(path):
                schema = dataset.format.inspect(path, dataset.filesystem)
            # A text file's types are only a guess from its first lines.
            has_types = dataset.format.default_extname not in ("csv", "json")
            fields = [each if has_types else each.with_type(pa.null()) for each in schema]
            schema = pa.schema([each for each in fields if each.name in used])
            if not any(map(schema.equals, schemas.values())):
                schemas[path] = schema
        if schemas:
            check_schemas(schemas)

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
            if field.name in columns and field.type != (kind := wanted.field(field.name).type):
                about = f"column {field.name!r} of {fragment.path} as {kind} (it is {field.type})"
                with naming_the_cause(about):
                    for _ in fragment.to_batches(wanted, columns=[field.name]):
                        pass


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
