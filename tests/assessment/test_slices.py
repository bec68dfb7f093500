import io
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from tables import SHARED, frame, planted, shared_table

from featwalk import RankSelector, SubsetSelector, select_by_slice
from featwalk.rankings import RFE

X = planted(600, 4)[0]
Y = np.where(np.arange(600) < 400, X[:, 0], X[:, 2]) + np.sin(np.arange(600) ** 2) / 100
BEST = RankSelector("pearson", k=1)


@pytest.mark.parametrize(
    "selector",
    [BEST, SubsetSelector("cfs", search="forward", max_features=1), SelectKBest(f_regression, k=1)],
)
def test_follows_a_change_and_scores_on_later_rows(selector):
    slices = select_by_slice(selector, X, Y, n_slices=6, random_state=0)
    assert slices.selected.argmax(axis=1).tolist() == [0, 0, 0, 0, 2, 2]
    assert slices.frequency == pytest.approx([4 / 6, 0, 2 / 6, 0])
    assert (slices.scores > 0.9).tolist() == [True, True, True, False, True, False]
    assert slices.scores[3] < 0
    assert np.isnan(slices.scores[5])


def test_the_scores_are_the_judges_on_the_next_slice():
    slices = select_by_slice(BEST, X, Y, n_slices=2, estimator=LinearRegression())
    for columns, scores in (([0], slices.scores), (slice(None), slices.all_features_scores)):
        model = LinearRegression().fit(X[:300, columns], Y[:300])
        assert scores[0] == pytest.approx(model.score(X[300:, columns], Y[300:]))
    assert slices.no_features_scores[0] == pytest.approx(
        -((Y[:300].mean() - Y[300:].mean()) ** 2) / Y[300:].var()
    )


@pytest.mark.parametrize(
    ("cut", "starts"),
    [
        ({}, range(0, 600, 60)),
        ({"slice_size": 250}, [0, 250]),
        ({"slice_size": 230}, [0, 230, 460]),
        ({"by": np.repeat(["a", None, "a"], [100, 50, 450])}, [0, 100, 150]),
    ],
)
def test_ways_to_cut(cut, starts):
    slices = select_by_slice(BEST, X, Y, **cut)
    assert (slices.starts.tolist(), slices.stops.tolist()) == ([*starts], [*starts[1:], 600])


def test_a_column_that_cuts_is_no_feature():
    table = frame(X).assign(run=np.arange(600) // 200, code=np.arange(600) % 3)
    selector = RankSelector("pearson", k=1, categorical_features=[5])
    slices = select_by_slice(selector, table, Y, by="run")
    assert slices.feature_names.tolist() == ["x0", "x1", "x2", "x3", "code"]
    assert slices.sizes.tolist() == [1, 1, 1]


def test_a_slice_that_is_too_short_for_the_selector_is_skipped():
    selector, by = RankSelector("pearson", k=1, cv=5), np.repeat([0, 1, 2], [300, 4, 296])
    with pytest.warns(UserWarning, match=r"In slice 1 \(4 rows\): cv=5"):
        assert select_by_slice(selector, X, Y, by=by).sizes.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "selector",
    [SubsetSelector(search="forward", scoring="r2"), RankSelector(RFE(LinearRegression()), k=1)],
)
def test_the_selectors_own_metric_or_model_decides_the_task(selector):
    assert select_by_slice(selector, X, Y.round(), n_slices=2).metric == "r2"


def test_a_slice_with_one_class_is_skipped_and_the_task_is_decided_once():
    y = np.concatenate([np.zeros(200), np.sign(X[200:400, 1]), X[400:, 1]])
    with pytest.warns(UserWarning, match="Skipped slice 0"):
        slices = select_by_slice(BEST, X, y, n_slices=3)
    assert (slices.metric, slices.frequency.tolist()) == ("r2", [0, 1, 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_slices": 2, "slice_size": 9}, "one way"),
        ({"n_slices": 301}, "number of slices"),
        ({"slice_size": 1}, "slice size"),
        ({"by": X[:, 0]}, "into 600 slices"),
        ({"by": "run"}, "no column names"),
        ({"selector": LinearRegression()}, "must be a scikit-learn selector"),
        ({"selector": RankSelector(k=5)}, r"In slice 0 \(60 rows\): k is 5"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        select_by_slice(**{"selector": BEST, "X": X, "y": Y, **options})


def test_the_picture_shows_the_choices_and_names_stay_text():
    table = frame(X).set_axis(["$\\nonsense{$", "<script>", "a\nb", "x" * 99], axis=1)
    slices = select_by_slice(BEST, table, Y, n_slices=3)
    figure = slices.plot()
    figure.savefig(io.BytesIO(), format="svg")
    bars, grid, _, against = figure.axes
    assert [bar.get_height() for bar in bars.patches] == slices.frequency.tolist()
    np.testing.assert_array_equal(grid.collections[0].get_array(), slices.selected)
    assert [each.get_text() for each in grid.get_xticklabels()][:3] == [
        "$\\nonsense{$",
        "<script>",
        "a\\nb",
    ]
    np.testing.assert_array_equal(against.lines[0].get_data(), [slices.sizes, slices.scores])


def test_the_critterbot_example(tmp_path, capsys):
    shared_table("critterbot")
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "critterbot.py")
    example["main"].__globals__["ROW_STEP"] = 10  # Fewer rows show the same.
    slices, several = example["main"](SHARED / "critterbot.csv.gz", tmp_path / "picture.png")
    assert not any("IRDistance" in name for name in slices.feature_names)
    assert slices.sizes[~slices.skipped].min() > 0
    assert several.targets["name"].tolist() == example["PREDICTED"]
    assert set(example["PREDICTED"]) <= set(several.selected)  # Each is its own best predictor.
    assert "100 seconds" in capsys.readouterr().out
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
