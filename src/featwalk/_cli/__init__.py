"""The command line.

``commands`` declares each command's flags, and hands them to a module of that command's own.
"""

import atexit
import gc

from featwalk._cli.commands import app
from featwalk._cli.process import guarding_the_process

# New objects between two sweeps of the garbage collector. Sweeping those that imports create, at
# the start and at exit, would be much of a short run.
OBJECTS_PER_SWEEP = 500_000


def main() -> None:
    gc.set_threshold(OBJECTS_PER_SWEEP)
    atexit.register(gc.freeze)
    with guarding_the_process():
        # On Windows, Typer would expand sensor_* against file names, and not column names.
        app(prog_name="featwalk", windows_expand_args=False)
