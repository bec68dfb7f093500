"""Whole numbers are taken for codes only where the data shows that their order means nothing."""

import numpy as np
import pandas as pd
import pytest
from tables import frame

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk._stats.codes import code_columns, target_is_codes

N_ROWS = 1000
rng = np.random.default_rng(0)
X = frame(rng.normal(size=(N_ROWS, 4)))
NOISE = rng.normal(size=N_ROWS)
EFFECTS = rng.normal(size=3000)
TWELVE = rng.integers(12, size=N_ROWS)
AGES = rng.integers(18, 80, N_ROWS)
COUNTS = rng.poisson(3, N_ROWS)
RATINGS = rng.integers(1, 6, N_ROWS)
CELLS = np.asarray(5 * pd.qcut(X.x0, 5, labels=False) + pd.qcut(X.x1, 5, labels=False))


def found(column, y, name="c", **options):
    data = make_dataset(read_table(X.assign(**{name: column})), y, **options)
    return X.assign(**{name: 0}).columns[code_columns(data)].tolist()


@pytest.mark.parametrize("column", [TWELVE, AGES, 100 + 37 * TWELVE])
def test_a_column_with_an_effect_for_each_value_is_codes(column):
    y = EFFECTS[column] + X.x0 + NOISE
    assert found(column, y) == found(column, y > 0) == ["c"]
    assert found(np.where(NOISE > 2, np.nan, column), y) == ["c"]


@pytest.mark.parametrize(
    ("column", "effect"),
    [
        (TWELVE, 0),
        (TWELVE, np.sin(TWELVE * np.pi / 6)),
        (AGES, 2.0 * ((AGES > 30) & (AGES < 45))),
        (COUNTS, np.log1p(COUNTS)),
        (COUNTS, 2.0 * (COUNTS == 0)),
        (RATINGS, abs(RATINGS - 3)),
        (RATINGS, 2.0 * (RATINGS == 5)),
        (2000 + TWELVE, EFFECTS[TWELVE]),
    ],
    ids=["noise", "months", "ages", "counts", "none or some", "both ends", "top marks", "years"],
)
def test_a_quantity_is_left_alone(column, effect):
    assert not found(column, effect + X.x0 + NOISE)


def test_a_name_settles_three_levels_but_is_no_evidence_alone():
    y = (TWELVE % 3 == 1) + NOISE
    assert found(TWELVE % 3, y, "region_code") == ["region_code"]
    assert not found(TWELVE % 3, y)
    assert not found(TWELVE, NOISE, "region_code")


def test_a_patients_age_is_no_code_for_the_patient():
    patients = np.arange(N_ROWS) // 10
    assert not found(AGES[patients], EFFECTS[patients] + NOISE, groups=patients)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (rng.permutation(25)[CELLS], True),
        (rng.choice(900, 25, replace=False)[CELLS], True),
        (rng.integers(25, size=N_ROWS), None),
        (CELLS, False),
        (rng.poisson(np.exp(2 + 0.6 * X.x0)), False),
        (rng.negative_binomial(2, 0.2, N_ROWS), False),
        (np.round(5 * X.x0**2), False),
        (AGES, False),
        (NOISE, False),
    ],
    ids=["codes", "gaps", "unsure", "in order", "counts", "noise", "squares", "ages", "fractions"],
)
def test_a_target_is_codes_if_its_classes_differ_and_their_order_says_nothing(y, expected):
    assert target_is_codes(make_dataset(read_table(X), y)) is expected


def test_a_price_for_each_product_is_not_settled():
    table = read_table(X.assign(product=pd.Categorical(CELLS[::-1])))
    prices = np.random.default_rng(1).choice(900, 25, replace=False)
    assert target_is_codes(make_dataset(table, prices[CELLS[::-1]])) is None
