"""Run the slow peers that peers.json lacks. From benchmarks/: ``python -m relevance.peers``."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
from common import flag_parser
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from relevance.designs import DESIGNS, planted
from relevance.runs import timed_run

STORED = Path(__file__).with_name("peers.json")


def ipss_q_values(table, seed):
    """IPSS with its defaults, which rank by gradient boosting."""
    from ipss import ipss

    np.random.seed(seed)  # noqa: NPY002 (IPSS draws from NumPy's global generator.)
    by_column = ipss(table.X, table.y)["q_values"]
    return np.array([by_column.get(column, 1.0) for column in range(table.X.shape[1])])


def boruta_q_values(table, seed):
    """BorutaPy as its README sets it up. It takes no level, so its finds count at every one."""
    from boruta import BorutaPy

    forest = RandomForestClassifier if table.has_classes else RandomForestRegressor
    search = BorutaPy(forest(max_depth=5, max_features="sqrt"), "auto", random_state=seed)
    return np.where(search.fit(table.X, table.y).support_, 0.0, 1.0)


# Each peer's method, package and number of seeds.
PEERS = {"IPSS": (ipss_q_values, "ipss", 5), "Boruta": (boruta_q_values, "Boruta", 1)}


def read_runs():
    """The stored runs, by "peer/design/seed"."""
    return json.loads(STORED.read_text()) if STORED.exists() else {}


def main():
    flags = flag_parser(__doc__).parse_args()
    runs = read_runs()
    for peer, (method, package, n_seeds) in PEERS.items():
        for seed in range(n_seeds):
            for design in DESIGNS:
                key = f"{peer}/{design}/{seed}"
                if key in runs:
                    continue
                run = timed_run(method, planted(flags.data, design, seed), seed)
                runs[key] = {"version": version(package), **run}
                lines = [f"{json.dumps(each)}: {json.dumps(runs[each])}" for each in sorted(runs)]
                STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
                print(key, run["seconds"], flush=True)


if __name__ == "__main__":
    main()
