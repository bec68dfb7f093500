import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _compiled():
    """Compile before any test, so that none meets the notice or a spent time limit."""
    from featwalk import score_subsets

    score_subsets([[0], [1]] * 5, [0, 1] * 5, [[0]])
