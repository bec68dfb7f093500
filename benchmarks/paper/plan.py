"""The runs of the study of Liu et al. 2021, by name."""

from typing import NamedTuple

from featwalk.searches import ESMCRFS, MARFS, MCRFS, Genetic, Random
from featwalk.searches._agents.settings import REPAIRS

TABLES = ["forest_cover", "spambase", "insurance", "arrhythmia"]
SEEDS = list(range(8))
SEEDS_OF_SINGLE_REPAIRS = SEEDS[:3]
WIDTHS = [50, 200, 1000]
THRESHOLDS = [0.1, 0.5, 0.9]

# Less than the paper's 3000 steps, 100 trees and whole tables, to pay for seeds and readings.
N_STEPS = 1000
N_TREES = 20
MAX_SELECTION_ROWS = 1500
MAX_TEST_ROWS = 3000
PAPERS_N_STEPS = 3000

PAPER = {"state": "autoencoder", "relevance_weight": 1, "redundancy_weight": 1}
# The ways to read the paper, by the repairs that each leaves out.
READINGS = {
    "repaired": False,
    "as printed": True,
    "as printed, exploring": [repair for repair in REPAIRS if repair != "exploration"],
}
# Changes to ES-MCRFS. MCRFS starts as ES-MCRFS does, so only the stopping and the order differ.
VARIANTS = {
    "ES-MCRFS": {},
    "MCRFS": {"threshold": 0, "decision_history": False},
    "no decision history": {"decision_history": False},
    "v = 0.1": {"threshold": 0.1},
    "v = 0.9": {"threshold": 0.9},
}
ADVISED = {"update": "one-step", "advice_steps": N_STEPS // 3}
# Eq. 9 plays no part in these, so the two printed readings are one.
VARIANTS_WITHOUT_EQ_9 = {
    "random behaviour": {"behaviour": "random"},
    "one-step": {"update": "one-step"},
    "advice Rd": {"advice": "redundancy", **ADVISED},
    "advice Rv": {"advice": "relevance", **ADVISED},
    "advice Rv - Rd": {"advice": "relevance-redundancy", **ADVISED},
}


def named(variant, reading):
    """The name under which a variant's runs are stored."""
    if variant in VARIANTS_WITHOUT_EQ_9 and reading == "as printed, exploring":
        reading = "as printed"
    return f"{variant}, {reading}"


def at_threshold(threshold):
    return "ES-MCRFS" if threshold == ESMCRFS.threshold else f"v = {threshold}"


AGENTS = {
    named(variant, reading): ESMCRFS(N_STEPS, as_printed=left_out, **PAPER, **changes)
    for reading, left_out in reversed(READINGS.items())
    for variant, changes in (VARIANTS | VARIANTS_WITHOUT_EQ_9).items()
}
OTHER_SEARCHES = {
    "ES-MCRFS, 3000 steps": ESMCRFS(PAPERS_N_STEPS, **PAPER),
    "MCRFS, 3000 steps": MCRFS(PAPERS_N_STEPS, start="half", **PAPER),
    "Monte Carlo advice": ESMCRFS(
        N_STEPS, advice="relevance-redundancy", advice_steps=N_STEPS // 3, **PAPER
    ),
    "MARFS": MARFS(N_STEPS, **PAPER),
    "GFS": Genetic(),
    "random search": Random(),  # It gets as many evaluations as the repaired ES-MCRFS used.
}
# The last two repairs are of Algorithm 3, and change nothing without it.
SINGLE_REPAIRS = {
    f"{repair} as printed": ESMCRFS(N_STEPS, as_printed=[repair], **PAPER)
    for repair in REPAIRS
    if repair not in ("one-step", "advice")
}
SEARCHES = AGENTS | OTHER_SEARCHES | SINGLE_REPAIRS
WITHOUT_REWARD = ["majority class", "all columns", "K-Best", "LASSO", "mRMR", "RFE"]


class Run(NamedTuple):
    part: str
    method: str
    table: str  # In the part "width", the number of columns.
    seed: int


def stages():
    """Lists of runs. Random search waits for ES-MCRFS, whose number of evaluations it gets."""

    def runs(methods, seed):
        return [Run("main", method, table, seed) for table in TABLES for method in methods]

    yield [Run("width", method, str(width), 0) for width in WIDTHS for method in ("MCRFS", "MARFS")]
    for seed in SEEDS:
        yield runs(AGENTS, seed)
        yield runs([*OTHER_SEARCHES, *WITHOUT_REWARD], seed)
        if seed in SEEDS_OF_SINGLE_REPAIRS:
            yield runs(SINGLE_REPAIRS, seed)
