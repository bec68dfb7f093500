"""Write a fitted set of features as one SQL query, in DuckDB's dialect.

The query has three levels: the inputs, with their types settled; the formulas, with a join for
each lookup table; and the outputs under their names. The user's names and categories appear only
as quoted identifiers and string literals.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from featwalk._utils.checks import InputError, listing
from featwalk.construction._expressions import (
    DATE_PARTS,
    HISTORY,
    LEAVES,
    LOOKUPS,
    SECONDS_PER_DAY,
    Expression,
)
from featwalk.construction._features import FeatureSet
from featwalk.construction._formulas import MAX_VALUE
from featwalk.construction._spellings import ZERO_DECIMALS, bare, spellings_of

# {0} and {1} are the arguments, and {value} the constant. GREATEST and LEAST would skip a NULL.
TEMPLATES = {
    "constant": "{value}",
    "null_if": "NULLIF({0}, {value})",
    "sum": "({0} + {1})",
    "difference": "({0} - {1})",
    "product": "({0} * {1})",
    "ratio": "({0} / NULLIF({1}, 0))",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "log1p": "CASE WHEN {0} > -1 THEN ln(1 + {0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    "square": "power({0}, 2)",
    "abs": "abs({0})",
    "hinge": "CASE WHEN {0} < 0 THEN 0 ELSE {0} END",
    "greater": "CAST({0} > {value} AS DOUBLE)",
    "clip": "CASE WHEN {0} < {value[0]} THEN {value[0]} WHEN {0} > {value[1]} THEN {value[1]} "
    "ELSE {0} END",
    "fill": f"CASE WHEN abs({{0}}) <= {MAX_VALUE!r} THEN {{0}} ELSE {{value}} END",
    "is_missing": "CAST({0} IS NULL AS DOUBLE)",
    "days": f"(({{0}} - {{1}}) / {SECONDS_PER_DAY})",
}
DATE_FIELDS = {"weekday": "isodow", "day_of_year": "doy"}  # The other parts have SQL's names.
WINDOW_FUNCTIONS = {"rolling_mean": "avg", "rolling_std": "stddev_pop"}
_ENDS_IN_A_ZONE = r"':[0-9.]+ ?(Z|[-+][0-9:]+)$'"


def to_sql(
    features: FeatureSet,
    table: str | Sequence[str],
    *,
    keep: Sequence[str] = (),
    order_by: str | None = None,
    missing_texts: Sequence[str] | None = None,
) -> str:
    """The columns ``keep`` and then the outputs, for each row of ``table``.

    With ``missing_texts``, in lower case, categories are read as the commands read them: without
    extra spaces, and with those spellings for a missing value.
    """
    parts = table.split(".") if isinstance(table, str) else table
    copied = list(dict.fromkeys([*([keep] if isinstance(keep, str) else keep), *features.columns]))
    _refuse_namesakes([*copied, *features.needed])
    if clashes := [name for name in copied if name in features.features]:
        raise InputError(f"keep names {listing(clashes)}, which a new feature is called too.")
    query = _Query(features, features.order.time or order_by, missing_texts)
    columns = {query.copy(name): name for name in copied}
    formulas = {f"feature_{n}": query.of(each) for n, each in enumerate(features.features.values())}
    outputs = [f"{alias} AS {_identifier(name)}" for alias, name in columns.items()]
    outputs += [
        f"CASE WHEN abs({alias}) <= {MAX_VALUE!r} THEN {alias} END AS {_identifier(name)}"
        for alias, name in zip(formulas, features.features, strict=True)
    ]
    inputs = [f"{sql} AS {alias}" for sql, alias in query.inputs.items()]
    source = f"{'.'.join(map(_identifier, parts))} AS source"
    computed = [*columns, *(f"{sql} AS {alias}" for alias, sql in formulas.items())]
    joined = "\n  ".join([f"(\n{_select(inputs, source, 4)}\n  ) AS inputs", *query.joins])
    return _select(outputs, f"(\n{_select(computed, joined, 2)}\n) AS formulas", 0) + "\n"


class _Query:
    """Translates expressions, and collects the inputs and the joins that they need."""

    def __init__(
        self, features: FeatureSet, time: str | None, missing_texts: Sequence[str] | None
    ) -> None:
        self._features = features
        self._time = time
        self._missing_texts = missing_texts
        self._looked_up: dict[Expression, str] = {}
        self.inputs: dict[str, str] = {}  # The alias of each, by its SQL.
        self.joins: list[str] = []

    def copy(self, name: str) -> str:
        return self._input("column", f"source.{_identifier(name)}")

    def of(self, expression: Expression) -> str:
        """Always a DOUBLE, so that no division is one of integers."""
        op, _, value = expression
        if op in LEAVES:
            return self._leaf(op, value)
        if op in LOOKUPS:
            if expression not in self._looked_up:
                self._looked_up[expression] = self._lookup(expression)
            return self._looked_up[expression]
        args = [self.of(arg) for arg in expression.args]
        if op in HISTORY:
            return self._window(op, args[0], value)
        if op in DATE_PARTS:
            moment = f"make_timestamp(CAST(floor({args[0]}) AS BIGINT) * 1000000)"
            return f"CAST(EXTRACT({DATE_FIELDS.get(op, op)} FROM {moment}) AS DOUBLE)"
        constant = [*map(_literal, value)] if isinstance(value, tuple) else _literal(value)
        return TEMPLATES[op].format(*args, value=constant)

    def _input(self, kind: str, sql: str) -> str:
        return self.inputs.setdefault(sql, f"{kind}_{len(self.inputs)}")

    def _leaf(self, op: str, name: str) -> str:
        column = f"source.{_identifier(name)}"
        if op == "number":
            column = _seconds(column, name) if name in self._features.durations else column
            return self._input(op, f"NULLIF(CAST({column} AS DOUBLE), CAST('NaN' AS DOUBLE))")
        # Either cast alone would depend on the session's time zone, for some types of column.
        has_zone = (
            f"typeof({column}) = 'TIMESTAMP WITH TIME ZONE' OR typeof({column}) = 'VARCHAR' AND "
            f"regexp_matches(CAST({column} AS VARCHAR), {_ENDS_IN_A_ZONE})"
        )
        return self._input(
            op,
            f"CASE WHEN {has_zone} THEN epoch(CAST({column} AS TIMESTAMPTZ)) "
            f"ELSE epoch(CAST({column} AS TIMESTAMP)) END",
        )

    def _text(self, name: str, categories: set[str]) -> tuple[str, dict[str, str]]:
        """The column as a key, with only the steps that these categories call for.

        With it come the keys of the categories that it spells otherwise.
        """
        text = f"CAST(source.{_identifier(name)} AS VARCHAR)"
        if not all(each.isascii() for each in categories):
            text = f"nfc_normalize({text})"
        if self._missing_texts is not None:
            text = rf"trim(regexp_replace({text}, '[\s\p{{Z}}]+', ' ', 'g'))"
            missing = ", ".join(map(_literal, self._missing_texts))
            text = f"CASE WHEN lower({text}) NOT IN ({missing}) THEN {text} END"
        if spellings := spellings_of(categories):
            text = f"NULLIF(regexp_replace(lower({text}), '{ZERO_DECIMALS}', ''), 'nan')"
        key = self._input("text", text)
        if synonyms := [
            f"WHEN {_literal(word)} THEN {_literal(bare(category))}"
            for word, category in spellings.items()
            if word != bare(category)
        ]:
            key = f"CASE {key} {' '.join(synonyms)} ELSE {key} END"
        return key, {category: bare(category) for category in spellings.values()}

    def _lookup(self, expression: Expression) -> str:
        table, default = self._features.lookups[expression]
        if not table:
            return _literal(default)
        name = f"lookup_{len(self.joins)}"
        matches, key_columns = [], []
        for place, key in enumerate(expression.args):
            cells = [keys[place] for keys in table]
            if key.op == "text":
                own, respelled = self._text(key.value, set(cells) - {None})
                cells = [respelled.get(cell, cell) for cell in cells]
            else:
                own = self.of(key)
            matches.append(f"{own} IS NOT DISTINCT FROM {name}.key_{place}")
            key_columns.append(cells)
        entries = zip(*key_columns, table.values(), strict=True)
        rows = (", ".join(map(_literal, entry)) for entry in entries)
        values = ",\n".join(f"    ({row})" for row in rows)
        header = "".join(f"key_{place}, " for place in range(len(matches)))
        self.joins.append(
            f"LEFT JOIN (VALUES\n{values}\n  ) AS {name}({header}value) ON {' AND '.join(matches)}"
        )
        return f"COALESCE({name}.value, {_literal(default)})"

    def _window(self, op: str, values: str, n_rows: int) -> str:
        if self._time is None:
            raise InputError(
                "Some features look back over earlier rows, and in SQL rows have no order. Name "
                "the column that orders them with order_by, or on the command line with --time."
            )
        unit = self._features.order.unit
        series = "" if unit is None else f"PARTITION BY {self.copy(unit)} "
        series += f"ORDER BY {self.copy(self._time)}"
        if op == "lag":
            return f"lag({values}, {n_rows:d}) OVER ({series})"
        over = f"OVER ({series} ROWS BETWEEN {n_rows - 1:d} PRECEDING AND CURRENT ROW)"
        summary = f"{WINDOW_FUNCTIONS[op]}({values}) {over}"
        return f"CASE WHEN count({values}) {over} = {n_rows:d} THEN {summary} END"


def _seconds(column: str, name: str) -> str:
    """A duration. Integers are refused: from Parquet it comes as a count of some unknown unit."""
    refusal = f"{name} held durations. Give it as an INTERVAL, or in seconds as a DOUBLE."
    text = f"CAST({column} AS VARCHAR)"  # So that each branch is valid for any type of column.
    return (
        f"CASE WHEN typeof({column}) IN ('INTERVAL', 'TIME') THEN epoch(CAST({text} AS INTERVAL)) "
        f"WHEN typeof({column}) IN ('DOUBLE', 'FLOAT') THEN CAST({text} AS DOUBLE) "
        f"WHEN {column} IS NOT NULL THEN error({_literal(refusal)}) END"
    )


def _select(columns: Iterable[str], source: str, indent: int) -> str:
    """Indented as it is put together, since a name or a category may hold a line break."""
    margin = " " * indent
    listed = ",\n".join(f"{margin}  {column}" for column in columns)
    return f"{margin}SELECT\n{listed}\n{margin}FROM {source}"


def _identifier(name: str) -> str:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"SQL has no way to write the name {name!r}. Give it another.")
    return '"' + name.replace('"', '""') + '"'


def _literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        # A backslash would escape the closing quote in some other dialects.
        text = value.replace("'", "''")
        return "'" + re.sub(r"[\\\x00-\x1f]", lambda c: f"' || chr({ord(c[0])}) || '", text) + "'"
    digits = repr(float(value))
    digits += "" if "e" in digits else "e0"  # Without an exponent it would be a DECIMAL.
    return f"({digits})" if digits.startswith("-") else digits


def _refuse_namesakes(names: list[str]) -> None:
    """DuckDB ignores the case of ASCII letters even within quotes, and would read one for both."""
    first: dict[bytes, str] = {}
    for name in names:
        if (other := first.setdefault(_identifier(name).encode().lower(), name)) != name:
            raise InputError(f"In SQL, {other!r} and {name!r} are one column. Rename one of them.")
