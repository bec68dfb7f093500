"""The default selector against the selectors that people use today, on unseen rows."""

from typing import NamedTuple

import numpy as np
from common import HERE, as_numbers, load_table, print_row, remembered
from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.model_selection import RepeatedStratifiedKFold

from contest.forest_track.judges import fit_and_score, judged
from contest.forest_track.peers import N_SPLITS, TABLES, peer_run, split_table, support_of, timed
from featwalk import SubsetSelector

OURS, ALL = "featwalk", "all columns"
PEERS = ["SelectKBest", "mRMR", "RFECV", "Boruta", "genetic"]
CHART = HERE.parent / "docs" / "figures" / "loss-against-time.png"
N_INSURANCE_FOLDS = 20
CLOCK_TICK = 0.004  # A quicker run reads as no time at all, which has no logarithm.


class Entry(NamedTuple):
    """A method on a table, with a value for each split."""

    supports: list
    yardsticks: np.ndarray  # Its CPU time, in those of the fixed job that ran beside it.

    @property
    def sizes(self):
        return np.sum(self.supports, axis=1)


def default_run(flags, name, split):
    X, _, y, _ = split_table(flags, name, split)
    selector = SubsetSelector(random_state=split)
    return timed(lambda: selector.fit(X, y).support_)


def entries(flags, name):
    """Without the peers that did not finish, or kept nothing."""
    n_columns, splits = load_table(flags.data, name)[0].shape[1], range(N_SPLITS)
    runs = {peer: [peer_run(flags, peer, name, split) for split in splits] for peer in PEERS}
    runs[OURS] = [remembered(flags, default_run, name, split) for split in splits]
    found = {ALL: Entry([np.ones(n_columns, bool)] * N_SPLITS, np.full(N_SPLITS, np.nan))}
    for method, own in runs.items():
        if all(own) and all(support_of(run, n_columns).any() for run in own):
            times = np.array([max(run["seconds"], CLOCK_TICK) / run["yardstick"] for run in own])
            found[method] = Entry([support_of(run, n_columns) for run in own], times)
    return found


def verdicts(flags, judge, name, supports):
    """Losses by (split, row), and the mean familiar figure."""
    runs = [judged(flags, judge, name, split, each) for split, each in enumerate(supports)]
    return np.array([losses for losses, _ in runs]), np.mean([figure for _, figure in runs])


def mean_losses(flags, judge, name, supports):
    return verdicts(flags, judge, name, supports)[0].mean(axis=1)


def insurance_fold(flags, number):
    X, y = load_table(flags.data, "insurance")
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=N_INSURANCE_FOLDS // 5, random_state=0)
    train, test = list(folds.split(X, y))[number]
    support, X = (
        SubsetSelector(random_state=number).fit(X.iloc[train], y[train]).support_,
        as_numbers(X),
    )
    aucs = [
        fit_and_score(
            "forest", "insurance", number, X[train][:, kept], X[test][:, kept], y[train], y[test]
        )[1]
        for kept in (support, slice(None))
    ]
    return [int(support.sum()), *aucs]


def report(flags):
    tables = {name: entries(flags, name) for name in flags.tables or TABLES}
    own = [remembered(flags, default_run, n, split) for n in tables for split in range(N_SPLITS)]
    unit = np.median([run["yardstick"] for run in own])
    _by_table(flags, tables, unit)
    _summary(flags, tables)
    if not flags.tables:  # The chart belongs to the manual.
        _draw(flags, tables, unit)
    if "insurance" in tables:
        _insurance(flags)


def _insurance(flags):
    sizes, kept, everything = np.transpose(
        [remembered(flags, insurance_fold, i) for i in range(N_INSURANCE_FOLDS)]
    )
    print(
        f"\ninsurance, {N_INSURANCE_FOLDS} folds: AUC {kept.mean():.3f} with {sizes.mean():.1f} "
        f"columns (at most {sizes.max():.0f}), against {everything.mean():.3f} with all."
    )


def _by_table(flags, tables, unit):
    methods = [ALL, *PEERS, OURS]
    print_row("table", *methods, "against all, in standard errors", header=True)
    for name, found in tables.items():
        base, cells = verdicts(flags, "forest", name, found[ALL].supports)[0], {}
        for method, entry in found.items():
            losses, figure = verdicts(flags, "forest", name, entry.supports)
            share = gmean(losses.mean(axis=1) / base.mean(axis=1))
            seconds = "" if method == ALL else f" / {unit * entry.yardsticks.mean():.1f}"
            cells[method] = f"{share:.2f} / {figure:.3f} / {entry.sizes.mean():.0f}{seconds}"
        gaps = verdicts(flags, "forest", name, found[OURS].supports)[0] - base
        lead = gaps.mean() / (gaps.std() / gaps.size**0.5 or 1)
        print_row(name, *(cells.get(method, "unfinished") for method in methods), f"{lead:+.1f}")


def _summary(flags, tables):
    judges = ["forest", "boosting", "linear"]
    print()
    names = [f"loss, {judge}" for judge in judges]
    print_row(
        "against",
        "tables",
        *names,
        "columns",
        "times as fast",
        "at least",
        "it wins on",
        header=True,
    )
    for rival in [ALL, *PEERS]:
        both = {name: (each[OURS], each[rival]) for name, each in tables.items() if rival in each}

        def loss_ratios(judge, both=both):
            return {
                name: gmean(
                    np.divide(*(mean_losses(flags, judge, name, each.supports) for each in pair))
                )
                for name, pair in both.items()
            }

        losses = [f"{gmean(list(loss_ratios(judge).values())):.3f}" for judge in judges]
        size = gmean([ours.sizes / theirs.sizes for ours, theirs in both.values()], axis=None)
        speeds = [gmean(theirs.yardsticks / ours.yardsticks) for ours, theirs in both.values()]
        speed = (
            ["", ""] if rival == ALL else [f"{each:.3g}" for each in (gmean(speeds), min(speeds))]
        )
        wins = ", ".join(name for name, ratio in loss_ratios("forest").items() if ratio > 1)
        print_row(rival, len(both), *losses, f"{size:.2f}", *speed, wins or "none")


def _draw(flags, tables, unit):
    tables = {name: found for name, found in tables.items() if set(PEERS) <= found.keys()}
    axes = Figure((6.4, 3.6), layout="constrained").subplots()
    for method in [*PEERS, OURS]:
        losses = [
            np.divide(
                *(
                    mean_losses(flags, "forest", name, found[each].supports)
                    for each in (method, ALL)
                )
            )
            for name, found in tables.items()
        ]
        size = gmean([found[method].sizes for found in tables.values()], axis=None)
        seconds = unit * gmean([found[method].yardsticks for found in tables.values()], axis=None)
        spot, colour = (
            (seconds, gmean(losses, axis=None)),
            "#1f5fa8" if method == OURS else "#5b6471",
        )
        axes.plot(*spot, "o", color=colour)
        label = f"{method}\n{size:.0f} columns"
        is_above = method in ("RFECV", "genetic")  # Clear of Boruta and of the dotted line.
        placing = {"ha": "center", "va": "bottom" if is_above else "top"}
        offset = (0, 5 if is_above else -6)
        axes.annotate(label, spot, offset, textcoords="offset points", color=colour, **placing)
    axes.axhline(1, color="#b9c1cc", linestyle=":")
    axes.set(xscale="log", xlabel="CPU seconds", ylabel="loss, as a share of all columns'")
    axes.set_title(f"Geometric means over {len(tables)} tables", loc="left")
    axes.margins(0.12, 0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(CHART, dpi=120)
