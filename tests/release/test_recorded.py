"""Seeded results stay as they were recorded."""

import json

import numpy as np
import pytest
from release.recorded_cases import CASES, RECORDED, run


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_run_gives_the_recorded_result(name):
    recorded = json.loads(RECORDED.read_text())[name]
    result = run(name)
    assert result.keys() == recorded.keys()
    for field, value in recorded.items():
        if np.asarray(value).dtype.kind == "f":
            # The p-values come from sums in single precision, which differ between processors.
            tolerance = 1e-2 if field == "p_values" else 1e-6
            assert result[field] == pytest.approx(value, rel=tolerance, abs=1e-9), field
        else:
            assert result[field] == value, field
