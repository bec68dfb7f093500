"""The guided search with and without one stage, on the first split of tables of the tuning half."""

import warnings
from dataclasses import dataclass

import numpy as np
from common import Stopwatch, remembered
from publish import store_table

from contest.entries import ENTRIES, warm_up
from contest.judges import Judge
from contest.tables import HALVES, MAX_CHEAP_FIT_SECONDS, load_split
from featwalk import SubsetSelector
from featwalk.searches import Agent, BestRanking, Guided, Prune, Restore, Swap

SEARCHES = {
    "default": Guided(),
    "no rivals": Guided(start=BestRanking(rivals=False)),
    "no pruning": Guided(improve=[Swap(), Restore()]),
    "no swaps": Guided(improve=[Prune(), Restore()]),
    "agent": Guided(max_rounds=Agent.DEFAULT_ROUNDS),
    "no agent": Guided(max_rounds=0),
}
QUICK_TABLES = [name for name, fit in HALVES["tuning"].items() if fit <= MAX_CHEAP_FIT_SECONDS]
TALL_TABLES = ["insurance", "lending_club", "check_times"]
PRICED_TABLES = ["spambase", "ames_housing", "solubility", "cylinder_bands"]
MAX_PRICE = 30.0  # Prices are log-uniform from 1 to this.
MEAN_PRICES_ALLOWED = 5


@dataclass(frozen=True)
class Ablation:
    entry: str
    label: str
    with_stage: str
    without: str
    tables: list
    limit: str = "none"


ABLATIONS = [
    Ablation("boosting", "rankings from other models", "default", "no rivals", QUICK_TABLES),
    Ablation("boosting", "pruning", "default", "no pruning", QUICK_TABLES),
    Ablation("boosting", "swaps, at ten columns", "default", "no swaps", QUICK_TABLES, "size"),
    *(
        Ablation(entry, f"the agent, {where}", "agent", "no agent", tables, limit)
        for entry in ("boosting", "forest", "linear")
        for where, tables, limit in [
            ("on tall tables", TALL_TABLES, "none"),
            ("under a cost limit", PRICED_TABLES, "cost"),
        ]
    ),
]


def limits(limit, split):
    if limit == "cost":
        prices = MAX_PRICE ** np.random.default_rng(0).random(split.n_columns)
        return {"costs": dict(enumerate(prices)), "max_cost": MEAN_PRICES_ALLOWED * prices.mean()}
    return {"max_features": 10} if limit == "size" else {}


def ablated(flags, entry, search, table, limit):
    """The test loss, the number of columns and the CPU seconds of one selection."""
    split = load_split(flags.data, table, 0)
    selector = SubsetSelector(
        entry, search=SEARCHES[search], random_state=0, **limits(limit, split)
    )
    warm_up(entry, split.is_regression)
    with Stopwatch() as watch, warnings.catch_warnings(action="ignore"):
        columns = selector.fit(split.X_train, split.y_train).get_support(indices=True)
    judge = Judge(ENTRIES[entry].judges[-1], flags.data, flags.results)
    return judge.loss(table, 0, columns), len(columns), watch.seconds


def report(flags):
    rows = []
    for each in ABLATIONS:
        tables = [table for table in each.tables if table in (flags.tables or each.tables)]
        if not tables:
            continue
        with_stage, without = (
            np.log([remembered(flags, ablated, each.entry, search, t, each.limit) for t in tables])
            for search in (each.with_stage, each.without)
        )
        loss, size, seconds = np.exp((with_stage - without).mean(axis=0))
        ratios = f"{loss:.3f}", f"{size:.2f}", f"{seconds:.2f}"
        rows.append([f'`"{each.entry}"`', each.label, len(tables), *ratios])
    header = ["objective", "stage", "data sets", "loss ratio", "column ratio", "CPU time ratio"]
    store_table(flags, "stages", header, rows, is_complete=not flags.tables)
