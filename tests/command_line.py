from typer.testing import CliRunner

from featwalk._cli import app


def featwalk(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
