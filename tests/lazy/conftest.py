import pytest

from featwalk._data.lazy import sampling


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch):
    """So that a table of some thousands of rows is a large one."""
    monkeypatch.setattr(sampling, "FIRST_ROWS", 1000)
    monkeypatch.setattr(sampling, "MAX_ROWS", 3000)
    monkeypatch.setattr(sampling, "PILOT_ROWS", 4000)
    monkeypatch.setattr(sampling, "MIN_GROUPS", 50)
