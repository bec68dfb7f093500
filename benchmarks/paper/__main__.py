"""Run the study of Liu et al. 2021, then store the tables and draw the figures of its page.

A stopped study resumes where it was. Its runs take hours, so they outlive changes to the code:
delete results/paper, or the runs that a change touches, to measure them again.
"""

import sys
import warnings
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from common import HERE, flag_parser
from threadpoolctl import threadpool_limits

from featwalk import SubsetSelector
from featwalk.searches import ESMCRFS
from paper import figures, plan, tables
from paper.runs import measure, result_file


def warm_up():
    SubsetSelector(search=ESMCRFS(2)).fit([[0], [1]] * 5, [0, 1] * 5)


if __name__ == "__main__":
    parser = flag_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="where the page is")
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", ".*rare classes")
    # Compile off the clock, and elsewhere: every run would inherit the compiler's memory.
    with get_context("fork").Pool(1) as compiler:
        compiler.apply(warm_up)
    warm_up()
    # A process for each run, so that its peak memory is its own.
    with threadpool_limits(1), get_context("fork").Pool(flags.jobs, maxtasksperchild=1) as pool:
        for stage in plan.stages():
            waiting = [run for run in stage if not result_file(flags, run).exists()]
            for place, run in enumerate(pool.imap_unordered(partial(measure, flags), waiting), 1):
                print(f"{place}/{len(waiting)}", *run, file=sys.stderr)
    tables.store(flags)
    figures.write(flags, flags.docs / "figures")
