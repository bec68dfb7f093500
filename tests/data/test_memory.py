from types import SimpleNamespace

import pytest

from featwalk._cli.files.content import memory_limit
from featwalk._utils import memory

MACHINE = 64_000
V1 = "memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("own_groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "2000"}, 2000),
        ("0::/", {"memory.max": "max"}, MACHINE),
        ("0::/", {"memory.max": "99000"}, MACHINE),
        ("0::/job/step", {"job/memory.max": "3000", "job/step/memory.max": "max"}, 3000),
        ("0::/job/step", {"job/memory.max": "3000", "job/step/memory.max": "1000"}, 1000),
        ("0::/ours", {"theirs/memory.max": "1000"}, MACHINE),
        ("5:cpu:/\n4:memory:/docker/abc", {f"memory/{V1}": "4000"}, 4000),
        ("4:memory:/a:b\n0::/", {f"memory/a:b/{V1}": "5000"}, 5000),
        ("4:memory:/", {f"memory/{V1}": "9223372036854771712"}, MACHINE),
        (None, {}, MACHINE),
    ],
)
def test_the_lowest_limit_that_applies_counts(tmp_path, monkeypatch, own_groups, files, expected):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    if own_groups is not None:
        (tmp_path / "own").write_text(f"{own_groups}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=MACHINE))
    assert memory.memory_limit() == expected
    assert memory_limit.__wrapped__() == expected  # The readers' own, without its cache.
