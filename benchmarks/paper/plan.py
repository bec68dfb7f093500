"""The runs of the study of Liu et al. 2021, by name."""

from typing import NamedTuple

from featwalk.searches import ESMCRFS, MARFS, MCRFS, Genetic, Random
from featwalk.searches._reinforced.settings import REPAIRS

TABLES = ["forest_cover", "spambase", "insurance", "arrhythmia"]
MAIN_TABLES = [*TABLES, "madelon"]
SEEDS = [0, 1, 2]
WIDTHS = [50, 200, 1000, 5000]
THRESHOLDS = [0.1, 0.3, 0.5, 0.7, 0.9]
UTILITIES = {"Rd": "redundancy", "Rv": "relevance", "Rv - Rd": "relevance-redundancy"}
UPDATES = ["monte-carlo", "one-step"]

PAPER = {"state": "autoencoder", "relevance_weight": 1, "redundancy_weight": 1}
SHORT_STEPS, SHORT_TREES, SHORT_ROWS = 1000, 20, 4000

SEARCHES = {
    "ES-MCRFS": ESMCRFS(**PAPER),
    "MCRFS": MCRFS(**PAPER),
    "MCRFS from half": MCRFS(start="half", **PAPER),
    "MARFS": MARFS(**PAPER),
    "GFS": Genetic(),
    "random search": Random(),
}
WITHOUT_REWARD = ["majority class", "all columns", "K-Best", "LASSO", "mRMR", "RFE", "guided"]


def short(**changes):
    return ESMCRFS(SHORT_STEPS, **{**PAPER, **changes})


def advised(update, utility):
    return f"{update}, advice {utility}"


def at_threshold(threshold):
    return "ES-MCRFS" if threshold == ESMCRFS.threshold else f"v = {threshold}"


# Here MCRFS starts as ES-MCRFS does, so that only the stopping and the order differ.
ABLATIONS = {
    **{at_threshold(each): short(threshold=each) for each in THRESHOLDS},
    "MCRFS": MCRFS(SHORT_STEPS, start="half", **PAPER),
    "MCRFS, random": MCRFS(SHORT_STEPS, start="half", behaviour="random", **PAPER),
    "ES-MCRFS, random": short(behaviour="random"),
    "no decision history": short(decision_history=False),
    "one-step": short(update="one-step"),
    **{
        advised(update, label): short(update=update, advice=utility, advice_steps=SHORT_STEPS // 3)
        for update in UPDATES
        for label, utility in UTILITIES.items()
    },
    "statistics state": short(state="statistics"),
    "graph state": short(state="graph"),
    "reward without Rv and Rd": short(relevance_weight=0, redundancy_weight=0),
    "all as printed": short(as_printed=True),
    **{f"{repair} as printed": short(as_printed=[repair]) for repair in REPAIRS},
}


class Run(NamedTuple):
    part: str
    method: str
    table: str  # In the part "width", the number of columns.
    seed: int


def stages():
    """Lists of runs. Random search waits for ES-MCRFS, whose number of evaluations it gets."""

    def runs(part, methods, tables, seeds=SEEDS):
        return [Run(part, m, t, seed) for seed in seeds for t in tables for m in methods]

    return [
        runs("main", ["ES-MCRFS"], MAIN_TABLES) + runs("ablation", ABLATIONS, TABLES),
        runs("main", ["MARFS", "MCRFS", "MCRFS from half", "GFS", "random search"], MAIN_TABLES),
        runs("main", WITHOUT_REWARD, MAIN_TABLES)
        + runs("width", ["MCRFS", "MARFS"], list(map(str, WIDTHS)), [0])
        + runs("speed", ["ES-MCRFS"], ["spambase"], [0]),
    ]
