"""A fitted set of features: how it is computed on new rows, and stored as plain data."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table, read_table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, listing
from featwalk.construction._expressions import (
    DATE_PARTS,
    HISTORY,
    LEAVES,
    LOOKUPS,
    Expression,
    as_text,
)
from featwalk.construction._formulas import FUNCTIONS, PAIRS
from featwalk.construction._history import warn_of_short_history
from featwalk.construction._text_numbers import decimal_marks_of, with_numbers_parsed
from featwalk.construction._transformer import extended_table
from featwalk.construction._values import Evaluator, Fitted, Learning, Lookup, Order

FORMAT = 1  # Raise it if data of the old format could be misread.
MAX_DEPTH = 50  # Of a stored expression. A search builds none half as deep.


@dataclass(frozen=True)
class FeatureSet:
    """The outputs of a search. Fitted searches pickle it, so its fields must stay."""

    columns: list[str]  # The raw ones that are kept. They come first.
    features: dict[str, Expression]  # The new ones, by name.
    lookups: dict[Expression, Lookup] = field(default_factory=dict)
    order: Order = Order()  # noqa: RUF009
    short_share: float = 0.0  # Of the fitted rows, those that had too few before them.
    durations: tuple[str, ...] = ()  # The columns that formulas read as seconds.
    decimal_marks: tuple[tuple[str, str], ...] = ()  # Of the columns whose numbers were text.

    @classmethod
    def learned(cls, columns: list[str], expressions: list[Expression], source: Learning) -> Self:
        """Name the expressions, and learn their lookups from all the training rows."""
        clipped = [each for each in expressions if _clips_a_row(each, source)]
        names = feature_names(expressions, source.table.column_names().tolist(), clipped)
        features = cls(columns, dict(zip(names, expressions, strict=True)))
        lookups = {node: source.lookup(node) for node in features._nodes(LOOKUPS)}
        durations = source.table.column_names()[source.table.came_from(Origin.DURATION)].tolist()
        numbers = [leaf.value for leaf in features._nodes(("number",))]
        features = replace(
            features,
            lookups=lookups,
            durations=tuple(name for name in numbers if name in durations),
            decimal_marks=tuple(decimal_marks_of(source.table, numbers).items()),
        )
        if not features.n_earlier_rows:
            return features
        short_share = float(np.mean(source.panel.n_earlier < features.n_earlier_rows))
        return replace(features, order=source.order, short_share=short_share)

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.features]

    @property
    def inputs(self) -> dict[str, list[str]]:
        """The raw columns that each output needs."""
        inputs = {name: [name] for name in self.columns}
        for name, expression in self.features.items():
            order = self.order if expression.uses(HISTORY) else ()
            needed = [*expression.columns(), *(each for each in order if each is not None)]
            inputs[name] = list(dict.fromkeys(needed))
        return inputs

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.inputs.values() for name in names))

    @property
    def text_columns(self) -> list[str]:
        """Those whose cells are looked up by their spelling, and so must not be read as numbers."""
        return [leaf.value for leaf in self._nodes(("text",))]

    @property
    def uses_target(self) -> bool:
        return bool(self._nodes(("target_mean",)))

    @property
    def n_earlier_rows(self) -> int:
        """The history that a row needs for all its features."""
        return max((node.value - (node.op != "lag") for node in self._nodes(HISTORY)), default=0)

    def _nodes(self, ops: tuple[str, ...]) -> list[Expression]:
        nodes = (node for each in self.features.values() for node in each.nodes())
        return list(dict.fromkeys(node for node in nodes if node.op in ops))

    def compute(self, X: Any, names: list[str] | None = None) -> dict[str, Floats]:
        """The new features. ``names`` are those of X's columns, if it is no frame that has them."""
        if not self.features:
            return {}
        evaluator = Fitted(self._read(X, names), self.order, self.lookups)
        if self.n_earlier_rows:
            warn_of_short_history(
                evaluator.panel,
                self.n_earlier_rows,
                self.short_share,
                has_unit=self.order.unit is not None,
                is_filled=bool(self._nodes(("fill",))),
            )
        return self.values(evaluator)

    def values(self, evaluator: Evaluator) -> dict[str, Floats]:
        return {name: evaluator.feature(each) for name, each in self.features.items()}

    def transform(self, X: Any) -> Any:
        """All the outputs, as a data frame of X's kind."""
        names = _names_of(X)
        kept = _places(self.columns, names)
        return extended_table(X, kept, list(self.compute(X, names).values()), self.names)

    def _read(self, X: Any, names: list[str] | None) -> Table:
        """Only the columns that the formulas need, each as the type that it had in fit."""
        needed = replace(self, columns=[]).needed
        places = _places(needed, _names_of(X) if names is None else names)
        if nw.dependencies.is_into_dataframe(X):
            X = nw.from_native(X, eager_only=True)[:, places].to_native()
        else:
            X = X[:, places]
        marks = dict(self.decimal_marks)
        is_text = [name in marks or name in self.text_columns for name in needed]
        # The unit may be of any type.
        types = {i: text for i, text in enumerate(is_text) if needed[i] != self.order.unit}
        table = replace(read_table(X, is_text, earlier=types), names=needed)
        return with_numbers_parsed(table, marks)

    def dataset(self, data: Dataset, train: Indices, seed: int = 0) -> Dataset:
        """The dataset of the outputs, with the lookups learned anew from the training rows."""
        rows = np.arange(data.n_rows)
        new = self.values(Learning(data.table, self.order, data, rows, train, seed))
        is_kept = np.isin(data.table.column_names(), self.columns)
        return replace(data, table=with_features(data.table, is_kept, new))

    def as_data(self) -> dict[str, Any]:
        """As lists, dicts, text and numbers, which JSON can hold."""

        def node_data(node: Expression) -> dict[str, Any]:
            data: dict[str, Any] = {"op": node.op}
            if node.args:
                data["args"] = [node_data(arg) for arg in node.args]
            if node.value is not None:
                data["value"] = _nested(node.value, list)
            if node in self.lookups:
                table, data["default"] = self.lookups[node]
                data["table"] = [[*keys, value] for keys, value in table.items()]
            return data

        return {
            "format": FORMAT,
            "columns": list(self.columns),
            "features": [{"name": n, "expression": node_data(e)} for n, e in self.features.items()],
            **self.order._asdict(),
            "short_share": self.short_share,
            "durations": list(self.durations),
            "decimal_marks": dict(self.decimal_marks),
        }

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """The inverse of `as_data`. It accepts only the known operations, and runs no code."""
        _require(isinstance(data, dict), "they are not a mapping")
        if data.get("format") != FORMAT:
            raise InputError(
                f"The stored features have format {data.get('format')!r:.20}, and this featwalk "
                f"reads format {FORMAT}. Upgrade featwalk."
            )
        columns, listed = data.get("columns"), data.get("features")
        _require(_is_list_of(columns, str) and _is_list_of(listed, dict), "a list is missing")
        names = [each.get("name") for each in listed]
        _require(_is_list_of(names, str), "a feature has no name")
        _require(len({*columns, *names}) == len(columns) + len(names) > 0, "the names clash")
        order = Order(data.get("time"), data.get("unit"))
        _require(_is_list_of([*order], str | None), "the time or the unit is no column's name")
        short_share = data.get("short_share", 0.0)
        _require(_is_number(short_share), "short_share is no number")
        durations = data.get("durations", [])
        _require(_is_list_of(durations, str), "the durations are no columns' names")
        marks = data.get("decimal_marks", {})
        is_valid = isinstance(marks, dict) and all(each in (".", ",") for each in marks.values())
        _require(is_valid, "a decimal mark is no point or comma")
        lookups: dict[Expression, Lookup] = {}
        expressions = [_read_node(each.get("expression"), lookups, 0) for each in listed]
        _require(all(each.columns() for each in expressions), "a feature reads no column")
        _require(all(each.op != "text" for each in expressions), "a feature is text")
        features = dict(zip(names, expressions, strict=True))
        return cls(
            columns, features, lookups, order, short_share, tuple(durations), tuple(marks.items())
        )


