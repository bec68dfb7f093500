from dataclasses import fields

import pytest

from featwalk._cli.files.file import File
from featwalk._cli.files.reading import read_file
from featwalk._cli.files.roles import Roles


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read bytes or text as a file. The keywords are the flags."""
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, target="y", **flags):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        how = {each.name: flags.pop(each.name) for each in fields(File) if each.name in flags}
        return read_file(File(path, **how), Roles(target, **flags))

    return read
