"""The selectors on a lazy table."""

import logging
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lazy_tables import ENGINES, in_batches, noise, opened, write_parts
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline

from featwalk import RankSelector, RelevanceSelector, SubsetSelector, score_subsets
from featwalk._data.lazy import LazyTable
from featwalk._data.targets.calibration import calibrated_score
from featwalk._data.targets.classes import Classes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRUE = ["x7", "x33", "x51"]


def names(selector):
    return selector.get_feature_names_out().tolist()


def codes(selector):
    return [warning["code"] for warning in selector.warnings_]


def quick(**settings):
    return SubsetSelector("linear", **{"random_state": 0} | settings)


def top(k=1):
    return RankSelector("pearson", k=k, random_state=0)


@pytest.fixture(scope="module")
def wide():
    frame, rng = noise(8000, 60)
    return frame.assign(y=frame[TRUE].sum(axis=1) + rng.normal(size=len(frame)))


class Spy(LazyTable):
    """Notes the columns of each pass, and can be interrupted in one."""

    def __init__(self, frame, stops_in=None):
        self.frame, self.columns, self.stops_in, self.passes = frame, list(frame), stops_in, []

    def batches(self, columns):
        self.passes.append(list(columns))
        if len(self.passes) == self.stops_in:
            raise KeyboardInterrupt
        yield self.frame[list(columns)]


def test_more_rows_are_read_of_only_the_narrowed_columns(wide):
    table = Spy(wide.sort_values("y"))
    selector = pickle.loads(pickle.dumps(quick().fit(table, "y")))
    assert names(selector) == TRUE
    counted, first, second = table.passes
    assert (counted, len(first)) == (["y"], 61)
    assert len(second) < 45
    summary = selector.data_summary_
    assert summary["n_table_rows"] == 8000
    assert [each["n_columns"] for each in summary["samples"]] == [60, len(second) - 1]
    assert [each["n_rows"] for each in summary["samples"]] == pytest.approx([1000, 3000], rel=0.1)
    assert summary["n_rows"] == summary["samples"][1]["n_rows"]
    assert selector.score_ == pytest.approx(-1, rel=0.1)
    assert not selector.warnings_
    for table in (selector.history_, selector.front_, selector.fits_):
        assert table["subset"].shape[1] == selector.n_features_in_ == 60
        assert set(wide.columns[:60][table["subset"].any(axis=0)]) <= set(second)
    assert (selector.history_["subset"] == selector.support_).all(axis=1).any()


def test_a_weak_column_is_decided_on_the_second_sample(monkeypatch):
    monkeypatch.setattr("featwalk._data.lazy.sampling.MAX_ROWS", 12_000)
    frame, rng = noise(12_000, 24)
    frame["y"] = 0.3 * frame.x3 + 0.06 * frame.x20 + rng.normal(size=len(frame))
    assert names(quick().fit(frame[:1000], "y")) != ["x3", "x20"]
    assert names(quick().fit(in_batches(frame), "y")) == ["x3", "x20"]


@pytest.mark.parametrize("max_features", [None, 2], ids=["kept", "a runner-up"])
def test_a_column_that_acts_only_with_another_gets_a_second_look(max_features):
    frame, rng = noise(8000, 200)
    y = 4 * (frame.x1 + frame.x2) + frame.x7 * (2 + frame.x150) + rng.normal(size=len(frame))
    table = Spy(frame.assign(y=y))
    # A linear model cannot see x150.
    quick(feature_groups=[["x150", "x151"]], max_features=max_features).fit(table, "y")
    assert {"x7", "x150", "x151"} < set(table.passes[-1])
    assert len(table.passes[-1]) < 45


def test_a_second_sample_makes_no_signal_of_noise(wide):
    frame = wide.assign(y=np.arange(len(wide)) % 80 == 0)
    selector = quick().fit(in_batches(frame), "y")
    assert selector.stop_reason_ == "no_signal"
    assert len(selector.data_summary_["samples"]) == 1


