"""The sample of a lazy table, and its split into training and test rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lazy_tables import ENGINES, in_batches, noise, opened, write_parts

from featwalk import InputError
from featwalk._data.lazy import LazyTable, Sampler, as_lazy, draw_together
from featwalk._data.roles import Roles


def sampler_of(X, seed=0, **names):
    table = as_lazy(in_batches(X) if isinstance(X, pd.DataFrame) else X)
    return Sampler.of(table, Roles.of(table.columns, "y", **names), seed)


def rare(n_rows=20_000):
    """Sorted by a target with 100 positives."""
    frame, rng = noise(n_rows)
    return frame.assign(y=(np.arange(n_rows) >= n_rows - 100).astype(int)), rng


def test_a_rare_class_at_the_end_of_a_sorted_table_is_kept_and_weighted_down():
    frame, _ = rare()
    sample = sampler_of(frame).draw()
    X, y, _, _, weights = sample.rows
    assert 1000 < sample.n_rows < 1200
    assert np.sum(y) > 85
    assert np.average(y, weights=weights) == pytest.approx(0.005, rel=0.15)
    np.testing.assert_array_equal(X.to_pandas(), frame.iloc[sample.positions, :4])
    assert np.histogram(sample.positions, 10)[0].min() > 60


def test_a_numbers_tail_is_kept_and_its_mean_is_still_right():
    frame, rng = noise()
    frame["y"] = rng.normal(10, 1, len(frame))
    frame.loc[rng.choice(len(frame), 30, replace=False), "y"] = 1000.0
    rows = sampler_of(frame).draw().rows
    assert np.sum(np.asarray(rows.y) == 1000) == 30
    assert np.average(rows.y, weights=rows.sample_weight) == pytest.approx(frame.y.mean(), rel=0.02)


@pytest.mark.parametrize("target", [lambda x: x, lambda x: x > 0])
def test_a_target_with_nothing_rare_gets_no_weights(target):
    frame, _ = noise()
    assert sampler_of(frame.assign(y=target(frame.x0))).draw().rows.sample_weight is None


def test_the_users_weights_count_with_zero_left_out_and_the_heaviest_kept():
    frame, rng = noise()
    weights = rng.choice([0, 1, 500.0], len(frame), p=[0.5, 0.498, 0.002])
    frame = frame.assign(y=(weights > 1) + frame.x0, w=weights)
    sample = sampler_of(frame, sample_weight="w").draw()
    assert weights[sample.positions].min() == 1
    assert np.sum(weights[sample.positions] > 1) == np.sum(weights > 1)
    mean = np.average(sample.rows.y, weights=sample.rows.sample_weight)
    assert mean == pytest.approx(np.average(frame.y, weights=weights), abs=0.05)


@pytest.mark.parametrize("kind", [int, str, float, "category"])
def test_groups_are_whole_wherever_their_rows_lie(kind):
    frame, rng = noise()
    groups = pd.Series(rng.permutation(len(frame)) // 5).astype(kind)
    sample = sampler_of(frame.assign(y=frame.x0, g=groups), groups="g").draw()
    assert 800 < sample.n_rows < 1200
    assert set(groups[sample.positions].astype(str).value_counts()) == {5}


def test_a_few_large_groups_are_all_there_and_thinned():
    frame, _ = noise()
    sample = sampler_of(frame.assign(y=frame.x0, g=frame.index // 2500), groups="g").draw()
    assert sample.n_rows < 1200
    assert np.bincount(sample.rows.groups, minlength=8).min() > 80


def test_the_rows_depend_on_the_seed_but_not_on_the_features_and_more_rows_hold_fewer():
    frame, _ = rare()
    sampler = sampler_of(frame)
    positions = sampler.draw().positions
    other_features = frame.assign(x0=1.0, x1=frame.y).drop(columns="x2")
    np.testing.assert_array_equal(sampler_of(other_features).draw().positions, positions)
    assert np.isin(positions, sampler.draw(["x1"], n_rows=3000).positions).all()
    assert np.isin(positions, sampler_of(frame, seed=1).draw().positions).mean() < 0.2


@settings(max_examples=6)
@given(n_rows=st.integers(150, 5000), has_groups=st.booleans(), seed=st.integers(0, 2**32 - 1))
def test_the_sample_is_the_same_whatever_the_batches(n_rows, has_groups, seed):
    frame, rng = rare(6000)
    frame["g"] = rng.integers(2000, size=len(frame))
    names = {"groups": "g"} if has_groups else {}
    one, other = (sampler_of(in_batches(frame, n), seed, **names).draw() for n in (n_rows, 6000))
    np.testing.assert_array_equal(one.positions, other.positions)
    np.testing.assert_array_equal(one.rows.sample_weight, other.rows.sample_weight)


def test_every_engine_draws_the_same_rows_from_any_files(tmp_path):
    frame, rng = rare()
    frame["y"] = np.where(frame.y, "fraud", "fine")
    frame["g"] = "c" + pd.Series(rng.integers(5000, size=len(frame))).astype(str)
    expected = sampler_of(frame, groups="g").draw()
    for n_files, engine in enumerate(ENGINES, 2):
        folder = write_parts(frame, tmp_path / engine, n_files)
        sample = sampler_of(opened(engine, folder), groups="g").draw()
        np.testing.assert_array_equal(sample.positions, expected.positions)
        np.testing.assert_array_equal(sample.rows.X["x3"], frame.x3[sample.positions])


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ({}, "rows"),
        ({"groups": "g"}, "groups"),
        ({"time": "t"}, "later"),
        ({"groups": "g", "time": "t"}, "later groups"),
    ],
)
def test_the_test_rows_are_later_or_of_other_groups(names, kind):
    frame, rng = noise()
    frame["y"] = frame.x0
    frame["g"] = rng.integers(6, size=len(frame))
    frame["t"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(100, size=len(frame)), "D")
    sides = sampler_of(frame, **names).split()
    assert sides[0].held_out == kind
    train, test = (frame.iloc[each.positions] for each in draw_together(sides, n_rows=10_000))
    assert len(test) > 500
    assert train.index.intersection(test.index).empty
    assert (train.t.max() < test.t.min()) == ("time" in names)
    assert set(train.g).isdisjoint(test.g) == ("groups" in names)


def test_rows_that_depend_on_their_neighbours_are_held_out_in_blocks():
    frame, _ = noise()
    sampler = sampler_of(frame.assign(y=frame.x0))
    test = sampler.knowing(replace(sampler.known, is_ordered=True)).split()[1]
    positions = test.draw(n_rows=10_000).positions
    assert len(positions) == pytest.approx(4000, rel=0.15)
    assert np.sum(np.diff(positions) > 1) == 3


class Shuffling(LazyTable):
    """As a join, whose rows come in another order each time."""

    def __init__(self, frame):
        self.frame, self.columns, self.rng = frame, list(frame), np.random.default_rng(0)

    def batches(self, columns):
        yield self.frame[list(columns)].sample(frac=1, random_state=self.rng)


def test_an_unstable_order_still_gives_right_weights_but_no_test_rows():
    sampler = sampler_of(Shuffling(rare()[0]))
    with pytest.warns(UserWarning, match="another order"):
        rows = sampler.draw().rows
    assert np.average(rows.y, weights=rows.sample_weight) == pytest.approx(0.005, rel=0.2)
    with pytest.raises(InputError, match="no test rows can be kept apart"):
        sampler.split()[0].draw()
