"""``tolerance`` and ``current``, on planted truths."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor

from featwalk import InputError, SubsetSelector, score_subsets
from featwalk.searches import Random

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The noise has a variance of 1, so dropping a column adds its effect's square to an MSE of 1.
EFFECTS = (2.0, 1.0, 0.6, 0.3, 0.0, 0.0)
USEFUL = ["a", "b", "c", "d"]


def sample(seed=0, n_rows=1500, effects=EFFECTS):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, len(effects))), columns=list("abcdef"))
    return X, X.to_numpy() @ effects + rng.normal(size=n_rows)


def select(X, y, objective="linear", fit=None, **settings):
    selector = SubsetSelector(objective, **{"random_state": 0, "n_jobs": 1, **settings})
    return selector.fit(X, y, **fit or {})


def kept(selector):
    return selector.get_feature_names_out().tolist()


def codes(selector):
    return [each["code"] for each in selector.warnings_]


@pytest.mark.parametrize(
    ("tolerance", "columns", "true_loss"),
    [(0.03, "abcd", 0.0), ("20%", "abc", 0.09), (0.7, "ab", 0.45)],
)
def test_the_fewest_columns_within_the_tolerance_are_kept(tolerance, columns, true_loss):
    selector = select(*sample(), tolerance=tolerance)
    assert kept(selector) == list(columns)
    account = selector.tolerance_
    assert account["status"] == "met"
    assert account["loss"] == pytest.approx(true_loss, rel=0.3, abs=0.01)
    assert account["loss"] < account["bound"] <= account["allowed"]
    assert selector.changes_ is None


def test_a_picked_list_does_not_pass_on_its_optimism():
    """Among many noise columns, those that these rows choose seem to make up for a real one."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5120, 60))
    y = X[:, :20].sum(axis=1) / 3 + rng.normal(size=len(X))
    selector = select(X[:120], y[:120], tolerance="5%")
    of_all, of_kept = score_subsets(
        X,
        y,
        [np.ones(60, bool), selector.support_],
        objective="linear",
        cv=[(np.arange(120), np.arange(120, len(X)))],
    )
    assert of_all - of_kept < 0.05 * -of_all


def test_with_few_rows_more_columns_are_kept_and_the_user_is_told():
    selector = select(*sample(n_rows=150), tolerance=0.5)
    assert len(kept(selector)) > 2
    assert "tolerance_few_rows" in codes(selector)
    assert "As few as 2 columns may do" in selector.tolerance_["summary"]


def test_folds_that_are_too_small_to_score_change_nothing():
    X, y = sample(n_rows=14)
    selector = select(X, y, tolerance=0.5, cv=LeaveOneOut(), search=Random(), max_evals=2)
    assert selector.support_.all()
    assert "fewer folds" in selector.tolerance_["summary"]
    assert kept(select(X, y, current=["e"])) == ["e"]


def test_a_tolerance_beyond_the_metrics_range_is_pointed_out():
    X, y = sample(n_rows=300)
    assert "'2%'" in select(X, y > 0, scoring="roc_auc", tolerance=2).tolerance_["summary"]


@pytest.mark.parametrize(
    ("limit", "columns"),
    [({"max_features": 2}, "ab"), ({"costs": {"b": 9}, "max_cost": 3}, "acd")],
)
def test_a_limit_wins_over_the_tolerance_and_is_named(limit, columns):
    """A column that is too dear to be a candidate still counts among all the columns."""
    selector = select(*sample(), tolerance=0.2, **limit)
    assert kept(selector) == list(columns)
    assert selector.tolerance_["status"] == "broken"
    assert "tolerance_not_met" in codes(selector)
    assert f"{[*limit][-1]}=" in selector.tolerance_["summary"]


@pytest.mark.parametrize(
    "prices", [{"costs": {"a": 20, "b": 20}}, {"sources": {"s": ["a", "b"]}, "costs": {"s": 20}}]
)
def test_with_costs_the_tolerance_is_spent_on_a_lower_price(prices):
    X, y = sample(effects=(2, 1, 0.6, 0, 0, 0))
    X = X.assign(e=X["a"] + 0.1 * X["e"], f=X["b"] + 0.2 * X["f"])  # They add 0.08 to the MSE.
    assert kept(select(X, y, tolerance=0.2, **prices)) == ["c", "e", "f"]
    assert kept(select(X, y, tolerance=0.025, **prices)) == ["a", "b", "c"]