def test_constraints_by_position_hold_through_the_narrowing(wide):
    selector = quick(include=[58], exclude=[33], feature_groups=[[7, 2]], keep_identifiers=[59])
    assert names(selector.fit(in_batches(wide), "y")) == ["x2", "x7", "x51", "x58"]
    assert len(selector.data_summary_["samples"]) == 2


def test_a_models_settings_by_position_follow_their_columns(wide):
    used = [place for place in range(60) if place != 33]
    model = make_pipeline(make_column_transformer(("passthrough", used)), Ridge())
    selector = SubsetSelector(model, cv=2, random_state=0).fit(in_batches(wide), "y")
    assert names(selector) == ["x7", "x51"]
    assert len(selector.data_summary_["samples"]) == 2


def test_a_stored_pandas_index_stays_a_column_for_the_users_model(tmp_path):
    frame = noise(4000)[0].assign(y=lambda frame: frame.x1)
    frame.set_index(pd.date_range("2020", periods=4000, name="day")).to_parquet(tmp_path / "a")
    selector = SubsetSelector(Ridge(), search="forward", max_features=1, cv=2, random_state=0)
    assert names(selector.fit(opened("arrow", tmp_path), "y", time="day")) == ["x1"]


def test_a_stored_pandas_index_stays_a_column_in_the_output():
    frame = noise(100)[0]
    table = pa.Table.from_pandas(frame.set_index("x0"))
    kept = top(2).set_output(transform="pandas").fit_transform(table, frame.x0 + frame.x1)
    pd.testing.assert_frame_equal(kept, frame[["x1", "x0"]], check_column_type=False)


def test_a_model_that_takes_no_weights_gets_a_plain_sample():
    frame, rng = noise()
    frame["y"] = frame.x1 + 0.3 * rng.normal(size=len(frame)) > 2
    selector = SubsetSelector(LinearDiscriminantAnalysis(), max_features=1, random_state=0)
    assert names(selector.fit(in_batches(frame), "y")) == ["x1"]


def test_a_metric_that_takes_no_weights_gets_a_plain_sample():
    frame, rng = noise()
    frame["y"] = frame.x1 + 0.3 * rng.normal(size=len(frame)) > 2
    scoring = make_scorer(lambda y, predicted: np.mean(y == predicted))
    selector = quick(scoring=scoring, max_features=1).fit(in_batches(frame), "y")
    assert selector.score_ > 0.98


def test_an_account_of_all_the_columns_takes_one_larger_sample(wide):
    selector = quick(tolerance="5%").fit(in_batches(wide), "y")
    assert names(selector) == TRUE
    assert selector.data_summary_["samples"] == [
        {"n_rows": pytest.approx(3000, rel=0.1), "n_columns": 60}
    ]


def test_a_ranking_is_of_all_the_columns_and_its_share_too(wide):
    selector = top(0.05).fit(in_batches(wide), "y")
    assert names(selector) == TRUE
    assert sorted(selector.ranking_) == list(range(1, 61))
    assert (np.diff(selector.scores_[np.argsort(selector.ranking_)]) <= 0).all()
    assert selector.data_summary_["samples"][1]["n_columns"] == 23


def test_relevance_holds_its_error_rate_on_an_oversampled_class():
    frame, rng = noise(40_000, 24)
    frame["y"] = frame.x0 + frame.x1 + rng.normal(size=len(frame)) > 4.4
    selector = RelevanceSelector(fdr=0.05, random_state=0).fit(in_batches(frame), "y")
    assert names(selector) == ["x0", "x1"]
    assert np.mean(selector.p_values_[2:] < 0.1) < 0.2


