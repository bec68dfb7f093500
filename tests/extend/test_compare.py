"""``compare``, its command, and the learning curves."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import featwalk
from matplotlib import pyplot
from sklearn.model_selection import KFold
from tables import frame, planted

from featwalk import InputError, SubsetSelector, assess, compare, plot_episodes
from featwalk.extend import Choice, Status, Trial
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS, Random

X, y = planted(200, classes=False)
LINEAR = SubsetSelector("linear")
OWN_MODULE = """
import numpy as np
from featwalk.extend import Trial

class LastTwo:
    def propose(self, problem, rng):
        yield [Trial(problem.top(np.arange(len(problem.candidates)), 2))]
"""


class Fixed:
    def __init__(self, *columns):
        self.columns = columns

    def propose(self, problem, rng):
        subset = np.isin(np.arange(len(problem.candidates)), self.columns)
        yield [Trial(subset)]
        yield Status("fixed", 1.0, episodes=[{"reward": 1.0}])
        return Choice(subset)


@pytest.fixture(autouse=True)
def _no_figure_left_open():
    yield
    pyplot.close("all")


def test_one_seed_gives_what_assess_gives():
    result = compare(["forward"], X, y, selector=LINEAR, n_seeds=1, cv=3, random_state=4)
    alone = SubsetSelector("linear", search="forward")
    expected = assess(alone, X, y, cv=3, random_state=4, evidence=False)
    assert [result.table[key][0] for key in ("score", "low", "high")] == pytest.approx(
        [expected.score, *expected.interval]
    )
    assert result.all_features_score == expected.all_features_score


def test_the_curves_are_those_of_selectors_fitted_by_hand():
    folds = KFold(2)
    result = compare(["random"], X, y, selector=LINEAR, max_evals=9, cv=folds, random_state=4)
    for offset, curve in enumerate(result.curves["random"]):
        selector = SubsetSelector(
            "linear", search="random", max_evals=9, cv=5, random_state=4 + offset
        )
        scores = [selector.fit(X[rows], y[rows]).history_["score"] for rows, _ in folds.split(X)]
        np.testing.assert_allclose(curve, np.maximum.accumulate(scores, axis=1).mean(axis=0))
    assert result.table["n_evals"].tolist() == [9]
    assert result.table["score"][0] == pytest.approx(result.seed_scores.mean())
    assert len(set(result.seed_scores[0])) > 1


def test_the_lead_tells_better_and_worse_from_a_tie():
    searches = {"half": Fixed(0), "both": Fixed(0, 1), "noise": Fixed(5), "other half": Fixed(1)}
    result = compare(searches, X, y, selector=LINEAR, n_seeds=2, cv=3, random_state=0)
    table = result.table
    np.testing.assert_allclose(table["lead"], table["score"] - table["score"][0], atol=1e-12)
    both, noise, other_half = str(result).splitlines()[3:6]
    assert ("better" in both, "worse" in noise, "cannot tell" in other_half) == (True,) * 3
    assert table["size"].tolist() == [1, 2, 1, 1]


def test_it_keeps_the_selectors_constraints_and_repeats_for_any_n_jobs():
    selector = SubsetSelector(Forest(8), exclude=[0], min_features=3, max_features=3)
    settings = {"selector": selector, "max_evals": 12, "n_seeds": 2, "cv": 2}
    one = compare([ESMCRFS(60), Random(n_draws=5)], X, y, **settings)
    two = compare(
        [ESMCRFS(60), Random(n_draws=5)], X, y, **settings, n_jobs=2, random_state=one.seed
    )
    assert one.table["method"].tolist() == ["ESMCRFS(n_steps=60)", "Random(n_draws=5)"]
    assert one.table["size"].tolist() == [3, 3]
    np.testing.assert_array_equal(one.seed_scores, two.seed_scores)
    assert selector.search == "guided"


def test_the_plot_draws_each_mean_curve_and_says_that_it_is_optimistic():
    searches = {"$a^$": "random", "b": "genetic"}
    result = compare(searches, X, y, selector=LINEAR, max_evals=9, n_seeds=2, cv=2)
    figure = result.plot()
    figure.canvas.draw()
    curves, scores = figure.axes
    assert "optimistic" in curves.get_title("left")
    np.testing.assert_allclose(curves.lines[1].get_ydata(), np.sqrt(-result.curves["b"]).mean(0))
    assert [label.get_text() for label in scores.get_yticklabels()] == ["$a^$", "b"]


def test_a_filters_curves_are_not_named_after_the_judges_metric():
    result = compare(["forward"], X, y, selector=SubsetSelector("cfs"), n_seeds=1, cv=2)
    assert (result.metric, result.curve_metric) == ("neg_mean_squared_error", "objective's score")


@pytest.mark.parametrize(
    ("searches", "settings", "message"),
    [
        ("random", {}, "list or a dict"),
        ([], {}, "empty"),
        ([Fixed(0), Fixed(1)], {}, "one name"),
        (["random", "randon"], {}, "must be one of"),
        (["random"], {"n_seeds": 0}, "n_seeds"),
        (["random"], {"max_evals": 0}, "max_evals"),
        (["random"], {"selector": "linear"}, "SubsetSelector"),
    ],
)
def test_bad_arguments_are_named(searches, settings, message):
    with pytest.raises(InputError, match=message):
        compare(searches, X, y, **settings)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    frame(X).assign(y=y).to_csv("t.csv", index=False)
    Path("my_searches.py").write_text(OWN_MODULE)
    shared = ["--target", "y", "--model", "linear", "--seed", 0, "--folds", 2]
    return lambda *flags: featwalk("compare", "t.csv", *shared, *flags)


def test_the_command_runs_a_users_search_and_agrees_with_python(command):
    flags = ["--method", "random,my_searches:LastTwo,pearson", "--seeds", 2, "--max-evals", 9]
    random, own, ranking = json.loads(command(*flags, "--json").stdout)["methods"]
    expected = compare(
        ["random"], X, y, selector=LINEAR, max_evals=9, n_seeds=2, cv=2, random_state=0
    )
    np.testing.assert_allclose(random["seed_scores"], expected.seed_scores[0])
    np.testing.assert_allclose(random["best_so_far"], expected.curves["random"])
    assert (own["n_evals"], own["lead_interval"][1] < 0, ranking["best_so_far"]) == (1, True, None)

    lines = command(*flags, "--plot", "curves.png").stdout.splitlines()
    assert " worse " in next(line for line in lines if "LastTwo" in line)
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "my_searches:Missing"], "Cannot load"),
        (["--method", "no_such_module:Search"], "Cannot load"),
        (["--method", "my_searches:np"], "no method propose"),
        (["--seeds", 0], "--seeds"),
        (["--plot", "curves.txt"], "'.png'"),
        (["--plot", "no/folder.png"], "folder that exists"),
    ],
)
def test_the_command_names_a_bad_flag(command, flags, message):
    run = command(*flags)
    assert (run.exit_code, message in run.stderr) == (2, True)


def test_the_learning_curves_have_a_dot_for_each_episode():
    agent = SubsetSelector(Forest(8), search=ESMCRFS(150), random_state=0).fit(X, y)
    own = SubsetSelector(Forest(8), search=Fixed(0)).fit(X, y)
    figure = plot_episodes({"agent": agent, "$own^$": own})
    figure.canvas.draw()
    dots = figure.axes[0].collections[0].get_offsets()
    np.testing.assert_array_equal(dots.T, [agent.episodes_["episode"], agent.episodes_["loss"]])
    alone = plot_episodes(agent).axes[0].collections[0].get_offsets()
    assert alone[-1, 0] == 150
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["agent", "$own^$"]
    assert [axes.get_title("left") for axes in plot_episodes(own).axes] == ["sum of the rewards"]


def test_without_episodes_there_are_no_learning_curves():
    with pytest.raises(InputError, match="fitted"):
        plot_episodes(SubsetSelector())
    with pytest.raises(InputError, match="Use an agent"):
        plot_episodes(SubsetSelector("linear", search="forward").fit(X, y))
