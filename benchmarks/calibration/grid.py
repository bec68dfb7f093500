"""How often assess is right, on a grid of targets, numbers of rows and ties between rows.

Each cell has runs on pure noise and runs on a strong planted signal. On the latter, the 95%
interval is checked against the chosen subset's score on fresh rows. Where a heavy tail leaves the
score without an interval, that of the rank correlation is checked.
"""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
from common import remembered
from publish import store_table
from scipy.stats import norm, spearmanr
from sklearn.model_selection import TimeSeriesSplit

from featwalk import InputError, RankSelector, assess
from featwalk._data.dataset import make_dataset
from featwalk._data.folds import Fold
from featwalk._data.table import read_table
from featwalk.assessment._evaluation_model import EvaluationModel
from featwalk.assessment._fold_results import SELECTION
from featwalk.assessment._intervals import RANK_CORRELATION
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives import Forest

N_COLUMNS = 8
N_PLANTED = 2
PLANTED_SHARE = 0.9  # Of the variance of the normal variable from which each target is made.
N_FRESH = 10_000
SEEDS_BY_ROWS = {60: 50, 300: 50, 5000: 20}  # Of each kind of run, in one cell.
TREES_BY_ROWS = {60: 100, 300: 100, 5000: 15}  # The judge's. Fewer than the default save time.

ROWS_PER_GROUP = 5
WITHIN_GROUP_SHARE = 0.7  # Of each column's variance and of the noise's, shared by a group.
AUTOCORRELATION = 0.7  # From row to row, of each column and of the noise.
MIN_POSITIVES = 2  # Before any copies are made. Fewer cannot be cross-validated.

MAX_FALSE_SIGNALS = 0.07
MIN_FOUND = 0.95
MIN_COVERED = 0.90

# Each makes a target from a standard normal variable.
TARGETS = {
    "normal": lambda z: z,
    "log-normal": lambda z: np.exp(1.5 * z),
    "Pareto": lambda z: norm.sf(z) ** (-1 / 1.5),
    "mostly zero": lambda z: np.where(z > norm.isf(0.15), np.exp(z), 0.0),
    "1% positive": lambda z: z > norm.isf(0.01),
}
TIES = ["none", "copies", "groups", "time order"]


@dataclass(frozen=True)
class Simulated:
    X: np.ndarray
    y: np.ndarray
    options: dict  # For assess.


def _normal_draws(rng, n_rows, ties):
    """The columns, and last the noise. Each is standard normal, whatever ties the rows."""
    draws = rng.normal(size=(n_rows, N_COLUMNS + 1))
    if ties == "groups":
        shared = draws[::ROWS_PER_GROUP].repeat(ROWS_PER_GROUP, axis=0)
        own = rng.normal(size=draws.shape)
        return np.sqrt(WITHIN_GROUP_SHARE) * shared + np.sqrt(1 - WITHIN_GROUP_SHARE) * own
    if ties == "time order":
        draws[1:] *= np.sqrt(1 - AUTOCORRELATION**2)
        for row in range(1, n_rows):
            draws[row] += AUTOCORRELATION * draws[row - 1]
    return draws


def simulate(rng, target, n_rows, ties, planted_share):
    n_distinct = n_rows * 2 // 3 if ties == "copies" else n_rows
    while True:
        draws = _normal_draws(rng, n_distinct, ties)
        X = draws[:, :N_COLUMNS]
        signal = X[:, :N_PLANTED].sum(axis=1) / np.sqrt(N_PLANTED)
        y = TARGETS[target](
            np.sqrt(planted_share) * signal + np.sqrt(1 - planted_share) * draws[:, -1]
        )
        if np.count_nonzero(y) >= MIN_POSITIVES:
            break
    if ties == "copies":  # Half of the rows are there twice, and the table is shuffled.
        rows = rng.permutation(np.arange(n_rows) % n_distinct)
        return Simulated(X[rows], y[rows], {})
    if ties == "groups":
        return Simulated(X, y, {"groups": np.arange(n_rows) // ROWS_PER_GROUP})
    return Simulated(X, y, {"cv": TimeSeriesSplit(5)} if ties == "time order" else {})


def _assess(table, seed):
    """None if the table is refused, as it is when a fold has no positive row to train on."""
    try:
        return assess(
            RankSelector("pearson", k=N_PLANTED + 1),  # A search would cost ten times as much.
            table.X,
            table.y,
            estimator=_judge(table),
            evidence=False,
            random_state=seed,
            **table.options,
        )
    except InputError:
        return None


def _judge(table):
    return Forest(TREES_BY_ROWS[len(table.y)])


def _has_signal(assessment):
    return assessment is not None and assessment.verdict != "no_signal"


def _covers(assessment, table, fresh, seed):
    """Whether the interval holds the fresh rows' score of a judge fitted to all of the table's."""
    data = make_dataset(read_table(np.vstack([table.X, fresh.X])), np.append(table.y, fresh.y))
    fold = Fold(np.arange(len(table.y)), np.arange(len(table.y), data.n_rows))
    judge = EvaluationModel.of(_judge(table), data, ScoringConfig(None, [fold], False, seed))
    holdout = judge.predict(assessment.support, fold)
    low, high = assessment.interval
    (score,) = judge.scores(holdout, np.zeros(data.n_rows, int))
    if np.isnan(low) and RANK_CORRELATION in assessment.scores:
        _, low, high = assessment.scores[RANK_CORRELATION][SELECTION]
        score = spearmanr(holdout.values[:, 0], fresh.y).statistic
    return bool(low <= score <= high)


def one_run(target, n_rows, ties, seed):
    """What one table of noise and one with a signal showed. A refused table has no interval."""
    cell = [list(TARGETS).index(target), n_rows, TIES.index(ties)]
    rng = np.random.default_rng([seed, *cell])
    on_noise = _assess(simulate(rng, target, n_rows, ties, planted_share=0), seed)
    table = simulate(rng, target, n_rows, ties, PLANTED_SHARE)
    on_signal = _assess(table, seed)
    run = {"false_signal": _has_signal(on_noise), "found": _has_signal(on_signal)}
    if on_signal is not None:
        fresh = simulate(rng, target, N_FRESH, "none", PLANTED_SHARE)
        run["covered"] = _covers(on_signal, table, fresh, seed)
        run["by_ranks"] = bool(np.isnan(on_signal.interval[0]))
    return run


def cell_runs(flags, target, n_rows, ties):
    with warnings.catch_warnings(action="ignore"):
        return [one_run(target, n_rows, ties, seed) for seed in range(SEEDS_BY_ROWS[n_rows])]


def _percent(share, is_met):
    return f"{share:.0%}" if is_met else f"**{share:.0%}**"


def _shares(runs):
    false_signals, found, covered, by_ranks = (
        np.mean([run[key] for run in runs if key in run])
        for key in ("false_signal", "found", "covered", "by_ranks")
    )
    return [
        _percent(false_signals, false_signals <= MAX_FALSE_SIGNALS),
        _percent(found, found >= MIN_FOUND),
        _percent(covered, covered >= MIN_COVERED),
        f"{by_ranks:.0%}",
    ]


def report(flags):
    figures = ["false positives", "power", "coverage", "interval for ranks only"]
    rows = [
        [*cell, *_shares(remembered(flags, cell_runs, *cell))]
        for cell in product(TARGETS, SEEDS_BY_ROWS, TIES)
    ]
    store_table(flags, "assess-grid", ["target", "rows", "dependence", *figures], rows)
