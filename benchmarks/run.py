"""Measure the tables of docs/benchmarks.md, except the contest's. A stopped run resumes."""

import warnings
from importlib import import_module

from common import compile_kernels, flag_parser
from threadpoolctl import threadpool_limits

# Each module has a function report(flags).
PARTS = {
    "speed": "speed.forest",
    "corners": "speed.corners",
    "first": "speed.first_run",
    "stages": "contest.ablation",
    "improving": "contest.improving",
    "trust": "calibration.trust",
    "grid": "calibration.grid",
    "paired": "calibration.paired",
    "scale": "speed.scale",
    "cores": "speed.cores",
    "cluster": "speed.cluster",
    "planted": "calibration.planted",
    "defaults": "planted.grid",
    "cli": "speed.command_line",
    "reading": "speed.reading",
    "classical": "speed.classical",
    "cases": "calibration.cases",
}


def parse_flags():
    parser = flag_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--tables", nargs="+", help="other tables than each part's own")
    flags = parser.parse_args()
    unknown = set(flags.parts) - set(PARTS)
    if unknown:
        parser.error(f"no such part: {', '.join(unknown)}")
    return flags


def main():
    flags = parse_flags()
    warnings.filterwarnings("ignore", ".*rare classes")
    modules = {name: import_module(PARTS[name]) for name in flags.parts or PARTS}
    compile_kernels()
    with threadpool_limits(1):
        for name, module in modules.items():
            print(f"\n## {name}\n")
            module.report(flags)


if __name__ == "__main__":
    main()
