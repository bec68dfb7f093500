"""Measure the tables of docs/acquisition.md, in about half an hour. A stopped run resumes."""

import sys
import warnings

import numpy as np
from common import compile_kernels, flag_parser, remembered
from contest.tables import HALVES, REGRESSIONS, n_splits
from publish import store_table
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from acquisition.runs import measure
from featwalk import AcquisitionClassifier

BUDGETS = (5, 10)
TABLES = {
    half: [table for table in HALVES[half] if table not in REGRESSIONS]
    for half in ("held-out", "tuning")
}


def ratio(runs, method, peer, score="loss"):
    """The geometric mean over one table's splits."""
    return gmean([run[method][score] / run[peer][score] for run in runs])


def change(runs, score):
    return np.mean([run["ours"][score] - run["fixed"][score] for run in runs])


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
    return {
        "fits that stop early": f"{len(shares)} of {len(every)}",
        "loss, over the fixed subset's": mean_ratio("ours", "fixed"),
        "the same, on the worst data set": (
            f"{max(ratio(runs, 'ours', 'fixed') for runs in by_table):.3f}"
        ),
        "log loss, over the fixed subset's": mean_ratio("ours", "fixed", "log_loss"),
        "loss, over the fixed subset's without recalibration": mean_ratio("ours", "plain"),
        "loss, over the cascade's": mean_ratio("ours", "cascade"),
        "the rule alone: loss, over the fixed subset's": mean_ratio("rule", "fixed"),
        "the rule alone: loss, over the cascade's": mean_ratio("rule", "rule_cascade"),
        "the rule alone: loss, over the tuned cascade's": mean_ratio("rule", "tuned_cascade"),
        "mean cost of a test row, over the budget": (
            f"{min(shares):.2f} to {max(shares):.2f}" if shares else ""
        ),
        "CPU time, in selections": f"{gmean(times):.1f}",
        "the same, on the slowest data set": f"{max(times):.1f}",
    }


def table_row(half, table, budget, runs):
    shares = spent(runs, budget)
    return [
        half,
        table,
        budget,
        f"{len(shares)} of {len(runs)}",
        f"{ratio(runs, 'ours', 'fixed'):.2f}",
        f"{ratio(runs, 'ours', 'cascade'):.2f}",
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


def report(flags, runs):
    columns = {}
    for half, budget in dict.fromkeys((half, budget) for half, _, budget in runs):
        by_table = [each for key, each in runs.items() if (key[0], key[2]) == (half, budget)]
        columns[f"{half}, budget {budget}"] = summary(by_table, budget)
    names = next(iter(columns.values()))
    rows = [[name, *(column[name] for column in columns.values())] for name in names]
    store_table(flags, "acquisition", ["", *columns], rows, is_complete=not flags.tables)

    header = [
        *("half", "data set", "budget", "splits that stop early", "loss over fixed"),
        *("loss over cascade", "change in AUC", "change in recall", "mean cost"),
    ]
    # On every other data set, each fit chose the selector's subset.
    rows = [
        table_row(*key, each)
        for key, each in runs.items()
        if any(run["ours"] != run["fixed"] for run in each)
    ]
    store_table(flags, "acquisition-data-sets", header, rows, is_complete=not flags.tables)


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--tables", nargs="+", help="only these of the contest's tables")
    flags = parser.parse_args()
    compile_kernels()
    X = np.random.default_rng(0).normal(size=(100, 3))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        AcquisitionClassifier(budget=2, random_state=0).fit(X, X.sum(axis=1) > 0)  # Loads the code.
        report(flags, measure_all(flags))


if __name__ == "__main__":
    main()
