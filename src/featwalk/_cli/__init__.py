"""The command line."""

from featwalk._cli.commands import app


def main() -> None:
    app(prog_name="featwalk")
