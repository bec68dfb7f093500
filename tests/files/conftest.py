from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest

from featwalk._cli.files.file import File
from featwalk._cli.files.reader import read_file
from featwalk._cli.files.roles import Roles
from featwalk._data.table import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read bytes or text as a file. The keywords are the flags.

    Beside what the reader returns, ``table`` and its ``cells`` are X as ``fit`` sees it.
    """
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, target="y", **flags):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        how = {each.name: flags.pop(each.name) for each in fields(File) if each.name in flags}
        reading = read_file(File(path, **how), Roles(target, **flags))
        table = read_table(reading.X)
        cells = np.column_stack([table.column(index) for index in range(table.n_columns)])
        return SimpleNamespace(**vars(reading), table=table, cells=cells)

    return read
