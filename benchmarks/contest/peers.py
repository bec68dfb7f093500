"""Run the peers that peers.json lacks, store what they choose, and judge it.

From benchmarks/, run ``python -m contest.peers``. A stopped run resumes, and several may run at
once. Delete an entry of peers.json to run it again.
"""

import fcntl
import json
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from common import flag_parser

from contest import linear_peers, tree_peers
from contest.judges import Judge
from contest.tables import FIT_SECONDS, HALVES, load_split, n_splits
from contest.timing import timed_run

STORED = Path(__file__).with_name("peers.json")
# A case that passes its limit is stored as "did not finish".
MAX_CPU_SECONDS = 600
MAX_SLOW_PEER_CPU_SECONDS = 150


@dataclass(frozen=True)
class Peer:
    select: Callable
    module: str  # Imported before the clock starts. Its package's version is stored.
    is_slow: bool = False  # To save CPU, it gets the first split only and the lower limit.


PEERS = {
    "top gain": Peer(tree_peers.top_gain, "lightgbm"),
    "RFE": Peer(tree_peers.rfe, "lightgbm"),
    "RFECV": Peer(tree_peers.rfecv, "lightgbm"),
    "lasso": Peer(linear_peers.lasso_cv, "sklearn"),
    "lasso path": Peer(linear_peers.lasso_at_budgets, "sklearn"),
    "top forest": Peer(tree_peers.top_forest_importance, "sklearn"),
    "abess": Peer(linear_peers.abess_by_criterion, "abess"),
    "abess at k": Peer(linear_peers.abess_at_budgets, "abess"),
    "CatBoost": Peer(tree_peers.catboost, "catboost", is_slow=True),
    "ShapRFECV": Peer(tree_peers.shap_rfecv, "probatus.feature_elimination", is_slow=True),
}


def run_key(peer, table, split_number):
    return f"{peer}/{table}/{split_number}"


def read_runs(file):
    """The stored runs by ``run_key``. One without columns says why under "failure"."""
    return json.loads(file.read_text()) if file.exists() else {}


def _add_run(flags, key, run):
    with (flags.results / "locks" / "peers").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = read_runs(flags.peers_file) | {key: run}
        lines = [
            f"{json.dumps(each)}: {json.dumps(runs[each], separators=(',', ':'))}"
            for each in sorted(runs)
        ]
        draft = flags.peers_file.with_suffix(".draft")
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        draft.replace(flags.peers_file)


def _run_under_limit(peer, split, limit):
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    return timed_run(peer.select, split)


def _run(peer, split):
    """Run the peer in a process of its own, which the system ends at the CPU limit."""
    import_module("lightgbm")
    import_module(peer.module)
    package = "scikit-learn" if peer.module == "sklearn" else peer.module.partition(".")[0]
    limit = MAX_SLOW_PEER_CPU_SECONDS if peer.is_slow else MAX_CPU_SECONDS
    with ProcessPoolExecutor(1) as process:
        try:
            run = process.submit(_run_under_limit, peer, split, limit).result()
        except BrokenProcessPool:
            run = {"failure": f"did not finish: crashed, or passed {limit} CPU seconds"}
        except Exception as error:
            run = {"failure": f"{type(error).__name__}: {error}"}
    return {"version": f"{package} {version(package)}", **run}


def _cases(peers, tables):
    """Yield (peer, table, split number): slow peers last, and cheap tables first."""
    quick = [peer for peer in peers if not PEERS[peer].is_slow]
    slow = [peer for peer in peers if PEERS[peer].is_slow]
    tables = sorted(tables, key=FIT_SECONDS.get)
    for half in HALVES.values():
        for table in tables:
            if table in half:
                for split_number in range(n_splits(table)):
                    for peer in quick:
                        yield peer, table, split_number
    for table in tables:
        for peer in slow:
            yield peer, table, 0


def _run_and_judge(flags, peer, table, split_number):
    key = run_key(peer, table, split_number)
    run = read_runs(flags.peers_file).get(key)
    if run is None:
        run = _run(PEERS[peer], load_split(flags.data, table, split_number))
        _add_run(flags, key, run)
        print(key, run.get("failure") or f"{run['seconds']:.1f} s", flush=True)
    for name in ("lightgbm", "linear"):
        judge = Judge(name, flags.data, flags.results)
        for columns in run.get("columns", {}).values():
            judge.relative_loss(table, split_number, columns)


def main():
    parser = flag_parser(__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tables", nargs="+", choices=FIT_SECONDS, default=list(FIT_SECONDS))
    parser.add_argument("--peers-file", type=Path, default=STORED)
    flags = parser.parse_args()
    locks = flags.results / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    for peer, table, split_number in _cases(flags.peers, flags.tables):
        with (locks / f"{peer}-{table}-{split_number}").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue  # Another process has this case.
            _run_and_judge(flags, peer, table, split_number)


if __name__ == "__main__":
    main()
