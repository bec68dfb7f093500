"""Is a limit on correlation or VIF better inside the search than as a filter before it?

Each method chooses on three quarters of a table's rows, under the same limit. A model of the
objective's kind is then scored on the other quarter. ``--tune`` uses the contest's tuning half.
"""

import warnings

import numpy as np
import pandas as pd
from common import flag_parser, load_table, remembered
from contest.judges import measure
from contest.tables import HALVES, load_split, n_splits
from publish import store_table

from featwalk import SubsetSelector

LIMITS = {"max_correlation": 0.7, "max_vif": 5}
JUDGES = {"linear": "linear", "boosting": "lightgbm"}
# The objective, the limit, and the most splits of a table.
CASES = [
    ("linear", "max_correlation", 3),
    ("linear", "max_vif", 3),
    ("boosting", "max_correlation", 1),
]
MAX_ROWS = 12_000
MAX_COLUMNS = 400  # The usual filter for VIF inverts a matrix for each column that it drops.
MAX_BOOSTING_FIT_SECONDS = 0.5


def by_order(correlations, relevance, limit):
    """Keep the earlier column of each pair, as most correlation filters do."""
    return _greedily(correlations, np.arange(len(relevance)), limit)


def by_relevance(correlations, relevance, limit):
    """Keep the column that is more correlated with the target."""
    return _greedily(correlations, np.argsort(-relevance, kind="stable"), limit)


def _greedily(correlations, order, limit):
    kept = []
    for column in order:
        if limit == "max_correlation":
            fits = (np.abs(correlations[column, kept]) <= LIMITS[limit]).all()
        else:
            fits = _vifs(correlations, [*kept, column]).max() <= LIMITS[limit]
        if fits:
            kept.append(column)
    return kept


def by_largest_vif(correlations, relevance, limit):
    """Drop the column of largest VIF until all are within the limit, as textbooks advise."""
    kept = list(range(len(relevance)))
    while (vifs := _vifs(correlations, kept)).max() > LIMITS[limit]:
        kept.pop(vifs.argmax())
    return kept


def _vifs(correlations, columns):
    """The ridge is for columns that are sums of others."""
    return np.diag(
        np.linalg.inv(correlations[np.ix_(columns, columns)] + 1e-9 * np.eye(len(columns)))
    )


FILTERS = {
    "max_correlation": {"usual": by_order, "by target": by_relevance},
    "max_vif": {"usual": by_largest_vif, "by target": by_relevance},
}


def filtered_out(split, limit, method):
    """The names of the columns that a filter drops."""
    numbers = split.X_train.select_dtypes("number").loc[:, lambda X: X.std() > 0]
    filled = numbers.fillna(numbers.mean())
    is_pairwise = limit == "max_correlation" and numbers.isna().any(axis=None)
    correlations = numbers.corr().fillna(0).to_numpy() if is_pairwise else np.corrcoef(filled.T)
    y = split.y_train
    targets = y[:, None] if split.is_regression else pd.get_dummies(y).to_numpy(float)
    products = ((filled - filled.mean()) / filled.std()).to_numpy().T @ targets
    relevance = np.sum(products**2 / np.sum(targets**2, axis=0), axis=1)
    kept = FILTERS[limit][method](correlations, relevance, limit)
    return numbers.columns.delete(kept).tolist()


def run(flags, table, number, objective, limit, method):
    """The loss on the test rows, and the number of columns kept."""
    split = load_split(flags.data, table, number)
    if method == "search":
        settings = {limit: LIMITS[limit]}
    else:
        settings = {"exclude": filtered_out(split, limit, method)}
    task = "regression" if split.is_regression else "classification"
    selector = SubsetSelector(objective, task=task, random_state=number, **settings)
    with warnings.catch_warnings(action="ignore"):
        kept = selector.fit(split.X_train, split.y_train).get_support(indices=True)
    return {"loss": measure(JUDGES[objective], split, kept)["loss"], "size": len(kept)}


def tables_of(flags, objective, limit):
    """Those of the half that are small enough, and on which the limit bars some column."""
    for table, fit_seconds in HALVES["tuning" if flags.tune else "held-out"].items():
        n_rows, n_columns = load_table(flags.data, table)[0].shape
        is_slow = objective == "boosting" and fit_seconds > MAX_BOOSTING_FIT_SECONDS
        is_small = n_rows <= MAX_ROWS and n_columns <= MAX_COLUMNS and not is_slow
        if is_small and filtered_out(load_split(flags.data, table, 0), limit, "usual"):
            yield table


def row_of(flags, objective, limit, most_splits):
    """Geometric means over each table's splits, and then over the tables."""
    logs = []  # (table, method, loss and size)
    for table in tables_of(flags, objective, limit):
        runs = [
            [
                list(remembered(flags, run, table, number, objective, limit, method).values())
                for method in ("search", *FILTERS[limit])
            ]
            for number in range(min(n_splits(table), most_splits))
        ]
        logs.append(np.log(runs).mean(axis=0))
        print(objective, limit, table, np.exp(logs[-1].T).round(4).tolist(), flush=True)
    losses, sizes = np.transpose(logs)
    cells = [f"`{limit}={LIMITS[limit]}`", objective, len(logs)]
    for filtered in losses[1:]:
        changes = losses[0] - filtered
        error = changes.std(ddof=1) / np.sqrt(len(changes))
        cells += [f"{np.expm1(changes.mean()):+.1%} ± {error:.1%}", np.sum(changes < -1e-9)]
    return [*cells, " / ".join(f"{size:.0f}" for size in np.exp(sizes.mean(axis=1)))]


def main():
    parser = flag_parser(__doc__)
    parser.add_argument(
        "--tune", action="store_true", help="use the tuning half, and store nothing"
    )
    flags = parser.parse_args()
    header = ["limit", "model", "tables", "loss against the usual filter", "tables won"]
    header += [
        "loss against the filter by target",
        "tables won",
        "columns: search / usual / by target",
    ]
    rows = [row_of(flags, *case) for case in CASES]
    store_table(flags, "limits", header, rows, is_complete=not flags.tune)


if __name__ == "__main__":
    main()
