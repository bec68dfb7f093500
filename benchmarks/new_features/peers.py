"""Run the peers that peers.json lacks. Delete an entry of that file to run it again.

From benchmarks/, run ``python -m new_features.peers pipeline``, or ``openfe`` in its place.
OpenFE 0.0.12 needs scikit-learn below 1.6, and so an environment of its own.
"""

import fcntl
import json
import os
import warnings
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import Stopwatch, flag_parser
from contest.peers import read_runs
from contest.tables import FIT_SECONDS, load_split, n_splits
from contest.timing import reference_seconds
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from new_features.runs import JUDGE_OF, loss_on_test_rows, run_transformer

STORED = Path(__file__).with_name("peers.json")
N_NEW_FEATURES = 30  # FeatureSearch's default.
# OpenFE fits a model for each pair of columns and each operator, so wider tables take it too long.
MAX_OPENFE_COLUMNS = 30


def run_key(peer, objective, table, split_number):
    return f"{peer}/{objective}/{table}/{split_number}"


def pipeline(objective, split):
    """CandidateFeatures with its defaults, and then a selection with no limit on its size."""
    from featwalk import SubsetSelector
    from featwalk.construction import CandidateFeatures

    steps = make_pipeline(
        CandidateFeatures(random_state=split.number),
        SubsetSelector(objective, random_state=split.number),
    )
    return {"version": f"featwalk {version('featwalk')}"} | run_transformer(steps, objective, split)


def _seconds_with_children():
    return sum(os.times()[:4])


def openfe(split):
    """OpenFE's best features with its defaults, beside all the raw columns, for each objective.

    It transforms the training and the test rows together, as its manual says.
    """
    from openfe import OpenFE, transform

    X_train = split.X_train.reset_index(drop=True)
    X_test = split.X_test.set_axis(range(len(X_train), len(X_train) + len(split.X_test)))
    task = "regression" if split.is_regression else "classification"
    # It writes its working files into the current folder.
    with TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        reference = reference_seconds(split)
        with Stopwatch(_seconds_with_children) as watch:
            ranked = OpenFE().fit(
                X_train.copy(),
                pd.DataFrame({"target": split.y_train}),
                task=task,
                n_jobs=1,
                seed=split.number,
                verbose=False,
            )
        tables = transform(X_train, X_test, ranked[:N_NEW_FEATURES], n_jobs=1)
    return {
        objective: {
            "version": f"openfe {version('openfe')}",
            "loss": loss_on_test_rows(objective, split, *tables),
            "seconds": round(watch.seconds, 3),
            "reference_seconds": round(reference, 4),
        }
        for objective in JUDGE_OF
    }


def _add_run(file, key, run):
    with Path(__file__).open() as lock:  # Several processes may run at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = read_runs(file) | {key: run}
        lines = [f"{json.dumps(each)}: {json.dumps(runs[each])}" for each in sorted(runs)]
        draft = file.with_suffix(".draft")
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        draft.replace(file)
    print(key, run, flush=True)


def _run_pipeline(flags, table):
    for number in range(n_splits(table)):
        for objective in JUDGE_OF:
            key = run_key("pipeline", objective, table, number)
            if key not in read_runs(flags.peers_file):
                split = load_split(flags.data, table, number)
                _add_run(flags.peers_file, key, pipeline(objective, split))


def _run_openfe(flags, table):
    split = load_split(flags.data, table, 0)
    is_stored = run_key("openfe", "linear", table, 0) in read_runs(flags.peers_file)
    if not is_stored and split.n_columns <= MAX_OPENFE_COLUMNS:
        for objective, run in openfe(split).items():
            _add_run(flags.peers_file, run_key("openfe", objective, table, 0), run)


def main():
    peers = {"pipeline": _run_pipeline, "openfe": _run_openfe}
    parser = flag_parser(__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("--tables", nargs="+", choices=FIT_SECONDS, default=list(FIT_SECONDS))
    parser.add_argument("--peers-file", type=Path, default=STORED)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in flags.tables:
        peers[flags.peer](flags, table)


if __name__ == "__main__":
    main()
