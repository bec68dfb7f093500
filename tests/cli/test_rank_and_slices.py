import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import featwalk
from sklearn.linear_model import LinearRegression
from tables import frame, mixed, planted

from featwalk import RankSelector, SubsetSelector, select_by_slice
from featwalk._cli import flags
from featwalk.objectives._resolve import BY_NAME as OBJECTIVES
from featwalk.selectors._rank import BY_NAME as RANKINGS
from featwalk.selectors._search_run import BY_NAME as SEARCHES

X = frame(planted(600, 4)[0])
LOG = X.assign(run=np.repeat([*"abc"], 200), y=np.where(X.index < 400, X.x0, X.x2) > 0)


@pytest.fixture
def path(tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_rank_prints_and_saves_the_librarys_ranking(tmp_path):
    X, y = mixed()
    X.assign(sold=y).to_csv(tmp_path / "table.csv", index=False)
    out = tmp_path / "result.json"
    options = "--target", "SOLD", "--ranking", "relieff", "--k", 3, "--out", out
    lines = featwalk("rank", tmp_path / "table.csv", *options).stdout.splitlines()
    expected = RankSelector("relieff", k=3).fit(X, y)
    order = np.argsort(expected.ranking_)
    assert lines[0] == "Kept 3 of 5 columns by relieff:"
    assert [line.split()[-1] for line in lines[2:]] == X.columns[order].tolist()
    assert ["yes" in line for line in lines[2:]] == [True, True, True, False, False]
    result = json.loads(out.read_text())
    assert [each["score"] for each in result["ranking"]] == pytest.approx(expected.scores_[order])
    sample = json.loads((Path(__file__).parents[1] / "samples" / "result-1-rank.json").read_text())
    assert result.keys() == sample.keys()
    assert result["settings"].keys() == sample["settings"].keys()
    assert result["selected"] == ["colour", "gappy", "count"]


def test_select_takes_a_filter(path):
    result = featwalk(
        "select",
        path,
        "--target",
        "y",
        "--objective",
        "cfs",
        "--search",
        "best-first",
        "--no-assess",
    )
    expected = SubsetSelector("cfs", search="best-first").fit(LOG.drop(columns="y"), LOG.y)
    assert f"CFS merit {expected.score_:.3f}" in result.stdout


def test_slices_prints_and_draws_the_librarys_result(path):
    picture = path.with_suffix(".PNG")
    result = featwalk(
        "slices", path, "--target", "y", "--by", "RUN", "--seed", 0, "--plot", picture
    )
    selector = SubsetSelector("cfs", search="best-first")
    expected = select_by_slice(selector, LOG.drop(columns="y"), LOG.y, by="run", random_state=0)
    assert "   67%  ##.  x0\n   33%  ..#  x2\n  Never: 2 other columns." in result.stdout
    assert re.search(rf"1 +201-400 +1 +{expected.scores[1]:.3f} ", result.stdout)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_row_id_is_in_no_slice_and_not_among_all_columns():
    y = np.arange(60) + X.x0[:60]  # The id predicts it best, even in a slice of ten rows.
    selector = RankSelector("pearson", k=1)
    settings = {"n_slices": 6, "estimator": LinearRegression(), "random_state": 0}
    with pytest.warns(UserWarning, match="'id'"):
        found = select_by_slice(selector, X[:60].assign(id=range(60)), y, **settings)
    without = select_by_slice(selector, X[:60], y, **settings)
    assert found.frequency[-1] == 0
    np.testing.assert_allclose(found.all_features_scores, without.all_features_scores)


def test_slices_takes_a_ranking(path):
    result = featwalk(
        "slices", path, "--target", "y", "--size", 100, "--ranking", "f-score", "--k", 1
    )
    assert "####..  x0" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rank --ranking best", "ranking must be one of"),
        ("rank --k many", "k must be a count"),
        ("rank --ranking info-gain --target x1", "Use 'mutual-info'"),
        ("slices --slices 3 --size 50", "one way"),
        ("slices --by rum", "Did you mean 'run'"),
        ("slices --by y", "No slice could be used.*never changes"),
        ("slices --plot picture.bmp", "ending of --plot"),
        ("slices --plot missing/picture.png", "--plot missing"),
        ("slices --ranking mrmr --search forward", "not both"),
        ("select --objective cfs --scoring f1", "no meaning"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(path, words, message):
    command, *options = words.split()
    target = [] if "--target" in options else ["--target", "y"]
    result = featwalk(command, path, *target, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(message, result.stderr)


@pytest.mark.parametrize(
    ("text", "names"),
    [(flags.SEARCHES, SEARCHES), (flags.RANKINGS, RANKINGS), (flags.OBJECTIVES, OBJECTIVES)],
)
def test_the_help_names_every_method(text, names):
    assert set(names) <= set(re.findall(r"[\w-]+", text))