def test_oversampling_with_weights_leaves_the_default_score_as_it_is():
    rng = np.random.default_rng(0)
    chances = 1 / (1 + np.exp(7 - 1.5 * rng.normal(size=200_000)))
    y = (rng.random(len(chances)) < chances).astype(int)
    rows = np.flatnonzero(y | (rng.random(len(y)) < 0.02))
    weights = np.where(y[rows], 0.02, 1)
    predictions = np.column_stack([1 - chances, chances])[rows]
    by_hand = np.average(np.log(predictions[np.arange(len(rows)), y[rows]]), weights=weights)
    score = calibrated_score(Classes.of(y[rows], "y"), predictions, np.arange(len(rows)), weights)
    assert score == pytest.approx(by_hand, rel=0.003)


def test_a_small_table_gives_the_result_that_it_does_in_memory(wide):
    small = wide[:500].assign(w=np.arange(500) % 3)
    folds = [(np.arange(300), np.arange(300, 500))]
    lazy = quick(cv=folds).fit(pl.from_pandas(small).lazy(), "y", sample_weight="w")
    eager = quick(cv=folds).fit(small.drop(columns=["y", "w"]), small.y, sample_weight=small.w)
    assert (names(lazy), lazy.score_) == (names(eager), eager.score_)


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_fits_and_transforms_lazily(engine, tmp_path):
    frame, rng = noise(5000)
    frame = frame.rename(columns={"x1": '^a."b$', "x2": "*"})
    frame["colour"] = pd.Categorical(rng.choice(["red", "blue", None], len(frame)))
    frame["y"] = frame['^a."b$'] + 2 * (frame.colour == "red")
    X = opened(engine, write_parts(frame, tmp_path))
    selector = RankSelector(k=2, random_state=0).set_output(transform="pandas")
    kept = selector.fit_transform(X, "y")
    assert names(selector) == ['^a."b$', "colour"]
    assert type(kept) is type(X)
    again = selector.transform(kept)  # It has only the kept columns.
    collect = {"arrow": "to_table", "polars": "collect", "duckdb": "df", "dask": "compute"}[engine]
    assert selector.transform(getattr(again, collect)()).shape == (5000, 2)
    assert getattr(again, collect)().shape == (5000, 2)


def patients(shuffled):
    frame, rng = noise(40_000)
    frame["patient_id"] = frame.index // 4
    frame["y"] = frame.x0 + rng.normal(size=10_000)[frame.patient_id]
    return frame.sample(frac=1, random_state=0) if shuffled else frame


@pytest.mark.parametrize("shuffled", [False, True])
def test_groups_that_a_thin_sample_would_hide_are_found(shuffled):
    selector = top().fit(in_batches(patients(shuffled)), "y")
    assert selector.data_summary_["groups"] == "patient_id"
    assert selector.data_summary_["left_out"] == ["patient_id"]
    assert codes(selector) == ["groups"]


@pytest.mark.parametrize("has_dates", [False, True])
def test_a_time_order_that_a_thin_sample_would_hide_is_found(has_dates):
    frame, rng = noise(100_000)
    frame = frame.ewm(alpha=0.3).mean()
    frame["y"] = frame.x0 + pd.Series(rng.normal(size=len(frame))).ewm(alpha=0.3).mean()
    if has_dates:
        frame["at"] = pd.date_range("2020", periods=len(frame), freq="min")
    assert not top().fit(frame.sample(3000, random_state=0).sort_index(), "y").warnings_
    selector = top().fit(in_batches(frame, 30_000), "y")
    assert codes(selector) == ["time_order"]
    assert selector.data_summary_["time"] == ("at" if has_dates else None)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_row_counter_in_a_table_that_was_sorted_by_its_target_is_left_out(shuffled):
    frame, rng = noise()
    frame = frame.assign(y=frame.x2 + rng.normal(size=len(frame)) > 0).sort_values("y")
    frame["n"] = np.arange(len(frame))
    frame["amount"] = rng.integers(len(frame), size=len(frame))
    selector = top().fit(
        in_batches(frame.sample(frac=1, random_state=0) if shuffled else frame), "y"
    )
    assert names(selector) == ["x2"]
    assert selector.data_summary_["left_out"] == ["n"]


