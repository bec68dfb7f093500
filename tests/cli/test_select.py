import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from command_line import featwalk
from tables import SHARED, frame, planted

from featwalk import SubsetSelector
from featwalk._cli.demo import CAUSES
from featwalk._engine.engine import Engine

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def table():
    X, y = planted(n_columns=5)
    return frame(X).assign(site=np.arange(300) % 6, sold=np.array(["no", "yes"])[y])


@pytest.fixture
def path(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_select_prints_the_columns_and_calls_its_score_optimistic(path):
    result = featwalk("select", path, "--target", "sold", "--seed", 0, "--no-assess")
    assert result.exit_code == 0
    assert result.stdout.startswith("Kept 2 of 6 columns:\n  x0\n  x1\nSearch score: AUC 0.9")
    assert "optimistic" in result.stdout
    assert "Task: classification with 2 classes (inferred" in result.stderr


def test_a_terminal_gets_a_progress_bar(path):
    terminal = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}
    assert "━" in featwalk("select", path, "--target", "sold", "--no-assess", env=terminal).stderr


@pytest.fixture(scope="module")
def expected(table):
    return SubsetSelector(random_state=0).fit(table.drop(columns="sold"), table.sold)


@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet"])
def test_every_file_form_gives_the_librarys_result(table, path, expected, form):
    file, out = path.with_name(f"odd [1]*.{form}"), path.with_name("result.json")
    if form == "parquet":
        table.set_axis(np.arange(300) ** 2).to_parquet(file)
    else:
        file.write_bytes((gzip.compress if "gz" in form else bytes)(path.read_bytes()))
    featwalk("select", file, "--target", "sold", "--seed", 0, "--out", out, "--no-assess")
    result = json.loads(out.read_text())
    assert result["selected"] == expected.get_feature_names_out().tolist()
    assert result["scores"]["search_optimistic"] == expected.score_


def test_the_result_file_keeps_every_field_of_format_1(path):
    def fields(value):
        return (
            {key: fields(each) for key, each in value.items()}
            if type(value) is dict
            else type(value)
        )

    out = path.with_name("result.json")
    featwalk("select", path, "--target", "sold", "--out", out, "--no-assess")
    result, sample = (json.loads(each.read_text()) for each in (out, SAMPLES / "result-1.json"))
    assert result["format"] == sample["format"] == 1
    assert result["settings"].pop("objective") == "forest"
    assert fields(result) == fields(sample)


def test_flags_reach_the_selector(table, path):
    out = path.with_name("result.json")
    flags = "--search random --scoring f1 --cv 3 --groups SITE --ignore x0 --max-features 2"
    featwalk(
        "select", path, "--target", "sold", "--seed", 1, "--out", out, *flags.split(), "--no-assess"
    )
    expected = SubsetSelector(search="random", scoring="f1", cv=3, max_features=2, random_state=1)
    expected.fit(table.iloc[:, 1:5], table.sold, groups=table.site)
    assert json.loads(out.read_text())["scores"]["search_optimistic"] == expected.score_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --target sold", "Cannot read absent.csv: No such file"),
        ("table.csv --target soldd", "Did you mean 'sold'?"),
        ("table.csv --target sold --decimal dot", "--decimal must be one of"),
        ("table.csv --target sold --task regression", "regression needs numbers"),
        ("table.csv --target sold --scoring r2", "regression needs numbers"),
        ("table.csv --target sold --max-features 0", "max_features must be"),
        ("table.csv --target sold --encoding klingon", "Set --encoding"),
        ("table.csv --target sold --out table.csv", "the table itself"),
        ("table.csv --target sold --report table.csv", "the table itself"),
        ("table.csv --target sold --out a --report a", "the same file"),
        ("table.csv --target sold --report a --no-assess", "cannot go with"),
        ("table.csv --target sold --model oracle", "--model must be one of"),
        ("table.csv --target sold --model knn --objective cfs", "not both"),
        ("table.csv --target sold --sheet 2", "is for workbooks"),
        ("table.csv --target sold --include x0 --exclude X0", "Both include and exclude"),
        ("table.csv --target sold --include x0 --ignore x0", "cannot be kept"),
        ("table.csv --target sold --include x0,x1 --max-features 1", "include holds 2"),
        ("table.csv --target sold --cost x0", "COLUMN=NUMBER"),
        ("table.csv --target sold --checkpoint table.csv", "must be a folder"),
        ("table.csv --target sold --out absent/result.json", "folder that exists"),
    ],
)
def test_a_mistake_exits_2_and_names_the_cause(path, monkeypatch, arguments, message):
    monkeypatch.chdir(path.parent)
    before = path.read_bytes()
    result = featwalk("select", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert path.read_bytes() == before


def test_names_stay_text(table, path):
    table = table[["x0", "x1", "x2", "sold"]][:80]
    table.rename(columns={"x0": "[red]:smile:", "x1": "\x1b[2J"}).to_csv(path, index=False)
    stdout = featwalk("select", path, "--target", "sold", "--seed", 0, "--folds", 2).stdout
    assert "\x1b" not in stdout
    assert "\n  [red]:smile:\n  \\x1b[2J\n" in stdout
    assert "'[red]:smile:'" in featwalk("select", path, "--target", "[red]:smile").stderr


def test_ctrl_c_prints_and_saves_the_best_so_far(path, monkeypatch):
    presses = [KeyboardInterrupt]

    def interrupt(engine):
        if len(engine._history) > 3 and presses:
            raise presses.pop()

    monkeypatch.setattr(Engine, "_report", interrupt)
    out = path.with_name("result.json")
    result = featwalk("select", path, "--target", "sold", "--seed", 0, "--out", out)
    assert result.exit_code == 130
    assert "Unfinished" in result.stdout
    assert "--checkpoint" in result.stderr
    assert json.loads(out.read_text())["stop_reason"] == "interrupted"


def test_the_demo_finds_its_causes_and_says_what_it_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = featwalk("demo")
    assert result.exit_code == 0
    (report,) = tmp_path.glob("*/report.html")
    saved = json.loads(report.with_name("result.json").read_text())
    others = set(saved["selected"]) - set(CAUSES)
    assert len(saved["selected"]) == len(CAUSES) + len(others)
    assert len(others) <= 2
    assert saved["assessment"]["verdict"] in ("better", "as_good")
    assert f"kept 5 of these 5, and {len(others) or 'none'} of the other" in result.stdout
    assert result.stdout.endswith(f"{report.as_uri()}\n")


@pytest.mark.parametrize(
    ("name", "task"), [("ames_housing", "regression"), ("colon", "classification")]
)
def test_public_tables_need_only_a_target(name, task):
    if not (file := SHARED / f"{name}.csv.gz").exists():
        pytest.skip(f"{name} is not at hand")
    result = featwalk("select", file, "--target", "target", "--no-assess", "--max-evals", 3)
    assert result.exit_code == 0
    assert f"Task: {task}" in result.stderr


def test_copied_rows_do_not_inflate_the_printed_auc(tmp_path):
    rng = np.random.default_rng(0)
    noise = frame(rng.normal(size=(80, 6)))
    noise["y"] = rng.choice(["no", "yes"], 80)
    noise.loc[np.repeat(noise.index, 4)].to_csv(tmp_path / "t.csv", index=False)
    flags = ["--target", "y", "--include", "x0,x1,x2", "--no-assess", "--seed", 0]
    printed = featwalk("select", tmp_path / "t.csv", *flags).stdout
    assert float(printed.split("AUC ")[1][:5]) < 0.75