def _clips_a_row(expression: Expression, source: Learning) -> bool:
    changes = (
        source.feature(node) - source.feature(node.args[0])
        for node in expression.nodes()
        if node.op == "clip"
    )
    return any((np.abs(each[source.rows]) > 0).any() for each in changes)


def feature_names(
    expressions: Iterable[Expression],
    taken: list[str],
    clipped: Collection[Expression] = (),
    renamed: Mapping[str, str] | None = None,
) -> list[str]:
    """A name shows a clip that changes fitted rows, and ends in ``'`` if it is taken already."""
    used = set(taken)
    names = []
    for expression in expressions:
        name = as_text(expression, with_guards=False, renamed=renamed)
        name = f"clip({name})" if expression in clipped else name
        while name in used:
            name += "'"
        used.add(name)
        names.append(name)
    return names


def with_features(table: Table, is_kept: Mask, new: Mapping[str, Floats]) -> Table:
    """The table of the kept columns, followed by the new features."""
    kept = np.flatnonzero(is_kept).tolist()
    names = [*table.column_names()[kept].tolist(), *new]
    origins = table.origins or [Origin.PLAIN] * table.n_columns
    return Table(
        source=extended_table(table.source, kept, list(new.values()), names),
        numbers=[*(table.numbers[index] for index in kept), *new.values()],
        names=names,
        categorical=np.append(table.categorical[kept], np.zeros(len(new), bool)),
        n_rows=table.n_rows,
        codebooks=[*map(table.codebook, kept), *[None] * len(new)],
        origins=[*(origins[index] for index in kept), *[Origin.PLAIN] * len(new)],
        lineage=[()] * len(names),  # Or it would be guessed from the names.
    )


