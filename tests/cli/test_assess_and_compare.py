import json
import shlex
from html import unescape
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from command_line import featwalk
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import TimeSeriesSplit
from tables import frame, mixed, planted

from featwalk import SubsetSelector, assess
from featwalk.searches import Forward

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def select(table, *flags, command="select"):
    table.to_csv("t.csv", index=False)
    return featwalk(command, "t.csv", "--target", "y", "--seed", 0, *flags)


def as_json(table, *flags, **options):
    return json.loads(select(table, "--json", *flags, **options).stdout)


X, y = planted(200, 5)
TABLE = frame(X).assign(y=y)
SMALL = TABLE[["x0", "x1", "x2", "y"]][:80]


def test_the_verdict_follows_the_selection_and_is_the_librarys():
    expected = assess(SubsetSelector(), X[:80, :3], y[:80], cv=2, random_state=0)
    stdout = select(SMALL, "--folds", 2, "--out", "r.json").stdout
    assert stdout.startswith("Kept 2 of 3")
    assert stdout.endswith(f"{expected.summary}\n")
    saved = json.loads(Path("r.json").read_text())["assessment"]
    assert (saved["verdict"], saved["interval"]) == (expected.verdict, list(expected.interval))
    assert "Held-out" in stdout
    assert "Held-out" not in select(SMALL, "--no-assess").stdout


def test_select_searches_once_on_all_the_rows_and_once_in_each_fold():
    with mock.patch.object(Forward, "propose", autospec=True, side_effect=Forward.propose) as run:
        select(TABLE, "--search", "forward", "--objective", "cfs", "--folds", 3, "--jobs", 1)
    assert run.call_count == 1 + 3


def test_the_reports_command_repeats_the_run(tmp_path):
    table = TABLE[:80].rename(columns={"x3": "it's; $(odd)", "x2": "[red]", "x0": "=1+1"})
    flags = ["--include", "it's; $(odd)", "--feature-group", "x1,[red]", "--cost", "=1+1=3"]
    first = as_json(table, *flags, "--max-cost", 6, "--folds", 2, "--report", "r.html")
    command = (tmp_path / "r.html").read_text().split("<dt>command</dt><dd><code>")[1].split("<")[0]
    _, *words, report_flag, report = shlex.split(unescape(command))
    assert (report_flag, report) == ("--report", "r.html")
    assert json.loads(featwalk(*words, "--json").stdout) == first
    assert first["selected"] == first["front"][-1]["selected"] == list(table.columns[:4])


def test_identifiers_are_left_out_with_a_way_to_keep_them():
    table = SMALL.sort_values("y").assign(ID=range(80), name=[f"p{i}" for i in range(80)])
    result = select(table, "--no-assess")
    assert "Left out 'ID', 'name'" in result.stderr
    assert result.stdout.startswith("Kept 2 of 3")
    assert "Check 'ID'. Possible leak" in select(table, "--keep", "id", "--folds", 2).stdout


def test_a_time_column_orders_the_rows_and_the_folds():
    table = SMALL.assign(day=np.datetime64("2020-01-01") + np.arange(80))
    table = table.sample(frac=1, random_state=0)
    selector = SubsetSelector(cv=TimeSeriesSplit(), scoring="roc_auc", max_evals=3)
    expected = assess(
        selector, X[:80, :3], y[:80], cv=TimeSeriesSplit(2), random_state=0, evidence=False
    )
    flags = "--time", "day", "--folds", 2, "--max-evals", 3, "--metric", "roc_auc"
    found = as_json(table, *flags)["assessment"]
    assert found["fold_scores"] == pytest.approx(expected.fold_scores.tolist())


@pytest.mark.parametrize("classes", [True, False])
@pytest.mark.parametrize("model", ["boosting", "linear", "knn", "svm", "random-forest"])
def test_every_model_takes_categories_and_gaps(model, classes):
    table, target = mixed(120, classes=classes)
    flags = "--include", "colour,gappy,count", "--cv", 2, "--jobs", 1
    result = as_json(
        table[["colour", "gappy", "count"]].assign(y=target),
        "--model",
        model,
        *flags,
        "--no-assess",
    )
    chance = -np.log(2) if classes else -target.var()
    assert result["scores"]["search_optimistic"] > chance + abs(chance) / 4