def test_the_tolerance_respects_the_other_constraints():
    constraints = {"include": ["e"], "exclude": ["b"], "feature_groups": [["c", "f"]]}
    assert kept(select(*sample(), tolerance=0.2, **constraints)) == ["a", "c", "e", "f"]


@pytest.mark.parametrize(
    "settings",
    [
        {"search": "random", "max_evals": 1},
        {"search": "forward", "cv": ShuffleSplit(1, test_size=0.5)},
        {"objective": LinearRegression(), "max_evals": 2, "cv": 2},
        {"objective": KNeighborsRegressor(20), "max_evals": 2, "cv": 2},
    ],
)
def test_any_search_and_any_model_will_do(settings):
    selector = select(*sample(), tolerance=0.8, **settings)
    assert kept(selector) == ["a", "b"]
    assert selector.tolerance_["status"] == "met"
    assert np.isfinite(selector.score_)


def awkward(kind):
    """Only the first two columns matter."""
    X, y = sample(n_rows=600, effects=(2, 2, 0, 0, 0, 0))
    rows = np.arange(len(y))
    settings = {}
    if kind == "rare class":
        y, settings = y > np.quantile(y, 0.9), {"scoring": "roc_auc"}
    elif kind == "own classifier":
        y, settings = y > 0, {"scoring": "accuracy", "objective": LogisticRegression(), "cv": 2}
    elif kind == "several targets":
        y = np.column_stack([y, y + X["a"]])
    elif kind == "survival":
        y = np.rec.fromarrays([rows % 4 > 0, np.exp(-y / 3)], names=["event", "time"])
    elif kind == "sparse":
        X = sparse.csr_array(X.to_numpy())
    elif kind == "categories and gaps":
        X = X.assign(a=pd.cut(X["a"], 6).astype(str), b=X["b"].mask(rows % 9 == 0))
    else:
        values = {"groups": rows // 10, "time": rows // 10, "sample_weight": rows % 3}
        settings = {"fit": {kind: values[kind]}}
    return X, y, {"search": "random", "max_evals": 1, **settings}


@pytest.mark.parametrize(
    "kind",
    [
        *("rare class", "own classifier", "several targets", "survival", "sparse"),
        *("categories and gaps", "groups", "time", "sample_weight"),
    ],
)
def test_both_rules_on_awkward_data(kind):
    X, y, settings = awkward(kind)
    tolerance = "4%" if "scoring" in settings or kind == "survival" else "20%"
    assert select(X, y, tolerance=tolerance, **settings).get_support(True).tolist() == [0, 1]
    assert select(X, y, current=[0], **settings).get_support(True).tolist() == [0, 1]


def test_the_current_list_stays_beside_an_equally_good_one():
    X, y = sample()
    X["e"] = X["a"]
    X["f"] = X["b"] + np.random.default_rng(1).normal(scale=0.03, size=len(X))
    selector = select(X, y, current=["c", "d", "e", "f"])
    assert kept(selector) == ["c", "d", "e", "f"]
    assert selector.changes_["reasons"] == {}
    assert selector.changes_["gain"] == 0
    assert selector.tolerance_ is None


def test_a_column_that_became_useful_is_added_and_a_useless_one_dropped():
    changes = select(*sample(effects=(2, 0, 0.6, 0.4, 0.5, 0)), current=USEFUL).changes_
    assert (changes["added"], changes["dropped"]) == (["e"], ["b"])
    assert changes["low"] < 0.5**2 < changes["high"]


def test_a_significant_gain_that_is_too_small_to_matter_changes_nothing():
    """Column e removes 0.36% of the MSE, whose standard error is 1%."""
    X, y = sample(n_rows=20_000, effects=(2, 1, 0.6, 0.3, 0.06, 0))
    assert select(X, y, current=USEFUL).changes_["reasons"] == {}


def test_an_arrays_current_columns_go_by_the_names_that_a_run_gave_them():
    X, y = sample()
    names = kept(select(X.to_numpy(), y))
    assert kept(select(X.to_numpy(), y, current=names)) == names == ["x0", "x1", "x2", "x3"]


def test_with_few_rows_a_useless_column_is_named_and_stays():
    selector = select(*sample(n_rows=120), current=["a", "b", "c", "f"])
    assert kept(selector) == ["a", "b", "c", "f"]
    assert selector.changes_["idle"] == ["f"]


def test_a_column_that_is_gone_is_replaced_by_its_stand_in():
    X, y = sample()
    selector = select(X.rename(columns={"b": "b2"}), y, current=USEFUL)
    assert selector.changes_["reasons"] == {
        "b2": "clearly improves the score",
        "b": "missing from the table",
    }
    assert "current_missing" in codes(selector)


@pytest.mark.parametrize(
    ("settings", "columns", "reason"),
    [
        ({"exclude": ["d"]}, "abc", "excluded"),
        ({"max_features": 3}, "abc", "max_features=3"),
        ({"include": ["f"]}, "abcdf", "include"),
        ({"feature_groups": [["a", "f"]]}, "abcdf", "feature_groups"),
        ({"tolerance": 0.7}, "ab", "not needed for the tolerance"),
    ],
)
def test_a_new_requirement_changes_the_current_list(settings, columns, reason):
    selector = select(*sample(), current=USEFUL, **settings)
    assert kept(selector) == list(columns)
    assert all(reason in each for each in selector.changes_["reasons"].values())


def test_a_column_that_breaks_a_limit_is_dropped_and_no_noise_takes_its_place():
    X, y = sample()
    X["e"] = X["a"] + 0.3 * X["e"]
    changes = select(X, y, current=[*USEFUL, "e"], max_correlation=0.8).changes_
    assert (changes["added"], changes["dropped"]) == ([], ["e"])
    assert "max_correlation=0.8" in changes["reasons"]["e"]


def test_a_budget_drops_no_current_column_that_still_fits():
    selector = select(*sample(n_rows=80), current=list("abce"), costs={"e": 0}, max_cost=1)
    assert kept(selector) == ["a", "e"]
    assert all("max_cost=1" in each for each in selector.changes_["reasons"].values())


def test_at_a_limit_a_better_column_takes_a_members_place():
    assert kept(select(*sample(), current=["a", "d"], max_features=2)) == ["a", "b"]


def test_under_a_tolerance_the_current_list_grows_only_if_it_must():
    X, y = sample()
    assert kept(select(X, y, current=["a", "b", "c"], tolerance=0.2)) == ["a", "b", "c"]
    selector = select(X, y, current=["a", "c"], tolerance=0.2)
    assert selector.changes_["reasons"] == {"b": "needed for the tolerance"}
    assert selector.tolerance_["status"] == "met"


def test_the_rows_are_not_blamed_for_a_length_that_the_current_list_causes():
    selector = select(*sample(), current=list("acef"), tolerance=0.2, costs={"e": 0, "f": 0})
    assert kept(selector) == list("abcef")
    assert codes(selector) == []


def test_no_current_column_is_dropped_unless_the_tolerance_is_shown_without_it():
    X, y = sample(n_rows=600, effects=(2, 1, 0.6, 0.5, 0, 0.2))
    selector = select(X, y, current=list("abcde"), tolerance=0.05, search="random", max_evals=1)
    assert selector.tolerance_["status"] == "unproven"
    assert (selector.changes_["dropped"], selector.changes_["idle"]) == ([], ["e"])


def test_a_tolerance_out_of_reach_changes_only_what_is_clearly_better():
    X, y = sample(seed=1, effects=(2, 1, 0.54, 0.5, 0, 0))
    settings = {"tolerance": 0.05, "max_features": 3}
    assert kept(select(X, y, current=list("abd"), **settings)) == list("abd")
    selector = select(X, y, current=list("acd"), **settings)
    assert selector.changes_["reasons"]["b"] == "clearly improves the score"
    assert selector.tolerance_["status"] == "broken"


def test_a_limits_drop_keeps_its_reason_when_its_rival_goes_too():
    X, y = sample()
    X["e"] = X["d"] + 0.5 * X["e"]
    changes = select(X, y, current=list("abcde"), max_correlation=0.8, tolerance=0.7).changes_
    assert changes["dropped"] == list("cde")
    assert "with d, above max_correlation" in changes["reasons"]["e"]


def test_a_change_that_moves_no_score_is_said_to_be_none():
    X, y = sample(n_rows=300)
    changes = select(X.assign(e=1.0), y, current=[*USEFUL, "e"]).changes_
    assert "the MSE is the same." in changes["summary"]


@pytest.mark.parametrize(
    ("settings", "columns"), [({"tolerance": 0.7}, "abcdef"), ({"current": ["b", "e"]}, "be")]
)
def test_a_run_that_is_out_of_time_gives_the_safe_answer(settings, columns):
    selector = select(*sample(), max_time=0, **settings)
    assert kept(selector) == list(columns)
    assert selector.stop_reason_ == "max_time"
    assert "review_unfinished" in codes(selector)


@pytest.mark.parametrize("settings", [{"tolerance": 0.2}, {"current": ["a", "e"]}])
def test_workers_and_a_checkpoint_change_nothing(settings, tmp_path):
    X, y = sample()
    alone = select(X, y, **settings)
    select(X, y, checkpoint=tmp_path, n_jobs=2, **settings)
    (journal,) = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    whole = journal.read_bytes()
    journal.write_bytes(b"".join(whole.splitlines(keepends=True)[:-7]))  # As if it was killed.
    resumed = select(X, y, checkpoint=tmp_path, **settings)
    assert kept(resumed) == kept(alone)
    assert (resumed.tolerance_, resumed.changes_) == (alone.tolerance_, alone.changes_)
    assert resumed._n_recalled > len(whole.splitlines()) / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"tolerance": bad}, "tolerance") for bad in (-1, np.nan, True, "2", "-2%", "x%", [1])),
        ({"tolerance": 0.1, "size_penalty": 0.01}, "tolerance and size_penalty"),
        ({"tolerance": 0.1, "objective": "cfs"}, "tolerance .* objective='cfs'"),
        ({"current": ["a"], "objective": "consistency"}, "current .* objective="),
        ({"current": []}, "current must name"),
        ({"current": "a"}, "current must be"),
        ({"current": [9]}, "current holds 9"),
        ({"current": ["x", "y"]}, "none of them is a column"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        select(*sample(n_rows=30), **settings)


def test_the_direct_auc_is_scikit_learns_with_ties_and_weights():
    X, y = sample(n_rows=200)
    labels = np.where(y > 1, "yes", "no")
    given = {"objective": "linear", "sample_weight": 1 + np.arange(200) % 3, "random_state": 0}
    ours, theirs = (
        score_subsets(X.round(), labels, [["b"]], scoring=scoring, **given)
        for scoring in ("roc_auc", get_scorer("roc_auc"))
    )
    assert ours == pytest.approx(theirs)


def test_the_command_line_reruns_from_an_earlier_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, effects in (("may", EFFECTS), ("june", (2, 1, 0.6, 0.3, 1, 0))):
        X, y = sample(effects=effects)
        X.assign(y=y).to_csv(f"{name}.csv", index=False)

    def run(words):
        common = "--target y --model linear --no-assess --seed 0 --jobs 1"
        return featwalk("select", *shlex.split(f"{words} {common}"))

    assert "in MSE is met" in run("may.csv --tolerance 20% --out may.json").stdout
    rerun = run("june.csv --tolerance 0.2 --current may.json --out june.json")
    assert "+ e: needed for the tolerance" in rerun.stdout
    result = json.loads((tmp_path / "june.json").read_text())
    assert result["selected"] == ["a", "b", "c", "e"]
    assert (result["changes"]["added"], result["tolerance"]["status"]) == (["e"], "met")
    assert result["settings"]["current"] == ["a", "b", "c"]

    assert "- gone: missing from the table" in run("may.csv --current A,b,gone").stdout
    assert "the input may.json" in run("june.csv --current may.json --out may.json").stderr
    assert "Cannot read april.json" in run("june.csv --current april.json").stderr
