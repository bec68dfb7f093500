"""Measure FeatureSearch on the contest's tables. A stopped run resumes.

From benchmarks/, run ``python -m new_features``. The peers' figures come from peers.json.
"""

import numpy as np
from common import flag_parser, remembered
from contest.entries import warm_up
from contest.peers import read_runs
from contest.tables import FIT_SECONDS, HALVES, load_split, n_splits
from contest.timing import in_reference_fits
from publish import store_table
from scipy.stats import gmean

from featwalk import SubsetSelector
from featwalk.construction import FeatureSearch
from new_features.peers import STORED, run_key
from new_features.runs import JUDGE_OF, raw_loss, run_transformer

MODELS = {"boosting": "LightGBM", "linear": "linear"}
PEERS = read_runs(STORED)


def search(flags, objective, table, number):
    """One split. The first also runs a plain selection, whose time is the unit of the search's."""
    split = load_split(flags.data, table, number)
    run = {"raw_loss": raw_loss(objective, split)}
    run |= run_transformer(FeatureSearch(objective, random_state=number), objective, split)
    if number == 0:
        selector = SubsetSelector(objective, random_state=number)
        run["selection"] = run_transformer(selector, objective, split)
    return run


def figures(flags, objective, table):
    """A table's ratios, as geometric means over its splits. A peer that was not run gives NaN."""
    runs = [remembered(flags, search, objective, table, n) for n in range(n_splits(table))]
    absent = {"loss": np.nan, "seconds": np.nan, "reference_seconds": np.nan}
    pipelines = [
        PEERS.get(run_key("pipeline", objective, table, n), absent) for n in range(len(runs))
    ]
    first, openfe = runs[0], PEERS.get(run_key("openfe", objective, table, 0), absent)
    over_raw = gmean([run["loss"] / run["raw_loss"] for run in runs])
    over_pipeline = gmean([a["loss"] / b["loss"] for a, b in zip(runs, pipelines, strict=True)])
    return {
        "over raw": over_raw,
        "over pipeline": over_pipeline,
        "over selection": first["loss"] / first["selection"]["loss"],
        "selections": first["seconds"] / first["selection"]["seconds"],
        "new": np.mean([run["n_new"] for run in runs]),
        "over OpenFE": first["loss"] / openfe["loss"],
        "time over OpenFE": in_reference_fits(first) / in_reference_fits(openfe),
    }


def summary(by_table):
    """The lines of the summary for one objective and one half, by their labels."""

    def mean(name):
        values = np.array([each[name] for each in by_table])
        return gmean(values[~np.isnan(values)]) if np.isfinite(values).any() else np.nan

    over_raw = [each["over raw"] for each in by_table]
    return {
        "loss over the raw columns'": f"{mean('over raw'):.3f}",
        "the same, median table": f"{np.median(over_raw):.3f}",
        "the same, worst table": f"{max(over_raw):.3f}",
        "loss over a plain selection's": f"{mean('over selection'):.3f}",
        "loss over the pipeline's": f"{mean('over pipeline'):.3f}",
        "loss over OpenFE's": f"{mean('over OpenFE'):.3f}",
        "new features, mean": f"{np.mean([each['new'] for each in by_table]):.0f}",
        "CPU time, in selections": f"{mean('selections'):.1f}",
        "CPU time over OpenFE's": f"{mean('time over OpenFE'):.3f}",
    }


def store_summary(flags, measured, is_complete):
    columns = {}
    for objective in flags.objectives:
        for half in reversed(HALVES):
            if tables := [table for table in HALVES[half] if table in flags.tables]:
                by_table = [measured[objective, table] for table in tables]
                columns[f"{MODELS[objective]}, {half}"] = summary(by_table)
    labels = next(iter(columns.values()))
    rows = [[label, *(column[label] for column in columns.values())] for label in labels]
    store_table(flags, "new-features", ["", *columns], rows, is_complete=is_complete)


def store_tables(flags, measured, is_complete):
    shown = {"over raw": ".3f", "over pipeline": ".3f", "new": ".0f"}
    header = [f"{MODELS[objective]}: {name}" for objective in flags.objectives for name in shown]
    rows = [
        [table, half]
        + [
            format(measured[objective, table][name], digits)
            for objective in flags.objectives
            for name, digits in shown.items()
        ]
        for half in reversed(HALVES)
        for table in sorted(HALVES[half])
        if table in flags.tables
    ]
    name = "new-features-tables"
    store_table(flags, name, ["table", "half", *header], rows, is_complete=is_complete)


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--objectives", nargs="+", choices=JUDGE_OF, default=list(JUDGE_OF))
    parser.add_argument("--tables", nargs="+", choices=FIT_SECONDS, default=list(FIT_SECONDS))
    flags = parser.parse_args()
    measured = {}
    for objective in flags.objectives:
        for is_regression in (False, True):
            warm_up(objective, is_regression)
        _warm_up_search(objective)
        for table in flags.tables:
            measured[objective, table] = each = figures(flags, objective, table)
            print(objective, table, *(f"{k}={v:.3f}" for k, v in each.items()), flush=True)
    is_complete = len(measured) == len(JUDGE_OF) * len(FIT_SECONDS)
    store_summary(flags, measured, is_complete)
    store_tables(flags, measured, is_complete)


def _warm_up_search(objective):
    """Search on a tiny table, so that compiling is not timed."""
    X = np.random.default_rng(0).normal(size=(200, 3))
    FeatureSearch(objective, random_state=0).fit(X, X[:, 0] * X[:, 1])


if __name__ == "__main__":
    main()
