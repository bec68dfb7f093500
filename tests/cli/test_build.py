"""``build`` writes what ``apply`` and SQL compute on new rows, and training rows do not leak."""

import io
import json
import shlex
from dataclasses import asdict
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from command_line import featwalk

from featwalk._cli.built import _checksum
from featwalk._cli.training_rows import Fingerprint
from featwalk.construction import FeatureSearch

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests" / "samples" / "result-2.json"
ODD = 'b"; --'
QUICK = ["--target", "y", "--seed", 0, "--jobs", 1, "--cv", 2, "--max-new-features", 3]


def sales(n_rows, seed):
    """A ratio and the shop decide the target."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.uniform(1, 9, (3, n_rows)).round(3)
    shop = rng.integers(60, size=n_rows)
    table = pd.DataFrame({"a": a, ODD: b, "shop": [f"O'{n}" for n in shop], "noise": noise})
    return table.assign(y=(a / b + 2 * np.sin(shop) + rng.normal(0, 0.2, n_rows)).round(3))


TRAIN, NEW = sales(400, 0), sales(60, 1)


def applied(result, table, *flags):
    run = featwalk("apply", result, "-", *flags, input=table.to_csv(index=False))
    return run.stderr if run.exit_code else pd.read_csv(io.StringIO(run.stdout))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    TRAIN.to_csv(folder / "sales.csv", index=False)
    outputs = ["--out", folder / "r.json", "--sql", folder / "q.sql", "--sql-keep", "NOI*,a"]
    run = featwalk("build", folder / "sales.csv", *QUICK, *outputs, "--no-assess")
    search = FeatureSearch(max_new_features=3, cv=2, random_state=0)
    training = search.fit_transform(TRAIN.drop(columns="y"), TRAIN.y)
    assert search._features.uses_target
    return SimpleNamespace(
        run=run, folder=folder, path=folder / "r.json", search=search, training=training
    )


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found[list(expected)], expected.reset_index(drop=True))


def test_build_prints_and_saves_the_librarys_features(built):
    result = json.loads(built.path.read_text())
    assert result["features"] == built.search.features_
    assert result["selected"] == built.search.get_feature_names_out().tolist()
    assert all(f"%  {each['name']}\n" in built.run.stdout for each in result["features"])
    assert "optimistic" in built.run.stdout
    assert result["format"] == 2  # Releases before 0.3 refuse any format but 1.
    assert result.keys() >= json.loads(SAMPLE.read_text()).keys() - {"left_out"}


def test_apply_and_the_query_give_new_rows_what_transform_does(built):
    new = NEW.drop(columns="y")
    new.loc[0, "a"], new.loc[1, "shop"], new.loc[2, "shop"] = np.nan, "unseen", np.nan
    expected = built.search.transform(new)
    assert_same(applied(built.path, new), expected)
    assert_same(applied(built.path, NEW[5:6]), expected[5:6])
    new.to_csv(built.folder / "new.csv", index=False)
    database = pytest.importorskip("duckdb").connect()
    database.read_csv(built.folder / "new.csv").create("sales")
    found = database.sql((built.folder / "q.sql").read_text()).df()
    assert_same(new[["noise"]].merge(found), expected)


def test_a_folder_of_parquet_gets_the_features_in_each_file(built, tmp_path):
    NEW.assign(part=np.arange(60) // 25).to_parquet(tmp_path / "in", partition_cols=["part"])
    featwalk("apply", built.path, tmp_path / "in", "--out", tmp_path / "out")
    assert_same(pd.read_parquet(tmp_path / "out"), built.search.transform(NEW.drop(columns="y")))


def test_a_fault_in_a_later_file_is_laid_on_that_file_alone(tmp_path):
    (tmp_path / "in").mkdir()
    for day, cell in ((1, "2"), (2, "many")):
        rows = f"day;shop;a;b\n0{day}/02/2031;7;1;{cell}\n"
        (tmp_path / "in" / f"{day}.csv").write_text(rows)
    run = featwalk("apply", SAMPLE, tmp_path / "in", "--out", tmp_path / "out")
    assert "2.csv" in run.stderr
    assert "1.csv" not in run.stderr
    assert not (tmp_path / "out").exists()


def test_training_rows_get_out_of_fold_values_and_others_beside_them_do_not(built):
    X = TRAIN.drop(columns="y")
    assert not built.training.equals(built.search.transform(X))
    both = pd.concat([TRAIN[:100], NEW.assign(y=np.nan), TRAIN[100:]])
    new = built.search.transform(NEW.drop(columns="y"))
    expected = pd.concat([built.training[:100], new, built.training[100:]])
    assert_same(applied(built.path, both), expected)
    assert_same(applied(built.path, TRAIN, "--in-sample"), built.search.transform(X))


@pytest.mark.parametrize("table", [TRAIN[::9], TRAIN.drop(columns="y"), pd.concat([TRAIN, NEW])])
def test_other_tables_with_training_rows_are_refused(built, table):
    assert "would leak their target" in applied(built.path, table, "--force")


@pytest.mark.parametrize(
    ("n_seen", "n_new", "has_target", "is_found"),
    [
        (60, 0, True, True),
        (60, 9000, True, False),
        (60, 0, False, False),
        (2000, 9000, False, True),
    ],
)
def test_a_small_part_of_a_long_table_is_recognised(n_seen, n_new, has_target, is_found):
    numbers = np.arange(50_000.0)
    part = pa.table({"x": np.append(numbers[:n_seen], -1 - numbers[:n_new])})
    found = Fingerprint.of(pa.table({"x": numbers})).compare(
        [(part, np.full(len(part), has_target))]
    )
    assert found == (False, is_found)


def test_a_code_is_one_category_with_or_without_decimals(tmp_path):
    """pandas writes 7.0 in a column with a missing value, and 7 in one without."""
    rng = np.random.default_rng(0)
    shop, is_open = rng.integers(12, size=240), rng.random(240) < 0.5
    table = pd.DataFrame({"shop": shop + 0.0, "open": np.where(is_open, "TRUE", "FALSE")})
    table["x"] = rng.normal(size=240)
    table["y"] = np.sin(shop) * np.where(is_open, 2, -2) + table.x / 2 + rng.normal(0, 0.1, 240)
    flags = ["--model", "linear", "--categorical", "shop", "--no-assess", "--out", tmp_path / "r"]
    featwalk("build", "-", *QUICK, *flags, input=table.to_csv(index=False))
    for rows, flags in ((slice(None), []), (slice(9), ["--in-sample"])):
        as_given, respelled = (
            applied(tmp_path / "r", each[rows], *flags)["target_mean(shop;open)"]
            for each in (table, table.assign(shop=shop, open=is_open))
        )
        assert as_given.nunique() > 1
        assert as_given.equals(respelled)


def test_out_of_fold_values_leave_the_lags_alone_and_need_the_found_groups(tmp_path):
    """The sample's formulas, as if built on these rows. One has no target, but is history."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40), "shop": "s", "b": 2.0})
    table = table.assign(a=rng.integers(99, size=40) + 0.0, y=rng.normal(size=40), visit=0)
    table.loc[20, "y"] = np.nan
    result = json.loads(SAMPLE.read_text())
    (prints,) = result["built"]["training"]["fingerprints"]
    prints |= asdict(Fingerprint.of(pa.table(table.dropna()).select(prints["columns"])))
    result["settings"] = {"time": "day"}
    result |= {"checksum": _checksum(result), "found": {"groups": "visit"}}
    (tmp_path / "r.json").write_text(json.dumps(result))
    found = applied(tmp_path / "r.json", table, "--decimal", "point")
    assert found["target_mean(shop)"].nunique() > 5
    np.testing.assert_array_equal(found["lag(a;1)"], table.a.shift())
    lacking = applied(tmp_path / "r.json", table.drop(columns="visit"), "--decimal", "point")
    assert "folds were made by 'visit'" in lacking


