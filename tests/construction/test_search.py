"""`FeatureSearch` finds planted features, adds none to noise, and keeps scikit-learn's contract."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from featwalk import InputError
from featwalk.construction import FeatureSearch
from featwalk.construction._validation import Construction, LossFirst, Verdict
from featwalk.objectives import Boosting

pytestmark = pytest.mark.filterwarnings("ignore::featwalk._utils.checks.FeatwalkWarning")

N = 400
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(1, 9, size=(N, 5)), columns=list("abcde"))
NOISE = RNG.normal(size=N)
y = X.a / X.b + X.c + 0.1 * NOISE
SMALL_BOOSTER = Boosting(30, learning_rate=0.3, n_leaves=8)


def linear(**settings):
    return FeatureSearch("linear", random_state=0, **settings)


def names(search):
    return search.get_feature_names_out().tolist()


def codes(search):
    return [each["code"] for each in search.warnings_]


@pytest.fixture(scope="module")
def fitted():
    return linear().fit(X, y)


@parametrize_with_checks([FeatureSearch("linear", max_new_features=1, operations=["arithmetic"])])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_finds_a_ratio_and_keeps_the_useful_raw_column(fitted):
    assert fitted.inputs_ == {"c": ["c"], "a/b": ["a", "b"]}
    assert fitted.support_.tolist() == [False, False, True, False, False]
    assert np.allclose(fitted.transform(X), np.column_stack([X.c, X.a / X.b]))
    assert fitted.features_[0]["gain"] == pytest.approx(fitted.gain_)
    assert fitted.gain_ > 0.9


def test_a_booster_gains_on_new_rows_from_a_difference():
    start = RNG.uniform(0, 300, N)
    spans = X.assign(a=start, b=start + X.b)
    target = X.b + 0.3 * NOISE
    search = FeatureSearch(SMALL_BOOSTER, random_state=0)
    steps = make_pipeline(search, LGBMRegressor(n_estimators=30, verbose=-1)).fit(
        spans[:300], target[:300]
    )
    assert search.features_[0]["name"] == "b-a"
    assert steps.score(spans[300:], target[300:]) > 0.9


def test_a_pure_interaction_is_found_among_many_columns():
    wide = np.random.default_rng(1).normal(size=(N, 70))
    search = linear(operations=["arithmetic"]).fit(wide, wide[:, 61] * wide[:, 7] + 0.3 * NOISE)
    assert search.features_[0]["name"] == "x7*x61"
    assert "c7*c61" in search.get_feature_names_out([f"c{i}" for i in range(70)])


def test_a_linear_model_of_the_users_gets_a_hinge_that_is_never_missing():
    target = np.maximum(X.a - np.median(X.a), 0) + 0.05 * NOISE
    search = FeatureSearch(LinearRegression(), max_new_features=1, random_state=0).fit(X, target)
    (feature,) = search.features_
    assert feature["name"].startswith("max(0;a-")
    assert np.isfinite(search.transform(X[:1].assign(a=np.nan))[feature["name"]]).all()


@pytest.mark.parametrize("objective", ["linear", SMALL_BOOSTER], ids=["linear", "booster"])
@pytest.mark.parametrize("target", [NOISE, NOISE > 0], ids=["numbers", "classes"])
def test_noise_gains_nothing(objective, target):
    levels = np.random.default_rng(2).integers(0, [60, 5], size=(N, 2))
    table = X[["a", "b"]].assign(many=levels[:, 0], few=levels[:, 1])
    search = FeatureSearch(objective, categorical_features=["many", "few"], random_state=0)
    assert search.fit(table, target).features_ == []
    assert search.gain_ == 0
    assert "no_new_features" in codes(search)


@pytest.mark.parametrize(
    ("gain", "lead", "raw_loss", "passes", "is_tested_further"),
    [
        (0.05, 1.2, 0.5, True, True),
        (0.05, 0.5, 0.5, False, True),
        (0.005, 0.5, 0.5, False, False),
        (0.02, 1.2, 0.5, False, True),
        (0.02, 3.0, 0.5, True, True),
        (0.02, 5.0, 0.5, True, False),
        (0.05, 1.2, 1.2, False, True),  # Still worse than a constant.
    ],
)
def test_a_large_gain_needs_less_of_a_lead(gain, lead, raw_loss, passes, is_tested_further):
    # These 26 parts have a mean of 1 and a standard error of 1 / lead.
    savings = 1 + np.tile([-5, 5], 13) / lead
    constant, raw = np.ones(26), np.full(26, raw_loss)
    better = raw * (1 - gain * savings)
    verdict = Verdict.of([np.array([constant, constant, raw, raw, better, raw, better])], 500)
    assert verdict.proposal == (1 if passes else None)
    assert verdict.gain == pytest.approx(gain * passes)
    assert verdict.rivals == ((1, 3) if is_tested_further else ())


def test_a_linear_model_gains_where_it_nearly_separates_the_classes():
    """Breiman's ringnorm: the classes differ in spread, so each column's square helps."""
    rng = np.random.default_rng(0)
    label = np.arange(600) % 2
    table = rng.normal(size=(600, 16)) * (1 + label[:, None])
    search = FeatureSearch("linear", random_state=0).fit(table, label)
    assert len({column for each in search.features_ for column in each["inputs"]}) >= 12
    assert search.gain_ > 0.6


@pytest.mark.parametrize(("losses", "size"), [([1.03, 1.02, 1.01], 9), ([0.93, 0.92, 0.91], 1)])
def test_columns_are_dropped_only_for_a_list_that_beats_a_constant(losses, size):
    fold_losses = np.array(losses)[:, None] + [0.0, 0.001]
    curve = SimpleNamespace(sizes=np.array([9, 3, 1]), losses=np.array(losses))
    curve.fold_losses = fold_losses
    problem = SimpleNamespace(data=SimpleNamespace(n_rows=5000))
    run = SimpleNamespace(ranking=SimpleNamespace(curve=curve), problem=problem)
    with pytest.raises(StopIteration) as end:
        next(LossFirst(gain=0).choose_size(run))
    assert end.value.value == size


def encoding(columns, **settings):
    encoder = make_column_transformer((OneHotEncoder(), columns), **settings)
    return make_pipeline(encoder, LinearRegression())


def test_a_pipeline_counts_its_columns_in_the_whole_table():
    table = X[["d", "a", "b"]].assign(shop=["p", "q"] * 200)
    model = encoding([3], remainder="passthrough")
    search = FeatureSearch(model, exclude=["d"], cv=2, max_new_features=1, random_state=0)
    assert names(search.fit(table, y - X.c + (table.shop == "p"))) == ["shop", "a/b"]


def test_a_model_that_fails_on_raw_columns_has_them_named():
    with pytest.raises(InputError, match="text in 'e'"):
        FeatureSearch(LinearRegression()).fit(X.assign(e=["p", "q"] * 200), y)


def test_three_classes_with_missing_values():
    labels = np.array(["low", "mid", "high"])[np.digitize((X.a - 5) * (X.b - 5), [-2, 2])]
    table = X.assign(a=X.a.mask(X.index % 20 == 0))
    search = linear(max_new_features=1)
    new = search.fit_transform(table, labels).filter(regex=r"\W")
    assert new.shape[1] == len(search.features_) == 1
    assert search.gain_ > 0.3
    assert LogisticRegression().fit(new, labels).classes_.size == 3  # It refuses missing values.


def test_rows_of_weight_zero_have_no_effect():
    weights = (X.index % 2 == 0).astype(float)
    search = linear().fit(X, y.where(weights > 0, 10 * X.d * X.e), sample_weight=weights)
    assert names(search) == ["c", "a/b"]


def test_nothing_is_built_on_an_excluded_column_or_an_identifier():
    search = linear(exclude=["b"], include=["e"]).fit(X.assign(row_id=np.arange(N)), y)
    needed = {name for inputs in search.inputs_.values() for name in inputs}
    assert "e" in names(search)
    assert not needed & {"b", "row_id"}
    assert search.data_summary_["left_out"] == ["row_id"]


def test_costs_fall_once_on_the_raw_columns():
    costs = {"a": 2, "b": 3, "c": 10}
    search = linear(costs=costs, max_cost=5).fit(X, X.a / X.b + 0.2 * X.c + 0.1 * NOISE)
    assert search.inputs_["a/b"] == ["a", "b"]
    assert search.cost_ == 5
    assert search.transform(X[["b", "a"]]).shape[0] == N


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_every_kind_of_table_gives_the_same_values(fitted, form, output):
    search = pickle.loads(pickle.dumps(fitted)).set_output(transform=output)
    with pytest.warns(UserWarning, match="names") if form is np.asarray else np.errstate():
        new = search.transform(form(X))
    assert np.array_equal(np.asarray(new), fitted.transform(X))
    if output != "default":
        assert type(new).__module__.startswith(output)
        assert list(new.columns) == ["c", "a/b"]


def test_the_boosters_accept_the_new_names():
    xgboost = pytest.importorskip("xgboost")
    awkward = X.set_axis(["t[0]<1", 'a:{"b",c}', "c", "d", "e"], axis=1)
    new = linear().fit_transform(awkward, y)
    assert list(new) == ["c", "`t_0__1`/`a___b__c_`"]
    assert LGBMRegressor(n_estimators=1, verbose=-1).fit(new, y).feature_name_ == list(new)
    assert list(xgboost.XGBRegressor(n_estimators=1).fit(new, y).feature_names_in_) == list(new)


def test_workers_change_nothing_and_progress_is_shown(fitted, capsys):
    assert linear(n_jobs=2, verbose=1).fit(X, y).features_ == fitted.features_
    printed = capsys.readouterr().err
    assert all(stage in printed for stage in ("testing", "building", "selecting"))


def test_a_checkpoint_resumes_with_its_seed_and_tests_no_fold_twice(tmp_path, monkeypatch):
    first = FeatureSearch("linear", checkpoint=tmp_path).fit(X, y)
    monkeypatch.setattr(Construction, "losses", None)
    second = FeatureSearch("linear", checkpoint=tmp_path).fit(X, y)
    assert (second.seed_, second.features_) == (first.seed_, first.features_)


def test_without_time_to_test_them_no_features_are_added():
    search = linear(max_time=0).fit(X, y)
    assert names(search) == list(X)
    assert search.stop_reason_ == "max_time"
    assert "max_time" in codes(search)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_new_features": -1}, "max_new_features must be"),
        ({"operations": ["magic"]}, "'arithmetic'"),
        ({"objective": "cfs"}, "fits no model"),
        ({"objective": encoding(["a"])}, "no new feature would reach"),
        ({"objective": LGBMRegressor(monotone_constraints=[1] * 5)}, "cannot take new features"),
        ({"max_cost": 3}, "max_cost needs costs"),
        ({"exclude": list(X)}, "leaves no column"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        FeatureSearch(**settings).fit(X, y)


def test_bad_tables_are_refused(fitted):
    with pytest.raises(InputError, match="toarray"):
        linear().fit(sparse.csr_array(X), y)
    with pytest.raises(InputError, match="lazy"):
        linear().fit(pl.from_pandas(X).lazy(), y)
    with pytest.raises(InputError, match="lacks the column 'b'"):
        fitted.transform(X.drop(columns="b"))
    with pytest.raises(InputError, match="held numbers"):
        fitted.transform(X.assign(a="unknown"))
