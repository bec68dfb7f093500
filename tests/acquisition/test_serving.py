"""A fitted classifier in production: partial rows, callbacks, new frames and pickles."""

import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from featwalk import AcquisitionClassifier, InputError
from featwalk._data.table import read_table
from featwalk.acquisition._encoding import ColumnEncoder, read_cells
from featwalk.acquisition._table_format import TableFormat
from featwalk.objectives import Boosting

pytestmark = pytest.mark.filterwarnings("ignore::featwalk._utils.checks.FeatwalkWarning")

LABS = ["lab[a]", "lab b"]  # LightGBM refuses such names.


def patients(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["screen", *LABS])
    X["ward"] = pd.Categorical(rng.choice(["east", "west", "north"], n_rows))
    risk = 4 * X.screen + X[LABS].sum(axis=1) + 2 * (X.ward == "west")
    X.loc[rng.random(n_rows) < 0.1, "lab b"] = np.nan
    return X, np.where(risk > 0.7, "ill", "well")


NEW, _ = patients(60, seed=1)
OBJECTIVES = {
    "boosting": Boosting(20, learning_rate=0.3, n_leaves=6),
    "linear": "linear",
    "booster": LGBMClassifier(n_estimators=15, learning_rate=0.4, num_leaves=6),
    "pipeline": make_pipeline(
        make_column_transformer(
            (SimpleImputer(), ["screen", *LABS]),
            (OneHotEncoder(handle_unknown="ignore"), ["ward"]),
        ),
        LogisticRegression(),
    ),
}


@pytest.fixture(scope="module")
def models():
    settings = {"sources": {"labs": LABS}, "costs": {"labs": 10, "ward": 5}, "budget": 8, "cv": 2}
    return {
        name: AcquisitionClassifier(objective, random_state=0, **settings).fit(*patients(800, 0))
        for name, objective in OBJECTIVES.items()
    }


@pytest.fixture(params=OBJECTIVES)
def model(request, models):
    assert models[request.param].is_adaptive_
    return models[request.param]


def fetch(known, columns):
    return {name: NEW.at[known["id"], name] for name in columns}


def ids():
    return [{"id": row} for row in range(len(NEW))]


def probabilities_in(answers):
    return np.array([list(answer["probabilities"].values()) for answer in answers])


def test_a_cell_that_was_not_acquired_has_no_effect(model):
    acquired = model.acquired(NEW)
    assert 0.3 < acquired.mean() < 0.9
    for junk in (np.nan, -1e30, np.inf, "pending"):
        corrupt = NEW.copy()
        corrupt[LABS] = NEW[LABS].where(acquired[:, 1:3], junk)
        corrupt["ward"] = NEW.ward.cat.add_categories("junk").where(acquired[:, 3], "junk")
        assert (model.predict_proba(corrupt) == model.predict_proba(NEW)).all()
        assert (model.acquired(corrupt) == acquired).all()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("junk", ["pending", None, 1j, [1, 2]])
def test_nor_has_it_in_a_list_of_rows(model, junk):
    rows = NEW.to_numpy().tolist()
    for row, column in np.argwhere(~model.acquired(NEW)):
        rows[row][column] = junk
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(NEW))


def test_a_frame_is_read_by_name_from_any_library(model):
    expected = model.predict_proba(NEW)
    other = NEW[["ward", *LABS, "screen"]].assign(id=1)
    for X in (other, pl.from_pandas(other)):
        np.testing.assert_allclose(model.predict_proba(X), expected)
    acquired = pd.DataFrame(model.acquired(other), columns=other.columns)
    assert (acquired[NEW.columns] == model.acquired(NEW)).all(axis=None)
    assert not acquired["id"].any()
    with pytest.raises(InputError, match="lacks the column 'ward'"):
        model.predict(NEW.drop(columns="ward"))
    with pytest.raises(InputError, match="pass it to ask"):
        model.predict({"screen": 3.0})


def test_the_callback_fetches_just_the_acquired_cells_and_gives_the_same_predictions(model):
    n_fetches = np.zeros(NEW.shape, int)

    def counting(known, columns):
        n_fetches[known["id"], [list(NEW).index(name) for name in columns]] += 1
        return fetch(known, columns)

    answers = model.acquire(ids(), counting)
    assert (n_fetches == model.acquired(NEW)).all()
    np.testing.assert_allclose(probabilities_in(answers), model.predict_proba(NEW))
    assert [each["prediction"] for each in answers] == model.predict(NEW).tolist()
    assert [each["cost"] for each in answers] == (n_fetches @ [1, 10, 0, 5]).tolist()


def test_it_pickles_without_its_training_rows(model):
    stored = pickle.dumps(model)
    assert (pickle.loads(stored).predict_proba(NEW) == model.predict_proba(NEW)).all()
    cells = patients(800, 0)[0][["screen", "lab[a]"]].to_numpy().ravel()
    assert not any(cell.tobytes() in stored for cell in cells)


