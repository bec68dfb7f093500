"""Kill a worker process once the process that it works for is gone.

A parent that is killed cannot stop its workers, and joblib's would stay. Once they are gone too,
joblib's resource tracker removes their shared memory and temporary files.

Each worker has a watchdog, which runs this file as a script. It is a process, because a thread
could not run while a fit holds the GIL. It does not import featwalk, so it stays small.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

POLL_SECONDS = 0.5  # The longest that a worker outlives its parent.

# In a worker: its watchdog. The reference keeps the pipe to it open.
_watchdogs: list["subprocess.Popen[bytes]"] = []


def start_watchdog(parent_pid: int) -> None:
    """Call this in a new worker process."""
    watchdog = subprocess.Popen(
        # -P keeps this file's folder off the path, where it could hide other modules.
        [sys.executable, "-P", __file__, str(parent_pid), str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C in a notebook or a shell must not end it.
    )
    _watchdogs.append(watchdog)


def _watch(*, parent_pid: int, worker_pid: int) -> None:
    """Return when the worker has ended, by itself or by our doing."""
    worker = psutil.Process(worker_pid)
    # The worker writes nothing to the pipe, so this read ends exactly when the worker does.
    until_worker_ends = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1), daemon=True)
    until_worker_ends.start()
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        # A killed process stays as a zombie until its own parent collects it.
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            until_worker_ends.join(POLL_SECONDS)
            if not until_worker_ends.is_alive():
                return
    worker.kill()


if __name__ == "__main__":
    _watch(parent_pid=int(sys.argv[1]), worker_pid=int(sys.argv[2]))
