"""The benchmarks use private names, so a rename in the source can break them unseen."""

from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
MODULES = sorted(
    ".".join(file.relative_to(BENCHMARKS).with_suffix("").parts)
    for file in BENCHMARKS.rglob("*.py")
    if file.name != "__init__.py"
)


@pytest.mark.parametrize("module", MODULES)
def test_every_benchmark_imports(module):
    """Peers are imported only where they run, so this needs none of them."""
    assert Path(import_module(module).__file__).is_relative_to(BENCHMARKS)