def test_an_unseen_category_is_a_missing_value(model):
    hard = NEW[model.acquired(NEW)[:, 3]]
    unseen = hard.assign(ward=pd.Categorical(["annex"] * len(hard)))
    missing = hard.assign(ward=hard.ward.where(hard.ward == "none"))
    expected = model.predict_proba(missing)
    assert (expected != model.predict_proba(hard)).any()
    np.testing.assert_allclose(model.predict_proba(unseen), expected)
    np.testing.assert_allclose(probabilities_in(model.ask(unseen)), expected)


def test_ask_tells_a_missing_value_from_one_that_was_not_fetched(model):
    assert model.ask({})["needs"] == ["screen"]
    assert model.ask({"screen": 3.0})["prediction"] == "ill"
    unsure = model.ask({"screen": 0.0, "ward": "east", "lab[a]": 0.1})
    assert (unsure["needs"], unsure["prediction"]) == (["lab b"], None)
    done = model.ask({**unsure["known"], "lab b": None})
    assert (done["needs"], done["cost"]) == ([], 16)
    assert done["prediction"] in ("ill", "well")


def test_ask_takes_a_frame_of_some_columns_from_any_library(models):
    model = models["boosting"]
    stops_at_once = model.acquired(NEW).sum(axis=1) == 1
    for rows in (NEW[["screen"]], pl.DataFrame({"screen": NEW.screen.tolist()})):
        assert [not each["needs"] for each in model.ask(rows)] == stops_at_once.tolist()
    assert model.ask([]) == []
    with pytest.raises(InputError, match="rows must be a dict"):
        model.ask(NEW.to_numpy())
    with pytest.raises(InputError, match="Collect it"):
        model.ask(pl.LazyFrame({"screen": [0.0]}))


def test_a_fetched_series_of_one_value_is_not_taken_for_a_missing_value(model):
    def careless(known, columns):
        row = known["id"]
        return fetch(known, columns) if row else {name: NEW[name][:1] for name in columns}

    first, *others = model.acquire(ids(), careless)
    assert first["prediction"] is None
    assert "single value in column 'screen', not this Series" in str(first["error"])
    assert [each["prediction"] for each in others] == model.predict(NEW)[1:].tolist()


@pytest.mark.parametrize("cell", [["west"], {0: "west"}, np.array(["west"]), pl.Series(["west"])])
def test_a_category_in_a_collection_is_not_taken_for_an_unseen_one(models, cell):
    hard = NEW[models["linear"].acquired(NEW)[:, 3]].iloc[0].to_dict()
    with pytest.raises(InputError, match="single value in column 'ward'"):
        models["linear"].ask(hard | {"ward": cell})


@pytest.mark.parametrize("name", ["boosting", "pipeline"])
def test_a_callback_that_fails_loses_no_other_work(models, name):
    model = models[name]
    raises, garbles, forgets, blanks = np.flatnonzero(model.acquired(NEW)[:, 1])[:4]

    def flaky(known, columns):
        values = fetch(known, columns)
        if "lab b" not in columns:
            return values
        if known["id"] == raises:
            raise TimeoutError("the lab is down")
        faulty = {garbles: values | {"lab b": "haemolysed"}, forgets: {}, blanks: None}
        return faulty.get(known["id"], values)

    with pytest.warns(UserWarning, match="No prediction for 4 of 60 rows.*the lab is down"):
        answers = model.acquire(ids(), flaky)
    expected = model.predict(NEW).astype(object)
    expected[[raises, garbles, forgets, blanks]] = None
    assert [each["prediction"] for each in answers] == expected.tolist()
    assert isinstance(answers[raises]["error"], TimeoutError)
    assert "haemolysed" in str(answers[garbles]["error"])
    assert "For a missing value, return None" in str(answers[forgets]["error"])

    asked = []
    again = model.acquire(answers[raises]["known"], lambda *a: asked.extend(a[1]) or fetch(*a))
    assert again["prediction"] == model.predict(NEW)[raises]
    assert "screen" not in asked


def test_ctrl_c_stops_the_callback_and_keeps_what_was_fetched(models):
    model, paid = models["linear"], []

    def interrupted(known, columns):
        if len(paid) == len(NEW) + 3:
            raise KeyboardInterrupt
        paid.append((known["id"], columns))
        return fetch(known, columns)

    with pytest.raises(KeyboardInterrupt) as stop:
        model.acquire(ids(), interrupted)
    known = [answer["known"] for answer in stop.value.answers]
    assert all(name in known[row] for row, columns in paid for name in columns)
    answers = model.acquire(known, fetch)
    assert [each["prediction"] for each in answers] == model.predict(NEW).tolist()


