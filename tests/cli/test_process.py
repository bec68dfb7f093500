"""Real processes, whose output fails or which are told to end."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from command_line import featwalk
from tables import frame, planted

from featwalk._cli.terminal import guarding_the_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="They use /dev/full and signals.")

FEATWALK = [sys.executable, "-m", "featwalk"]
SELECT = ["select", "table.csv", "--target", "y", "--seed", "0", "--out", "r.json"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = planted(120, 3)
    frame(X).assign(y=y).to_csv("table.csv", index=False)


def saved(tmp_path):
    return json.loads((tmp_path / "r.json").read_text())


def test_a_closed_pipe_does_not_cost_the_result(tmp_path):
    reading_end, pipe = os.pipe()
    os.close(reading_end)
    (tmp_path / "r.json").touch(0o600)
    run = subprocess.run([*FEATWALK, *SELECT, "--folds", "2"], stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert run.returncode == 0
    assert "assessment" in saved(tmp_path)
    assert (tmp_path / "r.json").stat().st_mode & 0o777 == 0o600
    assert saved(tmp_path)["selected"] == ["x0", "x1"]


def test_an_output_that_fills_up_is_an_error(tmp_path):
    (tmp_path / "r.json").write_text('{"format": 1, "selected": ["x0"]}')
    line = ["sh", "-c", 'ulimit -f 1; exec "$@" apply r.json table.csv > out.csv', "sh", *FEATWALK]
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    run = subprocess.run(line, capture_output=True, text=True, env=unbuffered)
    assert run.returncode == 2
    assert run.stderr == "Error: Cannot write to standard output: File too large.\n"


def test_a_full_disk_does_not_cost_the_printed_result():
    run = featwalk(*SELECT[:-1], "/dev/full", "--no-assess", "--json")
    assert run.exit_code == 2
    assert json.loads(run.stdout)["selected"] == ["x0", "x1"]
    assert "No space left" in run.stderr


def test_too_little_memory_for_the_assessment_leaves_the_selection(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("featwalk.assess", lambda *_, **__: np.empty(2**58))
    # This process keeps its own signal handler and streams.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("featwalk._cli.terminal._never_failing", lambda stream: stream)
    with pytest.raises(SystemExit, match=r"^2$"), guarding_the_process():
        featwalk(*SELECT)
    assert capsys.readouterr().err.startswith("Error: Out of memory")
    assert saved(tmp_path)["selected"] == ["x0", "x1"]


def test_sigterm_acts_as_ctrl_c(tmp_path):
    line = [*FEATWALK, *SELECT, "--folds", "40"]
    with subprocess.Popen(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        next(note for note in run.stderr if note.startswith("Assessing"))
        run.send_signal(signal.SIGTERM)
        assert "ended the assessment" in run.stderr.read()
    assert run.returncode == 130
    assert saved(tmp_path)["selected"] == ["x0", "x1"]