def test_the_sample_result_computes_what_its_formulas_say():
    """Its table was European. One row alone could not tell the decimal mark or the date's order."""
    rows = "day;shop;a;b\n01/02/2031;007;1,500;0,5\n02/02/2031;7;3;0\n03/02/2031;007;2;4\n"
    assert featwalk("apply", SAMPLE, "-", input=rows).stdout.splitlines() == [
        'day;shop;a;a/b;month(day);target_mean(shop);"lag(a;1)"',
        "01/02/2031;007;1,500;3;2;2,5;",
        "02/02/2031;7;3;;2;1;",
        "03/02/2031;007;2;0,5;2;2,5;1,5",
    ]


def test_training_rows_serve_as_history_without_their_encoding():
    """The sample's training rows were those of December 2024."""
    history = [f"2024-12-{day};007;{day},5;0,5" for day in range(12, 32)]
    rows = "\n".join(["day;shop;a;b", *history, "2025-01-01;007;5;1"])
    run = featwalk("apply", SAMPLE, "-", input=rows)
    assert run.stdout.splitlines()[-2:] == [
        "2024-12-31;007;31,5;63;12;;30,5",
        "2025-01-01;007;5;5;1;2,5;31,5",
    ]
    assert "left empty" in run.stderr
    others = featwalk("apply", SAMPLE, "-", input=rows.replace(";0,5", ";1"))
    assert "\n2024-12-31;007;31,5;31,5;12;2,5;30,5\n" in others.stdout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("day;shop;a\n01/02/2031;7;1", "lacks 'b', which the result needs"),
        ("day;shop;a;b\n01/02/2031;7;1;many", "'b', line 2: 'many' is not a number"),
        ("day;shop;a;b\n01/02/2031;7;1;0.5", "--decimal"),
        ("day;shop;a;b\n01/31/2031;7;1;2", "--date-order mdy"),
    ],
)
def test_new_rows_that_are_unlike_the_training_rows_are_named(rows, message):
    run = featwalk("apply", SAMPLE, "-", input=rows)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


