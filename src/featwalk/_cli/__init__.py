"""The command line."""

import atexit
import gc

from featwalk._cli.commands import app


def main() -> None:
    # Sweeping the objects that imports create, at start and at exit, is much of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    app(prog_name="featwalk")
