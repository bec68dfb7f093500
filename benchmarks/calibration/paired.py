"""Whether the paired interval of assess holds the selection's real difference from all columns.

Each table has 20 correlated columns whose effects fade to nothing, so that the folds disagree on
how many to keep. The real difference is that of the two lists on fresh rows, with the model fitted
to the whole table.
"""

import warnings

import numpy as np
from common import remembered
from publish import store_table

from featwalk import SubsetSelector, assess, score_subsets

N_COLUMNS, N_FRESH = 20, 10_000
CORRELATION = 0.5  # Of neighbouring columns.
FADING = 0.6  # Each effect is this share of the one before.
MSE, AUC = "neg_mean_squared_error", "roc_auc"
# The model, the metric, the number of rows, the tolerance, and the number of tables.
CASES = [
    ("linear", MSE, 150, None, 30),
    ("linear", MSE, 2000, None, 30),
    ("linear", AUC, 300, None, 30),
    ("linear", AUC, 2000, 0.01, 15),
    ("forest", MSE, 200, None, 15),
]


def simulate(rng, n_rows, metric):
    places = np.arange(N_COLUMNS)
    covariance = CORRELATION ** np.abs(places - places[:, None])
    X = rng.multivariate_normal(np.zeros(N_COLUMNS), covariance, n_rows)
    y = X @ rng.permutation(FADING**places) + rng.normal(size=n_rows)
    return X, y if metric == MSE else y > 0


def paired_run(flags, model, metric, n_rows, tolerance, seed):
    """The estimate, its interval, the width of the score's own interval, and the truth."""
    X, y = simulate(np.random.default_rng([seed, n_rows]), n_rows + N_FRESH, metric)
    selector = SubsetSelector(model, scoring=metric, tolerance=tolerance)
    on_fresh_rows = [(np.arange(n_rows), np.arange(n_rows, len(X)))]
    with warnings.catch_warnings(action="ignore"):
        found = assess(selector, X[:n_rows], y[:n_rows], evidence=False, random_state=seed)
        lists = [found.support, np.ones(N_COLUMNS, bool)]
        own, of_all = score_subsets(
            X, y, lists, objective=model, scoring=metric, cv=on_fresh_rows, random_state=seed
        )
    return [found.difference, *found.difference_interval, np.ptp(found.interval), own - of_all]


def report(flags):
    rows = []
    for *case, n_tables in CASES:
        runs = [remembered(flags, paired_run, *case, seed) for seed in range(n_tables)]
        estimate, low, high, unpaired_width, real = np.transpose(runs)
        model, metric, n_rows, tolerance = case
        rows.append(
            [
                model + (f", `tolerance={tolerance}`" if tolerance else ""),
                "MSE" if metric == MSE else "AUC",
                n_rows,
                n_tables,
                f"{np.mean((low <= real) & (real <= high)):.0%}",
                f"{np.mean(high - low) / unpaired_width.mean():.2f}",
                f"{estimate.mean():+.4f}",
                f"{real.mean():+.4f}",
            ]
        )
    header = ["model", "metric", "rows", "data sets", "coverage", "relative width"]
    store_table(flags, "assess-paired", [*header, "mean estimate", "mean real difference"], rows)
