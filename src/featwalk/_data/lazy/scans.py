"""Ask each engine which files a query reads, and which of their columns.

No engine promises the form of its answer. The tests show when one changes.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from glob import escape, glob
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from featwalk._data.lazy.files import Scan, is_filtered
from featwalk._data.lazy.table import naming_the_cause

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# In MessagePack: the key of a path, and the header of a text, which holds its length.
_POLARS_PATH = re.compile(rb"\x81\xa5inner(?:([\xa0-\xbf])|\xd9(.)|\xda(..))", re.DOTALL)
# Each view's SQL, under every name by which a query can refer to it.
_DUCKDB_VIEWS = """
    SELECT lower(unnest([
        concat_ws('.', database_name, schema_name, view_name),
        concat_ws('.', schema_name, view_name),
        if(schema_name = 'main', concat_ws('.', database_name, view_name), ''),
        if(in_search_path(database_name, schema_name), view_name, '')
    ])), sql FROM duckdb_views() WHERE NOT internal
"""


def _local_scan(sources: Iterable[str], is_parquet: bool = False, in_folder: str = "*") -> Scan:
    """Of files, folders or patterns. Only the engine has the credentials for remote ones.

    ``in_folder`` is the pattern of the files that the engine takes from a folder.
    """
    from pyarrow.dataset import ParquetFileFormat

    files: list[Path] = []
    for source in sources:
        path = Path(source.removeprefix("file://")).expanduser()
        if path.is_file():
            files.append(path)
            continue
        pattern = f"{escape(str(path))}/**/{in_folder}" if path.is_dir() else str(path)
        found = map(Path, sorted(glob(pattern, recursive=True)))  # noqa: PTH207
        listed = [each for each in found if each.is_file() and not each.name.startswith("_")]
        # Writers leave empty markers beside the data, under names of another kind.
        suffixes = {each.suffix for each in listed if each.stat().st_size}
        files += [each for each in listed if each.suffix in suffixes]
    is_parquet |= all(file.suffix in PARQUET_SUFFIXES for file in files)
    return Scan(list(map(str, files)), ParquetFileFormat() if is_parquet else None)


def arrow_scans(dataset: Any) -> Iterator[Scan]:
    """Arrow does not record whether its schema was given. It was if the first file has another."""
    for child in getattr(dataset, "children", ()):
        yield from arrow_scans(child)
    if not getattr(dataset, "files", None):
        return
    files, schema = dataset.files, dataset.schema
    with naming_the_cause(files[0]):
        first = dataset.format.inspect(files[0], dataset.filesystem)
    keys = dataset.partitioning.schema.names if dataset.partitioning else []
    only_in_paths = {*keys, *_hive_keys(files[0])}.difference(first.names)
    stored = [field for field in schema if field.name not in only_in_paths]
    is_inferred = stored == list(first) and schema.metadata == first.metadata
    only_drops_columns = {*stored} < {*first}

    def unfiltered() -> set[str]:
        batches = dataset.scanner(columns=[]).scan_batches()
        return {each.fragment.path for each in batches if len(each.record_batch)}

    yield Scan(
        files,
        dataset.format,
        dataset.filesystem,
        compared=schema.names if is_inferred or only_drops_columns else (),
        compares_all=is_inferred,
        how_to_unify="give the dataset a schema that differs from the first file's, if only in "
        "the order of its columns",
        unfiltered=unfiltered if is_filtered(dataset) else None,
    )


def _hive_keys(file: str) -> list[str]:
    return [unquote(part.split("=")[0]) for part in file.split("/")[:-1] if "=" in part]


def polars_scans(frame: Any) -> Iterator[Scan]:
    """Polars compares the schemas itself, but drops a file of no bytes when it lists a folder.

    So the sources are needed as the user gave them, which only the serialized query holds.
    """
    with suppress(Exception):  # It fails on a bad first file, which is then to be named.
        if " SCAN [" not in frame.explain(optimized=False):  # Tables in memory would be copied.
            return
    for query in frame.serialize().split(b"\xa7sources\x81\xa5Paths")[1:]:
        listed = query.partition(b"\xb1unified_scan_args")[0]
        sources = []
        for header in _POLARS_PATH.finditer(listed):
            length = header[1][0] - 0xA0 if header[1] else int.from_bytes(header[2] or header[3])
            sources.append(listed[header.end() : header.end() + length].decode())
        yield _local_scan(sources)


def duckdb_scans(relation: Any) -> Iterator[Scan]:
    """The files are in the syntax tree of its SQL, and the columns that are read in its plan."""
    tree = _parsed(relation, relation.sql_query())
    found = list(_sources_in(relation, tree, dict(_ask(relation, _DUCKDB_VIEWS)), {""}))
    plan = json.loads(relation.explain(format="json"))
    reads = [each for each in _values_in(plan, "extra_info") if "Function" in each]
    read = set()
    for each in reads:
        projected = each.get("Projections", [])
        read |= {projected} if isinstance(projected, str) else set(projected)
        read.update(re.findall(r"\w+", str(each.get("Filters", ""))))
    condition = len(reads) == 1 and reads[0].get("File Filters")
    for scan, is_unified, takes_all in found:
        yield replace(
            scan,
            compared=() if is_unified else read,
            compares_all=takes_all and not is_unified,
            rounds=True,
            how_to_unify="give read_parquet union_by_name=True",
            unfiltered=partial(_left_by, relation, scan.files, condition) if condition else None,
        )


def _sources_in(
    relation: Any, node: Any, named: Mapping[str, Any], starred: set[str]
) -> Iterator[tuple[Scan, bool, bool]]:
    """Each scan, whether it is unified, and whether a ``*`` leads all its columns to the result.

    ``named`` has the SQL of each view, and the tree of each common table expression.
    ``starred`` has the tables that stand before such a ``*``, and "" if one stands alone.
    """
    if isinstance(node, list):
        for each in node:
            yield from _sources_in(relation, each, named, starred)
    if not isinstance(node, dict):
        return
    entries = node.get("cte_map", {}).get("map", [])
    named = {**named, **{each["key"].lower(): each["value"] for each in entries}}
    kind = node.get("type")
    if kind == "SELECT_NODE" and starred:
        stars = [each for each in node["select_list"] if each["class"] == "STAR"]
        starred = {each["relation_name"].lower() for each in stars if not each.get("expr")}
    elif kind in ("BASE_TABLE", "TABLE_FUNCTION", "SUBQUERY"):
        alias = node["alias"] or node.get("table_name", "")
        starred = {""} if starred & {"", alias.lower()} else set()
    table = ".".join(filter(None, map(node.get, ("catalog_name", "schema_name", "table_name"))))
    if kind == "BASE_TABLE" and (name := table.lower()) in named:
        inner = named[name]
        if isinstance(inner, str):
            inner = _parsed(relation, re.split(r" AS (?=SELECT|WITH|\()", inner, maxsplit=1)[-1])
        others = {key: value for key, value in named.items() if key != name}  # It may be recursive.
        yield from _sources_in(relation, inner, others, starred)
    elif kind == "BASE_TABLE" and "." in table:
        yield _local_scan([table]), False, bool(starred)
    elif kind == "TABLE_FUNCTION":
        function = node["function"]
        if re.fullmatch(r"parquet_scan|read_(parquet|csv|csv_auto)", function["function_name"]):
            sources, *options = function["arguments"]
            ending = "parquet" if "parquet" in function["function_name"] else "csv"
            scan = _local_scan(_literal_paths(sources), ending == "parquet", f"*.{ending}")
            yield scan, any(map(_unifies, options)), bool(starred)
    else:
        for key, child in node.items():
            # A table that only filters the rows gives the result no column.
            only_filters = key.endswith(("_clause", "_list", "condition"))
            only_filters |= key == "right" and node.get("join_type") in ("SEMI", "ANTI")
            if key != "cte_map":
                yield from _sources_in(relation, child, named, set() if only_filters else starred)


def _literal_paths(argument: Any) -> list[str]:
    """Empty if they are computed, as by ``folder || '*.parquet'``, whose parts name other files."""
    steps = {*_values_in(argument, "class"), *_values_in(argument, "function_name")}
    is_literal = steps <= {"CONSTANT", "FUNCTION", "list_value"}
    return list(_values_in(argument, "text")) if is_literal else []


def _unifies(option: Any) -> bool:
    """The option may be written with ``:=`` or with ``=``."""
    names = [option.get("name"), *next(_values_in(option, "column_names"), [])]
    names = [str(name).lower() for name in names]
    is_off = any(text.lower() in ("false", "f", "0") for text in _values_in(option, "text"))
    return "schema" in names or ("union_by_name" in names and not is_off)


def _left_by(relation: Any, files: Iterable[str], condition: str) -> list[str]:
    """The plan strings its conditions on partitions together, with nothing between them."""
    scan = f"read_parquet([{', '.join(map(_quoted, files))}])"
    query = f"SELECT DISTINCT filename FROM {scan} WHERE {condition.replace(')(', ') AND (')}"
    return [file for (file,) in _ask(relation, query)]


def _parsed(relation: Any, sql: str) -> Any:
    ((tree,),) = _ask(relation, f"SELECT json_serialize_sql({_quoted(sql)})")
    return json.loads(tree)


def _ask(relation: Any, sql: str) -> Any:
    """On the relation's own connection, which it shows in no other way."""
    return relation.query("featwalk_table", sql).fetchall()


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _values_in(tree: Any, key: str) -> Iterator[Any]:
    """Those under this key, at any depth."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _values_in(child, key)


def dask_scans(frame: Any) -> Iterator[Scan]:
    """Dask lists Parquet files with Arrow, so remote ones are known too."""
    from pyarrow.dataset import FileSystemDataset

    def reads_in(query: Any) -> list[Any]:
        return [step for step in query.walk() if type(step).__name__.startswith("ReadParquet")]

    pruned = reads_in(frame.expr.simplify())
    taken_whole = _taken_whole(frame.expr)
    for step in reads_in(frame.expr):
        info = step._dataset_info
        if (dataset := info.get("ds")) is None:  # With filesystem="arrow".
            fragments = [each.fragment for each in info["fragments"]]
            dataset = FileSystemDataset(fragments, info["schema"], fragments[0].format, step.fs)
        read = {name for each in pruned if each.path == step.path for name in each.columns}
        is_unified = "schema" in {*step.kwargs, *step.kwargs.get("dataset", ())}
        takes_all = step._name in taken_whole and step.operand("columns") is None
        yield Scan(
            dataset.files,
            dataset.format,
            dataset.filesystem,
            compared=() if is_unified else read,
            compares_all=takes_all and not is_unified,
            how_to_unify="give read_parquet the columns in which they agree",
            unfiltered=partial(_passing, dataset, step.filters) if step.filters else None,
        )


def _taken_whole(query: Any) -> set[str]:
    """The names of the steps from which even a column that the user has not named would come."""
    names, steps = set(), [query]
    while steps:
        step = steps.pop()
        kind = type(step).__name__
        if step._name not in names and step.ndim == 2:
            names.add(step._name)
            steps += [
                source
                for source in step.dependencies()
                if kind in ("Drop", "RenameFrame", "SetIndex")
                or (kind != "Projection" and {*source.columns} <= {*step.columns})
            ]
    return names


def _passing(dataset: Any, filters: Any) -> list[str]:
    from pyarrow.parquet import filters_to_expression

    return [fragment.path for fragment in dataset.get_fragments(filters_to_expression(filters))]


def spark_scans(frame: Any) -> Iterator[Scan]:
    """As for Arrow. Spark lists the files of all its scans as one, so they must share a folder."""
    from pyarrow.parquet import read_schema

    files = sorted(unquote(file.removeprefix("file:")) for file in frame.inputFiles())
    if len({re.split(r"/[^/]*=|/[^/]*$", file)[0] for file in files}) != 1:
        return
    scan = _local_scan(files)
    if scan.files and scan.format and Path(scan.files[0]).stat().st_size:
        first = read_schema(scan.files[0]).names
        partitions = _hive_keys(scan.files[0])
        if [name for name in frame.columns if name not in partitions] == first:
            how = "select the columns in another order"
            scan = replace(scan, compared=first, compares_all=True, how_to_unify=how)
    yield scan
