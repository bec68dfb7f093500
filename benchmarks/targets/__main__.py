"""Measure the tables of docs/targets.md. From benchmarks/: ``python -m targets``. It resumes."""

import json
import warnings
from functools import cache

import numpy as np
from common import Stopwatch, compile_kernels, flag_parser, remembered, store
from publish import store_table
from threadpoolctl import threadpool_limits

from featwalk import SubsetSelector
from targets.judges import JUDGES
from targets.peers import PEERS
from targets.tables import HELD_OUT, TUNING, folds_of, load_split

# Each objective, and the evaluation model that scores its selections.
ENTRIES = {"forest": "booster", "boosting": "booster", "linear": "linear"}
JUDGE_NAMES = {"booster": "booster", "linear": "linear model"}
TABLES = [*TUNING, *HELD_OUT]
COST_SHAPE = (1000, 50)
N_COST_SEEDS = 2


def selected(flags, objective, table, fold):
    split = load_split(flags.data, table, fold)
    selector = SubsetSelector(objective, random_state=fold).fit(split.X, split.y)
    return selector.get_support(indices=True).tolist()


def judged(flags, judge, table, fold, method):
    """The loss and the share of the columns."""
    split = load_split(flags.data, table, fold)
    if method in ENTRIES:
        columns = remembered(flags, selected, method, table, fold)
    elif method == "all columns":
        columns = list(range(split.X.shape[1]))
    else:
        columns = kept_outside(
            flags, (method, table, fold), lambda: PEERS[split.kind][method](split).tolist()
        )
    return JUDGES[judge](split, columns), len(columns) / split.X.shape[1]


def kept_outside(flags, key, measure):
    """As ``remembered``, for what does not depend on featwalk's code."""
    file = flags.results / "targets" / f"{'-'.join(map(str, key))}.json"
    if not file.exists():
        store(file, measure())
    return json.loads(file.read_text())


def mean_over_folds(flags, judge, table, method):
    def one(fold):
        key = (judge, table, fold, method)
        if method in ENTRIES:
            return remembered(flags, judged, *key)
        return kept_outside(flags, key, lambda: judged(flags, *key))

    return np.mean([one(fold) for fold in folds_of(table)], axis=0)


def report_quality(flags, objective):
    judge = ENTRIES[objective]
    rows = []
    for table in flags.tables:
        peers = PEERS[load_split(flags.data, table, 0).kind]
        everything, _ = mean_over_folds(flags, judge, table, "all columns")
        loss, share = mean_over_folds(flags, judge, table, objective)
        peer_loss, peer_share = min(tuple(mean_over_folds(flags, judge, table, p)) for p in peers)
        against_all = f"{loss / everything:.3f}", f"{share:.1%}"
        rows.append([table, *against_all, f"{loss / peer_loss:.3f}", f"{peer_share:.1%}"])
    header = [
        f'`"{objective}"`, evaluated by the {JUDGE_NAMES[judge]}',
        "loss over all columns'",
        "columns kept",
        "loss over the best peer's",
        "the peer's columns",
    ]
    store_table(flags, f"targets-{objective}", header, rows, is_complete=flags.tables == TABLES)


@cache
def ten_targets(kind, seed):
    """Each follows five of the first fifteen columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=COST_SHAPE)
    Y = np.column_stack([X[:, rng.permutation(15)[:5]].sum(axis=1) for _ in range(10)])
    Y += rng.normal(size=Y.shape)
    return X, (Y > 0).astype(int) if kind == "labels" else Y


def cost_ratio(flags, objective, kind):
    seconds = np.zeros(2)
    for seed in range(N_COST_SEEDS):
        X, Y = ten_targets(kind, seed)
        for place, y in enumerate((Y, Y[:, 0])):
            with Stopwatch() as clock:
                SubsetSelector(objective, random_state=seed).fit(X, y)
            seconds[place] += clock.seconds
    return seconds[0] / seconds[1]


def report_cost(flags):
    kinds = ("labels", "numbers")
    rows = []
    for objective in flags.objectives:
        ratios = [remembered(flags, cost_ratio, objective, kind) for kind in kinds]
        rows.append([f'`"{objective}"`', *(f"{ratio:.1f}" for ratio in ratios)])
    header = ["CPU time of ten targets over one", *kinds]
    store_table(flags, "targets-cost", header, rows, is_complete=len(rows) == len(ENTRIES))


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--tables", nargs="*", default=TABLES)
    parser.add_argument("--objectives", nargs="+", choices=ENTRIES, default=list(ENTRIES))
    flags = parser.parse_args()
    compile_kernels()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for objective in flags.objectives:
            report_quality(flags, objective)
        report_cost(flags)


if __name__ == "__main__":
    main()
