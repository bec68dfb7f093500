import datetime as dt

import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from tables import planted

from featwalk import RankSelector, SubsetSelector
from featwalk.construction import CandidateFeatures

X, y = planted(60, 2)
TABLE = pl.DataFrame(
    {
        "price": X[:, 0],
        "count": y,
        "flag": X[:, 1] > 0,
        "text": ["a", "b", "c"] * 20,
        "kind": pl.Series(["u", "v"] * 30, dtype=pl.Categorical),
        "when": [dt.datetime(2024, 1, 1 + row % 28) for row in range(60)],
    }
)
FORMS = {"polars": TABLE, "pyarrow": TABLE.to_arrow(), "pandas": TABLE.to_pandas()}


def transformers():
    return [
        RankSelector("pearson", k=6),
        SubsetSelector("cfs", search="forward", include=TABLE.columns),
        CandidateFeatures(),
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transformer", transformers(), ids=lambda each: type(each).__name__)
def test_set_output_keeps_the_types_of_any_frame(transformer, form):
    as_pandas = transformer.set_output(transform="pandas").fit_transform(FORMS[form], y)
    pd.testing.assert_frame_equal(as_pandas[TABLE.columns], FORMS["pandas"])
    as_polars = transformer.set_output(transform="polars").transform(FORMS[form])
    assert as_polars[TABLE.columns].schema == TABLE.schema


def test_the_global_setting_does_too():
    with config_context(transform_output="pandas"):
        result = RankSelector("pearson", k=6).fit_transform(TABLE, y)
    pd.testing.assert_frame_equal(result, FORMS["pandas"])
