"""The extra arguments of a fit, which go to the user's model or scorer."""

from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._core.eval_sets import EVAL_PARAMETERS, separate_eval_sets
from featwalk._core.table import Table
from featwalk._core.vectors import number_groups, read_vector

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
