"""Read a Parquet file's columns: as they are, as numbers, or as text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from featwalk._cli.files.content import Content
from featwalk._cli.files.limits import check_cells
from featwalk._cli.files.plain_numbers import MAX_EXACT_INTEGER
from featwalk._cli.files.sheet import Block, Sheet
from featwalk._data.table import check_shape
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

PARQUET_START = b"PAR1"
# pandas stores an index that has no name under this one and a number.
UNNAMED_INDEX = "__index_level_"
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ParquetFile:
    """Columns are known by their place, since a name may stand twice."""

    def __init__(self, content: Content) -> None:
        with _naming_the_cause():
            # Arrow would take some paths for addresses, so it gets an open file.
            if content.is_plain_file:
                source = pa.OSFile(bytes(content.path))
            else:
                source = pa.BufferReader(content.read())
            self._file = pq.ParquetFile(source)
            self._schema = self._file.schema_arrow
            self.names: list[str] = self._schema.names
        self.n_rows: int = self._file.metadata.num_rows
        check_shape(self.n_rows, len(self.names))

    def is_nested(self, place: int) -> bool:
        kind = self._schema.field(place).type
        return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))

    def is_category(self, place: int) -> bool:
        """Whether the file declares categories, as for pandas' category dtype or R's factor."""
        is_dictionary = pa.types.is_dictionary(self._schema.field(place).type)
        return is_dictionary or self.names[place] in self._pandas_categories

    def is_ordered(self, place: int) -> bool:
        """Whether they are declared to be in order, as low, medium and high are."""
        by_arrow = getattr(self._schema.field(place).type, "ordered", False)
        return by_arrow or self._pandas_categories.get(self.names[place], False)

    @cached_property
    def _pandas_categories(self) -> dict[str, bool]:
        """Whether each is ordered. Arrow restores a dictionary only if its values are text."""
        with suppress(KeyError, TypeError, ValueError):  # pandas did not write the file.
            return {
                each["field_name"]: each["metadata"]["ordered"]
                for each in self._schema.pandas_metadata["columns"]
                if each["pandas_type"] == "categorical"
            }
        return {}

    def column(self, place: int) -> pa.ChunkedArray:
        with _naming_the_cause():
            cells = self._file.reader.read_column(place)
            cells.validate(full=True)
            return cells

    def table(self, places: list[int]) -> pa.Table:
        """Those columns, with their types, and with what pandas needs to restore its own."""
        check_cells(self.n_rows * len(places))
        fields = [self._schema.field(place) for place in places]
        metadata = dict(self._schema.metadata or {})
        with suppress(KeyError, TypeError, ValueError):  # pandas did not write the file.
            metadata[b"pandas"] = _pandas_metadata(metadata[b"pandas"], fields)
        columns = [self.column(place) for place in places]
        return pa.Table.from_arrays(columns, schema=pa.schema(fields, metadata))

    def sheet(self) -> Sheet:
        """Every column as text. A stored index comes first, as it would in a CSV file."""
        check_cells(self.n_rows * len(self.names))
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        places = sorted(range(len(self.names)), key=lambda place: self.names[place] not in index)
        names = [self.names[place] for place in places]
        header = ["" if name.startswith(UNNAMED_INDEX) else name for name in names]
        sheet = text_sheet(header, [as_text(self.column(place)) for place in places])
        declared = {new for new, old in enumerate(places) if self.is_category(old)}
        return replace(sheet, categorical=declared)


def _pandas_metadata(stored: bytes, fields: list[pa.Field]) -> str:
    """Cut down to those fields. Arrow would leave the dropped columns' names in the new file."""
    names = {field.name for field in fields}
    metadata = json.loads(stored)
    metadata["columns"] = [each for each in metadata["columns"] if each["field_name"] in names]
    metadata["index_columns"] = [
        each for each in metadata["index_columns"] if not isinstance(each, str) or each in names
    ]
    return json.dumps(metadata)


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (MemoryError, InputError):
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot use the file as Parquet: {cause}") from None


def text_sheet(header: list[str], columns: list[pa.Array]) -> Sheet:
    block = Block(columns, lines=np.arange(1, len(columns[0]) + 1))
    return Sheet(
        form="Parquet",
        header=header,
        blocks=lambda: [block],
        expected_rows=len(block.lines),
        row_word="row",
        has_nulls=True,
    )


def as_numbers(cells: pa.ChunkedArray) -> Floats | None:
    """None for text and the like, and for codes too long for floats.

    Times count in their own unit, and dates in microseconds or less. In seconds, the times of a
    log would pass for a running count of its rows.
    """
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return as_numbers(cells.cast(kind.value_type))
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.unit in ("s", "ms")):
        return as_numbers(cells.cast(pa.timestamp("us"), safe=False))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        counts = cells.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
        return _as_floats(counts)
    if pa.types.is_floating(kind):
        return np.asarray(cells.to_numpy(), float)
    if pa.types.is_null(kind):
        return np.full(len(cells), np.nan)
    if pa.types.is_decimal(kind):
        values = _as_floats(cells.cast(pa.string()))  # Arrow's own cast misses the nearest float.
    elif pa.types.is_integer(kind):
        values = _as_floats(cells)
    else:
        return None
    is_whole = getattr(kind, "scale", 0) == 0
    return None if is_whole and (np.abs(values) > MAX_EXACT_INTEGER - 1).any() else values


def as_ranks(cells: pa.ChunkedArray) -> Floats | None:
    """Ordered categories as their places in that order. Numbers are in order as they are."""
    if not pa.types.is_dictionary(cells.type):
        return as_numbers(cells)
    return _as_floats(cells.combine_chunks().indices)


def _as_floats(cells: pa.ChunkedArray) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """As a CSV file would hold them. A duration is in seconds, as one from a workbook is."""
    if pa.types.is_duration(cells.type):
        cells = pc.divide(
            cells.cast(pa.int64()).cast(pa.float64(), safe=False), PER_SECOND[cells.type.unit]
        )
    if not isinstance(cells.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            texts = cells.cast(pa.string()).combine_chunks()
            if pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
                return pc.replace_substring_regex(texts, r"\.0+(Z|[-+]\d+|)$", r"\1")
            return texts
    values = cells.to_pylist()
    return pa.array([None if value is None else str(value) for value in values], pa.string())
