"""Print the tables of docs/benchmarks.md. A stopped run resumes where it was."""

import warnings

import cases
import classical
import command_line
import forest_speed
import planted
import selection
from common import parse_flags
from threadpoolctl import threadpool_limits

from featwalk import score_subsets

PARTS = {
    "speed": forest_speed,
    "selection": selection,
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
