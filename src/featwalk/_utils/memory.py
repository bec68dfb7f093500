"""How much memory this process may use.

psutil gives the machine's memory, even inside a container. Of our libraries only Dask reads a
container's limit, and it is optional.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

# Linux's control groups, by which containers, systemd and Slurm limit memory.
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """In bytes: the machine's memory, or the lowest limit on the process's control groups."""
    limits = [int(psutil.virtual_memory().total)]
    for path in _limit_files():
        text = _read(path).strip()
        if text.isdigit():  # It is "max" where there is no limit.
            limits.append(int(text))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Where limits may be set: on the process's own group, and on each group above it.

    A container often sees its own group as the root, so the folders below that need not exist.
    """
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", maxsplit=2)
        if not controllers:  # Version 2 has one tree for all controllers.
            tree = CGROUP_ROOT
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            tree = CGROUP_ROOT / "memory"
            file_name = "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            yield tree / folder / file_name


def _read(path: Path) -> str:
    """Empty if the file is not there, as on other systems than Linux."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
