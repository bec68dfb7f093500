"""The classical methods against other implementations, by turns on one core.

It needs the peers (``pip install '.[peers]'``), and for CFS Java and Debian's package ``weka``.
"""

import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import HERE, as_numbers, load_table, remembered, table_path
from publish import store_table
from scipy import sparse

from featwalk import RankSelector, SubsetSelector
from featwalk._stats.discrete import DEFAULT_BINS, cut, equal_cuts

TABLES = ["spambase", "madelon"]
WEKA = "/usr/share/java/weka.jar"
N_REPEATS, MOST_PICKS = 5, 50


def seconds_of(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def by_turns(*works):
    """The median of each, after a first run that compiles."""
    rounds = [[seconds_of(work) for work in works] for _ in range(1 + N_REPEATS)]
    return np.median(rounds[1:], axis=0).tolist()


def relieff(flags, name):
    import fast_select
    import skrebate

    X, y = load_table(flags.data, name)
    X = as_numbers(X)
    ours, fast = by_turns(
        lambda: RankSelector("relieff", k=10).fit(X, y),
        lambda: fast_select.ReliefF(10, n_neighbors=10, backend="cpu", n_jobs=1).fit(X, y),
    )
    slow = seconds_of(lambda: skrebate.ReliefF(10, n_neighbors=10, n_jobs=1).fit(X, y))
    return ours, {"skrebate": slow, "fast-select": fast}


def mrmr(flags, name):
    """fast-select is handed our bins. Our time includes making them."""
    import fast_select
    import numba
    from mrmr import mrmr_classif

    numba.set_num_threads(1)
    frame, y = load_table(flags.data, name)
    X, k = as_numbers(frame), min(frame.shape[1] // 2, MOST_PICKS)
    bins = np.column_stack([cut(x, equal_cuts(x, DEFAULT_BINS)).levels for x in X.T]).astype(int)
    own, peer = RankSelector("mrmr", k=k), fast_select.mRMR(k, backend="cpu")
    ours, fast = by_turns(lambda: own.fit(X, y), lambda: peer.fit(bins, y))
    if set(own.get_support(indices=True)) != set(peer.top_features_):
        print(f"On {name}, fast-select's mRMR picks other columns.", file=sys.stderr)
    slow = seconds_of(lambda: mrmr_classif(frame, pd.Series(y), k, n_jobs=1, show_progress=False))
    return ours, {"mrmr_selection": slow, "fast-select": fast}


def cfs(flags, name):
    """Weka's time is its own thread's in a warm JVM, so without loading or garbage collection."""
    X, y = load_table(flags.data, name)
    X, selector = as_numbers(X), SubsetSelector("cfs", search="best-first")
    header = ["@relation table", *(f"@attribute x{i} numeric" for i in range(X.shape[1]))]
    header += [f"@attribute y {{{','.join(map(str, np.unique(y)))}}}", "@data"]
    with TemporaryDirectory() as folder:
        arff = Path(folder) / "table.arff"
        arff.write_text("\n".join(header) + "\n")
        pd.DataFrame(X).assign(y=y).to_csv(arff, mode="a", header=False, index=False, na_rep="?")
        command = ["java", "-cp", WEKA, HERE / "speed" / "WekaCfs.java", arff]
        *seconds, chosen = subprocess.check_output(command, text=True).splitlines()
    (ours,) = by_turns(lambda: selector.fit(X, y))
    if chosen != str(selector.get_support(indices=True).tolist()):
        print(f"On {name}, Weka's CFS chooses other columns.", file=sys.stderr)
    return ours, {"Weka": median(map(float, seconds[-N_REPEATS:]))}


def wide_cfs(flags, name):
    code = f"""
import time, pandas, featwalk
table = pandas.read_csv({str(table_path(flags.data, name))!r})
selector, start = featwalk.SubsetSelector("cfs", search="best-first"), time.process_time()
selector.fit(table.drop(columns="target"), table["target"])
print(selector.support_.sum(), selector.n_evals_, round(time.process_time() - start))
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
    return list(map(int, subprocess.check_output([sys.executable, "-c", code], text=True).split()))


def on_sparse(flags, name, method):
    X, y = load_table(flags.data, name)
    selector = RankSelector(method, k=50, random_state=0)
    if method == "cfs":
        selector = SubsetSelector(method, search="best-first")
    X = as_numbers(X)
    expected, X = selector.fit(X, y).support_, sparse.csr_array(X)
    tracemalloc.start()
    is_same = bool((selector.fit(X, y).support_ == expected).all())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return is_same, peak / 2**20


def report_speed(flags):
    rows = []
    for label, measure in (("ReliefF", relieff), ("mRMR", mrmr), ("CFS, best-first", cfs)):
        for name in flags.tables or TABLES:
            ours, peers = remembered(flags, measure, name)
            rows += [
                [label, name, f"{ours:.3f}", peer, f"{theirs:.2f}", f"{theirs / ours:.1f}"]
                for peer, theirs in peers.items()
            ]
    header = ["method", "data set", "seconds", "peer", "its seconds", "speed-up"]
    store_table(flags, "classical", header, rows, is_complete=not flags.tables)


def report_wide(flags):
    size, n_evals, seconds, peak = remembered(flags, wide_cfs, "prostate_ge")
    header = ["data set", "subsets scored", "seconds", "columns kept", "peak MB"]
    row = ["prostate_ge", f"{n_evals:,}", seconds, size, f"{peak / 1024:.0f}"]
    store_table(flags, "classical-wide", header, [row])


def report_sparse(flags):
    rows = []
    for method in ["pearson", "mutual-info", "info-gain", "relieff", "mrmr", "lasso", "cfs"]:
        is_same, peak = remembered(flags, on_sparse, "basehock", method)
        rows.append([method, f"{peak:.0f}", "yes" if is_same else "no"])
    header = ["method", "peak MB", "same columns as on dense input"]
    store_table(flags, "classical-sparse", header, rows)


def report(flags):
    report_speed(flags)
    report_wide(flags)
    report_sparse(flags)
