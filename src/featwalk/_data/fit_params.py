"""The extra arguments of a fit, eval sets among them, which go to the user's model or scorer."""

from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from featwalk._data.table import Table, read_table
from featwalk._data.vectors import number_groups, read_vector
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError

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


# How the rankers of LightGBM, XGBoost and CatBoost are told of their queries.
QUERY_SIZES = "group"
QUERY_OF_ROW = ("qid", "group_id")

# These have nothing to do with the rows, even where their length is that of the table.
NEVER_BY_ROW = frozenset(
    {
        "callbacks",
        "cat_features",
        "categorical_feature",
        "classes",
        "coef_init",
        "embedding_features",
        "feature_name",
        "feature_weights",
        "text_features",
        *EVAL_PARAMETERS,
    }
)

_CONTINUES_A_MODEL = "continues a model that was fitted on other columns"
_REFUSED = {
    "init_model": _CONTINUES_A_MODEL,
    "xgb_model": _CONTINUES_A_MODEL,
    "pairs": "links rows that a fold would part",
    "graph": "links rows that a fold would part",
}


@dataclass(frozen=True)
class FitParams:
    """Keys are as the user wrote them, with the prefix of any pipeline step."""

    by_row: dict[str, Any] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)
    queries: Floats | None = None  # Each row's query, numbered from 0, if a parameter told it.

    def __bool__(self) -> bool:
        return bool(self.by_row or self.others) or self.queries is not None

    def take(self, rows: Indices) -> "FitParams":
        """The parameters for a fit on these rows."""
        return replace(
            self,
            by_row={key: _safe_indexing(values, rows) for key, values in self.by_row.items()},
            queries=None if self.queries is None else self.queries[rows],
        )

    def as_arguments(self) -> dict[str, Any]:
        """All but the queries, which each ranker takes in a form of its own."""
        return {**self.by_row, **self.others}


def bare_name(key: str) -> str:
    """A parameter's name without the prefixes of the steps that lead to it."""
    return key.rpartition("__")[2]


def metadata_requests(consumer: Any, method: str) -> dict[str, Any]:
    """What ``set_fit_request`` or ``set_score_request`` said of each argument of the method.

    It is empty unless metadata routing is on, and for a pipeline or another router.
    """
    if not get_config()["enable_metadata_routing"]:
        return {}
    routing = get_routing_for_object(consumer)
    return dict(getattr(routing, method).requests) if isinstance(routing, MetadataRequest) else {}


def requested_by(consumer: Any, method: str) -> dict[str, str]:
    """For each argument that the method requests, the key under which the user passes it."""
    return {
        name: alias if isinstance(alias, str) else name
        for name, alias in metadata_requests(consumer, method).items()
        if alias is True or (isinstance(alias, str) and alias.isidentifier())
    }


def read_fit_params(given: dict[str, Any], table: Table) -> FitParams:
    """Sort the parameters by whether they follow the rows, and check the eval sets."""
    by_row = {}
    others: dict[str, Any] = {}
    queries = None
    for key, value in given.items():
        name = bare_name(key)
        if value is None:
            others[key] = value
        elif name in _REFUSED:
            raise InputError(f"The fit parameter {key!r} {_REFUSED[name]}. Leave it out.")
        elif name == QUERY_SIZES and np.size(value) != table.n_rows:
            queries = _queries_of_sizes(value, key, table.n_rows)
        elif name in QUERY_OF_ROW:
            queries = number_groups(read_vector(value, key, table.n_rows).values)
        elif is_by_row(name, value, table.n_rows):
            by_row[key] = _indexable(value)
        else:
            others[key] = value
    return FitParams(by_row, separate_eval_sets(others, table), queries)


def is_by_row(name: str, value: Any, n_rows: int) -> bool:
    """As in scikit-learn, a parameter that is as long as the table has a value for each row."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return name not in NEVER_BY_ROW and tuple(shape[:1]) == (n_rows,)


def _indexable(values: Any) -> Any:
    if sparse.issparse(values):
        return values.tocsr()
    if isinstance(values, list | tuple) or nw.dependencies.is_into_dataframe(values):
        return values
    return np.asarray(values)


def _queries_of_sizes(sizes: Any, key: str, n_rows: int) -> Floats:
    counts: NDArray[Any] = np.ravel(sizes)
    is_whole = counts.dtype.kind in "iuf" and (counts >= 0).all() and not (counts % 1).any()
    if not is_whole or counts.sum() != n_rows:
        raise InputError(
            f"The fit parameter {key!r} must hold the size of each query, and these must sum to "
            f"the {n_rows:,} rows. Or pass each row's query as groups."
        )
    return np.repeat(np.arange(len(counts), dtype=float), counts.astype(int))