def test_a_named_model_takes_a_sparse_table():
    dump_svmlight_file(X[:80, :3], y[:80], "t.svm", zero_based=False)
    flags = "--libsvm --target y --model knn --search forward --max-features 2 --no-assess --json"
    result = featwalk("select", "t.svm", *flags.split(), "--seed", 0, "--jobs", 1, "--cv", 2)
    assert json.loads(result.stdout)["selected"] == ["1", "2"]


def test_a_named_model_is_the_evaluation_model_too():
    flags = "--model", "knn", "--metric", "accuracy", "--folds", 2, "--cv", 2, "--jobs", 1
    assessment = as_json(SMALL[["x0", "y"]], *flags, "--search", "forward")["assessment"]
    # The built-in forest would give its evidence in its own loss.
    assert assessment["metric"] == assessment["evidence_metric"] == "accuracy"


def test_a_table_too_small_for_folds_still_gets_its_selection():
    result = select(TABLE.assign(site=np.arange(200) % 2), "--groups", "site")
    assert (result.exit_code, result.stdout[:4]) == (0, "Kept")
    assert "Not assessed" in result.stderr


def test_the_same_command_resumes_from_its_checkpoint():
    SMALL.to_csv("t.csv", index=False)
    arguments = "select", "t.csv", "--target", "y", "--checkpoint", "c", "--json", "--folds", 2
    stopped = featwalk(*arguments, "--max-time", 0)
    assert "Run the same command again" in stopped.stderr
    first, second = featwalk(*arguments), featwalk(*arguments)
    assert json.loads(first.stdout)["seed"] == json.loads(stopped.stdout)["seed"]
    assert "Resumed" in second.stderr
    assert first.stdout == second.stdout


def test_compare_judges_all_methods_on_the_folds_of_assess():
    flags = "--method", "guided,pearson", "--method", "cfs", "--k", 1, "--folds", 2
    result = as_json(SMALL, *flags, command="compare")
    guided, pearson, _ = result["methods"]
    expected = assess(SubsetSelector(), X[:80, :3], y[:80], cv=2, random_state=0, evidence=False)
    assert (guided["score"], result["baselines"][0]["score"]) == (
        expected.score,
        expected.all_features_score,
    )
    assert (pearson["size"], pearson["score"] < guided["score"]) == (1, True)
    lines = select(SMALL, "--method", "pearson", *flags[4:], command="compare").stdout.splitlines()
    assert lines[1].split()[-4:] == ["columns", "stability", "evaluations", "seconds"]


def test_compare_skips_a_method_that_cannot_take_the_table():
    numbers = TABLE.assign(y=TABLE.x0 + TABLE.x1)
    flags = "--k", 2, "--folds", 2, "--json"
    result = select(numbers, "--method", "info-gain,pearson", *flags, command="compare")
    assert [each["method"] for each in json.loads(result.stdout)["methods"]] == ["pearson"]
    assert "Skipped info-gain" in result.stderr
    assert select(numbers, "--method", "info-gain", *flags, command="compare").exit_code == 2


def test_ctrl_c_in_compare_prints_the_finished_methods():
    flags = "--method", "pearson,forward", "--k", 2, "--folds", 2, "--jobs", 1
    with mock.patch.object(Forward, "propose", side_effect=KeyboardInterrupt):
        result = select(TABLE, *flags, command="compare")
    methods = [line.split()[0] for line in result.stdout.splitlines()[2:5]]
    assert (result.exit_code, methods) == (130, ["pearson", "all", "no"])


@pytest.mark.parametrize(
    ("command", "key", "length"), [("rank", "ranking", 5), ("slices", "scores", 10)]
)
def test_the_other_commands_serve_scripts(command, key, length):
    assert len(as_json(TABLE, command=command)[key]) == length


def test_a_metric_that_the_model_cannot_serve_is_named():
    result = select(TABLE, "--model", "svm", "--metric", "neg_log_loss", "--jobs", 1)
    assert result.exit_code == 2
    assert "no probabilities" in result.stderr


def test_a_result_keeps_every_field_of_the_sample():
    sample = json.loads((SAMPLES / "result-1-assessed.json").read_text())
    result = as_json(SMALL, "--cost", "x0=2", "--folds", 2)
    assert result.keys() >= sample.keys()
    for field in (
        lambda each: each["assessment"],
        lambda each: each["assessment"]["columns"][0],
        lambda each: each["front"][0],
    ):
        assert field(result).keys() >= field(sample).keys()
    assert featwalk("apply", SAMPLES / "result-1-assessed.json", "t.csv").stdout[:8] == "x0,x1,y\n"
