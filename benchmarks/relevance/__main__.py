"""Measure the tables of docs/relevance.md. From benchmarks/, run ``python -m relevance``."""

import subprocess
import sys
import warnings

import numpy as np
from common import compile_kernels, flag_parser, remembered
from publish import store_table
from scipy.stats import false_discovery_control, gmean, pearsonr

from featwalk import RelevanceSelector
from relevance import awkward
from relevance.designs import DESIGNS, HELD_OUT, TUNING, planted
from relevance.peers import PEERS, read_runs
from relevance.runs import LEVELS, timed_run

N_SEEDS = 30
USUAL_LEVEL = 0.1
AWKWARD_CASES = {case.__name__: case for case in awkward.CASES}
MEMORY_PROGRAM = """
import resource, numpy, featwalk
X = numpy.random.default_rng(0).normal(size=(200, 20_000))
featwalk.{}(random_state=0).fit(X, X[:, :3].sum(axis=1) > 0)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def featwalk_q_values(table, seed):
    return RelevanceSelector(random_state=seed).fit(table.X, table.y).q_values_


def pearson_q_values(table, seed):
    return false_discovery_control(pearsonr(table.X, table.y[:, None], axis=0).pvalue)


QUICK = {"featwalk": featwalk_q_values, "Pearson": pearson_q_values}


def quick_run(flags, method, design, seed):
    return timed_run(QUICK[method], planted(flags.data, design, seed), seed)


def awkward_run(flags, case, seed):
    arguments, adjust_for = AWKWARD_CASES[case](np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        selector = RelevanceSelector(adjust_for=adjust_for, random_state=seed).fit(**arguments)
    true, false = np.split(selector.q_values_, [awkward.N_RELEVANT])
    return {"true": true.tolist(), "false": false.tolist(), "n_relevant": awkward.N_RELEVANT}


def peak_megabytes(flags, selector):
    program = MEMORY_PROGRAM.format(selector)
    return int(subprocess.check_output([sys.executable, "-c", program]))


def runs_of(flags, method, design, n_seeds=N_SEEDS):
    if method in QUICK:
        return [remembered(flags, quick_run, method, design, seed) for seed in range(n_seeds)]
    stored = read_runs()
    return [stored[f"{method}/{design}/{seed}"] for seed in range(PEERS[method][2])]


def found(runs, kind, level):
    return np.array([np.sum(np.array(run[kind]) <= level) for run in runs])


def power(runs, level):
    return found(runs, "true", level).mean() / (runs[0]["n_relevant"] or np.nan)


def false_shares(runs, level):
    false = found(runs, "false", level)
    return false / np.maximum(false + found(runs, "true", level), 1)


def false_share_cells(runs):
    """At each level, and then the greatest of their standard errors."""
    shares = [false_shares(runs, level) for level in LEVELS]
    error = max(each.std(ddof=1) / len(each) ** 0.5 for each in shares)
    return [f"{each:.3f}" for each in (*np.mean(shares, axis=1), error)]


def in_reference_jobs(runs):
    return gmean([run["seconds"] / run["reference_seconds"] for run in runs])


def report_false_discoveries(flags):
    by_name = {design: runs_of(flags, "featwalk", design) for design in DESIGNS}
    for case in AWKWARD_CASES:
        runs = [remembered(flags, awkward_run, case, seed) for seed in range(2 * N_SEEDS)]
        by_name[case.replace("_", " ")] = runs
    rows = [
        [name, *false_share_cells(runs), f"{power(runs, USUAL_LEVEL):.2f}".replace("nan", "")]
        for name, runs in by_name.items()
    ]
    levels = labelled("FDR", [f"at {level}" for level in LEVELS])
    header = ["design", *levels, "standard error", f"power at {USUAL_LEVEL}"]
    store_table(flags, "relevance-fdr", header, rows)


def labelled(label, headings):
    """The headings of a group of columns, with the group's label on the first."""
    return [f"{label} {headings[0]}", *headings[1:]]


def report_peers(flags):
    """On the seeds that IPSS has, so that all see the same tables. Boruta has the first alone."""
    n_seeds = PEERS["IPSS"][2]
    methods = [*QUICK, *PEERS]
    rows = []
    for design in [each for each in DESIGNS if each != "noise"]:
        runs = [runs_of(flags, method, design, n_seeds) for method in methods]
        for level in LEVELS:
            powers = [f"{power(each, level):.2f}" for each in runs]
            shares = [f"{false_shares(each, level).mean():.2f}" for each in runs[1:]]
            rows.append([design, level, *powers, *shares])
    header = ["design", "level", *labelled("power:", methods), *labelled("FDR:", methods[1:])]
    store_table(flags, "relevance-peers", header, rows)


def report_time(flags):
    rows = []
    for half, designs in (("tuning", TUNING), ("held out", HELD_OUT)):
        ratios = [
            [
                in_reference_jobs(runs_of(flags, peer, design))
                / in_reference_jobs(runs_of(flags, "featwalk", design))
                for peer in PEERS
            ]
            for design in designs
        ]
        for design, row in zip(
            [*designs, f"{half}: geometric mean"], [*ratios, gmean(ratios)], strict=True
        ):
            rows.append([design, *(f"{ratio:.0f}" for ratio in row)])
    store_table(flags, "relevance-time", ["CPU time over featwalk's", *PEERS], rows)


def report_memory(flags):
    selectors = "RelevanceSelector", "SubsetSelector"
    rows = [[selector, remembered(flags, peak_megabytes, selector)] for selector in selectors]
    store_table(flags, "relevance-memory", ["200 rows, 20,000 columns", "peak MB"], rows)


PARTS = {
    "fdr": report_false_discoveries,
    "peers": report_peers,
    "time": report_time,
    "memory": report_memory,
}


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    flags = parser.parse_args()
    compile_kernels()
    for name in flags.parts:
        PARTS[name](flags)


if __name__ == "__main__":
    main()
