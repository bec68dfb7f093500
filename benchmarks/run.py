"""Print the tables of docs/benchmarks.md. A stopped run resumes where it was."""

import warnings

import cases
import classical
import cluster_model
import command_line
import contest
import contest_neighbours
import forest_speed
import learning
import planted
import scale
import trust
from common import parse_flags
from threadpoolctl import threadpool_limits

from featwalk import score_subsets

PARTS = {
    "speed": forest_speed,
    "contest": contest,
    "neighbours": contest_neighbours,
    "learning": learning,
    "trust": trust,
    "scale": scale,
    "cluster": cluster_model,
    "planted": planted,
    "cli": command_line,
    "classical": classical,
    "cases": cases,
}

if __name__ == "__main__":
    flags = parse_flags(PARTS)
    warnings.filterwarnings("ignore", ".*rare classes")
    score_subsets([[0], [1]] * 5, [0, 1] * 5, [[0]])  # Compile before any clock starts.
    with threadpool_limits(1):
        for name in flags.parts or PARTS:
            print(f"\n## {name}\n")
            PARTS[name].report(flags)
