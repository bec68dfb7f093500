"""Measure the tables of docs/acquisition.md, in about 20 minutes. A stopped run resumes."""

import sys
import warnings

import numpy as np
from common import compile_kernels, flag_parser, remembered
from contest.tables import HALVES, REGRESSIONS, n_splits
from publish import store_table
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from acquisition.runs import measure, measure_prices, measure_spending
from featwalk import AcquisitionClassifier

BUDGETS = (5, 10)
TABLES = {
    half: [table for table in HALVES[half] if table not in REGRESSIONS]
    for half in ("held-out", "tuning")
}
PRICED = [(question, budget) for question in ("disease", "death") for budget in (15, 30, 60, None)]
# The model, the rows, and whether they are in time order.
SIMULATED = [
    (objective, *rows)
    for objective in ("linear", "boosting")
    for rows in ((3000, False), (600, False), (600, True))
]
N_SIMULATIONS = 8


def ratio(runs, method, peer, score="loss"):
    """The geometric mean over one table's splits."""
    return gmean([run[method][score] / run[peer][score] for run in runs])


def change(runs, score):
    return np.mean([run["ours"][score] - run["calibrated"][score] for run in runs])


def spent(runs, budget):
    """The mean cost of the test rows over the budget, in the runs that stop early."""
    return [run["as_fitted"]["cost"] / budget for run in runs if run["is_adaptive"]]


def summary(by_table, budget):
    """One column of the summary: a figure by its name."""

    def mean_ratio(*arguments):
        return f"{gmean([ratio(runs, *arguments) for runs in by_table]):.3f}"

    every = [run for runs in by_table for run in runs]
    shares = spent(every, budget)
    times = [gmean([run["selections"] for run in runs]) for runs in by_table]
    n_learned = sum(run["learned_is_adaptive"] for run in every)
    return {
        "fits that stop early": f"{len(shares)} of {len(every)}",
        "loss, over the plain fixed subset's": mean_ratio("ours", "plain"),
        "loss, over the calibrated fixed subset's": mean_ratio("ours", "calibrated"),
        "the same, on the worst data set": (
            f"{max(ratio(runs, 'ours', 'calibrated') for runs in by_table):.3f}"
        ),
        "log loss, over the calibrated fixed subset's": (
            mean_ratio("ours", "calibrated", "log_loss")
        ),
        "loss, over the averaged fixed subset's": mean_ratio("ours", "averaged"),
        "the learned rule: fits that stop early": f"{n_learned} of {len(every)}",
        "the learned rule: loss, over the cascade's": mean_ratio("learned", "ours"),
        "mean cost of a test row, over the budget": span(shares),
        "CPU time, in selections": f"{gmean(times):.1f}",
        "the same, on the slowest data set": f"{max(times):.1f}",
    }


def span(values):
    return f"{min(values):.2f} to {max(values):.2f}" if values else ""


def table_row(half, table, budget, runs):
    shares = spent(runs, budget)
    return [
        half,
        table,
        budget,
        f"{len(shares)} of {len(runs)}",
        f"{ratio(runs, 'ours', 'calibrated'):.2f}",
        f"{ratio(runs, 'ours', 'averaged'):.2f}",
        f"{change(runs, 'auc'):+.3f}",
        f"{change(runs, 'recall'):+.3f}",
        f"{np.mean([run['as_fitted']['cost'] for run in runs]):.1f}",
    ]


def measure_all(flags):
    """The runs by half, table and budget."""
    runs = {}
    for half, tables in TABLES.items():
        for table in [each for each in tables if each in (flags.tables or tables)]:
            print(table, file=sys.stderr, flush=True)
            for budget in BUDGETS:
                splits = range(n_splits(table))
                runs[half, table, budget] = [
                    remembered(flags, measure, table, number, budget) for number in splits
                ]
    return runs


def report_contest(flags):
    runs = measure_all(flags)
    columns = {}
    for half, budget in dict.fromkeys((half, budget) for half, _, budget in runs):
        by_table = [each for key, each in runs.items() if (key[0], key[2]) == (half, budget)]
        columns[f"{half}, budget {budget}"] = summary(by_table, budget)
    names = next(iter(columns.values()))
    rows = [[name, *(column[name] for column in columns.values())] for name in names]
    store_table(flags, "acquisition", ["", *columns], rows, is_complete=not flags.tables)

    header = [
        *("half", "data set", "budget", "splits that stop early", "loss over calibrated"),
        *("loss over averaged", "change in AUC", "change in recall", "mean cost"),
    ]
    rows = [table_row(*key, each) for key, each in runs.items() if spent(each, key[2])]
    store_table(flags, "acquisition-data-sets", header, rows, is_complete=not flags.tables)


def report_prices(flags):
    header = ["question", "budget", "stages", "mean cost", "cost of the fixed subset"]
    header += ["loss over the fixed subset's", "loss over all columns'"]
    rows = []
    for question, budget in PRICED:
        run = remembered(flags, measure_prices, question, budget)
        costs = [f"{run[method]['cost']:.1f}" for method in ("ours", "fixed")]
        ratios = [f"{ratio([run], 'ours', peer):.3f}" for peer in ("fixed", "all")]
        rows.append([question, budget or "none", run["n_stages"], *costs, *ratios])
    store_table(flags, "acquisition-prices", header, rows)


def report_spending(flags):
    header = ["model", "rows", "time order", "fits that stop early", "mean cost over the budget"]
    rows = []
    for objective, n_rows, is_timed in SIMULATED:
        shares = [
            remembered(flags, measure_spending, objective, n_rows, is_timed, seed)
            for seed in range(N_SIMULATIONS)
        ]
        shares = [share for share in shares if share is not None]
        counts = f"{len(shares)} of {N_SIMULATIONS}"
        rows.append([objective, n_rows, "yes" if is_timed else "no", counts, span(shares)])
    store_table(flags, "acquisition-spending", header, rows)


PARTS = {"contest": report_contest, "prices": report_prices, "spending": report_spending}


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--tables", nargs="+", help="only these of the contest's tables")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    flags = parser.parse_args()
    compile_kernels()
    X = np.random.default_rng(0).normal(size=(100, 3))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        AcquisitionClassifier(budget=2, random_state=0).fit(X, X.sum(axis=1) > 0)  # Loads the code.
        for part in flags.parts:
            PARTS[part](flags)


if __name__ == "__main__":
    main()
