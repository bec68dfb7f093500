"""The queries of Polars, DuckDB, Dask and Spark as lazy tables. None is imported unless in use."""

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals import dependencies

from featwalk._data.lazy.files import ArrowTable, Scan, as_table, is_filtered
from featwalk._data.lazy.scans import (
    arrow_scans,
    dask_scans,
    duckdb_scans,
    polars_scans,
    spark_scans,
)
from featwalk._data.lazy.table import LazyTable, Pick, T, batch_rows, naming_the_cause
from featwalk._data.table.reading import is_arrow_dataset
from featwalk._utils.checks import InputError, listing

N_FETCHES = 20  # In which the results of Dask's partitions are fetched.


def as_lazy(X: Any, needed: Collection[str] = ()) -> LazyTable:
    """Check its files. ``needed`` are names that the user gave: an error says who lacks one."""
    if isinstance(X, LazyTable):
        return X
    table: LazyTable
    if is_arrow_dataset(X):
        table, scans = ArrowTable(X), list(arrow_scans(X))
    else:
        table = query = _as_query(X)
        scans = query.scans
    _refuse_repeats(table.columns, ignores_case=isinstance(table, DuckDBTable))
    for scan in scans:
        scan.check([name for name in needed if name not in table.columns])
    return table


def _refuse_repeats(names: Sequence[str], ignores_case: bool) -> None:
    """Columns are read by name. DuckDB ignores the case of ASCII letters, even within quotes."""
    keys = [name.encode().lower() if ignores_case else name for name in names]
    counts = Counter(keys)
    if repeated := [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]:
        raise InputError(
            f"X has several columns called {listing(list(dict.fromkeys(repeated)))}. Rename or "
            "drop all but one. In SQL, a join with USING gives its key only once."
        )


def _as_query(X: Any) -> "_Query":
    if dependencies.is_polars_lazyframe(X):
        return PolarsTable(X, polars_scans(X))
    if dependencies.is_duckdb_relation(X):
        return DuckDBTable(X, duckdb_scans(X))
    if dependencies.is_dask_dataframe(X):
        return DaskTable(X, dask_scans(X))
    if dependencies.is_pyspark_dataframe(X):
        return SparkTable(X, spark_scans(X))
    raise InputError(
        f"X is a lazy {type(X).__name__} of a kind that cannot be read. Give a Polars LazyFrame, "
        "a Dask or PySpark DataFrame, a DuckDB relation or an Arrow dataset."
    )


def lazy_columns(X: Any) -> list[str]:
    if is_arrow_dataset(X):
        return list(X.schema.names)
    with naming_the_cause():
        return list(X.collect_schema() if dependencies.is_polars_lazyframe(X) else X.columns)


def select_lazily(X: Any, names: Sequence[str]) -> Any:
    """A lazy table of the same engine with only these columns. No row is read."""
    if is_arrow_dataset(X):
        if is_filtered(X):  # Its filter may need the other columns, which only a scanner can hide.
            return X.scanner(columns=list(names))
        return X.replace_schema(pa.schema([X.schema.field(name) for name in names]))
    if dependencies.is_polars_lazyframe(X):  # By position, since it takes some names for patterns.
        place_of = {name: place for place, name in enumerate(lazy_columns(X))}
        return X.select(dependencies.get_polars().nth([place_of[name] for name in names]))
    if dependencies.is_dask_dataframe(X):
        return X[list(names)]
    if dependencies.is_pyspark_dataframe(X):  # It takes a dot for a struct's field.
        return X.select([f"`{name.replace('`', '``')}`" for name in names])
    # DuckDB's own expressions take the name * for all the columns, unless it is quoted in SQL.
    return X.select(", ".join('"' + name.replace('"', '""') + '"' for name in names))


class _Query(LazyTable):
    def __init__(self, frame: Any, scans: Iterable[Scan]) -> None:
        self._frame = frame
        self.scans: list[Scan] = []
        # A query that its engine cannot describe may still run. If not, the engine says why.
        with suppress(Exception):
            self.scans = [scan for scan in scans if scan.files]
        with self._reading([]):
            self.columns = lazy_columns(frame)

    @contextmanager
    def _reading(self, columns: Sequence[str]) -> Iterator[None]:
        try:
            with naming_the_cause():
                yield
        except InputError as error:
            # With a cause it is the engine's, and not a check of ours.
            if error.__cause__ and (fault := self._fault(columns, str(error))):
                raise InputError(f"{error}\n{fault}") from error.__cause__
            raise

    def _fault(self, columns: Sequence[str], cause: str) -> str:
        with suppress(Exception):  # The engine's own error must not be lost.
            try:
                for scan in self.scans:
                    scan.trace(columns, cause)
            except InputError as fault:
                return str(fault)
        return ""


