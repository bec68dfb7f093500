"""Eval sets: the rows on which a model decides when to stop. They must never score it too."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Indices
from featwalk._core.checks import InputError
from featwalk._core.table import Table, read_table

# The three ways to pass them: the boosters' list of pairs, LightGBM's two tuples, and the one
# table of scikit-learn's histogram boosters.
EVAL_SET = "eval_set"
EVAL_X = "eval_X"
X_VAL = "X_val"
TARGET_PARAMETER = {EVAL_X: "eval_y", X_VAL: "y_val"}

# Each of these is a list with an entry for each eval set.
LISTS_BY_SET = (
    "base_margin_eval_set",
    "eval_class_weight",
    "eval_group",
    "eval_init_score",
    "eval_names",
    "eval_qid",
    "eval_sample_weight",
    "sample_weight_eval_set",
)
EVAL_PARAMETERS = (EVAL_SET, EVAL_X, "eval_y", X_VAL, "y_val", "sample_weight_val", *LISTS_BY_SET)

# Rows are compared on at most this many columns. Too few can only make a separate set look shared,
# and rows are then held out in its place.
MAX_COMPARED_COLUMNS = 64
_HASH_FACTOR = np.uint64(1_099_511_628_211)  # The 64-bit prime of the FNV hash.


@dataclass(frozen=True)
class EvalSets:
    """The user's eval sets that share no row with X. With none, training rows are held out."""

    spelling: str  # The parameter by which the model takes them.
    pairs: list[tuple[Any, Any]]  # (X, y), with all of the table's columns.
    extras: dict[str, Any]  # Their weights, names and the like, by bare name.


def separate_eval_sets(parameters: dict[str, Any], table: Table) -> dict[str, Any]:
    """Gather each model's eval parameters into one `EvalSets`, under the key of its tables."""
    parameters = dict(parameters)
    for key in list(parameters):
        spelling = key.rpartition("__")[2]
        value = parameters.get(key)
        if spelling not in (EVAL_SET, EVAL_X, X_VAL) or value is None:
            continue
        if isinstance(value, EvalSets):  # A subclass's fit has passed it on.
            continue
        prefix = key.removesuffix(spelling)
        given = {name: parameters.pop(prefix + name, None) for name in EVAL_PARAMETERS}
        given = {name: value for name, value in given.items() if value is not None}
        parameters[key] = _gather(spelling, given, table, is_in_pipeline=bool(prefix))
    return parameters


def _gather(spelling: str, given: dict[str, Any], table: Table, is_in_pipeline: bool) -> EvalSets:
    pairs = _pop_pairs(spelling, given)
    kept = []
    for place, pair in enumerate(pairs):
        if not isinstance(pair, list | tuple):  # CatBoost's Pool, whose columns cannot be cut.
            continue
        if len(pair) != 2:
            raise InputError(f"{spelling} must be a list of (X, y) pairs.")
        X = _in_order_of(table, pair[0])
        other = read_table(X)
        if other.n_columns != table.n_columns:
            if is_in_pipeline:  # It is the output of the earlier steps.
                continue
            raise InputError(
                f"{spelling} has {other.n_columns:,} columns, but X has {table.n_columns:,}. "
                "Give it all of X's columns: they are cut to each subset."
            )
        if not _share_rows(table, other):
            pairs[place] = (other.source, pair[1])
            kept.append(place)
    for name in given.keys() & LISTS_BY_SET:
        given[name] = [given[name][place] for place in kept]
    return EvalSets(spelling, [pairs[place] for place in kept], given if kept else {})


def _pop_pairs(spelling: str, given: dict[str, Any]) -> list[Any]:
    value = given.pop(spelling)
    if spelling == EVAL_SET:
        is_one_pair = isinstance(value, tuple) and len(value) and hasattr(value[0], "shape")
        return [value] if is_one_pair or not isinstance(value, list | tuple) else list(value)
    targets = given.pop(TARGET_PARAMETER[spelling], None)
    if targets is None:
        raise InputError(f"{spelling} was given without {TARGET_PARAMETER[spelling]}.")
    if isinstance(value, tuple):
        return list(zip(value, targets, strict=True))
    return [(value, targets)]


def _in_order_of(table: Table, X: Any) -> Any:
    """A frame that has the table's columns in another order, put in the table's."""
    if table.names is None or not nw.dependencies.is_into_dataframe(X):
        return X
    frame = nw.from_native(X, eager_only=True)
    place_of = {name: place for place, name in enumerate(frame.columns)}
    if place_of.keys() != set(table.names):
        return X
    return frame[:, [place_of[name] for name in table.names]].to_native()


def _share_rows(table: Table, other: Table) -> bool:
    """Only numbers are compared, since each table codes its categories in its own way."""
    columns = np.flatnonzero(table.quantities() & other.quantities())
    columns = columns[:: len(columns) // MAX_COMPARED_COLUMNS + 1]
    return bool(np.isin(_row_hashes(other, columns), _row_hashes(table, columns)).any())


def _row_hashes(table: Table, columns: Indices) -> NDArray[np.uint64]:
    hashes = np.zeros(table.n_rows, np.uint64)
    for index in columns:
        with np.errstate(over="ignore"):  # In single precision, as one of the two may be.
            values = table.column(index).astype(np.float32)
        values = np.nan_to_num(values, nan=np.inf) + np.float32(0)  # One NaN, and one zero.
        hashes = (hashes ^ values.view(np.uint32)) * _HASH_FACTOR
    return hashes
