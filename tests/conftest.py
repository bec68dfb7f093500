import gc
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the modules and tests, which it would sweep again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _compiled():
    """Compile before any test, so that none meets the notice or a spent time limit."""
    from featwalk import score_subsets

    score_subsets([[0], [1]] * 5, [0, 1] * 5, [[0]])


@pytest.fixture(autouse=True)
def _repeatable_seeds(monkeypatch):
    """A run that is given no seed draws the same ones each time, so that no test passes by luck."""
    draws = SimpleNamespace(randbelow=Random(0).randrange)
    monkeypatch.setattr("featwalk._utils.seeding.secrets", draws)