@pytest.mark.parametrize(
    ("old", "new", "is_signed_again", "message"),
    [
        ("2.5", "2.6", False, "edited or damaged"),
        ('"format": 2', '"format": 1', False, "was edited"),
        ('"types"', '"kinds"', True, "edited or damaged"),
        ('"ratio"', "\"__import__('os').abort()\"", True, "is unknown"),
    ],
)
def test_an_edited_result_is_refused(tmp_path, old, new, is_signed_again, message):
    result = json.loads(SAMPLE.read_text().replace(old, new))
    if is_signed_again:
        result["checksum"] = _checksum(result)
    (tmp_path / "r.json").write_text(json.dumps(result))
    assert message in applied(tmp_path / "r.json", NEW)


def test_lags_follow_the_time_and_the_groups_and_the_report_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.arange(240) // 12, "g": np.arange(240) % 12, "w": 2})
    table = table.assign(x=rng.normal(size=240), dear=rng.normal(size=240))
    before = table.groupby("g").x.shift()
    table["y"] = before.fillna(0) + table.dear / 4 + rng.normal(0, 0.1, 240)
    table.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    flags = "--model linear --operations history --time t --groups g --weights w --exclude dear"
    outputs = ["--folds", 2, "--report", "r.html", "--out", "r.json"]
    run = featwalk("build", "t.csv", *QUICK, *flags.split(), *outputs)
    assert "the raw columns" in run.stdout
    assert "Left out" not in run.stderr
    result = json.loads(Path("r.json").read_text())
    assert result["assessment"]["raw_gain"] > 0
    assert "dear" not in result["inputs"]
    np.testing.assert_allclose(applied("r.json", table)["lag(x;1)"][12:], before[12:])
    line = unescape(Path("r.html").read_text().split("<dt>command</dt><dd><code>")[1].split("<")[0])
    # The check of the outputs comes first, and lets build replace its own report.
    assert "Cannot read" in featwalk("build", "absent.csv", *QUICK, *outputs).stderr
    again = featwalk(*shlex.split(line)[1:-2], "--no-assess", "--json", "--jobs", 1)
    assert json.loads(again.stdout)["built"] == result["built"]
