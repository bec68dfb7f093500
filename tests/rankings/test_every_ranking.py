"""What every ranking owes, and RankSelector's own part."""

import tracemalloc
from dataclasses import dataclass, field, fields

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import frame, kept, mixed, planted, shared_table

from featwalk import RankSelector
from featwalk.extend import check_ranking
from featwalk.rankings import Pearson
from featwalk.selectors._rank import BY_NAME

FOR_CLASSES_ONLY = ["info-gain", "gain-ratio", "symmetrical-uncertainty", "fcbf"]
every_ranking = pytest.mark.parametrize("ranking", BY_NAME)
every_use = pytest.mark.parametrize(
    ("ranking", "classes"),
    [(name, c) for name in BY_NAME for c in (True, False) if c or name not in FOR_CLASSES_ONLY],
)
WEIGHTS_ARE_NO_COPIES = {
    f"check_sample_weight_equivalence_on_{form}_data": "bins have equal counts, not equal weights"
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [RankSelector(), RankSelector("pearson", k=1)],
    expected_failed_checks=lambda selector: {} if selector.k == 1 else WEIGHTS_ARE_NO_COPIES,
)
@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_ranking
def test_passes_the_public_check(ranking):
    check_ranking(ranking)


@every_use
def test_takes_categories_and_gaps(ranking, classes):
    # On 400 rows, RReliefF puts a noise column third in one table of four.
    selector = RankSelector(ranking, k=3, random_state=0).fit(*mixed(1000, classes=classes))
    assert selector.get_feature_names_out().tolist() == ["colour", "gappy", "count"]
    assert (np.diff(selector.scores_[np.argsort(selector.ranking_)]) <= 0).all()


@every_use
def test_the_target_comes_first_and_constant_columns_last(ranking, classes):
    X, y = planted(n_columns=4, classes=classes)
    y = y + (X[:, 0] > 1) * classes
    X = np.column_stack([np.ones(300), np.full(300, np.nan), X, y])
    selector = RankSelector(ranking, k=1, random_state=0).fit(X, y)
    assert selector.ranking_[[6, 0, 1]].tolist() == [1, 6, 7]
    assert np.isfinite(selector.scores_).all()


@every_use
@pytest.mark.parametrize("k", [1, "auto", "positive"])
def test_keeps_one_column_when_none_varies(ranking, classes, k):
    y = planted(30, classes=classes)[1]
    assert kept(RankSelector(ranking, k=k).fit(np.ones((30, 3)), y)) == [0]


@pytest.mark.parametrize("ranking", sorted(BY_NAME.keys() - {"forest", "rfe"}))
def test_of_two_copies_the_earlier_wins(ranking):
    X, y = planted(n_columns=6)
    ranks = (
        RankSelector(ranking, k=7, random_state=0).fit(np.column_stack([X, X[:, 1]]), y).ranking_
    )
    assert ranks[1] < ranks[6]


@every_use
def test_sparse_input_and_more_jobs_give_the_same_scores(ranking, classes):
    X = sparse.random_array((200, 25), density=0.08, rng=0, format="csr")
    y = X[:, :3].sum(axis=1)
    y = y > 0 if classes else y
    selector = RankSelector(ranking, k=3, random_state=0)
    expected = selector.fit(X.toarray(), y).scores_
    np.testing.assert_array_equal(selector.set_params(n_jobs=2).fit(X, y).scores_, expected)
    assert kept(selector) == [0, 1, 2]


@pytest.mark.parametrize("ranking", ["f-score", "info-gain", "relieff", "mrmr", "forest"])
def test_sparse_basehock_needs_no_dense_copy(ranking):
    X, y = shared_table("basehock")
    X, selector = sparse.csr_array(X.to_numpy(float)), RankSelector(ranking, k=5)
    selector.fit(X[::50, :9], y[::50])  # Load the kernels.
    tracemalloc.start()
    selector.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 3


@every_ranking
def test_weights_decide_which_rows_count(ranking):
    X, _ = planted(600, 4)
    is_early = np.arange(600) < 300
    y = np.where(is_early, X[:, 0], X[:, 1]) > 0
    X[:, 3] = is_early
    selector = RankSelector(ranking, k=1, random_state=0)
    choices = [
        kept(selector.fit(X, y, sample_weight=0.01 + each)) for each in (is_early, ~is_early)
    ]
    assert choices == [[0], [1]]


@pytest.mark.parametrize("ranking", FOR_CLASSES_ONLY)
def test_a_numeric_target_is_told_what_to_use(ranking):
    with pytest.raises(ValueError, match=f"'{ranking}' needs classes.*Use '(mutual-info|mrmr)'"):
        RankSelector(ranking).fit(*planted(classes=False))


@pytest.mark.parametrize(
    ("k", "size"), [(1, 1), (1.0, 10), (0.3, 3), (0.59, 5), (0.01, 1), (np.int8(4), 4)]
)
def test_k_is_a_count_or_a_share(k, size):
    assert RankSelector(k=k).fit(*planted(n_columns=10)).support_.sum() == size


@pytest.mark.parametrize("k", [0, -1, 9, 1.5, 2.0, 0.0, True, None, "all", float("nan")])
def test_another_k_is_refused(k):
    with pytest.raises(ValueError, match=r"^k "):
        RankSelector(k=k).fit(*planted())


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, each.name) for kind in BY_NAME.values() for each in fields(kind)]
)
def test_a_setting_out_of_range_is_refused_by_name(kind, name):
    with pytest.raises(ValueError, match=name):
        RankSelector(kind(**{name: -1}), k=1).fit(*planted())


@pytest.mark.parametrize("classes", [True, False])
def test_auto_finds_the_size(classes):
    assert kept(
        RankSelector("f-score", random_state=0).fit(*planted(600, 40, 4, classes=classes))
    ) == [0, 1, 2, 3]


@dataclass
class Spy:
    seen: list = field(default_factory=list)

    def rank(self, data, context):
        self.seen.append(set(data.groups))
        return Pearson().rank(data, context)


def test_auto_ranks_afresh_in_each_fold_and_keeps_groups_whole():
    spy = Spy()
    RankSelector(spy).fit(*planted(), groups=np.arange(300) % 5)
    assert sorted(map(len, spy.seen)) == [4, 4, 4, 4, 4, 5]


def test_transform_goes_by_names_and_keeps_dtypes():
    X, y = mixed()
    selector = RankSelector(k=3).set_output(transform="pandas").fit(X, y)
    assert selector.transform(X).equals(X[["colour", "gappy", "count"]])
    assert selector.transform(X.iloc[:, ::-1]).equals(selector.transform(X))


def test_a_failed_fit_leaves_the_earlier_one_whole():
    X, y = planted()
    selector = RankSelector("info-gain", k=2).fit(frame(X), y)
    with pytest.raises(ValueError, match="needs classes"):
        selector.fit(X[:, :3], X[:, 0])
    assert selector.get_feature_names_out().tolist() == ["x0", "x1"]