KINDS = pd.DataFrame(
    {
        "number": np.linspace(-3, 3, 30) * 1e-40,
        "word": np.resize(["b", "a", None], 30),
        "codes": pd.Categorical(np.resize([10, 2, 33], 30)),
        "grade": pd.Categorical(np.resize(["high", "low"], 30), ["low", "high"], ordered=True),
        "flag": np.resize(np.array([True, None, False]), 30),
        "nullable": pd.array(np.resize([1, None, 7], 30), "Int64"),
        "day": pd.date_range("2020-01-01", periods=30, tz="Asia/Tokyo"),
        "iso": pd.date_range("2020-01-01", periods=30).astype(str),
        "comma": ["1,234", "0,5", *(f"{whole},25" for whole in range(28))],
        "price": [f"${1000 + 7 * whole:,}" for whole in range(29)] + ["unknown"],
        "long": pd.Categorical(2**62 + np.arange(30) % 4),
        "month": pd.Categorical(np.resize(pd.to_datetime(["2020-02-01", None, "2020-01-01"]), 30)),
        "wait": pd.Categorical(pd.to_timedelta(np.arange(30) % 3, "D"), ordered=True),
        "dose": pd.Categorical(np.resize(np.float32([0.1, 0.3, np.nan]), 30)),
        "gappy": pd.Categorical.from_codes(np.arange(30) % 3 - 1, [2**62, 2**62 + 1]),
        "truth": pd.Categorical.from_codes(np.arange(30) % 3 - 1, [True, False], ordered=True),
        "band": pd.cut(np.arange(30), 3),
    }
)


@given(st.sampled_from(KINDS.columns.tolist()), st.lists(st.integers(0, 29), min_size=1))
def test_a_cell_is_encoded_as_in_fit_whatever_rows_come_with_it(name, rows):
    table = read_table(KINDS[[name]])
    encoder = ColumnEncoder.of(table, 0, *read_cells(KINDS[[name]]))
    expected = np.ldexp(table.column(0)[rows], -encoder.exponent)
    batch = KINDS[[name]].iloc[rows]
    for X in (batch, batch.astype(object).to_numpy()):
        np.testing.assert_array_equal(encoder.encode(*read_cells(X)), expected)


@pytest.mark.parametrize(
    ("name", "row", "cells"),
    [
        ("month", 2, ["2020-01-01", pd.Timestamp("2020-01-01"), np.datetime64("2020-01-01")]),
        ("wait", 2, [pd.Timedelta(days=2), pd.Timedelta(days=2).to_pytimedelta()]),
        ("dose", 1, [0.3, "0.3", np.float32(0.3), float(np.float32(0.3))]),
    ],
)
def test_a_category_is_known_by_its_value_however_it_is_spelled(name, row, cells):
    table = read_table(KINDS[[name]])
    encoder = ColumnEncoder.of(table, 0, *read_cells(KINDS[[name]]))
    for cell in cells:
        assert encoder.encode(*read_cells(np.array([[cell]], object))) == table.column(0)[row]


@pytest.mark.parametrize(
    ("name", "cell"), [("day", 1_577_836_800_000), ("iso", 5), ("number", pd.Timestamp(0))]
)
def test_a_number_is_not_taken_for_a_date_nor_a_date_for_a_number(name, cell):
    encoder = ColumnEncoder.of(read_table(KINDS[[name]]), 0, *read_cells(KINDS[[name]]))
    with pytest.raises(InputError, match=f"'{name}', which held"):
        encoder.encode(*read_cells(np.array([[cell], [None]])))
    assert np.isnan(encoder.encode(*read_cells(np.array([[None]])))).all()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_the_users_model_gets_cells_as_fit_gave_them(convert):
    X = KINDS[["number", "word", "flag", "nullable", "day"]].astype({"word": "category"})
    X = convert(X.assign(whole=np.arange(30), yes=True))
    table_format = TableFormat.of(read_table(X), np.arange(7))
    cells = pa.table(X).to_pandas().astype({"whole": float}).astype(object).to_numpy()
    again = table_format.convert(cells)
    assert type(again) is type(X)
    assert pa.table(again).to_pydict() == pa.table(X).to_pydict()
    assert nw.from_native(again).schema == nw.from_native(X).schema
    if isinstance(X, pd.DataFrame):
        assert again.flag[1] is None

    cells[0, 5:], cells[1, 5:] = (0.5, None), (None, False)
    widened = pa.table(table_format.convert(cells[:2])).to_pydict()
    assert (widened["whole"], widened["yes"]) == ([0.5, None], [None, 0])
    cells[0, 0] = "pending"
    with pytest.raises(InputError, match="Cannot convert a value in column 'number'"):
        table_format.convert(cells)
