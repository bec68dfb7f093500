"""Set an entry's selections against a baseline's, on the cases that both have."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean, sem

from contest.forest_track import peers as forest_track
from contest.peers import PEERS, read_runs, run_key
from contest.tables import load_split
from contest.timing import in_reference_fits

ALL_COLUMNS = "all columns"
# With their names in the forest track.
FOREST_PEERS = {
    "forest RFECV": "RFECV",
    "Boruta": "Boruta",
    "SelectKBest": "SelectKBest",
    "mRMR": "mRMR",
    "genetic": "genetic",
}


class Case(NamedTuple):
    table: str
    split: int
    budget: int | str


@dataclass(frozen=True)
class Selection:
    columns: list | None  # Positions, or None for all columns.
    size: int
    fits: float = np.nan  # Its CPU time, in default LightGBM fits on all columns.


def selection_of(run, budget):
    """A stored run's selection at this budget, or None if it has none."""
    if run is None or str(budget) not in run.get("columns", {}):
        return None
    columns = run["columns"][str(budget)]
    return Selection(columns=columns, size=len(columns), fits=in_reference_fits(run))


def baselines(flags, judge, cases):
    """Return ``{baseline: {case: selection}}``, without the cases that a baseline lacks.

    The forest is slow, so it judges only all columns and the peers of the forest track.
    """
    found = defaultdict(dict)
    runs = read_runs(flags.peers_file)
    for case in cases:
        n_columns = load_split(flags.data, case.table, case.split).n_columns
        found[ALL_COLUMNS][case] = Selection(columns=None, size=n_columns)
        if judge == "forest":
            if case.table not in forest_track.TABLES:
                continue
            for name, peer in FOREST_PEERS.items():
                run = forest_track.peer_run(flags, peer, case.table, case.split)
                if run is not None:
                    columns = np.flatnonzero(forest_track.support_of(run, n_columns)).tolist()
                    found[name][case] = Selection(columns=columns, size=len(columns))
            continue
        for peer in PEERS:
            selection = selection_of(runs.get(run_key(peer, case.table, case.split)), case.budget)
            if selection is not None:
                found[peer][case] = selection
    return dict(found)


@dataclass(frozen=True)
class Ratios:
    """The entry's over the baseline's, as geometric means in which every table weighs the same."""

    loss: float
    loss_error: float  # The standard error of its logarithm, over the tables.
    auc_gain: float  # A mean difference, over the tables of classes. NaN if there are none.
    columns: float
    cpu: float  # NaN if the baseline has no time.
    n_cases: int
    n_tables: int
    n_tables_won: int  # Those on which the entry has the lower loss.


def auc_gain(judge, case, ours, theirs=None):
    """The AUC with our columns less that with theirs, which by default are all the columns."""
    return judge.auc(case.table, case.split, ours) - judge.auc(case.table, case.split, theirs)


def compare(judge, ours, theirs):
    """Return the ratios of two ``{case: selection}``, or None if they share no case."""
    by_table = defaultdict(list)
    auc_gains = defaultdict(list)
    for case in ours:
        if case not in theirs:
            continue
        our_loss = judge.loss(case.table, case.split, ours[case].columns)
        their_loss = judge.loss(case.table, case.split, theirs[case].columns)
        # An empty subset counts as one column, since a geometric mean cannot take a zero.
        columns = max(ours[case].size, 1) / max(theirs[case].size, 1)
        cpu = ours[case].fits / theirs[case].fits
        by_table[case.table].append([our_loss / their_loss, columns, cpu])
        gain = auc_gain(judge, case, ours[case].columns, theirs[case].columns)
        if not np.isnan(gain):
            auc_gains[case.table].append(gain)
    if not by_table:
        return None
    table_means = np.array([gmean(rows) for rows in by_table.values()])
    loss, columns, cpu = gmean(table_means)
    return Ratios(
        loss=loss,
        loss_error=sem(np.log(table_means[:, 0])) if len(by_table) > 1 else np.nan,
        auc_gain=np.mean([np.mean(each) for each in auc_gains.values()] or [np.nan]),
        columns=columns,
        cpu=cpu,
        n_cases=sum(map(len, by_table.values())),
        n_tables=len(by_table),
        n_tables_won=int(np.sum(table_means[:, 0] < 1)),
    )


def mean_fits(selections):
    """The CPU time of ``{case: selection}`` in LightGBM fits. Every table weighs the same."""
    return gmean([gmean([each.fits for each in own]) for own in _by_table(selections)])


def size_factor(selections):
    """By what factor the size varies between a table's splits, over the tables with several.

    It is the exponential of the mean standard deviation of the size's logarithm.
    """
    by_table = [np.log([max(each.size, 1) for each in own]) for own in _by_table(selections)]
    return np.exp(np.mean([sizes.std(ddof=1) for sizes in by_table if len(sizes) > 1]))


def _by_table(selections):
    by_table = defaultdict(list)
    for case, selection in selections.items():
        by_table[case.table].append(selection)
    return by_table.values()
