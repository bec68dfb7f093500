"""Read a Parquet file's columns with their types, and write some of them to a new one."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featwalk._cli.files.content import Content, check_cells
from featwalk._cli.files.sheet import CELLS_PER_PIECE, MIN_ROWS_PER_BLOCK, Cells, Sheet
from featwalk._data.table import check_shape
from featwalk._data.table.integers import exceeds_float_precision
from featwalk._utils.checks import InputError

PARQUET_START = b"PAR1"
# pandas stores an index that has no name under this one and a number.
UNNAMED_INDEX = "__index_level_"
BUFFER_BYTES = 2**16  # For each column. Without a buffer, Arrow holds a whole row group.


def read_parquet(content: Content, starts_with_index: bool) -> Sheet:
    """With ``starts_with_index``, pandas' index comes first, as it would in a CSV file."""
    with _opened(content) as file:
        schema = file.schema_arrow
        stored_names = schema.names
        n_rows = file.metadata.num_rows
    check_shape(0, len(schema))
    index, is_ordered = _pandas_columns(schema)
    order = list(range(len(schema)))
    if starts_with_index:
        order.sort(key=lambda place: stored_names[place] not in index)
    fields = [schema.field(place) for place in order]
    names = [field.name for field in fields]
    for field in fields:
        if pa.types.is_dictionary(field.type):
            is_ordered[field.name] = field.type.ordered
    unnamed = {place for place, name in enumerate(names) if name.startswith(UNNAMED_INDEX)}
    if starts_with_index:
        names = ["" if place in unnamed else name for place, name in enumerate(names)]

    def read(places: Collection[int]) -> Cells:
        check_shape(n_rows, len(places))
        check_cells(n_rows * len(places))
        with _opened(content) as file:
            columns = {place: file.reader.read_column(order[place]) for place in places}
            for cells in columns.values():
                cells.validate(full=True)
        return Cells(columns, lines=np.arange(1, n_rows + 1))

    def stream(places: Collection[int]) -> Iterator[Cells]:
        height = max(MIN_ROWS_PER_BLOCK, CELLS_PER_PIECE // max(1, len(places)))
        # Arrow is asked by name, and gives every column that has that name.
        wanted = {place: stored_names[order[place]] for place in places}
        line = 1
        with _opened(content) as file:
            for batch in file.iter_batches(height, columns=list(dict.fromkeys(wanted.values()))):
                batch.validate(full=True)
                columns = {}
                for place, name in wanted.items():
                    namesake = sorted(schema.get_all_field_indices(name)).index(order[place])
                    at = sorted(batch.schema.get_all_field_indices(name))[namesake]
                    columns[place] = pa.chunked_array([batch.column(at)])
                yield Cells(columns, lines=np.arange(line, line + len(batch)))
                line += len(batch)

    return Sheet(
        form="Parquet",
        header=names,
        read=read,
        stream=stream,
        n_rows=n_rows,
        row_word="row",
        set_aside=unnamed,
        has_types=True,
        schema=pa.schema(fields, schema.metadata),
        categorical={place for place, each in enumerate(fields) if each.name in is_ordered},
        ordered={place for place, each in enumerate(fields) if is_ordered.get(each.name)},
    )


def _pandas_columns(schema: pa.Schema) -> tuple[list[str], dict[str, bool]]:
    """The index's columns, and whether each categorical one is ordered.

    Arrow itself restores a dictionary only if its values are text.
    """
    try:
        metadata = schema.pandas_metadata
        categories = [each for each in metadata["columns"] if each["pandas_type"] == "categorical"]
        is_ordered = {each["field_name"]: each["metadata"]["ordered"] for each in categories}
        return list(metadata["index_columns"]), is_ordered
    except (KeyError, TypeError, ValueError):  # pandas did not write the file.
        return [], {}


@contextmanager
def _opened(content: Content) -> Iterator[pq.ParquetFile]:
    """For one read at a time, since a folder may have more files than can be open at once."""
    try:
        # Arrow would take some paths for addresses, so it gets an open file.
        is_plain = content.is_plain_file
        with pa.OSFile(bytes(content.path)) if is_plain else pa.BufferReader(content.read()) as raw:
            yield pq.ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except (MemoryError, InputError):
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot use the file as Parquet: {cause}") from None


def is_nested(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def as_quantities(cells: pa.ChunkedArray) -> pa.Array | None:
    """As floats, timestamps or durations. None for text, and for codes too long for floats."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return as_quantities(cells.cast(kind.value_type))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp(getattr(kind, "unit", "ms"))).combine_chunks()
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        counts = cells.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
        return counts.cast(pa.duration(kind.unit)).combine_chunks()
    is_whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale)
    if pa.types.is_decimal(kind):
        cells = cells.cast(pa.string())  # Arrow's own cast to floats misses the nearest one.
    elif not (is_whole or pa.types.is_floating(kind) or pa.types.is_null(kind)):
        return None
    numbers = cells.cast(pa.float64(), safe=False).to_numpy()
    return None if is_whole and exceeds_float_precision(numbers) else pa.array(numbers)


def write_parquet(
    pieces: Iterator[list[pa.ChunkedArray]],
    fields: list[pa.Field],
    source: pa.Schema,
    stream: IO[bytes],
) -> None:
    """Write columns from a file with the schema ``source``, each piece as a row group."""
    first = list(islice(pieces, 1))
    if first:  # A folder's types are those that hold all of its files' cells.
        fields = [each.with_type(cells.type) for each, cells in zip(fields, first[0], strict=True)]
    schema = pa.schema(fields, _metadata_for(fields, source))
    with pq.ParquetWriter(stream, schema) as writer:
        for columns in chain(first, pieces):
            if len(columns[0]):
                writer.write_table(pa.table(columns, schema=schema))


def _metadata_for(fields: list[pa.Field], schema: pa.Schema) -> dict[bytes, Any]:
    """What pandas needs to restore the dtypes of those columns."""
    names = {field.name for field in fields}
    metadata = dict(schema.metadata or {})
    # Arrow would leave the dropped columns' names in the new file.
    with suppress(KeyError, TypeError, ValueError):  # pandas did not write the file.
        pandas = json.loads(metadata[b"pandas"])
        pandas["columns"] = [each for each in pandas["columns"] if each["field_name"] in names]
        pandas["index_columns"] = [
            each for each in pandas["index_columns"] if not isinstance(each, str) or each in names
        ]
        metadata[b"pandas"] = json.dumps(pandas)
    return metadata
