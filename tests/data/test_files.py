import errno
import stat
import subprocess
import sys
import time

import pytest

from featwalk._utils.checks import InputError
from featwalk._utils.files import atomic_path, write_atomically


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_is_drafted_beside_its_place_with_ordinary_permissions(tmp_path):
    out = tmp_path / f"{'long' * 62}.json"
    with atomic_path(out) as draft:
        draft.write_text("new")
        assert list(tmp_path.iterdir()) == [draft]
    assert list(tmp_path.iterdir()) == [out]
    (tmp_path / "ordinary").write_text("")
    assert mode(out) == mode(tmp_path / "ordinary")


@pytest.mark.parametrize("permissions", [0o600, 0o666, 0o400])
def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path, permissions):
    real = tmp_path / "real"
    real.write_text("old")
    real.chmod(permissions)
    link = tmp_path / "link"
    link.symlink_to(real)
    with atomic_path(link) as draft:
        draft.write_text("new")
        assert mode(draft) & 0o077 & ~permissions == 0
    assert link.is_symlink()
    assert (real.read_text(), mode(real)) == ("new", permissions)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    def fill_the_disk():
        with atomic_path(out) as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    out = tmp_path / "out"
    out.write_text("old")
    with pytest.raises(InputError, match=r"Cannot write .*out: No space left"):
        fill_the_disk()
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "old"


def test_a_file_is_written_where_no_process_can_be_started(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    write_atomically(tmp_path / "out", b"new")
    assert (tmp_path / "out").read_bytes() == b"new"


KILLED_WHILE_WRITING = """
import os, pathlib, signal
from featwalk._utils.files import atomic_path

with atomic_path(pathlib.Path("out")) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_writer_leaves_no_draft(tmp_path):
    writer = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], cwd=tmp_path)
    assert writer.returncode == -9
    give_up = time.monotonic() + 60
    while any(tmp_path.iterdir()) and time.monotonic() < give_up:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())
