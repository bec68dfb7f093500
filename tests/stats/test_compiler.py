import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import featwalk

BIN_TWO_VALUES = (
    "import gc, numpy as np; from featwalk._stats.binning import bin_values; gc.{}();"
    "print(bin_values(np.array([5.0, 1.0])), gc.isenabled())"
)


def run(collects_garbage=True, **environment):
    """Also checks that compiling leaves the garbage collector as it was."""
    code = BIN_TWO_VALUES.format("enable" if collects_garbage else "disable")
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout == f"[1 0] {collects_garbage}\n", done.stderr
    return done.stderr


def test_only_the_first_run_says_it_is_compiling(tmp_path):
    assert run(collects_garbage=False, NUMBA_CACHE_DIR=str(tmp_path)).count("compiling") == 1
    assert run(NUMBA_CACHE_DIR=str(tmp_path)) == ""


def test_with_no_writable_folder_every_run_says_so_and_names_the_remedy(tmp_path):
    # Permissions do not stop root, so a file stands where each cache folder would be made.
    package = tmp_path / "installed" / "featwalk"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(featwalk.__file__).parent, package, ignore=ignore)
    (package / "_stats/kernels" / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    read_only = {"PYTHONPATH": str(package.parent), "HOME": str(home), "XDG_CACHE_HOME": str(home)}

    stderr = run(**read_only, NUMBA_CACHE_DIR="")
    assert stderr.count("compiling") == 1
    assert "every run" in stderr
    assert "NUMBA_CACHE_DIR" in stderr
    assert "first run" not in stderr
    assert "first run" in run(**read_only, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


@pytest.mark.skipif(sys.platform == "win32", reason="It limits the size of files.")
def test_a_cache_that_is_damaged_stale_or_full_is_compiled_afresh(tmp_path):
    package = tmp_path / "featwalk"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        Path(featwalk.__file__).parent / "_stats/kernels", package / "_stats/kernels", ignore=ignore
    )
    (package / "__init__.py").touch()
    constants = package / "_stats/kernels" / "constants.py"
    (package / "_stats/kernels" / "probe.py").write_text(
        "from featwalk._stats.kernels.compiler import kernel\n"
        "from featwalk._stats.kernels.constants import ANSWER\n"
        "@kernel\ndef answer(): return ANSWER\n"
    )

    def answer(before=""):
        code = f"from featwalk._stats.kernels.probe import answer; {before}print(answer())"
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path)}
        line = [sys.executable, "-B", "-c", code]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), done.stderr

    constants.write_text("ANSWER = 1")
    assert answer()[0] == 1
    # The disk takes the small index, but not the machine code that it points to.
    constants.write_text("ANSWER = 2")
    value, notices = answer("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); ")
    assert value == 2
    assert "could not keep" in notices
    assert answer()[0] == 2
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert answer()[0] == 2
    assert answer() == (2, "")


def test_no_kernel_reads_or_writes_out_of_bounds(tmp_path):
    """Compiled code checks no index, so run awkward tables once with the checks on."""
    script = Path(__file__).with_name("out_of_bounds.py")
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.split() == []  # It prints the kernels that it did not reach.