class PolarsTable(_Query):
    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with self._reading(columns):
            yield from select_lazily(self._frame, columns).collect_batches()


class DuckDBTable(_Query):
    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with self._reading(columns):
            relation = select_lazily(self._frame, columns)
            with relation.to_arrow_reader(batch_rows(columns)) as reader:
                yield from map(as_table, reader)


class DaskTable(_Query):
    """Rows are picked where their partition is, so only the picked ones travel."""

    _lengths: Sequence[int] = ()  # Of the partitions.

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with self._reading(columns):
            yield from (partition.compute() for partition in self._partitions(columns))

    def scan(
        self, columns: Sequence[str], pick: Pick[T], report: Callable[[float], None]
    ) -> Iterator[T]:
        from dask.delayed import delayed

        report(0.0)
        with self._reading(columns):
            numeric = set(self._frame[list(columns)].select_dtypes("number").columns)
            partitions = self._partitions(columns)
            if len(partitions) != len(self._lengths):
                self._lengths = list(_computed(list(map(delayed(len), partitions)), lambda _: None))
            starts = accumulate(self._lengths, initial=0)
            shared = delayed(partial(_pick_partition, pick, numeric), traverse=False)
            tasks = [
                shared(partition, start)
                for partition, start, length in zip(partitions, starts, self._lengths, strict=False)
                if length
            ]
            yield from _computed(tasks, report)

    def _partitions(self, columns: Sequence[str]) -> list[Any]:
        from dask import config

        # Tuning joins partitions when few columns are read, and their lengths would then differ.
        with config.set({"optimization.tune.active": False}):
            return list(select_lazily(self._frame, columns).to_delayed())


def _pick_partition(pick: Pick[T], numeric: set[str], partition: Any, start: int) -> T:
    """Dask declares the first partition's types, and does not hold the others to them."""
    pa.default_memory_pool().release_unused()  # It would keep what the Parquet reader has freed.
    others = partition.select_dtypes(exclude=["number", "bool"])
    if changed := [name for name in others if name in numeric and others[name].notna().any()]:
        raise TypeError(f"Column {listing(changed)} holds numbers only in some partitions.")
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
        started = list(persist(*tasks))  # type: ignore[no-untyped-call]
    step = len(tasks) // N_FETCHES + 1
    while started:
        yield from compute(*started[:step])  # type: ignore[no-untyped-call]
        del started[:step]  # Or the sample would be held once more.
        advance(1 - len(started) / len(tasks))


class SparkTable(_Query):
    """As with Dask, rows are picked where their partition is."""

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        raise NotImplementedError("Spark's batches stay on its executors. Use scan.")

    def scan(
        self, columns: Sequence[str], pick: Pick[T], report: Callable[[float], None]
    ) -> Iterator[T]:
        report(0.0)
        with self._reading(columns):
            frame = select_lazily(self._frame, columns)
            frame = frame.toDF(
                *(f"c{place}" for place in range(len(columns)))
            )  # No dots, as above.
            lengths = dict(
                frame.selectExpr("spark_partition_id() p").groupBy("p").count().collect()
            )
            numbers = sorted(lengths)
            starts = dict(
                zip(numbers, accumulate(map(lengths.get, numbers), initial=0), strict=False)
            )
            picked = frame.mapInArrow(
                partial(_pick_in_spark, pick, columns, starts), "picked binary, end long"
            )
            for row in picked.toLocalIterator(prefetchPartitions=True):
                yield pickle.loads(row.picked)
                report(row.end / sum(lengths.values()))


def _pick_in_spark(
    pick: Pick[T], columns: Sequence[str], starts: dict[int, int], batches: Iterator[Any]
) -> Iterator[Any]:
    start = starts.get(dependencies.get_pyspark().TaskContext.get().partitionId(), 0)
    for batch in filter(len, batches):
        table = as_table(batch).rename_columns(list(columns))
        picked = pickle.dumps(pick(nw.from_native(table, eager_only=True), start))
        start += len(batch)
        yield pa.record_batch({"picked": [picked], "end": [start]})
