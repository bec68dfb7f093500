"""Polars, DuckDB, Dask and Arrow datasets as lazy tables. Each is imported only by its user."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from itertools import accumulate
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals import dependencies

from featwalk._data.lazy.table import LazyTable, Pick, T, batch_rows, naming_the_cause
from featwalk._data.table.reading import is_arrow_dataset
from featwalk._utils.checks import InputError, listing

N_FETCHES = 20  # In which the results of Dask's partitions are fetched.


def as_lazy(X: Any, needed: Collection[str] = ()) -> LazyTable:
    """``needed`` are names that the user gave. An error then says which file lacks one."""
    if isinstance(X, LazyTable):
        return X
    with naming_the_cause():
        if is_arrow_dataset(X):
            return ArrowTable(X, needed)
        if dependencies.is_polars_lazyframe(X):
            return PolarsTable(X)
        if dependencies.is_duckdb_relation(X):
            return DuckDBTable(X)
        if dependencies.is_dask_dataframe(X):
            return DaskTable(X)
    raise InputError(
        f"X is a lazy {type(X).__name__} of a kind that cannot be read. Give a Polars LazyFrame, "
        "a Dask DataFrame, a DuckDB relation or an Arrow dataset."
    )


def lazy_columns(X: Any) -> list[str]:
    if is_arrow_dataset(X):
        return list(X.schema.names)
    with naming_the_cause():
        return list(X.collect_schema() if dependencies.is_polars_lazyframe(X) else X.columns)


def select_lazily(X: Any, names: Sequence[str]) -> Any:
    """A table of the same kind with only these columns. No row is read."""
    if is_arrow_dataset(X):
        schema = pa.schema([X.schema.field(name) for name in names])
        if _is_filtered(X):  # Its filter may need the other columns.
            raise InputError(
                "Arrow cannot drop columns from a filtered dataset. Use "
                "X.scanner(columns=list(selector.get_feature_names_out())) instead."
            )
        return X.replace_schema(schema)
    if dependencies.is_polars_lazyframe(X):  # By position, since it takes some names for patterns.
        place_of = {name: place for place, name in enumerate(lazy_columns(X))}
        return X.select(dependencies.get_polars().nth([place_of[name] for name in names]))
    if dependencies.is_dask_dataframe(X):
        return X[list(names)]
    return nw.from_native(X).select(*names).to_native()


class PolarsTable(LazyTable):
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.columns = lazy_columns(frame)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with naming_the_cause():
            yield from select_lazily(self._frame, columns).collect_batches()


class DuckDBTable(LazyTable):
    def __init__(self, relation: Any) -> None:
        self._relation = relation
        self.columns = lazy_columns(relation)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with naming_the_cause():
            relation = select_lazily(self._relation, columns)
            with relation.to_arrow_reader(batch_rows(columns)) as reader:
                yield from map(_as_table, reader)


class DaskTable(LazyTable):
    """Rows are picked where their partition is, so only the picked ones travel."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._lengths: list[int] = []
        self.columns = lazy_columns(frame)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        return (partition.compute() for partition in self._partitions(columns))

    def scan(
        self, columns: Sequence[str], pick: Pick[T], report: Callable[[float], None]
    ) -> Iterator[T]:
        from dask.delayed import delayed

        report(0.0)
        with naming_the_cause():
            partitions = self._partitions(columns)
            if len(partitions) != len(self._lengths):
                self._lengths = list(_computed(list(map(delayed(len), partitions)), lambda _: None))
            starts = accumulate(self._lengths, initial=0)
            shared = delayed(pick, traverse=False)
            tasks = [
                delayed(_pick_partition)(shared, partition, start)
                for partition, start, length in zip(partitions, starts, self._lengths, strict=False)
                if length
            ]
            yield from _computed(tasks, report)

    def _partitions(self, columns: Sequence[str]) -> list[Any]:
        from dask import config

        # Tuning joins partitions when few columns are read, and their lengths would then differ.
        with config.set({"optimization.tune.active": False}):
            return list(select_lazily(self._frame, columns).to_delayed())


def _pick_partition(pick: Pick[T], partition: Any, start: int) -> T:
    return pick(nw.from_native(partition, eager_only=True), start)


def _computed(tasks: list[Any], report: Callable[[float], None]) -> Iterator[Any]:
    """One graph for all, so that a shuffle runs once. Only a cluster returns before it is done."""
    from dask.base import compute, persist
    from dask.callbacks import Callback

    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = max(done, share)
        report(done)

    def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
        n_left = sum(len(state[each]) for each in ("ready", "waiting", "running"))
        advance(len(state["finished"]) / (len(state["finished"]) + n_left))

    with Callback(posttask=after_task):  # type: ignore[no-untyped-call]
        started = persist(*tasks)  # type: ignore[no-untyped-call]
    step = len(started) // N_FETCHES + 1
    for first in range(0, len(started), step):
        yield from compute(*started[first : first + step])  # type: ignore[no-untyped-call]
        advance(min(1.0, (first + step) / len(started)))


class ArrowTable(LazyTable):
    """Files are read one by one, which bounds the memory, and tells which of them is at fault."""

    def __init__(self, dataset: Any, needed: Collection[str]) -> None:
        self._dataset = dataset
        self.columns = lazy_columns(dataset)
        if hasattr(dataset, "files"):
            self._check_files({*self.columns, *needed})

    def _check_files(self, used: Collection[str]) -> None:
        """Arrow itself goes by the first file, and fills a column that another lacks with nulls."""
        dataset = self._dataset
        schemas: dict[str, pa.Schema] = {}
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
        if not hasattr(dataset, "files") or _is_filtered(dataset):
            with naming_the_cause():
                yield from map(_as_table, dataset.to_batches(**options))
            return
        for fragment in dataset.get_fragments():
            try:
                with naming_the_cause(fragment.path):
                    # A copy, since a fragment keeps its file's metadata once it is read.
                    yield from map(_as_table, copy(fragment).to_batches(dataset.schema, **options))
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


def _is_filtered(dataset: Any) -> bool:
    """Such a dataset refuses to list its fragments, and shows its filter in no other way."""
    try:
        dataset.get_fragments()
    except ValueError:
        return True
    return False


def _as_table(batch: pa.RecordBatch) -> pa.Table:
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
                raise InputError(
                    f"Column {field.name!r} holds {field.type} in {file}, but {known.type} in "
                    f"{source_of[field.name]}. Give it one type in every file, or leave it out."
                ) from None
            if pa.types.is_null(known.type):
                source_of[field.name] = file
    return pa.schema(fields.values(), unified.metadata)


def _plain(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_string_view(kind) else kind