def _names_of(frame: Any) -> list[str]:
    return [str(name) for name in nw.from_native(frame, eager_only=True).columns]


def _places(wanted: list[str], names: list[str]) -> list[int]:
    place_of = {name: place for place, name in enumerate(names)}
    if absent := [name for name in wanted if name not in place_of]:
        raise InputError(f"The features need {listing(absent)}, which the table lacks.")
    return [place_of[name] for name in wanted]


def _nested(value: Any, kind: type) -> Any:
    """Expressions hold tuples so that they can be hashed, and JSON holds lists."""
    is_sequence = isinstance(value, list | tuple)
    return kind(_nested(each, kind) for each in value) if is_sequence else value


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(f"The stored features are damaged: {fault}. Build them again.")


def _is_list_of(items: Any, kind: Any) -> bool:
    return isinstance(items, list) and all(isinstance(each, kind) for each in items)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _are_numbers(values: Any) -> bool:
    return isinstance(values, list) and all(map(_is_number, values))


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _is_none(value: Any) -> bool:
    return value is None


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 1


# For each operation, the numbers of arguments that it may have, and a test of its value.
_SIGNATURES: dict[str, tuple[tuple[int, ...], Callable[[Any], bool]]] = {
    **dict.fromkeys(LEAVES, ((0,), lambda value: isinstance(value, str))),
    **dict.fromkeys([*PAIRS, "days"], ((2,), _is_none)),
    **dict.fromkeys([*FUNCTIONS, *DATE_PARTS, "hinge", "is_missing"], ((1,), _is_none)),
    **dict.fromkeys(["greater", "fill", "null_if"], ((1,), _is_number)),
    **dict.fromkeys(HISTORY, ((1,), _is_count)),
    "constant": ((0,), _is_number),
    "clip": ((1,), lambda value: _is_pair(value) and _are_numbers(value) and value[0] <= value[1]),
    "frequency": ((1, 2), _is_none),
    "group_mean": ((1, 2), lambda v: _is_pair(v) and isinstance(v[0], str) and _are_numbers(v[1])),
    "target_mean": ((1, 2), lambda v: _is_pair(v) and type(v[0]) is int and _is_label(v[1])),
}


def _is_label(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _read_node(data: Any, lookups: dict[Expression, Lookup], depth: int) -> Expression:
    """Check one stored node, and add its lookup table, if it has one, to ``lookups``."""
    _require(isinstance(data, dict) and depth < MAX_DEPTH, "a formula is malformed or too deep")
    op, given_args, value = data.get("op"), data.get("args", []), data.get("value")
    _require(isinstance(op, str) and op in _SIGNATURES, f"the operation {op!r:.40} is unknown")
    arities, is_valid = _SIGNATURES[op]
    has_arity = isinstance(given_args, list) and len(given_args) in arities
    _require(has_arity and is_valid(value), f"{op!r} has the wrong arguments")
    args = tuple(_read_node(arg, lookups, depth + 1) for arg in given_args)
    _require(all(_may_take(op, arg) for arg in args), f"{op!r} has an argument of the wrong type")
    node = Expression(op, args, _nested(value, tuple))
    if op in LOOKUPS:
        rows, default = data.get("table"), data.get("default")
        is_table = _is_list_of(rows, list) and all(_is_entry(row, args) for row in rows)
        _require(is_table and _is_number(default), f"the table of {op!r} is malformed")
        lookup = Lookup({tuple(row[:-1]): float(row[-1]) for row in rows}, float(default))
        _require(lookups.setdefault(node, lookup) == lookup, f"two tables of {op!r} disagree")
    return node


def _may_take(op: str, arg: Expression) -> bool:
    if op in (*DATE_PARTS, "days"):
        return arg.op == "date"
    if op in HISTORY:
        return all(node.op in ("number", "null_if") for node in arg.nodes())
    if op in LOOKUPS:
        return arg.op in ("text", "number", "null_if", *DATE_PARTS) and bool(arg.columns())
    return arg.op != "text"


def _is_entry(row: list[Any], keys: tuple[Expression, ...]) -> bool:
    if len(row) != len(keys) + 1 or not _is_number(row[-1]):
        return False
    return all(
        cell is None or (isinstance(cell, str) if key.op == "text" else _is_number(cell))
        for cell, key in zip(row, keys, strict=False)
    )
