"""Print the grid of planted truths. A stopped run prints what it has, and resumes."""

from common import compile_kernels, flag_parser
from threadpoolctl import threadpool_limits

from planted.grid import add_flags, report

if __name__ == "__main__":
    flags = add_flags(flag_parser(__doc__)).parse_args()
    compile_kernels()
    with threadpool_limits(1):
        report(flags)