@pytest.mark.parametrize("as_table", [lambda frame: frame[:600], in_batches])
@pytest.mark.parametrize(("y", "task"), [(["a", "b"], "auto"), (["event", "b"], "survival")])
def test_several_names_are_several_targets_or_an_event_and_a_time(as_table, y, task):
    frame, rng = noise(5000)
    targets = {"a": frame.x1, "b": np.exp(frame.x1), "event": rng.random(len(frame)) < 0.5}
    frame = frame.assign(**{name: targets[name] for name in y})
    selector = RankSelector("forest", k=1, task=task, random_state=0).fit(as_table(frame), y)
    assert names(selector) == ["x1"]
    assert selector.n_features_in_ == 4
    assert (selector.task_ == "survival") == (task == "survival")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_names_stand_for_columns_in_memory_too(library):
    X, rng = noise(300)
    y, weights, groups = X.x0 + rng.normal(size=300), rng.random(300), np.arange(300) % 30
    frame = library(X.assign(y=y, w=weights, t=np.arange(300)))
    named = quick().fit(frame, "y", sample_weight="w", time="t", groups=groups)
    given = quick().fit(X, y, sample_weight=weights, time=np.arange(300), groups=groups)
    assert named.score_ == given.score_
    assert score_subsets(frame, "y", [["x0"]], random_state=0) == score_subsets(
        X, y, [["x0"]], random_state=0
    )
    assert named.feature_names_in_.tolist() == list(X)


def test_a_list_of_labels_is_not_taken_for_names():
    X = pd.DataFrame({"a": [0, 1, 0, 1], "b": [1, 2, 2, 1]})
    assert names(top().fit(X, ["a", "b", "a", "b"])) == ["a"]


def test_ctrl_c_in_the_second_pass_keeps_the_first_result_and_the_checkpoint(wide, tmp_path):
    stopped = quick(random_state=None, checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(Spy(wide, stops_in=3), "y")
    assert stopped.stop_reason_ == "interrupted"
    assert set(names(stopped)) >= set(TRUE)
    resumed = quick(random_state=None, checkpoint=tmp_path).fit(Spy(wide), "y")
    assert resumed.random_state is None
    assert resumed._n_recalled >= stopped.n_evals_ > 0
    assert resumed.score_ == quick(random_state=stopped.seed_).fit(Spy(wide), "y").score_


def test_reading_shows_progress(wide, caplog):
    with caplog.at_level(logging.DEBUG, "featwalk"):
        top().fit(in_batches(wide, 2000), "y")
    done = [r.done for r in caplog.records if getattr(r, "stage", "") == "reading 60 columns"]
    assert done == [0, 0.25, 0.5, 0.75, 1]
    assert "of the table's 8,000 rows" in caplog.text


def test_on_a_cluster_only_samples_travel_and_a_killed_worker_changes_nothing(wide, tmp_path):
    distributed = pytest.importorskip("distributed")
    folder = write_parts(wide, tmp_path / "parts", 8)
    killed, client_process = tmp_path / "killed", os.getpid()

    def on_a_worker(partition):
        """The first worker to read a partition dies."""
        assert os.getpid() != client_process
        try:
            Path(killed).touch(exist_ok=False)
        except FileExistsError:
            return partition
        return os.kill(os.getpid(), 9)

    X = opened("dask", folder)
    X = X.map_partitions(on_a_worker, meta=X)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=2, **options) as client:
        fetched, gather = [], client.gather
        client.gather = lambda *args, **kwargs: (
            fetched.append(gather(*args, **kwargs)) or fetched[-1]
        )
        selector = top(3).fit(X, "y")
    assert killed.exists()
    assert 0.1 < len(pickle.dumps(fetched)) / wide.memory_usage().sum() < 0.45
    np.testing.assert_allclose(selector.scores_, top(3).fit(in_batches(wide), "y").scores_)
