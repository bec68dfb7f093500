"""The command line: one module for each command, written on the public API.

``--help`` imports them all, so each imports NumPy and scikit-learn only once it runs.
"""

import atexit
import gc

import typer

from featwalk._cli import apply, build, compare, demo, rank, relevant, select, slices
from featwalk._cli.terminal import guarding_the_process

# New objects between two sweeps of the garbage collector. Sweeping those that imports create, at
# the start and at exit, would be much of a short run.
OBJECTS_PER_SWEEP = 500_000

app = typer.Typer(
    help="Feature selection: which columns does my model need, and can I trust that answer?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(select.select)
app.command()(build.build)
app.command()(apply.apply)
app.command()(relevant.relevant)
app.command()(rank.rank)
app.command()(compare.compare)
app.command()(slices.slices)


def main() -> None:
    gc.set_threshold(OBJECTS_PER_SWEEP)
    atexit.register(gc.freeze)
    with guarding_the_process():
        # On Windows, Typer would expand sensor_* against file names, and not column names.
        app(prog_name="featwalk", windows_expand_args=False)
