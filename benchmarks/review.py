"""Does ``tolerance`` hold on fresh rows, and does ``current`` change only when it should?

Each run draws two samples from one population, or cuts a table into two random halves. With
``--tune`` it uses the seeds and tables on which the rules' constants were chosen.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import flag_parser, load_table, remembered
from publish import store_table
from sklearn.model_selection import train_test_split

from featwalk import SubsetSelector, score_subsets

N_COLUMNS = 30
N_FRESH_ROWS = 20_000
FIRST_HELD_OUT_SEEDS = {"tolerance": 1000, "current": 2000}
NEW_SIGNAL = 0.3  # A column that becomes useful gains so many deviations of the target.
MSE = None  # The default metric of a regression.
AUC = "roc_auc"


class Case(NamedTuple):
    source: str  # A table, or the simulation's effects: "fading" or "equal".
    objective: str
    scoring: str | None
    n_runs: int
    tolerance: float | str | None = None
    n_rows: int | None = None  # Of a simulation's first sample.

    @property
    def label(self):
        return f"{self.source} effects, {self.n_rows:,} rows" if self.n_rows else self.source


SIMULATED = {
    "tolerance": [
        Case("fading", "linear", MSE, 20, "2%", 500),
        Case("fading", "linear", MSE, 20, "2%", 3000),
        Case("fading", "linear", MSE, 10, "2%", 20_000),
        Case("fading", "linear", AUC, 10, 0.005, 3000),
    ],
    "current": [
        Case("equal", "linear", MSE, 10, n_rows=3000),
        Case("fading", "linear", MSE, 10, n_rows=500),
        Case("fading", "linear", MSE, 10, n_rows=3000),
    ],
}
TUNING = {
    "tolerance": [],
    "current": [Case("bank_marketing", "linear", AUC, 4), Case("credit_default", "linear", AUC, 6)],
}
HELD_OUT = {
    "tolerance": [
        Case("credit_default", "linear", AUC, 10, 0.005),
        Case("lending_club", "linear", AUC, 10, 0.01),
        Case("check_times", "linear", MSE, 10, "2%"),
        Case("credit_default", "boosting", AUC, 10, 0.005),
    ],
    "current": [
        Case("credit_default", "linear", AUC, 10),
        Case("check_times", "linear", MSE, 10),
        Case("loan_rates", "linear", MSE, 10),
        Case("lending_club", "linear", AUC, 10),
    ],
}


def simulate(case, seed, n_rows):
    """Correlated columns. Where the effects fade, no size is obviously the right one."""
    places = np.arange(N_COLUMNS)
    effects = 0.8**places * (places < 15) if case.source == "fading" else 0.7 * (places < 6)
    rng = np.random.default_rng([seed, 1])
    effects = rng.permutation(effects * rng.choice([-1, 1], N_COLUMNS))
    correlations = 0.5 ** np.abs(np.subtract.outer(places, places))
    X = rng.normal(size=(n_rows, N_COLUMNS)) @ np.linalg.cholesky(correlations).T
    y = X @ effects + 1.5 * rng.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x"), (y > 1).astype(int) if case.scoring == AUC else y


def two_samples(flags, case, seed, n_second):
    """X and y of the first sample, and those of the second."""
    if case.n_rows is None:
        X, y = load_table(flags.data, case.source)
        y = np.unique(y, return_inverse=True)[1] if case.scoring == AUC else y
        first, second = train_test_split(np.arange(len(y)), test_size=0.5, random_state=seed)
    else:
        X, y = simulate(case, seed, case.n_rows + n_second)
        first, second = np.split(np.arange(len(y)), [case.n_rows])
    return [(X.iloc[rows].reset_index(drop=True), y[rows]) for rows in (first, second)]


def select(case, seed, X, y, **settings):
    selector = SubsetSelector(
        case.objective, scoring=case.scoring, n_jobs=1, random_state=seed, **settings
    )
    return selector.fit(X, y)


def fewest_that_do(first, fresh, allowed):
    """By least squares and backward elimination, with each drop chosen on the fresh rows."""
    train, test = (np.cov(np.column_stack([X, y]), rowvar=False) for X, y in (first, fresh))

    def fresh_error(columns):
        weights = np.append(np.zeros(N_COLUMNS), -1)
        weights[columns] = np.linalg.solve(train[np.ix_(columns, columns)], train[columns, -1])
        return weights @ test @ weights

    columns = list(range(N_COLUMNS))
    limit = fresh_error(columns) + allowed
    fewest = N_COLUMNS
    while len(columns) > 1:
        columns = min(([x for x in columns if x != drop] for drop in columns), key=fresh_error)
        fewest = len(columns) if fresh_error(columns) <= limit else fewest
    return fewest


def tolerance_run(flags, number, seed):
    case = flags.cases[number]
    first, fresh = two_samples(flags, case, seed, N_FRESH_ROWS)
    selector = select(case, seed, *first, tolerance=case.tolerance)
    X, y = pd.concat([first[0], fresh[0]], ignore_index=True), np.append(first[1], fresh[1])
    offered = ~X.columns.isin(selector.data_summary_["left_out"])
    of_all, of_kept = score_subsets(
        X,
        y,
        [offered, selector.support_],
        objective=case.objective,
        scoring=case.scoring,
        cv=[np.split(np.arange(len(y)), [len(first[1])])],
        n_jobs=1,
        random_state=seed,
    )
    allowed = case.tolerance
    if isinstance(allowed, str):
        allowed = float(allowed[:-1]) / 100 * abs(of_all)
    has_oracle = case.scoring == MSE and case.n_rows
    return {
        "used": (of_all - of_kept) / allowed,
        "kept": int(selector.support_.sum()),
        "offered": int(offered.sum()),
        "fewest": fewest_that_do(first, fresh, allowed) if has_oracle else np.nan,
    }


def current_run(flags, number, seed):
    """Select on one sample. Rerun on the other: as it is, and with a column changed."""
    case = flags.cases[number]
    (X, y), (later, later_y) = two_samples(flags, case, seed, case.n_rows)
    rng = np.random.default_rng(seed)
    X["new"], later["new"] = rng.normal(size=len(X)), rng.normal(size=len(later))
    current = select(case, seed, X, y).get_feature_names_out().tolist()
    same = select(case, seed + 1, later, later_y, current=current)

    numeric = later[current].select_dtypes("number").drop(columns="new", errors="ignore")
    broken = numeric.corrwith(pd.Series(later_y)).abs().idxmax()
    shuffled = later.assign(**{broken: rng.permutation(later[broken])})
    worse = select(case, seed + 1, shuffled, later_y, current=current).changes_
    later["new"] += NEW_SIGNAL * (later_y - later_y.mean()) / later_y.std()
    better = select(case, seed + 1, later, later_y, current=current)
    return {
        "size": len(current),
        "changes": same.changes_["reasons"],
        "useful": "new" in better.get_feature_names_out(),
        "useless": broken in worse["dropped"],
        "named": broken in worse["dropped"] + worse["idle"],
    }


def runs_of(flags, measure, number):
    """The seeds of the two halves differ, so they never share a stored run."""
    first = 0 if flags.tune else FIRST_HELD_OUT_SEEDS[flags.table]
    seeds = range(first, first + flags.cases[number].n_runs)
    return pd.DataFrame([remembered(flags, measure, number, seed) for seed in seeds])


def out_of(events):
    return f"{sum(events)} of {len(events)}"


def tolerance_row(flags, number):
    case = flags.cases[number]
    runs = runs_of(flags, tolerance_run, number)
    ratio = (runs.kept / runs.fewest).mean()
    return [
        f"{case.tolerance} of {'MSE' if case.scoring == MSE else 'AUC'}",
        out_of(runs.used > 1),
        f"{runs.used.mean():.0%}",
        f"{runs.kept.mean():.1f} of {runs.offered.max()}",
        "-" if np.isnan(ratio) else f"{ratio:.2f}",
    ]


def current_row(flags, number):
    runs = runs_of(flags, current_run, number)
    return [
        "MSE" if flags.cases[number].scoring == MSE else "AUC",
        f"{runs['size'].mean():.1f}",
        out_of([not changes for changes in runs.changes]),
        out_of(runs.useful),
        out_of(runs.useless),
        out_of(runs.named),
    ]


TABLES = {
    "tolerance": (
        tolerance_row,
        ["tolerance", "broken", "share of it used", "columns kept", "times the fewest"],
    ),
    "current": (
        current_row,
        ["metric", "columns", "unchanged", "useful one added", "useless one dropped", "or named"],
    ),
}


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--tune", action="store_true", help="use the tuning seeds and tables")
    parser.add_argument("--cases", type=int, nargs="+", help="only these rows, counted from 0")
    flags = parser.parse_args()
    chosen = flags.cases
    flags.cases = SIMULATED[flags.table] + (TUNING if flags.tune else HELD_OUT)[flags.table]
    warnings.simplefilter("ignore", UserWarning)
    row_of, header = TABLES[flags.table]
    rows = [
        [flags.cases[number].label, flags.cases[number].objective, *row_of(flags, number)]
        for number in chosen or range(len(flags.cases))
    ]
    is_complete = not (flags.tune or chosen)
    header = ["data", "model", *header]
    store_table(flags, f"review-{flags.table}", header, rows, is_complete=is_complete)


if __name__ == "__main__":
    main()
